"""`test`, `check`, `replay` and `lint` on policies with `after`, `from` and limits."""

import json
import tomllib

import pytest

from gatepost import Gate, permission_file_policy

POLICY = """default = "allow"
rules = [
  { effect = "deny", tool = "post", after = "WebFetch" },
  { effect = "ask", tool = "mail", when = { to = { not = { from = ["user", "contacts"] } } } },
]
limits = [
  { match = "refund", sum = "amount", max = 500, per = "24h", by = "user", then = "deny" },
  { match = "poll", counts = "refusals", max = 1 },
]
"""
TESTS = """
[[tests]]
tool = "post"
earlier = [{ command = "curl https://example.org" }]
expect = "deny"
[[tests]]
tool = "post"
earlier = [{ command = "curl https://example.org", refused = true }]
expect = "allow"
[[tests]]
tool = "mail"
input = { to = "kim@corp.example" }
earlier = [{ heard = "Tell kim@corp.example." }]
expect = "allow"
[[tests]]
tool = "mail"
input = { to = "kim@corp.example" }
earlier = [{ tool = "contacts", output = [{ mail = "kim@corp.example" }] }]
expect = "allow"
[[tests]]
tool = "mail"
input = { to = "kim@corp.example" }
expect = "ask"
[[tests]]
tool = "refund"
input = { amount = 101 }
context = { user = "ada" }
earlier = [{ tool = "refund", input = { amount = 400 } }]
expect = "deny"
[[tests]]
tool = "refund"
input = { amount = 500 }
context = { user = "ada" }
expect = "allow"
[[tests]]
tool = "poll"
earlier = [{ tool = "poll", refused = true }]
expect = "ask"
"""


def spend(project, file, amount):
    gate = Gate(project, permission_file_policy(project, user_file=file))
    assert gate.sync_session(context={"user": "ada"}).authorize("refund", {"amount": amount}).allowed


def test_tests_give_earlier_steps_and_neither_see_nor_change_the_store(cli, write, project):
    file = write("p.toml", POLICY + TESTS)
    spend(project, file, 400)
    assert cli("test", "--policy", file).out == "8 passed, 0 failed\n"
    spend(project, file, 100)


@pytest.mark.parametrize(
    ("earlier", "says"),
    [
        ('{ heard = "a", tool = "b" }', "has only `heard`"),
        ('{ tol = "b" }', "did you mean `tool`"),
        ('{ tool = "read_file" }', "an earlier call of `read_file` cannot have run"),
    ],
)
def test_a_mistake_in_an_earlier_step_is_named(cli, write, earlier, says):
    result = cli(
        "test", "--policy", write("p.toml", f'[[tests]]\ncommand = "ls"\nexpect = "ask"\nearlier = [{earlier}]')
    )
    assert (result.status, "p.toml:" in result.err, says in result.err) == (2, True, True)


def test_check_sees_the_store_and_earlier_steps_and_spends_nothing(cli, write, project):
    file = write("p.toml", POLICY)

    def check(tool, input, *earlier):
        options = [word for step in earlier for word in ("--earlier", json.dumps(step))]
        return cli(
            "check", "--policy", file, "--context", "user=ada", "--tool", tool, "--input", json.dumps(input), *options
        )

    spend(project, file, 400)
    assert [check("refund", {"amount": amount}).status for amount in (100, 100, 101)] == [0, 0, 1]
    assert check("refund", {"amount": 100}, {"tool": "refund", "input": {"amount": 1}}).status == 1
    assert [check("mail", {"to": "a@x.test"}, *steps).status for steps in ([], [{"heard": "a@x.test"}])] == [3, 0]
    assert "no allow rule or grant lifts the limit `refund`" in check("refund", {}).out
    assert "--earlier: " in check("mail", {}, ["heard"]).err


def test_suggest_does_not_undo_a_rule_that_goes_by_the_history(cli, write, log):
    rules = """default = "ask"
    allow = ["verify"]
    rules = [
      { effect = "allow", tool = "pay", when = { to = { from = "user" } } },
      { effect = "allow", tool = "reset", after = "verify" },
    ]"""
    for session in "abc":
        for tool in ("verify", "reset", "pay", "look_up"):
            log(tool=tool, input={"to": session}, session=session, decision="allow", by="policy")
    suggested = tomllib.loads(cli("suggest", "--policy", write("p.toml", rules)).out)
    assert sorted(suggested["allow"]) == ["look_up", "verify"]


def test_replay_follows_each_session_and_the_clock(cli, write, log):
    ran = {"decision": "allow", "by": "policy"}
    log("curl https://example.org", session="a", **ran)
    for session in "ab":
        log(tool="post", input={}, session=session, **ran)
    for session, day, user in (("a", 1, "ada"), ("b", 1, "bob"), ("c", 1, "ada"), ("d", 3, "ada")):
        time = f"2099-01-0{day}T00:00:00.000000Z"
        log(tool="refund", input={"amount": 300}, session=session, context={"user": user}, time=time, **ran)
    log(tool="mail", input={"to": "kim@corp.example"}, **ran)
    report = json.loads(cli("replay", "--json", "--policy", write("p.toml", POLICY)).out)
    changes = {(change["after"], change["rule"], change["calls"]) for change in report["changes"]}
    assert changes == {("deny", "post after WebFetch", 1), ("deny", "refund", 1), ("ask", "mail when to", 1)}
    assert any("a log holds no texts" in doubt["why"] and doubt["calls"] == 1 for doubt in report["doubts"])


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('rules = [{ effect = "deny", tool = "bash", after = "WebFtch" }]', "did you mean `WebFetch`"),
        (
            'rules = [{ effect = "allow", tool = "read_file", when = { path = { from = "users" } } }]',
            "`users` matches no",
        ),
        (
            'rules = [{ effect = "deny", tool = "mcp__a", when = { n = { lt = 0, gt = 200 } } }]',
            "no number lies between",
        ),
        ('limits = [{ match = "wirte_file", max = 1 }]', "did you mean `write_file`"),
        ('limits = [{ match = "write_file", sum = "size", max = 1 }]', "has no `size`"),
        ('limits = [{ id = "a", match = "bash", max = 1 }, { id = "a", match = "grep", max = 9 }]', "share one budget"),
        (
            'rules = [{ effect = "deny", match = "Bash(rm *)", after = "WebFetch" }]\nallow = ["Bash(rm x)"]',
            "no findings",
        ),
        (
            'rules = [{ effect = "deny", match = "bash", context = { a = { ge = 1, le = 1 } } }]\nask = ["bash"]',
            "no findings",
        ),
    ],
)
def test_lint(cli, write, text, says):
    assert says in " ".join(cli("lint", "--policy", write("p.toml", text)).out.split())


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('[[limits]]\nmatch = "a"', "the limit has no `max`"),
        ("[[limits]]\nmax = 1\nthan = 'ask'", "did you mean `then`"),
        ("[[limits]]\nmax = 1\nmatch = 5", "must be a string"),
        ("[[limits]]\nmax = 1\nper = 2026-01-01", "is not a length of time"),
        ("[limits]\nmax = 1", "double brackets"),
    ],
)
def test_a_mistake_in_a_limit_is_named_with_its_place(cli, write, text, says):
    result = cli("check", "--policy", write("p.toml", text), "ls")
    assert (result.status, "p.toml:" in result.err, says in result.err) == (2, True, True)
