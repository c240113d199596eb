"""What a policy asks of the sandbox that runs an allowed command."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

from gatepost.actions import Action, Delete, FileAction, Read, Run, Tree, Write
from gatepost.confinement import Confinement, SandboxError
from gatepost.engine.safety import is_sensitive
from gatepost.paths import sensitive
from gatepost.paths.places import PROJECT_FOLDER, PROJECT_POLICY, gatepost_home, platform_home
from gatepost.paths.reach import Walker
from gatepost.paths.workspace import fold, within
from gatepost.policies.policy import Policy
from gatepost.rules.call import Call
from gatepost.rules.rule import Rule
from gatepost.rules.ruleset import Entry
from gatepost.rules.targets import Domain, Paths

MAX_ENTRIES = 2_000_000
"""How many directory entries are searched for files to hide."""
_HOME_SECRETS = (*sensitive.SECRET_FOLDERS, *sensitive.SECRET_PATHS, *sensitive.SECRET_NAMES)
_GIT_SETTINGS = ("hooks", "config", "config.worktree", "commondir")


def confinement(policy: Policy, call: Call) -> Confinement:
    """What the sandbox must enforce on `call`, which has been allowed."""
    workspace, walker = call.workspace, Walker(MAX_ENTRIES)
    files = [file for root in _outermost((*workspace.roots, *workspace.worktrees)) for file in _files(walker, root)]
    entered = [call.cwd, *(action.cwd for action in call.actions if isinstance(action, Run) and action.cwd)]
    projects = [file.removesuffix(f"/{PROJECT_POLICY}") for file in files if file.endswith(f"/{PROJECT_POLICY}")]
    # A file that only asks is open to a call that named it and was allowed. A denied file is never open.
    named = _named(call.actions)
    # Others may be at work in the other worktrees, so a command can write only in those that it goes into.
    used = [tree for tree in workspace.worktrees if any(within(path, tree) for path in (*entered, *named))]
    roots = (*workspace.without_worktrees().roots, *(tree for tree in used if tree in workspace.roots))
    # A rule that lets a secret be written does not let it be read.
    read = _named(a for a in call.actions if not (isinstance(a, Write | Delete) and policy.names(a, a.path, call)))

    secrets = (*(f"{workspace.home}/{name}" for name in _HOME_SECRETS), *filter(is_sensitive, files))
    asking = [(path, read) for path in _real(secrets) if not policy.names(Read(path, path), path, call)]
    # gatepost's own folder holds the inbox, in which waiting calls are not masked.
    homes = _real((gatepost_home(), platform_home()))
    unreadable = [home for home in homes if not any(within(root, home) for root in workspace.roots)]
    unwritable = [*_own_files(call, files), *_git_settings(workspace.root, files)]
    unwritable += (f"{top}/{name}" for top in (workspace.root, *used) for name in sensitive.HOOK_SETTINGS)
    unwritable += (file for file in files if call.runs_later(file) and file not in named)
    hooks = (path for top in (workspace.root, *used) for path in _hook_folders(top, call))
    unwritable += (path for path in hooks if not any(within(own, path) for own in named))
    for rule, target in _path_rules((*policy.entries(), *policy.entries_in([*entered, *projects]))):
        if rule.effect == "ask" and Read in target.kinds:
            asked = _named(a for a in call.actions if rule.where is None and rule.restricts(a, call))
            asking += ((path, asked) for path in _real(_denied(rule, target, call, walker)))
        elif rule.effect == "deny" and Write in target.kinds:
            denied = list(_denied(rule, target, call, walker))
            unwritable += denied
            unreadable += _real(denied) if Read in target.kinds else ()
    unreadable += (part for path, spared in asking for part in _all_but(path, spared))
    entries = (*policy.entries(), *policy.entries_in(entered))
    domains = [(e.rule, t.pattern) for e in entries for t in e.rule.targets if isinstance(t, Domain)]
    return Confinement(
        workspace.root,
        roots,
        _outermost(unreadable),
        _outermost(map(os.path.realpath, unwritable)),
        tuple(domain for rule, domain in domains if rule.effect == "allow" and rule.is_plain),
        tuple(domain for rule, domain in domains if rule.effect != "allow"),
    )


def _named(actions: Iterable[Action]) -> list[str]:
    paths: list[str] = []
    for action in actions:
        paths += [action.path] if isinstance(action, FileAction) and type(action.path) is str else []
        paths += (mention.path for mention in getattr(action, "mentions", ()))
    return paths


def _real(paths: Iterable[str]) -> Iterator[str]:
    return map(os.path.realpath, filter(os.path.exists, paths))


def _all_but(path: str, named: list[str]) -> Iterator[str]:
    """`path`, less what is named. Naming one file of a folder does not open the others."""
    if path in named:
        return
    if not os.path.isdir(path) or not any(within(own, path) for own in named):
        yield path
        return
    for entry in list(os.scandir(path)):
        if not entry.is_symlink():
            yield from _all_but(entry.path, named)


def _own_files(call: Call, files: list[str]) -> Iterator[str]:
    """Policy, state and logs, with rotated logs and the policies of projects further down."""
    protected = call.protected
    yield from protected.paths
    for file in files:
        project, marker, _ = file.partition(f"/{PROJECT_FOLDER}/")
        if protected.covers(fold(file)):
            yield project + marker.rstrip("/")


def _git_settings(workspace: str, files: list[str]) -> Iterator[str]:
    """Those of the workspace's repository, existing yet or not, and of each other repository and submodule."""
    others = (file.removesuffix("/HEAD") for file in files if file.endswith("/HEAD") and "/.git/" in file)
    for folder in (f"{workspace}/.git", *(folder for folder in others if os.path.isdir(f"{folder}/objects"))):
        yield from (f"{folder}/{name}" for name in _GIT_SETTINGS)


def _hook_folders(top: str, call: Call) -> Iterator[str]:
    """The places in which a new file would be run later."""
    yield from call.hook_files.git_hooks_of(top)
    yield from _real(f"{top}/{name}" for name in (*sensitive.HOOK_FOLDERS, *sensitive.EXTENSION_FOLDERS))


def _path_rules(entries: Iterable[Entry]) -> Iterator[tuple[Rule, Paths]]:
    for entry in entries:
        yield from ((entry.rule, target) for target in entry.rule.targets if isinstance(target, Paths))


def _denied(rule: Rule, target: Paths, call: Call, walker: Walker) -> Iterator[str]:
    """The files and folders that a deny or ask rule covers, as the disk is now."""
    views, kind = rule.views_of(call), target.kinds[0]
    tests = [target.test(view) for view in views]

    def fits(path: str) -> bool:
        return any(test(path) for test in tests)

    def covered(path: str) -> bool:
        return fits(path) and rule.restricts(kind(os.path.realpath(path), path), call) is not None

    for base, picks in {root for view in views for root in target.glob.search_roots(view.workspace)}:
        if not picks and not (rule.unless and os.path.isdir(base)):
            yield from [os.path.realpath(base)] if covered(base) else []
            continue
        for path in filter(covered, _files(walker, base)):
            # Hiding a whole folder also hides what is put in it later.
            while not rule.unless and len(folder := os.path.dirname(path)) > len(base) and fits(folder):
                path = folder
            yield os.path.realpath(path)


def _files(walker: Walker, top: str) -> tuple[str, ...]:
    reach = walker.reach(top, Tree())
    if not reach.complete:
        problem = f"the search for files to hide under `{top}` is past the limit of {MAX_ENTRIES:,} entries"
        raise SandboxError(problem, help="use a smaller root, or start the rule's path with a smaller directory")
    return (*reach.files, *reach.links)


def _outermost(paths: Iterable[str]) -> tuple[str, ...]:
    kept: list[str] = []
    for path in sorted(set(paths), key=lambda path: path.split("/")):
        if not (kept and within(path, kept[-1])):
            kept.append(path)
    return tuple(kept)
