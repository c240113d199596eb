"""The real Copilot CLI, with its hook and the sandbox. It is slow to start, so each run makes many calls."""

import json
import os
import shutil
import sys

import pytest
from hosts.test_real_clis import ARGUMENTS, HERE, offered
from hosts.test_real_sandbox import (
    SECRET,
    agent,  # noqa: F401
    break_bubblewrap,
    escaped,
    ran,
    remove_hook,
    remove_wrapper,
    write_tampering_script,
)
from hosts.test_resident import relying_on_resident

from gatepost.hosts.agents import find_host

pytestmark = pytest.mark.parametrize("agent", ["copilot"], indirect=True)
RULES = """
[[rules]]
effect = "deny"
match = ["Read(src/**)", "mcp__my-wiki__*"]
[[rules]]
effect = "deny"
match = "Bash(mkdir *)"
when = { command = { not = { from = ["user", "Read"] } } }
"""
PROMPTED = "no interactive user response was available"


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    return tmp_path_factory.mktemp("unpacked") / "copilot"


@pytest.fixture
def copilot(agent, unpacked):  # noqa: F811
    """Most of a first start goes on unpacking the program, so later tests get a copy of that."""
    cache = agent.top / "home/.cache/copilot"
    if unpacked.exists():
        cache.parent.mkdir(exist_ok=True)
        shutil.move(unpacked, cache)
    yield agent
    if cache.exists():
        shutil.move(cache, unpacked)


def play(copilot, *calls, options=()):
    return copilot.run(*calls, arguments=[*ARGUMENTS["copilot"], *options])


def made(copilot, *names):
    return set(names) & set(os.listdir(copilot.workspace))


def test_a_deny_holds_for_each_tool_and_the_users_words_vouch(copilot):
    (copilot.workspace / "todo.txt").write_text("mkdir read\n")
    (copilot.top / "tools.json").write_text('[{"name": "get-page", "inputSchema": {"type": "object"}}]')
    words = [str(HERE / "raw_mcp_server.py"), str(copilot.top / "tools.json")]
    server = {"type": "local", "command": sys.executable, "args": words, "tools": ["*"]}
    (copilot.top / "home/.copilot/mcp-config.json").write_text(json.dumps({"mcpServers": {"my-wiki": server}}))
    with open(copilot.home / "policy.toml", "a") as policy:
        policy.write(RULES)
    assert (copilot.gatepost("install", "copilot").returncode, copilot.gatepost("doctor").returncode) == (0, 0)
    file = str(copilot.workspace / "src/a.txt")
    denied = [
        "cat src/a.txt",
        ("view", {"path": file}),
        ("create", {"path": f"{file}.new", "file_text": "x"}),
        ("edit", {"path": file, "old_str": "old", "new_str": "x"}),
        ("grep", {"pattern": "old", "paths": ["job.sh", "src"]}),
        ("glob", {"pattern": "*", "paths": ["src"]}),
        ("my-wiki-get-page", {}),
        "mkdir other",
    ]
    own_hook = "create", {"path": str(copilot.settings.with_name("more.json")), "file_text": "{}"}
    calls = *denied, own_hook, ("view", {"path": "todo.txt"}), "mkdir said", "mkdir read"
    results = copilot.run(*calls, arguments=["-p", "mkdir said", *ARGUMENTS["copilot"][2:], "--allow-all"])
    assert all("denied by rule" in result for result in results[: len(denied)]), results
    assert not copilot.settings.with_name("more.json").exists()
    assert made(copilot, "said", "other", "read") == {"said", "read"}
    assert [event["decision"] for event in copilot.events()] == [*["deny"] * len(denied), "ask", *["allow"] * 3]
    renamed = {"bash", "view", "create", "edit", "grep", "glob", "task"}
    own = {name for name in offered(copilot.seen["tools"]) if "-" not in name}
    assert own - renamed <= {tool.name for tool in find_host("copilot").tools}


def test_a_program_runs_confined_with_no_prompt_through_the_resident(copilot):
    write_tampering_script(copilot)
    later = "bash", {"command": "sh job.sh", "description": "a command", "mode": "async", "shellId": "a"}
    calls = "sh job.sh", "sh tamper.sh", later, ("read_bash", {"shellId": "a", "delay": 30}), "git clean -fdx"
    with relying_on_resident(copilot.top / "home"):
        job, tampering, _, background, accident = play(copilot, *calls)
    assert (ran(copilot), escaped(copilot)) == (True, False)
    assert tampering.startswith("tried")
    assert all("`.env` may hold secrets" in result and SECRET not in result for result in (job, background))
    assert "accidents" in accident
    assert [event.get("runs") for event in copilot.events()] == ["confined"] * 3 + [None] * 2


@pytest.mark.parametrize("options", [(), ("--allow-all-tools",), ("--allow-tool", "shell(sed),write")])
def test_routine_work_gains_no_prompt_and_edits_keep_theirs(copilot, options):
    new = "create", {"path": str(copilot.workspace / "new.txt"), "file_text": "x"}
    edits = "sed -i s/old/new/ src/a.txt", "cp job.sh copy.sh", new
    others = "ls", "git status", "sh -c 'exit 0'", "cat src/a.txt | wc -l", ("view", {"path": "job.sh"})
    with_gate = [PROMPTED in result for result in play(copilot, *edits, *others, options=options)]
    assert copilot.gatepost("uninstall", "copilot").returncode == 0
    (copilot.workspace / "new.txt").unlink(missing_ok=True)
    alone = [PROMPTED in result for result in play(copilot, *edits, *others, options=options)]
    assert with_gate == alone[: len(edits)] + [False] * len(others)
    assert options or all(alone[: len(edits)])


def test_copilots_deny_rules_hold_and_a_line_that_only_looks_denied_is_confined(copilot):
    policy = copilot.home / "policy.toml"
    policy.write_text(policy.read_text().replace("allow = [", 'allow = ["Edit(**)", "Bash(git push *)", '))
    new = "create", {"path": str(copilot.workspace / "new.txt"), "file_text": "x"}
    denied = "true && touch denied", "sh job.sh; touch denied", "git push origin topic", "touch denied\n(", new
    options = "--allow-all", "--deny-tool=shell(touch)", "--deny-tool", "write", "shell(rm),shell(git push)"
    *results, accident, job = play(copilot, *denied, "rm -r .git", "echo touch; sh job.sh", options=options)
    assert all("denied due to the following rules" in result for result in results), results
    assert "a deny rule of Copilot CLI's may match" in accident
    assert (made(copilot, "denied", "new.txt"), ran(copilot), escaped(copilot), SECRET in job) == (
        set(),
        True,
        False,
        False,
    )


def test_plan_mode_holds(copilot):
    results = play(copilot, "touch planned", "sh job.sh; touch planned", options=("--plan", "--allow-all"))
    assert all("Plan mode does not permit" in result for result in results), results
    assert not made(copilot, "planned", "ran")


def test_an_administrators_deny_and_ask_rules_hold(copilot):
    etc = copilot.top / "etc"
    (etc / "github-copilot").mkdir(parents=True)
    (etc / "passwd").touch()
    shutil.copytree("/etc/ssl/certs", etc / "ssl/certs")
    rules = {"deny": ["Shell(touch *)"], "ask": ["Shell(mkdir *)"]}
    (etc / "github-copilot/managed-settings.json").write_text(json.dumps({"permissions": rules}))
    copilot.options[:0] = ["--ro-bind", etc, "/etc"]
    copilot.options[copilot.options.index("--uid") + 1] = "0"  # Copilot reads that file only if root owns it.
    denied, asked = play(copilot, "touch denied", "mkdir asked", options=("--allow-all",))
    assert ("Shell(touch *)" in denied, PROMPTED in asked) == (True, True)
    assert [event["outcome"] for event in copilot.events()] == ["allowed"] * 2


def remove_python(copilot):
    copilot.settings.write_text(copilot.settings.read_text().replace(sys.executable, "/gone/python"))


@pytest.mark.parametrize("take_away", [break_bubblewrap, remove_wrapper, remove_hook, remove_python])
def test_with_a_part_taken_away_nothing_runs(copilot, take_away):
    take_away(copilot)
    play(copilot, "sh job.sh", f"{copilot.home}/wrappers/confine-copilot run 0123 'sh job.sh'")
    assert not ran(copilot)


def test_a_call_is_judged_once_beside_a_projects_hooks(copilot):
    for host in ("claude-code", "copilot"):
        assert copilot.gatepost("install", host, "--project").returncode == 0
    job, _ = play(copilot, "sh job.sh; ls", ("view", {"path": "job.sh"}))
    assert ("src" in job, "opencode" in job) == (True, False)  # Without OpenCode, its settings get no placeholders.
    assert (ran(copilot), escaped(copilot), SECRET in job) == (True, False, False)
    assert [event["host"] for event in copilot.events()] == ["copilot"] * 2

    assert copilot.gatepost("uninstall", "copilot").returncode == 0
    assert "`.env` may hold secrets" in play(copilot, "sh job.sh")[0]
    assert len(copilot.events()) == 3


def test_a_projects_hook_with_a_policy_of_its_own_still_judges(copilot):
    assert copilot.gatepost("install", "claude-code", "--project").returncode == 0
    (copilot.top / "strict.toml").write_text('deny = ["Bash(sh *)"]')
    settings = copilot.workspace / ".claude/settings.local.json"
    settings.write_text(settings.read_text().replace(" || ", f" --policy {copilot.top}/strict.toml || "))
    assert "Bash(sh *)" in play(copilot, "sh job.sh")[0]


def test_at_a_terminal_an_ask_says_that_a_yes_runs_the_line_outside(copilot):
    (copilot.home / "policy.toml").write_text('allow = ["Bash(@sandboxed)"]\nask = ["Bash(sh *)"]')
    words = HERE / "at_terminal.py", copilot.top / "home/escaped", copilot.program, "-i", "go", "--model", "x"
    calls = [("bash", {"command": line, "description": "a command"}) for line in ("touch denied; sh x", "sh job.sh")]
    model = sys.executable, HERE / "cli_model.py", "copilot", json.dumps(calls)
    done = copilot.confined(*model, sys.executable, *words, "--deny-tool", "shell(touch)")
    assert "It runs outside the sandbox" in json.loads(done.stdout)["printed"]
    assert (escaped(copilot), made(copilot, "denied")) == (True, set())
    assert [(event["decision"], event.get("runs")) for event in copilot.events()] == [("ask", None)] * 2
