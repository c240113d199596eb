"""The four laws, as properties of the conditions, the context, `after`, `from` and limits."""

import copy
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatepost import Allow, Approval, Gate, Limit, Rule, compose_policies, policy
from gatepost.session.memory import SessionMemory
from gatepost.verdicts import STRICTNESS

WORDS = ["ada", "bob", "kim@corp.example", "eve@x.test", "SELECT 1", "DROP TABLE t", "5", ""]
values = st.recursive(
    st.sampled_from([*WORDS, 0, 5, 7.5, -1, 300, None, True]), lambda inner: st.lists(inner, max_size=2), max_leaves=3
)
LEAVES = [
    *({name: 5} for name in ("gt", "ge", "lt", "le")),
    {"endsWith": ".example"},
    {"exists": True},
    {"exists": False},
    {"sameAs": "user"},
    {"sql": "read"},
    {"from": "user"},
    {"from": ["user", "lookup"]},
    {"length": {"le": 1}},
]
conditions = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: (
        st.builds(lambda name, own: {name: own}, st.sampled_from(["not", "every", "some"]), inner)
        | st.builds(lambda first, second: first | second, inner, inner)
    ),
    max_leaves=3,
)
tools = st.sampled_from(["pay", "lookup", "fetch"])
parts = st.fixed_dictionaries(
    {"tool": tools | st.just("*")},
    optional={
        "when": st.dictionaries(st.sampled_from(["a", "a.*", "n"]), conditions, min_size=1, max_size=2),
        "context": st.fixed_dictionaries({"user": conditions}),
        "after": st.lists(tools, min_size=1, max_size=2),
    },
)
effects = st.sampled_from(["allow", "ask", "deny"])
rules = st.lists(st.builds(lambda effect, own: Rule(effect, **own), effects, parts), max_size=4)
thens = st.sampled_from(["ask", "deny", "interrupt"])
limits = st.builds(
    Limit,
    tools,
    max=st.sampled_from([0, 1, 10]),
    sum=st.sampled_from([None, "n"]),
    by=st.sampled_from([None, "user"]),
    then=thens,
) | st.builds(Limit, max=st.integers(0, 2), counts=st.sampled_from(["repeats", "refusals"]), then=thens)
calls = st.tuples(tools, st.fixed_dictionaries({}, optional={"a": values, "n": values}))
contexts = st.fixed_dictionaries({}, optional={"user": st.sampled_from(["ada", "bob", 5, None])})
defaults = st.sampled_from(["allow", "ask", "deny"])
pasts = st.lists(calls | st.tuples(st.sampled_from(["heard", "lookup", "fetch"]), st.sampled_from(WORDS)), max_size=4)
quick = settings(max_examples=60)


def strictness(permission, context, past, call):
    """How strictly `call` is judged after `past`, all of whose calls were let through."""
    everything = Rule("ask", "none", after=["pay", "lookup", "fetch"], when={"a": {"from": ["user", "*"]}})
    spends = policy(rules=[everything], limits=getattr(permission, "limits", ()))
    session = Gate("/srv/app", spends).sync_session(context=context, on_approval=lambda request: "allow")
    for name, given_ in past:
        if isinstance(given_, dict):
            session.authorize(name, given_)
        else:
            session.heard(given_) if name == "heard" else session.saw(name, given_)
    verdict = Gate("/srv/app", permission).sync_session(resume=session.handoff()).authorize(*call).verdict
    assert not verdict.deciding.fault, verdict.reason
    return STRICTNESS[verdict.decision]


class TestStrictestWins:
    @quick
    @given(rules, st.lists(limits, max_size=2), defaults, contexts, pasts, calls, st.data())
    def test_order_is_irrelevant(self, rules, limits, default, context, past, call, data):
        shuffled = policy(rules=data.draw(st.permutations(rules)), limits=limits[::-1], default=default)
        original = policy(rules=rules, limits=limits, default=default)
        assert strictness(original, context, past, call) == strictness(shuffled, context, past, call)

    @quick
    @given(rules, parts, limits, defaults, contexts, pasts, calls)
    def test_another_deny_never_loosens(self, rules, extra, limit, default, context, past, call):
        before = strictness(policy(rules=rules, limits=[limit], default=default), context, past, call)
        more = policy(rules=[*rules, Rule("deny", **extra)], limits=[limit], default=default)
        assert strictness(more, context, past, call) >= before

    @quick
    @given(rules, limits, defaults, contexts, pasts, calls)
    def test_a_limit_only_restricts_and_no_allow_lifts_it(self, rules, limit, default, context, past, call):
        past = [step for step in past if limit.then == "ask" or not isinstance(step[1], dict)]
        without, alone = policy(rules=rules, default=default), policy(limits=[limit])
        together = strictness(policy(rules=rules, limits=[limit], default=default), context, past, call)
        assert together == max(strictness(each, context, past, call) for each in (without, alone))


class TestDoubtNeverAllows:
    @given(conditions, values, contexts, st.lists(st.sampled_from(WORDS), max_size=2))
    def test_what_an_allow_lets_through_the_same_deny_stops(self, condition, value, context, said):
        past, call = [("heard", text) for text in said], ("pay", {"a": value})
        allows, denies, denies_the_rest = (
            strictness(policy(rules=[Rule(effect, when={"a": own})], default=default), context, past, call)
            for effect, own, default in (
                ("allow", condition, "ask"),
                ("deny", condition, "allow"),
                ("deny", {"not": condition}, "allow"),
            )
        )
        assert allows > 0 or denies == 2
        assert (allows == 0) == (denies_the_rest == 0)

    @given(
        st.sampled_from(LEAVES[:5] + LEAVES[7:] + [{"every": {"gt": 5}}, {"some": {"gt": 5}}]),
        st.sampled_from([True, False, float("nan")]),
        st.booleans(),
    )
    def test_nan_and_booleans_neither_allow_nor_escape_a_deny(self, leaf, value, negated):
        when = {"a": {"not": leaf} if negated else leaf}
        for permission in (
            policy(rules=[Rule("allow", when=when)], default="ask"),
            policy(rules=[Rule("deny", when=when)]),
        ):
            assert strictness(permission, {"user": "ada"}, [("heard", "true false nan")], ("pay", {"a": value})) == 1

    @quick
    @given(rules, st.lists(limits, max_size=2), defaults, contexts, pasts, calls)
    def test_a_history_that_is_lost_allows_nothing_that_the_whole_one_would_not(
        self, rules, limits, default, context, past, call
    ):
        permission = policy(rules=rules, limits=limits, default=default)
        gate = Gate("/srv/app", permission)
        lost = gate.sync_session(context=context).handoff() | {"history": {"incomplete": ["*"]}}
        if gate.sync_session(resume=lost).authorize(*call).allowed:
            assert strictness(permission, context, past, call) == 0

    @given(st.lists(st.text("ab1@.-_+/", min_size=1, max_size=6), min_size=1, max_size=3), st.data())
    def test_no_part_of_a_word_is_vouched_for(self, words, data):
        words = [f"x{word}x" for word in words]
        word = data.draw(st.sampled_from(words))
        start = data.draw(st.integers(0, len(word)))
        part = word[start : data.draw(st.integers(start, len(word)))]
        permission = policy(rules=[Rule("allow", when={"a": {"from": "user"}})], default="ask")
        found = strictness(permission, {}, [("heard", f"Use {', '.join(words)}.")], ("pay", {"a": part.upper()}))
        assert (found == 0) == (part in words)


class TestFaultsCloseTheGate:
    @quick
    @given(rules, calls, st.sampled_from(["spent", "update"]), st.sampled_from([OSError, ValueError, MemoryError]))
    def test_a_store_or_a_history_that_raises_stops_the_call(self, rules, call, part, error):
        def broken(*arguments):
            raise error("out of order")

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(SessionMemory, part, broken)
            permission = policy(
                rules=[rule for rule in rules if rule.effect == "allow"], limits=[Limit(max=10**6, per="1h")]
            )
            result = Gate("/srv/app", permission).sync_session().authorize(*call)
        assert (result.outcome, "out of order" in result.text) == ("denied", True)


class TestWhatRunsIsWhatWasJudged:
    @quick
    @given(st.lists(st.tuples(values, values), max_size=8), st.booleans())
    def test_the_amounts_that_run_never_add_up_to_more_than_the_limit(self, pairs, by_approver):
        rewritten = iter(second for _, second in pairs)
        limited = policy(limits=[Limit("pay", sum="n", max=12, then="deny")])

        def approve(request):
            return "deny" if request.verdict.limits else Approval("allow", updated_input={"n": next(rewritten)})

        callback = (lambda request: "ask") if by_approver else (lambda request: Allow({"n": next(rewritten)}))
        session = Gate("/srv/app", compose_policies(limited, callback)).sync_session(on_approval=approve)
        results = [session.authorize("pay", {"n": first}) for first, _ in pairs]
        ran = [Fraction(result.input["n"]) for result in results if result.allowed]
        assert sum(ran) <= 12
        assert all(amount >= 0 for amount in ran)

    @quick
    @given(rules, contexts, calls)
    def test_nobody_can_change_the_context_that_calls_are_judged_in(self, rules, context, call):
        def meddler(request):
            request.context["user"] = own["user"] = "mallory"
            return "allow"

        own, permission = copy.deepcopy(context), policy(rules=rules, default="ask")
        verdict = Gate("/srv/app", compose_policies(meddler, permission)).check(*call, context=own)
        assert verdict.decision == Gate("/srv/app", permission).check(*call, context=context).decision
