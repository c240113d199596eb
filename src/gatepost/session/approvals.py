"""What an approver is shown, and what it answers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, TypeAlias

from msgspec import Struct

from gatepost.engine.grants import Grant, Scope
from gatepost.rules.call import Call
from gatepost.session.blocking_driver import Cancelled, Flow, drive_alone
from gatepost.signals import Signal
from gatepost.verdicts import Finding, Verdict


class Subject(Struct, frozen=True):
    """What gatepost's own approvers need of a call, besides what any approver is shown."""

    call: Call
    host: str | None
    fingerprint: str
    """Stands for this exact call, and for what it was found to do."""
    masked_input: Any
    """For a `StoredApprover`, the input as the audit log would hold it."""
    is_covered_by: Callable[[Sequence[Grant]], bool]
    """Whether these grants from the store, together with the session's own, cover the call."""
    callbacks: tuple[str, ...] = ()
    """The callbacks that ask, as a grant records them."""


class ApprovalRequest(Struct, frozen=True, kw_only=True):
    """A call that needs a person's answer."""

    tool_name: str
    input: dict[str, Any]
    """Its own copy of the input that would run."""
    verdict: Verdict
    agent: str
    """Who asks: `main`, or a child's path such as `main/tester`."""
    session: str
    call_id: str
    cwd: str
    diff: str | None
    """For an edit, what would change."""
    scopes: tuple[Scope, ...]
    """The scopes that would take effect."""
    scopes_with_rule: tuple[Scope, ...]
    """The same for an answer with a `rule` of its own. Empty if no rule can lift the ask."""
    rules: tuple[str, ...]
    """The allow rules that a scope beyond once would save. If there are none, `session` remembers this exact call."""
    context: dict[str, Any] = {}
    """Its own copy of what the application says about the run."""
    signal: Signal
    subject: Subject

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.verdict.findings

    @property
    def reason(self) -> str:
        return self.verdict.reason


class Approval(Struct, frozen=True):
    """An approver's answer."""

    decision: Literal["allow", "deny", "expired"]
    """`expired` says that nobody answered in time, which is not a refusal."""
    note: str = ""
    """For the model to read."""
    updated_input: Mapping[str, Any] | None = None
    """Input to run instead. It passes every check again."""
    scope: Scope = "once"
    rule: str | Sequence[str] | None = None
    """What to save in place of the request's `rules`. It must cover all that asked."""
    expires: str | float | timedelta | None = None
    """How long what is saved lasts: seconds, a `timedelta`, or text such as `8h`."""
    approver: str | None = None
    """Who answered, for the audit event. Where the policy names approvers, it is the system's user if left out."""
    groups: Sequence[str] | None = None
    """The groups that the approver is in, for the policy's `group:` entries."""


class StoredApproval(Approval, frozen=True):
    """An answer from a store. Whoever gave it has made its grant there."""

    approvers: tuple[str, ...] = ()
    """Everyone who answered, in order."""


LIFTED = StoredApproval("deny")
"""What the inbox answers when a new grant covers the waiting call. The session then judges the call again."""


class StoredApprover(ABC):
    """An approver whose answers come through a store, from which its session also takes grants."""

    store_url: str | None

    @abstractmethod
    def flow(self, request: ApprovalRequest) -> Flow[Approval]:
        """Get the answer in steps, so that an async session needs no thread while it waits."""

    def __call__(self, request: ApprovalRequest) -> Approval:
        """Blocks, and returns soon after the request's signal is set."""
        try:
            return drive_alone(self.flow(request), request.signal)
        except Cancelled:
            return Approval("deny")


ApproverAnswer: TypeAlias = Literal["allow", "deny"] | Approval
Approver: TypeAlias = Callable[[ApprovalRequest], ApproverAnswer | Awaitable[ApproverAnswer]]
