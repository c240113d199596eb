"""Which shell a host's commands are judged for, and that every front end agrees on it."""

import json
import os
import subprocess
import sys

import anyio
import pytest
from claude_agent_sdk import ClaudeAgentOptions

from gatepost import Gate, policy
from gatepost.hosts.agents import find_host
from gatepost.hosts.claude_agent_sdk import protect

LINE = "echo x | cd hr; cat pay.csv"


@pytest.fixture(autouse=True)
def programs(top, workspace, monkeypatch):
    """A `PATH` with stand-ins for some shells, which are never run."""
    (top / "bin").mkdir()
    for name in ("bash", "zsh", "fish", "sh", "bash-5.2"):
        (top / "bin" / name).touch(0o755)
    for name in ("SHELL", "CLAUDE_CODE_SHELL", "CLAUDE_PROJECT_DIR", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "COPILOT_CLI"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(top / "bin"))
    monkeypatch.chdir(workspace)
    (top / "state").mkdir()
    (top / "state/policy.toml").write_text('allow = ["Bash(@known)"]\ndeny = ["Read(hr/**)"]')


def gatepost(*words, stdin="", **environment):
    command = [sys.executable, "-m", "gatepost", *map(str, words)]
    return subprocess.run(command, input=stdin, env=os.environ | environment, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("chosen", "usual", "shells"),
    [
        ("", "bash", "bash"),
        ("", "zsh", "zsh"),
        ("zsh", "bash", "zsh"),
        ("bash", "zsh", "bash"),
        ("fish", "bash", "bash"),
        ("/gone/bash", "zsh", "zsh"),
        *(("", usual, "bash zsh") for usual in ("", "sh", "fish", "/gone/bash", "bash-5.2")),
    ],
)
def test_claude_code_goes_by_its_environment(monkeypatch, chosen, usual, shells):
    monkeypatch.setenv("CLAUDE_CODE_SHELL", chosen)
    monkeypatch.setenv("SHELL", usual)
    assert find_host("claude-code").shells() == tuple(shells.split())


def test_outside_a_hook_claude_codes_settings_count(workspace, monkeypatch):
    monkeypatch.setenv("SHELL", "bash")
    (workspace / ".claude").mkdir()
    (workspace / ".claude/settings.json").write_text('{"env": {"CLAUDE_CODE_SHELL": "zsh"}}')
    (workspace / ".claude/settings.local.json").write_text("{")
    assert find_host("claude-code").shells() == ("zsh",)


@pytest.mark.parametrize(("usual", "shells"), [("zsh", ("bash", "zsh")), ("bash", ("bash",))])
def test_bash_counts_too_when_copilot_may_be_running_the_hook(monkeypatch, workspace, usual, shells):
    for name, value in {"SHELL": usual, "COPILOT_CLI": "1", "CLAUDE_PROJECT_DIR": str(workspace)}.items():
        monkeypatch.setenv(name, value)
    assert find_host("claude-code").shells() == shells


@pytest.mark.parametrize(
    ("host", "shell", "decision"),
    [("claude-code", "bash", "allow"), ("claude-code", "zsh", "deny"), ("codex", "bash", "deny")],
)
def test_check_the_hook_and_replay_agree(top, host, shell, decision):
    call = {"command": LINE}
    checked = gatepost("check", "--json", "--host", host, "--tool", "Bash", "--input", json.dumps(call), SHELL=shell)
    gatepost("hook", host, stdin=json.dumps({"tool_name": "Bash", "tool_input": call}), SHELL=shell)
    log, rules = top / "state/audit.jsonl", top / "state/policy.toml"
    # The log says which shells the call was judged for, so `replay` needs no help from the environment.
    replayed = gatepost("replay", log, "--policy", rules, "--json", SHELL="zsh" if shell == "bash" else "bash")
    assert json.loads(checked)["decision"] == json.loads(log.read_text())["decision"] == decision
    assert json.loads(replayed)["after"][decision] == 1


@pytest.mark.parametrize(
    ("options", "decision"),
    [({}, "allow"), ({"env": {"SHELL": "zsh"}}, "deny"), ({"settings": "other.json"}, "deny")],
)
def test_the_claude_agent_sdk_goes_by_its_options(workspace, monkeypatch, options, decision):
    monkeypatch.setenv("SHELL", "bash")
    protected = protect(ClaudeAgentOptions(**options), Gate(workspace, policy(deny=["Read(hr/**)"])))
    event = {"tool_name": "Bash", "tool_input": {"command": LINE}, "cwd": str(workspace)}
    answer = anyio.run(protected.hooks["PreToolUse"][0].hooks[0], event, "1", None)
    assert answer["hookSpecificOutput"]["permissionDecision"] == decision


def test_where_codex_could_pick_powershell_nothing_is_allowed_and_doctor_says_so(top):
    check = "check", "--json", "--host", "codex", "--tool", "Bash", "--input", '{"command": "ls"}'
    gatepost("install", "codex")
    (top / "bin/pwsh").touch(0o755)
    assert json.loads(gatepost(*check))["decision"] == "ask"
    assert "may run in pwsh, which gatepost does not understand" in " ".join(gatepost("doctor").split())
