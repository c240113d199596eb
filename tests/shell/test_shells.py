"""Lines that are judged for zsh, for sh, for several shells at once, and for a grep that is ugrep. None is run."""

import shutil
import subprocess

import pytest
import support
from oracle.lines import table

from gatepost import Gate, PolicyError, Tool, policy
from gatepost.actions import Unknown
from gatepost.hosts.agents import find_host
from gatepost.shell.analysis import dialects, variables
from gatepost.shell.catalogue import BUILT_IN
from gatepost.shell.syntax import RESERVED

EVERY_SHELL = ("bash", "zsh", "sh")


@pytest.fixture
def check(workspace):
    def check(line, shells, **traits):
        tool = Tool(name="shell", kind="execute", command="command", shells=shells, **traits)
        rules = policy(allow=["Bash(@known)"], deny=["Read(hr/**)"], default="mode")
        return Gate(workspace, rules, tools=[tool]).check("shell", {"command": line})

    return check


@pytest.mark.parametrize(
    "line",
    table(r"""
        cat **/*.csv ¦ cat ./**/pay.csv ¦ cat src/**/../hr/pay.csv ¦ echo x | cd hr; cat pay.csv
        f=a; : | f=hr/pay.csv; cat $f ¦ f=notes.txt; : | { f=hr/pay.csv; }; cat "$f" ¦ command cd src; cat hr/pay.csv
    """),
)
def test_zsh_reaches_a_denied_file(check, line):
    assert [check(line, shells).decision for shells in ("zsh", EVERY_SHELL)] == ["deny", "deny"]


@pytest.mark.parametrize(
    "line",
    table(r"""
        f='hr/*'; cat $~f ¦ f=a; cat $=f ¦ f=a; cat $^f ¦ f=a; cat $+f
        f=a; echo $#f ¦ f=a.b; cat $f:r ¦ f=a; cat "$f:t"
        f=ab; cat $f[1] ¦ set -- a; cat $10 ¦ f=a; cat $fé ¦ f=(a b); cat $f ¦ f=(a b); cat ${f[1]} ¦ f=a; cat ${f[0]}
        cdpath=hr ¦ path=. ¦ argv=a ¦ NULLCMD=make ¦ for path in a; do :; done
        read fpath ¦ local commands=a
        chpwd_functions=f ¦ ZSH_ARGZERO=a ¦ dis_aliases=a ¦ cat =ls ¦ f==ls; cat $f ¦ f=a:=ls; cat $f ¦ f=; cat $f~/a
        f=""~; cat $f ¦ cat ""~/a ¦ cat ~+/notes.txt ¦ cat {"1..2"} ¦ cat {,a} ¦ cat {01..2}
        y=; cat {,a}${y}
        set -- a; cat {a,b}$@ ¦ echo a} ¦ echo }a{ ¦ echo $'\q'
        echo ${u:-*(e:make:)} ¦ f=a; echo ${f^^} ¦ f=a; echo ${f@Q}
        if :; then(ls); fi ¦ case a in(a) ;; esac ¦ [[(a)]] ¦ [[ a =~ (#q) ]] ¦ [[ -t f ]] ¦ true &! true ¦ ls 2>&1-
        ls 10>/dev/null ¦ ls 2&>/dev/null ¦ time cd src ¦ f() { :; }; time f ¦ ls | time ls ¦ time (ls)
        printf %d a ¦ printf '%s%d' 1 a ¦ printf '%s%d' a 1 b c ¦ printf '%*s' a b ¦ printf '\045d' a ¦ printf -v p %d a
        printf -vp %d a ¦ printf -- %d a ¦ printf '%s%d' $u ¦ exit a ¦ shift a
        [ -t a ] ¦ read -p a b ¦ read -d a -t 1 b
        ((n=1)); n=a ¦ ((n=1)); declare n=a ¦ ((n=1)); n=1; cat $n ¦ COLUMNS=a ls ¦ declare -g a=1
        chpwd() { :; } ¦ TRAPEXIT() { :; } ¦ f() { trap : EXIT; }; f ¦ f() { readonly a=1; }; f ¦ dirs hr ¦ exec true
        MATCH=a; cat $MATCH ¦ f=a; eval : || cat $f ¦ eval 'f() { :; }' ¦ cat docs/***/a.md
        cat docs/**/**/a.md ¦ cat $(cat <<'E'⏎src/*⏎E⏎)
    """),
)
def test_what_zsh_does_in_its_own_way_is_allowed_in_bash_alone(check, line):
    assert check(line, "zsh").decision != "allow"
    assert check(line, EVERY_SHELL).decision != "allow"
    assert check(line, "bash").decision == "allow"


@pytest.mark.parametrize(
    "line",
    table(r"""
        print a ¦ setopt globdots ¦ chdir hr ¦ noglob ls ¦ repeat 1 ls ¦ {ls} ¦ 1=a ls ¦ é=a ls ¦ exec noglob ls ¦ cd +1
        : ${3:=a} ¦ echo "${1=a}" ¦ : ${*:=a}
        [ "$(ls)" a ] ¦ test "$u" -gt ¦ set -- a; [ -n $argv ]
        builtin declare f=~/a; $f ¦ \typeset f=a:=ls; $f
        time a=1 ls ¦ ((n=1)); n=a : ¦ ARGV0=a ls ¦ f() { :; }; exec f ¦ declare f==ls; $f
        echo a >!b ¦ cat <1-2>b ¦ ls | python3 <<<1 ¦ python3 <notes.txt <<<1 ¦ env NULLCMD=make zsh -c :
    """),
)
def test_what_zsh_does_in_its_own_way_is_unknown(check, line):
    assert any(isinstance(finding.action, Unknown) for finding in check(line, "zsh").findings)


@pytest.mark.parametrize(
    "line",
    table(r"""
        ls &>/dev/null ¦ ls 10>/dev/null ¦ [[ a > b ]] ¦ [[ a || b ]] ¦ ((1)) ¦ function f { :; } ¦ echo $[1] ¦ a+=1
        a[1]=1 ¦ time cd src ¦ cat docs/[^b].md ¦ cat ~+/notes.txt
    """),
)
def test_what_dash_does_in_its_own_way_is_allowed_in_bash_alone(check, line):
    assert [check(line, shell).decision for shell in ("bash", "sh")] == ["allow", "ask"]
    assert check(f"sh -c '{line}'", "bash").decision == "ask"


@pytest.mark.parametrize(("line", "name"), [("cat {a,b}", "{a,b}"), ("cat $'a'", "$a"), ("cat <a*", "a*")])
def test_dash_opens_the_file_that_is_spelled(check, workspace, line, name):
    (workspace / "ab").touch()
    (workspace / name).symlink_to("hr/pay.csv")
    assert check(line, "sh").decision == "deny"


@pytest.mark.parametrize(
    "line",
    table(r"""
        git status && git log --oneline -5 HEAD~2 HEAD^ | head -3 ¦ wc -l src/**/*.py ¦ cat src/{app,util}.py ¦ echo ===
        for f in src/*.py; do echo "$f: $(wc -l <"$f")"; done ¦ f='my notes'; cat $f
        [[ -f notes.txt ]] && cat notes.txt
        ls | while IFS= read -r f; do echo "$f"; done ¦ printf '%s: %d\n' "$u" 3
        printf '%s\n' $u ¦ cut -d $'\t' -f1 LICENSE
        diff <(sort notes.txt) <(sort LICENSE) ¦ grep -c a <<<"$u" ¦ time ls ¦ git diff @{u} ¦ ls; status=$?; exit $?
        echo "${u:-(none)} ${u#*/} ${u:0:7} ${#u}" ¦ find src -exec wc -l {} + ¦ cut -d = -f1 LICENSE ¦ k=a; echo $k=b
        echo "$(cat <<'E'⏎a: $b[1] {c} $~d⏎E⏎)" ¦ for n in {1..3}; do echo $((n + 1)); done ¦ cat ~/../site*/notes.txt
        [ "$u" = a ] && [ "$(ls)" -gt 1 -a -n "$u" ] ¦ find src -name '*.py' | xargs wc -l
        zsh -lc 'git status --short' ¦ /bin/zsh -c 'cat **/app.py' ¦ sh -c 'echo "time [[ a ]] &>"' ¦ read -d '' -r f
    """),
)
def test_everyday_lines_are_quiet_in_every_shell(check, line):
    assert check(line, EVERY_SHELL).decision == "allow"


def test_zsh_neither_splits_nor_globs_a_variable(check):
    lines = ("f='a hr/pay.csv'; cat $f", "f='h?/*'; cat $f")
    assert [check(line, shell).decision for line in lines for shell in ("bash", "zsh")] == ["deny", "allow"] * 2


@pytest.mark.parametrize("line", ["env >/dev/null | cat", "env >&2 >/dev/null"])
def test_zsh_writes_to_every_output_of_a_command(workspace, line):
    tools = [Tool(name=shell, kind="execute", command="command", shells=shell) for shell in ("bash", "zsh")]
    gate = Gate(workspace, policy(ask=["Bash(@secret)"]), tools=tools)
    assert [gate.check(tool.name, {"command": line}).decision for tool in tools] == ["allow", "ask"]


def test_a_deep_glob_goes_deeper_in_zsh_alone(check, workspace):
    (workspace / "hr/old").mkdir()
    (workspace / "hr/old/pay.ods").touch()
    assert [check("cat **/*.ods", shell).decision for shell in ("bash", "zsh")] == ["allow", "deny"]
    assert check("zsh -lc 'cat **/*.ods'", "bash").decision == "deny"


@pytest.mark.parametrize("shells", ["fish", ("bash", "pwsh")])
def test_a_shell_that_is_not_known_allows_nothing_and_denies_still_hold(check, shells):
    verdict = check("ls", shells)
    assert (verdict.decision, "a shell that gatepost does not understand" in verdict.reason) == ("ask", True)
    assert check("cat hr/pay.csv", shells).decision == "deny"
    assert any(isinstance(finding.action, Unknown) for finding in check("fish -c ls", "bash").findings)


def test_a_tool_needs_a_shell():
    with pytest.raises(PolicyError, match="`shells` is empty"):
        Tool(name="shell", command="command", shells=())


def test_every_builtin_and_variable_of_the_real_zsh_is_accounted_for():
    support.require(shutil.which("zsh"), "zsh")

    def names(text):
        command = [shutil.which("zsh"), "-fc", f"zmodload zsh/parameter; print -l -- {text}"]
        return set(subprocess.run(command, env={}, capture_output=True, text=True, check=True).stdout.split())

    only_look = {"bg", "disown", "log", "rehash", "suspend", "times", "whence", "where"}
    words = names("${(k)builtins} ${(k)reswords} ${(k)aliases}") - {
        *dialects.BUILTINS,
        *dialects.ZSH_BUILTINS,
        *RESERVED,
    }
    assert {word for word in words if not BUILT_IN.has(word)} <= only_look
    special = names("${(k)parameters[(R)(array|association|integer)*]}")
    listed = variables.ZSH_SETTINGS | variables.ZSH_INTEGERS | variables.SET_BY_ZSH
    assert {
        name for name in special - listed if name.isidentifier() and not name.lower().startswith(("zsh_", "dis_"))
    } == set()


class TestUgrep:
    @pytest.fixture
    def decisions(self, check):
        return lambda line: [check(line, "bash", substitutes=s).decision for s in ({}, {"grep": "@ugrep"})]

    @pytest.mark.parametrize(
        "line",
        table("""
            grep a . ¦ grep -3 a ¦ grep -n2 a ¦ ls | grep -2 a -
            grep -r a - ¦ grep --include='hr/*' a
            grep -f=hr/pay.csv LICENSE ¦ grep -r --exclude= a src ¦ grep -rf notes.txt src
            eval grep a . ¦ f() { grep a .; }; f ¦ (grep a *.md .) ¦ grep -d skip -2 a ¦ grep --group-separator a .env
        """),
    )
    def test_it_reads_what_grep_does_not(self, decisions, line):
        assert decisions(line) in (["allow", "ask"], ["allow", "deny"])

    @pytest.mark.parametrize(
        "line",
        table("""
            grep a src ¦ grep -3 a notes.txt ¦ grep -A3 -rn a src ¦ ls | grep -v a ¦ grep -r --include='*.py' a .
            grep -r --exclude-dir=hr --exclude=.env a ¦ bash -c 'grep a .' ¦ timeout 9 grep a .
            egrep a . ¦ /bin/grep a .
        """),
    )
    def test_other_searches_stay_quiet(self, decisions, line):
        assert decisions(line) == ["allow", "allow"]

    def test_what_it_lists_is_what_xargs_gets(self, workspace):
        tool = Tool(name="shell", kind="execute", command="command", substitutes={"grep": "@ugrep"})
        gate = Gate(workspace, policy(deny=["Edit(docs/a.md)"]), tools=[tool])
        lists = ("-l a docs", "-l a src", "-rl --exclude-dir=docs --include='*.md' a .")
        verdicts = (gate.check("shell", {"command": f"grep {each} | xargs sed -i 1d"}) for each in lists)
        assert [verdict.decision for verdict in verdicts] == ["ask", "allow", "allow"]

    def test_an_ignore_file_does_so_beyond_a_link_too(self, workspace):
        (workspace / "docs/more").symlink_to("../hr")
        (workspace / "hr/.gitignore").write_text("!pay.csv")
        gate = Gate(workspace, policy(deny=["Read(hr/pay.csv)"]), tools=find_host("claude-code").tools_in(["bash"]))
        assert gate.check("Bash", {"command": "grep -R --exclude='*.csv' a docs"}).decision == "ask"

    @pytest.mark.parametrize(("ignored", "decision"), [("!.env", "ask"), ("!hr/", "ask"), ("!.env.example", "allow")])
    def test_an_ignore_file_overrides_an_exclusion(self, decisions, workspace, ignored, decision):
        (workspace / ".gitignore").write_text(ignored)
        assert decisions("grep -r --exclude-dir=hr --exclude='.env*' a") == ["allow", decision]


@pytest.mark.parametrize(
    "line",
    table("""
        find hr -rm ¦ find docs -L -exec cat {} + ¦ find -depth 2 -exec cat {} + ¦ find , -exec cat {} +
        find -H docs/more -delete ¦ find -L docs/more -delete ¦ find -name '*.csv' hr -exec cat {} +
    """),
)
def test_what_bfs_makes_of_a_find_counts(workspace, line):
    (workspace / "docs/more").symlink_to("../hr")
    assert Gate(workspace, policy(deny=["Read(hr/**)"])).check("bash", {"command": line}).decision != "allow"


@pytest.mark.parametrize(
    ("shell", "line"),
    [
        ("zsh", 'set -- hr/pay.csv; f() { break; }; for i in 1; do f a; set -- a; done; cat "$1"'),
        ("zsh", 'set -- hr/pay.csv; f() { continue; }; for i in 1; do f a; set -- a; done; cat "$1"'),
        ("zsh", 'p=hr/pay.csv; f() { local p=a; break; }; for i in 1; do f; p=a; done; cat "$p"'),
        ("bash", 'p=hr/pay.csv; for i in 1; do p=a eval break; p=a; done; cat "$p"'),
        ("bash", 'p=hr/pay.csv; f() { p=a eval return; p=a; }; f; cat "$p"'),
    ],
)
def test_a_jump_leaves_behind_what_lasted_only_for_the_command(check, shell, line):
    assert check(line, shell).decision != "allow"


def test_a_local_variable_of_zsh_is_not_passed_on(workspace):
    line = """export d=a; f() { local d=src/; bash -c 'cat "${d}hr/pay.csv"'; }; f"""

    def decision(shell):
        tool = Tool(name="shell", kind="execute", command="command", shells=shell)
        gate = Gate(workspace, policy(deny=["Read(hr/**)"], default="allow"), tools=[tool])
        return gate.check("shell", {"command": line}).decision

    assert (decision("bash"), decision("zsh")) == ("allow", "ask")


@pytest.mark.parametrize("rest", ["-exec rm {} +", "-type f -exec mv {} src ';'", "-print0 | xargs -0 rm"])
@pytest.mark.parametrize("option", ["-H", "-L"])
def test_what_find_passes_on_from_beyond_a_linked_start_is_deleted_there(workspace, option, rest):
    (workspace / "docs/more").symlink_to("../hr")
    gate = Gate(workspace, policy(deny=["Delete(hr/**)"]))
    assert gate.check("bash", {"command": f"find {option} docs/more {rest}"}).decision != "allow"
    assert gate.check("bash", {"command": "find docs/more -exec rm {} +"}).decision == "allow"
