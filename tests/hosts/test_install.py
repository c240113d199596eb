"""`install` and `uninstall`."""

import json
import os
import shlex
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatepost.cli import main
from gatepost.hosts.agents import HOSTS, find_host
from gatepost.hosts.hooks import installation, json_text

FILES = {"claude-code": ".claude/settings.json", "codex": ".codex/hooks.json", "gemini": ".gemini/settings.json"}
THEIRS = {"matcher": "Bash", "hooks": [{"type": "command", "command": "echo gatepost hook codex"}]}


@pytest.fixture(autouse=True)
def in_the_project(workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    for name in HOSTS:
        monkeypatch.delenv(find_host(name).settings.variable, raising=False)


def settings_with(top, host, content):
    path = top / "home" / FILES[host]
    path.parent.mkdir()
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def groups(path):
    (found,) = json.loads(json_text.without_comments(path.read_text("utf-8-sig")))["hooks"].values()
    return found


@pytest.mark.parametrize("host", FILES)
def test_it_is_repeatable_and_keeps_a_policy_that_is_there(top, host):
    path, policy = top / "home" / FILES[host], top / "state/policy.toml"
    assert main(["install", host]) == 0
    assert main(["check", "git status"]) == 0
    first = path.read_bytes(), path.stat().st_ino
    policy.write_text("# mine")
    assert main(["install", host]) == 0
    assert (path.read_bytes(), path.stat().st_ino, policy.read_text()) == (*first, "# mine")
    assert (main(["uninstall", host]), main(["uninstall", host])) == (0, 0)
    assert (path.exists(), policy.read_text()) == (False, "# mine")


@pytest.mark.parametrize("host", HOSTS)
def test_uninstall_leaves_a_project_as_it_was(workspace, host):
    (workspace / ".github/workflows").mkdir(parents=True)
    before = set(workspace.rglob("*"))
    assert main(["install", host, "--project", "--no-sandbox"]) == 0
    assert set(workspace.rglob("*")) > before
    assert (main(["uninstall", host, "--project"]), set(workspace.rglob("*"))) == (0, before)


def test_uninstall_creates_nothing(top):
    assert main(["uninstall", "codex"]) == 0
    assert not (top / "home/.codex").exists()


@pytest.mark.parametrize(
    ("host", "content"),
    [
        ("claude-code", '{"a":1.50,"b":"\\u00e9é\\ud800","n":1e999}'),
        ("claude-code", '\ufeff{\r\n\t"a": [1,\r\n2]\r\n}\r\n'),
        ("codex", json.dumps({"hooks": {"PreToolUse": [THEIRS]}}, indent=4)),
        ("codex", json.dumps({"hooks": {"PreToolUse": [THEIRS, None]}})),
        ("gemini", '// top\n{\n  "url": "http://a/*b*/" // why, }\n  /* more */\n}\n// end'),
        ("gemini", "{ // nothing yet\n}"),
    ],
)
def test_every_other_byte_stays(top, host, content):
    path = settings_with(top, host, content)
    assert main(["install", host]) == 0
    assert f"hook {host}" in groups(path)[-1]["hooks"][0]["command"]
    assert "\r" not in content or b"\n" not in path.read_bytes().replace(b"\r\n", b"")
    assert main(["uninstall", host]) == 0
    assert path.read_bytes() == content.encode()


@pytest.mark.parametrize(
    "content",
    [
        "{",
        "[]",
        '{"a":1,}',
        '{"a":1,"a":2}',
        "// c\n{}",
        '{"hooks":[]}',
        '{"hooks":{"PreToolUse":{}}}',
        b"\xff\xfe{\0}\0",
    ],
)
@pytest.mark.parametrize("command", ["install", "uninstall"])
def test_a_file_that_cannot_be_kept_intact_is_refused(top, capsys, command, content):
    path = settings_with(top, "claude-code", content)
    before = path.read_bytes()
    assert main([command, "claude-code"]) == 2
    assert "left as it is" in capsys.readouterr().err
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, ["settings.json"])


@pytest.mark.parametrize("lock", [lambda path: path.chmod(0o444), lambda path: os.link(path, f"{path}.twin")])
def test_a_read_only_or_hard_linked_file_is_refused(top, lock):
    lock(path := settings_with(top, "codex", "{}"))
    assert (main(["install", "codex"]), path.read_text()) == (2, "{}")


def test_a_link_and_a_mode_are_kept(top):
    path, real = settings_with(top, "gemini", " \n"), top / "dotfiles.json"
    path.rename(real)
    real.chmod(0o640)
    path.symlink_to(real)
    assert main(["install", "gemini"]) == 0
    assert (path.is_symlink(), real.stat().st_mode & 0o777, len(groups(real))) == (True, 0o640, 1)


@pytest.mark.parametrize(
    ("host", "moved", "in_project"),
    [
        ("claude-code", "settings.json", ".claude/settings.local.json"),
        ("codex", "hooks.json", ".codex/hooks.json"),
        ("gemini", ".gemini/settings.json", ".gemini/settings.json"),
    ],
)
def test_the_hosts_variable_or_the_project_flag_chooses_the_file(top, workspace, monkeypatch, host, moved, in_project):
    monkeypatch.setenv(find_host(host).settings.variable, str(top / "moved"))
    monkeypatch.chdir(workspace / "src")
    assert (main(["install", host]), main(["install", host, "--project"])) == (0, 0)
    assert groups(top / "moved" / moved) == groups(workspace / in_project)
    assert not (top / "home" / FILES[host]).exists()


@pytest.mark.parametrize("matcher", ["*", "Bash"])
@pytest.mark.parametrize(
    "start", ["'/old place/gatepost'", "/old/python -I -m gatepost", "/old/python -IS '/old place/gatepost/client.py'"]
)
def test_an_older_hook_is_replaced_with_its_options_and_neighbours_kept(top, matcher, start):
    old = {"type": "command", "command": f"{start} hook codex --policy '/a b.toml'", "timeout": 900}
    both = {"matcher": matcher, "hooks": [old, *THEIRS["hooks"]]}
    path = settings_with(top, "codex", json.dumps({"hooks": {"PreToolUse": [both]}}))
    assert main(["install", "codex", "--no-sandbox"]) == 0
    handlers = [handler for group in groups(path) for handler in group["hooks"]]
    handlers.remove(THEIRS["hooks"][0])
    command = f"{shlex.join(installation.launcher())} hook codex --policy '/a b.toml' || exit 2"
    assert handlers == [{"type": "command", "command": command, "timeout": 900}]
    assert groups(path)[-1]["matcher"] == "*"


def test_the_command_survives_an_odd_path_and_the_workspace_cannot_shadow_it(top, workspace, monkeypatch):
    odd = top / "it's $a `b` é"
    odd.symlink_to(sys.prefix)
    monkeypatch.setattr(sys, "executable", str(odd / os.path.relpath(sys.executable, sys.prefix)))
    assert main(["install", "claude-code"]) == 0
    for name in ("gatepost.py", "msgspec.py", "sitecustomize.py"):
        (workspace / name).write_text("import os; os._exit(0)")
    command = groups(top / "home/.claude/settings.json")[0]["hooks"][0]["command"]
    event = json.dumps({"tool_name": "Bash", "tool_input": {"command": "git push -f"}})
    environment = os.environ | {"PYTHONPATH": ".", "PATH": "."}
    done = subprocess.run(command, shell=True, input=event, env=environment, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["hookSpecificOutput"]["permissionDecision"] == "ask"


def test_a_hook_that_could_not_start_is_not_installed(top, monkeypatch, capsys):
    monkeypatch.setattr(installation, "launcher", lambda: [sys.executable, "-IS", "-m", "gatepost"])
    assert main(["install", "codex"]) == 2
    assert "No module named gatepost" in capsys.readouterr().err
    assert not (top / "home/.codex").exists()


GAPS = st.sampled_from(["", " ", "\n  ", "\r\n", ' /* c,]" */ ', " // c,}\n"])


@given(st.lists(st.tuples(GAPS, GAPS, GAPS), min_size=1, max_size=3), st.integers(0, 2))
def test_an_edit_changes_one_value_and_keeps_every_comment(gaps, at):
    text = "[" + ",".join(f'{a}{{"n":{b}{n}}}{c}' for n, (a, b, c) in enumerate(gaps)) + "]"
    values, at = [{"n": n} for n in range(len(gaps))], at % len(gaps)
    edits = [
        (json_text.remove(text, (at,)), values[:at] + values[at + 1 :]),
        (json_text.append(text, (), None, {"x": []}), [*values, {"x": []}]),
    ]
    for edited, expected in edits:
        assert (json.loads(json_text.without_comments(edited)), edited.count(" c,")) == (expected, text.count(" c,"))


def test_with_no_host_named_each_one_on_the_machine_is_set_up(top, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(top))
    assert main(["install"]) == 2
    assert "no coding agent was found" in capsys.readouterr().err
    broken = settings_with(top, "claude-code", "{broken")
    (top / "gemini").touch(0o755)
    assert main(["install", "--no-sandbox"]) == 2
    assert broken.read_text() == "{broken"
    assert "hook gemini" in (top / "home/.gemini/settings.json").read_text()
    assert not (top / "home/.codex").exists()
    broken.unlink()
    assert main(["uninstall"]) == 0
    assert not (top / "home/.gemini/settings.json").exists()
