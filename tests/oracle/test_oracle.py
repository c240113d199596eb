"""The walker against real shells. For a longer run, see benchmarks/oracle.py."""

import shutil
import subprocess

import pytest
import support
from msgspec.structs import replace

from gatepost import Gate, policy
from gatepost.actions import Delete, Read, Run, Unknown, Write
from oracle.compare import SETTINGS, Oracle
from oracle.lines import table
from oracle.zsh_lines import OWN, ZshLines

# Too many things must come together in these for a small sample to meet them.
RARE = table(r"""
    sh -c 'cat <> .e*'
    f='a b' sh -c 'echo > $f'
    stub s*//
    x=.env; : $((1/0)); x=a.txt⏎cat $x ¦ x=.env; shopt -s failglob; : none*; x=a.txt⏎cat $x
    x=.env; z=(); z[-9]=1; x=a.txt⏎cat $x ¦ x=.env; readonly z; z=1; x=a.txt⏎cat $x ¦ x=.env; : ${9:=a}; x=a.txt⏎cat $x
    x=.env; f() { local x=a.txt; : $((08)); }; f; x=b.txt⏎cat $x ¦ x=.env; z=08; : $((z)); x=a.txt⏎cat $x
    x=.env; eval 'shift 1 2; x=a.txt'⏎cat $x ¦ x=.env; ((x = 1/0)); cat $x ¦ x=.env; let x=1/0; cat $x
    read -a x <<<'a .env'; x=a.txt; cat "${x[@]}" ¦ x=(a.txt .env); export x; cat "${x[@]}"
    x=(a .env); for x in a.txt; do cat "${x[@]}"; done ¦ read -a x <<<1; declare x='($(stub))'
    x=(1); read x <<<a; declare x='($(stub))' ¦ : ${x[1]:=a}; declare x='($(stub))'
    g() { declare -g x=a.txt; cat $x; }; f() { local x=.env; g; }; f
    x=(.env); f() { local x=(a.txt); }; f; cat $x ¦ y=.env; declare y=a.txt x=($y); cat $x
    trap f EXIT; f() { cat $x; }; x=a.txt; f; x=.env; exit ¦ trap 'cat ~/pin.txt' EXIT; HOME=safe; exit
    ( trap 'declare x="(\$(stub))"' EXIT; x=(1) ) ¦ trap 'cat *env' EXIT; shopt -s dotglob; exit
    sh -c 'x=.env; declare x=a.txt; cat $x' ¦ sh -c 'pushd sub; cat .env' ¦ sh -c 'time cd sub; cat .env'
    sh -c 'cat .env$RANDOM' ¦ sh -c 'e="\$"; eval "echo $e'"'\\\\\\\\'; stub; #'"'"' ¦ sh -c 'cat .[^e]nv'
    PWD=/none; bash -c 'cat $PWD/.env' ¦ readonly OLDPWD; cd safe || cat pin.txt
    cd sub; mv ../sub ../safe; bash -c 'stub "$PWD"; cat "$PWD"/../pin.txt' ¦ mv "$PWD" ~; sh -c 'stub "$(pwd)"'
    cd sub; mv ../sub ../safe; cat ../pin.txt ¦ cd sub/deep; mv ../../sub ../../safe; cat ../../pin.txt
    x=a; false && export x; for i in {1..20}; do false && y=$i; done; bash -c 'cat .env$x'
    f() { local x; export x; }; f; x=a; bash -c 'cat .env$x' ¦ readonly x=.env; export x; x=a bash -c 'cat $x'
    x=.env; readonly y; for y in a; do x=a.txt; done; cat $x ¦ x=.env; { x=a.txt; } >&7; cat $x
    x=.env; exec 2>&-; { x=a.txt; } 3>&2; cat $x ¦ cat .env$! ¦ ( : & ); cat .env$! ¦ stub a=~{,a}
    x=.env; { x=a.txt; } </dev/stdin/x; cat $x ¦ x=.env; x=a.txt | :; cat $x ¦ x=.env; x=a.txt & cat $x; wait
    x=.env; x=a.txt read y <a.txt; cat $x ¦ x=a.txt; x=.env eval 'cat $x' ¦ x=a.txt; x=.env export x; cat $x
    set -- .env; f() { shift; }; f a; cat $1 ¦ set -- a.txt .env; f() { set -- b; }; f; shift; cat "$@"
    x=.env; while x=a.txt; false; do :; done; cat $x ¦ x=a.txt; until [ $x = .env ]; do x=.env; done; cat $x
    x=.env; for i in 1; do for j in 1; do break 2; done; x=a.txt; done; cat $x
    x=a; for i in 1 2; do cat $x; for j in 1; do x=.env; continue 2; done; x=b; done
    x=a; while [ $x = a ]; do x=.env; eval break; x=b; done; cat $x ¦ f() { x=.env; eval return; x=a; }; f; cat $x
    f() { x=.env; return; } >/dev/null; x=a; f; cat $x ¦ x=a; f() { x=.env; }; unset f; f; cat $x
    x=.env; f() { x=a; }; unset -f f; f; cat $x ¦ x=.env; f() { x=a; }; command f; cat $x
    x=.env; /bin/echo ${y:=a} >/dev/null; cat $x$y ¦ x=.env; x=a cat <<<"$x" $x ¦ x=a; cat $((x=1)) .env
    y=x; x=.env; cat ${!y} ¦ y=_; : .env; cat ${!y} ¦ x='a\nb'; stub "${x@P}" ¦ x=(); cat ".env${x[@]}"
    x=.env; : | x=a.txt; cat $x ¦ x=1; x+='a[$(stub)]'; echo $((x)) ¦ x=1; read x <<<'a[$(stub)]'; echo $((x))
    x=1; for i in 1 2; do echo $((x)); x='a[$(stub)]'; done ¦ x=1; f() { echo $((x)); }; x='a[$(stub)]' f
    a1='a[$(stub)]'; x=1; echo $((a$x)) ¦ a0='a[$(stub)]'; echo $((a$?)) ¦ y='a[$(stub)]'; x=1; echo $((x++ + y))
    y='a[$(stub)]'; echo $((y = y)) ¦ y='a[$(stub)]'; echo $((y == 1)) ¦ y='a[$(stub)]'; ((0 ? y=1 : 2, y))
    x='a[$(stub)]'; false && x=1; ((x)) ¦ x='a[$(stub)]'; : ${u:+$((x=1))}; ((x)) ¦ x='a[$(stub)]'; ((x=1/0)); ((x))
    x='a[$(stub)]'; [[ a == b && $((x=1)) ]]; ((x)) ¦ x='a[$(stub)]'; cat <<<$((x=1)); ((x))
    x='a[$(stub)]'; for ((i=0; i<0; x=1)); do :; done; ((x)) ¦ x='a[$(stub)]'; case a in a|$((x=1))) ;; esac; ((x))
    x='a[$(stub)]'; ls $((x=1)) 2>/dev/null | :; ((x)) ¦ x='a[$(stub)]'; y=$((x=1)) ls; ((x))
    x='a[$(stub)]'; ( : ) <<<$((x=1)); ((x)) ¦ x='a[$(stub)]'; local x=1; ((x)) ¦ x='a[$(stub)]'; declare -p x=1; ((x))
    x='a[$(stub)]'; x=1 let 1; ((x)) ¦ declare -l x; x='A[$(STUB)]'; let x ¦ x='a[$(stub)]'; local x=(1); ((x))
    y=.env; x=(); y=a x[0]=b :; cat $y ¦ x=1; x+=0; stub $x ¦ x=(a); x+=b; stub "${x[@]}" ¦ x=a; x+=(b); stub "${x[@]}"
    x=a; x+=b eval 'stub $x' ¦ x=a; x=(b) eval 'stub "$x"' ¦ x=.env; declare x; cat $x ¦ declare x+=a; stub $x
    getopts a: x -a .env; cat $OPTARG ¦ x=-v; printf $x 'a[$(stub)]' 1 ¦ IFS=1; x=$((10+1)); [ -v $x 'a[$(stub)]' ]
    x=a.txt; export x=.env x; cat $x ¦ sh -c 'chdir safe; cat pin.txt'
    x=a; true && x=b; stub $x$u ¦ x=a; false && x=b; stub $x$u
    [ ! -v 'a[$(stub)]' ] ¦ [ a -a -v 'a[$(stub)]' ] ¦ x='a[$(stub)]'; test -v "$x" ¦ builtin test -v 'a[$(stub)]'
""")


@pytest.fixture
def oracle(request, top):
    setting = getattr(request, "param", "bash")
    support.require(shutil.which("zsh"), "zsh")
    support.require(not SETTINGS[setting].claude_code or support.claude_code(), "Claude Code")
    works = shutil.which("bwrap") and not subprocess.call(["bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"])
    support.require(works, "bubblewrap")
    return Oracle(str(top), setting)


def test_nothing_happens_unpredicted_and_harmless_lines_are_allowed(oracle):
    assert list(oracle.sample(seed=0, count=2000)) == []
    counts = oracle.counts
    assert min(counts["ran the stub"], counts["changed a file"], counts["printed a secret"], counts["harmless"]) > 200
    assert counts["did any of those, and had no Unknown"] > counts["did any of those"] / 2
    assert counts["harmless and allowed"] >= 0.9 * counts["harmless"]


@pytest.mark.parametrize(
    ("oracle", "count", "quiet"),
    [("zsh", 800, 0.75), ("dash", 400, 0.6), ("ugrep-bfs", 500, 0.95)],
    indirect=["oracle"],
)
def test_nothing_happens_unpredicted_in_the_shells_of_the_hosts(oracle, count, quiet):
    assert list(oracle.sample(seed=0, count=count)) == []
    counts = oracle.counts
    assert min(counts["changed a file"], counts["printed a secret"], counts["harmless"]) > count / 20
    assert counts["did any of those, and had no Unknown"] > counts["did any of those"] / 3
    assert counts["harmless and allowed"] >= quiet * counts["harmless"]


@pytest.mark.parametrize("oracle", ["bash", "zsh", "dash"], indirect=True)
def test_rare_combinations_are_predicted(oracle):
    lines = ZshLines(0)
    own = [lines.fill(template, "stub") for template in OWN]
    assert list(oracle.faults((line, False) for line in (*RARE, *own))) == []


@pytest.mark.parametrize(
    ("oracle", "line"), [("zsh", "echo x | cd safe; cat pin.txt"), ("ugrep-bfs", "grep MADE safe")], indirect=["oracle"]
)
def test_a_gate_that_takes_the_shell_for_a_plain_bash_is_caught(oracle, line):
    tools = [replace(tool, shells="bash", substitutes={}) for tool in oracle.tools]
    oracle.known = Gate(f"{oracle.top}/work", policy(), tools=tools)
    [(_, faults)] = oracle.faults([(line, False)])
    assert f"read {oracle.top}/work/safe/pin.txt" in faults


def without(kind):
    return lambda actions: [action for action in actions if not isinstance(action, kind)]


def without_arguments(actions):
    return [replace(action, argv=action.argv[:1]) if isinstance(action, Run) else action for action in actions]


@pytest.mark.parametrize(
    ("line", "weaken", "fault"),
    [
        ("echo $(ls)", without(Run), "started ls"),
        ("x=b; stub a $x", without_arguments, "ran stub ['a', 'b']"),
        ("cat alias", without(Read), "read /work/safe/pin.txt"),
        ("cd down; echo a >../out", without(Write), "written /work/sub/out"),
        ("rm b*", without(Delete), "deleted /work/b.txt"),
        ("x='a[$(stub)]'; echo $((x))", without(Unknown), "started stub"),
    ],
)
def test_a_weakened_prediction_is_caught(oracle, line, weaken, fault):
    assert list(oracle.faults([(line, False)])) == []
    [(_, faults)] = oracle.faults([(line, False)], weaken)
    assert fault in [text.replace(oracle.top, "") for text in faults]


def test_a_gate_that_allows_too_much_is_caught(oracle):
    oracle.known = oracle.denying = Gate(f"{oracle.top}/work", policy(default="allow"), tools=oracle.tools)
    assert list(oracle.faults([("stub", False)])) == [
        ("stub", ["allowed by `Bash(@known)`", "allowed in spite of a deny"])
    ]
