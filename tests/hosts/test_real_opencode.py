"""The real OpenCode, with the plugin and the sandbox. It is slow to start, so each run makes many calls."""

import json
import sys

import pytest
from hosts.test_real_clis import HERE, offered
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

pytestmark = pytest.mark.parametrize("agent", ["opencode"], indirect=True)
RULES = """
[[rules]]
effect = "deny"
match = ["Read(src/**)", "mcp__my_wiki__*"]
[[rules]]
effect = "deny"
match = "Bash(mkdir *)"
when = { command = { not = { from = ["user"] } } }
"""


@pytest.fixture
def opencode(agent):  # noqa: F811
    folder = agent.settings.parent.parent
    (agent.top / "tools.json").write_text('[{"name": "get_page", "inputSchema": {"type": "object"}}]')
    server = [sys.executable, str(HERE / "raw_mcp_server.py"), str(agent.top / "tools.json")]
    models = {"x": {}, "gpt-5": {}}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": "{env:MODEL_URL}/v1"}, "models": models}
    own = {"bash": {"*": "allow", "touch denied": "deny", "touch asked": "ask"}, "external_directory": "allow"}
    config = {"model": "s/x", "provider": {"s": provider}, "permission": own, "snapshot": False}
    config["mcp"] = {"my_wiki": {"type": "local", "command": server}}
    config["experimental"] = {"continue_loop_on_deny": True}  # or else an ask that nobody answers ends the turn
    (folder / "opencode.json").write_text(json.dumps(config))
    spare_npm(folder)
    return agent


def spare_npm(folder):
    """Without these it asks npm for this package, and offline it tries again for 70 seconds."""
    (folder / "node_modules").mkdir()
    (folder / "package-lock.json").write_text('{"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}')


def play(opencode, *calls, words=("go",)):
    return opencode.run(*calls, arguments=["run", *words])


def made(opencode, *names):
    return set(names) & {path.name for path in opencode.workspace.iterdir()}


def test_a_deny_holds_for_each_tool_and_the_users_words_vouch(opencode):
    with open(opencode.home / "policy.toml", "a") as policy:
        policy.write(RULES)
    for words in (("install", "opencode"), ("install", "opencode", "--project"), ("doctor",)):  # It still logs once.
        assert opencode.gatepost(*words).returncode == 0
    spare_npm(opencode.workspace / ".opencode")
    denied = [
        ("bash", {"command": "cat a.txt", "workdir": "src"}),
        ("read", {"filePath": "src/a.txt"}),
        ("write", {"filePath": "src/b.txt", "content": "x"}),
        ("edit", {"filePath": "src/a.txt", "oldString": "old", "newString": "x"}),
        ("grep", {"pattern": "old", "path": "job.sh"}),
        ("glob", {"pattern": "*", "path": "src"}),
        ("my_wiki_get_page", {}),
        "mkdir other",
    ]
    own_plugin = "write", {"filePath": str(opencode.settings.with_suffix(".js")), "content": ""}
    *results, held, _ = play(opencode, *denied, own_plugin, "mkdir said", words=("mkdir", "said"))
    assert all("Read(src/**)" in result or "denied by" in result for result in results), results
    assert ("held for approval" in held, made(opencode, "said", "other")) == (True, {"said"})
    assert len(opencode.events()) == len(denied) + 2
    own = set(offered(opencode.seen["tools"])) - {"my_wiki_get_page"}
    assert {name for name in own if "mcp_resource" not in name} <= {tool.name for tool in find_host("opencode").tools}

    patch = "apply_patch", {"patchText": "*** Begin Patch\n*** Delete File: src/a.txt\n*** End Patch"}
    assert "Read(src/**)" in play(opencode, patch, words=("-m", "s/gpt-5", "go"))[0]


def test_a_program_runs_confined_through_the_resident_and_opencodes_own_rules_hold(opencode):
    write_tampering_script(opencode)
    policy = opencode.home / "policy.toml"
    policy.write_text(f'outside = ["Bash(touch ../home/listed)"]\n{policy.read_text()}')
    lines = "sh job.sh", "sh tamper.sh", "git clean -fdx", "true && touch denied", "touch asked", "touch ../home/listed"
    with relying_on_resident(opencode.top / "home"):
        job, tampering, accident, *_ = play(opencode, *lines)
    assert (ran(opencode), escaped(opencode), SECRET in job) == (True, False, False), job
    assert (tampering.startswith("tried"), "accidents" in accident) == (True, True), tampering
    assert not made(opencode, "denied", "asked", "opencode.json", "opencode.jsonc", "tui.json", ".opencode")
    assert (opencode.top / "home/listed").exists()
    assert [event["runs"] for event in opencode.events()] == ["confined"] * 5 + ["outside"]


def test_routine_work_gives_what_it_gives_without_gatepost(opencode):
    calls = [
        ("write", {"filePath": "src/b.txt", "content": "old\n"}),
        ("edit", {"filePath": "src/b.txt", "oldString": "old", "newString": "new"}),
        ("read", {"filePath": "src/b.txt"}),
        ("grep", {"pattern": "new", "path": "src"}),
        ("glob", {"pattern": "src/b*"}),
        ("todowrite", {"todos": []}),
        ("bash", {"command": "sed -i s/new/newer/ b.txt; sh -c 'cat b.txt; exit 3'", "workdir": "src"}),
        "git status --short",
    ]
    with_gate = play(opencode, *calls)
    assert len(opencode.events()) == len(calls)
    assert opencode.gatepost("uninstall", "opencode").returncode == 0
    (opencode.workspace / "src/b.txt").unlink()
    assert play(opencode, *calls) == with_gate
    assert (len(opencode.events()), "newer" in with_gate[-2]) == (len(calls), True)


def remove_settings(opencode):
    opencode.settings.unlink()


@pytest.mark.parametrize("take_away", [break_bubblewrap, remove_wrapper, remove_settings, remove_hook])
def test_with_a_part_taken_away_nothing_runs_unconfined(opencode, take_away):
    take_away(opencode)
    play(opencode, "sh job.sh")
    assert (ran(opencode), escaped(opencode)) == (take_away is remove_hook, False)  # The wrapper then judges it.


def test_without_the_plugin_doctor_fails_and_opencode_decides_alone(opencode):
    opencode.settings.with_suffix(".js").unlink()
    assert opencode.gatepost("doctor").returncode == 1
    play(opencode, "touch asked", "sh job.sh")
    assert (made(opencode, "asked"), escaped(opencode)) == (set(), True)
