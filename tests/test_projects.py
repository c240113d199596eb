"""A project is its repository: its rules hold in each worktree, from a subfolder and from the folder above."""

import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import git

from gatepost import Cause, Gate, Rule, compose_policies, permission_file_policy, policy
from gatepost.cli import main as run_command
from gatepost.engine.proposals import rules_for
from gatepost.engine.state import ToolCall
from gatepost.hosts.agents import host_tools
from gatepost.inbox.stored_actions import pack
from gatepost.paths import repository, small_files

NESTED = "code/app/.claude/worktrees/topic"
CHECKOUTS = ("code/app", NESTED, "code/app-fix")
TRACKED = ("secrets/key.txt", "src/app.py", "web/src/page.js", "web/secrets/token.txt", ".claude/settings.json")


@pytest.fixture(autouse=True)
def main(top):
    """A repository with a nested worktree and a sibling one."""
    main = top / "code/app"
    for name in TRACKED:
        write(main / name, "text\n")
    git(main, "init", "-q")
    git(main, "add", ".")
    git(main, "commit", "-qm", "start")
    git(main, "worktree", "add", "-q", top / NESTED)
    git(main, "worktree", "add", "-q", "../app-fix")
    return main


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (0, 0))


def open_gate(workspace, permission=None, **options):
    permission = permission or permission_file_policy(workspace)
    return Gate(workspace, permission, tools=host_tools("claude-code"), **options)


def decide(gate, call, cwd=None):
    tool, input = ("Bash", {"command": call}) if isinstance(call, str) else (call[0], {"file_path": str(call[1])})
    return gate.check(tool, input, cwd=cwd).decision


@pytest.mark.parametrize("start", CHECKOUTS)
@pytest.mark.parametrize(
    "rule",
    [
        Rule("deny", "Read(secrets/**)"),
        Rule("deny", "Read(./*/key.txt)"),
        Rule("deny", "Read(./**/*.txt)", unless="Read(web/**)"),
        Rule("deny", when={"file_path": {"glob": "secrets/*"}}),
        Rule("deny", when={"file_path": {"startsWith": "secrets/"}}),
        Rule("deny", when={"file_path": {"not": {"startsWith": "web/"}}}),
        Rule("deny", where=lambda input: input["file_path"].startswith("secrets/")),
    ],
    ids=range(7),
)
def test_a_deny_holds_in_every_checkout_from_every_checkout(top, start, rule):
    gate = open_gate(top / start, policy(rules=[rule]))
    for checkout in CHECKOUTS:
        assert decide(gate, ("Read", "secrets/key.txt"), top / checkout) == "deny"
        assert decide(gate, ("Read", top / checkout / "secrets/key.txt")) == "deny"
        assert decide(gate, ("Read", top / checkout / "web/secrets/token.txt")) == "allow"


@pytest.mark.parametrize("start", ["code", *CHECKOUTS, "code/app/web", "code/app-fix/web", f"{NESTED}/web", "home"])
def test_a_projects_untracked_policy_holds_in_every_checkout_wherever_the_agent_starts(top, main, start):
    write(top / "state/policy.toml", 'default = "allow"')
    write(main / ".gatepost/policy.toml", 'deny = ["Read(secrets/**)", "Bash(git push *)"]')
    gate = open_gate(top / start)
    for checkout in (top / name for name in CHECKOUTS):
        assert decide(gate, f"cat {checkout}/secrets/key.txt") == "deny"
        assert decide(gate, f"cd {checkout} && git push") == "deny"
        assert decide(gate, f"grep -r text {checkout}") == "ask"
        assert decide(gate, f"cat {checkout}/web/secrets/token.txt") == "allow"


@pytest.mark.parametrize("checkout", CHECKOUTS)
def test_work_in_a_worktree_is_as_quiet_as_in_the_main_checkout(top, main, checkout):
    allow = ["Bash(@known)", "Bash(pytest *)", "Edit(src/**)", "Read(./.env)"]
    gate = open_gate(main, policy(allow=allow, default="mode"))
    calls = f"cd {top / checkout} && pytest", "cat src/app.py .env", "git -C . status", ("Write", "src/new.py")
    assert {decide(gate, call, top / checkout) for call in calls} == {"allow"}
    assert {decide(gate, call, top / checkout) for call in (("Write", "new.py"), "cat web/.env")} == {"ask"}


def test_an_agent_that_starts_in_a_worktree_does_not_get_the_other_checkouts_as_roots(top, main):
    gate = open_gate(top / NESTED, policy(deny="Edit(.claude/**)", default="mode"), mode="accept-edits")
    assert [decide(gate, ("Write", top / name / "src/app.py")) for name in CHECKOUTS] == ["ask", "allow", "ask"]
    assert decide(gate, ("Write", main / ".claude/notes.md")) == "deny"


def test_a_built_in_file_tool_gets_only_the_worktree_that_it_is_called_in(top, main):
    call = "read_file", {"path": str(top / "code/app-fix/src/app.py")}
    assert Gate(main).check(*call).decision == "deny"
    assert Gate(main).check(*call, cwd=top / "code/app-fix").decision == "allow"


def test_a_worktree_counts_from_the_moment_it_is_made_moved_or_planned(top, main, monkeypatch):
    monkeypatch.setattr(small_files, "COARSEST_CLOCK", 0)  # so that what was read is remembered
    gate = open_gate(main, policy(deny="Read(secrets/**)"))
    assert decide(gate, "cat ../new/secrets/key.txt") == "allow"
    assert decide(gate, "git worktree add ../new && cat ../new/secrets/key.txt") == "deny"
    git(main, "worktree", "add", "-q", "../new")
    assert decide(gate, "cat ../new/secrets/key.txt") == "deny"
    assert decide(gate, "git worktree move ../new ../moved && cat ../moved/secrets/key.txt") == "deny"
    git(main, "worktree", "move", "../new", "../moved")
    assert decide(gate, "cat ../moved/secrets/key.txt") == "deny"


def test_the_worktrees_of_a_bare_repository_are_one_project(top, main):
    git(top, "clone", "-q", "--bare", main, "bare.git")
    for name in ("one", "two"):
        git(top / "bare.git", "worktree", "add", "-q", f"../{name}")
    assert decide(open_gate(top / "one", policy(deny="Read(secrets/**)")), "cat ../two/secrets/key.txt") == "deny"


def claims_to_be_a_worktree(main, other):
    shutil.copy(main.parent / "app-fix/.git", other / ".git")


def is_claimed_by_the_repository(main, other):
    write(main / ".git/worktrees/forged/gitdir", f"{other}/.git\n")


def is_claimed_through_a_link(main, other):
    (main / "link").symlink_to(other)
    write(main / ".git/worktrees/forged/gitdir", f"{main}/link/.git\n")


def is_another_repositorys_worktree(main, other):
    git(main.parent, "clone", "-q", "app", "clone")
    git(main.parent / "clone", "worktree", "add", "-q", other)
    (main / ".git/worktrees/forged").symlink_to(main.parent / "clone/.git/worktrees/other")


@pytest.mark.parametrize(
    "forge",
    [claims_to_be_a_worktree, is_claimed_by_the_repository, is_claimed_through_a_link, is_another_repositorys_worktree],
)
def test_a_forged_link_widens_nothing(top, main, forge):
    (other := top / "other").mkdir()
    forge(main, other)
    for start, target in ((main, other), (other, main)):
        gate = open_gate(start, policy(allow="Edit(src/**)", default="mode"), mode="accept-edits")
        assert decide(gate, ("Write", target / "src/app.py")) == "ask"


def test_a_subfolder_that_is_a_link_in_a_worktree_is_no_root(top, main):
    shutil.rmtree(top / "code/app-fix/web")
    (top / "code/app-fix/web").symlink_to(top / "home")
    call = open_gate(main / "web").judge(ToolCall("Bash", {"command": "ls"})).call
    assert call.workspace.roots == (str(main / "web"), str(top / NESTED / "web"))


@pytest.mark.parametrize("content", [b"", b"\xff\0\n", b"gitdir: ", b"gitdir: " + b"x/" * 9000, None])
def test_a_damaged_link_is_no_worktree(top, main, content):
    for path in (top / "code/app-fix/.git", main / ".git/worktrees/topic/gitdir"):
        path.unlink()
        os.mkfifo(path) if content is None else path.write_bytes(content)
    for start in CHECKOUTS:
        assert decide(open_gate(top / start, policy(deny="Read(secrets/**)")), "cat src/app.py") == "allow"
    assert decide(open_gate(main, policy(deny="Read(secrets/**)")), "cat ../app-fix/secrets/key.txt") == "deny"


def test_from_a_subfolder_denies_hold_at_the_top_too_and_allows_do_not(top, main):
    rules = [Rule("deny", "Read(secrets/**)"), Rule("deny", "Edit(./**/*.js)", unless="Edit(src/**)")]
    gate = open_gate(main / "web", policy(allow=["Edit(src/**)", "Bash(@known)"], rules=rules, default="mode"))
    for line in ("cat secrets/token.txt", "cat ../secrets/key.txt", "cat ../../app-fix/secrets/key.txt"):
        assert decide(gate, line) == "deny"
    assert [decide(gate, ("Write", path)) for path in ("src/page.js", "../src/app.py")] == ["allow", "ask"]


def test_the_sandboxes_placeholder_in_a_subfolder_does_not_hide_the_project_above(top, main):
    write(top / "state/policy.toml", 'default = "allow"\ndeny = ["Read(src/**)"]')
    write(main / ".gatepost/policy.toml", 'deny = ["Read(secrets/**)", "Bash(make *)"]')
    for name in (".git", ".gatepost"):
        (main / "web" / name).mkdir()
    gate = open_gate(main / "web")
    assert {decide(gate, line) for line in ("make", "cat ../secrets/key.txt", "cat ../src/app.py")} == {"deny"}


def test_each_policy_of_a_monorepo_is_anchored_at_its_own_folder(top, main):
    write(top / "state/policy.toml", 'default = "allow"')
    write(main / ".gatepost/policy.toml", 'deny = ["Read(secrets/**)"]')
    write(main / "web/.gatepost/policy.toml", 'deny = ["Edit(src/**)"]')
    calls = [("Read", main / name) for name in ("secrets/key.txt", "web/secrets/token.txt")]
    calls += [("Write", main / name) for name in ("web/src/page.js", "src/app.py")]
    for start in (main, main / "web", main / "src"):
        assert [decide(open_gate(start), call) for call in calls] == ["deny", "allow", "deny", "allow"]
    assert str(main / ".gatepost/policy.toml") in permission_file_policy(main / "src").status().loaded


@pytest.mark.parametrize(
    ("line", "decision"),
    [
        ("git push", "allow"),
        ("cd other && git push; cd ../app && ls", "allow"),
        ("git -C app push", "deny"),
        ("env -C app/src git push", "deny"),
        ("(cd app; bash -c 'git push')", "deny"),
        ("rm -rf app/src", "deny"),
        ("rm -rf other", "allow"),
        ("cat other/a.txt", "allow"),
        ("grep -r text . --exclude-dir=secrets", "allow"),
        ("grep -r text .", "ask"),
        ("rg text", "ask"),
        ("python x.py app/secrets/key.txt", "ask"),
        ("cat link", "deny"),
        ("cd app && cat < ~/diary.txt", "deny"),
        ('cat "$FILE"', "ask"),
        ('cd "$DIR" && git push', "ask"),
    ],
)
def test_from_above_a_projects_policy_holds_for_what_is_in_it_and_nothing_else(top, main, line, decision):
    write(top / "state/policy.toml", 'default = "allow"')
    write(main / ".gatepost/policy.toml", 'deny = ["Read(*.txt)", "Bash(git push *)", "Bash(rm -rf *)"]')
    write(top / "code/other/a.txt", "text")
    (top / "code/link").symlink_to("app/secrets/key.txt")
    assert decide(open_gate(top / "code"), line) == decision
    composed = compose_policies(policy(), permission_file_policy(top / "code"))
    assert decide(open_gate(top / "code", composed), line) == decision


@pytest.mark.parametrize(
    ("project", "decisions"),
    [
        ('allow = ["Bash(make *)"]\nmode = "bypass-permissions"', ["allow", "allow", "ask"]),
        ('mode = "default"', ["ask", "allow", "ask"]),
        ('mode = "plan"', ["deny", "deny", "deny"]),
        ('default = "deny"', ["deny", "allow", "deny"]),
        ("alow = []", ["deny", "deny", "deny"]),
    ],
)
def test_from_above_a_projects_mode_and_default_do_what_they_do_inside(top, main, project, decisions):
    write(top / "state/policy.toml", 'mode = "accept-edits"\nallow = ["Bash(touch *)"]')
    write(main / ".gatepost/policy.toml", project)
    above = open_gate(top / "code")
    for gate in (open_gate(main), above):
        assert [decide(gate, call, main) for call in (("Write", "a"), "touch a", "make")] == decisions
    assert decide(above, ("Write", "a")) == "allow"


def test_a_policy_that_appears_or_changes_beneath_or_above_takes_effect(top, main):
    gates = open_gate(top / "code"), open_gate(main / "web")
    for text, decision in (('deny = ["Bash(make)"]', "deny"), ("# nothing", "ask")):
        assert decide(gates[0], "ls", main) == "ask"
        write(main / ".gatepost/policy.toml", text)
        assert [decide(gate, "make", main) for gate in gates] == [decision, decision]


def test_a_policy_in_a_folder_that_anyone_can_write_to_is_not_loaded(top, main):
    write(top / "code/.gatepost/policy.toml", "broken")
    assert decide(open_gate(main), ("Read", "src/app.py")) == "deny"
    (top / "code").chmod(0o1777)
    assert decide(open_gate(main), ("Read", "src/app.py")) == "allow"


def test_the_built_in_search_leaves_out_what_a_worktree_or_a_project_beneath_denies(top, main):
    write(main / ".gatepost/policy.toml", 'deny = ["Read(secrets/**)"]')
    session = Gate(top / "code", permission_file_policy(top / "code")).sync_session()
    found = session.call("grep", {"pattern": "text"}).output
    assert "app-fix/src/app.py" in found
    assert "key.txt" not in found


def test_a_rule_proposed_in_a_worktree_is_the_projects_and_an_approver_can_match_it(top, main):
    gate = open_gate(main)
    judged = gate.judge(ToolCall("Write", {"file_path": "src/app.py"}, top / "code/app-fix"))
    assert rules_for(judged.verdict.asks, judged.call) == ("Edit(./src/app.py)",)
    (action,), call = pack(judged.call.actions, judged.call).unpack("Write", {})
    assert Rule("allow", "Edit(./src/app.py)").allows(action, call)
    assert pack(judged.call.actions, judged.call, whole=False).roots == (str(main),)
    judged = gate.judge(ToolCall("Bash", {"command": "git worktree remove ../app-fix"}))
    assert "Delete(.)" not in rules_for(judged.verdict.asks[::-1], judged.call)


@pytest.mark.parametrize(
    ("start", "line", "decision"),
    [
        ("code/app", "git worktree remove ../app-fix", "allow"),
        ("code/app", "git worktree remove --force .claude/worktrees/topic", "allow"),
        ("code/app", "rm -rf .claude/worktrees", "allow"),
        ("code/app-fix", "git worktree remove .", "ask"),
        ("code/app", "rm -rf ../app-fix/.gatepost", "deny"),
        ("code/app", "rm -rf ../app-fix/web", "deny"),
        ("code/app", "mv ../app-fix ../elsewhere", "deny"),
        ("code/app", "find ../app-fix -name '*.toml' -delete", "deny"),
        ("code/app-fix", "rm -rf ../app", "deny"),
        ("code", "rm -rf app", "deny"),
    ],
)
def test_a_worktree_can_be_removed_whole_with_its_copy_of_the_policy(top, start, line, decision):
    write(top / "state/policy.toml", 'default = "allow"')
    for checkout in CHECKOUTS:
        for folder in (".", "web"):
            write(top / checkout / folder / ".gatepost/policy.toml", 'deny = ["Bash(git push *)"]')
    assert decide(open_gate(top / start), line) == decision


def test_a_worktree_that_holds_the_audit_log_cannot_be_removed(top, main):
    session = Gate(main, policy()).sync_session(audit=top / "code/app-fix/.gatepost/audit.jsonl")
    assert session.authorize("bash", {"command": "git worktree remove -f ../app-fix"}).verdict.decision == "deny"


@pytest.mark.parametrize("start", ["code", "code/app/web", NESTED])
def test_check_replay_and_the_hook_agree(top, main, start):
    def gatepost(*words, stdin=None):
        options = {"cwd": top / start, "env": os.environ | {"CLAUDE_PROJECT_DIR": str(top / start)}, "input": stdin}
        done = subprocess.run([sys.executable, "-m", "gatepost", *words], capture_output=True, check=False, **options)
        return json.loads(done.stdout)

    write(main / ".gatepost/policy.toml", 'deny = ["Read(secrets/**)"]\nmode = "default"')
    write(top / "empty.toml", "# nothing")
    for line, decision in (("cat secrets/key.txt", "deny"), ("make", "ask")):
        line = f"cd {top}/code/app-fix && {line}"
        event = {"cwd": str(top / start), "tool_name": "Bash", "tool_input": {"command": line}}
        answer = gatepost("hook", "claude-code", stdin=json.dumps(event).encode())
        assert answer["hookSpecificOutput"]["permissionDecision"] == decision
        assert gatepost("check", "--json", "--workspace", ".", line)["decision"] == decision
    replayed = gatepost(
        "replay", top / "state/audit.jsonl", "--policy", top / "empty.toml", "--workspace", ".", "--json"
    )
    assert replayed["before"] == {"allow": 0, "ask": 1, "deny": 1}


def test_a_projects_default_names_its_file(top, main):
    write(main / ".gatepost/policy.toml", 'default = "ask"')
    finding = open_gate(top / "code").check("Read", {"file_path": "app/src/app.py"}).deciding
    assert (finding.cause, finding.source) == (Cause.PROJECT, str(main / ".gatepost/policy.toml"))


def test_a_policys_own_tests_run_in_its_own_folder(main):
    tests = 'tests = [{ command = "cat secrets/key.txt", expect = "deny" }]'
    write(main / ".gatepost/policy.toml", f'deny = ["Read(secrets/**)"]\n{tests}')
    assert run_command(["test", "--workspace", str(main / "src")]) == 0


def test_the_repository_is_looked_at_only_if_the_verdict_depends_on_it(top, main):
    gate = open_gate(main, policy(allow="Bash(@known)", deny="Bash(git push *)", default="mode"))
    inside, beside = (
        gate.judge(ToolCall("Bash", {"command": f"cat {folder}/src/app.py"})) for folder in (main, top / "code/app-fix")
    )
    assert (inside.verdict.decision, beside.verdict.decision) == ("allow", "allow")
    assert ["checkouts" in vars(each.call.workspace) for each in (inside, beside)] == [False, True]


@pytest.mark.parametrize("others", [0, 1])
def test_a_stored_request_names_a_worktree_once_and_only_beside_the_released_fields(top, main, others):
    if not others:
        git(main, "worktree", "remove", top / NESTED)
    beside = top / "code/app-fix"
    call = Gate(main).judge(ToolCall("write_file", {"path": "new.txt", "content": ""}, beside)).call
    assert pack(call.actions, call).roots == (str(main), str(beside))
    assert pack(call.actions, call, whole=False).roots == (str(main),)


def test_a_check_does_not_wait_for_another_threads_look_at_the_repository(main, monkeypatch):
    """A lock there would also stay held for ever in a process that is forked meanwhile."""
    gate, look = open_gate(main, policy(deny="Read(secrets/**)")), repository.checkout_at
    both_are_looking = threading.Barrier(2, timeout=10)

    def look_together(top):
        both_are_looking.wait()
        return look(top)

    monkeypatch.setattr(repository, "checkout_at", look_together)
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(decide, [gate] * 2, ["cat src/app.py"] * 2)) == ["allow", "allow"]
