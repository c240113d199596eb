"""Limits in a session. Those on a shared store, and the races between processes, are tested with the stores."""

import asyncio
import json
import time
from decimal import Decimal

import pytest

from gatepost import (
    AddRules,
    Allow,
    Approval,
    Cause,
    Gate,
    Limit,
    PolicyError,
    Rule,
    compose_policies,
    permission_file_policy,
    policy,
)

ADA = {"user": "ada"}


@pytest.fixture(params=[None, "24h"], ids=["session", "store"])
def per(request):
    return request.param


@pytest.fixture
def open_session(workspace):
    def open_session(*limits, rules=(), **options):
        return Gate(workspace, policy(rules=rules, limits=limits)).sync_session(**options)

    return open_session


def refunds(per=None, **terms):
    return Limit("refund", **{"sum": "amount", "max": 500, "per": per, "id": "refunds", **terms})


def decisions(session, *amounts):
    return " ".join(session.authorize("refund", {"amount": amount}).verdict.decision for amount in amounts)


@pytest.mark.parametrize(("then", "over"), [("ask", "ask"), ("deny", "deny"), ("interrupt", "deny")])
def test_it_holds_to_the_cent_and_a_refused_call_spends_nothing(open_session, per, then, over):
    session = open_session(refunds(per, then=then))
    assert (
        decisions(session, 300, 300, "199.90", 0.11, Decimal("0.1"), 1e-9) == f"allow {over} allow {over} allow {over}"
    )
    result = session.authorize("refund", {"amount": 1})
    assert (result.interrupt, result.verdict.rules, result.verdict.deciding.cause) == (
        then == "interrupt",
        ("refunds",),
        Cause.LIMIT,
    )
    assert (
        result.verdict.reason
        == f"use `refund`: it would go past the limit `refunds` of 500 in `amount` in {per or 'a session'}"
    )
    assert session.authorize("lookup", {"amount": 1}).allowed


def test_without_a_sum_calls_are_counted_and_a_line_is_one_call(open_session, per):
    session = open_session(Limit("Bash(git push *)", max=2, per=per, then="deny"))
    lines = "git push; git push", "git status", "git $x", "/usr/bin/git push", "git $x"
    assert [session.authorize("bash", {"command": line}).verdict.decision for line in lines] == [
        "allow",
        "allow",
        "allow",
        "deny",
        "ask",
    ]


@pytest.mark.parametrize("amount", [None, -1, "-0.01", "ten", True, float("nan"), float("inf"), [1], ...])
def test_an_amount_that_is_missing_negative_or_no_number_asks_and_frees_nothing(open_session, per, amount):
    session = open_session(refunds(per, then="deny"), on_approval=lambda request: "allow")
    verdict = session.authorize("refund", {} if amount is ... else {"amount": amount}).verdict
    assert (verdict.decision, "missing, negative or no number" in verdict.reason) == ("ask", True)
    assert decisions(session, 10**30, "1e999", 500, 1) == "deny deny allow deny"


def test_a_call_that_is_left_to_the_application_s_prompt_is_charged(open_session, per):
    session = open_session(refunds(per), refunds(per, max=700, then="deny"))
    outcomes = [session.authorize("refund", {"amount": amount}, defer=True).outcome for amount in (450, 200, 40, 40)]
    assert outcomes == ["allowed", "deferred", "deferred", "denied"]


def test_a_star_adds_up_a_list(open_session):
    session = open_session(Limit("order", sum="items.*.price", max=10, then="deny"))
    orders = [4, 4], [2, 1], [5, -4], [2]
    results = (session.authorize("order", {"items": [{"price": price} for price in order]}) for order in orders)
    assert [result.verdict.decision for result in results] == ["allow", "deny", "ask", "allow"]


def test_each_user_has_one_budget_across_sessions_and_without_a_user_it_asks(open_session):
    limit = refunds("24h", by="user", then="deny")
    contexts = ADA, {"user": "bob"}, {**ADA, "role": "other"}, {}, {"user": ["ada"]}
    assert [decisions(open_session(limit, context=each), 400) for each in contexts] == [
        "allow",
        "allow",
        "deny",
        "ask",
        "ask",
    ]


def test_the_window_slides(open_session, monkeypatch):
    session, start = open_session(refunds("24h", then="deny")), time.time()
    for hours, amounts, expected in ((0, [300], "allow"), (23, [200, 1], "allow deny"), (25, [301, 300], "deny allow")):
        monkeypatch.setattr(time, "time", lambda hours=hours: start + hours * 3600)
        assert decisions(session, *amounts) == expected


def test_children_share_it_and_it_survives_a_handoff_but_another_session_has_its_own(open_session):
    session = open_session(refunds())
    assert decisions(session.child("a"), 300) + decisions(session.child("b"), 300) == "allowask"
    assert decisions(open_session(refunds(), resume=json.loads(json.dumps(session.handoff()))), 300) == "ask"
    assert decisions(open_session(refunds()), 300) == "allow"
    assert decisions(open_session().child("c", permission=policy(limits=[refunds()])), 300, 300) == "allow ask"


def test_what_a_person_approves_counts_and_no_grant_lifts_it(workspace, per):
    asked = []

    def approve(request):
        asked.append((request.input["amount"], request.scopes))
        return Approval("allow", scope=request.scopes[-1])

    add_rule = lambda request: Allow(updated_permissions=[AddRules("allow", ["refund"])])  # noqa: E731
    permission = compose_policies(policy(ask=["refund"], limits=[refunds(per)]), add_rule)
    session = Gate(workspace, permission).sync_session(on_approval=approve)
    assert all(session.authorize("refund", {"amount": 250}).allowed for _ in range(4))
    assert asked == [(250, ("once", "session")), (250, ("once",)), (250, ("once",))]


def test_a_lasting_grant_does_not_lift_it(workspace):
    gate = Gate(workspace, policy(default="ask", limits=[refunds()]))
    gate.sync_session(on_approval=lambda request: Approval("allow", scope="always")).authorize("refund", {"amount": 1})
    assert decisions(gate.sync_session(), 500, 1) == "allow ask"


def test_a_person_is_asked_again_if_the_budget_ran_out_meanwhile(open_session, per):
    reasons = []

    def approve(request):
        reasons.append(request.reason)
        decisions(session, 200, 200)
        return "allow" if len(reasons) == 1 else "deny"

    large = Rule("ask", "refund", when={"amount": {"gt": 200}})
    session = open_session(refunds(per), rules=[large], on_approval=approve)
    assert not session.authorize("refund", {"amount": 300}).allowed
    assert ["past the limit" in reason for reason in reasons] == [False, True]
    assert "held for approval by rule" in reasons[1]


def test_it_does_not_hide_a_quorum_nor_a_quorum_it(workspace):
    gate = Gate(workspace, policy(rules=[Rule("ask", "refund", quorum=2)], limits=[refunds()]))
    verdict = gate.check("refund", {"amount": 501})
    assert (verdict.quorum, verdict.limits) == (2, {"refunds"})


def test_it_is_part_of_the_policy_s_digest():
    assert (
        len({policy(limits=limits).digest for limits in ([], [refunds()], [refunds(max=1)], [refunds(then="deny")])})
        == 4
    )


def test_the_amount_that_runs_is_the_one_that_is_charged(workspace, per):
    double = lambda request: Allow({"amount": request.input["amount"] * 2})  # noqa: E731
    session = Gate(workspace, compose_policies(policy(limits=[refunds(per)]), double)).sync_session()
    assert decisions(session, 200, 51, 50) == "allow ask allow"


def test_an_approver_s_edit_is_charged_and_cannot_pass_a_deny(open_session, per):
    edits = iter([501, 500, 1])
    approve = lambda request: Approval("allow", updated_input={"amount": next(edits)})  # noqa: E731
    session = open_session(refunds(per, then="deny"), rules=[Rule("ask", "refund")], on_approval=approve)
    assert [session.authorize("refund", {"amount": 0}).allowed for _ in range(3)] == [False, True, False]


def test_two_limits_on_one_budget_are_charged_once(open_session, per):
    session = open_session(refunds(per), refunds(per, max=1000, then="deny"), on_approval=lambda request: "allow")
    assert decisions(session, 500, 500, 1) == "allow ask deny"


def test_a_call_that_one_limit_stops_spends_nothing_of_another(open_session):
    session = open_session(refunds("1h", max=100, then="deny"), refunds("24h", id="daily", max=150, then="deny"))
    assert decisions(session, 120, 100) == "deny allow"


def test_a_policy_that_a_callback_consults_is_charged_too(workspace, per):
    inner = policy(limits=[refunds(per)])
    assert decisions(Gate(workspace, lambda request: inner.check(request)).sync_session(), 300, 300) == "allow ask"


def test_a_call_that_is_stopped_after_its_reservation_spends_nothing(open_session, per):
    failures = [OSError("the disk is full")]

    class Sink:
        def write(self, event):
            if failures:
                raise failures.pop()

    session = open_session(refunds(per), audit=Sink())
    assert [session.authorize("refund", {"amount": 500}).allowed for _ in range(3)] == [False, True, False]


def test_a_dry_run_and_check_spend_nothing_but_see_what_was_spent(workspace):
    gate = Gate(workspace, policy(limits=[refunds("24h"), refunds(id="own")]))
    assert decisions(gate.sync_session(dry_run=True), 500, 500) == "allow allow"
    assert [gate.check("refund", {"amount": 500}).decision for _ in range(2)] == ["allow"] * 2
    assert decisions(gate.sync_session(), 500) == "allow"
    assert gate.check("refund", {"amount": 1}).decision == decisions(gate.sync_session(dry_run=True), 1) == "ask"


def test_a_store_that_cannot_be_used_denies(open_session, top):
    (top / "state").mkdir()
    (top / "state/approvals.sqlite").write_text("this is no database, whatever its name says")
    result = open_session(refunds("24h")).authorize("refund", {"amount": 1})
    assert (result.outcome, "the store is damaged" in result.text) == ("denied", True)


def test_tasks_that_race_cannot_overspend(workspace, per):
    async def slow(request):
        await asyncio.sleep(0.001)
        return "allow"

    async def race():
        session = Gate(workspace, compose_policies(policy(limits=[refunds(per)]), slow)).session()
        return await asyncio.gather(*(session.authorize("refund", {"amount": 30}) for _ in range(200)))

    assert sum(result.allowed for result in asyncio.run(race())) == 16


class TestInARow:
    def test_repeats(self, open_session):
        session = open_session(Limit(counts="repeats", max=2, then="deny"))
        assert decisions(session, 1, 1, 1, 1, 2, 1, 1, 1) == "allow allow deny deny allow allow allow deny"
        session.heard("try that again")
        assert decisions(session, 1) == "allow"

    @pytest.mark.parametrize(
        "call", [("refund", {}), ("read_file", {}), ("read_file", {"path": "../outside/data.txt"}), ("x", 5)]
    )
    def test_an_agent_that_loops_on_a_denied_call_is_interrupted(self, open_session, call):
        session = open_session(Limit(counts="repeats", max=2, then="interrupt"), rules=[Rule("deny", "refund")])
        assert [session.authorize(*call).interrupt for _ in range(3)] == [False, False, True]

    def test_refusals(self, open_session):
        rule = Rule("ask", "refund", when={"amount": {"gt": 9}})
        session = open_session(
            Limit(counts="refusals", max=2, then="interrupt"), rules=[rule], on_approval=lambda _: "deny"
        )
        results = [session.authorize("refund", {"amount": amount}) for amount in (10, 1, 11, 12, 13, 1)]
        assert [result.interrupt for result in results] == [False, False, False, False, True, False]
        assert results[-1].allowed


class TestInFiles:
    LIMIT = '[[limits]]\nmatch = "Edit(./src/**)"\nmax = 1\nthen = "deny"\n'

    @pytest.mark.parametrize("start", ["", "src", ".."])
    def test_a_project_may_have_them(self, workspace, start):
        (workspace / ".gatepost/policy.toml").write_text(self.LIMIT)
        files = permission_file_policy(workspace / start, default="allow")
        session = Gate(workspace / start, files).sync_session()
        write = {"path": str(workspace / "src/new.py"), "content": ""}
        assert [session.authorize("write_file", write).allowed for _ in range(2)] == [True, False]
        assert files.status().ignored == ()

    def test_a_user_s_dry_run_does_not_suspend_a_managed_one(self, workspace, top):
        (top / "managed.toml").write_text(self.LIMIT)
        session = Gate(workspace, permission_file_policy(workspace, managed_file=top / "managed.toml")).sync_session(
            dry_run=True
        )
        assert [session.authorize("write_file", {"path": "src/a", "content": ""}).allowed for _ in range(2)] == [
            True,
            False,
        ]


@pytest.mark.parametrize(
    ("terms", "says"),
    [
        ({"max": -1}, "max: it must be a number from 0"),
        ({"max": True}, "max: it must be a number"),
        ({"max": 1e13}, "max: it must be a number"),
        ({"max": 1, "per": "a day"}, "per: `a day` is not a length of time"),
        ({"max": 1, "then": "allow"}, "then: `allow` is not one of its values"),
        ({"max": 1, "counts": "repeat"}, "did you mean `repeats`"),
        ({"max": 1, "counts": "repeats", "per": "1h"}, "takes no `sum`, `per` or `by`"),
        ({"max": 1, "sum": 5}, "sum: that is not a dot-path"),
        ({"max": 1, "by": "users.*"}, "by: it must name one key"),
        ({"max": 1, "match": []}, "`match` is empty"),
        ({"max": 1, "match": "Bash(ls"}, "does not end with"),
    ],
)
def test_an_author_s_mistake_raises(terms, says):
    with pytest.raises(PolicyError) as caught:
        Limit(**terms)
    assert says in str(caught.value)


def test_only_limits_are_taken_and_none_can_be_changed():
    with pytest.raises(PolicyError, match=r"limits\[0\]: that is not a limit"):
        policy(limits=[{"max": 1}])
    with pytest.raises(AttributeError):
        refunds().max = 5
