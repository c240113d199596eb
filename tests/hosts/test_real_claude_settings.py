"""`import` and `suggest`, held against what the real Claude Code does and records."""

import json
import os

import pytest
from hosts.test_real_clis import ARGUMENTS, Agent

from gatepost import Gate, permission_file_policy
from gatepost.hosts.agents import host_tools
from gatepost.workbench.records import RecordReader


@pytest.fixture
def claude(top):
    (top / "app/.git").mkdir(parents=True)
    return Agent("claude-code", top, top / "app")


def test_an_imported_deny_covers_just_the_files_that_claude_code_refuses(claude, top):
    rules = ["./a", "./b/**", "./c/", "./*.d", "./e/f", "./g/*", "/h", "i/**", "j/k"]
    names = ["a", "b/1", "c/1", "1.d", "e/f", "g/1", "h", "i/1", "j/k", "free"]
    paths = [top / folder / name for folder in ("app", "app/deep", "docs") for name in names]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("readable")
    settings = claude.workspace / ".claude/settings.json"
    settings.parent.mkdir()
    permissions = {"deny": [f"Read({rule})" for rule in rules], "additionalDirectories": [str(top / "docs")]}
    settings.write_text(json.dumps({"permissions": permissions}))
    claude.settings.write_text(json.dumps({"permissions": {"additionalDirectories": [str(top / "docs")]}}))
    calls = [("Read", {"file_path": str(path)}) for path in paths]
    theirs = {path: "readable" in result for path, result in zip(paths, claude.run(*calls), strict=True)}

    assert claude.gatepost("import", settings, "--into", top / "policy.toml").returncode == 0
    files = permission_file_policy(claude.workspace, user_file=top / "policy.toml")
    gate = Gate(claude.workspace, files, tools=host_tools("claude-code"))
    assert {path: gate.check(*call).decision == "allow" for path, call in zip(paths, calls, strict=True)} == theirs


def test_importing_accept_edits_adds_no_prompt(claude):
    claude.settings.write_text(json.dumps({"permissions": {"defaultMode": "acceptEdits"}}))
    claude.install("# mine\n")
    assert claude.gatepost("import", claude.settings, "--into", claude.home / "policy.toml").returncode == 0
    claude.run("mkdir made", "ls", ("Write", {"file_path": "new.txt", "content": "x"}), arguments=["-p", "go"])
    assert {"made", "new.txt"} <= set(os.listdir(claude.workspace))
    assert {event["outcome"] for event in claude.events()} == {"deferred"}


def test_suggest_proposes_nothing_that_a_real_transcript_shows_was_refused(claude, top):
    refusal = {"hookEventName": "PermissionRequest", "decision": {"behavior": "deny", "message": "not now"}}
    hook = {"type": "command", "command": f"grep -q by-hook && echo '{json.dumps({'hookSpecificOutput': refusal})}'"}
    rules = {"allow": ["Bash(make ran)"], "deny": ["Bash(make denied)", "Edit(locked.txt)", "Agent(general-purpose)"]}
    claude.settings.write_text(json.dumps({"permissions": rules, "hooks": {"PermissionRequest": [{"hooks": [hook]}]}}))
    refused = [
        *("make unapproved", "make denied", "make by-hook", "cat ../elsewhere.txt"),
        *(("Write", {"file_path": name, "content": "x"}) for name in ("new.txt", "locked.txt")),
        ("Read", {"file_path": "/etc/passwd"}),
        ("Agent", {"description": "look", "prompt": "look"}),
    ]
    claude.run(*[*refused, "make ran"] * 2, arguments=ARGUMENTS["claude-code"])
    (transcript,) = (top / "home/.claude/projects").glob("*/*.jsonl")
    assert [record.refused for record in RecordReader([str(transcript)])] == ([True] * len(refused) + [False]) * 2
    found = json.loads(claude.gatepost("suggest", transcript, "--json").stdout)
    assert ([each["rule"] for each in found["rules"]], found["mode"]) == (["Bash(make ran)"], None)
