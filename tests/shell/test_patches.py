"""Programs whose input names the files that they change."""

import itertools
import os
import shutil
import subprocess

import pytest
import support
from oracle.lines import table

from gatepost import Gate, policy
from gatepost.actions import Delete, Dynamic, Write

HUNK = "@@ -1 +1 @@\n-# text\n+new\n"


def plain(name):
    return f"--- a/{name}\n+++ b/{name}\n{HUNK}"


def gits(name):
    return f"diff --git a/{name} b/{name}\nindex 1111111..2222222 100644\n{plain(name)}"


def moved(verb, old, new):
    return f"diff --git a/{old} b/{new}\nsimilarity index 100%\n{verb} from {old}\n{verb} to {new}\n"


@pytest.fixture
def check(workspace):
    def check(line, patch="", deny="Edit(hr/**)"):
        (workspace / "fix.diff").write_text(patch)
        rules = policy(allow=["Bash(patch *)", "Bash(git *)", "Bash(@known)"], deny=[deny], default="mode")
        return Gate(workspace, rules, mode="accept-edits").check("bash", {"command": line.replace("PATCH", patch)})

    return check


@pytest.mark.parametrize(
    "line",
    table("""
        patch -p1 <fix.diff ¦ patch -p1 -i fix.diff ¦ patch -Rp1 <fix.diff
        timeout 9 patch -p1 <fix.diff ¦ git am fix.diff
        patch -p1 <<'E'⏎PATCH⏎E ¦ git apply <<'E'⏎PATCH⏎E ¦ git apply fix.diff ¦ git apply --index - <fix.diff
        git apply notes.txt fix.diff ¦ cd src; patch -d .. -p1 <../fix.diff ¦ git -C src apply ../fix.diff
    """),
)
def test_a_patch_is_judged_by_the_files_that_it_names(check, line):
    assert check(line, gits("src/app.py")).decision == "allow"
    assert check(line, gits("src/app.py") + gits("hr/pay.csv")).decision == "deny"
    assert check(line, gits("hr/new.csv").replace("\n", "\r\n")).decision == "deny"
    assert check(line, gits(".gatepost/policy.toml")).decision == "deny"
    assert check(line, gits(".git/hooks/pre-push")).decision == "ask"


@pytest.mark.parametrize(
    "line",
    table("""
        git diff | git apply ¦ cat fix.diff | patch -p1 ¦ git diff >fix.diff; git apply fix.diff ¦ git apply none.diff
        git apply "$u" ¦ git am --continue ¦ git am docs ¦ patch -p1 <fix.diff <&3
        patch -p1 -z x <fix.diff ¦ patch -p1
        patch -p "$u" <fix.diff ¦ git apply --directory="$u" fix.diff ¦ git apply --unsafe-paths fix.diff
        git rm --pathspec-from-file=fix.diff ¦ git restore --pathspec-from-file fix.diff ¦ git checkout-index -f --stdin
        git stash push --pathspec-from-file=- ¦ git checkout --pathspec-from-file=- ¦ rsync --read-batch=fix.diff src
        tar cf a.tar -T fix.diff --remove-files ¦ zip -m a.zip -@ ¦ tar xf a.tar -C docs ¦ unzip a.zip -d docs
    """),
)
def test_names_that_cannot_be_read_in_advance_may_be_any(workspace, line):
    (workspace / "fix.diff").write_text(gits("src/app.py"))
    gate = Gate(workspace, policy(deny=["Edit(docs/new.md)"], default="allow"))
    assert gate.check("bash", {"command": line}).decision == "ask"


@pytest.mark.parametrize(
    "patch",
    [
        "Content-Transfer-Encoding: base64\n\nLS0t\n",
        f"Content-Type: text/plain;\n format=flowed\n\n{gits('src/app.py')}",
        "diff --git a/l b/l\nnew file mode 120000\n--- /dev/null\n+++ b/l\n@@ -0,0 +1 @@\n+hr\n",
        gits("src/app.py") + "+\n" * 2_000_000,
    ],
    ids=["encoded", "flowed", "link", "large"],
)
def test_a_patch_that_hides_its_names_asks(check, patch):
    assert check("git am fix.diff", patch).decision == "ask"


@pytest.mark.parametrize(
    "line",
    ["git apply --check fix.diff", "git diff | git apply --cached", "git am --abort", "patch src/app.py fix.diff"],
)
def test_a_command_that_changes_none_of_them_is_quiet(check, line):
    assert check(line, gits("hr/pay.csv")).decision == "allow"


def test_a_patch_reads_what_it_copies_or_prints(check):
    assert check("git apply fix.diff", moved("copy", "vault.ini", "a"), "Read(vault.ini)").decision == "deny"
    assert check("patch -p1 -o a <fix.diff", plain("vault.ini"), "Read(vault.ini)").decision == "deny"
    assert check("patch -p1 --dry-run <fix.diff", plain("hr/pay.csv")).decision == "allow"


FILES = ("one", "sub/one", "sub/two words", "sub/é", "a/sub/one", "sub/sub/one")
PATCHES = (
    *map(plain, ("one", "sub/one", "sub//one")),
    *map(gits, ("sub/one", "sub/two words")),
    f"--- one\t2020-01-01 00:00:00\n+++ one 2020-01-01 00:00:00\n{HUNK}{plain('sub/one')}",
    f"--- a/sub/two words\t2020-01-01\n+++ b/sub/two words\t2020-01-01\n{HUNK}",
    f"--- a/sub/one 2020-01-01 00:00:00\n+++ b/sub/one 2020-01-01 00:00:00\n{HUNK}",
    f'--- "a/sub/\\303\\251"\n+++ "b/sub/\\303\\251"\n{HUNK}',
    "".join(f"X  {line}\n" for line in plain("sub/one").splitlines()),
    "Index: a/sub/one\n1c1\n< # text\n---\n> new\n",
    "*** a/sub/one\n--- b/sub/one\n***************\n*** 1 ****\n! # text\n--- 1 ----\n! new\n",
    "*** a/sub/one\n--- b/sub/one\n***************\n*** 1 ****\n- # text\n--- 0 ----\n",
    "--- a/sub/one\n+++ /dev/null\n@@ -1 +0,0 @@\n-# text\n",
    "--- a/sub/one\n+++ b/sub/one\t1970-01-01 00:00:00 +0000\n@@ -1 +0,0 @@\n-# text\n",
    "--- /dev/null\n+++ b/sub/one\n@@ -0,0 +1 @@\n+# text\n",
    "--- /dev/null\n+++ b/sub/new\n@@ -0,0 +1 @@\n+# text\n",
    "diff --git a/sub/one b/sub/one\nold mode 100644\nnew mode 100755\n",
    "diff --git a/sub/empty b/sub/empty\nnew file mode 100644\nindex 0000000..e69de29\n",
    moved("rename", "sub/one", "sub/new name"),
    moved("rename", "sub/new", "sub/one"),
    moved("copy", "sub/one", "sub/new"),
)
COMMANDS = table("""
    patch -f ¦ patch -fp0 ¦ patch -fp1 ¦ patch -fRp1 ¦ patch -tp2 ¦ patch -fp1 -d sub ¦ patch -fp1 one
    git apply ¦ git apply -R ¦ git apply -p0 ¦ git apply -p2 ¦ git apply --directory=sub ¦ git -C sub apply
""")


def test_all_that_patch_and_git_really_change_is_predicted(top):
    support.require(shutil.which("patch") and shutil.which("git"), "patch or git")
    work = top / "work"
    subprocess.run(["git", "init", "-q", "--template=", work], check=True)
    gate, missed, changes = Gate(work), [], 0

    def files():
        found = (path for path in work.rglob("*") if path.is_file() and ".git" not in path.parts)
        return {str(p): (p.read_bytes(), p.stat().st_mode) for p in found if p.suffix not in (".orig", ".rej")}

    for patch, command in itertools.product(PATCHES, COMMANDS):
        for path in files():
            os.unlink(path)
        for name in FILES:
            (work / name).parent.mkdir(parents=True, exist_ok=True)
            (work / name).write_text("# text\n")
        (top / "fix.diff").write_text(patch)
        actions = [finding.action for finding in gate.check("bash", {"command": f"{command} <../fix.diff"}).findings]
        before = files()
        subprocess.run(command.split(), input=patch.encode(), cwd=work, capture_output=True, check=False)
        after = files()
        for path in (path for path in before | after if before.get(path) != after.get(path)):
            changes += 1
            predicted = [action.path for action in actions if isinstance(action, Write if path in after else Delete)]
            assert not any(isinstance(each, Dynamic) for each in predicted)
            missed += [] if path in predicted else [(command, patch, path, path in after)]
    assert missed == []
    assert changes > 100
