"""OpenCode's plugin, run by Node with the real hook, for the failures that would each take a start of OpenCode."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import require

from gatepost.cli import main

CALL = """
const { Gatepost } = await import(process.argv[1])
const client = { session: { get: async () => ({ data: {} }) } }
const plugin = await Gatepost({ client, directory: process.cwd() })
const config = {}
await plugin.config(config).catch(() => {})
if (process.argv[2]) config.shell = process.argv[2]
for (const file of process.argv.slice(3)) (await import("node:fs")).unlinkSync(file)
await plugin["tool.execute.before"]({ tool: "bash", sessionID: "s", callID: "c" }, { args: { command: "./job" } })
"""
CALLS_THROUGH_EACH = """
const client = { session: { get: async () => ({ data: {} }) } }
const [config, plugins] = [{}, []]
for (const file of process.argv.slice(1))
  plugins.push(await (await import(file)).Gatepost({ client, directory: process.cwd() }))
for (const plugin of plugins) await plugin.config(config)
for (const commands of [["./a", "./a"], ["./a", "./a"], ["./b", "./changed"]]) {
  const tool = { tool: "bash", sessionID: "s", callID: "c" }
  for (const plugin of plugins) await plugin["tool.execute.before"](tool, { args: { command: commands.shift() } })
}
"""


@pytest.fixture
def settings(top, workspace, monkeypatch):
    require(shutil.which("node") and shutil.which("bwrap"), "Node or bubblewrap")
    monkeypatch.chdir(workspace)
    monkeypatch.setenv("SHELL", "/bin/bash")
    for name in ("OPENCODE_CONFIG_DIR", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    (top / "state").mkdir()
    (top / "state/policy.toml").write_text('default = "ask"\nallow = ["Bash(@sandboxed)"]')
    assert main(["install", "opencode"]) == 0
    (top / "home/package.json").write_text('{"type": "module"}')
    return top / "home/.config/opencode/plugins/gatepost.json"


def passes(settings, shell="", deleted=()):
    words = ["node", "--input-type=module", "-e", CALL, settings.with_suffix(".js"), shell, *deleted]
    return subprocess.run(words, capture_output=True, check=False).returncode == 0


def test_a_command_passes_only_while_the_wrapper_is_the_shell(settings, top):
    (top / "state/policy.toml").write_text('allow = ["Bash(@sandboxed)"]')
    assert passes(settings)
    assert not passes(settings, shell="/bin/bash")
    (top / "state/wrappers/confine-opencode").unlink()
    assert not passes(settings)


@pytest.mark.parametrize(
    "change", [{"command": f"/gone{sys.executable}"}, {"command": "true"}, {"command": "sleep 2", "timeout": 0.1}, None]
)
def test_any_failure_of_the_hook_blocks(settings, change):
    data = json.loads(settings.read_text())
    data["hooks"]["tool.execute.before"][0] |= change or {}
    settings.write_text(json.dumps(data) if change else "{")
    assert not passes(settings)


def test_a_running_opencode_goes_on_once_both_files_are_removed(settings):
    assert not passes(settings, deleted=[settings])
    assert main(["install", "opencode"]) == 0
    assert passes(settings, deleted=[settings, settings.with_suffix(".js")])


def test_doctor_sees_a_changed_plugin_and_uninstall_removes_it(settings, capsys):
    assert main(["doctor"]) == 0
    settings.with_suffix(".js").write_text("")
    assert (main(["doctor"]), "plugin" in capsys.readouterr().out) == (1, True)
    assert main(["uninstall", "opencode"]) == 0
    assert not settings.parent.exists()


@pytest.mark.parametrize(("options", "times"), [((), 1), (("--context", "team=a"), 2)])
def test_installed_for_the_user_and_the_project_the_same_hook_runs_once(settings, top, capsys, options, times):
    assert (main(["install", "opencode", "--project", *options]), main(["doctor"])) == (0, 0)
    assert ("logged twice" in capsys.readouterr().out) == (times == 2)
    (own := Path.cwd() / ".opencode/package.json").write_text('{"type": "module"}')
    plugins = settings.with_suffix(".js"), own.parent / "plugins/gatepost.js"
    subprocess.run(["node", "--input-type=module", "-e", CALLS_THROUGH_EACH, *plugins], check=True)
    events = map(json.loads, (top / "state/audit.jsonl").read_text().splitlines())
    assert [event["input"]["command"] for event in events] == [*["./a"] * 2 * times, "./b", "./changed"]
