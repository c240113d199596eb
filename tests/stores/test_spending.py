"""Budgets in both stores: racing calls never overspend, and an agent's login cannot erase what was spent."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from stores import racing

from gatepost import Gate, Limit, policy
from gatepost.errors import StoreError
from gatepost.stores import open_store
from gatepost.stores.spending import Reservation, release, reserve, spent

FITTING = racing.MAX // racing.AMOUNT


@pytest.fixture
def database(urls):
    return open_store(urls.agent).database


def hour(amount, budget="a", ceiling=10):
    return Reservation(budget, amount, ceiling, 3600)


def test_a_reservation_takes_all_of_its_amounts_or_none(database):
    assert reserve(database, "1", [hour(6), hour(1, "b")])
    assert not reserve(database, "2", [hour(1, "b"), hour(5)])
    assert reserve(database, "3", [hour(5, ceiling=None)])
    assert spent(database, ["a", "b", "c"]) == {"a": 11, "b": 1, "c": 0}
    release(database, "1")
    assert spent(database, ["a", "b"]) == {"a": 5, "b": 0}


def test_amounts_expire_one_by_one_and_leave_nothing_behind(database):
    assert reserve(database, "1", [hour(4)])
    assert reserve(database, "2", [Reservation("a", 6, 10, 0.01), Reservation("idle", 1, 10, 0.01)])
    time.sleep(0.03)
    assert spent(database, ["a", "idle"]) == {"a": 4, "idle": 0}
    assert [reserve(database, id, [hour(6)]) for id in "34"] == [True, False]
    assert [(name, int(total)) for name, total in database.run("SELECT name, total FROM budgets")] == [("a", 10)]


def test_a_reservation_that_is_repeated_on_a_new_connection_counts_once(postgres):
    database = open_store(postgres.agent).database
    assert [reserve(database, "1", [hour(10)]) for _ in range(2)] == [True, True]
    assert spent(database, ["a"]) == {"a": 10}


@pytest.mark.parametrize("role", ["agent", "approver"])
def test_no_login_but_the_owner_s_can_erase_spending(postgres, role):
    database = open_store(getattr(postgres, role)).database
    assert reserve(database, "1", [hour(10)])
    for statement in (
        "DELETE FROM spending",
        "UPDATE spending SET amount = 0",
        "UPDATE spending SET expires = 0",
        "TRUNCATE spending",
        "DELETE FROM budgets",
        "UPDATE budgets SET total = 0",
        "INSERT INTO spending VALUES ('2', 'a', 5, 0)",
        "SELECT id FROM spending",
    ):
        with pytest.raises(StoreError, match="this login may not do that"):
            database.run(statement)
    with pytest.raises(StoreError, match="the store refused"):
        reserve(database, "2", [hour(-5)])
    open_store(postgres.owner).database.run("UPDATE spending SET created = created - 61")
    release(database, "1")
    assert spent(database, ["a"]) == {"a": 10}


@pytest.mark.parametrize("per", [None, "1h"])
def test_200_threads_fill_a_budget_exactly(workspace, per):
    session = Gate(workspace, policy(limits=[Limit("refund", sum="amount", max=500, per=per)])).sync_session()
    start = threading.Barrier(200)

    def call(_):
        start.wait()
        return session.authorize("refund", {"amount": 7}).verdict.decision

    with ThreadPoolExecutor(200) as pool:
        assert Counter(pool.map(call, range(200))) == {"allow": 71, "ask": 129}


@pytest.fixture(params=["sqlite", "postgres", "history"])
def kind(request, monkeypatch):
    if request.param == "postgres":
        monkeypatch.setenv("GATEPOST_STORE", request.getfixturevalue("postgres").agent)
    return "history" if request.param == "history" else "store"


def test_200_calls_from_processes_fill_a_budget_exactly(kind, top):
    assert Counter(racing.race(kind, top)) == {"ran": FITTING, "over": 200 - FITTING}


def test_processes_that_are_killed_midway_overspend_nothing_and_block_nobody(kind, top):
    outcomes = Counter(racing.race(kind, top, kills=4))
    assert set(outcomes) <= {"ran", "over"}
    assert outcomes.total() >= 100
    assert outcomes["ran"] <= racing.calls_charged(kind, top) <= FITTING
    second = Counter(racing.race(kind, top, processes=4, calls=100))
    assert outcomes["ran"] + second["ran"] <= racing.calls_charged(kind, top) == FITTING
