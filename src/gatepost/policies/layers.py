"""Policy files in layers: managed, user, inline and project."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from gatepost.actions import Action
from gatepost.errors import PolicyError, describe
from gatepost.paths import places
from gatepost.paths.workspace import PathLike, canonical, find_workspace
from gatepost.policies.approvers import approver_lists
from gatepost.policies.documents import Document
from gatepost.policies.modes import Default, by_default, parse_default, strictest_mode
from gatepost.policies.policy import AllOf, Policy, PolicyQuery, RulePolicy, Settings, collect_rules
from gatepost.policies.projects import Meeting, ProjectPolicies
from gatepost.policies.reloading import Version, WatchedFile
from gatepost.policies.trust import is_trusted
from gatepost.rules.call import Call
from gatepost.rules.earlier import HistoryNeeds
from gatepost.rules.mistakes import mistakes_in
from gatepost.rules.rule import Rule
from gatepost.rules.ruleset import Entry, RuleSet
from gatepost.steps import Fault, Steps
from gatepost.tools.builtin import BUILT_IN_TOOLS
from gatepost.verdicts import Finding, Mode, stricter

if TYPE_CHECKING:  # few policies have limits, so that code is loaded when one does
    from gatepost.rules.limits import Limit

LayerName: TypeAlias = Literal["managed", "user", "inline", "project"]
_GRANTING_KEYS = ("roots", "outside", "tools", "commands", "trust_annotations", "redact", "dry_run", "exceptions")


class Layer(Struct, frozen=True):
    """One policy file, and whose it is."""

    name: LayerName
    document: Document
    folder: str = "."
    """For a project's policy, the folder that it is about, if that is not the workspace."""
    trusted: bool = False
    """It is a project's policy, and the user has accepted this very content."""

    @property
    def may_grant(self) -> bool:
        """Whether its grants count, unless a managed policy is sealed."""
        return self.name != "project" or self.trusted

    def warnings(self) -> Iterator[str]:
        document = self.document
        for rule, place in zip_longest(document.rules, document.places):  # inline rules have no places
            for mistake in mistakes_in(rule, BUILT_IN_TOOLS):
                yield f"{document.path}: {place or rule.name}: {mistake}"

    def limits(self) -> Iterator[Limit]:
        folder = self.folder if self.name == "project" else None
        return (limit.placed(self.document.path, folder) for limit in self.document.limits)

    def rules(self, granting: Sequence[Layer]) -> Iterator[Rule]:
        """Its rules. The `exceptions` of a layer that grants are about the user's ask rules and its own.

        A worktree's copy of a project's policy counts as the same layer as the main checkout's.
        """
        same = (x for x in granting if x is self or (x.name == self.name == "project" and x.folder == self.folder))
        excepting = [x for x in (granting if self.name == "user" else same) if x.document.exceptions]
        for rule in self.document.rules:
            for layer in excepting if rule.effect == "ask" and rule.quorum == 1 else ():
                own = (allow for name, allow in layer.document.exceptions if name == rule.name)
                rule = rule.excepting(allow.anchored_at(layer.folder) for allow in own)
            yield rule.anchored_at(self.folder) if self.name == "project" else rule

    def roots(self) -> Iterator[str]:
        start = "" if self.folder == "." else self.folder
        return (root if root.startswith("~") else os.path.join(start, root) for root in self.document.roots)


class Status(Struct, frozen=True):
    """What a file policy is made of at this moment."""

    layers: tuple[Layer, ...]
    ignored: tuple[str, ...]
    """What a layer says that it may not, and so has no effect."""
    errors: tuple[PolicyError, ...]
    """While there is one, every call is denied."""
    warnings: tuple[str, ...] = ()
    """Each file that was named and is missing, and each rule that cannot match what its author meant."""

    @property
    def loaded(self) -> tuple[str, ...]:
        return tuple(layer.document.path for layer in self.layers if layer.name != "inline")


class LayeredPolicy(RulePolicy):
    """The layers as one policy."""

    def __init__(
        self,
        layers: tuple[Layer, ...],
        files: tuple[str, ...],
        projects: ProjectPolicies | None = None,
        *,
        managed_only: bool = False,
    ) -> None:
        """`managed_only` is for a dry run: what no layer speaks of is allowed, and a chosen mode plays no part."""
        managed = tuple(layer for layer in layers if layer.name == "managed")
        self._sealed = any(layer.document.sealed for layer in managed)
        self._granting = managed if self._sealed else tuple(layer for layer in layers if layer.may_grant)
        self._restricting = tuple(layer for layer in layers if layer not in self._granting)
        self._projects, self._managed_only = projects, managed_only
        granted = [layer.document for layer in self._granting]
        own: list[tuple[Rule, str]] = []
        restrictions: list[tuple[Rule, str]] = []
        for layer in layers:
            grants = layer in self._granting
            for rule in layer.rules(self._granting):
                # Even a trusted project's ask must not lift a default deny, as the user's own ask does.
                if rule.effect != "allow" and (layer.name == "project" or not grants):
                    restrictions.append((rule, layer.document.path))
                elif grants:
                    own.append((rule, layer.document.path))
        super().__init__(RuleSet(own), None)
        self._restrictions = RuleSet(restrictions)
        self.needs = HistoryNeeds.of_all((self.needs, self._restrictions.needs))
        self.limits = tuple(limit for layer in layers for limit in layer.limits())
        self._defaults_by_choice: dict[object, tuple[tuple[Default, ...], Mode]] = {}
        enforced = tuple(layer for layer in managed if not layer.document.dry_run)
        # Only the first file that names approvers counts, or a user could add themselves to the managed ones.
        self._naming = next((x.document for x in layers if x.document.approvers and x.name != "project"), None)
        self.settings = Settings(
            approvers=approver_lists(self._naming.path, self._naming.approvers) if self._naming else (),
            roots=tuple(root for layer in self._granting for root in layer.roots()),
            redact=tuple(pattern for document in granted for pattern in document.redact),
            outside=tuple(rule for document in granted for rule in document.outside),
            tools={name: tool for document in reversed(granted) for name, tool in document.tools.items()},
            commands={name: entry for document in reversed(granted) for name, entry in document.commands.items()},
            trust_annotations=tuple(name for document in granted for name in document.trust_annotations),
            files=files,
            sealed=self._sealed,
            dry_run=any(document.dry_run for document in granted),
            enforced_in_dry_run=LayeredPolicy(enforced, (), managed_only=True)
            if enforced and not managed_only
            else None,
        )

    def findings(self, query: PolicyQuery) -> Steps[list[Finding]]:
        call, findings = query.call, (yield from super().findings(query))
        if self._restrictions.entries:
            predicates = yield from self._restrictions.consult(call)
            limits = (self._restrictions.restriction(action, call, predicates) for action in call.actions)
            findings = [stricter(f, limit[0]) if limit else f for f, limit in zip(findings, limits, strict=True)]
        if meetings := self._meetings(call):
            for at, action in enumerate(call.actions):
                for meeting in meetings.get(id(action), ()):
                    findings[at] = meeting.restricted(findings[at], call)
        return [replace(finding, liftable=False) for finding in findings] if self._sealed else findings

    def parts(self) -> object:
        def said(document: Document) -> object:
            return ascii(document.table) if document.path != "inline" else (document.rules, document.default)

        return [[(x.name, said(x.document)) for x in layers] for layers in (self._granting, self._restricting)]

    def unmatched(self, action: Action, query: PolicyQuery) -> Finding:
        finding = self._by_defaults(action, query)
        for meeting in self._meetings(query.call).get(id(action), ()):
            if isinstance(document := meeting.project.version, Document) and (document.mode or document.default):
                finding = stricter(meeting.by_default(self._by_defaults(action, query, document)), finding)
        return finding

    def planning_projects(self, call: Call) -> Iterable[tuple[int, Callable[[Finding], Finding]]]:
        meetings = self._meetings(call)
        met = ((at, meeting) for at, action in enumerate(call.actions) for meeting in meetings.get(id(action), ()))
        return [(at, meeting.by_default) for at, meeting in met if meeting.is_planning] if meetings else ()

    def _meetings(self, call: Call) -> Mapping[int, list[Meeting]]:
        projects = self._projects
        return call.remember(projects, lambda: projects.met_by(call)) if projects else {}

    def _by_defaults(self, action: Action, query: PolicyQuery, project: Document | None = None) -> Finding:
        defaults, mode = self._defaults_and_mode(query.chosen_mode, project)
        finding = by_default(action, query.call, defaults[0], mode)
        for default in defaults[1:]:
            finding = stricter(finding, by_default(action, query.call, default, mode))
        # The ceiling spares a known command that a rule allows, and that could be the rule of another policy.
        by_plan = by_default(action, query.call, "mode", mode) if mode == "plan" else finding
        return stricter(finding, by_plan) if by_plan.decision == "deny" else finding

    def mode(self, chosen: Mode | None) -> Mode | None:
        mode = self._defaults_and_mode(chosen)[1]
        # Callbacks and other policies go by this too, so only a layer that may grant can make it looser.
        granted = any(layer.document.mode for layer in self._granting) or (chosen and not self._sealed)
        return mode if granted else strictest_mode(mode, "default")

    def entries(self) -> Iterable[Entry]:
        return (*super().entries(), *self._restrictions.entries)

    def entries_in(self, folders: Sequence[str]) -> Iterable[Entry]:
        projects = self._projects.over(folders) if self._projects else ()
        return [entry for project in projects for entry in project.restrictions.entries]

    def limits_on(self, call: Call) -> Sequence[Limit]:
        if not (meetings := self._meetings(call)):
            return self.limits
        projects = dict.fromkeys(meeting.project for met in meetings.values() for meeting in met)
        layers = (Layer("project", p.version, p.folder) for p in projects if isinstance(p.version, Document))
        return (*self.limits, *(limit for layer in layers for limit in layer.limits()))

    def ignored(self) -> Iterator[tuple[Layer, str, str]]:
        """Each setting or rule that has no effect: its layer, its key (such as `allow[2]`) and why."""
        defaults, mode = self._defaults_and_mode(None)
        for layer in (*self._granting, *self._restricting):
            document = layer.document
            if document.sealed and layer.name != "managed":
                yield layer, "sealed", "`sealed` is ignored, as only a managed policy can seal"
            if document.approvers and document is not self._naming:
                first = self._naming if layer.name != "project" else None
                why = f"{first.path} names them" if first else "a project's policy cannot name them"
                yield layer, "approvers", f"`approvers` is ignored, as {why}"
            if layer in self._granting:
                continue
            why = "the managed policy is sealed" if layer.may_grant else "a project's policy can only restrict"
            rules = zip_longest(document.places, document.rules)  # Inline rules have no places.
            grants = [(key, f"the allow rule `{rule.name}`") for key, rule in rules if rule.effect == "allow"]
            grants += [(key, f"`{key}`") for key in _GRANTING_KEYS if getattr(document, key)]
            if document.mode and document.mode != mode:
                grants.append(("mode", f"the mode `{document.mode}`"))
            if document.default and document.default != "deny" and _looser(document.default, defaults):
                grants.append(("default", f"the default `{document.default}`"))
            yield from ((layer, key or "", f"{grant} is ignored, as {why}") for key, grant in grants)

    def _defaults_and_mode(
        self, chosen: Mode | None, project: Document | None = None
    ) -> tuple[tuple[Default, ...], Mode]:
        """The defaults that apply, of which the strictest holds, and the mode. `project` is one more layer."""
        key = chosen, project and (project.default, project.mode)
        if key not in self._defaults_by_choice:
            granting = [_named(layer, chosen) for layer in self._granting]
            limiting = [_named(layer, chosen) for layer in self._restricting]
            limiting += [_named(Layer("project", project), chosen)] if project else []
            if (
                chosen
                and not self._managed_only
                and all(x.name != "user" for x in (*self._granting, *self._restricting))
            ):
                (limiting if self._sealed else granting).append(("mode", chosen))
            unnamed: Default = "allow" if self._managed_only else "mode"
            defaults = [default for default, _ in granting if default] or [unnamed]
            modes = [mode for _, mode in (*granting, *limiting)]
            if "mode" in defaults and not any(mode for _, mode in granting):
                modes.append("default")
            defaults += (default for default, _ in limiting if default)
            self._defaults_by_choice[key] = tuple(dict.fromkeys(defaults)), strictest_mode(*modes) or "default"
        return self._defaults_by_choice[key]


def _named(layer: Layer, chosen: Mode | None) -> tuple[Default | None, Mode | None]:
    """The default and the mode that a layer names. A chosen mode replaces that of the user's layer."""
    mode = (chosen if layer.name == "user" else None) or layer.document.mode
    return layer.document.default or ("mode" if mode else None), mode


def _looser(default: Default, others: tuple[Default, ...]) -> bool:
    ranks = {"allow": 0, "mode": 1, "ask": 2, "deny": 3}
    return any(ranks[other] > ranks[default] for other in others)


class BrokenPolicy(Policy):
    """Denies every call while a policy file cannot be used."""

    def __init__(
        self,
        error: PolicyError,
        files: tuple[str, ...],
        *,
        is_managed: bool,
        managed: Policy | None,
        redact: tuple[str, ...] = (),
    ) -> None:
        self._error = error
        # It cannot be its own managed policy, or composing it would follow that link without end.
        enforced = BrokenPolicy(error, (), is_managed=False, managed=None) if is_managed else managed
        self.settings = Settings(files=files, enforced_in_dry_run=enforced, error=error, redact=redact)

    def findings(self, query: PolicyQuery) -> Steps[list[Finding]]:
        yield from ()
        raise Fault(f"a policy file is broken: {describe(self._error)}")


class FilePolicy(Policy):
    """The policy that some files give, as they are at each call."""

    def __init__(
        self,
        files: Iterable[tuple[LayerName, WatchedFile]],
        inline: Document | None = None,
        workspace: str | None = None,
        *,
        use_trust: bool = False,
    ) -> None:
        """With a `workspace`, the policies of the projects around it and in it hold too.

        With `use_trust`, one around it may grant if the user has accepted it.
        """
        self._use_trust = use_trust
        self._trusted: list[int] = []
        self._files = tuple((name, file, ".") for name, file in files)
        self._projects = ProjectPolicies(workspace, (file.path for _, file, _ in self._files)) if workspace else None
        self._inline = (Layer("inline", inline),) if inline else ()
        self._lock = threading.Lock()
        self._versions: list[tuple[Version, ...]] = []
        self._refresh()

    def current(self) -> Policy:
        return self._refresh()[0]

    def status(self) -> Status:
        """The files loaded, and whatever was ignored or is broken."""
        return self._refresh()[1]

    def findings(self, query: PolicyQuery) -> Steps[list[Finding]]:
        return self.current().findings(query)

    def _refresh(self) -> tuple[Policy, Status]:
        with self._lock:
            if self._projects:
                self._files += tuple(
                    ("project", file, folder) for file, folder in self._projects.new_around_workspace()
                )
            versions = [file.versions() for _, file, _ in self._files]
            files = zip(self._files, versions, strict=True) if self._use_trust else ()
            projects = (version for (name, _, _), own in files if name == "project" for version in own)
            trusted = [id(version) for version in projects if isinstance(version, Document) and is_trusted(version)]
            if list(map(id, versions)) != list(map(id, self._versions)) or trusted != self._trusted:
                self._versions, self._trusted = versions, trusted
                policy, status = self._pool([own[0] for own in versions])
                if any(len(own) > 1 for own in versions):
                    policy = AllOf((policy, self._pool([own[-1] for own in versions])[0]))
                self._state = policy, status
            return self._state

    def _pool(self, versions: list[Version]) -> tuple[Policy, Status]:
        found = [(name, version, folder) for (name, _, folder), version in zip(self._files, versions, strict=True)]
        loaded = (Layer(name, v, at, id(v) in self._trusted) for name, v, at in found if isinstance(v, Document))
        layers, paths = (*loaded, *self._inline), tuple(file.path for _, file, _ in self._files)
        errors = [(name, version) for name, version, _ in found if isinstance(version, PolicyError)]
        pooled = LayeredPolicy(layers, paths, self._projects)
        ignored = tuple(f"{layer.document.path}: {why}" for layer, _, why in pooled.ignored())
        missing = (
            _missing(name, file.path)
            for (name, file, _), version in zip(self._files, versions, strict=True)
            if file.named and version is None
        )
        doubtful = (*missing, *(warning for layer in layers for warning in layer.warnings()))
        status = Status(layers, ignored, tuple(error for _, error in errors), doubtful)
        if not errors:
            return pooled, status
        layer, error = errors[0]
        managed, redact = pooled.settings.enforced_in_dry_run, pooled.settings.redact
        return BrokenPolicy(error, paths, is_managed=layer == "managed", managed=managed, redact=redact), status


def permission_file_policy(
    workspace: PathLike | None = None,
    *,
    managed_file: PathLike | None = None,
    user_file: PathLike | Literal[False] | None = None,
    project_file: PathLike | Literal[False] | None = None,
    inline_rules: Iterable[Rule] = (),
    default: Default | None = None,
) -> FilePolicy:
    """The managed, user, inline and project layers as one policy. A changed file takes effect on the next call.

    `user_file=False` leaves out the user's layer and their trust in projects, and `project_file=False` the policies
    of all projects.
    """
    root = find_workspace(".") if workspace is None else canonical(workspace)
    files = _managed_files(managed_file)
    if managed_file and not os.path.exists(_absolute(managed_file)):
        warnings.warn(f"{_missing('managed', _absolute(managed_file))}; check `managed_file`", stacklevel=2)
    user = None if user_file is False else _absolute(user_file or places.user_policy())
    project = None if project_file is False else _absolute(project_file or f"{root}/{places.PROJECT_POLICY}")
    if user:
        files.append(("user", WatchedFile(user, named=bool(user_file))))
    if project and project != user:
        files.append(("project", WatchedFile(project, named=bool(project_file))))
    rules = tuple(collect_rules((), (), (), inline_rules))
    inline = Document("inline", default=None if default is None else parse_default(default), rules=rules)
    around = None if project_file is False else root
    return FilePolicy(files, inline if rules or default else None, around, use_trust=user is not None)


def single_file_policy(path: PathLike) -> FilePolicy:
    """One file in place of the user's and the project's. Managed policy still applies."""
    return FilePolicy([*_managed_files(None), ("user", WatchedFile(_absolute(path), required=True))])


def _managed_files(extra: PathLike | None) -> list[tuple[LayerName, WatchedFile]]:
    named = places.managed_policy()
    paths = {places.SYSTEM_POLICY: False, **({_absolute(extra): False} if extra else {})}
    paths |= {_absolute(named): True} if named else {}
    return [
        ("managed", WatchedFile(path, required=required, named=path != places.SYSTEM_POLICY))
        for path, required in paths.items()
    ]


def _missing(layer: LayerName, path: str) -> str:
    return f"{path}: there is no such file, so it gives no {layer} policy"


def _absolute(path: PathLike) -> str:
    return os.path.abspath(os.path.expanduser(path))
