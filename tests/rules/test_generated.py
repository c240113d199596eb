"""Seeded runs over generated rules, commands and policy files."""

import json
import random
import threading

import pytest

from gatepost import Gate, PolicyError, Rule, policy
from gatepost.policies.documents import parse_document
from gatepost.policies.layers import single_file_policy
from gatepost.rules.ruleset import RuleSet
from gatepost.verdicts import STRICTNESS

PROGRAMS = ["git", "GIT", "/usr/bin/git", "./git", "rm", "docker", "python3.11", "python", "shim", "sudo", "timeout 5"]
WORDS = "push PUSH ./push push/ a/../push rm container git -f -rf --force -C -- --x=push src . main --no-f".split()  # noqa: SIM905
UNKNOWN = ["$x", '"$x"', '"pu$x"', "'git push'", "> out", "; eval $x", "| xargs git"]
WILD = ["*", "*", "pu*", "*sh", "*git push*"]


def some(rng, words, most):
    return rng.choices(words, k=rng.randint(0, most))


def rule_text(rng):
    if rng.random() < 0.1:
        return rng.choice(["bash", "Bash", "BASH", "b*", "Edit", "Read(src)", "Bash(@known)", "mcp__x", "mcp__x__y"])
    program = rng.choice([*PROGRAMS, "g*", "*", "A=1 git"])
    return f"Bash({' '.join([program, *some(rng, WORDS + WILD, 2), *some(rng, ['*'], 1)])})"


def test_the_index_finds_what_trying_every_rule_would(workspace):
    rng = random.Random(1)
    state = Gate(workspace).state()
    lines = [" ".join([rng.choice(PROGRAMS), *some(rng, WORDS + UNKNOWN + PROGRAMS, 3)]) for _ in range(120)]
    calls = [state.analyse("bash", {"command": line}) for line in lines]
    calls += [state.analyse("mcp__x__y", {"command": line}) for line in lines[:20]]
    actions = [(call, action) for call in calls for action in call.actions]
    seen = set()
    for _ in range(120):
        rules = [Rule(rng.choice(list(STRICTNESS)), [rule_text(rng), *some(rng, [rule_text(rng)], 1)]) for _ in "abc"]
        indexed = RuleSet((rule, "policy") for rule in rules)
        for call, action in actions:
            fits = [(rule, rule.restricts(action, call)) for rule in rules if rule.effect != "allow"]
            said = [rule.effect if fit.certain else "ask" for rule, fit in fits if fit]
            wanted = (max(said, key=STRICTNESS.get), any(fit and fit.certain for _, fit in fits)) if said else None
            found = indexed.restriction(action, call, {})
            assert (found and (found[0].decision, found[1])) == wanted, (rules, call.input)
            allowed = any(rule.allows(action, call) for rule in rules if rule.effect == "allow")
            assert bool(indexed.permission(action, call, {})) == allowed, (rules, call.input)
            seen |= {wanted, allowed}
    assert seen == {None, True, False, ("deny", True), ("ask", True), ("ask", False)}


PIECES = [
    *"*?[]{},.!/~\\'\" -=:@$()|^\n\0\1é\ud800İ",
    *("**", "..", "--", "a", "rm", "1..3", "[a-", "z-a]", "[[:x:]]", "domain:", "A=", ":*", "0x", "--no-"),
]
KEYS = """version mode default roots sealed allow deny rules tools commands tests effect match tool when except
id kind reads command url cwd glob regex equals in startsWith contains not path a.0 expect input""".split()  # noqa: SIM905
CALLS = [
    ("bash", {"command": "A=1 rm -rf --no-a src $x; shim a é; curl a.org; grep -r a ."}),
    ("read_file", {"path": "src/app.py"}),
    ("a", {"path": "é", "a": [1, "a"], "url": "http://a", "command": "rm a"}),
]


def text(rng):
    return "".join(some(rng, PIECES, 5))


def odd_rule(rng):
    return rng.choice(["{}", "Bash({})", "Bash(rm {})", "Read({})", "Edit(a/{})", "WebFetch(domain:{})"]).format(
        text(rng)
    )


def value(rng, depth=3):
    kind = rng.randrange(6 if depth else 3)
    if kind < 3:
        return (rng.choice([None, True, 1, 1.5, "deny", "a", "write", []]), text(rng), odd_rule(rng))[kind]
    if kind == 3:
        return [value(rng, depth - 1) for _ in range(rng.randint(1, 2))]
    return {key: value(rng, depth - 1) for key in some(rng, KEYS, 2)}


def odd_policy(rng):
    effect = rng.choice(list(STRICTNESS))
    condition = {rng.choice(["glob", "regex", "equals", "in", "contains", "not"]): value(rng, 1)}
    return rng.choice(
        [
            {effect: [odd_rule(rng)]},
            {"rules": [{"effect": effect, "match": odd_rule(rng), "except": odd_rule(rng)}]},
            {"rules": [{"effect": effect, "when": {rng.choice(["path", "command", "a.0", "a"]): condition}}]},
            {"rules": [{"effect": effect, "tool": "*", rng.choice(KEYS): value(rng)}]},
            {"tools": {"a": {rng.choice(KEYS): value(rng, 1)}}},
            {"roots": [text(rng)]},
            {rng.choice(KEYS): value(rng)},
        ]
    )


@pytest.mark.filterwarnings("ignore:.*is absolute")
def test_an_odd_policy_is_refused_or_works(workspace, top):
    rng = random.Random(2)
    loaded = 0
    for _ in range(1200):
        data = json.dumps(odd_policy(rng)).encode()
        try:
            parse_document(data, "policy.json")
        except PolicyError:
            continue
        (top / "policy.json").write_bytes(data)
        gate, loaded = Gate(workspace, single_file_policy(top / "policy.json")), loaded + 1
        for call in CALLS:
            verdict = gate.check(*call)
            # Only a call shows that a `glob` is held against a path, and so has to be a path glob.
            assert not verdict.deciding.fault or b'{"path": {"glob"' in data or b'"not": {"glob"' in data, (
                data,
                verdict.reason,
            )
    assert loaded > 250


def test_damaged_toml_raises_only_policy_errors():
    rng = random.Random(3)
    whole = b'mode = "plan"\ndeny = ["Read(a)"]\n[tools.a]\nreads = "p"\n'
    whole += b'[[rules]]\neffect = "ask"\nwhen = { a = { in = [1979-05-27] } }\n'
    places = []
    for _ in range(1500):
        at = rng.randrange(len(whole))
        try:
            parse_document(whole[:at] + rng.randbytes(rng.randint(0, 1)) + whole[at + rng.randint(0, 6) :], "p.toml")
        except PolicyError as error:
            places.append(error.place)
    assert len(places) > 500
    assert all(place.startswith("p.toml") for place in places)


def test_threads_that_share_a_gate_get_the_verdicts_that_one_would(workspace):
    rules = {"allow": ["Bash(@known)"], "deny": ["Read(hr/*.csv)", "Bash(git push *)"], "default": "ask"}
    lines = ["cat hr/pay.csv", "git push", "shim git push", "ls", "grep -r a hr", "cat notes.txt"] * 20
    alone, shared = Gate(workspace, policy(**rules)), Gate(workspace, policy(**rules))
    results = []

    def judge(gate):
        return [gate.check("bash", {"command": line}).as_dict() for line in lines]

    threads = [threading.Thread(target=lambda: results.append(judge(shared))) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [judge(alone)] * 6
