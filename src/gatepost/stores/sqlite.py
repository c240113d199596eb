"""The local store, which is one SQLite file and needs no server."""

from __future__ import annotations

import fcntl
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from typing import TypeVar

from gatepost.errors import StoreDown, StoreError
from gatepost.stores.sqlite_schema import MIGRATIONS
from gatepost.stores.store import VERSION, Database, Run
from gatepost.stores.watching import Notify
from gatepost.text import visible

T = TypeVar("T")

_BUSY_TIMEOUT = 10.0
"""Seconds to wait for another process's write."""
_POLL_INTERVAL = 0.05


class Sqlite(Database):
    """A claim on a request is a lock on the byte of one file that its id names. Changes are polled for."""

    shared = False
    row_lock = ""  # A transaction locks the whole file.

    def __init__(self, path: str) -> None:
        self._path, self._claims_path = path, f"{path}.waiting/claims"
        self.name = visible(path)
        self._lock = threading.Lock()
        self._claims_lock = threading.Lock()
        # A process's own locks never stand in its way, so its claims are also kept here.
        self._claims: set[str] = set()
        self._claims_fd: int | None = None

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
        # Listing requests holds a shared lock for an instant, so a claim tries more than once.
        for pause in (0.002, 0.01, 0):
            with self._claims_file() as fd:
                if id in self._claims:
                    return False
                if _try_lock(fd, fcntl.LOCK_EX, id):
                    self._claims.add(id)
                    return True
            time.sleep(pause)
        return False

    def release(self, id: str) -> None:
        with self._claims_file() as fd:
            self._claims.discard(id)
            _try_lock(fd, fcntl.LOCK_UN, id)

    def claimed(self, ids: Collection[str]) -> set[str]:
        with self._claims_file() as fd:
            found = {id for id in ids if id in self._claims}
            for id in set(ids) - found:
                if _try_lock(fd, fcntl.LOCK_SH, id):
                    _try_lock(fd, fcntl.LOCK_UN, id)
                else:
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

    @contextmanager
    def _claims_file(self) -> Iterator[int]:
        """The process's one descriptor for claims. It stays open while there are any, as closing it would end them."""
        with self._claims_lock, self._as_store_errors():
            if self._claims_fd is None:
                for folder in (os.path.dirname(self._path), os.path.dirname(self._claims_path)):
                    os.makedirs(folder, 0o700, exist_ok=True)
                self._claims_fd = os.open(self._claims_path, os.O_RDWR | os.O_CREAT, 0o600)
            try:
                yield self._claims_fd
            finally:
                if not self._claims:
                    fd, self._claims_fd = self._claims_fd, None
                    os.close(fd)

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


def _try_lock(fd: int, kind: int, id: str) -> bool:
    try:
        fcntl.lockf(fd, kind if kind == fcntl.LOCK_UN else kind | fcntl.LOCK_NB, 1, int(id, 16))
    except (BlockingIOError, PermissionError):
        return False
    return True
