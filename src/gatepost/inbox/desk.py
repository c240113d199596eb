"""The approver's side of the inbox."""

from __future__ import annotations

import re
import time
from contextlib import suppress
from typing import Any

from msgspec import Struct, to_builtins

from gatepost.audit import default_redactor
from gatepost.engine.grants import Grant, Scope, granted_rules, grants_that_answer
from gatepost.errors import GatepostError, UsageError
from gatepost.inbox.descriptions import timestamp
from gatepost.inbox.shown_request import ShownRequest, read
from gatepost.rules.rule import Strings
from gatepost.stores import open_store
from gatepost.stores.grants import Duration, check_terms, checked_rules, seconds
from gatepost.stores.records import Answer, PendingRequest, StoredRequest, local_user
from gatepost.stores.store import not_pending_error
from gatepost.text import brief, visible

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
    """A pending request."""

    id: str
    call: ShownRequest
    """The real call, with nothing masked."""
    waiting: bool
    """False if the agent's process is gone. The answer is then kept for its next try."""
    record: StoredRequest

    def as_dict(self) -> dict[str, Any]:
        record, remaining = self.record, self.record.remaining
        return {
            "id": self.id,
            **{name: to_builtins(getattr(self.call, name)) for name in _JSON_FIELDS},
            "session": record.session,
            "call_id": record.call_id,
            "waiting": self.waiting,
            "created": timestamp(record.created),
            "expires": None if remaining is None else timestamp(time.time() + remaining),
        }


class Desk:
    """Lists and answers requests, and lists and revokes grants."""

    def __init__(self, store: str | None = None, *, approver: str | None = None) -> None:
        """`store` is a PostgreSQL URL, in place of `GATEPOST_STORE`. `approver` is the system's user if left out."""
        self.store, self.approver = open_store(store), visible(approver or local_user())

    def pending(self, limit: int | None = None) -> list[Entry]:
        """Oldest first."""
        return list(map(_entry, self.store.pending(limit=limit)))

    def approve(
        self,
        id: str,
        *,
        scope: Scope = "once",
        rule: Strings | None = None,
        expires: Duration | None = None,
        note: str = "",
    ) -> Grant | None:
        """Let the call run. A scope beyond `once` also makes a grant, of the proposed rules or else of `rule`."""
        entry, lifetime = self._find(id), seconds(expires)
        call, grant = entry.call, None
        check_terms(call, scope, rule, expires)
        if scope != "once":
            rules = call.rules
            if rule is not None:
                rules = checked_rules(rule, *call.actions.unpack(call.tool, call.input))
            grant = Grant(
                scope=scope,
                rules=rules,
                fingerprint="" if rules else call.fingerprint,
                summary=entry.record.summary.text,
                project="" if scope == "always" else call.project,
                session=entry.record.session if scope == "session" else "",
                approver=self.approver,
                callbacks=call.callbacks or (),
            )
        answer = Answer(decision="allow", approver=self.approver, scope=scope, note=_note(note))
        self.store.answer(entry.id, answer, grant, lifetime)
        self._tidy(grant)
        return grant

    def deny(self, id: str, *, note: str = "") -> None:
        self.store.answer(self._find(id).id, Answer(decision="deny", approver=self.approver, note=_note(note)))
        self._tidy(None)

    def grants(self) -> list[Grant]:
        """Those in force, oldest first."""
        return self.store.grants()

    def revoke(self, id: str) -> Grant:
        return self.store.revoke(_id(id))

    def _find(self, id: str) -> Entry:
        found = self.store.pending(id=_id(id))
        if not found:
            raise not_pending_error(id, self.store.find_request(_id(id)))
        return _entry(found[0])

    def _tidy(self, grant: Grant | None) -> None:
        """Drop old records, and requests whose process is gone and which `grant` covers. A live one sees it itself."""
        with suppress(GatepostError):  # the answer is given, and that must not look like a failure
            self.store.clean_up()
            for entry in self.pending() if grant and grant.rules else ():
                if grant and not entry.waiting and _covers(grant, entry):
                    self.store.end_request(entry.id, "lifted")


def _entry(pending: PendingRequest) -> Entry:
    return Entry(pending.record.id, read(pending.call), pending.waiting, pending.record)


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
    if (
        not in_place
        or grant.scope not in call.scopes_with_rule
        or not grants_that_answer([grant], call.callbacks or ())
    ):
        return False
    asks, unpacked = call.actions.unpack(call.tool, call.input)
    return all(granted_rules((grant,)).permission(action, unpacked, {}) for action in asks)
