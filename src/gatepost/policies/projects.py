"""A project's policy holds for all that lies in its folder, wherever the agent was started."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator
from stat import S_ISVTX

from msgspec import Struct
from msgspec.structs import replace

from gatepost.actions import Action, Delete, Dynamic, FileAction, Run, Unknown
from gatepost.caching import cached_property
from gatepost.errors import PolicyError, describe
from gatepost.paths.disk import lexical
from gatepost.paths.globs import escape
from gatepost.paths.places import PROJECT_POLICY
from gatepost.paths.reach import Walker
from gatepost.paths.repository import checkout_at, checkout_of
from gatepost.paths.small_files import exists
from gatepost.policies.documents import Document
from gatepost.policies.reloading import WatchedFile
from gatepost.rules.call import Call
from gatepost.rules.reach import reached
from gatepost.rules.rule import Rule
from gatepost.rules.ruleset import RuleSet
from gatepost.text import brief
from gatepost.verdicts import Cause, Finding, stricter

MAX_SEARCHED = 5000
"""How many directory entries are searched for projects, for an action whose place is not known."""


class PolicyPlace(Struct, frozen=True):
    """A project's policy file, and the folder that it is about."""

    folder: str
    file: str


class Project:
    """One version of the policy of a project that the workspace does not lie in."""

    def __init__(self, place: PolicyPlace, version: Document | PolicyError) -> None:
        self.folder, self.version = place.folder, version

    @cached_property
    def restrictions(self) -> RuleSet:
        document = self.version
        if isinstance(document, PolicyError):  # so that a sandbox hides all that the policy may have been about
            return RuleSet([(Rule("deny", f"Read({escape(self.folder)})"), document.place)])
        return RuleSet((r.anchored_at(self.folder), document.path) for r in document.rules if r.effect != "allow")


class Meeting(Struct, frozen=True):
    """An action is in a project or, if not `certain`, it may reach into it."""

    project: Project
    certain: bool

    def restricted(self, finding: Finding, call: Call) -> Finding:
        """`finding`, made as strict as the project's rules have it."""
        action, version = finding.action, self.project.version
        if isinstance(version, PolicyError):
            reason = f"a policy file is broken: {describe(version)}"
            return stricter(finding, self._own(Finding(action, "deny", reason, "gate", fault=True, cause=Cause.GATE)))
        if not self.certain:
            folder = self.project.folder
            call = call.remember(("within", folder), lambda: replace(call, reach_within=folder, memo={}))
        if restriction := self.project.restrictions.restriction(action, call, {}):
            finding = stricter(finding, self._own(restriction[0]))
        return finding

    @property
    def is_planning(self) -> bool:
        return isinstance(self.project.version, Document) and self.project.version.mode == "plan"

    def by_default(self, finding: Finding) -> Finding:
        """A finding that the project's mode or default had a part in."""
        document = self.project.version
        if finding.decision == "allow" or not isinstance(document, Document):
            return finding
        if document.asks_by_default or document.default == "deny":
            reason = f"{finding.reason}, by {document.path}"
            finding = replace(finding, reason=reason, source=document.path, cause=Cause.PROJECT)
        return self._own(finding)

    def _own(self, finding: Finding) -> Finding:
        if self.certain or finding.decision != "deny":
            return finding
        reason = f"it may reach into `{brief(self.project.folder)}`: {finding.reason}"
        return Finding(finding.action, "ask", reason, finding.source, finding.rule, cause=Cause.POSSIBLE_RULE)


class _Finder:
    """Finds the policy files at and above folders, and looks at each folder once."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[tuple[PolicyPlace, ...], tuple[str, ...]]] = {}
        """For each folder: the policies over it, and the same folder in the main checkout, if it is in a worktree."""

    def over(self, path: str) -> tuple[PolicyPlace, ...]:
        if path in self._seen:
            return self._seen[path][0]
        places: tuple[PolicyPlace, ...] = ()
        in_main: tuple[str, ...] = ()
        folder = ""
        for name in filter(None, path.split("/")):
            folder = f"{folder}/{name}"
            if folder not in self._seen:
                if not os.path.isdir(folder):
                    break
                in_main = tuple(f"{other}/{name}" for other in in_main)
                # The main checkout's policy may be newer than the worktree's copy, or not tracked at all.
                if exists(f"{folder}/.git") and (main := checkout_at(folder).main) and main != folder:
                    in_main += (main,)
                own = (PolicyPlace(folder, f"{f}/{PROJECT_POLICY}") for f in (folder, *in_main) if _has_policy(f))
                self._seen[folder] = (*places, *own), in_main
            places, in_main = self._seen[folder]
        return places


def _has_policy(folder: str) -> bool:
    file = f"{folder}/{PROJECT_POLICY}"
    # Some editors move a file aside while they save it. In a folder such as /tmp, any user could have left one.
    return (exists(file) or exists(f"{file}~")) and not os.stat(folder).st_mode & S_ISVTX


class ProjectPolicies:
    """The policy files of all projects but the workspace's own, as they are at each call."""

    def __init__(self, root: str, already_loaded: Iterable[str]) -> None:
        self._root = root
        self._skipped = {f"{root}/{PROJECT_POLICY}", *already_loaded}
        self._files: dict[str, WatchedFile] = {}
        self._projects: dict[PolicyPlace, list[Project]] = {}
        self._lock = threading.Lock()

    def new_around_workspace(self) -> Iterator[tuple[WatchedFile, str]]:
        """Each file that holds for the whole workspace and has not been given before, with its folder."""
        for place in _Finder().over(self._root):
            if place.file not in self._skipped:
                # A worktree may lie inside the main checkout, whose policy is then met again at the worktree's top.
                checkout = checkout_of(self._root)
                if not (checkout.is_linked and place.folder == checkout.main):
                    self._skipped.add(place.file)
                    yield WatchedFile(place.file), "." if place.folder == self._root else place.folder

    def over(self, folders: Iterable[str], finder: _Finder | None = None) -> list[Project]:
        """The projects that these folders lie in, other than those around the workspace."""
        finder = finder or _Finder()
        places = dict.fromkeys(place for folder in folders if folder != self._root for place in finder.over(folder))
        return [project for place in places if place.file not in self._skipped for project in self._load(place)]

    def met_by(self, call: Call) -> dict[int, list[Meeting]]:
        """The projects that each action meets, by the action's `id`."""
        finder, inside = _Finder(), _where_actions_are(call)
        found: dict[tuple[str, ...], list[Project]] = {}

        def projects(folders: Iterable[str]) -> list[Project]:
            if (key := tuple(folders)) not in found:
                found[key] = self.over(key, finder)
            return found[key]

        meetings = {}
        for action in call.actions:
            certain = projects(inside[id(action)])
            possible = (project for project in projects(_folders_in_reach(action, call)) if project not in certain)
            if met := [*(Meeting(p, True) for p in certain), *(Meeting(p, False) for p in possible)]:
                meetings[id(action)] = met
        return meetings

    def _load(self, place: PolicyPlace) -> list[Project]:
        with self._lock:
            file = self._files.setdefault(place.file, WatchedFile(place.file))
            versions = [version for version in file.versions() if version is not None]
        known = self._projects.get(place, [])
        if [id(project.version) for project in known] != list(map(id, versions)):
            known = self._projects[place] = [Project(place, version) for version in versions]
        return known


def _where_actions_are(call: Call) -> dict[int, list[str]]:
    """For each action, the folder that it is taken in and the paths that it names."""
    # It is not known which command a redirect or an `Unknown` belongs to, so it counts as being with each.
    entered = list(dict.fromkeys((call.cwd, *(a.cwd for a in call.actions if isinstance(a, Run) and a.cwd))))
    places: dict[int, list[str]] = {id(action): [] for action in call.actions}
    for action in call.actions:
        run = action if isinstance(action, Run) else getattr(action, "by", None)
        paths = [path for mention in getattr(action, "mentions", ()) for path in (mention.path, mention.given)]
        if isinstance(action, FileAction) and type(action.path) is str:
            # Removing a project's folder is not done in that project. It reaches into it.
            paths += (os.path.dirname(p) if isinstance(action, Delete) else p for p in (action.path, action.given))
            if run and id(run) in places:
                places[id(run)] += paths
        elif isinstance(action, Run) and action.argv and "/" in action.argv[0]:
            paths.append(lexical(action.argv[0], action.cwd or call.cwd))
        places[id(action)] += (*([run.cwd or call.cwd] if run else entered), *paths)
    return places


def _folders_in_reach(action: Action, call: Call) -> Iterable[str]:
    """The folders that an action may go into, besides those that it names."""
    if isinstance(action, FileAction) and type(action.path) is str:
        if action.tree is None:
            return ()
        return dict.fromkeys(file.rpartition("/")[0] for file in reached(action, call)[0])
    if isinstance(action, Unknown) or isinstance(getattr(action, "path", ""), Dynamic) or _is_lost(action):
        return call.remember("nearby projects", lambda: tuple(_projects_near(call.workspace.root)))
    return ()


def _is_lost(action: Action) -> bool:
    """Whether this is a command that runs in a folder which is not known in advance."""
    return isinstance(action, Run) and action.cwd is None


def _projects_near(root: str) -> Iterator[str]:
    """The projects one or two folders beneath `root`. A search of all of it would be too slow for each call."""
    walker, level = Walker(MAX_SEARCHED), [root]
    for _ in range(2):
        entries = (entry for folder in level for entry in walker.entries(folder) or ())
        level = [entry.path for entry in entries if entry.name[0] != "." and entry.is_dir(follow_symlinks=False)]
        yield from (folder for folder in level if exists(f"{folder}/{PROJECT_POLICY}"))
