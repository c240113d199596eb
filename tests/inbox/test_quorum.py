"""Calls that need several approvers."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import permutations

import pytest

from gatepost import (
    Approvers,
    Ask,
    AuthorityError,
    Desk,
    Gate,
    Rule,
    UsageError,
    compose_policies,
    permission_file_policy,
    policy,
)
from gatepost.cli import main
from gatepost.stores.records import Answer

TWO = Rule("ask", "Bash(make deploy *)", quorum=2)
NEEDS_TWO = policy(rules=[TWO])


@pytest.fixture
def desk(urls):
    return lambda name, **options: Desk(urls.approver, approver=name, **options)


def test_different_people_must_approve_and_the_event_names_them_all(office, desk):
    result = office.start("make deploy", office.session(NEEDS_TWO))
    (entry,) = office.pending()
    assert (entry.quorum, entry.approved_by, entry.call.scopes) == (2, (), ("once",))
    desk("ada").approve(entry.id, note="Checked the plan.")
    for again in ("ada", "ADA", "ada@example.org"):
        with pytest.raises(AuthorityError, match="has already approved"):
            desk(again).approve(entry.id)
    assert [(seen.approved_by, seen.obstacle) for seen in desk("bo").pending()] == [(("ada",), None)]
    assert not result.done()
    desk("bo").approve(entry.id, note="Go.")
    assert (result.result(20).allowed, result.result().note) == (True, "Checked the plan.\nGo.")
    assert office.events[0]["approvers"] == ["ada", "bo"]


def test_one_refusal_or_the_expiry_ends_it(office, desk):
    result = office.start("make deploy", office.session(NEEDS_TWO))
    desk("ada").approve(id := office.pending()[0].id)
    desk("bo").deny(id)
    assert result.result(20).outcome == "denied"
    with pytest.raises(UsageError, match="was already denied by bo"):
        desk("cy").approve(id)
    inbox = {"expires": 1.5, "on_request": desk("cy").approve}
    assert office.start("make deploy", office.session(NEEDS_TWO, inbox=inbox)).result(20).outcome == "expired"
    assert [event["approvers"] for event in office.events] == [["ada", "bo"], ["cy"]]


def test_approvers_who_race_make_one_answer(office, urls):
    result = office.start("make deploy", office.session(policy(rules=[Rule("ask", "bash", quorum=3)])))
    (entry,) = office.pending()

    def approve(name):
        # Each has a connection of its own, as on another machine.
        desk = Desk(urls.approver and f"{urls.approver}?application_name={name}", approver=name[0])
        try:
            with suppress(UsageError):
                return desk.approve(entry.id) or name[0]
        finally:
            getattr(desk.store.database, "disconnect", bool)()

    with ThreadPoolExecutor(6) as pool:
        counted = sorted(filter(None, pool.map(approve, ["a1", "a2", "b1", "b2", "c1", "d1"])))
    assert result.result(20).allowed
    assert sorted(office.events[0]["approvers"]) == counted == sorted(set(counted))
    assert len(counted) == 3


def test_an_approval_counts_only_if_the_policy_of_whoever_completes_the_quorum_accepts_it(local):
    named = policy(approvers=[Approvers(["ada", "group:ops"], "*")])
    result = local.start("make deploy", local.session(NEEDS_TWO))
    (entry,) = local.pending()
    Desk(approver="eve").approve(entry.id)
    Desk(approver="bo", groups="ops", policy=named).approve(entry.id)
    assert Desk(approver="ada", policy=named).pending()[0].approved_by == ("bo",)
    Desk(approver="ada", policy=named).approve(entry.id)
    assert result.result(20).allowed


def test_an_answer_from_a_release_that_knows_no_quorum_does_not_run_the_call(local):
    result = local.start("make deploy", local.session(NEEDS_TWO))
    local.desk.store.answer(local.pending()[0].id, Answer(decision="allow", approver="ada"))
    assert "it needs 2 approvers, and fewer answered" in result.result(20).text


def test_no_earlier_grant_or_answer_gets_round_a_new_quorum(local, top):
    (file := top / "state/policy.toml").parent.mkdir()
    file.write_text('ask = ["Bash(make *)"]')

    desk, session = Desk(approver="ada", policy=policy()), local.session(permission_file_policy(local.workspace))
    local.answered("make deploy", session, scope="session")
    waiting = local.start("make deploy now", session)
    (first,) = local.pending()
    file.write_text('[[rules]]\neffect = "ask"\nmatch = "Bash(make *)"\nquorum = 2')
    desk.approve(first.id)
    (second,) = local.pending()
    assert (second.id != first.id, second.call.quorum) == (True, 2)
    desk.deny(second.id)
    assert not waiting.result(20).allowed
    local.start("make deploy", session)
    assert local.pending()[0].quorum == 2


def test_outside_the_inbox_such_a_call_is_denied_without_a_prompt(workspace):
    asked = []
    session = Gate(workspace, NEEDS_TWO).sync_session(on_approval=lambda request: asked.append(request) or "allow")
    for defer in (False, True, lambda verdict: True):
        assert "only the inbox can gather" in session.authorize("bash", {"command": "make deploy"}, defer=defer).text
    assert asked == []


@pytest.mark.parametrize("command", ["make deploy", "ls; make deploy x", "make $target", 'eval "$x"'])
def test_the_largest_quorum_that_may_apply_holds_in_any_order(workspace, command):
    rules = [Rule("ask", "bash"), Rule("ask", "Bash(make *)", quorum=2), Rule("ask", "Bash(make deploy *)", quorum=3)]
    for order in permutations(rules):
        whole = policy(rules=order)
        for permission in (whole, compose_policies(*(policy(rules=[rule]) for rule in order)), whole.check):
            verdict = Gate(workspace, permission).check("bash", {"command": command})
            assert (verdict.decision, verdict.quorum) == ("ask", 3)
            assert "needs 3 approvers" in verdict.reason


def test_a_callback_can_ask_for_a_quorum(workspace):
    verdicts = [Gate(workspace, lambda _, n=n: Ask(quorum=n)).check("refund", {}) for n in (2, 0, "2")]
    assert [(verdict.decision, verdict.quorum) for verdict in verdicts] == [("ask", 2), ("deny", 1), ("deny", 1)]
    assert not verdicts[0].deciding.liftable


def test_the_command_line_says_what_is_still_needed(local, capsys):
    local.start("make deploy", local.session(NEEDS_TWO))
    (entry,) = local.pending()
    assert (main(["approvals", "approve", entry.id]), main(["approvals", "list"])) == (0, 0)
    approved, listed = capsys.readouterr().out.split("\n", 1)
    assert f"it still waits, as it needs 2 approvers (so far {Desk().approver})" in approved
    assert "has already approved this call" in listed
