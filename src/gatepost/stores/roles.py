"""Sets up a shared store with one login for agents and one for approvers."""

from __future__ import annotations

import secrets
from urllib.parse import quote, urlsplit

import psycopg
from msgspec import Struct
from psycopg import sql

from gatepost.errors import StoreError
from gatepost.stores.postgres import Connection, Postgres, read_sql

_LONGEST_NAME = 63


class Login(Struct, frozen=True):
    """A database role, and the URL that logs in with it."""

    role: str
    url: str | None
    """None if the role was there already, and so keeps its password."""


def set_up(url: str) -> tuple[Login, Login]:
    """Make the tables and the two roles, through the owner's `url`. Returns the agents' login and the approvers'."""
    database = Postgres(url)

    def work(connection: Connection) -> tuple[Login, Login]:
        # All databases of a server share its roles, so a store's roles are named after its database.
        name = connection.info.dbname
        if len(f"{name}_approver".encode()) > _LONGEST_NAME:
            raise StoreError("the database's name is too long to name roles after", place=database.name)
        try:
            with connection.transaction():
                agent, approver = (_login(connection, f"{name}_{kind}", url) for kind in ("agent", "approver"))
                names = {"agent": sql.Identifier(agent.role), "approver": sql.Identifier(approver.role)}
                connection.execute(sql.SQL(read_sql("roles.sql")).format(**names))
        except psycopg.errors.InsufficientPrivilege:
            fix = "use a login that owns the database and has CREATEROLE"
            raise StoreError("this login may not set the store up", place=database.name, help=fix) from None
        return agent, approver

    try:
        return database.with_connection(work)
    finally:
        database.disconnect()


def _login(connection: Connection, role: str, url: str) -> Login:
    """Create `role` with a random password, unless it exists. Its URL is the owner's `url` with the login replaced."""
    if connection.execute("SELECT FROM pg_roles WHERE rolname = %s", [role]).rowcount:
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
