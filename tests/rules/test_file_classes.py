"""`Delete(@disposable)` and `Read(@toolchain)`, in a real repository, and what a session remembers for the first."""

import json
import shutil
import subprocess
import sys
import time

import pytest
import support

from gatepost import Gate, PolicyError, Rule, policy
from gatepost import history as histories
from gatepost.paths.git_index import read_index
from gatepost.rules import own_files

ALLOW = ["Bash(@known)", "Bash(@sandboxed)", "Delete(@disposable)", "Read(@toolchain)"]
ACCIDENTS = {
    "effect": "ask",
    "match": ["Bash(@destructive)", "Bash(@secret)", "Delete(**)"],
    "except": ["Delete(@disposable)"],
}
IGNORED = "node_modules/\n/build\ndist\nout/\ntarget\n*.db\n*.py[cod]\n/app\n.env\nuploads/\n.venv\n"
TRACKED = "src/app.py src/util.py changed.txt dist/kept.js bin/run.sh"
UNTRACKED = """build/a.o node_modules/p/index.js node_modules/p/words.csv dev.db draft.txt uploads/a.png src/app.pyc
    .env out/results.csv out/page.html target/CACHEDIR.TAG target/x/rows.json .venv/pyvenv.cfg coverage/a.html
    .pytest_cache/v/a ../scratch/x ../scratch/d/y ../scratch/key.pem ../scratch/clone/.git/HEAD ../scratch/clone/a.py
    ../scratch/bare/HEAD ../scratch/bare/objects/a ../home/diary.txt"""


def write(folder, names):
    for name in names.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{name}\n")


@pytest.fixture
def repo(top, monkeypatch):
    """A repository with a home folder beside it. All of `top` lies in the temp folder."""
    monkeypatch.setenv("TMPDIR", str(top))
    repo = top / "shop"
    write(repo, TRACKED)
    support.git(repo, "init")
    support.git(repo, "add", ".")
    (repo / ".gitignore").write_text(IGNORED)
    support.git(repo, "commit", "-m", "one")
    write(repo, UNTRACKED)
    (repo / "changed.txt").write_text("changed.tx!\n")
    (repo / ".pytest_cache/.gitignore").write_text("# Made by pytest.\n*\n")
    shutil.copy("/bin/true", repo / "app")
    return repo


def starter(repo):
    rule = Rule("ask", ACCIDENTS["match"], unless=ACCIDENTS["except"])
    return Gate(repo, policy(allow=ALLOW, rules=[rule]), mode="accept-edits", roots=[repo.parent / "scratch"])


def decide(gate, command):
    verdict = gate.check("bash", {"command": command})
    assert not verdict.deciding.fault, verdict.reason
    return verdict.decision


def wrong(gate, text, expected):
    commands = [command.strip() for row in text.strip().splitlines() for command in row.split(" ;; ")]
    return [command for command in commands if decide(gate, command) != expected]


def test_a_delete_that_loses_nothing_is_quiet(repo):
    quiet = """
        rm -rf build node_modules ;; rm -rf build/* ;; rm -r node_modules/p ;; rm -rf target .venv .pytest_cache
        rm src/app.pyc app out/page.html ;; find . -name '*.pyc' -delete ;; rm -rf src/node_modules ;; rmdir uploads
        rm src/app.py ;; rm src/*.py ;; cd src && unlink util.py ;; rm dist/kept.js
        rm ../scratch/x ;; rm -rf ../scratch/d ;; rm -f ../scratch/missing
        mv draft.txt b ;; mv dev.db uploads/ ;; mv src lib ;; mv draft.txt a && mv a b
        mkdir -p d && mv draft.txt d/ && mv dev.db d/ ;; sort draft.txt > t && mv t draft.txt
        echo a > n && rm n ;; mkdir -p a/b && touch a/b/c; rm -rf a ;; cp -r src copy; rm -r copy
        touch a; mv a b; rm b
    """
    assert wrong(starter(repo), quiet, "allow") == []


def test_any_other_delete_asks(repo):
    asks = """
        rm dev.db ;; rm -rf src ;; rm draft.txt ;; rm changed.txt ;; rm -rf uploads ;; rm .env ;; rm missing ;; rm "$f"
        rm -rf out ;; rm out/results.csv ;; rm -rf dist ;; rm -rf coverage ;; rm -rf bin ;; rm -rf build dev.db
        rm .git/index ;; rm -rf .git/objects ;; find src -delete ;; find . -name '*.db' -delete ;; rm -rf build/../src
        rm -rf ../scratch ;; rm ../scratch/key.pem ;; rm ../scratch/clone/a.py ;; rm -rf ../scratch/clone
        rm -rf ../scratch/bare ;; rm ../scratch/bare/objects/a ;; find ../scratch -name '*.py' -delete ;; rm ~/diary.txt
        mv draft.txt changed.txt ;; mv src/app.py draft.txt ;; mv draft.txt /dev/null ;; mv ~/diary.txt . ;; mv .env a
        mv draft.txt a; mv dev.db a ;; for f in draft.txt dev.db; do mv $f a; done ;; touch t; mv t dev.db
        mv dev.db a; rm a ;; mv dev.db build/ && rm -rf build ;; mv src ../scratch/s; rm -rf ../scratch/s
        mkdir d; mv dev.db d; rm -r d ;; mv dev.db a; mv a b; rm b ;; touch a; mv dev.db a; mv a b; rm b
        echo a >> draft.txt; rm draft.txt ;; rm dev.db; touch dev.db ;; ln -s uploads l; rm -rf l/
        echo draft.txt >> .gitignore; rm draft.txt ;; touch uploads/CACHEDIR.TAG; rm -rf uploads
    """
    assert wrong(starter(repo), asks, "ask") == []


@pytest.mark.parametrize("planted", ["build/.env", "build/dev.db", "build/lib/.git/HEAD", "node_modules/app.sqlite"])
def test_build_output_that_holds_more_is_not_disposable(repo, planted):
    write(repo, planted)
    gate = Gate(repo, policy(allow="Bash(@known)", deny="Delete(@disposable)"))
    assert decide(gate, "rm -rf .pytest_cache") == "deny"
    assert decide(gate, f"rm -rf {planted.partition('/')[0]}") != "deny"


def test_a_link_in_the_place_of_build_output_does_not_make_its_target_disposable(repo):
    shutil.rmtree(repo / "build")
    (repo / "build").symlink_to("uploads")
    assert [decide(starter(repo), line) for line in ("rm -rf build", "rm -rf build/")] == ["allow", "ask"]


def test_git_restores_nothing_that_an_earlier_command_may_take_from_it(repo):
    gate = Gate(repo, policy(allow=[*ALLOW, "Bash(git rm --cached *)"]), mode="accept-edits")
    assert decide(gate, "git rm --cached src/app.py; rm src/app.py") == "ask"
    assert decide(gate, "rm src/app.py; git rm --cached src/app.py") == "allow"


@pytest.mark.parametrize("version", ["2", "3", "4"])
def test_the_index_is_read_as_git_lists_it(repo, version):
    write(repo, f"{'long/' * 40}name é.txt src/a/b src/a/bb")
    support.git(repo, "add", "long", "é.txt", "src/a")
    support.git(repo, "add", "--intent-to-add", "draft.txt")
    support.git(repo, "update-index", "--index-version", version)
    index = read_index(str(repo), f"{repo}/.git")
    listed = (line.split(b"\t") for line in support.git(repo, "ls-files", "-sz").split(b"\0")[:-1])
    assert index.blobs == {name: bytes.fromhex(facts.split()[1].decode()) for facts, name in listed}
    assert not index.has_content_of(f"{repo}/draft.txt")


@pytest.mark.parametrize(
    "damage", [lambda index: index[:100], lambda index: b"", lambda index: index[:8] + b"\xff" * 90]
)
def test_with_a_damaged_index_nothing_in_the_repository_is_disposable(repo, damage):
    (repo / ".git/index").write_bytes(damage((repo / ".git/index").read_bytes()))
    assert wrong(starter(repo), "rm src/app.py ;; rm -rf dist", "ask") == []


def test_a_linked_worktree_has_its_own_index(repo):
    support.git(repo, "worktree", "add", "../topic")
    assert decide(starter(repo.parent / "topic"), "rm changed.txt") == "allow"


def test_a_move_inside_the_project_is_an_edit(repo):
    def decisions(command):
        modes = ("plan", "default", "accept-edits")
        gates = (Gate(repo, policy(allow="Bash(@known)"), mode=mode, roots=["../scratch"]) for mode in modes)
        return [decide(gate, command) for gate in gates]

    assert decisions("mv draft.txt src/") == ["deny", "ask", "allow"]
    assert decisions("mv draft.txt changed.txt") == decisions("mv src ../scratch/") == ["deny", "ask", "ask"]


def test_a_session_may_remove_what_it_made(repo):
    with starter(repo).sync_session() as session:

        def runs(command):
            return session.call("bash", {"command": command}).ran

        assert session.call("write_file", {"path": "try.py", "content": "1"}).ran
        assert runs("mkdir -p w/x && cp -r src w/ && echo a > w/x/a && echo b >> draft.txt")
        assert runs("echo 2 >> try.py; chmod +x try.py; mv try.py try2.py")
        assert decide(starter(repo), "rm try2.py") == "ask"
        assert not runs("rm draft.txt")
        assert session.child("helper").call("delete_file", {"path": "try2.py"}).ran
        write(repo, "w/x/by-hand")
        assert not runs("rm -r w")
        assert runs("rm -r w/src w/x/a")


def test_a_file_that_someone_else_has_changed_is_no_longer_the_sessions(repo):
    with starter(repo).sync_session() as session:
        session.call("write_file", {"path": "plan.md", "content": "1"})
        time.sleep(0.02)  # File times are coarse.
        write(repo, "plan.md")
        assert not session.call("bash", {"command": "rm plan.md"}).ran


def test_a_file_that_appears_long_after_the_call_is_not_the_sessions(repo, monkeypatch):
    monkeypatch.setattr(own_files, "WRITE_TIME", 0)
    with starter(repo).sync_session() as session:
        assert session.authorize("write_file", {"path": "plan.md", "content": "1"}).allowed
        time.sleep(0.02)
        write(repo, "plan.md")
        assert not session.authorize("bash", {"command": "rm plan.md"}).allowed


def test_what_was_made_and_moved_survives_a_handoff(repo):
    with starter(repo).sync_session() as first:
        assert first.call("bash", {"command": "touch a; mv dev.db ../scratch/x2; mv draft.txt build/"}).ran
        saved = json.loads(json.dumps(first.handoff()))
    with starter(repo).sync_session(resume=saved) as second:
        lines = ("rm a", "rm ../scratch/x2", "rm -rf build", "rm ../scratch/x")
        assert [second.call("bash", {"command": line}).ran for line in lines] == [True, False, False, True]


def test_past_the_bound_of_its_history_a_session_doubts(repo, monkeypatch):
    monkeypatch.setattr(histories, "MAX_NOTES", 1)
    with starter(repo).sync_session() as session:
        assert session.call("bash", {"command": "mv draft.txt a; mv dev.db ../scratch/b"}).ran
        assert not session.call("bash", {"command": "rm ../scratch/b"}).ran


def test_the_hook_processes_of_one_session_share_its_history(repo, top):
    (top / "policy.json").write_text(json.dumps({"allow": ALLOW, "rules": [ACCIDENTS]}))

    def hook(session, tool, **input):
        event = {"session_id": session, "cwd": str(repo), "tool_name": tool, "tool_input": input}
        command = [sys.executable, "-m", "gatepost", "hook", "claude-code", "--policy", top / "policy.json"]
        printed = subprocess.check_output([*command, "--workspace", repo], input=json.dumps(event).encode())
        return json.loads(printed or "{}").get("hookSpecificOutput", {}).get("permissionDecision")

    assert hook("../one", "Write", file_path=str(repo / "try.py"), content="1") is None
    write(repo, "try.py")
    assert [hook(session, "Bash", command="rm try.py") for session in ("two", None, "../one")] == [
        "ask",
        "ask",
        "allow",
    ]
    for file in (top / "state/history").iterdir():
        assert file.stat().st_mode & 0o777 == 0o600
        with file.open("a") as stream:
            stream.write('{"v": 2}\n')
    assert hook("../one", "Bash", command="rm ../scratch/x") == "ask"


def test_a_call_whose_history_cannot_be_kept_does_not_run(repo):
    with starter(repo).sync_session(history=repo / "draft.txt/history") as session:
        result = session.call("bash", {"command": "mv dev.db ../scratch/"})
    assert not result.ran
    assert "history could not be kept" in result.text


def test_installed_software_may_be_read(repo, top):
    write(top, "home/.cargo/registry/src/a/lib.rs home/go/pkg/mod/a/b.go home/env/pyvenv.cfg home/env/lib/a.py")
    write(top, "home/env/notes.txt home/env/pip.conf home/go/pkg/mod/k/test.key home/other/node_modules/p/a.js")
    (top / "home/env/lib/link").symlink_to(top / "home/diary.txt")
    quiet = """
        cat /usr/include/stdio.h ;; grep -rn a ~/.cargo/registry ;; head ~/go/pkg/mod/a/b.go ;; cat ~/env/lib/a.py
        cat ~/other/node_modules/p/a.js
    """
    asks = """
        cat ~/diary.txt ;; cat /usr/../etc/passwd ;; cat /usr/local/etc/a.conf ;; cat ~/.cargo/credentials.toml
        cat ~/env/notes.txt ;; cat ~/env/pip.conf ;; cat ~/env/lib/link ;; grep -r a ~/go/pkg/mod ;; grep -r a ~/.cargo
        cat ~/.npm/_logs/a.log ;; touch /usr/lib/a ;; rm ~/go/pkg/mod/a/b.go ;; cat "/usr/$f"
    """
    assert wrong(starter(repo), quiet, "allow") + wrong(starter(repo), asks, "ask") == []


def test_the_classes_stand_in_denies_and_exceptions(repo, top):
    write(top, "home/go/pkg/mod/a/b.go")
    denying = Gate(repo, policy(deny=["Read(@toolchain)", "Delete(@disposable)"]))
    assert wrong(denying, "cat /usr/lib/a ;; touch /usr/lib/a ;; rm -rf build", "deny") == []
    assert wrong(denying, 'cat "$f" ;; rm "$f" ;; eval "$x" ;; tool /usr/lib/a ;; grep -r a ~/go', "ask") == []
    assert wrong(denying, "cat draft.txt ;; rm draft.txt", "allow") == []
    outside = Gate(repo, policy(rules=[Rule("deny", "Read(~/**)", unless="Read(@toolchain)")]))
    assert [decide(outside, f"{verb} ~/go/pkg/mod/a/b.go") for verb in ("cat", "touch")] == ["allow", "deny"]


def test_a_class_under_the_wrong_head_is_an_error_and_other_names_stay_files(repo):
    with pytest.raises(PolicyError, match=r"write `Delete\(@disposable\)`"):
        policy(allow="Edit(@disposable)")
    assert decide(Gate(repo, policy(deny="Read(@types)")), "cat node_modules/@types/a") == "deny"


@pytest.mark.parametrize(
    ("arguments", "allowed"),
    [
        (". -name __pycache__ -prune", True),
        (". -type d ( -name __pycache__ -o -name node_modules ) -prune", False),  # One holds a repository.
        (". -name __pycache__ -o -name uploads", False),
        (". -name uploads", False),
        (". -name '.*'", False),
        (". ! -name __pycache__", False),
        ("uploads -name uploads", False),
        ("uploads/ -name 'up*'", False),
        ("-L . -name __pycache__", False),
    ],
)
def test_what_find_hands_to_rm_is_what_lies_beneath_the_names_that_it_picks(repo, arguments, allowed):
    write(repo, "src/__pycache__/app.pyc uploads/node_modules/a.csv uploads/node_modules/.git/HEAD")
    line = f"find {arguments} -exec rm -rf {{}} +".replace("(", "'('").replace(")", "')'")
    assert (starter(repo).check("bash", {"command": line}).decision == "allow") == allowed


@pytest.mark.parametrize(
    ("path", "allowed"),
    [
        ("../scratch/new.py", True),
        ("../scratch/d/y", True),
        ("../scratch/key.pem", False),
        ("../scratch/clone/a.py", False),
        ("../scratch/gatepost-sandbox-0/plan", False),
        ("../scratch/link", False),
        ("../not-in-the-roots", False),
        ("src/app.py", False),
    ],
)
def test_scratch_files_are_the_loose_ones_in_the_temp_folder(repo, path, allowed):
    (repo.parent / "scratch/link").symlink_to(repo / "src/app.py")
    gate = Gate(repo, policy(allow=["Edit(@scratch)"], default="ask"), roots=[repo.parent / "scratch"])
    assert (gate.check("write_file", {"path": path, "content": ""}).decision == "allow") == allowed
    denying = Gate(repo, policy(deny=["Edit(@scratch)"]))
    assert decide(denying, "rm -r ../scratch/d") == "deny" != decide(denying, "touch src/app.py")
