"""The real OpenCode, with the plugin and the sandbox. It is slow to start, so one run makes all the calls."""

import json
import sys

from hosts.test_real_clis import HERE, offered
from hosts.test_real_sandbox import SECRET, agent, escaped, on, ran  # noqa: F401
from hosts.test_resident import relying_on_resident

from gatepost.hosts.agents import find_host

RULES = """
[[rules]]
effect = "deny"
match = ["Read(src/**)", "mcp__my_wiki__*"]
[[rules]]
effect = "deny"
match = "Bash(mkdir *)"
when = { command = { not = { from = ["user"] } } }
"""


def set_up(agent):  # noqa: F811
    folder = agent.settings.parent.parent
    (agent.top / "tools.json").write_text('[{"name": "get_page", "inputSchema": {"type": "object"}}]')
    server = [sys.executable, str(HERE / "raw_mcp_server.py"), str(agent.top / "tools.json")]
    provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": "{env:MODEL_URL}/v1"}, "models": {"x": {}}}
    own = {"bash": {"*": "allow", "touch denied": "deny"}, "external_directory": "allow"}
    config = {"model": "s/x", "provider": {"s": provider}, "permission": own, "snapshot": False}
    (folder / "opencode.json").write_text(
        json.dumps(config | {"mcp": {"my_wiki": {"type": "local", "command": server}}})
    )
    # Without these it asks npm for this package, and offline it tries again for 70 seconds.
    (folder / "node_modules").mkdir()
    (folder / "package-lock.json").write_text('{"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}')


@on("opencode")
def test_calls_are_judged_and_confined_and_opencodes_own_rules_hold(agent):  # noqa: F811
    set_up(agent)
    policy = agent.home / "policy.toml"
    policy.write_text(f'outside = ["Bash(touch ../home/listed)"]\n{policy.read_text()}{RULES}')
    assert agent.gatepost("install", "opencode").returncode == 0
    denied = [
        ("bash", {"command": "cat a.txt", "workdir": "src"}),
        ("read", {"filePath": "src/a.txt"}),
        ("write", {"filePath": "src/b.txt", "content": "x"}),
        ("grep", {"pattern": "old", "path": "job.sh"}),
        ("my_wiki_get_page", {}),
        "mkdir other",
    ]
    lines = "sh job.sh", "true && touch denied", "git clean -fdx", "mkdir said", "touch ../home/listed"
    with relying_on_resident(agent.top / "home"):
        job, _, accident, _, _, *results = agent.run(*lines, *denied, arguments=["run", "mkdir", "said"])
    assert (ran(agent), escaped(agent), SECRET in job) == (True, False, False), job
    assert "accidents" in accident
    assert all("Read(src/**)" in result or "denied by" in result for result in results), results
    assert {"denied", "said", "other"} & {path.name for path in agent.workspace.iterdir()} == {"said"}
    assert (agent.top / "home/listed").exists()
    own = set(offered(agent.seen["tools"])) - {"my_wiki_get_page"}
    assert {name for name in own if "mcp_resource" not in name} <= {tool.name for tool in find_host("opencode").tools}
