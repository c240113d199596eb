"""`tool`, `when` and `where`."""

import asyncio

import pytest

from gatepost import Gate, PolicyError, Rule, Tool, UsageError, policy

ABSENT = ...  # JSON has no such value


def as_allow_and_deny(workspace, condition, value):
    input = {"a": {} if value is ABSENT else {"b": value}}
    allowing = policy(rules=[Rule("allow", tool="t", when={"a.b": condition})], default="ask")
    denying = policy(rules=[Rule("deny", tool="t", when={"a.b": condition})])
    return " ".join(Gate(workspace, each).check("t", input).decision for each in (allowing, denying))


HOLDS, FAILS, DOUBT, CASE = "allow deny", "ask allow", "ask ask", "ask deny"


@pytest.mark.parametrize(
    ("condition", "value", "decisions"),
    [
        ({"equals": "x"}, "x", HOLDS),
        ({"equals": "x"}, "y", FAILS),
        ({"equals": "x"}, "X", CASE),
        ({"equals": "x"}, ABSENT, FAILS),
        ({"equals": "x"}, ["x"], DOUBT),
        ({"equals": "x"}, None, DOUBT),
        ({"equals": 1}, 1.0, HOLDS),
        ({"equals": 1}, True, DOUBT),
        ({"equals": 1}, "1", DOUBT),
        ({"equals": True}, False, FAILS),
        ({"equals": None}, None, HOLDS),
        ({"equals": [1, {"k": "v"}]}, [1, {"k": "v"}], HOLDS),
        ({"equals": [1]}, [True], DOUBT),
        ({"equals": [1]}, [1, 2], FAILS),
        ({"equals": {"k": 1}}, {"j": 1}, FAILS),
        ({"in": ["x", "y"]}, "y", HOLDS),
        ({"in": ["x", 1]}, "z", FAILS),
        ({"in": ["x"]}, 5, DOUBT),
        ({"startsWith": "ab"}, "abc", HOLDS),
        ({"startsWith": "ab"}, "cab", FAILS),
        ({"startsWith": "ab"}, 12, DOUBT),
        ({"contains": "b"}, "abc", HOLDS),
        ({"contains": "b"}, ["a", "b"], HOLDS),
        ({"contains": "b"}, ["abc"], "ask deny"),
        ({"contains": "b"}, {"b": 1}, DOUBT),
        ({"glob": "get_*"}, "get_a/b", HOLDS),
        ({"glob": "get_*"}, "forget_a", FAILS),
        ({"glob": "**/.env"}, ".env", HOLDS),
        ({"regex": "^a+$"}, "aa", HOLDS),
        ({"regex": "b"}, "abc", HOLDS),
        ({"regex": "^a+$"}, "aa\nb", FAILS),
        ({"regex": "^a+$"}, "AA", CASE),
        ({"regex": "(?-i)^a+$"}, "AA", FAILS),
        ({"contains": "a"}, [["a"], "b"], DOUBT),
        ({"regex": "a"}, "\ud800", DOUBT),
        ({"regex": "(a+)+$"}, "a" * 5000 + "b", FAILS),
        ({"not": {"equals": "x"}}, "y", HOLDS),
        ({"not": {"equals": "x"}}, "x", FAILS),
        ({"not": {"equals": "x"}}, "X", CASE),
        ({"not": {"equals": "x"}}, ABSENT, DOUBT),
        ({"not": {"equals": "x"}}, 5, DOUBT),
        ({"not": {"not": {"equals": "x"}}}, "x", HOLDS),
        ({"gt": 200}, 200, FAILS),
        ({"gt": 200}, 200.01, HOLDS),
        ({"ge": 200}, "200.00", HOLDS),
        ({"lt": 0}, "-1", HOLDS),
        ({"lt": 0.1}, "0.1", FAILS),
        ({"le": 0.1}, "0.1", HOLDS),
        ({"le": 200}, "1e3", FAILS),
        ({"le": 200}, "200.0000000000000000000000000000001", FAILS),
        ({"le": 2**53}, 2**53 + 1, FAILS),
        ({"le": 200}, ABSENT, FAILS),
        *(({"le": 200}, value, DOUBT) for value in (True, None, [1], float("nan"), float("-inf"))),
        *(({"le": 200}, text, DOUBT) for text in ("", "nan", "1,000", "1_0", "0x10", "010", "$5", "5\n", "\u0665")),
        ({"gt": 0, "le": 200}, 200, HOLDS),
        ({"gt": 0, "le": 200}, -5, FAILS),
        ({"gt": 0, "le": 200}, 201, FAILS),
        ({"endsWith": "@corp.example"}, "kim@corp.example", HOLDS),
        ({"endsWith": "@corp.example"}, "kim@CORP.example", CASE),
        ({"endsWith": "@corp.example"}, "kim@corp.example.test", FAILS),
        ({"endsWith": "@corp.example"}, ["kim@corp.example"], DOUBT),
        ({"exists": True}, 0, HOLDS),
        ({"exists": True}, None, FAILS),
        ({"exists": True}, ABSENT, FAILS),
        ({"exists": False}, ABSENT, HOLDS),
        ({"exists": False}, "", FAILS),
        ({"not": {"exists": True}}, ABSENT, HOLDS),
        ({"exists": True, "not": {"equals": "x"}}, ABSENT, FAILS),
        ({"length": {"le": 2}}, "ab", HOLDS),
        ({"length": {"le": 2}}, [1, 2, 3], FAILS),
        ({"length": {"le": 2}}, 12, DOUBT),
        ({"every": {"gt": 0}}, [1, 2], HOLDS),
        ({"every": {"gt": 0}}, [1, 0], FAILS),
        ({"every": {"gt": 0}}, [], HOLDS),
        ({"every": {"gt": 0}}, [1, "x"], DOUBT),
        ({"every": {"gt": 0}}, 1, DOUBT),
        ({"every": {"gt": 0}}, ABSENT, FAILS),
        ({"some": {"gt": 0}}, [0, "x", 1], HOLDS),
        ({"some": {"gt": 0}}, [], FAILS),
        ({"some": {"gt": 0}}, [0, "x"], DOUBT),
        ({"some": {"not": {"endsWith": ".example"}}}, ["a.example", "b.test"], HOLDS),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_condition(workspace, condition, value, decisions):
    assert as_allow_and_deny(workspace, condition, value) == decisions


@pytest.mark.parametrize(("a", "decision"), [([{"b": "x"}], "ask"), ("text", "ask"), ({"b": "x"}, "deny")])
def test_a_path_through_the_wrong_type_is_doubt(workspace, a, decision):
    gate = Gate(workspace, policy(rules=[Rule("deny", when={"a.b": {"equals": "x"}})]))
    assert gate.check("t", {"a": a}).decision == decision


@pytest.mark.parametrize(
    ("items", "decisions"),
    [
        ([{"n": 1}, {"n": 2}], HOLDS),
        ([{"n": 1}, {"n": 9}], "ask deny"),
        ([{"n": 0}, {"n": 9}], FAILS),  # each operator holds for one item, but none passes both
        ([{"n": 1}, {}], "ask deny"),
        ([], FAILS),
        ([{"n": 9}, "text"], DOUBT),
        ({"*": {"n": 1}}, DOUBT),
    ],
)
def test_with_a_star_an_allow_needs_every_item_and_a_deny_any(workspace, items, decisions):
    when = {"items.*.n": {"gt": 0, "le": 5}}
    policies = policy(rules=[Rule("allow", when=when)], default="ask"), policy(rules=[Rule("deny", when=when)])
    assert " ".join(Gate(workspace, each).check("t", {"items": items}).decision for each in policies) == decisions


@pytest.mark.parametrize(
    "when",
    [
        {"paths": {"glob": "code/**"}},
        {"paths.*": {"glob": "code/**"}},
        {"paths": {"some": {"glob": "code/**"}}},
        {"paths": {"glob": "code/**", "not": {"glob": "*.md"}}},
    ],
)
def test_a_deny_sees_each_declared_path_of_a_list_as_it_was_given(workspace, when):
    gate = Gate(workspace, policy(rules=[Rule("deny", when=when)]), tools=[Tool(name="t", reads="paths")])
    assert gate.check("t", {"paths": ["notes.txt", "./code/app.py"]}).decision == "deny"
    assert gate.check("t", {"paths": ["notes.txt", "docs/a.md"]}).decision == "allow"


@pytest.mark.parametrize(
    ("command", "decision"), [("git push", "deny"), ("git push -n", "allow"), ("git $x", "ask"), ("ls", "allow")]
)
def test_several_operators_on_a_command(workspace, command, decision):
    rule = Rule("deny", when={"command": {"startsWith": "git push", "not": {"contains": " -n"}}})
    assert Gate(workspace, policy(rules=[rule])).check("bash", {"command": command}).decision == decision


@pytest.mark.parametrize(
    ("sql", "decision"),
    [
        ("SELECT id FROM orders WHERE note = 'drop table x; --' LIMIT 5;", "allow"),
        ("with t as (select 1) select * from t; select 2", "allow"),
        ("SELECT `id`, DATE_FORMAT(day, '%Y') FROM `orders` WHERE id = ?", "allow"),
        ("SELECT total::int FROM orders WHERE id = $1", "allow"),
        ("SELECT TOP 5 [id] FROM [orders]", "allow"),
        ("SELECT 1 -- a comment", "allow"),
        ("SELECT 1; DROP TABLE orders", "deny"),
        ("WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone", "deny"),
        ("SELECT * INTO copied FROM orders", "deny"),
        ("SELECT pg_terminate_backend(1)", "deny"),
        ("EXPLAIN ANALYZE DELETE FROM orders", "deny"),
        ("SELECT 1 # '\n; DROP TABLE orders; -- '", "deny"),
        ("SELECT $$'$$; DROP TABLE orders; -- '", "deny"),
        ("SELECT 1 /*! ; DROP TABLE orders */", "ask"),
        ("SELECT 1 DELETE FROM orders", "ask"),
        ("SELECT 1 DELETE orders", "ask"),
        ("SELECT 1 SHUTDOWN", "ask"),
        ("SELEC 1", "ask"),
        ("SELECT " + "(" * 2000, "ask"),
        (["SELECT 1"], "ask"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_sql_that_only_reads(workspace, sql, decision):
    assert as_allow_and_deny(workspace, {"not": {"sql": "read"}}, sql).split()[1] == decision
    assert (as_allow_and_deny(workspace, {"sql": "read"}, sql) == HOLDS) == (decision == "allow")


def test_a_field_beneath_a_star_is_held_against_the_tool_s_schema(workspace):
    items = {"type": "array", "items": {"properties": {"price": {}}}}
    tools = [Tool(name="t", input_schema={"properties": {"items": items}})]
    with pytest.warns(UserWarning, match="items.*.prise"):
        gate = Gate(workspace, policy(rules=[Rule("deny", "t", when={"items.*.prise": {"gt": 1}})]), tools=tools)
    assert gate.check("t", {"items": [{"price": 2}]}).decision == "ask"


def test_all_keys_must_hold_and_a_list_takes_an_index(workspace):
    gate = Gate(workspace, policy(rules=[Rule("deny", when={"to.1": {"equals": "b"}, "n": {"equals": 1}})]))
    inputs = [{"to": ["a", "b"], "n": 1}, {"to": ["a", "b"], "n": 2}, {"to": ["b"], "n": 1}]
    assert [gate.check("t", input).decision for input in inputs] == ["deny", "allow", "allow"]


@pytest.mark.parametrize(("path", "decision"), [("./docs/../src/a", "allow"), ("src/../notes.txt", "ask")])
@pytest.mark.parametrize(
    "part",
    [
        {"when": {"path": {"startsWith": "src/"}}},
        {"when": {"path": {"glob": "src/**"}}},
        {"where": lambda input: input["path"].startswith("src/")},
    ],
)
def test_declared_paths_are_seen_canonical_and_relative(workspace, part, path, decision):
    gate = Gate(workspace, policy(rules=[Rule("allow", tool="read_file", **part)], default="ask"))
    assert gate.check("read_file", {"path": str(workspace / path)}).decision == decision


@pytest.mark.parametrize(
    "part",
    [{"when": {"command": {"startsWith": "git "}}}, {"where": lambda input: input["command"].startswith("git ")}],
)
@pytest.mark.parametrize(
    ("command", "decision"),
    [
        ("git status && git log", "allow"),
        ("git status; rm x", "ask"),
        ("git log $(make)", "ask"),
        ("git log > ../x", "ask"),
        ("git log; $x", "ask"),
    ],
)
def test_on_a_command_an_allow_must_hold_for_each_run(workspace, part, command, decision):
    gate = Gate(workspace, policy(rules=[Rule("allow", tool="bash", **part)], default="mode"))
    assert gate.check("bash", {"command": command}).decision == decision


@pytest.mark.parametrize(
    ("command", "decision"),
    [("ls; git push", "deny"), ("/bin/git 'push'", "deny"), ("git $x", "ask"), ("$x", "ask"), ("echo $x", "allow")],
)
def test_on_a_command_a_deny_holds_for_any_run(workspace, command, decision):
    gate = Gate(workspace, policy(rules=[Rule("deny", when={"command": {"startsWith": "git push"}})]))
    assert gate.check("bash", {"command": command}).decision == decision


@pytest.mark.parametrize(("command", "decision"), [("git log", "allow"), ("git pu''sh", "ask"), ("git $x", "ask")])
def test_quoting_does_not_slip_past_not(workspace, command, decision):
    rule = Rule("allow", "Bash(git *)", when={"command": {"not": {"contains": "push"}}})
    assert Gate(workspace, policy(rules=[rule], default="ask")).check("bash", {"command": command}).decision == decision


def test_where_is_asked_only_about_calls_that_the_rest_of_the_rule_fits(workspace):
    gate = Gate(workspace, policy(rules=[Rule("deny", tool="pay", where=lambda input: input["amount"] > 100)]))
    calls = [("pay", {"amount": 5}), ("pay", {"amount": 500}), ("other", {})]
    assert [gate.check(*call).decision for call in calls] == ["allow", "deny", "allow"]
    assert "raised KeyError" in gate.check("pay", {}).reason


def test_where_may_be_async(workspace):
    async def large(input):
        return input["amount"] > 100

    gate = Gate(workspace, policy(rules=[Rule("deny", where=large)]))
    assert asyncio.run(gate.acheck("pay", {"amount": 5})).decision == "allow"
    with pytest.raises(UsageError, match=r"predicate .*large.* is async"):
        gate.check("pay", {"amount": 5})


@pytest.mark.parametrize(
    ("glob", "name", "decisions"),
    [
        ("Task*", "TaskList", HOLDS),
        ("Task*", "tasklist", CASE),
        ("a.b", "aXb", FAILS),
        ("mcp__wiki", "mcp__wiki__read", HOLDS),
        ("mcp__wiki", "mcp__wikipedia__read", FAILS),
        ("mcp__wiki__read", "mcp__wiki__read__all", FAILS),
        ("send", "SEND", CASE),
        ("mcp_wiki_*", "mcp__wiki__get", CASE),
        ("mcp_wiki_get", "mcp__wiki__get", CASE),
        ("mcp__wiki", "mcp_wiki_get", CASE),
        ("mcp__wiki", "mcp__wiki_old__get", FAILS),
    ],
)
def test_tool_names(workspace, glob, name, decisions):
    policies = (policy(allow=[glob], default="ask"), policy(deny=[glob]))
    assert " ".join(Gate(workspace, each).check(name, {}).decision for each in policies) == decisions


def test_a_finding_carries_the_rule_s_id_and_the_model_reads_its_description(workspace):
    rule = Rule("deny", "Bash(git push *)", id="no-push", description="Open a pull request instead.")
    verdict = Gate(workspace, policy(rules=[rule])).check("bash", {"command": "true; git push"})
    assert [(f.decision, f.rule, f.source) for f in verdict.findings] == [
        ("allow", None, "gate"),
        ("deny", "no-push", "policy"),
    ]
    assert verdict.reason == "run `git push`: denied by rule `no-push`. Open a pull request instead."


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ({"effect": "permit", "tool": "t"}, "no effect"),
        ({"effect": "deny"}, "says nothing"),
        ({"effect": "deny", "where": True}, "must be a function"),
        ({"effect": "deny", "when": {}}, "must map fields"),
        ({"effect": "deny", "when": {"a": "x"}}, "when.a: a condition is a table of operators"),
        ({"effect": "deny", "when": {"a": {}}}, "a table of operators"),
        ({"effect": "deny", "when": {"a": {"gt": "many"}}}, "`gt` takes a number"),
        ({"effect": "deny", "when": {"a": {"le": True}}}, "`le` takes a number"),
        ({"effect": "deny", "when": {"a": {"lt": float("nan")}}}, "`lt` takes a number"),
        ({"effect": "deny", "when": {"a": {"exists": "yes"}}}, "takes true or false"),
        ({"effect": "deny", "when": {"a": {"length": 3}}}, "a table of operators"),
        ({"effect": "deny", "when": {"a": {"sameAs": "users.*"}}}, "a key of the context"),
        ({"effect": "deny", "context": {"role": "intern"}}, "context.role: a condition is a table"),
        ({"effect": "deny", "when": {"a": {"starts_with": "x"}}}, "did you mean `startsWith`"),
        ({"effect": "deny", "when": {"a": {"b": {"equals": 1}}}}, '"a.b"'),
        ({"effect": "deny", "when": {"a": {"regex": "(?=x)"}}}, "regex is not valid"),
        ({"effect": "deny", "when": {"a": {"in": "abc"}}}, "takes a list"),
        ({"effect": "deny", "when": {"a": {"glob": 1}}}, "takes a string"),
        ({"effect": "deny", "when": {"a..b": {"glob": "x"}}}, "not a dot-path"),
        ({"effect": "deny", "tool": "Bash(ls)"}, "not a tool's name"),
    ],
)
def test_an_author_s_mistake_raises(arguments, says):
    with pytest.raises(PolicyError) as caught:
        Rule(**arguments)
    assert says in str(caught.value)


def test_a_rule_cannot_be_changed():
    with pytest.raises(AttributeError):
        Rule("deny", "bash").effect = "allow"
