"""What a store holds. Times are seconds since 1970, by the store's clock."""

from __future__ import annotations

import os
from typing import Literal, TypeAlias

from msgspec import Struct, field

Scope: TypeAlias = Literal["once", "session", "project", "always"]
Ending: TypeAlias = Literal["spent", "withdrawn", "expired", "lifted"]
"""How a request left the inbox: its answer was taken, its call cancelled, its time up, or a grant covered it."""


def new_id() -> str:
    return os.urandom(6).hex()


def local_user() -> str:
    import pwd

    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # as in many containers
        return str(os.getuid())


class Summary(Struct, frozen=True, kw_only=True):
    """What lasts of a request. Its secrets are masked."""

    tool: str
    text: str
    agent: str
    requester: str
    workspace: str


class Answer(Struct, frozen=True, kw_only=True):
    decision: Literal["allow", "deny"]
    approver: str
    scope: Scope = "once"
    note: str = ""
    id: str = field(default_factory=new_id)
    """Tells an approver whose connection broke whether the answer in the store is its own."""


class StoredRequest(Struct, frozen=True, kw_only=True):
    """A request, without the call itself."""

    id: str
    session: str
    call_id: str
    summary: Summary
    created: float
    changed: float
    remaining: float | None
    """Seconds until it expires."""
    answer: Answer | None
    ending: Ending | None

    @property
    def status(self) -> str:
        if self.answer:
            return "approved" if self.answer.decision == "allow" else "denied"
        return self.ending or ("expired" if self.remaining is not None and self.remaining <= 0 else "pending")


class PendingRequest(Struct, frozen=True):
    record: StoredRequest
    call: str
    """The real call, as the agent's side wrote it for the approver."""
    waiting: bool
    """Whether a live process waits for the answer."""


class Grant(Struct, frozen=True, kw_only=True):
    id: str = field(default_factory=new_id)
    scope: Scope
    rules: tuple[str, ...] = ()
    fingerprint: str = ""
    """In place of rules, the one exact call that is allowed."""
    summary: str = ""
    """The call that it was made for, masked."""
    project: str = ""
    """Empty if it holds in every project."""
    session: str = ""
    approver: str = ""
    created: float = 0
    expires: float | None = None
