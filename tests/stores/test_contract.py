"""What both stores promise. On PostgreSQL each side uses its own role."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from stores.fixtures import eventually

from gatepost.engine.grants import Grant
from gatepost.errors import UsageError
from gatepost.stores import open_store, store
from gatepost.stores.records import Answer, Summary
from gatepost.stores.watching import GRANTS_TOPIC

SUMMARY = Summary(tool="bash", text="make", agent="main", requester="me@here", workspace="/w")
YES, NO = Answer(decision="allow", approver="ada"), Answer(decision="deny", approver="bo", note="not now")
HOLD = """
import sys, time
from gatepost.stores import open_store
from gatepost.stores.records import Summary
summary = Summary(tool="", text="", agent="", requester="", workspace="")
with open_store(sys.argv[1]).request("call", summary, session="s", call_id="1") as id:
    print(id, flush=True)
    time.sleep(60)
"""


@pytest.fixture
def agent(urls):
    return open_store(urls.agent)


@pytest.fixture
def approver(urls):
    return open_store(urls.approver)


def ask(agent, call="call", **options):
    return agent.request(call, SUMMARY, session="s", call_id="1", **options)


def left(agent, call="call", **options):
    """The id of a request that nobody waits for any more."""
    with ask(agent, call, **options) as id:
        return id


def test_requests_are_listed_oldest_first_with_their_calls(agent, approver):
    with ask(agent, "één ? %s") as first:
        second = left(agent, "two")
        found = [(p.record.id, p.call, p.waiting, p.record.summary, p.record.status) for p in approver.pending()]
    assert found == [(first, "één ? %s", True, SUMMARY, "pending"), (second, "two", False, SUMMARY, "pending")]
    assert [p.record.id for p in approver.pending(limit=1)] == [first]
    assert approver.count_pending() == 2


@pytest.mark.parametrize("answer", [YES, NO])
def test_an_answer_is_spent_once_and_only_on_its_call(agent, approver, answer):
    id = left(agent)
    assert agent.take_answer(id, "call", "early") is None
    approver.answer(id, answer)
    assert agent.take_answer(id, "another call", "a") is None
    assert agent.take_answer(id, "call", "a") == answer
    assert agent.take_answer(id, "call", "b") is None
    assert agent.take_answer(id, "call", "a") == answer, "the same taker may ask again after a lost connection"
    assert left(agent) != id


def test_of_racing_approvers_and_takers_one_wins(agent, approver):
    id = left(agent)

    def answer(name):
        try:
            approver.answer(id, Answer(decision="allow", approver=name), Grant(scope="always", approver=name))
        except UsageError:
            return None
        return name

    with ThreadPoolExecutor(8) as pool:
        (winner,) = filter(None, pool.map(answer, "abcdefgh"))
        (taken,) = filter(None, pool.map(lambda taker: agent.take_answer(id, "call", taker), "abcdefgh"))
    assert [taken.approver] == [winner] == [grant.approver for grant in approver.grants()]


@pytest.mark.parametrize(
    ("end", "problem"),
    [
        (lambda agent, approver, id: approver.answer(id, NO), "was already denied by bo"),
        (lambda agent, approver, id: agent.end_request(id, "withdrawn"), "was withdrawn"),
        (lambda agent, approver, id: agent.end_request(id, "expired"), "has expired"),
        (lambda agent, approver, id: agent.end_request(id, "lifted"), "was covered by a grant"),
    ],
)
def test_a_request_that_is_over_takes_no_answer_and_keeps_no_call(agent, approver, end, problem):
    id = left(agent)
    end(agent, approver, id)
    with pytest.raises(UsageError, match=problem):
        approver.answer(id, YES, Grant(scope="always"))
    assert (approver.pending(), approver.grants(), [record.id for record in approver.recent(5)]) == ([], [], [id])
    assert approver.database.perform(lambda run: run("SELECT call FROM requests")) == [(None,)]


def test_an_unknown_id_is_an_error(approver):
    with pytest.raises(UsageError, match="there is no request `abc`"):
        approver.answer("abc", YES)
    with pytest.raises(UsageError, match="there is no grant `abc`"):
        approver.revoke("abc")


def test_withdrawing_voids_an_unspent_answer_but_expiring_does_not(agent, approver):
    withdrawn, late = left(agent, "a"), left(agent, "b")
    for id, ending in ((withdrawn, "withdrawn"), (late, "expired")):
        approver.answer(id, YES)
        agent.end_request(id, ending)
    assert (agent.take_answer(withdrawn, "a", "t"), agent.take_answer(late, "b", "t")) == (None, YES)


def test_a_request_expires_with_nobody_waiting(agent, approver):
    id = left(agent, lifetime=0.05)
    time.sleep(0.06)
    with pytest.raises(UsageError, match="has expired"):
        approver.answer(id, YES)
    assert (approver.pending(), approver.find_request(id).ending) == ([], "expired")
    assert left(agent) != id


def test_an_unspent_answer_does_not_wait_for_ever(agent, approver, monkeypatch):
    monkeypatch.setattr(store, "ANSWER_LIFETIME", 0.05)
    approver.answer(id := left(agent), YES)
    time.sleep(0.06)
    assert left(agent) != id


def test_two_live_askers_of_one_call_each_have_a_request(agent):
    with ask(agent) as first, ask(agent) as second:
        assert first != second


@pytest.mark.parametrize("answered", [False, True])
def test_a_killed_process_s_request_is_taken_over_and_a_live_one_s_is_not(agent, approver, urls, answered):
    with subprocess.Popen([sys.executable, "-c", HOLD, urls.agent or ""], stdout=subprocess.PIPE, text=True) as other:
        try:
            id = other.stdout.readline().strip()
            own = left(agent)
            assert own != id
            agent.end_request(own, "withdrawn")
        finally:
            other.kill()
    eventually(lambda: not approver.pending()[0].waiting)
    if answered:
        approver.answer(id, YES)
    with ask(agent) as again:
        assert (again, agent.take_answer(again, "call", "t")) == (id, YES if answered else None)


def test_grants_hold_in_their_own_project_and_session(agent, approver):
    for name, project, session in (("always", "", ""), ("project", "/a", ""), ("session", "/a", "s")):
        approver.add_grant(Grant(scope=name, project=project, session=session))
    places = {("/a", "s"): "always project session", ("/a", "t"): "always project", ("/b", "s"): "always"}
    assert {place: " ".join(grant.scope for grant in agent.grants_for(*place)) for place in places} == places


def test_a_grant_ends_when_it_expires_or_is_revoked(agent, approver):
    approver.add_grant(Grant(scope="always", rules=("brief",)), 0.05)
    approver.add_grant(lasting := Grant(scope="always", rules=("lasting",)), 3600)
    time.sleep(0.06)
    (found,) = agent.grants_for("/a", "s")
    assert (found.rules, round(found.expires - found.created)) == (("lasting",), 3600)
    assert approver.revoke(lasting.id) == found
    assert agent.grants_for("/a", "s") == []


def test_revoking_a_grant_voids_the_unspent_answer_that_made_it(agent, approver):
    approver.answer(id := left(agent), YES, grant := Grant(scope="always"))
    approver.revoke(grant.id)
    assert agent.take_answer(id, "call", "t") is None


def test_old_history_is_dropped_and_what_is_pending_is_not(agent, approver, monkeypatch):
    pending, done = left(agent, "a"), left(agent, "b")
    agent.end_request(done, "withdrawn")
    approver.clean_up()
    assert approver.find_request(done)
    monkeypatch.setattr(store, "HISTORY", -1)
    approver.clean_up()
    assert (approver.find_request(done), approver.find_request(pending).status) == (None, "pending")


def test_a_watcher_hears_of_answers_and_grants(agent, approver):
    id, heard = left(agent), threading.Event()
    with agent.watch(heard.set, (id, GRANTS_TOPIC)):
        for change in (
            lambda: None,
            lambda: approver.answer(id, YES),
            lambda: approver.add_grant(Grant(scope="always")),
        ):
            change()
            assert heard.wait(10)
            time.sleep(0.15)
            heard.clear()
        assert not heard.wait(0.2)
