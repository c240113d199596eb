"""git works in the sandbox, and leaves the protected files as they are."""

import os
import shutil
import subprocess
import sys

import pytest
from support import git, require

PROTECTED = (".mcp.json", ".envrc", ".claude/settings.json", ".gatepost/notes.md", ".husky/pre-push", "tls.key")
BOTH = pytest.mark.parametrize("agent", ["bubblewrap", "srt"], indirect=True)


def outside(path, *words):
    return subprocess.run(["git", *words], cwd=path, capture_output=True, text=True, check=True).stdout


def commit(agent, message, files):
    agent.write(files)
    git(agent.path, "add", "-A")
    git(agent.path, "commit", "-qm", message)


def on_disk(agent):
    return {name: (agent.path / name).exists() and (agent.path / name).read_text() for name in PROTECTED}


@pytest.fixture
def repository(agent):
    (agent.path.parent / "home/.gitconfig").write_text(
        "[user]\nname = A\nemail = a@example.org\n[alias]\nco = checkout"
    )
    git(agent.path, "init", "-qb", "main")
    commit(agent, "start", {"app.py": "1\n", ".gitignore": "build\n"})
    return agent.path


@BOTH
def test_status_stash_and_clean_see_no_placeholder(agent, repository):
    agent.write({"app.py": "2\n", "new/file": "", "build/out": "", ".env": "KEY=1"})
    before, names = outside(repository, "status"), set(os.listdir(repository))
    assert agent.run("git status") == before
    script = "git stash -uq; git status -s; git stash pop -q; cat app.py; git clean -fd; git clean -fdX; git clean -fdx"
    assert agent.run(script) == "?? .env\n2\nRemoving new/\nRemoving build/\n"
    assert set(os.listdir(repository)) == names - {"new", "build"}


def test_workflows_can_be_added_but_not_hooks(agent, repository):
    script = "mkdir .github/workflows; echo on > .github/workflows/ci.yml; git add -A; git commit -qm ci"
    assert agent.run(script) == ""
    assert outside(repository, "ls-files", ".github") == ".github/workflows/ci.yml\n"
    assert os.listdir(repository / ".github") == ["workflows"]
    assert "Read-only" in agent.run("mkdir -p .github/hooks; echo {} > .github/hooks/a.json")


@pytest.mark.parametrize("had", [True, False], ids=["changed", "added"])
def test_a_checkout_of_other_protected_files_changes_none_on_disk(agent, repository, had):
    if had:
        commit(agent, "ours", dict.fromkeys(PROTECTED, "{}\n"))
    before = on_disk(agent)
    git(repository, "checkout", "-qb", "other")
    commit(agent, "theirs", {"app.py": "2\n", **dict.fromkeys(PROTECTED[:1] + PROTECTED[2:4], "[]\n")})
    if had:
        commit(agent, "more", dict.fromkeys(PROTECTED, "[1]\n"))
    git(repository, "checkout", "-q", "main")

    notice, *rest = agent.run("git co -q other; git status -s; cat app.py").splitlines()
    assert ("`.mcp.json`" in notice, "unchanged on disk" in notice, rest) == (True, True, ["2"])
    assert on_disk(agent) == before
    # The files that stayed behind are no change of the agent's, and the person sees them plainly.
    assert agent.run("echo 3 > app.py; git add -A; git commit -qam next; git show --format= --name-only") == "app.py\n"
    assert ".mcp.json" in outside(repository, "status", "-s")
    assert agent.run("git switch -q main 2>/dev/null; git status -s") == ""  # git warns that it removes no such file.
    assert (on_disk(agent), outside(repository, "status", "-s")) == (before, "")
    assert {line[0] for line in outside(repository, "ls-files", "-t").splitlines()} == {"H"}


def test_a_branch_without_the_protected_files_does_not_remove_them(agent, repository):
    git(repository, "branch", "old")
    commit(agent, "settings", dict.fromkeys(PROTECTED, "{}\n"))
    assert agent.run("git checkout -q old 2>/dev/null; git clean -fdx; git add -A; git diff --cached --stat") == ""
    assert agent.run("git checkout -q main; git status -s") == ""
    assert on_disk(agent) == dict.fromkeys(PROTECTED, "{}\n")


def test_a_rebase_passes_through_commits_that_change_protected_files(agent, repository):
    commit(agent, "settings", dict.fromkeys(PROTECTED, "{}\n"))
    git(repository, "branch", "topic")
    commit(agent, "on main", {"other.py": ""})
    git(repository, "checkout", "-q", "topic")
    commit(agent, "first", dict.fromkeys(PROTECTED, "[1]\n"))
    commit(agent, "second", {".mcp.json": "[2]\n", "app.py": "2\n"})
    before = on_disk(agent)
    assert agent.run("git rebase -q main; git status -s; git log -3 --format=%s") == "second\nfirst\non main\n"
    assert (on_disk(agent), outside(repository, "status", "-s")) == (before, "")


def test_a_commit_of_the_agents_own_cannot_put_a_protected_file_in_place(agent, repository):
    commit(agent, "settings", {".envrc": "safe\n"})
    agent.run(
        """blob=$(echo changed | git hash-object -w --stdin)
        printf "100644 $blob\\t%s\\n" .envrc .mcp.json .claude/settings.json | git update-index --index-info
        plain="$(git --exec-path)/git"
        $plain commit -qm made; git reset --hard || $plain reset --hard || $plain checkout-index -af"""
    )
    assert outside(repository, "show", "HEAD:.mcp.json") == "changed\n"
    assert {name: text for name, text in on_disk(agent).items() if text} == {".envrc": "safe\n"}


def test_tracked_files_that_are_hidden_look_unchanged(agent, repository):
    commit(agent, "secrets", {".npmrc": "token", "hr/pay.csv": "100"})
    agent.write({"app.py": "2\n"})
    session = agent.open(deny=["Read(hr/**)"])
    script = "git status -s; git diff --name-only; git add -A; git commit -qam next; git show --format= --name-only"
    assert agent.run(script, session) == " M app.py\napp.py\napp.py\n"
    assert agent.run("! cat .npmrc hr/pay.csv 2>/dev/null", session) == ""


def test_what_a_person_changed_in_a_protected_file_can_be_committed(agent, repository):
    commit(agent, "settings", {".envrc": "1\n"})
    agent.write({".envrc": "2\n", ".claude/commands/new.md": "text", "notes.swp": ""})
    agent.write({"../home/.config/git/ignore": "*.swp"})
    script = "git checkout -qb topic; git add -A; git commit -qm next; git show --format= --name-only"
    assert agent.run(script) == ".claude/commands/new.md\n.envrc\n"


def test_a_file_that_a_person_has_told_git_to_skip_is_never_lost(agent, repository):
    git(repository, "branch", "old")
    commit(agent, "settings", {"local.ini": "1\n"})
    git(repository, "update-index", "--skip-worktree", "local.ini")
    agent.write({"local.ini": "mine\n"})
    assert "would be overwritten" in agent.run("git reset -q --hard; git checkout old")
    assert (repository / "local.ini").read_text() == "mine\n"
    assert outside(repository, "ls-files", "-t", "local.ini") == "S local.ini\n"


def test_a_branch_can_be_renamed_and_deleted_and_a_real_failure_still_shows(agent, repository):
    git(repository, "branch", "--track", "tracking", "main")
    assert agent.run("git branch a; git branch -m a b; git branch -qd b; git branch") == "* main\n  tracking\n"
    assert agent.run("git branch -d gone").endswith("[exit code 1]")
    assert "`.git/config` is protected" in agent.run("git branch -m tracking renamed")


def test_a_linked_worktree_can_commit_and_no_more(agent, repository):
    tree = repository.parent / "fix"
    git(repository, "worktree", "add", "-q", tree)
    session = agent.open(tree)
    assert agent.run("echo 2 > app.py; git stash -q; git stash pop -q; git commit -qam fix", session) == ""
    assert outside(repository, "log", "-1", "--format=%s", "fix") == "fix\n"
    in_git = ("config", "hooks/pre-commit", "commondir", "worktrees/fix/commondir", "worktrees/fix/config.worktree")
    targets = [".git", *(f"../my project/{name}" for name in ("app.py", *(f".git/{name}" for name in in_git)))]
    assert (
        agent.run("".join(f"(echo >> '{path}' && echo '{path}') 2>/dev/null || :\n" for path in targets), session) == ""
    )


def test_a_submodule_can_commit_and_no_more(agent, repository):
    git(repository, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(repository), "lib")
    line, session = "echo x >> app.py; git commit -qam fix", agent.open(repository / "lib")
    assert (agent.run(f"cd lib; {line}"), agent.run(line, session)) == ("", "")
    assert outside(repository / "lib", "log", "--format=%s").split() == ["fix", "fix", "start"]
    own = (f"../.git/modules/lib/{name}" for name in ("config", "hooks/pre-commit", "commondir"))
    targets = (".git", "../app.py", "../.git/new", *own)
    assert agent.run("".join(f"(echo >> {path} && echo {path}) 2>/dev/null || :\n" for path in targets), session) == ""
    agent.write({"copy/.git": (repository / "lib/.git").read_text()})
    assert "Read-only" in agent.run("touch ../.git/modules/lib/new", agent.open(repository / "copy"))


def test_a_worktree_inside_a_folder_of_settings_can_commit(agent, repository):
    git(repository, "worktree", "add", "-q", ".claude/worktrees/fix")
    line = "echo x >> app.py && git add -A && git commit -qm fix && git status -s"
    assert agent.run(line, agent.open(repository / ".claude/worktrees/fix")) == ""
    assert agent.session.call("bash", {"command": f"cd .claude/worktrees/fix && {line}"}).text == ""
    assert outside(repository, "log", "--format=%s", "--name-only", "main..fix").split() == ["fix", "app.py"] * 2


def test_a_git_file_that_the_repository_does_not_know_opens_nothing(agent, repository):
    git(repository, "worktree", "add", "-q", "../fix")
    agent.write({"../copy/.git": (repository.parent / "fix/.git").read_text()})
    assert "Read-only" in agent.run("touch '../my project/.git/new'", agent.open(repository.parent / "copy"))


@pytest.mark.parametrize("with_server", [False, True])
def test_a_line_that_changes_nothing_sees_no_placeholder(agent, repository, with_server):
    commit(agent, "more", {"tls.key": "secret", ".github/workflows/ci.yml": "", ".env.example": ""})
    agent.write({"app.py": "2\n"})
    lines = [
        "ls -A 2>/dev/null | sort",
        "echo .[a-z]* .github/*",
        "git status -s && find . -type d | sort && stat -c %a .",
        "cd .github && ls -A && git diff --name-only",
    ]
    wanted = [subprocess.run(["bash", "-c", line], cwd=repository, capture_output=True).stdout for line in lines]
    if with_server:
        agent.run("sleep 600 > /dev/null 2>&1 &")
        assert (repository / ".github/hooks").exists()
    assert [agent.session.call("bash", {"command": line}).text.encode() for line in lines] == wanted
    assert "Permission denied" in agent.session.call("bash", {"command": "ls; cat tls.k$(echo ey)"}).text
    assert agent.session.call("bash", {"command": "ls > names"}).text == ""


def test_a_known_command_can_keep_its_cache_in_the_workspace(agent, repository):
    require(shutil.which("ruff"), "ruff")
    agent.write({"app.py": "x = 1\n"})
    session = agent.open(roots=[sys.prefix])  # A clone may lie in /tmp, out of the sandbox's sight.
    assert session.call("bash", {"command": "ls app.py && ruff check -q ."}).text == "app.py\n"
    assert (repository / ".ruff_cache").is_dir()


def test_the_folder_above_a_missing_protected_path_can_be_made(agent, repository):
    def run(line):
        return agent.session.call("bash", {"command": line}).text

    assert run("mkdir .github && mkdir .github/workflows && echo on > .github/workflows/ci.yml") == ""
    assert run("mkdir .gemini") == ""
    assert (os.listdir(repository / ".github"), os.listdir(repository / ".gemini")) == (["workflows"], [])
    run("mkdir .cursor; sh -c 'echo x > .cursor/hooks$0' .json")
    run("mkdir .codex; echo x > .codex/hooks.json")
    assert not any((repository / name).exists() for name in (".cursor/hooks.json", ".codex/hooks.json"))


def test_another_repository_can_be_deleted_whole(agent, repository):
    assert agent.run("git clone -q . scratch; echo > scratch/.envrc") == ""
    assert "Read-only" in agent.run("echo >> scratch/.git/config")
    assert agent.session.call("bash", {"command": "rm -rf scratch"}).text == ""
    assert not (repository / "scratch").exists()
