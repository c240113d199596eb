"""Sets up a shared store with one login for agents and one for approvers, and migrates it."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import quote, urlsplit

import psycopg
from msgspec import Struct
from psycopg import sql

from gatepost.errors import StoreError
from gatepost.stores.postgres import Connection, Postgres, read_sql

T = TypeVar("T")

_LONGEST_NAME = 63


class Login(Struct, frozen=True):
    """A database role, and the URL that logs in with it."""

    role: str
    url: str | None
    """None if the role was there already, and so keeps its password."""


def set_up(url: str) -> tuple[Login, Login]:
    """Make the tables and the two roles, through the owner's `url`. Returns the agents' login and the approvers'."""

    def work(database: Postgres, connection: Connection) -> tuple[Login, Login]:
        roles = _role_names(connection)
        if len(roles["approver"].encode()) > _LONGEST_NAME:
            raise StoreError("the database's name is too long to name roles after", place=database.name)
        database.migrate(connection)
        agent, approver = (_login(connection, role, url) for role in roles.values())
        connection.execute(sql.SQL("GRANT {} TO {}").format(*map(sql.Identifier, roles.values())))
        _give_privileges(connection)
        return agent, approver

    return _as_owner(url, work, "set the store up", "use a login that owns the database and has CREATEROLE")


def migrate(url: str) -> int:
    """Bring the schema up to date, with the privileges of its roles if it has any. Returns the version that it had."""

    def work(database: Postgres, connection: Connection) -> int:
        found = database.migrate(connection)
        if all(_exists(connection, role) for role in _role_names(connection).values()):
            _give_privileges(connection)
        return found

    return _as_owner(url, work, "migrate the store", "use the login that owns the database")


def _as_owner(url: str, work: Callable[[Postgres, Connection], T], job: str, fix: str) -> T:
    """Do `work` in one transaction, so that a process that is killed midway changes nothing."""
    database = Postgres(url)

    def in_transaction(connection: Connection) -> T:
        try:
            with connection.transaction():
                return work(database, connection)
        except psycopg.errors.InsufficientPrivilege:
            raise StoreError(f"this login may not {job}", place=database.name, help=fix) from None

    try:
        return database.with_connection(in_transaction)
    finally:
        database.disconnect()


def _role_names(connection: Connection) -> dict[str, str]:
    """All databases of a server share its roles, so a store's roles are named after its database."""
    return {kind: f"{connection.info.dbname}_{kind}" for kind in ("agent", "approver")}


def _exists(connection: Connection, role: str) -> bool:
    return bool(connection.execute("SELECT FROM pg_roles WHERE rolname = %s", [role]).rowcount)


def _give_privileges(connection: Connection) -> None:
    names = {kind: sql.Identifier(role) for kind, role in _role_names(connection).items()}
    connection.execute(sql.SQL(read_sql("roles.sql")).format(**names))


def _login(connection: Connection, role: str, url: str) -> Login:
    """Create `role` with a random password, unless it exists. Its URL is the owner's `url` with the login replaced."""
    if _exists(connection, role):
        return Login(role, None)
    password = secrets.token_hex(24)
    # The password is hashed here, so that the server's log cannot hold it.
    hashed = connection.pgconn.encrypt_password(password.encode(), role.encode(), b"scram-sha-256").decode()
    connection.execute(sql.SQL("CREATE ROLE {} LOGIN PASSWORD {}").format(sql.Identifier(role), hashed))
    parts = urlsplit(url)
    options = [pair for pair in parts.query.split("&") if pair.partition("=")[0] not in ("", "user", "password")]
    place = f"{parts.netloc.rpartition('@')[2]}/{quote(connection.info.dbname, safe='')}"
    query = f"?{'&'.join(options)}" if options else ""
    return Login(role, f"postgresql://{quote(role, safe='')}:{password}@{place}{query}")
