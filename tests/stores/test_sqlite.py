"""What only the local store has: a file."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from gatepost.inbox import Desk
from gatepost.stores import StoreError, existing_store, local_path, open_store


def load(script):
    Path(local_path()).parent.mkdir()
    with closing(sqlite3.connect(local_path())) as connection:
        connection.executescript(script)


def test_it_is_made_when_first_used_and_for_its_owner_alone(local, top):
    assert existing_store() is None
    local.start("make")
    local.pending()
    assert existing_store() is open_store()
    assert [path for path in (top / "state", *(top / "state").rglob("*")) if path.stat().st_mode & 0o077] == []


def test_a_version_1_store_still_works():
    load((Path(__file__).parent / "samples/v1.sql").read_text())
    desk = Desk(approver="bo")
    (entry,) = desk.pending()
    assert (entry.call.command, entry.call.rules, entry.waiting) == ("make deploy", ("Bash(make deploy)",), False)
    assert [(grant.scope, grant.rules, grant.approver) for grant in desk.grants()] == [
        ("always", ("Bash(npm test *)",), "ada")
    ]
    assert [(record.status, record.summary.text) for record in desk.store.recent(5)] == [("approved", "npm test")]
    assert desk.approve(entry.id, scope="project", rule="Bash(make *)").project == "/srv/app"


def test_another_version_is_refused():
    load("PRAGMA user_version = 3")
    with pytest.raises(StoreError, match="has version 3"):
        open_store().grants()


def test_a_newer_store_says_so_whatever_its_tables_and_is_left_alone():
    load("CREATE TABLE grants (other); PRAGMA user_version = 3")
    before = Path(local_path()).read_bytes()
    with pytest.raises(StoreError, match=r"(?s)the store is from a newer release.*upgrade gatepost"):
        open_store().grants()
    assert Path(local_path()).read_bytes() == before


def test_a_version_that_no_release_wrote_is_not_called_newer():
    load("PRAGMA user_version = -1")
    with pytest.raises(StoreError, match="the store is damaged: it has version -1"):
        open_store().grants()


def test_a_damaged_file_is_named_and_left_alone_and_moving_it_helps(top):
    (top / "state").mkdir()
    Path(local_path()).write_text("not a database " * 100)
    with pytest.raises(StoreError, match=r"approvals\.sqlite: the store is damaged"):
        open_store().grants()
    assert Path(local_path()).rename(top / "away").read_text() == "not a database " * 100
    assert open_store().grants() == []
