"""The PostgreSQL store. A process has one connection to it, and a second while it waits for notifications."""

from __future__ import annotations

import os
import re
import socket
import threading
import time
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress
from importlib.resources import files
from typing import Any, TypeAlias, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from gatepost.errors import StoreDown, StoreError
from gatepost.stores.store import VERSION, Database, Run
from gatepost.stores.watching import Notify
from gatepost.text import visible

T = TypeVar("T")
Connection: TypeAlias = psycopg.Connection[tuple[Any, ...]]

STATEMENT_TIMEOUT = 10.0
"""Seconds that the server gets to answer a statement."""
_LISTENER_CHECK_INTERVAL = 20.0
"""Seconds without a notification, after which the listener checks that its server is still there."""
_LOCK_PREFIX = 0x6770 << 48
"""All users of a database share its advisory locks, so ours have a prefix. A request's id fills the other 48 bits."""
_DEFAULTS = {"connect_timeout": "4", "application_name": "gatepost"}
_NOT_IN_SCHEMA = (psycopg.errors.UndefinedTable, psycopg.errors.UndefinedColumn, psycopg.errors.UndefinedFunction)
_SETTINGS = """
    SET search_path = gatepost, pg_temp; SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '30s';
    SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3
"""


class Postgres(Database):
    """A claim on a request is an advisory lock. Changes are noticed through `LISTEN`.

    Only the database's owner can migrate it. Until then, all works that needs nothing of the newer schema.
    """

    shared = True
    row_lock = " FOR UPDATE"

    def __init__(self, url: str) -> None:
        if tuple(map(int, re.findall(r"\d+", psycopg.__version__)[:3])) < (3, 2, 4):
            problem = f"psycopg {psycopg.__version__} can lose the notice that a request was answered"
            warnings.warn(f"{problem}; upgrade it to 3.2.4 or later", stacklevel=2)
        self.parameters = parameters = _parameters(url)
        user, port = parameters.get("user"), parameters.get("port")
        place = f"{parameters.get('host', '')}{f':{port}' if port else ''}/{parameters.get('dbname', '')}"
        self.name = visible(f"postgresql://{f'{user}@' if user else ''}{place}")
        self._lock = threading.RLock()
        self._connection: Connection | None = None
        self._failure = 0.0, ""  # When the store was last found to be down, and why.
        self._claims: set[str] = set()

    def perform(self, work: Callable[[Run], T], *, atomic: bool = False) -> T:
        def on_connection(connection: Connection) -> T:
            def run(sql: str, /, *values: object) -> list[tuple[Any, ...]]:
                cursor = connection.execute(sql.replace("?", "%s").encode(), values)
                return cursor.fetchall() if cursor.rownumber is not None else []

            with connection.transaction() if atomic else nullcontext():
                return work(run)

        return self.with_connection(on_connection)

    def with_connection(self, work: Callable[[Connection], T]) -> T:
        """Do `work`, and once more on a new connection if the old one turns out to be lost."""
        asked = time.monotonic()
        with self._lock:
            # Threads that queued behind a failure share it, or each would wait out a timeout in turn.
            if self._failure[0] > asked:
                raise StoreDown(self._failure[1], place=self.name)
            while True:
                fresh = self._connection is None
                try:
                    self._connection = self._connection or self._connect()
                    with _deadline(self._connection):
                        return work(self._connection)
                except psycopg.Error as error:
                    lost = self._connection is None or self._connection.broken
                    if not lost and not isinstance(error, psycopg.OperationalError):
                        raise self._statement_error(error) from None
                    self.disconnect()
                    late = time.monotonic() - asked >= STATEMENT_TIMEOUT
                    if fresh or late:
                        why = "it does not answer" if late else self._message_of(error)
                        self._failure = time.monotonic(), f"the store is down: {why}"
                        raise StoreDown(self._failure[1], place=self.name) from None

    def disconnect(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def migrate(self, connection: Connection) -> int:
        """Take the missing steps inside the caller's transaction, and return the version that the schema had."""
        # Appending an event takes this lock first too, so the two cannot deadlock.
        found = int(connection.execute("SELECT number FROM version FOR UPDATE").fetchall()[0][0])
        self.check_version(found)
        for version in range(found + 1, VERSION + 1):
            connection.execute(read_sql(f"schema-{version}.sql").encode())
            connection.execute("UPDATE version SET number = %s", [version])
        return found

    def version(self) -> int:
        return self.with_connection(self._version)

    def may_answer(self) -> bool:
        return bool(self.run("SELECT has_table_privilege('grants', 'INSERT')")[0][0])

    def claim(self, id: str) -> bool:
        # The server lets a connection take its own lock again, so this process's claims are also kept here.
        def work(run: Run) -> bool:
            won = id not in self._claims and run("SELECT pg_try_advisory_lock(?)", _lock_key(id))[0][0]
            self._claims.update([id] if won else [])
            return bool(won)

        return self.perform(work)

    def release(self, id: str) -> None:
        with self._lock, suppress(StoreError):  # If the connection is lost, its locks are gone too.
            self._claims.discard(id)
            if self._connection:
                self.run("SELECT pg_advisory_unlock(?)", _lock_key(id))

    def claimed(self, ids: Collection[str]) -> set[str]:
        sql = (
            "SELECT (classid::bigint << 32) | objid::bigint FROM pg_locks WHERE locktype = 'advisory'"
            " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
        )
        held = {key for (key,) in self.run(sql)} if ids else set()
        return {id for id in ids if _lock_key(id) in held}

    def listen(self, notify: Notify, wanted: Callable[[], bool]) -> None:
        while True:
            with suppress(psycopg.Error), self._open() as connection:
                checked_at = 0.0
                while wanted():
                    if time.monotonic() - checked_at > _LISTENER_CHECK_INTERVAL:
                        with _deadline(connection):
                            connection.execute("LISTEN gatepost")
                        if not checked_at:
                            notify(None)
                        checked_at = time.monotonic()
                    for notice in connection.notifies(timeout=1):
                        notify(notice.payload)
                return
            notify(None)
            time.sleep(0.5)
            if not wanted():
                return

    def _open(self) -> Connection:
        parameters: dict[str, Any] = {**_DEFAULTS, **self.parameters, "client_encoding": "utf8"}
        return psycopg.connect(autocommit=True, **parameters)

    def _connect(self) -> Connection:
        """Open a connection, check the schema, and take again the claims that a lost connection held."""
        connection = self._open()
        try:
            with _deadline(connection):
                connection.execute(_SETTINGS)
                self.check_version(self._version(connection))
                for id in self._claims:
                    connection.execute("SELECT pg_try_advisory_lock(%s)", [_lock_key(id)])
        except BaseException as error:
            connection.close()
            if isinstance(error, psycopg.Error) and not isinstance(error, psycopg.OperationalError):
                fix = "as the database's owner, run `gatepost approvals setup`"
                problem = f"the store is not set up for this login: {self._message_of(error)}"
                raise StoreError(problem, place=self.name, help=fix) from None
            raise
        return connection

    def _version(self, connection: Connection) -> int:
        """The schema's version. An empty database is first given its tables, if this login may make them."""
        exists = "SELECT FROM pg_namespace WHERE nspname = 'gatepost'"
        if connection.execute(exists).rowcount == 0:
            with connection.transaction():
                connection.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK_PREFIX - 1])
                if connection.execute(exists).rowcount == 0:
                    connection.execute(read_sql("schema-1.sql").encode())
                    self.migrate(connection)
        return int(connection.execute("SELECT max(number) FROM gatepost.version").fetchall()[0][0])

    def _statement_error(self, error: psycopg.Error) -> StoreError:
        """Explain a failed statement. The store may have been upgraded meanwhile, or may not have been yet."""
        found = VERSION
        if self._connection:
            with suppress(psycopg.Error), _deadline(self._connection):
                self.check_version(found := self._version(self._connection))
        if found < VERSION and isinstance(error, _NOT_IN_SCHEMA):
            problem = f"this needs version {VERSION} of the store, which has version {found}"
            return StoreError(
                problem, place=self.name, help="as the database's owner, run `gatepost approvals migrate`"
            )
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            fix = "set `GATEPOST_STORE` to an approver's URL"
            return StoreError(f"this login may not do that: {self._message_of(error)}", place=self.name, help=fix)
        return StoreError(f"the store refused: {self._message_of(error)}", place=self.name)

    def _message_of(self, error: psycopg.Error) -> str:
        """The first line of the error, without the password. Later lines may quote a row with its secrets."""
        line = (error.diag.message_primary or str(error)).partition("\n")[0]
        line = re.sub(r"^.*failed: (?:FATAL: +)?", "", line).strip().rstrip(".")
        if password := self.parameters.get("password"):
            line = re.sub(rf"(?<!\w){re.escape(password)}(?!\w)", "…", line)
        return visible(line[:1].lower() + line[1:])


def read_sql(name: str) -> str:
    return files("gatepost.stores").joinpath(name).read_text("utf-8")


def _parameters(url: str) -> dict[str, str]:
    """Parse a URL. The error quotes neither the URL nor the driver, since either may hold the password."""
    # With a stray `@`, `/` or `?` in it, a part of the password would be taken for the host, and shown.
    if re.fullmatch(r"postgres(?:ql)?://(?:[^@/?]*@)?[^@]*", url):
        with suppress(psycopg.Error, UnicodeError):
            parameters = {name: str(value) for name, value in conninfo_to_dict(url).items()}
            if re.fullmatch(r"[\d,]*", parameters.get("port", "")):
                return parameters
    fix = "write `postgresql://user:password@host/database`, with any `@`, `/`, `?` or `%` in a part percent-encoded"
    raise StoreError("the store's URL is not valid", place="GATEPOST_STORE", help=fix)


def _lock_key(id: str) -> int:
    return _LOCK_PREFIX | int(id, 16)


@contextmanager
def _deadline(connection: Connection) -> Iterator[None]:
    """Break the connection if the server does not answer in time. TCP would not notice a frozen server."""
    with socket.socket(fileno=os.dup(connection.fileno())) as duplicate:

        def cut() -> None:
            with suppress(OSError):
                duplicate.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(STATEMENT_TIMEOUT, cut)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
