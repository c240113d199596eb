"""What only the shared store has: roles, audit events, and a server that can go away."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path

import psycopg
import pytest
from stores.server import sql

from gatepost.audit import chain, verify
from gatepost.cli import main
from gatepost.engine.grants import Grant
from gatepost.inbox import Desk
from gatepost.stores import StoreDown, StoreError, open_store
from gatepost.stores import postgres as postgres_module
from gatepost.stores.records import Answer, Summary
from gatepost.stores.roles import set_up
from gatepost.stores.trail import SharedTrail

SUMMARY = Summary(tool="bash", text="make", agent="main", requester="me@here", workspace="/w")
INSERT = (
    "INSERT INTO requests (id, digest, call, summary, session, call_id{}) VALUES ('aaaaaaaaaaaa', {}, '', '', ''{})"
)
DIGEST = sha256(b"call").hexdigest()
REWRITES = [
    "UPDATE requests SET call = 'other'",
    "UPDATE requests SET digest = 'other'",
    "UPDATE requests SET summary = ''",
    "UPDATE requests SET session = 'other'",
    "UPDATE grants SET project = ''",
    "UPDATE partial_approvals SET approver = 'other'",
    "DELETE FROM partial_approvals",
    "INSERT INTO events VALUES (9, 'k', 'l', 'h', '{}')",
    "UPDATE events SET line = ''",
    "DELETE FROM events",
    "TRUNCATE events",
    "UPDATE version SET number = 2",
    "ALTER TABLE requests DISABLE TRIGGER settle",
    "DROP FUNCTION append_event",
    "CREATE TABLE gatepost.other ()",
]
ANSWERS = [
    "UPDATE requests SET answer = '{}'",
    "UPDATE requests SET expires = NULL",
    "DELETE FROM requests",
    "SELECT call FROM requests",
    INSERT.format(", answer", f"'{DIGEST}', 'call'", ", '{}'"),
    "INSERT INTO grants VALUES ('g', '', '', NULL, '{}', 0, NULL)",
    "DELETE FROM grants",
    "INSERT INTO partial_approvals SELECT id, 'ada', '{}' FROM requests",
    "SELECT body FROM partial_approvals",
    "SELECT line FROM events",
]


def filed(url):
    with open_store(url).request("call", SUMMARY, session="s", call_id="1") as id:
        return id


def test_the_database_keeps_each_role_to_its_part(postgres):
    filed(postgres.agent)
    for url, statements in ((postgres.agent, REWRITES + ANSWERS), (postgres.approver, REWRITES)):
        for statement in statements:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                sql(url, statement)
    assert [open_store(url).database.may_answer() for url in (postgres.agent, postgres.approver)] == [False, True]


def test_an_agent_cannot_show_one_call_and_be_answered_for_another(postgres):
    for values in (f"'{DIGEST}', 'a harmless call'", f"'{DIGEST}', NULL", "NULL, 'call'"):
        with pytest.raises(psycopg.errors.CheckViolation):
            sql(postgres.agent, INSERT.format("", values, ""))
    assert sql(postgres.agent, INSERT.format("", f"'{DIGEST}', 'call'", "")) == 1


def test_what_is_settled_stays_so(postgres):
    id = filed(postgres.agent)
    with pytest.raises(psycopg.IntegrityError):
        sql(postgres.agent, "UPDATE requests SET ending = 'spent', taker = 't'")
    open_store(postgres.approver).answer(id, Answer(decision="deny", approver="ada"))
    with pytest.raises(psycopg.IntegrityError):
        sql(postgres.approver, "UPDATE requests SET answer = '{}'")
    assert open_store(postgres.agent).take_answer(id, "call", "t")
    with pytest.raises(psycopg.IntegrityError):
        sql(postgres.agent, "UPDATE requests SET ending = NULL, taker = NULL")


def test_a_login_of_its_own_keeps_a_machine_from_the_requests_of_others(postgres):
    database = postgres.owner.rpartition("/")[2]
    sql(postgres.owner, f"CREATE ROLE {database}_two LOGIN PASSWORD 'two' IN ROLE {database}_agent")
    other = f"postgresql://{database}_two:two@{postgres.agent.partition('@')[2]}"
    id = filed(postgres.agent)
    assert sql(other, "UPDATE requests SET ending = 'withdrawn'") == 0
    assert filed(other) != id
    assert len(open_store(postgres.approver).pending()) == 2


def test_the_set_up_is_one_command_and_can_be_repeated(postgres, monkeypatch, capsys):
    monkeypatch.setenv("GATEPOST_STORE", postgres.server.new_database())
    assert main(["approvals", "setup"]) == 0
    agent, approver = (line.split("'")[1] for line in capsys.readouterr().out.splitlines() if "=" in line)
    assert main(["approvals", "setup"]) == 0
    assert "keeps its password" in capsys.readouterr().err
    id = filed(agent)
    monkeypatch.setenv("GATEPOST_STORE", agent)
    for words in (["approvals", "approve", id], ["approvals", "setup"], ["serve", "--port", "0"]):
        assert main(words) == 2
        assert "this login" in capsys.readouterr().err
    assert [pending.record.id for pending in open_store(approver).pending()] == [id]


def test_the_set_up_needs_no_superuser(postgres):
    name = f"{postgres.owner.rpartition('/')[2]}_plain"
    sql(postgres.owner, f"CREATE ROLE {name} LOGIN CREATEROLE PASSWORD 'plain'")
    sql(postgres.owner, f"CREATE DATABASE {name} OWNER {name}")
    agent, approver = set_up(f"postgresql://{name}:plain@127.0.0.1:{postgres.server.port}/{name}")
    SharedTrail(open_store(agent.url)).write({"n": 1})
    assert len(list(SharedTrail(open_store(approver.url)).lines())) == 1


def test_another_version_is_refused(postgres):
    sql(postgres.owner, "UPDATE version SET number = 3")
    with pytest.raises(StoreError, match="has version 3"):
        open_store(postgres.agent).grants()


@pytest.mark.parametrize("connected", [False, True])
def test_a_newer_store_says_so_whatever_its_tables(postgres, connected):
    store = open_store(postgres.agent)
    if connected:
        assert store.grants() == []
    sql(postgres.owner, "UPDATE version SET number = 3")
    sql(postgres.owner, "ALTER TABLE grants RENAME body TO terms")
    for use in (store.grants, lambda: set_up(postgres.owner)):
        with pytest.raises(StoreError, match=r"(?s)the store is from a newer release.*upgrade gatepost"):
            use()


def test_events_are_sealed_as_the_audit_log_seals_them(postgres):
    events = [{"n": 1, "text": 'é \0 \n "x" \\ %s 🙂'}, {"n": 2, "deep": [{"seq": 7}]}]
    head, expected = chain.Head(), []
    for event in events:
        SharedTrail(open_store(postgres.agent)).write(event)
        line, head = chain.seal(event, head)
        expected.append(line + b"\n")
    assert list(SharedTrail(open_store(postgres.approver)).lines()) == expected


def test_racing_writers_make_one_chain_and_a_change_to_it_shows(postgres, tmp_path):
    def verified():
        (tmp_path / "events").write_bytes(b"".join(SharedTrail(open_store(postgres.approver)).lines()))
        return verify(tmp_path / "events")

    def write(number):
        url = (postgres.agent, postgres.approver, postgres.owner)[number % 3]
        SharedTrail(open_store(url)).write({"n": number})

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, range(60)))
    for _ in range(2):
        sql(postgres.agent, """SELECT append_event('repeated', '{"n":60}')""")
    for bad in ("{}", "[1]", '{"a":1}\n{"b":2}', '{"a":}'):
        with pytest.raises(psycopg.DataError):
            sql(postgres.agent, "SELECT append_event('bad', %s)", bad)
    assert (verified().ok, verified().events) == (True, 61)
    sql(postgres.owner, """UPDATE events SET line = replace(line, '"n"', '"m"') WHERE seq = 7""")
    assert (verified().problem, verified().line) == ("the line was altered", 7)


def test_an_outage_is_reported_and_then_got_over(postgres):
    store, heard = open_store(postgres.agent), threading.Event()
    with store.watch(heard.set), store.request("call", SUMMARY, session="s", call_id="1"):
        postgres.server.stop()
        try:
            with pytest.raises(StoreDown, match="the store is down: connection refused") as caught:
                store.grants()
        finally:
            postgres.server.start()
        assert store.database.parameters["password"] not in str(caught.value)
        assert store.grants() == []
        assert open_store(postgres.approver).pending()[0].waiting
        heard.clear()
        open_store(postgres.approver).add_grant(Grant(scope="always"))
        assert heard.wait(10)


def test_a_frozen_server_counts_as_down(postgres, monkeypatch):
    store = open_store(postgres.agent)
    ((backend,),) = store.database.perform(lambda run: run("SELECT pg_backend_pid()"))
    os.kill(backend, signal.SIGSTOP)
    try:
        with monkeypatch.context() as patch:
            patch.setattr(postgres_module, "STATEMENT_TIMEOUT", 0.3)
            with pytest.raises(StoreDown, match="does not answer"):
                store.grants()
    finally:
        os.kill(backend, signal.SIGCONT)
    assert store.grants() == []


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://owner:hunter2@127.0.0.1:{port}/postgres",
        "postgresql://owner@127.0.0.1:{port}/postgres?password=hunter2",
        "postgresql://owner:a@hunter2@127.0.0.1:{port}/postgres",
        "postgresql://owner:hunter2/a@127.0.0.1:{port}/postgres",
        "postgresql://owner:hunter2%zz@127.0.0.1:{port}/postgres",
        "postgresql://127.0.0.1:hunter2",
        "mysql://owner:hunter2@127.0.0.1:{port}/postgres",
        "host=127.0.0.1 port={port} password=hunter2",
    ],
)
def test_no_error_holds_the_password(postgres, url):
    with pytest.raises(StoreError) as caught:
        open_store(url.format(port=postgres.server.port)).grants()
    assert "hunter2" not in f"{caught.value} {caught.value.__cause__}"


def test_a_version_1_store_still_works(postgres):
    url = postgres.server.new_database()
    sql(url, (Path(__file__).parent / "samples/postgres-v1.sql").read_text())
    desk = Desk(url, approver="bo")
    (entry,) = desk.pending()
    assert (entry.call.command, entry.call.rules) == ("make deploy", ("Bash(make deploy)",))
    assert [(grant.scope, grant.rules) for grant in desk.grants()] == [("always", ("Bash(npm test *)",))]
    assert desk.approve(entry.id, scope="project", rule="Bash(make *)").project == "/srv/app"
    desk.store.database.disconnect()


def test_a_psycopg_that_can_lose_notifications_is_warned_of(monkeypatch):
    monkeypatch.setattr(psycopg, "__version__", "3.2.3")
    with pytest.warns(UserWarning, match="upgrade it to 3.2.4"):
        postgres_module.Postgres("postgresql:///unused")
