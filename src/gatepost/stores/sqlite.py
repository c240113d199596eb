"""The local store, which is one SQLite file and needs no server."""

from __future__ import annotations

import fcntl
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from typing import TypeVar

from gatepost.errors import StoreDown, StoreError
from gatepost.stores.sqlite_schema import MIGRATIONS
from gatepost.stores.store import VERSION, Database, Notify, Run
from gatepost.text import visible

T = TypeVar("T")

_BUSY_TIMEOUT = 10.0
"""Seconds to wait for another process's write."""
_POLL_INTERVAL = 0.05


class Sqlite(Database):
    """A claim on a request is a lock on a file named after it. Changes are noticed by polling a table of them."""

    shared = False

    def __init__(self, path: str) -> None:
        self._path, self._claims_folder = path, f"{path}.waiting"
        self.name = visible(path)
        self._lock = threading.Lock()
        self._claims: dict[str, int] = {}

    def perform(self, work: Callable[[Run], T], *, atomic: bool = False) -> T:
        # Threads queue here, which is fairer and quicker than SQLite's sleeping and trying again.
        with self._lock, self._as_store_errors(), closing(self._connect()) as connection:
            if atomic:
                connection.execute("BEGIN IMMEDIATE")
            result = work(lambda sql, *values: connection.execute(sql, values).fetchall())
            connection.commit()
            return result

    def may_answer(self) -> bool:
        return True

    def claim(self, id: str) -> bool:
        with self._as_store_errors():
            os.makedirs(self._claims_folder, 0o700, exist_ok=True)
            fd = os.open(f"{self._claims_folder}/{id}", os.O_RDWR | os.O_CREAT, 0o600)
        if _try_lock(fd, fcntl.LOCK_EX):
            self._claims[id] = fd
            return True
        os.close(fd)
        return False

    def release(self, id: str) -> None:
        fd = self._claims.pop(id)
        with suppress(OSError):
            os.unlink(f"{self._claims_folder}/{id}")
        os.close(fd)

    def claimed(self, ids: Collection[str]) -> set[str]:
        found = set()
        for id in ids:
            with suppress(OSError), open(f"{self._claims_folder}/{id}", "rb") as file:
                if not _try_lock(file.fileno(), fcntl.LOCK_SH):
                    found.add(id)
        return found

    def listen(self, notify: Notify, wanted: Callable[[], bool]) -> None:
        last: tuple[int, str] | None = None
        while wanted():
            try:
                rows = self.run("SELECT number, topic FROM changes WHERE number >= ?", last[0]) if last else ()
                if rows and rows[0] == last:
                    topics = [topic for _, topic in rows[1:]]
                else:  # This is the first look, or changes were missed, or the file is another one.
                    rows, topics = self.run("SELECT number, topic FROM changes ORDER BY number DESC LIMIT 1"), [None]
                last = rows[-1] if rows else None
            except StoreError:
                last, topics = None, [None]  # Watchers are woken, so that they meet the error themselves.
                time.sleep(10 * _POLL_INTERVAL)
            for topic in dict.fromkeys(topics):
                notify(topic)
            time.sleep(_POLL_INTERVAL)

    def _connect(self) -> sqlite3.Connection:
        """Open the file, creating it if it is not there yet, and migrating it if an earlier release wrote it."""
        if not os.path.exists(self._path):
            os.makedirs(os.path.dirname(self._path), 0o700, exist_ok=True)
            os.close(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600))
        connection = sqlite3.connect(self._path, timeout=_BUSY_TIMEOUT, isolation_level=None)
        try:
            connection.create_function("epoch", 0, time.time)
            # With this setting and no write-ahead log, an erased call is left in no file.
            connection.execute("PRAGMA secure_delete = ON")
            if 0 <= _version(connection) < VERSION:
                _migrate(connection)
            self.check_version(_version(connection))
        except BaseException:
            connection.close()
            raise
        return connection

    @contextmanager
    def _as_store_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            why = getattr(error, "strerror", None) or str(error)
            raise StoreDown(f"the store is down: {why.lower()}", place=self.name) from error
        except sqlite3.Error as error:
            fix = "move the file away; its grants and requests are then lost"
            raise StoreError(f"the store is damaged: {error}", place=self.name, help=fix) from error


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _migrate(connection: sqlite3.Connection) -> None:
    """Take the missing steps in one transaction, so that a process that is killed midway changes nothing."""
    connection.execute("BEGIN IMMEDIATE")
    for version in range(_version(connection), VERSION):  # Another process may have been first.
        for statement in MIGRATIONS[version]:
            connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {version + 1}")
    connection.commit()


def _try_lock(fd: int, kind: int) -> bool:
    """Try to lock a file. Listing requests holds a shared lock for an instant, so a claim tries more than once."""
    for wait in (0.002, 0.01, 0) if kind == fcntl.LOCK_EX else (0,):
        try:
            fcntl.flock(fd, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(wait)
        else:
            return True
    return False
