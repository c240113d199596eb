"""The actions that the walker finds in a line, whole."""

import pytest

from gatepost import Gate, policy
from gatepost.actions import Dynamic, FileAction, Run, Unknown
from gatepost.paths.reach import Walker
from gatepost.paths.workspace import Workspace
from gatepost.shell.analysis import analyse
from gatepost.shell.catalogue import BUILT_IN


def outline(action, workspace):
    if isinstance(action, Run):
        return " ".join(action.argv) or action.text
    if isinstance(action, FileAction):
        path = "?" if isinstance(action.path, Dynamic) else workspace.relative(action.path)
        return f"{type(action).__name__} {path}{'/' if action.tree else ''}"
    return "Unknown" if isinstance(action, Unknown) else f"Fetch {action.host}"


@pytest.fixture
def actions(workspace):
    place = Workspace.at(workspace)
    return lambda line: [outline(a, place) for a in analyse(line, place, place.root, BUILT_IN, Walker())]


@pytest.fixture
def reads(actions):
    """The files that a line reads, with `?` for one that is not known in advance. It must have no `Unknown`."""

    def reads(line):
        found = actions(line)
        assert "Unknown" not in found
        return " ".join(sorted({action[5:] for action in found if action.startswith("Read ")}))

    return reads


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("cat LICENSE > out 2>&1", ["Write out", "cat LICENSE", "Read LICENSE"]),
        ("cat shortcut", ["cat shortcut", "Read vault.ini"]),
        ("rm shortcut", ["rm shortcut", "Delete shortcut"]),
        ("cd src || exit; cat app.py", ["cd src", "exit", "cat app.py", "Read src/app.py"]),
        ("set -euo pipefail; ls", ["set -euo pipefail", "ls"]),
        ('while IFS= read -r l; do echo "$l"; done <LICENSE', ["Read LICENSE", "read -r l", 'echo "$l"']),
        ('for f in src/*.py; do [ -f "$f" ]; done', ["[ -f src/app.py ]", "[ -f src/util.py ]"]),
        ("echo \"$(cat <<'E'\n$(rm a)\nE\n)\"", ["echo $(rm a)"]),
        ("find src -exec grep -l a {} +", ["find src -exec grep -l a {} +", "grep -l a {}", "Read src/"]),
        ("timeout 5 bash -c 'cat $1' x a", ["timeout 5 bash -c cat $1 x a", "bash -c cat $1 x a", "cat a", "Read a"]),
        ("echo a{1..3} {b,c}", ["echo a1 a2 a3 b c"]),
        ("echo a=~{,b}", ["echo a=~ a=~b"]),
        ("echo a >/dev/tcp/example.org/80", ["Fetch example.org", "echo a"]),
        ("f() { rm a; }", ["rm a", "Delete a"]),
        ("exit; rm a", ["exit", "rm a", "Delete a"]),
        ("PATH=.", ["PATH=."]),
        ("SECONDS=0 OPTIND=1", []),
        ("x=a; y=x; echo ${x@P} ${!y}", ["echo a a"]),
        ("a=3; b=$((a * 2))\nc=$((b / 2))\necho $((c + 1))", ["echo $((c + 1))"]),
        ("for ((i = 0, j = 2; i < j; i++)); do echo $((i)); done", ["echo $((i))"]),
        ("ls & wait $!", ["ls", "wait $!"]),
        ("diff <(ls) - | tee >(wc)", ["ls", "diff /dev/fd/63 -", "wc", "tee /dev/fd/63"]),
        ("$x", ["Unknown"]),
        ("echo 'a", ["Unknown"]),
    ],
)
def test_a_line_gives_these_actions(actions, line, expected):
    assert actions(line) == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        # Variables
        ("FILE=a; cat $FILE", "a"),
        ("FILE=a\ncat $FILE", "a"),
        ("x=a; ls && x=b; cat $x", "a b"),
        ("x=a; (x=b); x=c | ls; cat $x", "a"),
        ("x='a b'; cat $x \"$x\"", "a a b b"),
        ("x=d/a.py; cat ${x%.py}.txt ${x##*/}", "a.py d/a.txt"),
        ("x=a; { x=b; } 2>/dev/null; cat $x", "b"),
        ("x=a; { x=b; } <c; cat $x", "a b c"),
        ("cat a$!", "?"),
        # An error drops the rest of its own line, and no more.
        ("x=a; : $((1 / 0)); x=b; cat $x", "b"),
        ("x=a; : $((1 / 0)); x=b\ncat $x", "a b"),
        ("x=a; : $((1 / 2)); x=b\ncat $x", "b"),
        ("x=a; : ${y:-c}; x=b\ncat $x", "b"),
        ("x=a; shift 1 2; x=b\ncat $x", "a b"),
        ("x=a; shopt -s failglob; : c*; x=b\ncat $x", "a b"),
        # Text assigned to an array replaces only its first item.
        ('x=(a b); cat "${x[@]}"', "a b"),
        ('x=(a b); x=c; cat "${x[@]}"', "?"),
        ('read -a x; x=c; cat "${x[@]}"', "?"),
        ('x=(a b); export x; cat "${x[@]}"', "?"),
        # Functions and traps
        ('f() { local p=$1; cat "$p"; }; f a; f b', "a b"),
        ("x=(a); f() { local x=(b); }; f; cat $x", "?"),
        ("g() { declare -g x=a; cat $x; }; f() { local x=b; g; }; f", "?"),
        ("trap f EXIT; f() { cat $x; }; x=a; f; x=b; exit", "? a"),
        # Directories
        ("cd src; cat a", "src/a"),
        ("cd none; cat a", "a none/a"),
        ("cd none && cat a", "none/a"),
        ("pushd src; popd; cat a", "a"),
        ("chmod 0 src; cd src; cat a", "a src/a"),
        ("cd src; mv ../src ../docs; cat ../a", "?"),
        ("cd src; mv ../src ../docs; bash -c 'cat $PWD/../a'", "?"),
        ("cd src; mv ../src ../docs; cat $(pwd)/../a", "?"),
        # Other shells
        ("export x=a; bash -c 'cat $x'", "a"),
        ("x=a; bash -c 'cat $x'", "?"),
        ("bash -c 'x=a; declare x=b; cat $x'", "b"),
        ("sh -c 'x=a; declare x=b; cat $x'", "a b"),
        ("bash -c 'trap \"cat a\" EXIT'", "a"),
        ("bash -c 'f() { cat a; }'", "a"),
        ("PWD=/a; bash -c 'cat $PWD/b'", "?"),
        # Names that the line makes
        ("ln -s vault.ini n; cat n", "n vault.ini"),
        ("cat n & ln -s vault.ini n", "n vault.ini"),
        ("ln -s vault.ini a; " + "mv a b; mv b a; " * 2 + "cat b", "b vault.ini"),
        ("touch src/n.py; cat src/*.py", "?"),
        # Older shells find `..` too.
        ("cat .e*v", ".env"),
        ("cat .*v", ".env"),
        ("cat .[.e]*[v.] .?", ".env ?"),
        # The locale decides whether `README.md` comes before `notes.txt`.
        ("set -- src/*; cat $1", "src/app.py"),
        ("set -- [Rn]*; cat $1", "?"),
        ("x=(./[Rn]*); cat $x", "?"),
        ("for f in [Rn]*; do cat $f; done", "README.md notes.txt"),
    ],
)
def test_a_line_reads_these_files(reads, line, expected):
    assert reads(line) == expected


@pytest.mark.parametrize(
    "line",
    [
        "echo $((x))",
        "x='a[$(b)]'; let x",
        "x=1; read x; ((x))",
        "echo ${a[i]}",
        "[[ $x -eq 1 ]]",
        "[[ ~- -eq 1 ]]",
        "[ $x ]",
        '[ "$x" "$y" ]',
        "[ -v $! 'a[$(b)]' ]",
        "x=; ((0 && x++))",
        "printf -v 'a[$(b)]' c",
        "printf %n a",
        "read 'a[$(b)]'",
        "unset 'a[$(b)]'",
        "declare -i x",
        "declare -n x=y",
        "read -a x; declare x='($(b))'",
        "mapfile x; declare x='($(b))'",
        "x=(1); read x; declare x='($(b))'",
        "trap 'declare x=\"(a)\"' EXIT; x=(1); exit",
        "x='$(b)'; echo ${x@P}",
        "x='a[$(b)]'; echo ${!x}",
        "echo ${!x}",
        "unset LINENO",
        "env UID=a bash -c 'echo $((UID))'",
        "PS4=a",
        "hash -p a ls",
        "alias ls=a",
        "ls() { :; }",
        "trap 'cd ..' DEBUG",
        'eval "$x"',
        "ls | sh",
        "ls | python",
        "echo a 1<LICENSE >/dev/stdout",
        "echo a 63<LICENSE >/dev/fd/63",
        "sh -c 'ls &>a'",
        "sh -c 'time cd src'",
        "sh -c 'eval ls \\&\\>a'",
    ],
)
def test_what_may_run_hidden_code_is_unknown(actions, line):
    assert "Unknown" in actions(line)


@pytest.mark.parametrize(
    ("line", "action"),
    [
        ('x=hr/pay.csv; x+=(a); cat "${x[@]}"', "Read ?"),
        ("cat src/[[:upper:]]*", "Read ?"),
        ('x=a.csv; cat "${x/a/b}"', "Read ?"),
        ('set --; cat a"$@"', "Read ?"),
        ('cd code; rm ../code; cat "$(pwd)"/app.py', "Read ?"),
        ("y=/dev/null; true && y=none; x=hr/pay.csv; { x=a; } <$y; cat $x", "Read hr/pay.csv"),
        ("echo $'a", "Unknown"),
        ("set -- a; cat b$2", "Read b"),
        ("x=(a b); cat ${x[1]}", "Read b"),
        ('echo "`cat \\"a b\\"`"', "Read a b"),
        ("x=hr/pay.csv; for f; do x=a; done; cat $x", "Read hr/pay.csv"),
        ("(trap 'ln -s hr/pay.csv n' EXIT); cat n", "Read hr/pay.csv"),
        ("tar xf a.tar; git checkout b", "Write b/"),
        ("v='a y=hr/pay.csv'; y=b; ex'p'ort x=$v; cat $y", "Read hr/pay.csv"),
        ('x=""~; cat $x', "Read ~"),
        ("git apply <<E\n--- a.md\n+++ a.md\n@@ -1 +1 @@\n-a\n+b\nE", "Write a.md"),
        ("mv src n", "Write n/"),
        ("mkdir a; mv a b", "Write b/"),
        ("mv LICENSE /dev/null", "Write /dev/null"),
        ("source a.sh", "source a.sh"),
        ("wait -p 'a[$(b)]'", "Unknown"),
        ('echo "$(if true; then cat <<E\na\nE\nfi)"', "Unknown"),
        ('echo "`echo {"a",b}`"', "Unknown"),
    ],
)
def test_a_line_has_this_action(actions, line, action):
    assert action in actions(line)


def test_a_question_mark_may_stand_for_one_byte_of_a_letter(workspace, actions):
    (workspace / "docs/é").touch()
    assert "Read ?" in actions("cat docs/??")


@pytest.mark.parametrize(
    ("rule", "line"),
    [
        ("Read(code/**)", "cat code/app.py"),
        ("Bash(STAGE=prod make *)", "export STAGE=prod; make deploy"),
        ("Bash(*drop table*)", "anytool <<< 'drop table a'"),
        ("Bash(@secret)", "env | grep '.*='"),
        ("Bash(@secret)", "env | grep DATABASE_URL="),
        ("Read(hr/**)", f"python - <<E\n{' '.join(f'a/{number}' for number in range(6000))} hr/pay.csv\nE"),
    ],
    ids=lambda text: text[:30],
)
def test_a_deny_sees_what_the_line_does(workspace, rule, line):
    verdict = Gate(workspace, policy(deny=[rule])).check("bash", {"command": line})
    assert verdict.decision != "allow"
    assert rule in verdict.reason
