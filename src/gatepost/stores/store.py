"""The inbox and the grants, in SQL that both databases run alike.

A request's row is written once. After that an approver may set `answer`, once, and either side `ending`, once. The
real call is erased at the first of those. Every statement here is safe to repeat, since a connection may break after
the database has done its part.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from typing import Any, Protocol, TypeAlias, TypeVar

import msgspec
from msgspec.structs import replace

from gatepost.errors import UsageError
from gatepost.stores import StoreError
from gatepost.stores.records import Answer, Ending, Grant, PendingRequest, StoredRequest, Summary, new_id
from gatepost.text import brief

T = TypeVar("T")

DAY = 86_400.0
ANSWER_LIFETIME = DAY
"""How long an answer waits for an agent that has crashed."""
SESSION_LIFETIME = 7 * DAY
"""No host says when a session is over, so its grants end after this at the latest."""
HISTORY = 30 * DAY
GRANTS_TOPIC = "grants"
"""The topic of a change to the grants. That of a change to a request is its id."""

_COLUMNS = "id, session, call_id, summary, created, changed, expires - epoch(), answer, ending"
_OPEN = "ending IS NULL AND answer IS NULL"
_LIVE = "(expires IS NULL OR expires > epoch())"
_UNREADABLE = Summary(tool="?", text="(unreadable)", agent="?", requester="?", workspace="?")


class Run(Protocol):
    def __call__(self, sql: str, /, *values: object) -> Sequence[Any]:
        """The rows of one statement, with `?` for each value."""


Notify: TypeAlias = Callable[[str | None], None]
"""Takes the topic that changed, or None if any may have."""


class Database(Protocol):
    name: str
    """Where it is, without a password."""
    shared: bool

    def perform(self, work: Callable[[Run], T], *, atomic: bool = False) -> T:
        """Raises `StoreError`. `work` may be done twice."""

    def may_answer(self) -> bool: ...

    def claim(self, id: str) -> bool:
        """Mark a request as waited for, until `release` or this process's end. False if it already is."""

    def release(self, id: str) -> None: ...

    def claimed(self, ids: Collection[str]) -> set[str]: ...

    def listen(self, notify: Notify, wanted: Callable[[], bool]) -> None:
        """Report changes for as long as they are `wanted`, through any outage."""


class Store:
    """Any thread may use it."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._lock = threading.Lock()
        self._watchers: dict[object, tuple[Callable[[], object], Collection[str] | None]] = {}
        self._listening = False

    # The agent's side.

    @contextmanager
    def request(
        self, call: str, summary: Summary, *, session: str, call_id: str, lifetime: float | None = None
    ) -> Iterator[str]:
        """File a request, or take over one for this very call that a dead process left. Gives its id."""
        digest, database = _digest(call), self.database
        left = self._rows(
            f"SELECT id FROM requests WHERE digest = ? AND {_LIVE} ORDER BY answer IS NULL, created", digest
        )
        adopted = next((id for (id,) in left if database.claim(id)), None)
        id = adopted or next(filter(database.claim, iter(new_id, None)))
        try:
            if not adopted:
                self._rows(
                    "INSERT INTO requests (id, digest, call, summary, session, call_id, expires)"
                    " VALUES (?, ?, ?, ?, ?, ?, epoch() + ?) ON CONFLICT DO NOTHING",
                    *(id, digest, call, _encode(summary), session, call_id, lifetime),
                )
            yield id
        finally:
            database.release(id)

    def find_request(self, id: str) -> StoredRequest | None:
        return next(map(_record, self._rows(f"SELECT {_COLUMNS} FROM requests WHERE id = ?", id)), None)

    def take_answer(self, id: str, call: str, taker: str) -> Answer | None:
        """The answer to `call`, for the first `taker` that asks and for no other."""

        def work(run: Run) -> Answer | None:
            run(
                "UPDATE requests SET ending = 'spent', taker = ? WHERE id = ? AND digest = ? AND answer IS NOT NULL",
                *(taker, id, _digest(call)),
            )
            rows = run("SELECT answer FROM requests WHERE id = ? AND taker = ?", id, taker)
            return _decode(rows[0][0], Answer) if rows else None

        return self.database.perform(work)

    def end_request(self, id: str, ending: Ending) -> None:
        """End a request that has no answer. One that is withdrawn also loses an answer that was not yet taken."""
        condition = "ending IS NULL" if ending == "withdrawn" else _OPEN
        self._rows(f"UPDATE requests SET ending = ? WHERE id = ? AND {condition}", ending, id)

    def grants_for(self, project: str, session: str) -> list[Grant]:
        return self._grants("project IN ('', ?) AND session IN ('', ?)", project, session)

    # The approver's side.

    def pending(self, *, limit: int | None = None, id: str | None = None) -> list[PendingRequest]:
        """Oldest first."""

        def work(run: Run) -> Sequence[Any]:
            run("UPDATE requests SET ending = 'expired' WHERE ending IS NULL AND answer IS NULL AND expires <= epoch()")
            return run(f"SELECT {_COLUMNS}, call FROM requests WHERE {_OPEN} ORDER BY created LIMIT ?", limit or 2**31)

        one = f"SELECT {_COLUMNS}, call FROM requests WHERE id = ? AND {_OPEN} AND {_LIVE}"
        rows = self.database.perform(work) if id is None else self._rows(one, id)
        waited_for = self.database.claimed([row[0] for row in rows])
        return [PendingRequest(_record(row[:-1]), row[-1], row[0] in waited_for) for row in rows]

    def count_pending(self) -> int:
        return int(self._rows(f"SELECT count(*) FROM requests WHERE {_OPEN} AND {_LIVE}")[0][0])

    def recent(self, limit: int) -> list[StoredRequest]:
        """Requests that are no longer pending, newest first."""
        rows = self._rows(f"SELECT {_COLUMNS} FROM requests WHERE NOT ({_OPEN}) ORDER BY changed DESC LIMIT ?", limit)
        return list(map(_record, rows))

    def answer(self, id: str, answer: Answer, grant: Grant | None = None, lifetime: float | None = None) -> None:
        """Answer a pending request, and make its grant: both, or neither."""
        text, keeps = _encode(answer), min(ANSWER_LIFETIME, lifetime or ANSWER_LIFETIME)

        def work(run: Run) -> None:
            run(
                "UPDATE requests SET answer = ?, expires = CASE WHEN expires < epoch() + ? THEN expires"
                f" ELSE epoch() + ? END WHERE id = ? AND {_OPEN} AND {_LIVE}",
                *(text, keeps, keeps, id),
            )
            record = next(map(_record, run(f"SELECT {_COLUMNS} FROM requests WHERE id = ?", id)), None)
            if record is None or record.answer != answer:
                raise not_pending_error(id, record)
            if grant:
                _add_grant(run, grant, lifetime, id)

        self.database.perform(work, atomic=True)

    def clean_up(self) -> None:
        """Drop what can no longer be used, and old history."""

        def work(run: Run) -> None:
            # An answer that came just in time is left for the live process that is about to take it.
            run("UPDATE requests SET ending = 'expired' WHERE ending IS NULL AND expires <= epoch() - 60")
            run(f"DELETE FROM requests WHERE NOT ({_OPEN}) AND changed < epoch() - ?", HISTORY)
            run("DELETE FROM grants WHERE expires <= epoch()")

        self.database.perform(work)

    def add_grant(self, grant: Grant, lifetime: float | None = None) -> None:
        self.database.perform(lambda run: _add_grant(run, grant, lifetime, None))

    def grants(self) -> list[Grant]:
        """All that are in force, oldest first."""
        return self._grants("1 = 1")

    def revoke(self, id: str) -> Grant:
        """End a grant, and the answer that made it if no call has taken that yet."""
        found = self._grants("id = ?", id)
        if not found:
            raise UsageError(f"there is no grant `{brief(id)}`", help="see `gatepost grants list`")

        def work(run: Run) -> None:
            made_by = "(SELECT request FROM grants WHERE id = ?)"
            run(f"UPDATE requests SET ending = 'withdrawn' WHERE ending IS NULL AND id = {made_by}", id)
            run("DELETE FROM grants WHERE id = ?", id)

        self.database.perform(work, atomic=True)
        return found[0]

    # Both sides.

    @contextmanager
    def watch(self, changed: Callable[[], object], topics: Collection[str] | None = None) -> Iterator[None]:
        """Call `changed`, in another thread, after each change to these topics, and if one may have been missed."""
        key = object()
        with self._lock:
            self._watchers[key] = changed, topics
            if not self._listening:
                threading.Thread(target=self.database.listen, args=(self._notify, self._wanted), daemon=True).start()
            self._listening = True
        try:
            yield
        finally:
            with self._lock:
                del self._watchers[key]

    def _wanted(self) -> bool:
        with self._lock:
            self._listening = bool(self._watchers)
            return self._listening

    def _notify(self, topic: str | None) -> None:
        with self._lock:  # so that nobody is called once their watch has ended
            for changed, topics in self._watchers.values():
                if topic is None or topics is None or topic in topics:
                    changed()

    def _rows(self, sql: str, *values: object) -> Sequence[Any]:
        return self.database.perform(lambda run: run(sql, *values))

    def _grants(self, condition: str, *values: object) -> list[Grant]:
        sql = f"SELECT body, created, expires FROM grants WHERE {condition} AND {_LIVE} ORDER BY created"
        rows = self._rows(sql, *values)
        return [replace(_decode(body, Grant), created=created, expires=expires) for body, created, expires in rows]


def not_pending_error(id: str, record: StoredRequest | None) -> UsageError:
    if record is None:
        return UsageError(f"there is no request `{brief(id)}`", help="see `gatepost approvals list`")
    if record.answer:
        return UsageError(f"the request `{id}` was already {record.status} by {brief(record.answer.approver)}")
    why = {"withdrawn": "was withdrawn", "lifted": "was covered by a grant"}.get(record.status, "has expired")
    return UsageError(f"the request `{id}` {why}")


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


def _record(row: Sequence[Any]) -> StoredRequest:
    id, session, call_id, text, created, changed, remaining, answer, ending = row
    try:
        summary = _decode(text, Summary)
    except StoreError:  # agents write these, and one of them must not hide the others' requests
        summary = _UNREADABLE
    return StoredRequest(
        id=id,
        session=session,
        call_id=call_id,
        summary=summary,
        created=created,
        changed=changed,
        remaining=remaining,
        answer=None if answer is None else _decode(answer, Answer),
        ending=ending,
    )
