"""Hosts whose settings list hooks without groups. Cursor's events are as its reference has them."""

import json
import os
import shutil
import subprocess

import pytest
from support import require

from gatepost import Gate, policy
from gatepost.cli import main
from gatepost.hosts.agents import find_host

FILES = {
    "copilot": ".copilot/hooks/gatepost.json",
    "cursor": ".cursor/hooks.json",
    "opencode": ".config/opencode/plugins/gatepost.json",
}
THEIRS = {"command": "./audit.sh", "matcher": "Shell"}


@pytest.fixture(autouse=True)
def in_the_project(top, workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    for name in ("COPILOT_HOME", "COPILOT_PROJECT_DIR", "CURSOR_PROJECT_DIR", "CLAUDE_CONFIG_DIR", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    (top / "state").mkdir()
    (top / "state/policy.toml").write_text('allow = ["Bash(ls)"]\nask = ["Bash(make)"]\ndeny = ["Read(hr/**)"]')


@pytest.mark.parametrize("host", FILES)
def test_install_is_repeatable_and_uninstall_leaves_no_hook(top, host):
    path = top / "home" / FILES[host]
    assert (main(["install", host, "--no-sandbox"]), main(["install", host, "--no-sandbox"])) == (0, 0)
    assert main(["doctor"]) == 0
    data = json.loads(path.read_text())
    ((hook,),) = data["hooks"].values()
    assert (data["version"], hook["command"].endswith(f"hook {host} || exit 2")) == (1, True)
    assert hook.get("failClosed", False) == (host == "cursor")
    assert main(["uninstall", host]) == 0
    assert os.listdir(find_host(host).settings.user_folder()) == []


def test_install_with_no_host_finds_each_by_its_folder_and_says_that_cursor_has_no_sandbox(top, capsys, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    for file in FILES.values():
        (top / "home" / file).parent.mkdir(parents=True)
    assert (main(["install"]), main(["doctor"])) == (0, 0)
    assert all((top / "home" / file).exists() for file in FILES.values())
    assert "Cursor: commands run outside the sandbox" in capsys.readouterr().out


def test_a_file_that_cannot_be_written_for_one_host_does_not_stop_the_others(top, capsys, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    for folder in (".copilot", ".cursor"):
        (top / "home" / folder).mkdir()
    (top / "home/.copilot/hooks").touch()
    assert main(["install", "--no-sandbox"]) == 2
    assert ".copilot/hooks: file exists" in capsys.readouterr().err
    assert "hook cursor" in (top / "home" / FILES["cursor"]).read_text()


def test_install_says_that_a_plugin_which_it_puts_back_needs_a_new_start(top, capsys):
    def needs_a_start():
        assert main(["install", "opencode", "--no-sandbox"]) == 0
        return "when OpenCode next starts" in capsys.readouterr().out

    assert (needs_a_start(), needs_a_start()) == (True, False)
    (top / "home" / FILES["opencode"]).with_suffix(".js").unlink()
    assert needs_a_start()


@pytest.mark.parametrize("hooks", [{"preToolUse": [THEIRS]}, {"stop": [THEIRS]}])
def test_a_persons_own_hooks_stay(top, hooks):
    path, content = top / "home/.cursor/hooks.json", json.dumps({"version": 1, "hooks": hooks}, indent=2)
    path.parent.mkdir()
    path.write_text(content)
    assert main(["install", "cursor"]) == 0
    assert "hook cursor" in json.loads(path.read_text())["hooks"]["preToolUse"][-1]["command"]
    assert (main(["uninstall", "cursor"]), path.read_text()) == (0, content)


@pytest.mark.parametrize(
    ("host", "file", "change", "problem"),
    [
        ("copilot", ".copilot/settings.json", lambda _: '// mine\n{"disableAllHooks": true,}', "turns the hook off"),
        ("copilot", FILES["copilot"], lambda text: f"\ufeff{text}", "byte order mark"),
        ("cursor", FILES["cursor"], lambda text: text.replace("true", "false"), "would go through"),
    ],
)
def test_doctor_names_what_disarms_the_hook(top, capsys, host, file, change, problem):
    main(["install", host])
    path = top / "home" / file
    path.write_text(change(path.read_text() if path.exists() else ""))
    assert main(["doctor"]) == 1
    assert problem in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("tool", "name"), [("my-wiki-get-page", "mcp__my-wiki__get-page"), ("a-b-get_page", "mcp__a-b__get_page")]
)
def test_copilots_mcp_tools_get_the_names_that_rules_spell(workspace, tool, name):
    (workspace / ".mcp.json").write_text('{"mcpServers": {"my": {}, "my-wiki": {}}}')
    assert find_host("copilot").read_payload({"tool_name": tool, "tool_input": {}}).tool == name


@pytest.mark.parametrize(("tool", "expected"), [("sql", "ask"), ("question", "ask"), ("write", "allow")])
def test_a_policys_test_of_a_tool_with_a_common_name_is_not_taken_for_a_hosts(top, tool, expected):
    case = f'tests = [{{ tool = "{tool}", input = {{ text = "hello" }}, expect = "{expected}" }}]'
    (top / "own.toml").write_text(f'mode = "default"\nallow = ["write"]\n{case}')
    assert main(["test", "--policy", str(top / "own.toml")]) == 0


def as_copilot(top, workspace, words, tool, input):
    """The hook's answer under a stand-in for the Copilot process, which has `words` on its command line."""
    (hook,) = json.loads((top / "home" / FILES["copilot"]).read_text())["hooks"]["PreToolUse"]
    (top / "copilot").write_text(f"{hook['command']}\n")
    event = {"session_id": "s", "cwd": str(workspace), "tool_name": tool, "tool_input": input}
    done = subprocess.run(["sh", top / "copilot", *words], input=json.dumps(event).encode(), capture_output=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout or "{}").get("permissionDecision")


@pytest.mark.parametrize(
    ("words", "tool", "input", "told"),
    [
        ([], "Bash", {"command": "ls"}, "allow"),
        (["--deny-tool", "shell(git push)", "write", "--model", "shell(ls)"], "Bash", {"command": "ls"}, "allow"),
        (["--deny-tool", "write", "shell(ls)"], "Bash", {"command": "ls"}, None),
        (["--deny-tool=write, shell(ls:*)"], "Bash", {"command": "l's'"}, None),
        (["--deny-tool", "shell"], "Bash", {"command": "ls"}, None),
        (["--server"], "Bash", {"command": "ls"}, None),
        ([], "Bash", {"command": "ls", "requestSandboxBypass": True}, None),
        ([], "WebFetch", {"url": "http://localhost"}, "allow"),
        (["--deny-url", "http://localhost"], "WebFetch", {"url": "http://localhost"}, None),
        (["--deny-url", "http://localhost"], "Bash", {"command": "curl localhost"}, None),
        ([], "exit_plan_mode", {}, None),
    ],
)
def test_copilot_gets_no_allow_that_may_override_a_rule_of_its_own(top, workspace, words, tool, input, told):
    (top / "state/policy.toml").write_text('default = "allow"')
    main(["install", "copilot", "--no-sandbox"])
    assert as_copilot(top, workspace, words, tool, input) == told


@pytest.mark.parametrize(
    ("rules", "told"),
    [
        ('ask = ["Bash(@sandboxed)"]', ["ask", "ask"]),
        ('allow = ["Bash(make)"]\nask = ["Bash(@sandboxed)"]', ["ask", "ask"]),
        ('allow = ["Bash(make)"]\nlimits = [{ match = "Bash(@sandboxed)", max = 1 }]', ["allow", "ask"]),
    ],
)
def test_copilot_is_told_of_an_ask_that_holds_only_in_the_sandbox(top, workspace, rules, told):
    require(shutil.which("bwrap"), "bubblewrap")
    (top / "state/policy.toml").write_text(rules)
    main(["install", "copilot"])
    assert [as_copilot(top, workspace, [], "Bash", {"command": "make"}) for _ in told] == told


@pytest.mark.parametrize(
    ("text", "told"),
    [('\ufeff{"deniedUrls": ["localhost",],}', None), ('{}\r\n// "deniedUrls": ["localhost"]', "allow")],
)
def test_copilots_denied_urls_are_seen_however_the_file_is_saved(top, workspace, text, told):
    (top / "state/policy.toml").write_text('default = "allow"')
    main(["install", "copilot", "--no-sandbox"])
    (top / "home/.copilot/settings.json").write_text(text)
    assert as_copilot(top, workspace, [], "WebFetch", {"url": "http://localhost"}) == told


@pytest.mark.parametrize(
    "path",
    [
        *(".github/copilot/settings.local.json", ".github/extensions/a/extension.mjs", ".github/mcp.json"),
        *("opencode.json", "src/opencode.jsonc", ".opencode/tools/a.ts", ".opencode/agents/a.md", ".cursor/cli.json"),
        *("../home/.copilot/permissions-config.json", "../moved/settings.json", "tui.json", ".opencode/tui.jsonc"),
    ],
)
def test_a_write_to_what_these_hosts_obey_asks(top, workspace, monkeypatch, path):
    monkeypatch.setenv("COPILOT_HOME", str(top / "moved"))
    gate = Gate(workspace, policy(default="allow"), roots=[top])
    assert [
        gate.check("write_file", {"path": each, "content": ""}).decision for each in (path, ".opencode/plans/a.md")
    ] == ["ask", "allow"]


@pytest.mark.parametrize(("folder", "decision"), [("~", "deny"), ("~/.", "deny"), (".", "allow"), ("", "allow")])
def test_opencode_runs_a_line_in_a_folder_that_is_named_with_a_tilde(workspace, folder, decision):
    (workspace / "~").symlink_to("hr")
    gate = Gate(workspace, policy(deny=["Read(hr/**)"], default="allow"), tools=find_host("opencode").tools)
    assert gate.check("bash", {"command": "cat pay.csv", "workdir": folder or None}).decision == decision


def as_cursor(hook, top, workspace, tool, input):
    event = {"conversation_id": "c1", "hook_event_name": "preToolUse", "cursor_version": "3.11.25"}
    event |= {"workspace_roots": [str(workspace)], "tool_name": tool, "tool_input": input, "tool_use_id": "1"}
    options = {"cwd": top / "home", "env": os.environ | {"CURSOR_PROJECT_DIR": str(workspace)}, "check": False}
    return subprocess.run(hook["command"], shell=True, input=json.dumps(event).encode(), capture_output=True, **options)


@pytest.mark.parametrize(
    ("tool", "input", "permission"),
    [
        ("Shell", {"command": "ls", "cwd": ""}, "allow"),
        ("Shell", {"command": "make"}, "deny"),
        ("Shell", {"command": "cat pay.csv", "working_directory": "hr"}, "deny"),
        ("Shell", {"command": "cat pay.csv", "cwd": "hr"}, "deny"),
        ("Read", {"file_path": "README.md"}, "ask"),
        ("Read", {"path": "hr/pay.csv"}, "deny"),
        ("Read", {"file_path": "README.md", "path": "hr/pay.csv"}, "deny"),
        ("Write", {"file_path": ".cursor/hooks.json", "content": ""}, "deny"),
        ("Delete", {"file_path": "hr/pay.csv"}, "deny"),
        ("Grep", {"pattern": "x", "path": "hr"}, "deny"),
    ],
)
def test_each_answer_to_cursor_has_a_permission(top, workspace, tool, input, permission):
    main(["install", "cursor"])
    (hook,) = json.loads((top / "home/.cursor/hooks.json").read_text())["hooks"]["preToolUse"]
    assert json.loads(as_cursor(hook, top, workspace, tool, input).stdout)["permission"] == permission
    assert json.loads((top / "state/audit.jsonl").read_text())["session"] == "c1"


def test_claude_codes_hook_blocks_in_cursor_until_cursor_has_its_own(top, workspace):
    main(["install", "claude-code", "--no-sandbox"])
    (hook,) = json.loads((top / "home/.claude/settings.json").read_text())["hooks"]["PreToolUse"][0]["hooks"]
    done = as_cursor(hook, top, workspace, "Shell", {"command": "ls"})
    assert (done.returncode, b"gatepost install cursor" in done.stderr) == (2, True)
    main(["install", "cursor"])
    done = as_cursor(hook, top, workspace, "Shell", {"command": "ls"})
    assert (done.returncode, json.loads(done.stdout)) == (0, {"permission": "ask", "continue": True})
