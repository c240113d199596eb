"""Audit events in a shared store. They form one chain, in the same format as an audit log's lines."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

import msgspec

from gatepost.audit.jsonable import jsonable
from gatepost.stores.store import Store

_PAGE_SIZE = 1000


class SharedTrail:
    """An audit sink that writes events to the shared store, and can read them back."""

    def __init__(self, store: Store) -> None:
        self._database = store.database
        self._last_read = 0

    def write(self, event: dict[str, Any]) -> None:
        text = msgspec.json.encode({key: jsonable(value) for key, value in event.items()}).decode()
        key = os.urandom(16).hex()  # With this key, a write that is repeated on a new connection adds only one event.
        self._database.run("SELECT append_event(?, ?)", key, text)

    def lines(self) -> Iterator[bytes]:
        """The sealed lines that have not been read yet, up to the last that there is now."""
        last = self._database.run("SELECT coalesce(max(seq), 0) FROM events")[0][0]
        page = "SELECT seq, line FROM events WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT ?"
        while rows := self._database.run(page, self._last_read, last, _PAGE_SIZE):
            yield from (line.encode() + b"\n" for _, line in rows)
            self._last_read = rows[-1][0]
