"""Stores that release 0.1.0 wrote, before, during and after their migration."""

import os
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest
from stores.fixtures import Office, eventually
from stores.server import sql

from gatepost import Desk, Rule, policy
from gatepost.audit import verify
from gatepost.cli import main
from gatepost.stores import StoreError, local_path, open_store
from gatepost.stores.roles import migrate
from gatepost.stores.sqlite import Sqlite
from gatepost.stores.sqlite_schema import MIGRATIONS
from gatepost.stores.trail import SharedTrail

SAMPLES = Path(__file__).parent / "samples"
PENDING = [
    ("bash", {"command": "make deploy"}),
    ("bash", {"command": "git push origin main"}),
    ("write_file", {"path": "notes.txt", "content": "één\n"}),
    ("refund", {"order": "A-17", "amount": 1200}),
]
NEEDS_TWO = policy(rules=[Rule("ask", "bash", quorum=2)])
KILLED_BEFORE = """
import os, sqlite3, sys
from gatepost.stores import open_store

def connect(*arguments, real=sqlite3.connect, **options):
    connection = real(*arguments, **options)
    connection.execute("PRAGMA cache_size = 0")  # What it has done so far is then in the file, and not only in memory.
    connection.set_trace_callback(lambda statement: statement == sys.argv[1] and os.kill(os.getpid(), 9))
    return connection

sqlite3.connect = connect
open_store().grants()
"""


@pytest.fixture
def old_local():
    Path(local_path()).parent.mkdir()
    with closing(sqlite3.connect(local_path())) as connection:
        connection.executescript((SAMPLES / "released-sqlite.sql").read_text())


@pytest.fixture
def old_shared(postgres):
    """The sample, owned by a login that is no superuser and cannot make roles."""
    name = f"{postgres.owner.rpartition('/')[2]}_old"
    urls = {}
    for kind, options in (("owner", ""), ("agent", ""), ("approver", f"IN ROLE {name}_agent")):
        sql(postgres.owner, f"CREATE ROLE {name}_{kind} LOGIN PASSWORD 'old' {options}")
        urls[kind] = f"postgresql://{name}_{kind}:old@127.0.0.1:{postgres.server.port}/{name}"
    sql(postgres.owner, f"CREATE DATABASE {name} OWNER {name}_owner")
    sql(urls["owner"], (SAMPLES / "released-postgres.sql").read_text().replace("sample_a", f"{name}_a"))
    yield SimpleNamespace(**urls)
    for url in urls.values():
        open_store(url).database.disconnect()


def local_dump():
    with closing(sqlite3.connect(local_path())) as connection:
        return [*connection.iterdump(), *connection.execute("PRAGMA user_version")]


def shared_rows(url):
    return [sql(url, f"SELECT * FROM {table} ORDER BY 1") for table in ("requests", "grants", "events")]


def check_whole(monkeypatch, agent=None, approver=None):
    """The sample's history is there, its grants hold, and its agent takes up each request and answer that it left."""
    monkeypatch.setenv("HOME", "/home/ci")
    with closing(Office("/srv/app", agent, approver)) as office:
        permission = policy(ask=["Bash(git push *)"], default="ask")
        session = office.session(permission, inbox={"requester": "ci@runner", "expires": 5}, session_id="s1")
        entries = office.desk.pending()
        assert [(entry.call.tool, entry.call.input) for entry in entries] == PENDING
        history = [(record.summary.text, record.status) for record in office.desk.store.recent(9)]
        assert history[:2] == [("make release", "approved"), ("make clean", "denied")]
        assert len(history) == 5
        for command in ("npm test -- --watch", "cargo build", "git push origin docs"):
            assert office.outcome(command, session) == "allowed"
        assert office.start("make release", session).result(20).note == "Go ahead."
        for entry in entries:
            office.desk.approve(entry.id, note=entry.id)
            assert session.authorize(entry.call.tool, entry.call.input).note == entry.id


def test_a_local_store_migrates_when_it_is_opened(old_local, monkeypatch):
    rows = [line for line in local_dump() if str(line).startswith(('INSERT INTO "requests', 'INSERT INTO "grants'))]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: Sqlite(local_path()).run("SELECT * FROM partial_approvals"), range(4)))
    assert len(rows) == 12
    assert {*rows, (2,)} <= set(local_dump())
    check_whole(monkeypatch)


def test_a_local_migration_that_is_killed_changes_nothing(old_local, monkeypatch):
    before, steps = local_dump(), MIGRATIONS[1]
    for statement in (steps[1], steps[len(steps) // 2], steps[-1], "COMMIT"):
        killed = subprocess.run([sys.executable, "-c", KILLED_BEFORE, statement], check=False)
        assert killed.returncode == -signal.SIGKILL
        assert os.path.exists(f"{local_path()}-journal")
        assert local_dump() == before
    check_whole(monkeypatch)


def test_a_shared_store_works_until_its_owner_migrates_it(old_shared, monkeypatch):
    check_whole(monkeypatch, old_shared.agent, old_shared.approver)
    with closing(Office("/srv/app", old_shared.agent, old_shared.approver)) as office:
        result = office.start("ninja", office.session(NEEDS_TWO))
        (entry,) = office.pending()
        with pytest.raises(StoreError, match=r"(?s)needs version 2 of the store.*gatepost approvals migrate"):
            office.desk.approve(entry.id)
        office.desk.deny(entry.id)
        assert result.result(20).outcome == "denied"
    with pytest.raises(StoreError, match="this login may not migrate the store"):
        migrate(old_shared.approver)
    assert sql(old_shared.owner, "SELECT number FROM version") == [(1,)]


def test_a_shared_store_migrates_while_a_call_waits(old_shared, workspace, monkeypatch, capsys, tmp_path):
    with closing(Office(workspace, old_shared.agent, old_shared.approver)) as office, monkeypatch.context() as patch:
        result = office.start("ninja", office.session(NEEDS_TWO))
        waiting, before = office.pending(5)[-1], shared_rows(old_shared.owner)
        patch.setenv("GATEPOST_STORE", old_shared.owner)
        assert [main(["approvals", "migrate"]) for _ in range(2)] == [0, 0]
        assert capsys.readouterr().out == "Migrated to version 2.\nThe store already has version 2.\n"
        assert shared_rows(old_shared.owner) == before
        for name in ("ada", "bo"):
            Desk(old_shared.approver, approver=name).approve(waiting.id)
        assert result.result(20).allowed
    (tmp_path / "events").write_bytes(b"".join(SharedTrail(open_store(old_shared.approver)).lines()))
    assert (verify(tmp_path / "events").ok, verify(tmp_path / "events").events) == (True, 5)


def test_a_shared_migration_that_is_killed_changes_nothing(old_shared, monkeypatch):
    tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'gatepost' ORDER BY 1"
    before = shared_rows(old_shared.owner), sql(old_shared.owner, tables)
    command = [sys.executable, "-m", "gatepost", "approvals", "migrate"]
    with psycopg.connect(old_shared.owner) as reader:
        reader.execute("SELECT FROM gatepost.requests")  # This holds the migration up once it has made its tables.
        with subprocess.Popen(command, env=os.environ | {"GATEPOST_STORE": old_shared.owner}) as process:
            eventually(lambda: sql(old_shared.owner, "SELECT FROM pg_locks WHERE NOT granted"))
            process.kill()
    assert (shared_rows(old_shared.owner), sql(old_shared.owner, tables)) == before
    assert migrate(old_shared.owner) == 1
    check_whole(monkeypatch, old_shared.agent, old_shared.approver)
