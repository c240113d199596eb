"""The approver's side of the inbox."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from typing import Any

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from gatepost.audit import default_redactor
from gatepost.durations import Duration, seconds
from gatepost.engine.authority import Authority
from gatepost.engine.grants import SCOPES, Grant, Scope, fingerprint, granted_rules, grants_that_answer
from gatepost.errors import AuthorityError, GatepostError, UsageError
from gatepost.inbox.descriptions import timestamp
from gatepost.inbox.shown_request import ShownRequest, read
from gatepost.paths.workspace import PathLike
from gatepost.policies.approvers import Person, is_same_person
from gatepost.policies.layers import permission_file_policy, single_file_policy
from gatepost.policies.policy import Policy
from gatepost.rules.rule import Strings
from gatepost.stores import open_store
from gatepost.stores.grants import check_terms, checked_rules
from gatepost.stores.records import Answer, PendingRequest, StoredRequest, person_named
from gatepost.stores.store import not_pending_error
from gatepost.text import brief
from gatepost.verdicts import Finding

MAX_NOTE = 10_000
_JSON_FIELDS = (
    "tool",
    "input",
    "cwd",
    "workspace",
    "project",
    "agent",
    "host",
    "requester",
    "reason",
    "findings",
    "diff",
    "scopes",
    "scopes_with_rule",
    "rules",
)


class Entry(Struct, frozen=True):
    """A pending request, as one approver sees it."""

    id: str
    call: ShownRequest
    """The real call, with nothing masked."""
    waiting: bool
    """False if the agent's process is gone. The answer is then kept for its next try."""
    record: StoredRequest
    quorum: int = 1
    """How many different people must approve it."""
    approved_by: tuple[str, ...] = ()
    """Those who have so far."""
    scopes: tuple[Scope, ...] = SCOPES
    """The scopes that this approver has the authority for. The call itself may offer fewer."""
    obstacle: str | None = None
    """Why this approver cannot approve it."""
    may_deny: bool = True

    def as_dict(self) -> dict[str, Any]:
        record, remaining = self.record, self.record.remaining
        return {
            "id": self.id,
            **{name: to_builtins(getattr(self.call, name)) for name in _JSON_FIELDS},
            "session": record.session,
            "call_id": record.call_id,
            "waiting": self.waiting,
            "context": self.call.context or {},
            "quorum": self.quorum,
            "approved_by": self.approved_by,
            "obstacle": self.obstacle,
            "created": timestamp(record.created),
            "expires": None if remaining is None else timestamp(time.time() + remaining),
        }


class Desk:
    """Lists and answers requests, and lists and revokes grants, within one approver's authority."""

    def __init__(
        self,
        store: str | None = None,
        *,
        approver: str | None = None,
        groups: Strings | None = None,
        policy: Policy | PathLike | None = None,
    ) -> None:
        """`store` is a PostgreSQL URL, in place of `GATEPOST_STORE`. `approver` is the system's user if left out.

        `policy` says who may answer. It is a policy, or a file in place of the user's. If it is left out, it is this
        machine's managed and user files. The groups of the system's user are their own, unless `groups` says otherwise.
        """
        self.store, self._person = open_store(store), person_named(approver, groups)
        self._policy = approvers_policy(policy)

    @property
    def approver(self) -> str:
        return self._person.name

    @approver.setter
    def approver(self, name: str) -> None:
        self._person = person_named(name)

    def pending(self, limit: int | None = None) -> list[Entry]:
        """Oldest first."""
        return self.with_authority(map(read_entry, self.store.pending(limit=limit)))

    def find(self, id: str) -> Entry | None:
        """The request with this id, if it is pending."""
        if (found := self.store.find_call(id := _id(id))) is None:
            return None
        return self.with_authority([Entry(id, read(found[1]), id in self.store.database.claimed([id]), found[0])])[0]

    def with_authority(self, entries: Iterable[Entry]) -> list[Entry]:
        """These entries, each with its quorum and with what this approver may do about it."""
        authority, approvals = self._authority(), cache(self.store.partial_approvals)
        return [
            entry if authority.is_open and not entry.call.quorum else self._assessed(entry, authority, approvals)
            for entry in entries
        ]

    def approve(
        self,
        id: str,
        *,
        scope: Scope = "once",
        rule: Strings | None = None,
        expires: Duration | None = None,
        note: str = "",
    ) -> Grant | None:
        """Let the call run, or count towards its quorum. A scope beyond `once` also makes a grant.

        The grant is of the proposed rules, or else of `rule`.
        """
        entry, lifetime, authority = self._find(id), seconds(expires), self._authority()
        check_terms(entry.call, scope, rule, expires)
        answer = Answer(decision="allow", approver=self.approver, scope=scope, note=_note(note))
        quorum, grant = entry.call.quorum or 1, None
        if not authority.is_open:
            asks, call = entry.call.unpack()
            authority.check_approval(self._person, asks, call, scope)
            quorum = max(quorum, authority.quorum(call))
        if quorum > 1 and scope != "once":
            raise AuthorityError(f"this call needs {quorum} approvers, so it can only be approved once")
        if quorum > 1:
            own = replace(answer, groups=self._person.groups)
            self.store.answer_with_others(entry.id, own, partial(_conclusion, own, entry, quorum, authority))
        else:
            if scope != "once":
                grant = authority.permitted_grant(self._person, _grant(entry, scope, rule, self.approver))
                if authority.lists:
                    _check_as_shown(grant, entry)
            self.store.answer(entry.id, answer, grant, lifetime)
        self._tidy(grant)
        return grant

    def deny(self, id: str, *, note: str = "") -> None:
        """Refuse the call. One refusal ends a request that has a quorum."""
        entry = self._find(id)
        self._check_denial(entry, self._authority())
        answer = Answer(decision="deny", approver=self.approver, note=_note(note))
        if self.store.database.version() < 2:
            self.store.answer(entry.id, answer)
        else:
            self.store.answer_with_others(entry.id, answer, lambda earlier: replace(answer, earlier=_names(earlier)))
        self._tidy(None)

    def grants(self) -> list[Grant]:
        """Those in force, oldest first."""
        return self.store.grants()

    def revoke(self, id: str) -> Grant:
        self._authority().check_revoke(self._person, self.store.find_grant(_id(id)))
        return self.store.revoke(_id(id))

    def may_revoke(self, grants: Iterable[Grant]) -> list[bool]:
        authority = self._authority()
        return [not _obstacle(authority.check_revoke, self._person, grant) for grant in grants]

    def _authority(self) -> Authority:
        return Authority(self._policy.current())

    def _assessed(self, entry: Entry, authority: Authority, approvals: Callable[[], dict[str, list[Answer]]]) -> Entry:
        may_deny = not _obstacle(self._check_denial, entry, authority)
        try:
            asks, call = entry.call.unpack()
        except GatepostError as error:
            return replace(entry, scopes=(), obstacle=error.problem, may_deny=may_deny)
        quorum = max(entry.call.quorum or 1, authority.quorum(call))
        earlier = approvals().get(entry.id, []) if quorum > 1 else []
        counted = _counted(earlier, entry, authority)
        obstacle = _obstacle(authority.check_approval, self._person, asks, call)
        obstacle = obstacle or _obstacle(_check_not_among, self.approver, counted)
        scopes = () if obstacle else ("once",) if quorum > 1 else authority.scopes(self._person, asks, call)
        return replace(
            entry, quorum=quorum, approved_by=_names(counted), scopes=scopes, obstacle=obstacle, may_deny=may_deny
        )

    def _check_denial(self, entry: Entry, authority: Authority) -> None:
        """A request that cannot be read is within nobody's `may`, so any approver may clear it away."""
        authority.check_named(self._person)
        if authority.lists and entry.call.scopes:
            try:
                asks, call = entry.call.unpack()
            except GatepostError:
                return
            authority.check_answer(self._person, asks, call)

    def _find(self, id: str) -> Entry:
        """The request to answer. It is taken to be waited for, since that makes no difference to an answer."""
        if (found := self.store.find_call(_id(id))) is None:
            raise not_pending_error(id, self.store.find_request(_id(id)))
        return Entry(found[0].id, read(found[1]), True, found[0])

    def _tidy(self, grant: Grant | None) -> None:
        """Drop old records, and requests whose process is gone and which `grant` covers. A live one sees it itself."""
        with suppress(GatepostError):  # the answer is given, and that must not look like a failure
            self.store.clean_up()
            for pending in self.store.pending() if grant and grant.rules else ():
                if grant and not pending.waiting and _covers(grant, read_entry(pending)):
                    self.store.end_request(pending.record.id, "lifted")


def approvers_policy(given: Policy | PathLike | None) -> Policy:
    """The policy on the approver's side. An inbox serves many projects, so none of their files is read."""
    if isinstance(given, Policy):
        return given
    if given is not None and not isinstance(given, str | os.PathLike):
        raise UsageError("`policy` is neither a policy nor a file's path", help="pass `policy(approvers=…)`")
    return permission_file_policy("/", project_file=False) if given is None else single_file_policy(given)


def read_entry(pending: PendingRequest) -> Entry:
    """A pending request, before any approver's authority is taken into account."""
    return Entry(pending.record.id, read(pending.call), pending.waiting, pending.record)


def _grant(entry: Entry, scope: Scope, rule: Strings | None, approver: str) -> Grant:
    call = entry.call
    rules = call.rules if rule is None else checked_rules(rule, *call.actions.unpack(call.tool, call.input))
    return Grant(
        scope=scope,
        rules=rules,
        fingerprint="" if rules else call.fingerprint,
        summary=entry.record.summary.text,
        project="" if scope == "always" else call.project,
        session=entry.record.session if scope == "session" else "",
        approver=approver,
        callbacks=call.callbacks or (),
    )


def _check_as_shown(grant: Grant, entry: Entry) -> None:
    """The agent's side says where a grant holds and which exact call it is for, and must not widen it by that."""
    asks, call = entry.call.unpack()
    shown = fingerprint([Finding(action, "ask", "", "") for action in asks], replace(call, cwd=entry.call.cwd))
    is_placed = (grant.project or grant.scope == "always") and (grant.session or grant.scope != "session")
    if not is_placed or grant.fingerprint not in ("", shown):
        raise AuthorityError("what this grant would allow cannot be told from the request", help="approve it once")


def _conclusion(own: Answer, entry: Entry, quorum: int, authority: Authority, earlier: list[Answer]) -> Answer | None:
    """The final answer, if `own` completes the quorum."""
    counted = _counted(earlier, entry, authority)
    _check_not_among(own.approver, counted)
    if len(counted) + 1 < quorum:
        return None
    notes = "\n".join(answer.note for answer in (*counted, own) if answer.note)
    return replace(own, note=notes, groups=(), earlier=_names(earlier))


def _counted(approvals: list[Answer], entry: Entry, authority: Authority) -> list[Answer]:
    """The approvals that this policy accepts now, one for each person. They may have been given under another."""
    counted: list[Answer] = []
    for answer in approvals:
        person = Person(answer.approver, answer.groups)
        is_repeat = _obstacle(_check_not_among, person.name, counted)
        if not (is_repeat or _obstacle(authority.check_approval, person, *entry.call.unpack())):
            counted.append(answer)
    return counted


def _check_not_among(name: str, approvals: list[Answer]) -> None:
    if any(is_same_person(name, answer.approver) for answer in approvals):
        raise AuthorityError(f"`{brief(name)}` has already approved this call, which needs somebody else")


def _names(answers: list[Answer]) -> tuple[str, ...]:
    return tuple(answer.approver for answer in answers)


def _obstacle(check: Callable[..., None], *arguments: object) -> str | None:
    """Why a check refuses, or None if it passes."""
    try:
        check(*arguments)
    except AuthorityError as error:
        return error.problem
    return None


def _id(given: str) -> str:
    """Clean an id as it was typed. Other text is escaped, since a database may refuse some characters."""
    id = given.strip().lower()
    return id if re.fullmatch(r"[0-9a-f]+", id) else brief(given)


def _note(note: str) -> str:
    if len(note) > MAX_NOTE:
        raise UsageError(f"the note is past the limit of {MAX_NOTE:,} characters")
    return str(default_redactor(note))


def _covers(grant: Grant, entry: Entry) -> bool:
    call = entry.call
    in_place = grant.project in ("", call.project) and grant.session in ("", entry.record.session)
    if not in_place or grant.scope not in call.scopes_with_rule:
        return False
    asks, unpacked = call.unpack()
    rules = granted_rules(tuple(grants_that_answer([grant], call.callbacks or (), unpacked)))
    return all(rules.permission(action, unpacked, {}) for action in asks)
