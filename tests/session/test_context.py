"""The context: what the application says about a run."""

import asyncio
import json
import subprocess
import sys

import pytest

from gatepost import Gate, Rule, UsageError, policy
from gatepost.cli import main

ADA = {"user": "ada", "role": "support", "team": {"groups": ["eu", "vip"]}}
OWN = Rule("allow", tool="orders", when={"customer": {"sameAs": "user"}})


def decisions(workspace, given, input=None, **parts):
    policies = policy(rules=[Rule("allow", **parts)], default="ask"), policy(rules=[Rule("deny", **parts)])
    return " ".join(Gate(workspace, each).check("t", input or {}, context=given).decision for each in policies)


@pytest.mark.parametrize(
    ("conditions", "context", "expected"),
    [
        ({"role": {"in": ["support", "finance"]}}, ADA, "allow deny"),
        ({"role": {"equals": "finance"}}, ADA, "ask allow"),
        ({"role": {"equals": "Support"}}, ADA, "ask deny"),
        ({"role": {"equals": "support"}, "user": {"equals": "bob"}}, ADA, "ask allow"),
        ({"team.groups": {"contains": "vip"}}, ADA, "allow deny"),
        ({"team.groups.*": {"equals": "vip"}}, ADA, "ask deny"),
        ({"role": {"equals": "support"}}, None, "ask allow"),
        ({"role": {"not": {"equals": "admin"}}}, None, "ask ask"),
        ({"role": {"equals": "support"}}, {"role": 7}, "ask ask"),
    ],
)
def test_a_rule_s_conditions_on_it(workspace, conditions, context, expected):
    assert decisions(workspace, context, context=conditions) == expected


@pytest.mark.parametrize(
    ("customer", "context", "expected"),
    [
        ("ada", ADA, "allow deny"),
        ("ADA", ADA, "ask deny"),
        ("bob", ADA, "ask allow"),
        (["ada"], ADA, "ask ask"),
        ("ada", {}, "ask ask"),
        (None, {"user": None}, "ask ask"),
        ("", {"user": ""}, "ask ask"),
    ],
)
def test_same_as(workspace, customer, context, expected):
    assert decisions(workspace, context, {"customer": customer}, when={"customer": {"sameAs": "user"}}) == expected


def test_the_input_cannot_stand_in_for_it(workspace):
    gate = Gate(workspace, policy(rules=[Rule("allow", context={"role": {"equals": "admin"}})], default="deny"))
    assert gate.check("t", {"role": "admin", "context": {"role": "admin"}}).decision == "deny"
    assert asyncio.run(gate.acheck("t", {}, context={"role": "admin"})).decision == "allow"


def test_children_callbacks_approvers_events_and_a_resumed_session_all_have_it(bench):
    given, seen = dict(ADA), []

    def meddle(request):
        seen.append(dict(request.context))
        request.context["user"] = "bob"
        return "allow" if hasattr(request, "verdict") else "ask"

    session = bench.open(policy(rules=[OWN], default="deny"), context=given, on_approval=meddle)
    given["user"] = session.context["user"] = "bob"
    child = session.child("inner", permission=meddle)
    assert [bench.do(child, "authorize", "orders", {"customer": who}).allowed for who in ("ada", "bob")] == [
        True,
        False,
    ]
    assert seen == [ADA] * 3
    assert [event["context"] for event in bench.events] == [ADA] * 2
    saved = json.loads(json.dumps(bench.do(session, "handoff")))
    assert bench.open(resume=saved).context == ADA
    assert bench.open(resume=saved, context={"user": "bob"}).context == {"user": "bob"}


def test_an_event_masks_its_secrets_and_leaves_out_an_empty_one(bench):
    for context in ({"user": "ada", "api_key": "hunter2hunter2"}, {}):
        bench.do(bench.open(context=context), "authorize", "t", {})
    assert bench.events[0]["context"] == {"user": "ada", "api_key": "__REDACTED__"}
    assert "context" not in bench.events[1]


@pytest.mark.parametrize("context", ["ada", ["ada"], {1: "a"}, {"user": object()}, {"user": "\ud800"}])
def test_one_that_is_not_json_is_the_caller_s_mistake(workspace, context):
    for use in (lambda gate: gate.sync_session(context=context), lambda gate: gate.check("t", {}, context=context)):
        with pytest.raises(UsageError, match="the context must map names"):
            use(Gate(workspace))


POLICY = """
default = "deny"
rules = [{ effect = "allow", match = "Bash(echo *)", context = { user = { equals = "a b" }, level = { ge = 2 } } }]
tests = [
  { command = "echo hi", context = { user = "a b", level = 2 }, expect = "allow" },
  { command = "echo hi", expect = "deny" },
]
"""
OPTIONS = ["--context", "user=a b", "--context", '{"level": 2}']


@pytest.fixture
def user_policy(top, workspace, monkeypatch):
    (top / "state").mkdir()
    (top / "state/policy.toml").write_text(POLICY)
    monkeypatch.chdir(workspace)
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    monkeypatch.delenv("CLAUDE_PROJECT_DIR", raising=False)


@pytest.mark.usefixtures("user_policy")
class TestOnTheCommandLine:
    def test_check_test_run_and_replay(self, top, capsys):
        assert [main(["check", *options, "echo hi"]) for options in (OPTIONS, OPTIONS[:2])] == [0, 1]
        assert main(["test"]) == 0
        run = [sys.executable, "-m", "gatepost", "run"]
        assert [subprocess.run([*run, *own, "echo hi"], check=False).returncode for own in (OPTIONS, [])] == [0, 126]
        capsys.readouterr()
        main(["replay", "--json", "--policy", str(top / "state/policy.toml")])
        assert json.loads(capsys.readouterr().out)["after"] == {"allow": 1, "ask": 0, "deny": 1}

    @pytest.mark.parametrize("text", ["ada", "=ada", '{"user": '])
    @pytest.mark.parametrize("command", [["check", "ls"], ["install", "claude-code"]])
    def test_a_mistake_is_named(self, command, text, capsys):
        assert main([*command, "--context", text]) == 2
        assert "--context: " in capsys.readouterr().err

    def test_install_hands_it_to_the_hook(self, top, workspace):
        def decision(*options):
            assert main(["install", "claude-code", *options]) == 0
            settings = json.loads((top / "home/.claude/settings.json").read_text())
            command = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
            event = {"tool_name": "Bash", "tool_input": {"command": "echo hi"}, "cwd": str(workspace)}
            done = subprocess.run(
                command, shell=True, input=json.dumps(event).encode(), capture_output=True, check=True
            )
            return json.loads(done.stdout)["hookSpecificOutput"]["permissionDecision"]

        assert [decision(*OPTIONS), decision(), decision("--context", "level=2")] == ["allow", "allow", "deny"]


@pytest.mark.parametrize(
    "line", ["run --context role=admin ls", "mcp --context=role=admin -- srv", "hook codex --con x=1"]
)
def test_an_agent_cannot_give_itself_one(workspace, line):
    verdict = Gate(workspace, policy(allow=["*"])).check("bash", {"command": f"gatepost {line}"})
    assert (verdict.decision, verdict.deciding.source) == ("deny", "safety")
