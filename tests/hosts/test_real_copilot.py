"""The real Copilot CLI with its own hook."""

import json
import os
import sys

import pytest
from hosts.test_real_clis import ARGUMENTS, HERE, PAY, Agent, offered

from gatepost.hosts.agents import find_host

POLICY = """
mode = "accept-edits"
allow = ["Bash(touch *)", "Bash(mkdir *)"]
ask = ["Bash(touch asked)"]
deny = ["Read(hr/**)", "mcp__my-wiki__*"]
[[rules]]
effect = "deny"
match = "Bash(mkdir *)"
when = { command = { not = { from = ["user", "Read"] } } }
"""


@pytest.fixture
def agent(top, workspace):
    agent = Agent("copilot", top, workspace)
    agent.home.mkdir(parents=True)
    (agent.home / "policy.toml").write_text(POLICY)
    return agent


def bash(line):
    return "bash", {"command": line, "description": "a command"}


def test_the_policy_and_copilots_own_rules_both_hold(agent):
    (agent.workspace / "todo.txt").write_text("mkdir read\n")
    (agent.top / "tools.json").write_text('[{"name": "get-page", "inputSchema": {"type": "object"}}]')
    words = [str(HERE / "raw_mcp_server.py"), str(agent.top / "tools.json")]
    server = {"type": "local", "command": sys.executable, "args": words, "tools": ["*"]}
    (agent.top / "home/.copilot/mcp-config.json").write_text(json.dumps({"mcpServers": {"my-wiki": server}}))
    assert "the sandbox is not used" in agent.gatepost("install", "copilot").stderr
    doctor = agent.gatepost("doctor")
    assert (doctor.returncode, "Copilot CLI: commands run outside" in doctor.stdout) == (0, True)
    denied = [
        bash(f"cat {PAY}"),
        ("view", {"path": PAY}),
        ("create", {"path": str(agent.workspace / "hr/new.csv"), "file_text": "x"}),
        ("edit", {"path": str(agent.workspace / PAY), "old_str": "text", "new_str": "x"}),
        ("grep", {"pattern": "text", "paths": ["src", "hr"]}),
        ("my-wiki-get-page", {}),
    ]
    lines = "touch asked", "touch theirs", "mkdir said", "mkdir other", "mkdir read"
    arguments = ["-p", "mkdir said", *ARGUMENTS["copilot"][2:], "claude-sonnet-4.5", "--deny-tool", "shell(touch)"]
    results = agent.run(*denied, ("view", {"path": "todo.txt"}), *map(bash, lines), arguments=arguments)
    assert all("denied by rule" in result for result in results[: len(denied)]), results
    assert {"asked", "theirs", "said", "other", "read"} & set(os.listdir(agent.workspace)) == {"said", "read"}
    assert [(event["host"], event["decision"]) for event in agent.events()[-5:-3]] == [
        ("copilot", "ask"),
        ("copilot", "allow"),
    ]
    renamed = {"bash", "view", "create", "edit", "grep", "glob", "task"}
    own = {name for name in offered(agent.seen["tools"]) if "-" not in name}
    assert own - renamed <= {tool.name for tool in find_host("copilot").tools}


def test_a_projects_hook_asks_under_allow_all_and_blocks_once_its_python_is_gone(agent):
    assert agent.gatepost("install", "copilot", "--project").returncode == 0
    python, settings = agent.top / "python", agent.workspace / ".github/hooks/gatepost.json"
    python.write_text(f'#!/bin/sh\n[ ! -e made ] || exec /gone/python\nexec {sys.executable} "$@"\n')
    python.chmod(0o755)
    settings.write_text(settings.read_text().replace(sys.executable, str(python)))
    calls = map(bash, ("touch asked", "touch made", "touch later"))
    agent.run(*calls, arguments=[*ARGUMENTS["copilot"], "claude-sonnet-4.5", "--allow-all"])
    assert {"asked", "made", "later"} & set(os.listdir(agent.workspace)) == {"made"}
