"""`import` of Codex's rules, held against `codex execpolicy check`, and of Gemini CLI's policies."""

import json
import random
import shlex
import shutil
import subprocess
import tomllib

import pytest
from support import require

from gatepost import Gate
from gatepost.hosts.agents import host_tools
from gatepost.policies.layers import single_file_policy
from gatepost.verdicts import STRICTNESS

THEIRS = {"allow": "allow", "prompt": "ask", "forbidden": "deny", None: "ask"}
PROGRAMS, WORDS = ["make", "zig", "git"], ["build", "log", "a b", "*", "-x", "it's", "~", "x:"]


@pytest.fixture
def decide(cli, write, project):
    def decide(name, text, *calls):
        result = cli("import", write(name, text))
        assert result.status == 0, result.err
        gate = Gate(project, single_file_policy(write("imported.toml", result.out)), tools=host_tools("gemini"))
        calls = [
            ("run_shell_command", {"command": call}) if isinstance(call, str) else (*call, {})[:2] for call in calls
        ]
        return [gate.check(*call).decision for call in calls]

    return decide


@pytest.mark.parametrize("seed", range(3))
def test_imported_codex_rules_are_never_looser_than_codex_finds_them(decide, project, seed):
    require(shutil.which("codex") and shutil.which("node"), "Codex or Node")
    pick = random.Random(seed)
    patterns = [
        [pick.choice(PROGRAMS), pick.sample(WORDS, 2), pick.choice(WORDS)][: pick.randint(2, 3)] for _ in range(6)
    ]
    decisions = ["allow", "allow", "allow", "allow", "prompt", "forbidden"]
    text = "".join(map("prefix_rule(pattern={!r}, decision={!r})\n".format, patterns, decisions))
    commands = [[program, pick.choice(second), *rest, pick.choice(WORDS)] for program, second, *rest in patterns]
    commands += [[*command[:1], pick.choice(WORDS), *command[2:]] for command in commands]
    ours, theirs = decide("default.rules", text, *map(shlex.join, commands)), []
    for command in commands:
        check = ["codex", "execpolicy", "check", "--rules", project / "default.rules", "--", *command]
        theirs.append(THEIRS[json.loads(subprocess.run(check, capture_output=True).stdout).get("decision")])
    assert [c for c, a, b in zip(commands, ours, theirs, strict=True) if STRICTNESS[a] < STRICTNESS[b]] == []
    assert {"allow", "deny"} <= set(ours)


def test_codex_rules_as_people_save_them(decide):
    text = '\ufeff# mine\r\n\r\nprefix_rule(\r\n  pattern = ["make", "*"],\r\n  match = ["make *"],\r\n)\r\n'
    assert decide("My.RULES", text, "make '*'", "make all") == ["allow", "ask"]


@pytest.mark.parametrize(
    ("name", "text", "status", "said"),
    [
        ("a.rules", 'X = ["rm"]\nprefix_rule(pattern=X, decision="forbidden")', 1, "line 2"),
        ("a.rules", 'prefix_rule(["rm"], "forbidden")', 1, "plain, named arguments"),
        ("a.rules", 'prefix_rule(pattern=["rm"], decision="never")', 1, "its decision"),
        ("a.rules", 'prefix_rule(pattern=["git"])\nhost_executable(name="git", paths=["/x/git"])', 0, "which files"),
        ("a.rules", f"prefix_rule(pattern={[list('abcdefghijk')] * 3})", 0, "limit of 1,000"),
        ("a.rules", 'prefix_rule(pattern=["rm"], decison="forbidden")', 1, "no argument `decison`"),
        ("a.rules", 'prefix_rule(pattern=["rm"], decision="forbidden", decision="allow")', 1, "named arguments"),
        ("a.rules", 'prefix_rule(pattern=["git" # one\n "push"], decision="forbidden")', 2, "a comma is missing"),
        ("a.rules", 'prefix_rule(pattern=["time"], decision="forbidden")', 1, "shell's syntax"),
        ("a.rules", "prefix_rule(", 2, "a.rules:1"),
        ("a.toml", 'allow = ["Bash(ls)"]', 2, "not a Gemini CLI policy"),
        ("a.toml", '[[rule]]\ntoolName="*"\ndecision="allow"\npriority=1', 0, "one tool or server"),
        ("a.toml", '[[rule]]\ntoolName="Bash"\ndecision="allow"\npriority=1', 0, "knows in Gemini CLI"),
        ("a.toml", '[[rule]]\ntoolName="ShellTool"\ndecision="allow"\npriority=1', 0, "knows in Gemini CLI"),
        ("a.toml", '[[rule]]\ntoolName="glob"\ndecision="allow"\npriority=1\nmodes=["yolo"]', 0, "`modes`"),
        ("a.toml", '[[rule]]\ntoolName="glob"\ndecision="deny"\npriority=1\nargsPattern="x"', 1, "`argsPattern`"),
        ("a.toml", '[[rule]]\ntoolName="ShellTool"\ndecision="deny"\npriority=1\ncommandRegex="a$"', 1, "JSON"),
        ("a.toml", '[[rule]]\ndecision="deny"\npriority=1', 1, "`toolName`"),
    ],
)
def test_what_cannot_be_carried_over_is_listed(cli, write, name, text, status, said):
    result = cli("import", write(name, text))
    assert (result.status, said in result.err) == (status, True), result.err
    assert tomllib.loads(result.out).keys() <= {"version"}


def gemini_policy(*rules):
    tables = ({"toolName": "run_shell_command"} | rule for rule in rules)
    return "".join("[[rule]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in table.items()) for table in tables)


def test_a_narrower_gemini_rule_wins_only_by_its_priority(decide):
    text = gemini_policy(
        {"commandPrefix": "make", "decision": "deny", "priority": 50},
        {"commandPrefix": ["make test", "zig"], "decision": "allow", "priority": 60},
        {"commandPrefix": "make low", "decision": "allow", "priority": 40},
        {"commandPrefix": "make maybe", "decision": "ask_user", "priority": 60},
        {"commandPrefix": "make rare", "decision": "ask_user", "priority": 60, "modes": ["yolo"]},
        {"toolName": "ShellTool", "commandPrefix": "make idle", "decision": "ask_user", "priority": 60},
        {"commandRegex": "zig .*--prod", "decision": "deny", "priority": 70},
    )
    wanted = {"make test -j": "allow", "make low": "deny", "make maybe": "ask", "make rare": "deny", "make": "deny"}
    wanted |= {"zig build": "allow", "true && zig build --prod": "deny", "zigzag": "ask", "make idle": "deny"}
    assert dict(zip(wanted, decide("mine.toml", text, *wanted), strict=True)) == wanted


def test_geminis_names_for_mcp_tools_are_carried_over(decide):
    text = gemini_policy(
        {"toolName": "*", "mcpName": "wiki", "decision": "allow", "priority": 1},
        {"toolName": "mcp_my_mail_send", "decision": "deny", "priority": 1},
    )
    tools = [["mcp__wiki__read"], ["mcp__my_mail__send"], ["mcp__my__mail_send"], ["mcp__other__read"]]
    assert decide("mine.toml", text, *tools) == ["allow", "deny", "deny", "ask"]


def test_a_gemini_deny_holds_under_each_name_that_gemini_takes_for_it(decide):
    text = gemini_policy(
        {"toolName": "search_file_content", "decision": "deny", "priority": 1},
        {"toolName": "researcher", "decision": "deny", "priority": 1},
    )
    text += '[[rule]]\nmcpName = "mail"\ndecision = "deny"\npriority = 1\n'
    calls = [["grep_search", {"pattern": "x"}], ["mcp__mail__send"]]
    calls += [["invoke_agent", {"agent_name": name}] for name in ("researcher", "writer")]
    assert decide("mine.toml", text, *calls) == ["deny", "deny", "deny", "allow"]


def test_a_gemini_deny_of_the_whole_shell_holds_for_lines_that_show_no_command(decide):
    assert decide("mine.toml", gemini_policy({"decision": "deny", "priority": 1}), "ls", "$x", "> f") == ["deny"] * 3


def test_geminis_older_spellings_of_keys_do_not_narrow_a_rule(decide):
    rule = {"commandPrefix": "zig", "decision": "allow", "priority": 1, "allow_redirection": True, "deny_message": "No"}
    assert decide("mine.toml", gemini_policy(rule), "zig build") == ["allow"]


def test_a_gemini_priority_that_is_lost_is_listed(cli, write):
    text = gemini_policy(
        {"toolName": "*", "mcpName": "wiki", "decision": "deny", "priority": 1},
        {"toolName": "read", "mcpName": "wiki", "decision": "allow", "priority": 2},
        {"commandPrefix": "make", "decision": "deny", "priority": 1},
        {"commandPrefix": "make test", "decision": "allow", "priority": 2},
    )
    result = cli("import", write("mine.toml", text), "--json")
    [lost] = json.loads(result.out)["skipped"]
    assert (result.status, lost["place"]) == (0, "rule[1]")
    assert lost["why"] == "the stricter `mcp__wiki__*` (rule[0]) wins over `mcp__wiki__read`"
