"""What the gate answers, and what a callback may answer the gate."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import Any, Literal, TypeAlias

from msgspec import Struct

from gatepost.actions import Action, Dynamic, Fetch, FileAction, Run, Unknown, Use
from gatepost.text import brief

Decision: TypeAlias = Literal["allow", "ask", "deny"]
STRICTNESS: Mapping[Decision, int] = {"allow": 0, "ask": 1, "deny": 2}

Mode: TypeAlias = Literal["plan", "default", "accept-edits", "bypass-permissions"]
Runs: TypeAlias = Literal["confined", "outside"]


class Cause(Enum):
    """What gave a finding its decision."""

    RULE = "rule"
    POSSIBLE_RULE = "possible rule"
    """A deny or ask rule may match, but it is not certain that it does."""
    NO_RULE_NEEDED = "no rule needed"
    MODE = "mode"
    DEFAULT = "default"
    PROJECT = "project"
    """The mode or default of a project that the action is in, and that the workspace is not."""
    CALLBACK = "callback"
    TOOL_CHECK = "tool"
    SAFETY = "safety"
    LIMIT = "limit"
    SANDBOX = "sandbox"
    """The agent asks to leave the sandbox, or a line would take a program out that nothing else allows there."""
    GATE = "gate"
    """The call could not be judged action by action: its input is invalid, say, or something broke."""


_CAUSE_NAMED = {cause.value: cause for cause in Cause}


class Finding(Struct, frozen=True):
    """The decision on one action, and where it came from."""

    action: Action
    decision: Decision
    reason: str
    source: str
    """For people to read: a policy file's path, a grant, or `policy`, `session`, `mode`, `safety` and the like."""
    rule: str | None = None
    """The deciding rule's id, or else its text. None if no rule decided."""
    liftable: bool = False
    """An ask that an allow rule would lift."""
    fault: bool = False
    """Something broke, so the call is denied."""
    cause: Cause | None = None
    """Code should branch on this, and not on `source` or `reason`. Each finding that gatepost makes has one."""
    ruling: str = ""
    """For a mode or a default, the part of `reason` that is the same for every call."""
    quorum: int = 1
    """For an ask, how many different people must approve."""
    limits: tuple[str, ...] = ()
    """The limits that give this decision, whether or not something else gives it too."""

    @property
    def by_default(self) -> bool:
        """Whether it comes from a mode or a default, because no rule or check had anything to say."""
        return self.cause in (Cause.MODE, Cause.DEFAULT)

    def as_dict(self, workspace: str = "") -> dict[str, Any]:
        verb, subject = label(self.action, workspace)
        return {
            "action": verb,
            "subject": subject,
            "decision": self.decision,
            "rule": self.rule,
            "source": self.source,
            "reason": self.reason,
        }


_TELLING: Mapping[Cause | None, int] = {Cause.SANDBOX: 1, Cause.NO_RULE_NEEDED: -1}


def weight(finding: Finding) -> tuple[int, int]:
    """Orders findings by strictness. An ask is stricter if it needs more people, or if no rule lifts it."""
    return 2 * STRICTNESS[finding.decision] - finding.liftable, finding.quorum


def stricter(first: Finding, second: Finding) -> Finding:
    """The stricter of two findings on one action. If they are equally strict, one that names a rule is preferred."""
    one, other = weight(first), weight(second)
    return second if other > one or (other == one and first.rule is None and second.rule is not None) else first


def strictest(findings: Iterable[Finding]) -> Finding:
    """The finding that decides a call. Among equals, a limit's or a rule's says most, and one that needs none least."""
    return max(findings, key=lambda f: (weight(f), bool(f.limits), f.rule is not None, _TELLING.get(f.cause, 0)))


class Verdict(Struct, frozen=True):
    """The gate's answer on one call."""

    decision: Decision
    findings: tuple[Finding, ...]
    """One for each action."""
    tool: str
    input: Any
    """A copy of what was judged: the call's input, after any rewrite."""
    workspace: str = ""
    mode: Mode = "default"
    runs: Runs | None = None
    """Where the call's commands run, if they do. None if it has none, or no sandbox is in play."""

    @property
    def deciding(self) -> Finding:
        return strictest(self.findings)

    @property
    def asks(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.decision == "ask"]

    @property
    def quorum(self) -> int:
        """How many different people must approve, if the decision is ask."""
        return max((finding.quorum for finding in self.asks), default=1)

    @property
    def reason(self) -> str:
        """Why, in words for a person or a model."""
        finding = self.deciding
        cause = finding.cause or _CAUSE_NAMED.get(finding.source)
        if cause in (Cause.CALLBACK, Cause.TOOL_CHECK, Cause.GATE, Cause.NO_RULE_NEEDED):
            return finding.reason
        verb, subject = label(finding.action, self.workspace)
        return f"{verb} `{brief(subject)}`: {finding.reason}"

    @property
    def rules(self) -> tuple[str, ...]:
        """The rules and limits that gave the decision."""
        deciding = (finding for finding in self.findings if finding.decision == self.decision)
        return tuple(dict.fromkeys(name for finding in deciding for name in (finding.rule, *finding.limits) if name))

    @property
    def limits(self) -> frozenset[str]:
        """The limits that ask about the call or deny it."""
        return frozenset(name for finding in self.findings for name in finding.limits)

    def as_dict(self) -> dict[str, Any]:
        findings = [finding.as_dict(self.workspace) for finding in self.findings]
        where = {"runs": self.runs} if self.runs else {}
        return {"decision": self.decision, **where, "reason": self.reason, "findings": findings}


def label(action: Action, workspace: str = "") -> tuple[str, str]:
    """An action as a verb and its subject, with paths relative to `workspace`."""
    match action:
        case Run():
            return "run", action.text
        case FileAction():
            inside = (
                workspace and not isinstance(action.path, Dynamic) and f"{action.path}/".startswith(f"{workspace}/")
            )
            path = action.path[len(workspace) + 1 :] or "." if inside else str(action.path)
            return type(action).__name__.lower(), f"{path.rstrip('/')}/" if action.tree else path
        case Fetch():
            return "fetch", str(action.host)
        case Use():
            return "use", action.tool
        case Unknown():
            return "unknown", action.text[slice(*action.span)] or action.text


class AddRules(Struct, frozen=True):
    """Add rule strings to the session's own rules."""

    effect: Decision
    rules: Sequence[str]


class RemoveRules(Struct, frozen=True):
    """Remove rule strings from the session's own rules."""

    rules: Sequence[str]


class Allow(Struct, frozen=True):
    """A callback's yes. Effects and rule changes apply only if the call is finally allowed."""

    updated_input: Mapping[str, Any] | None = None
    effects: Sequence[Mapping[str, Any]] = ()
    updated_permissions: Sequence[AddRules | RemoveRules] = ()

    @property
    def decision(self) -> Decision:
        return "allow"


class Ask(Struct, frozen=True):
    """A callback's request for a person, or for a `quorum` of different people."""

    message: str = ""
    quorum: int = 1

    @property
    def decision(self) -> Decision:
        return "ask"


class Deny(Struct, frozen=True):
    """A callback's no. With `interrupt`, it also ends the running request."""

    message: str = ""
    interrupt: bool = False

    @property
    def decision(self) -> Decision:
        return "deny"


Answer: TypeAlias = Decision | Allow | Ask | Deny
_UNEXPLAINED = {"allow": "allowed by {}", "ask": "{} asks for approval", "deny": "denied by {}"}


def from_answer(answer: Allow | Ask | Deny, action: Action, cause: Cause) -> Finding:
    """The finding that a callback's answer, or that of a tool's own check, gives an action."""
    who = "the permission callback" if cause is Cause.CALLBACK else "the tool's own check"
    reason = str(getattr(answer, "message", "") or _UNEXPLAINED[answer.decision].format(who))
    quorum = answer.quorum if isinstance(answer, Ask) else 1
    liftable = cause is Cause.CALLBACK and answer.decision == "ask" and quorum == 1
    return Finding(action, answer.decision, reason, cause.value, liftable=liftable, cause=cause, quorum=quorum)
