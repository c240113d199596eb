"""Each host's calls, read into actions."""

import json

import pytest

from gatepost import Gate, Rule, UsageError, policy
from gatepost.cli import main
from gatepost.hosts.agents import host_tools
from gatepost.verdicts import label

RULES = policy(deny=["Read(vault.ini)", "Read(hr/**)", "WebFetch(domain:bad.example)"], default="mode")


def check(workspace, host, tool, input):
    return Gate(workspace, RULES, mode="accept-edits", tools=host_tools(host)).check(tool, input)


@pytest.mark.parametrize(
    ("tool", "input", "decision"),
    [
        ("Bash", {"command": "cat shortcut", "timeout": 5, "new_field": {}}, "deny"),
        ("Monitor", {"command": "tail -f vault.ini"}, "deny"),
        ("Monitor", {"ws": {"url": "wss://bad.example/feed"}}, "deny"),
        ("PowerShell", {"command": "ls"}, "ask"),
        ("Read", {"file_path": "README.md", "offset": 3}, "allow"),
        ("Read", {"file_path": " vault.ini\ufeff"}, "deny"),
        ("Read", {"file_path": "~/diary.txt"}, "ask"),
        ("Write", {"file_path": "new.txt", "content": ""}, "allow"),
        ("Edit", {"file_path": ".gatepost/policy.toml"}, "deny"),
        ("Edit", {"file_path": ".claude/settings.json"}, "ask"),
        ("NotebookEdit", {"notebook_path": "hr/a.ipynb"}, "deny"),
        ("Glob", {"pattern": "**/*"}, "allow"),
        ("Glob", {"pattern": ".env"}, "allow"),
        ("Glob", {"pattern": "src/**/*.py", "path": None}, "allow"),
        ("Glob", {"pattern": "*", "path": "hr"}, "deny"),
        ("Glob", {"pattern": "hr/*.csv"}, "deny"),
        ("Glob", {"pattern": "*", "path": "~"}, "ask"),
        ("Glob", {"pattern": "/usr/*", "path": "src"}, "ask"),
        ("Grep", {"pattern": "x"}, "ask"),
        ("Grep", {"pattern": "x", "type": "py"}, "allow"),
        ("Grep", {"pattern": "x", "type": "py", "glob": ".env"}, "ask"),
        ("Grep", {"pattern": "x", "path": None}, "ask"),
        ("Grep", {"pattern": "x", "path": "src"}, "allow"),
        ("Grep", {"pattern": "x", "path": "shortcut"}, "deny"),
        ("Grep", {"pattern": "x", "glob": "**/*.{py,md}"}, "allow"),
        ("Grep", {"pattern": "x", "glob": "*.py,*.ini"}, "ask"),
        ("Grep", {"pattern": "x", "glob": "*.py *.csv"}, "ask"),
        ("Grep", {"pattern": "x", "glob": "!*.py"}, "ask"),
        ("Grep", {"pattern": "x", "glob": "!.env !vault.ini !hr"}, "allow"),
        ("Grep", {"pattern": "x", "glob": "!vault.ini *.ini"}, "ask"),
        ("TodoWrite", {"todos": [{"path": "vault.ini"}]}, "allow"),
        ("mcp__fs__read", {"path": "vault.ini"}, "deny"),
        ("LS", {"path": "src"}, "allow"),
        ("LS", {"path": "hr"}, "deny"),
        ("MultiEdit", {"file_path": "src/app.py", "edits": []}, "allow"),
        ("MultiEdit", {"file_path": ".gatepost/policy.toml", "edits": []}, "deny"),
        ("LSP", {"operation": "hover", "filePath": "vault.ini"}, "deny"),
        ("Workflow", {"scriptPath": "vault.ini"}, "deny"),
        ("Workflow", {"script": "agent('go')"}, "ask"),
        ("Skill", {"skill": "review"}, "allow"),
        ("SendMessage", {"to": "main", "message": "done"}, "allow"),
        ("WebSearch", {"query": "gates"}, "allow"),
        ("ExitWorktree", {"action": "remove"}, "allow"),
        ("ExitWorktree", {"action": "remove", "discard_changes": True}, "ask"),
        # Copilot CLI's fields
        ("Read", {"path": "README.md"}, "allow"),
        ("Read", {"path": "vault.ini"}, "deny"),
        ("Read", {"path": "vault.ini", "file_path": "README.md"}, "deny"),
        ("Read", {"path": "README.md", "file_path": "vault.ini"}, "deny"),
        ("Write", {"path": "new.txt", "file_text": ""}, "allow"),
        ("Edit", {"path": "hr/pay.csv", "old_str": "a"}, "deny"),
        ("Edit", {"input": "*** Delete File: vault.ini", "path": "README.md"}, "deny"),
        ("Glob", {"pattern": "*", "paths": ["src", "hr"]}, "deny"),
        ("Grep", {"pattern": "x", "paths": ["src", "docs"]}, "allow"),
        ("Grep", {"pattern": "x", "paths": "hr", "path": "src"}, "deny"),
        ("Grep", {"pattern": "x", "paths": [], "path": ["src hr"]}, "deny"),
        ("Grep", {"pattern": "x", "paths": []}, "ask"),
        ("Grep", {"pattern": "x", "paths": [], "glob": "*.{py,md}"}, "allow"),
        ("Grep", {"pattern": "x", "paths": [], "glob": "!.env !vault.ini !hr"}, "ask"),
        ("Grep", {"pattern": "x", "paths": [1]}, "deny"),
    ],
)
def test_claude_code(workspace, tool, input, decision):
    assert check(workspace, "claude-code", tool, input).decision == decision


@pytest.mark.parametrize(
    ("tool", "input", "decision"),
    [
        ("run_shell_command", {"command": "cat pay.csv", "dir_path": "hr"}, "deny"),
        ("read_file", {"file_path": "README.md"}, "allow"),
        ("read_file", {"file_path": "@vault.ini"}, "deny"),
        ("read_file", {"file_path": "vault%2eini"}, "deny"),
        ("read_file", {"file_path": "vault%252eini"}, "deny"),
        ("write_file", {"file_path": "@/hr/new.csv"}, "deny"),
        ("replace", {"file_path": "src/app.py", "old_string": "a"}, "allow"),
        ("replace", {"file_path": "pay.csv", "old_string": "a"}, "ask"),  # Gemini would find hr/pay.csv
        ("replace", {"file_path": "pay.csv", "old_string": ""}, "allow"),
        ("list_directory", {"dir_path": "."}, "allow"),
        ("list_directory", {"dir_path": "hr"}, "deny"),
        ("glob", {"pattern": "*", "dir_path": ".."}, "ask"),
        ("glob", {"pattern": "**"}, "allow"),
        ("grep_search", {"pattern": "x"}, "ask"),
        ("grep_search", {"pattern": "x", "include_pattern": "*.py"}, "allow"),
        ("grep_search", {"pattern": "x", "include_pattern": "*.INI"}, "ask"),
        ("grep_search", {"pattern": "x", "include_pattern": "h*"}, "ask"),  # to git, that fits hr/pay.csv
        ("read_many_files", {"include": ["README.md", "src/**/*.py", "docs/*.{md,txt}"]}, "allow"),
        ("read_many_files", {"include": ["SHORTCUT"]}, "deny"),
        ("read_many_files", {"include": ["short*"]}, "deny"),
        ("read_many_files", {"include": ["hr\\*"]}, "deny"),
        ("read_many_files", {"include": ["*/*.CSV"]}, "ask"),
        ("read_many_files", {"include": ["src/{a,..}/*.ini"]}, "ask"),
        ("read_many_files", {"include": ["{hr/pay.csv,x}"]}, "ask"),
        ("read_many_files", {"include": ["@(vault).ini"]}, "ask"),
        ("web_fetch", {"prompt": "compare https://ok.example/ with\ufeffhttps://BAD.example/x"}, "deny"),
        ("web_fetch", {"url": "https://bad.example/"}, "deny"),
        ("web_fetch", {"prompt": "read https://ok.example/"}, "ask"),
    ],
)
def test_gemini(workspace, tool, input, decision):
    assert check(workspace, "gemini", tool, input).decision == decision


@pytest.mark.parametrize(
    ("body", "actions"),
    [
        ("*** Add File: a\n+*** Delete File: b", ["write a"]),
        ("*** Delete File: a\r\n*** Update File: b\r\n@@\r\n-x", ["delete a", "write b"]),
        ("*** Update File: a\n*** Move to: b\n@@", ["write a", "delete a", "write b"]),
        ("*** Add File: a\n+x\n \t*** Add File: b\x85\n+x", ["write a", "write b"]),
        ("*** Add File: a\n+x\x0c*** Add File: b", ["write a"]),
        ("*** Update File: shortcut", ["write vault.ini"]),
        ("*** Add File: ~/a", ["write ~/a"]),
    ],
)
def test_a_patch_is_read_into_file_actions(workspace, body, actions):
    verdict = check(workspace, "codex", "apply_patch", {"command": f"*** Begin Patch\n{body}\n*** End Patch"})
    assert [" ".join(label(finding.action, str(workspace))) for finding in verdict.findings] == actions


@pytest.mark.parametrize(
    ("host", "tool", "input"),
    [
        ("claude-code", "Bash", {}),
        ("claude-code", "Read", {"file_path": None}),
        ("claude-code", "Grep", {"glob": 3}),
        ("codex", "Bash", {"command": ["ls"]}),
        ("codex", "apply_patch", {"command": "--- a\n+++ b"}),
        ("codex", "apply_patch", {"command": "*** Add File: a\0"}),
        ("gemini", "read_file", {"path": "README.md"}),
        ("gemini", "read_many_files", {"include": "README.md"}),
        ("gemini", "web_fetch", {"prompt": "no address"}),
    ],
)
def test_input_that_cannot_be_read_is_denied(workspace, host, tool, input):
    verdict = check(workspace, host, tool, input)
    assert (verdict.decision, verdict.reason.partition(":")[0]) == ("deny", "invalid input")


@pytest.mark.parametrize(
    ("line", "decision"),
    [("*** Rename File: b", "ask"), ("*** End of File", "allow"), ("+*** Note: b", "allow"), (" *** b ***", "allow")],
)
def test_a_patch_header_that_is_not_known_is_not_passed_over(workspace, line, decision):
    patch = f"*** Begin Patch\r\n*** Update File: a\n@@\n+x\n{line}\n*** End Patch"
    assert check(workspace, "codex", "apply_patch", {"command": patch}).decision == decision


def test_powershell_is_not_taken_for_bash(workspace):
    gate = Gate(workspace, policy(allow=["Bash(ls *)"], default="mode"), tools=host_tools("claude-code"))
    assert gate.check("PowerShell", {"command": "ls"}).decision == "ask"
    assert gate.check("PowerShell", {"command": "gc .\\.env"}).deciding.source == "safety"


def test_an_unknown_host_gets_the_nearest_name():
    with pytest.raises(UsageError, match="did you mean `claude-code`"):
        host_tools("claude")


def test_check_takes_a_hosts_names(workspace, capsys):
    words = ["check", "--workspace", str(workspace), "--json", "--tool", "Read", "--input", '{"file_path": "LICENSE"}']
    assert (main(words), main([*words, "--host", "claude-code"])) == (3, 0)
    assert json.loads(capsys.readouterr().out.splitlines()[1])["findings"][0]["subject"] == "LICENSE"


@pytest.mark.parametrize(
    ("host", "rule", "tool", "input"),
    [
        ("claude-code", Rule("deny", "Task"), "Agent", {}),
        ("claude-code", Rule("deny", tool="Agent", when={"subagent_type": {"equals": "general-purpose"}}), "Task", {}),
        ("claude-code", Rule("deny", when={"content": {"contains": "x"}}), "Write", {"path": "a", "file_text": "x"}),
        ("codex", Rule("deny", "spawn_agent"), "collaborationspawn_agent", {}),
        ("codex", Rule("deny", "Read(hr/**)"), "multi_agent_v1send_input", {"items": [{"path": "hr/a.png"}]}),
    ],
)
def test_a_deny_holds_under_a_tools_other_names_and_fields(workspace, host, rule, tool, input):
    assert Gate(workspace, policy(), tools=host_tools(host)).check(tool, input).decision == "allow"
    assert Gate(workspace, policy(rules=[rule]), tools=host_tools(host)).check(tool, input).decision == "deny"
