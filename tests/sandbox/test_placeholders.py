"""Placeholders for protected paths that do not exist yet."""

import json
import subprocess
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

GIT = "git -c user.name=t -c user.email=t@example.org"


def test_git_works_and_sees_no_placeholder(sandbox, project):
    subprocess.run(["git", "init", "-q", "--template=", project.path], check=True)
    (project.path / ".claude").mkdir()
    git_files = (".git/hooks", ".git/config", ".git/config.worktree", ".git/commondir")
    others = (".claude/settings.json", ".codex/config.toml", ".mcp.json", ".envrc")
    project.confine(unreadable=(), unwritable=project.paths(*git_files, *others))
    status = subprocess.run(["git", "status", "-s"], cwd=project.path, capture_output=True, text=True).stdout
    ended = project.run(sandbox, "sh", "-ec", f"git status -s; git add -A; {GIT} commit -qm first; git status -s")
    assert (ended.stdout, ended.stderr, ended.returncode) == (status, "", 0)
    writes = [f"open({name!r}, 'w')" for name in (".git/hooks/pre-commit", *git_files, *others)]
    assert not project.attempt(sandbox, *writes)


def test_a_git_file_that_points_elsewhere_cannot_be_replaced(bubblewrap, project):
    (project.path / ".git").write_text("gitdir: ../out\n")
    project.confine(unwritable=project.paths(".git/hooks", ".git/config"))
    assert not project.attempt(bubblewrap, "os.remove('.git')", "open('.git', 'w')")


def test_a_missing_policy_file_never_looks_broken(bubblewrap, project):
    (project.path / ".gatepost/policy.toml").unlink()
    project.confine(unwritable=project.paths(".gatepost/policy.toml", "a.toml", "b.json", "new/policy.toml"))
    with project.wrap(bubblewrap, "true"):
        assert not (project.path / ".gatepost/policy.toml").exists()
        assert not (project.path / "new/policy.toml").exists()
        assert tomllib.loads((project.path / "a.toml").read_text()) == {}
        assert json.loads((project.path / "b.json").read_text()) == {}
    assert not project.attempt(bubblewrap, "open('.gatepost/policy.toml', 'w')")


def test_a_placeholder_lasts_until_the_last_command_ends(sandbox, project):
    before = project.listing()
    first = project.wrap(sandbox, "true")
    first.__enter__()
    script = "echo up; read go; mkdir -p conf; echo x > conf/new.toml; echo x > rules.toml; echo end"
    with project.wrap(sandbox, "sh", "-c", script) as launch:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(launch.argv, env=launch.env, **pipes) as second:
            assert second.stdout.readline() == b"up\n"
            first.__exit__(None, None, None)
            assert second.communicate(b"go\n")[0] == b"end\n"
    assert project.listing() == before


def test_many_commands_at_once_all_start_and_leave_nothing(bubblewrap, project):
    before = project.listing()
    script = "mkdir -p conf; echo x > conf/new.toml || echo refused"
    with ThreadPoolExecutor(6) as pool:
        said = list(pool.map(lambda _: project.run(bubblewrap, "sh", "-c", script).stdout, range(48)))
    assert said == ["refused\n"] * 48
    assert project.listing() == before


def test_what_a_person_saves_in_its_place_is_kept(bubblewrap, project):
    with project.wrap(bubblewrap, "true"):
        (project.path / "rules.toml").write_text("version = 1\n")
        (project.path / "conf/new.toml").write_text("version = 1\n")
    assert (project.path / "rules.toml").read_text() == (project.path / "conf/new.toml").read_text() == "version = 1\n"


def test_an_error_in_the_caller_passes_through_and_leaves_nothing(sandbox, project):
    before = project.listing()
    with pytest.raises(FileNotFoundError), project.wrap(sandbox, "true"):
        raise FileNotFoundError
    assert project.listing() == before
