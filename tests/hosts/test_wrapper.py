"""The hook and the wrapper together, with no host between them. test_real_sandbox.py has the real hosts."""

import json
import os
import shlex
import shutil
import subprocess
import time

import pytest
from support import require

from gatepost.cli import main
from gatepost.hosts.agents import find_host
from gatepost.hosts.hooks.wrapping import original_line, wrapper_of
from gatepost.sandbox import end_session

USUAL = {"sandbox_policy": {"type": "workspace-write"}, "approval_policy": "on-request"}
WHERE = "test -d /run/gatepost && echo confined || echo outside"


class Installed:
    def __init__(self, name, top, workspace):
        self.host, self.top, self.workspace = find_host(name), top, workspace
        assert main(["install", name]) == 0
        self.wrapper, self.turn = wrapper_of(self.host), USUAL
        self.settings = top / "home" / self.host.settings.folder / self.host.settings.file
        self.environment = os.environ | json.loads(self.settings.read_text()).get("env", {})
        self.environment |= {"SHELL": "/bin/bash", "CLAUDE_CODE_SESSION_ID": str(top)}
        self.policy = top / "state/policy.toml"
        self.policy.write_text(self.policy.read_text().replace('roots = ["/tmp"]', ""))  # gatepost's home lies there

    def hook(self, line, **input):
        transcript = self.top / "transcript.jsonl"
        turn = json.dumps({"type": "turn_context", "payload": self.turn}, separators=(",", ":"))
        transcript.write_text(f'{turn}\n{{"type":"other","payload":{{"type":"turn_context"}}}}\n')
        event = {"tool_name": self.host.sandbox.tool, "tool_input": {"command": line, **input}}
        event |= {"session_id": str(self.top), "permission_mode": "acceptEdits", "transcript_path": str(transcript)}
        command = json.loads(self.settings.read_text())["hooks"][self.host.event][0]["hooks"][0]["command"]
        done = self.shell(command, input=json.dumps(event))
        assert done.returncode == 0, done.stderr
        answer = json.loads(done.stdout or "{}")
        answer |= answer.get("hookSpecificOutput", {})
        new = answer.get("updatedInput") or answer.get("tool_input") or {}
        return answer.get("permissionDecision") or answer.get("decision"), new.get("command")

    def shell(self, text, **options):
        options |= {"cwd": self.workspace, "env": self.environment, "capture_output": True, "text": True}
        return subprocess.run(["bash", "-c", text], **options)

    def prefixed(self, line, before="true"):
        """Run a line as Claude Code hands it to its prefix."""
        text = f"{before} && eval {shlex.quote(line)} < /dev/null && pwd -P >| {self.top}/cwd-{time.time_ns()}"
        return self.shell(shlex.join([self.wrapper, text]))


@pytest.fixture
def installed(request, top, workspace, monkeypatch):
    require(shutil.which("bwrap"), "bubblewrap")
    monkeypatch.chdir(workspace)
    for name in ("CLAUDE_PROJECT_DIR", "CLAUDE_CODE_SHELL_PREFIX", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "SANDBOX"):
        monkeypatch.delenv(name, raising=False)
    yield Installed(request.param, top, workspace)
    end_session(f"{request.param} {top}")


def on(*hosts):
    return pytest.mark.parametrize("installed", hosts, indirect=True)


@on("codex", "gemini")
def test_a_rewritten_line_runs_confined_and_only_once(installed):
    line = f'{WHERE}; echo "it\'s" >&2; exit 7'
    _, text = installed.hook(line)
    assert original_line(installed.host, text) == line
    first, second = installed.shell(text), installed.shell(text)
    assert (first.returncode, first.stdout) == (7, "confined\nit's\n")
    assert (second.returncode, second.stdout) == (126, "")
    assert "has not judged" in second.stderr


@on("gemini")
def test_a_job_in_the_background_outlives_its_command_and_can_still_write(installed):
    _, text = installed.hook("(sleep 0.3; echo late && touch wrote) &")
    assert installed.shell(text).stdout == "late\n"
    _, text = installed.hook("until test -e wrote; do sleep 0.05; done")
    assert installed.shell(text, timeout=60).returncode == 0


@on("gemini")
def test_a_line_stays_in_view_only_if_it_cannot_close_the_hosts_bracket(installed):
    installed.policy.write_text("")
    _, whole = installed.hook(WHERE + " # make")
    _, closing = installed.hook(f"true\n)\n{WHERE}\n(\ntrue")
    assert original_line(installed.host, whole) == WHERE + " # make"
    assert installed.shell(f"(\n{whole}\n)").stdout == "confined\n"
    assert "outside" not in installed.shell(f"(\n{closing}\n)").stdout


@on("gemini")
def test_an_ask_does_not_override_a_deny_rule_of_geminis(installed):
    assert installed.hook("git push -f")[0] == "ask"
    rule = '\ufeff[[rule]]\r\ntoolName = "run_shell_command"\r\ncommandRegex = "git push"\r\ndecision = "deny"\r\n'
    (installed.settings.parent / "policies/mine.toml").write_text(rule)
    assert installed.hook("cd src && git push -f")[0] == "deny"


@on("gemini")
@pytest.mark.parametrize(
    "settings",
    [{"tools": {"allowed": ["ShellTool(git)"]}}, {"security": {"toolSandboxing": True}}, {"policyPaths": ["/x"]}],
)
def test_gemini_is_left_to_itself_where_its_settings_would_not_work_with_the_wrapper(installed, settings):
    installed.settings.write_text(json.dumps(json.loads(installed.settings.read_text()) | settings))
    assert installed.hook("make") == (None, None)


@on("codex")
def test_the_wrapper_stands_in_only_for_codexs_usual_sandbox(installed):
    assert installed.hook("make")[1].startswith(installed.wrapper)
    for other in (
        {"sandbox_policy": {"type": "workspace-write", "network_access": True}},
        {"permission_profile": {"file_system": {"entries": [{"access": "deny"}]}}},
        {"approval_policy": "untrusted"},
        {"sandbox_policy": None},
    ):
        installed.turn = USUAL | other
        assert installed.hook("make") == (None, None)


@on("claude-code")
def test_a_confined_call_cannot_use_the_way_out_of_a_call_with_the_same_line(installed):
    assert installed.hook(WHERE, dangerouslyDisableSandbox=True)[0] == "ask"
    assert installed.hook(WHERE)[0] == "allow"
    assert [installed.prefixed(WHERE).stdout for _ in range(3)] == ["confined\n", "outside\n", "confined\n"]


@on("claude-code")
def test_a_line_that_skipped_the_hook_is_judged_by_the_wrapper(installed):
    installed.policy.write_text('deny = ["Bash(touch *)"]')
    assert "denied by rule" in installed.prefixed("touch made").stderr
    assert "Permission denied" in installed.prefixed("cat .env").stdout
    assert installed.hook("cat .env")[0] == "ask"  # and a person says yes
    assert installed.prefixed("cat .env").stdout == "# text\n"
    installed.policy.write_text("broken")
    assert installed.prefixed("echo ran").returncode == 126


@on("claude-code")
def test_the_persons_session_script_neither_hides_the_line_nor_gives_it_secrets(installed):
    before = "# it's from direnv\neval 'export DB_PASSWORD=hunter2' 'PORT=80'\n:"
    line = f"{WHERE}; echo $PORT $DB_PASSWORD"
    assert installed.hook(line)[0] == "allow"
    assert installed.prefixed(line, before).stdout == "confined\n80\n"
    assert installed.hook(line, dangerouslyDisableSandbox=True)[0] == "ask"
    assert installed.prefixed(line, before).stdout == "outside\n80 hunter2\n"


@on("claude-code")
@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_the_shells_start_up_file_does_not_bring_a_secret_back(installed, top, shell):
    require(shutil.which(shell), shell)
    (top / "home/.zshenv").write_text("export API_TOKEN=hunter2 PORT=80")
    installed.environment |= {"SHELL": shutil.which(shell), "BASH_ENV": str(top / "home/.zshenv")}
    installed.policy.write_text(f'roots = ["{top}/home"]\n{installed.policy.read_text()}')  # to be seen in /tmp
    assert installed.hook("echo $PORT $API_TOKEN")[0] == "allow"
    assert installed.prefixed("echo $PORT $API_TOKEN").stdout == "80\n"


@on("gemini")
def test_a_secret_that_a_line_comes_to_name_after_it_was_judged_stays_hidden(installed):
    decision, text = installed.hook("cat notes conf/*")
    assert decision == "allow"
    (installed.workspace / "notes").symlink_to(".env")
    (installed.workspace / "conf").mkdir()
    (installed.workspace / "conf/secrets.json").write_text("hunter2")
    assert installed.shell(text).stdout == "cat: notes: Permission denied\ncat: conf/secrets.json: Permission denied\n"


@on("claude-code")
@pytest.mark.parametrize(("tool", "where"), [("WebSearch", "outside\n"), ("Skill", "confined\n")])
def test_only_a_skill_takes_back_a_line_that_waits_for_its_yes(installed, tool, where):
    assert installed.hook(WHERE, dangerouslyDisableSandbox=True)[0] == "ask"
    command = json.loads(installed.settings.read_text())["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
    assert installed.shell(command, input=json.dumps({"tool_name": tool, "tool_input": {}})).returncode == 0
    assert installed.prefixed(WHERE).stdout == where


@on("claude-code")
def test_a_dry_run_confines_nothing(installed):
    installed.policy.write_text('dry_run = true\nallow = ["Bash(@sandboxed)"]')
    assert installed.hook(WHERE) == (None, None)
    assert installed.prefixed(WHERE).stdout == "outside\n"


@on("claude-code")
def test_a_hook_from_an_earlier_release_goes_on_as_it_was(installed, capsys):
    hooks = json.loads(installed.settings.read_text().replace(" --sandbox", ""))["hooks"]
    installed.settings.write_text(json.dumps({"hooks": hooks}))
    installed.policy.write_text('allow = ["Bash(@known)", "Bash(@sandboxed)"]')
    assert installed.hook("make") == (None, None)
    assert main(["doctor"]) == 0
    shown = " ".join(capsys.readouterr().out.split())
    assert "commands run outside the sandbox fix: run `gatepost install claude-code`" in shown
    assert 'add "Delete(@disposable)", "Read(@toolchain)", "Edit(@scratch)" to `allow`' in shown


@on("claude-code", "codex")
def test_no_sandbox_takes_the_sandbox_out_again(installed):
    assert main(["install", installed.host.name, "--no-sandbox"]) == 0
    assert json.loads(installed.settings.read_text()).keys() == {"hooks"}
    assert not list(installed.settings.parent.glob("rules/*"))
    assert installed.hook("make") == (None, None)


def test_install_leaves_another_prefix_alone_and_sets_up_the_rest(top, capsys):
    settings = top / "home/.claude/settings.json"
    settings.parent.mkdir()
    settings.write_text('{"env": {"CLAUDE_CODE_SHELL_PREFIX": "/mine"}}')
    assert main(["install", "claude-code"]) == 0
    assert "the sandbox is not used" in capsys.readouterr().err
    assert json.loads(settings.read_text())["env"] == {"CLAUDE_CODE_SHELL_PREFIX": "/mine"}
    assert "hook claude-code || exit 2" in settings.read_text()


@on("claude-code")
def test_pkill_does_not_find_its_pattern_in_its_own_shell(installed):
    ended = installed.prefixed(
        "echo token=abcdefgh12345678; pgrep -fc only-in-this-line; echo ${GATEPOST_COMMAND-gone}"
    )
    assert ended.stdout == "token=abcdefgh12345678\n0\ngone\n"


@on("claude-code")
@pytest.mark.parametrize(
    ("tool", "mode", "wanted"),
    [("Read", "default", "allow"), ("Write", "acceptEdits", "allow"), ("Write", "default", None)],
)
def test_the_hosts_file_tools_use_scratch_files_as_they_do_the_projects(installed, top, tool, mode, wanted):
    installed.policy.write_text(f'roots = ["{top}/scratch"]\n{installed.policy.read_text()}')
    event = {"tool_name": tool, "tool_input": {"file_path": f"{top}/scratch/a.log"}, "permission_mode": mode}
    command = json.loads(installed.settings.read_text())["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
    answer = json.loads(installed.shell(command, input=json.dumps(event)).stdout or "{}")
    assert answer.get("hookSpecificOutput", {}).get("permissionDecision") == wanted


@on("claude-code")
def test_install_says_how_to_have_the_sandbox_hold_claude_codes_own_file_denies(installed, capsys):
    settings = json.loads(installed.settings.read_text()) | {"permissions": {"deny": ["Read(vault.ini)"]}}
    installed.settings.write_text(json.dumps(settings))
    assert main(["install", "claude-code"]) == 0
    assert main(shlex.split(capsys.readouterr().err.partition("run `gatepost ")[2].partition("`")[0])) == 0
    assert "Permission denied" in installed.prefixed('python3 -c \'open("vault" + ".ini")\'').stdout
