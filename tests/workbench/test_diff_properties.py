"""For generated pairs of policies: no grant means no looser call, and each call that is shown really differs."""

import copy
import json
import os
import random
import warnings
from collections import Counter
from itertools import permutations

import pytest

from gatepost import AuthorityError, Gate
from gatepost.engine.authority import Authority
from gatepost.engine.judging import judge
from gatepost.engine.state import ToolCall
from gatepost.hosts.agents import find_host
from gatepost.policies.approvers import Person
from gatepost.policies.documents import Earlier, parse_document
from gatepost.policies.layers import single_file_policy
from gatepost.steps import run_blocking
from gatepost.verdicts import weight
from gatepost.workbench.arbitrary_code import with_all_hosts
from gatepost.workbench.checker import host_of
from gatepost.workbench.diff.comparison import compare
from gatepost.workbench.diff.containment import Containment, parts_of
from gatepost.workbench.diff.trials import Trial
from gatepost.workbench.simulation import SimulatedSession

PAIRS = 20
SEEDS = range(int(os.environ.get("DIFF_SEEDS", "3")))


def commands(text):
    return [f"Bash({pattern})" for pattern in text.split(", ")]


def paths(heads, text):
    return [f"{head}({glob})" for head in heads.split() for glob in text.split()]


# A change swaps a value for another of its family, since only such a pair is near enough for a proof to go wrong.
TOOLS = [
    "pay",
    "pa*",
    "p?y",
    "*",
    "pay_out",
    "look",
    "mcp__wiki",
    "mcp__wiki__get",
    "mcp__wiki__g*",
    "mcp_*",
    "bash",
    "Bash",
]
STRINGS = [
    TOOLS,
    commands("*, git *, git push *, git push, git push --force *, git push ./x, git status, git status*, git * main"),
    commands("sed *, sed -i *, sed -n *, sed -i s/a/b/ notes.txt, cat *, cat .env, cat notes.txt"),
    commands("rm *, rm -rf *, rm -rf build, tool *, tool push *, tool push -f *, sudo *, sudo ls *, A=1 tool *"),
    [*commands("@known, @sandboxed, @destructive, *"), "Delete(@disposable)", "Read", "Edit", "Bash"],
    paths("Read Edit", "** ./src src src/*.py src/app.py *.py ./code ./code/app.py ./* src/?pp.py {src,hr}"),
    paths("Read Edit Delete", ".env .env* ./.env **/.env config ./.git /srv /srv/a ~/**"),
    [f"WebFetch(domain:{host})" for host in ("*", "*.a.org", "x.a.org", "*.x.a.org", "a.org", "*.org")] + ["WebFetch"],
]
CONDITIONS = [
    [{"le": 5}, {"lt": 5}, {"le": 9}, {"gt": 0, "le": 5}, {"ge": 5}, {"equals": 5}, {"in": [5, 9]}, {"in": [5, "ada"]}],
    [
        {"equals": "ada"},
        {"in": ["ada", "bob"]},
        {"startsWith": "a"},
        {"startsWith": "ad"},
        {"endsWith": "a"},
        {"glob": "a*"},
    ],
    [{"from": "user"}, {"from": ["user", "look"]}, {"from": "look"}, {"sameAs": "user"}, {"exists": True}, {"in": []}],
    [{"startsWith": "git"}, {"startsWith": "git push"}, {"equals": "sed -i s/a/b/ notes.txt"}, {"startsWith": "sed"}],
]
CONDITIONS += [[{name: each} for each in family] for name in ("not", "every", "some") for family in CONDITIONS[:3]]
FAMILIES = [
    *STRINGS,
    *CONDITIONS,
    ["allow", "ask", "deny"],
    ["mode", "allow", "ask", "deny"],
    ["plan", "default", "accept-edits", "bypass-permissions"],
    ["readonly", "write", "execute"],
    ["ask", "deny", "interrupt"],
    ["ada", "bob", "group:ops"],
    ["1h", "2h"],
    ["once", "session", "always"],
    [1, 2, 3, 9],
    [True, False],
    ["/srv", "/srv/a", "src"],
]

LINES = """make; ls; git status; git status -s; git push; git push --force; git -C src push origin main
git push ./x; git log push ./x; git odd push --force; /opt/git push; git push $B; git reset --hard; eval $X
cd src && git push; timeout 5 git push; sed -i s/a/b/ notes.txt; sed -n p notes.txt; sed -n p -i notes.txt
cat .env; cat notes.txt; rm notes.txt; rm -rf build; rm -r -f x build; tool push -f; tool x push -f; A=1 tool push
tool src/app.py; tool .env; sudo ls; grep -r x .; cat code/app.py; cat /srv/a/f; cat /srv/src/app.py; echo > /srv/f
cat ~/diary.txt; cat $F; rm -r src; cp -r hr src; curl https://x.a.org; curl https://y.x.a.org; curl https://a.org
curl $U; flock l git push; gatepost outside -- git push"""
FILES = [
    "src/app.py",
    "SRC/APP.PY",
    "docs/src/a.py",
    "code/app.py",
    ".env",
    "docs/.env",
    ".git/config",
    "hr/pay.csv",
    "/srv/f",
]
VALUES = [0, 5, 9, 9.5, "5", "ada", "ADA", "adx", "bob", "zed", None, True, [], [5], [5, 9], ["ada", "zed"]]
NAMES = ["pay", "PAY", "pay_out", "look", "other", "mcp__wiki__get", "mcp_wiki_get", "mcp__wiki__put"]
CALLS = [
    *(("bash", {"command": line}) for row in LINES.splitlines() for line in row.split("; ")),
    *(
        ("Bash", {"command": line})
        for line in ("git push", "make", "git status", "tool push; make", "curl https://a.org") * 3
    ),
    *((tool, {"path": path}) for tool in ("read_file", "delete_file", "look") for path in FILES),
    *(("write_file", {"path": path, "content": ""}) for path in FILES),
    *((tool, {"a": value}) for tool in ("pay", "look") for value in VALUES),
    *((tool, input) for tool in NAMES for input in ({}, {"a": 5}, {"command": "git push", "url": "https://x.a.org"})),
    ("WebFetch", {"url": "https://x.a.org"}),
]


def string(rng):
    return rng.choice(rng.choice(STRINGS))


def rule(rng):
    made = {"effect": rng.choice(["allow", "ask", "deny"])}
    if rng.random() < 0.55:
        made["match"] = [string(rng) for _ in range(rng.choice([1, 1, 2]))]
        made |= {"except": [string(rng)]} if rng.random() < 0.3 else {}
        made |= {"tool": ["bash"]} if rng.random() < 0.1 else {}
    else:
        field = rng.choice(["a", "a", "a", "a.*", "command", "path"])
        made["tool"] = [rng.choice(["pay", "look", "*", "bash"])]
        made["when"] = {field: rng.choice(CONDITIONS[3] if field == "command" else rng.choice(CONDITIONS))}
    made |= {"context": {"user": rng.choice(CONDITIONS[1])}} if rng.random() < 0.15 else {}
    made |= {"after": rng.sample(["look", "other", "WebFetch"], rng.choice([1, 2]))} if rng.random() < 0.15 else {}
    made |= {"id": "named"} if made["effect"] == "ask" else {}
    return made | ({"quorum": 2} if made["effect"] == "ask" and rng.random() < 0.3 else {})


def limit(rng):
    terms = [{}, {"sum": "a"}, {"per": "1h"}, {"by": "user"}, {"counts": "repeats"}, {"counts": "refusals"}]
    return {
        "match": [rng.choice(["pay", "pa*", "*"])],
        "max": rng.choice([1, 2, 9]),
        "then": "ask",
        **rng.choice(terms),
    }


def policy(rng):
    optional = {
        "default": rng.choice(["mode", "allow", "ask", "deny"]),
        "mode": rng.choice(["plan", "default", "accept-edits"]),
        "limits": [limit(rng)],
        "roots": [rng.choice(["/srv", "/srv/a"])],
        "tools": {"look": {"kind": "write", "destructive": False, **rng.choice([{}, {"reads": "path"}])}},
        "approvers": [{"who": ["ada"], "may": [string(rng)], "scopes": ["session"]}],
        "dry_run": False,
        "exceptions": [{"rule": "named", "match": string(rng)}],
        "outside": [rng.choice(STRINGS[1])],
    }
    chosen = {key: value for key, value in optional.items() if rng.random() < (0.6 if key == "default" else 0.2)}
    return {"rules": [rule(rng) for _ in range(rng.randint(1, 3))], **chosen}


def places(value):
    for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
        yield value, key
        yield from places(item) if isinstance(item, dict | list) else ()


def changed(table, rng):
    table = copy.deepcopy(table)
    holder, key = rng.choice(list(places(table)))
    families = [family for family in FAMILIES if json.dumps(holder[key]) in map(json.dumps, family)]
    if families and rng.random() < 0.85:
        holder[key] = rng.choice(rng.choice(families))
    elif rng.random() < 0.5:
        del holder[key]
    elif isinstance(holder, list):
        holder.insert(0, rule(rng) if holder is table["rules"] else string(rng))
    else:
        holder[key] = policy(rng).get(key, holder[key])
    return table


def trials(rng):
    for tool, input in CALLS:
        yield Trial(tool, input)
        same = Earlier(tool=tool, input=input, refused=rng.random() < 0.3)
        steps = [Earlier(heard="ada 5"), Earlier(tool="look", output="bob 9"), Earlier(tool="other"), same, same]
        earlier = tuple(step for step in steps if rng.random() < 0.5)
        mode = rng.choice([None, None, None, "plan", "bypass-permissions"])
        yield Trial(tool, input, rng.choice([{}, {"user": "ada"}, {"user": "bob"}]), earlier, mode, rng.random() < 0.4)


class Judge:
    """A file as a live gate loads it."""

    def __init__(self, path, table, workspace):
        path.write_text(json.dumps(table))
        self.document = parse_document(path.read_bytes(), str(path))
        self.policy, self.workspace, self.gates = single_file_policy(path).current(), workspace, {}

    def __call__(self, trial, people=(("ada", "once"), ("ada", "always"), ("bob", "once"))):
        """The decision, how strict it is, which of these people may not approve it, and where it runs."""
        past = SimulatedSession()
        past.simulate(trial.earlier, lambda tool, input: self.judge(tool, input, trial, past))
        judgement = self.judge(trial.tool, trial.input, trial, past)
        refused = {each for each in people if not self.may_approve(judgement, *each)}
        return (
            judgement.verdict.decision,
            (*weight(judgement.verdict.deciding), judgement.interrupt),
            refused,
            judgement.verdict.runs,
        )

    def judge(self, tool, input, trial, past):
        host = host_of(tool)
        if (key := (host, trial.mode)) not in self.gates:
            with warnings.catch_warnings(action="ignore"):
                self.gates[key] = Gate(
                    self.workspace, self.policy, mode=trial.mode, tools=find_host(host).tools if host else ()
                )
        session = {"context": trial.context, "history": past.history, "fetch_spending": past.budgets.spent}
        session |= {"sandboxed": trial.sandboxed, "host_sandbox": trial.sandboxed and bool(host)}
        return self.gates[key].judge(ToolCall(tool, dict(input)), **session)

    def in_dry_run(self, trial):
        state = self.judge(trial.tool, trial.input, trial, SimulatedSession()).state.in_dry_run()
        return run_blocking(judge(ToolCall(trial.tool, dict(trial.input)), state)).verdict.decision

    def may_approve(self, judgement, name, scope):
        asks = [ask.action for ask in judgement.verdict.asks]
        try:
            Authority(self.policy).check_answer(Person(name, ("ops",) * ("ops" in name)), asks, judgement.call, scope)
        except AuthorityError:
            return False
        return True


def check_shown(difference, stricter, looser, shown):
    was, now = stricter(difference.call), looser(difference.call)
    if difference.key == "dry_run":
        assert [was[0], looser.in_dry_run(difference.call)] == shown
        assert shown[0] != shown[1]
        return
    assert [was[0], now[0]] == shown
    if difference.key.startswith("outside"):
        assert (was[3], now[3]) == ("confined", "outside")
    elif difference.key.startswith("approvers") and was[1] <= now[1]:
        people = [
            (name, scope) for name in ("ada", "bob", "one of ops", "zed") for scope in ("once", "session", "always")
        ]
        assert stricter(difference.call, people)[2] - looser(difference.call, people)[2]
    else:
        assert now[1] < was[1]


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_pairs(top, workspace, seed):
    rng, counts = random.Random(seed), Counter()
    while counts["pairs"] < PAIRS:
        first = policy(rng)
        second = changed(changed(first, rng), rng) if rng.random() < 0.2 else changed(first, rng)
        try:
            old, new = (Judge(top / f"{at}.json", table, workspace) for at, table in enumerate((first, second)))
        except ValueError:  # The change made the file invalid.
            continue
        if first == second:
            continue
        counts["pairs"] += 1
        result = compare(old.document, new.document, str(workspace))
        directions = ((result.grants, old, new, 1), (result.restrictions, new, old, -1))
        pair = f"\n{json.dumps(first)}\n{json.dumps(second)}"
        for found, before, after, order in directions:
            for each in found:
                counts["shown" if each.call else "undecided"] += 1
                if each.call:
                    check_shown(each, before, after, [each.old.decision, each.new.decision][::order])
        if proved := [(before, after) for found, before, after, _ in directions if not found]:
            counts["proved"] += len(proved)
            for trial in trials(rng):
                verdicts = {old: old(trial), new: new(trial)}
                counts["stricter calls"] += verdicts[old][1] != verdicts[new][1]
                for before, after in proved:
                    was, now = verdicts[before], verdicts[after]
                    assert now[1] >= was[1] or (was[3], now[3]) == ("outside", "confined"), f"{trial}{pair}"
                    is_let_out = (was[3], now[3], now[0]) == ("confined", "outside", "allow")
                    assert not is_let_out, f"{trial}{pair}"
                    same_asks = first.get("approvers") != second.get("approvers") and was[0] == now[0] == "ask"
                    assert not same_asks or first["rules"] != second.get("rules") or was[2] <= now[2], f"{trial}{pair}"
    print(dict(counts))
    assert min(counts["proved"], counts["shown"], counts["stricter calls"]) > 0


ALL_STRINGS = list(dict.fromkeys(text for family in STRINGS for text in family))
ALL_CONDITIONS = [condition for family in CONDITIONS for condition in family]
ON_ACTIONS = [Trial(tool, input) for tool, input in CALLS if "a" not in input and tool != "Bash"]
HEARD = (Earlier(heard="ada 5"), Earlier(tool="look", output="bob 9"))
ON_VALUES = [Trial("pay", input, {"user": "ada"}, HEARD) for input in ({}, *({"a": value} for value in VALUES))]
SHAPES = {
    "match": ([{"match": text} for text in ALL_STRINGS], ON_ACTIONS),
    "except": ([{"match": "*", "except": text} for text in ALL_STRINGS], ON_ACTIONS),
    "when": ([{"tool": "pay", "when": {"a": condition}} for condition in ALL_CONDITIONS], ON_VALUES),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("effect", "default"), [("allow", "deny"), ("deny", "allow")])
def test_every_proof_between_two_rules_holds(top, workspace, shape, effect, default):
    """Random pairs seldom meet the few that a proof is wrong about, so this tries them all."""
    entries, calls = SHAPES[shape]
    parts, fits = [], []
    for at, entry in enumerate(entries):
        file = Judge(top / f"{at}.json", {"default": default, "rules": [{"effect": effect, **entry}]}, workspace)
        parts += parts_of(file.document.rules[0], "")
        fits.append([file(call, ())[1][0] * (-1 if effect == "allow" else 1) for call in calls])
    containment = Containment(with_all_hosts(Gate(workspace).state()))
    proved = [(a, b) for a, b in permutations(range(len(parts)), 2) if containment.covers(parts[a], parts[b])]
    wrong = [
        f"{entries[wide]} does not cover {entries[narrow]}: {call.tool} {call.input}"
        for wide, narrow in proved
        for call, outer, inner in zip(calls, fits[wide], fits[narrow], strict=True)
        if outer < inner
    ]
    assert len(proved) > 50
    assert not wrong, "\n".join(wrong)
