"""Reads and writes requests and grants, in SQL that SQLite and PostgreSQL both run.

A request's row is written once. After that an approver may set its `answer` once, and either side may set its `ending`
once. Either change erases the real call. Every statement here is safe to repeat, since a connection may break after
the database has done its part.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from hashlib import sha256
from typing import Any, Protocol, TypeAlias, TypeVar

import msgspec
from msgspec.structs import replace

from gatepost.engine.grants import Grant
from gatepost.errors import UPGRADE, StoreError, UsageError, from_newer_release
from gatepost.stores.records import Answer, Ending, PendingRequest, StoredRequest, Summary, new_id
from gatepost.stores.watching import Notify, Watchers
from gatepost.text import brief

T = TypeVar("T")

VERSION = 2
"""The version of the schema, in both kinds of database."""
DAY = 86_400.0
ANSWER_LIFETIME = DAY
"""How long an answer waits for an agent that has crashed."""
SESSION_LIFETIME = 7 * DAY
"""No host says when a session is over, so its grants end after this at the latest."""
HISTORY = 30 * DAY

_COLUMNS = "id, session, call_id, summary, created, changed, expires - epoch(), answer, ending"
_OPEN = "ending IS NULL AND answer IS NULL"
_LIVE = "(expires IS NULL OR expires > epoch())"
_UNREADABLE = Summary(tool="?", text="(unreadable)", agent="?", requester="?", workspace="?")

Run: TypeAlias = Callable[..., Sequence[Any]]
"""Runs one SQL statement, with a value for each `?` in it, and returns its rows."""


class Database(Protocol):
    """What differs between SQLite and PostgreSQL: connections, locks, and how changes are noticed."""

    name: str
    """Where the database is, without a password, for use in messages."""
    shared: bool
    row_lock: str
    """What ends a `SELECT` so that no other transaction changes its rows before this one is over."""

    def perform(self, work: Callable[[Run], T], *, atomic: bool = False) -> T:
        """Call `work`, in one transaction if `atomic`, and again if the connection breaks. Raises `StoreError`."""

    def version(self) -> int:
        """The schema's version at this moment. That of a shared store is older until its owner has migrated it."""
        return VERSION

    def may_answer(self) -> bool:
        """Whether this login may answer requests and make grants."""

    def claim(self, id: str) -> bool:
        """Mark a request as waited for, until `release` or this process's end. Returns False if it already is."""

    def release(self, id: str) -> None: ...

    def claimed(self, ids: Collection[str]) -> set[str]: ...

    def listen(self, notify: Notify, wanted: Callable[[], bool]) -> None:
        """Report changes for as long as they are `wanted`, and carry on after an outage."""

    def run(self, sql: str, *values: object) -> Sequence[Any]:
        """Run one statement on its own, and return its rows."""
        return self.perform(lambda run: run(sql, *values))

    def check_version(self, found: int) -> None:
        """Refuse a schema that this release does not know, before any of its tables is used."""
        if found > VERSION:
            raise StoreError(from_newer_release("the store", found, VERSION), place=self.name, help=UPGRADE)
        if found < 1:
            raise StoreError(f"the store is damaged: it has version {found}, which no release wrote", place=self.name)


class Store:
    """The requests and grants in one database, for agents and approvers alike. Any thread may use it."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.watchers = Watchers(database.listen, self.grants)

    @contextmanager
    def request(
        self, call: str, summary: Summary, *, session: str, call_id: str, lifetime: float | None = None
    ) -> Iterator[str]:
        """File a request, or take over one for the same call that a dead process left, and yield its id."""
        digest, database = _digest(call), self.database
        earlier = f"SELECT id FROM requests WHERE digest = ? AND {_LIVE} ORDER BY answer IS NULL, created"
        adopted = next((id for (id,) in database.run(earlier, digest) if database.claim(id)), None)
        id = adopted or next(filter(database.claim, iter(new_id, None)))
        try:
            if not adopted:
                self.database.run(
                    "INSERT INTO requests (id, digest, call, summary, session, call_id, expires)"
                    " VALUES (?, ?, ?, ?, ?, ?, epoch() + ?) ON CONFLICT DO NOTHING",
                    *(id, digest, call, _encode(summary), session, call_id, lifetime),
                )
            yield id
        finally:
            database.release(id)

    def has_request(self, call: str) -> bool:
        """Whether a request with this very text is pending, or has an answer that was not yet taken."""
        return bool(self.database.run(f"SELECT id FROM requests WHERE digest = ? AND {_LIVE}", _digest(call)))

    def find_request(self, id: str) -> StoredRequest | None:
        return _find_request(self.database.run, id)

    def take_answer(self, id: str, call: str, taker: str) -> Answer | None:
        """Use up the answer to `call`. Only the first `taker` to ask gets it, however often that one asks."""
        take = "UPDATE requests SET ending = 'spent', taker = ? WHERE id = ? AND digest = ? AND answer IS NOT NULL"
        self.database.run(take, taker, id, _digest(call))
        rows = self.database.run("SELECT answer FROM requests WHERE id = ? AND taker = ?", id, taker)
        return _decode(rows[0][0], Answer) if rows else None

    def end_request(self, id: str, ending: Ending) -> None:
        """End a request that has no answer. One that is withdrawn also loses an answer that was not yet taken."""
        condition = "ending IS NULL" if ending == "withdrawn" else _OPEN
        self.database.run(f"UPDATE requests SET ending = ? WHERE id = ? AND {condition}", ending, id)

    def grants_for(self, project: str, session: str) -> list[Grant]:
        return self._grants("project IN ('', ?) AND session IN ('', ?)", project, session)

    def pending(self, *, limit: int | None = None) -> list[PendingRequest]:
        """The requests that wait for an answer, oldest first."""
        run = self.database.run
        run(f"UPDATE requests SET ending = 'expired' WHERE {_OPEN} AND expires <= epoch()")
        rows = run(f"SELECT {_COLUMNS}, call FROM requests WHERE {_OPEN} ORDER BY created LIMIT ?", limit or 2**31)
        waited_for = self.database.claimed([row[0] for row in rows])
        return [PendingRequest(_stored_request(row[:-1]), row[-1], row[0] in waited_for) for row in rows]

    def find_call(self, id: str) -> tuple[StoredRequest, str] | None:
        """A pending request and its call. It does not say who waits, which takes longer the more calls do."""
        rows = self.database.run(f"SELECT {_COLUMNS}, call FROM requests WHERE id = ? AND {_OPEN} AND {_LIVE}", id)
        return (_stored_request(rows[0][:-1]), rows[0][-1]) if rows else None

    def pending_records(self) -> list[StoredRequest]:
        """The same requests as `pending`, without their calls."""
        select = f"SELECT {_COLUMNS} FROM requests WHERE {_OPEN} AND {_LIVE} ORDER BY created"
        return list(map(_stored_request, self.database.run(select)))

    def count_pending(self) -> int:
        return int(self.database.run(f"SELECT count(*) FROM requests WHERE {_OPEN} AND {_LIVE}")[0][0])

    def recent(self, limit: int) -> list[StoredRequest]:
        """The requests that are no longer pending, newest first."""
        select = f"SELECT {_COLUMNS} FROM requests WHERE NOT ({_OPEN}) ORDER BY changed DESC LIMIT ?"
        return list(map(_stored_request, self.database.run(select, limit)))

    def answer(self, id: str, answer: Answer, grant: Grant | None = None, lifetime: float | None = None) -> None:
        """Answer a pending request and make its grant, in one transaction."""

        def work(run: Run) -> None:
            _set_answer(run, id, answer, lifetime)
            if grant:
                _add_grant(run, grant, lifetime, id)

        self.database.perform(work, atomic=True)

    def answer_with_others(self, id: str, own: Answer, conclude: Callable[[list[Answer]], Answer | None]) -> None:
        """Answer a request that has a quorum. `conclude` takes the approvals so far, and gives the final answer.

        If it gives None, `own` is kept as one more approval. Approvers who race take their turns.
        """

        def work(run: Run) -> None:
            run(f"SELECT id FROM requests WHERE id = ?{self.database.row_lock}", id)
            record, earlier = _find_request(run, id), _approvals(run, "request = ?", id).get(id, [])
            if own in earlier or (record and record.answer and record.answer.id == own.id):
                return
            if record is None or record.status != "pending":
                raise not_pending_error(id, record)
            if final := conclude(earlier):
                _set_answer(run, id, final, None)
            else:
                insert = "INSERT INTO partial_approvals (request, approver, body) VALUES (?, ?, ?)"
                run(f"{insert} ON CONFLICT DO NOTHING", id, own.approver, _encode(own))

        self.database.perform(work, atomic=True)

    def partial_approvals(self) -> dict[str, list[Answer]]:
        """The approvals that each pending request has gathered towards its quorum, oldest first."""
        if self.database.version() < 2:
            return {}
        return _approvals(self.database.run, f"request IN (SELECT id FROM requests WHERE {_OPEN})")

    def approvers_so_far(self, id: str) -> tuple[str, ...]:
        """The names on one request's partial approvals, which is all of them that an agent's login may read."""
        select = "SELECT approver FROM partial_approvals WHERE request = ? ORDER BY created"
        return tuple(name for (name,) in self.database.run(select, id)) if self.database.version() >= 2 else ()

    def clean_up(self) -> None:
        """Mark the requests that have expired, and delete old history and expired grants."""
        # The minute's delay leaves an answer that came just in time for the process that is about to take it.
        self.database.run("UPDATE requests SET ending = 'expired' WHERE ending IS NULL AND expires <= epoch() - 60")
        self.database.run(f"DELETE FROM requests WHERE NOT ({_OPEN}) AND changed < epoch() - ?", HISTORY)
        self.database.run("DELETE FROM grants WHERE expires <= epoch()")

    def add_grant(self, grant: Grant, lifetime: float | None = None) -> None:
        _add_grant(self.database.run, grant, lifetime, None)

    def grants(self) -> list[Grant]:
        """All the grants that are in force, oldest first."""
        return self._grants("1 = 1")

    def find_grant(self, id: str) -> Grant:
        found = self._grants("id = ?", id)
        if not found:
            raise UsageError(f"there is no grant `{brief(id)}`", help="see `gatepost grants list`")
        return found[0]

    def revoke(self, id: str) -> Grant:
        """End a grant, and the answer that made it if no call has taken that yet."""
        grant = self.find_grant(id)

        def work(run: Run) -> None:
            made_by = "(SELECT request FROM grants WHERE id = ?)"
            run(f"UPDATE requests SET ending = 'withdrawn' WHERE ending IS NULL AND id = {made_by}", id)
            run("DELETE FROM grants WHERE id = ?", id)

        self.database.perform(work, atomic=True)
        return grant

    def watch(
        self, changed: Callable[[], object], topics: Collection[str] | None = None
    ) -> AbstractContextManager[None]:
        """Call `changed`, in another thread, after each change to these topics, and if one may have been missed."""
        return self.watchers.watch(changed, topics)

    def _grants(self, condition: str, *values: object) -> list[Grant]:
        sql = f"SELECT body, created, expires FROM grants WHERE {condition} AND {_LIVE} ORDER BY created"
        rows = self.database.run(sql, *values)
        return [replace(_decode(body, Grant), created=created, expires=expires) for body, created, expires in rows]


def not_pending_error(id: str, record: StoredRequest | None) -> UsageError:
    """The error that tells an approver why a request cannot be answered."""
    if record is None:
        return UsageError(f"there is no request `{brief(id)}`", help="see `gatepost approvals list`")
    if record.answer:
        return UsageError(f"the request `{id}` was already {record.status} by {brief(record.answer.approver)}")
    why = {"withdrawn": "was withdrawn", "lifted": "was covered by a grant"}.get(record.status, "has expired")
    return UsageError(f"the request `{id}` {why}")


def _set_answer(run: Run, id: str, answer: Answer, lifetime: float | None) -> None:
    kept_for = min(ANSWER_LIFETIME, lifetime or ANSWER_LIFETIME)
    run(
        "UPDATE requests SET answer = ?, expires = CASE WHEN expires < epoch() + ? THEN expires"
        f" ELSE epoch() + ? END WHERE id = ? AND {_OPEN} AND {_LIVE}",
        *(_encode(answer), kept_for, kept_for, id),
    )
    record = _find_request(run, id)
    if record is None or record.answer != answer:
        raise not_pending_error(id, record)


def _approvals(run: Run, condition: str, *values: object) -> dict[str, list[Answer]]:
    by_request: dict[str, list[Answer]] = {}
    for id, body in run(f"SELECT request, body FROM partial_approvals WHERE {condition} ORDER BY created", *values):
        by_request.setdefault(id, []).append(_decode(body, Answer))
    return by_request


def _add_grant(run: Run, grant: Grant, lifetime: float | None, request: str | None) -> None:
    if grant.scope == "session":
        lifetime = min(lifetime or SESSION_LIFETIME, SESSION_LIFETIME)
    run(
        "INSERT INTO grants (id, project, session, request, body, created, expires)"
        " VALUES (?, ?, ?, ?, ?, epoch(), epoch() + ?) ON CONFLICT DO NOTHING",
        *(grant.id, grant.project, grant.session, request, _encode(grant), lifetime),
    )


def _digest(call: str) -> str:
    return sha256(call.encode()).hexdigest()


def _encode(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _decode(text: str, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(text, type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        raise StoreError(f"the store holds a damaged record: {error}") from error


def _find_request(run: Run, id: str) -> StoredRequest | None:
    rows = run(f"SELECT {_COLUMNS} FROM requests WHERE id = ?", id)
    return _stored_request(rows[0]) if rows else None


def _stored_request(row: Sequence[Any]) -> StoredRequest:
    id, session, call_id, summary_text, created, changed, remaining, answer_text, ending = row
    try:
        summary = _decode(summary_text, Summary)
    except StoreError:  # Agents write the summaries, and a bad one must not hide the other agents' requests.
        summary = _UNREADABLE
    answer = None if answer_text is None else _decode(answer_text, Answer)
    return StoredRequest(id, session, call_id, summary, created, changed, remaining, answer, ending)
