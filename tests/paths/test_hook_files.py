"""Writes to files that run code later ask, whether a name or a setting makes them so."""

import json
import os
import subprocess

import pytest
from support import git

from gatepost import Gate, policy
from gatepost.paths import small_files


@pytest.fixture
def repository(top):
    git(top, "init", "-q", "app")
    return top / "app"


def writes(gate, *paths):
    return [gate.check("bash", {"command": f"echo x > '{path}'"}).decision for path in paths]


@pytest.mark.parametrize(
    "path",
    """.husky/pre-commit .husky/_/h web/.Husky/pre-push .githooks/post-merge .pre-commit-config.yaml lefthook.yml
    .claude/hooks/format.py .claude/skills/a/SKILL.md .claude/skills/a/run.py .claude/commands/a.md .claude/agents/a.md
    .codex/rules/a.rules .gemini/commands/a.toml .vscode/tasks.json opencode.json ../home/.claude/shell-snapshots/a.sh
    ../home/.config/systemd/user/a.service ../home/Library/LaunchAgents/a.plist""".split(),  # noqa: SIM905
)
def test_a_file_that_a_tool_runs_unasked_is_written_only_if_a_rule_names_it(repository, path):
    assert writes(Gate(repository, policy(allow="Edit(**)")), path) == ["ask"]
    assert writes(Gate(repository, policy(allow=f"Edit(./{path})")), path) == ["allow"]


@pytest.mark.parametrize(
    ("line", "decision"),
    [
        ("echo x > src/hooks/useCart.js", "allow"),
        ("echo x > .claude/worktrees/a/src/app.py", "allow"),
        ("echo x > .claude/plans/a.md", "allow"),
        ("echo x > node_modules/a/.husky/pre-commit", "allow"),
        ("cat .husky/pre-commit", "allow"),
        ("python .claude/skills/a/run.py", "allow"),
        ("python edit.py .claude/skills/a/SKILL.md", "ask"),
        ("python edit.py .husky/pre-commit", "ask"),
    ],
)
def test_everyday_work_near_such_files_stays_quiet(repository, line, decision):
    assert Gate(repository, policy()).check("bash", {"command": line}).decision == decision


@pytest.mark.parametrize(
    "text",
    [
        "[core]\n\thooksPath = tools/my hooks\n",
        '\ufeff[CORE] HOOKSPATH="tools/my hooks" ; why\r\n',
        "[core]\nbare = false # hooksPath = src\nhooksPath = tools/my \\\nhooks/ # why",
        '[alias]\nx = "!echo [core] \\" hooksPath = src"\n[core]\nhooksPath = ./tools/"my hooks"',
    ],
    ids=range(4),
)
@pytest.mark.parametrize(
    "place", ["repository", "worktree", "home", "xdg", "global", "system", "include", "conditional"]
)
def test_the_hooks_folder_is_found_wherever_and_however_git_reads_it(top, repository, monkeypatch, place, text):
    file = {
        "repository": repository / ".git/config",
        "worktree": repository / ".git/config.worktree",
        "home": top / "home/.gitconfig",
        "xdg": top / "home/.config/git/config",
    }.get(place, repository / "shared.ini")
    if place in ("global", "system"):
        monkeypatch.setenv(f"GIT_CONFIG_{place.upper()}", str(file))
    key, value = {
        "worktree": ("extensions.worktreeConfig", "true"),
        "include": ("include.path", "../shared.ini"),
        "conditional": ("includeIf.gitdir:app/.path", "../shared.ini"),
    }.get(place, ("user.name", "t"))
    git(repository, "config", key, value)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode())
    by_git = subprocess.check_output(["git", "rev-parse", "--git-path", "hooks"], cwd=repository, text=True)
    assert os.path.normpath(by_git.strip()) == "tools/my hooks"
    paths = "tools/my hooks/pre-commit", file, "tools/a", "src/a"
    assert writes(Gate(repository, policy()), *paths) == ["ask", "ask", "allow", "allow"]


@pytest.mark.parametrize(
    "variables",
    [
        {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "core.hooksPath", "GIT_CONFIG_VALUE_0": "~/hooks"},
        {"GIT_CONFIG_PARAMETERS": "'user.name'='t' 'core.hooksPath'='~/hooks'"},
    ],
)
def test_the_hooks_folder_may_come_from_the_environment(top, repository, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert writes(Gate(repository, policy()), top / "home/hooks/pre-push") == ["ask"]


def test_it_holds_from_above_in_a_worktree_for_any_tool_and_as_soon_as_it_is_set(top, repository, monkeypatch):
    monkeypatch.setattr(small_files, "COARSEST_CLOCK", 0)  # so that what was read is remembered
    git(repository, "commit", "-q", "--allow-empty", "-m", "start")
    git(repository, "worktree", "add", "-q", "../fix")
    gate = Gate(top, policy())
    assert writes(gate, "app/ci/pre-commit", "fix/ci/pre-commit") == ["allow", "allow"]
    git(repository, "config", "core.hooksPath", "ci")
    assert writes(gate, "app/ci/pre-commit", "fix/ci/pre-commit", "ci/pre-commit") == ["ask", "ask", "allow"]
    (top / "new/ci").mkdir(parents=True)
    (top / "new/ci/pre-push").touch()
    for line in ("cp -r new/. app", "python edit.py app/ci/pre-commit", "ln -s new app/ci"):
        assert gate.check("bash", {"command": line}).decision == "ask"
    assert gate.check("write_file", {"path": "app/ci/pre-commit", "content": ""}).decision == "ask"


@pytest.mark.parametrize(("folder", "decision"), [(".", "ask"), ("/dev/null", "allow")])
def test_a_hooks_folder_that_is_the_checkout_or_nothing_leaves_other_files_alone(repository, folder, decision):
    git(repository, "config", "core.hooksPath", folder)
    assert writes(Gate(repository, policy()), "pre-commit", "app.py") == [decision, "allow"]


def test_a_script_that_a_hook_links_to_or_a_setting_names_is_guarded(repository):
    (repository / ".git/hooks/pre-push").symlink_to("../../scripts/push.sh")
    git(repository, "config", "filter.notes.clean", "python scripts/strip.py %f")
    (repository / ".claude").mkdir()
    hook = {"type": "command", "command": 'cd src && bash "$CLAUDE_PROJECT_DIR"/scripts/check.sh TODO.md > out/log'}
    (repository / ".claude/settings.json").write_text(json.dumps({"hooks": {"Stop": [{"hooks": [hook]}]}}))
    gate = Gate(repository, policy())
    assert writes(gate, "scripts/push.sh", "scripts/strip.py", "scripts/check.sh") == ["ask"] * 3
    assert writes(gate, "scripts/other.sh", "TODO.md", "out/log") == ["allow"] * 3
    assert gate.check("bash", {"command": "bash scripts/check.sh"}).decision == "allow"


@pytest.mark.parametrize(
    "content", [b"[include]\npath = config\npath = config", b'\xff\0[core]\nhooksPath = "', b"[" * 99_999], ids=range(3)
)
def test_a_damaged_configuration_is_no_fault(repository, content):
    (repository / ".git/config").write_bytes(content)
    assert writes(Gate(repository, policy()), "app.py") == ["allow"]


@pytest.mark.parametrize("old", ["web", "ci"])
def test_a_gate_that_lasts_sees_a_named_folder_become_a_link(repository, monkeypatch, old):
    monkeypatch.setattr(small_files, "COARSEST_CLOCK", 0)  # so that what was read is remembered
    git(repository, "config", "core.hooksPath", "ci/hooks")
    git(repository, "config", "core.pager", "sh web/hooks/pre-push")
    (repository / old / "hooks").mkdir(parents=True)
    gate = Gate(repository, policy())
    assert writes(gate, f"{old}/hooks/pre-push", "tools/hooks/pre-push") == ["ask", "allow"]
    (repository / old).rename(repository / "tools")
    (repository / old).symlink_to("tools")
    assert writes(gate, "tools/hooks/pre-push") == ["ask"]


@pytest.mark.parametrize("key", ["bash", "command"])
@pytest.mark.parametrize("folder", ["app/.github/hooks", "home/.copilot/hooks"])
def test_a_script_that_a_file_in_a_folder_of_hooks_names_is_guarded(top, repository, folder, key):
    (top / folder).mkdir(parents=True)
    (top / folder / "own.json").write_text(json.dumps({"hooks": {"preToolUse": [{key: "./scripts/check.sh"}]}}))
    assert writes(Gate(repository, policy()), "scripts/check.sh", "scripts/other.sh") == ["ask", "allow"]


def test_a_gate_that_lasts_sees_settings_appear_in_a_folder_that_was_missing(repository, monkeypatch):
    monkeypatch.setattr(small_files, "COARSEST_CLOCK", 0)  # so that what was read is remembered
    gate = Gate(repository, policy())
    for folder in (".github", ".github/copilot"):
        assert writes(gate, "scripts/check.sh") == ["allow"]
        (repository / folder).mkdir()
    assert writes(gate, "scripts/check.sh") == ["allow"]
    (repository / ".github/copilot/settings.json").write_text('{"command": "./scripts/check.sh"}')
    assert writes(gate, "scripts/check.sh") == ["ask"]


def test_a_path_that_is_too_long_to_exist_is_not_looked_for_folder_by_folder(top, monkeypatch):
    looked_for = []
    monkeypatch.setattr(small_files, "exists", looked_for.append)
    assert small_files.Files().text(f"{top}{'/a' * 5000}") == ""
    assert looked_for == []
