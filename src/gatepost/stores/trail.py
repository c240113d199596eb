"""Audit events in a shared store. They form one chain, in the same format as an audit log's lines."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

import msgspec

from gatepost.audit.event import NOTE_START
from gatepost.audit.jsonable import jsonable
from gatepost.errors import StoreError
from gatepost.stores.store import Store

_PAGE_SIZE = 1000
_DELETE_PAGE = (
    "DELETE FROM events WHERE seq IN (SELECT seq FROM events WHERE seq <= ? ORDER BY seq LIMIT ?) RETURNING seq"
)


class SharedTrail:
    """An audit sink that writes events to the shared store, and can read them back."""

    def __init__(self, store: Store) -> None:
        self._database = store.database
        self._last_read = 0

    def write(self, event: dict[str, Any]) -> None:
        text = msgspec.json.encode({key: jsonable(value) for key, value in event.items()}).decode()
        key = os.urandom(16).hex()  # With this key, a write that is repeated on a new connection adds only one event.
        self._database.run("SELECT append_event(?, ?)", key, text)

    def prune(self, through: int, note: dict[str, Any]) -> None:
        """Remove the lines whose `seq` is up to `through`. The `note` stays as the last, so the chain goes on."""
        if not self._database.run("SELECT has_table_privilege('events', 'DELETE')")[0][0]:
            fix = "use the login that owns the database"
            raise StoreError("this login may not prune the events", place=self._database.name, help=fix)
        self.write(note)
        while self._database.run(_DELETE_PAGE, through, 10 * _PAGE_SIZE):  # A statement has a time limit.
            pass

    def skip_to_last(self, count: int) -> None:
        """Let `lines` start so as to give the last `count` events, with any notes of prunings among them."""
        select = "SELECT seq FROM events WHERE line NOT LIKE ? ORDER BY seq DESC OFFSET ? LIMIT 1"
        found = self._database.run(select, f"{NOTE_START.decode()}%", min(count, 2**62))
        self._last_read = found[0][0] if found else 0

    def lines(self) -> Iterator[bytes]:
        """The sealed lines that have not been read yet, up to the last that there is now."""
        last = self._database.run("SELECT coalesce(max(seq), 0) FROM events")[0][0]
        page = "SELECT seq, line FROM events WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT ?"
        while rows := self._database.run(page, self._last_read, last, _PAGE_SIZE):
            yield from (line.encode() + b"\n" for _, line in rows)
            self._last_read = rows[-1][0]
