"""Policies: what turns a call's actions into findings."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct
from msgspec.structs import replace

from gatepost.actions import Action, Delete, FileAction, Kind, Run, Use
from gatepost.caching import cached_property
from gatepost.errors import PolicyError
from gatepost.policies.answers import Answers
from gatepost.policies.approvers import ApproverList, Approvers, approver_lists
from gatepost.policies.digests import policy_digest
from gatepost.policies.masks import checked_mask
from gatepost.policies.modes import Default, by_default, parse_default, strictest_mode
from gatepost.rules.call import Call
from gatepost.rules.earlier import NO_NEEDS, HistoryNeeds
from gatepost.rules.rule import Rule, Strings, outside_rule, strings
from gatepost.rules.ruleset import Entry, RuleSet
from gatepost.signals import Signal
from gatepost.steps import Steps
from gatepost.tools.inputs import copy_input
from gatepost.tools.spec import Input, SideEffect, Tool
from gatepost.verdicts import Answer, Cause, Decision, Finding, Mode, stricter

if TYPE_CHECKING:  # few policies have limits, so that code is loaded when one does
    from gatepost.rules.limits import Limit


class PolicyQuery(Struct, frozen=True):
    """What the engine asks a policy: a call, and the mode of the session that the policy belongs to."""

    call: Call
    mode: Mode
    chosen_mode: Mode | None
    answers: Answers
    signal: Signal | None
    ask_engine: Callable[[Policy, PolicyQuery, Request], Answer | Awaitable[Answer]]
    """Judges the call under another policy, for a callback that hands its request on to one."""
    depth: int = 0
    """Which session the policy belongs to: 0 for the root, 1 for its child, and so on."""

    def request(self) -> Request:
        call = self.call
        paths = (call.workspace.relative(a.path) for a in call.actions if isinstance(a, FileAction))
        destroys = (call.is_destructive(a) if isinstance(a, Run | Use) else isinstance(a, Delete) for a in call.actions)
        return Request(
            tool_name=call.name,
            input=copy_input(call.view),
            kind=call.tool.kind,
            side_effect=call.tool.side_effect,
            destructive=call.destructive or any(destroys),
            affected_paths=tuple(dict.fromkeys(paths)),
            actions=call.actions,
            mode=self.mode,
            signal=self.signal or Signal(),
            context=copy_input(call.context),
            _query=self,
        )


class Request(Struct, frozen=True, kw_only=True):
    """What a callback is asked about."""

    tool_name: str
    input: Input
    """Its own copy, with declared paths canonical and workspace-relative."""
    kind: Kind | None
    side_effect: SideEffect
    destructive: bool
    affected_paths: tuple[str, ...]
    actions: tuple[Action, ...]
    mode: Mode
    signal: Signal
    context: Input = {}
    """What the application says about the run."""
    _query: PolicyQuery


class PermissionPolicy(Protocol):
    """Anything with this one method can be a gate's `permission`."""

    def check(self, request: Request) -> Answer | Awaitable[Answer]: ...


class Settings(Struct, frozen=True):
    """What policy files say besides rules."""

    roots: tuple[str, ...] = ()
    outside: tuple[Rule, ...] = ()
    """The commands that a host runs outside the sandbox."""
    redact: tuple[str, ...] = ()
    """Patterns of further text to mask in audit events."""
    tools: Mapping[str, Tool] = {}
    commands: Mapping[str, object] = {}
    trust_annotations: tuple[str, ...] = ()
    """The MCP servers whose annotations are believed."""
    files: tuple[str, ...] = ()
    """Where policy is read from, and so what no agent may write."""
    sealed: bool = False
    """Only the managed policy's allow rules count."""
    dry_run: bool = False
    enforced_in_dry_run: Policy | None = None
    """The managed policy, which no other layer's dry run suspends."""
    approvers: tuple[ApproverList, ...] = ()
    """Who may answer. An answer must satisfy each list, and with none anybody may."""
    error: PolicyError | None = None
    """What is wrong with a policy file, while one is broken."""


NO_SETTINGS = Settings()


class Policy(ABC):
    """gatepost's own policies, which give a finding for each action. One can be called as a callback, too."""

    settings = NO_SETTINGS
    follows_mode = False
    """Its default is the table of modes, even if no mode has been chosen."""
    needs = NO_NEEDS
    """What a session must remember for its rules."""
    limits: tuple[Limit, ...] = ()

    @abstractmethod
    def findings(self, query: PolicyQuery) -> Steps[list[Finding]]:
        """Give one finding for each of the call's actions, in order."""

    @property
    def digest(self) -> str:
        """The name of this policy, as it now stands, in audit events."""
        return self.current()._digest

    @cached_property
    def _digest(self) -> str:
        return policy_digest(self.parts())

    def parts(self) -> object:
        """All that this policy says, for its digest."""
        return type(self).__name__

    def current(self) -> Policy:
        """This policy as it stands now, unchanging for the length of a call."""
        return self

    def mode(self, chosen: Mode | None) -> Mode | None:
        """The mode in force, given the one from `mode=` or `set_mode`."""
        return chosen

    def names(self, action: Action, path: str, call: Call) -> bool:
        """Whether an allow rule spells the very file, which lifts path safety's ask."""
        return False

    def entries(self) -> Iterable[Entry]:
        """The rules in force."""
        return ()

    def entries_in(self, folders: Sequence[str]) -> Iterable[Entry]:
        """The further rules that the projects at or above these folders put in force."""
        return ()

    def limits_on(self, call: Call) -> Sequence[Limit]:
        """Its `limits`, and those of any further projects that the call is in."""
        return self.limits

    def planning_projects(self, call: Call) -> Iterable[tuple[int, Callable[[Finding], Finding]]]:
        """For each action that meets another project in plan mode: its position, and what makes a denial theirs."""
        return ()

    def for_child(self) -> Policy:
        """This policy as a child's, where a default that was left out leaves the matter to the parent."""
        return self

    def check(self, request: Request) -> Answer | Awaitable[Answer]:
        return request._query.ask_engine(self.current(), request._query, request)

    def __call__(self, request: Request) -> Answer | Awaitable[Answer]:
        return self.check(request)


class RulePolicy(Policy):
    """Rules, and a default for the actions that none of them matches."""

    def __init__(
        self, rules: RuleSet, default: Default | None, settings: Settings = NO_SETTINGS, limits: Iterable[Limit] = ()
    ) -> None:
        self._rules, self.settings = rules, settings
        self.needs, self.limits = rules.needs, tuple(limits)
        self._default = default
        self.follows_mode = default == "mode"

    def findings(self, query: PolicyQuery) -> Steps[list[Finding]]:
        call, rules, findings = query.call, self._rules, []
        predicates = (yield from rules.consult(call)) if rules.consults else {}
        for action in call.actions:
            restriction = rules.restriction(action, call, predicates) if rules.restricts else None
            if restriction and restriction[1]:
                findings.append(restriction[0])
                continue
            if type(action) is Run and action.free:
                finding = Finding(action, "allow", "it needs no rule", "gate", cause=Cause.NO_RULE_NEEDED)
            else:
                finding = rules.permission(action, call, predicates) or self.unmatched(action, query)
            # A rule that only may match asks at least, and so never lifts a default deny.
            findings.append(stricter(finding, restriction[0]) if restriction else finding)
        return findings

    def names(self, action: Action, path: str, call: Call) -> bool:
        return self._rules.names(action, path, call)

    def entries(self) -> Iterable[Entry]:
        return self._rules.entries

    def parts(self) -> object:
        limits = ((limit.rule, limit.terms, limit.then) for limit in self.limits)
        rules = [entry.rule for entry in self._rules.entries]
        return rules, self._default, self.settings.approvers, *limits, *self.settings.outside, *self.settings.redact

    def unmatched(self, action: Action, query: PolicyQuery) -> Finding:
        """The finding on an action that no rule matches."""
        return by_default(action, query.call, self._default or ("mode" if query.chosen_mode else "allow"), query.mode)

    def for_child(self) -> Policy:
        is_open = type(self) is RulePolicy and self._default is None
        return RulePolicy(self._rules, "allow", self.settings, self.limits) if is_open else self


class AllOf(Policy):
    """The strictest of several policies, action by action."""

    def __init__(self, members: tuple[Policy, ...], *, stop_at_first: bool = False) -> None:
        self._members = members
        self._stop_at_first = stop_at_first
        self.settings = _common_settings([member.settings for member in members])
        self.needs = HistoryNeeds.of_all(member.needs for member in members)
        self.limits = tuple(limit for member in members for limit in member.limits)
        self._current = self

    def findings(self, query: PolicyQuery) -> Steps[list[Finding]]:
        findings = yield from self._members[0].findings(query)
        for member in self._members[1:]:
            if self._stop_at_first and any(finding.decision != "allow" for finding in findings):
                # The later members have not been heard, so no rule may turn this into an allow.
                return [replace(finding, liftable=False) for finding in findings]
            findings = list(map(stricter, findings, (yield from member.findings(query))))
        return findings

    def parts(self) -> object:
        return [member.digest for member in self._members], self._stop_at_first

    def current(self) -> Policy:
        members, current = tuple(member.current() for member in self._members), self._current
        if members != current._members:
            current = self._current = AllOf(members, stop_at_first=self._stop_at_first)
        return current

    def mode(self, chosen: Mode | None) -> Mode | None:
        # A member that goes by the mode must not be handed a looser one than it would have alone.
        return strictest_mode(*(m.mode(chosen) or ("default" if m.follows_mode else None) for m in self._members))

    def names(self, action: Action, path: str, call: Call) -> bool:
        return all(member.names(action, path, call) for member in self._members)

    def entries(self) -> Iterable[Entry]:
        every = [entry for member in self._members for entry in member.entries()]
        texts = [{(entry.rule.effect, entry.rule.match) for entry in member.entries()} for member in self._members]
        # What one member allows, another may not.
        return [e for e in every if e.rule.effect != "allow" or all(("allow", e.rule.match) in own for own in texts)]

    def entries_in(self, folders: Sequence[str]) -> Iterable[Entry]:
        return [entry for member in self._members for entry in member.entries_in(folders)]

    def planning_projects(self, call: Call) -> Iterable[tuple[int, Callable[[Finding], Finding]]]:
        return [project for member in self._members for project in member.planning_projects(call)]

    def limits_on(self, call: Call) -> Sequence[Limit]:
        return [limit for member in self._members for limit in member.limits_on(call)]


def _common_settings(settings: list[Settings]) -> Settings:
    """What several policies say together. A grant holds only if all of them make it."""
    if all(each is NO_SETTINGS for each in settings):
        return NO_SETTINGS
    enforced = tuple(filter(None, (each.enforced_in_dry_run for each in settings)))
    return Settings(
        roots=tuple(root for root in settings[0].roots if all(root in each.roots for each in settings)),
        outside=tuple(
            rule for rule in settings[0].outside if all(rule.match in (r.match for r in s.outside) for s in settings)
        ),
        tools={name: tool for each in reversed(settings) for name, tool in each.tools.items()},
        commands={name: entry for each in reversed(settings) for name, entry in each.commands.items()},
        trust_annotations=tuple(
            name for name in settings[0].trust_annotations if all(name in each.trust_annotations for each in settings)
        ),
        files=tuple(file for each in settings for file in each.files),
        redact=tuple(pattern for each in settings for pattern in each.redact),
        sealed=any(each.sealed for each in settings),
        dry_run=all(each.dry_run for each in settings),
        enforced_in_dry_run=AllOf(enforced) if enforced else None,
        approvers=tuple(named for each in settings for named in each.approvers),
        error=next((each.error for each in settings if each.error), None),
    )


def collect_rules(allow: Strings, ask: Strings, deny: Strings, rules: Iterable[Rule] = ()) -> list[Rule]:
    """Build the rules that these arguments give. An error says which item is wrong."""
    lists: Mapping[Decision, Strings] = {"deny": deny, "ask": ask, "allow": allow}
    collected = []
    for effect, texts in lists.items():
        for at, text in enumerate(strings(texts, effect)):
            try:
                collected.append(Rule(effect, (text,)))
            except PolicyError as error:
                raise error.within(f"{effect}[{at}]") from None
    for at, rule in enumerate([rules] if isinstance(rules, Rule | str) else rules):
        if not isinstance(rule, Rule):
            fix = "build one with `Rule`, `bash_command` or `file_path`, or put a string in `allow`, `ask` or `deny`"
            raise PolicyError("that is not a rule", place=f"rules[{at}]", help=fix)
        collected.append(rule)
    return collected


def checked_limits(limits: Iterable[Limit]) -> list[Limit]:
    if limits == ():
        return []

    from gatepost.rules.limits import Limit

    listed = list(limits) if isinstance(limits, Iterable) and not isinstance(limits, Mapping | str) else [limits]
    for at, limit in enumerate(listed):
        if not isinstance(limit, Limit):
            raise PolicyError("that is not a limit", place=f"limits[{at}]", help='write `Limit("refund", max=5)`')
    return [limit for limit in listed if isinstance(limit, Limit)]


def policy(
    *,
    allow: Strings = (),
    ask: Strings = (),
    deny: Strings = (),
    rules: Iterable[Rule] = (),
    default: Default | None = None,
    approvers: Iterable[Approvers] = (),
    limits: Iterable[Limit] = (),
    outside: Strings = (),
    redact: Strings = (),
) -> Policy:
    """Rules, and a default for the actions that none matches: `"allow"` if left out, until a mode is chosen."""
    rule_set = RuleSet((rule, "policy") for rule in collect_rules(allow, ask, deny, rules))
    named = approver_lists("the policy", approvers)
    leaving = tuple(map(outside_rule, strings(outside, "outside")))
    masks = tuple(map(checked_mask, strings(redact, "redact")))
    settings = Settings(approvers=named, outside=leaving, redact=masks) if named or leaving or masks else NO_SETTINGS
    return RulePolicy(rule_set, None if default is None else parse_default(default), settings, checked_limits(limits))


def strict_policy(
    *,
    allow: Strings = (),
    ask: Strings = (),
    deny: Strings = (),
    rules: Iterable[Rule] = (),
    limits: Iterable[Limit] = (),
) -> Policy:
    """A policy that denies whatever no rule matches."""
    return policy(allow=allow, ask=ask, deny=deny, rules=rules, default="deny", limits=limits)
