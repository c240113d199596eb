"""The values that a store holds. Times are seconds since 1970, by the store's clock."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Literal, TypeAlias

from msgspec import Struct, field

from gatepost.engine.grants import Scope
from gatepost.policies.approvers import Person
from gatepost.rules.rule import Strings, strings
from gatepost.text import visible

Ending: TypeAlias = Literal["spent", "withdrawn", "expired", "lifted"]
"""Why a request is over: its answer was taken, its call was cancelled, its time ran out, or a grant covered it."""


def new_id() -> str:
    return os.urandom(6).hex()


def local_user() -> str:
    import pwd

    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # In many containers the user has no name.
        return str(os.getuid())


def person_named(name: str | None, groups: Strings | None = None) -> Person:
    """Whoever answers. The system's user, who is meant if `name` is left out, is in their system's groups."""
    import grp

    name = name or local_user()
    if groups is None:
        groups = []
        for number in {os.getgid(), *os.getgroups()} if name == local_user() else ():
            with suppress(KeyError):
                groups.append(grp.getgrgid(number).gr_name)
    return Person(visible(name), tuple(sorted(strings(groups, "groups"))))


class Summary(Struct, frozen=True, kw_only=True):
    """The description of a request that stays in the history after its call is erased. Its secrets are masked."""

    tool: str
    text: str
    agent: str
    requester: str
    workspace: str


class Answer(Struct, frozen=True, kw_only=True):
    """An approver's answer to a request."""

    decision: Literal["allow", "deny"]
    approver: str
    scope: Scope = "once"
    note: str = ""
    id: str = field(default_factory=new_id)
    """Tells an approver whose connection broke whether the answer in the store is its own."""
    groups: tuple[str, ...] = ()
    """For one approval of several, the approver's groups, so that whoever completes the quorum can check it again."""
    earlier: tuple[str, ...] = ()
    """Those who had approved before, towards a quorum."""

    @property
    def approvers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.earlier, self.approver)))


class StoredRequest(Struct, frozen=True):
    """The state of a request for approval, without the call itself."""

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
    """A request that has no answer yet, with the call that an approver must see."""

    record: StoredRequest
    call: str
    """The real call, as the agent's side wrote it for the approver."""
    waiting: bool
    """Whether a live process waits for the answer."""
