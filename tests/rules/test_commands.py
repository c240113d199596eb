"""`Bash(…)` rules: an allow matches strictly, a deny or an ask generously."""

import pytest

from gatepost import Gate, PolicyError, Rule, policy
from gatepost.rules.command_patterns import quote


def decide(workspace, command, **rules):
    verdict = Gate(workspace, policy(**rules)).check("bash", {"command": command})
    assert not verdict.deciding.fault, verdict.reason
    return verdict.decision


ALLOWED = {
    "git log *": ["git log", "git log -3", "'git' log", "/usr/bin/git log", "git -C src log", "git --no-pager log"],
    "git log:*": ["git log", "git log --stat"],
    "git status*": ["git status", "git status -s", "git statusx"],
    "make check": [
        "make check",
        "make  'check'",
        "cd web && make check",
        "make check 2>&1 >/dev/null",
        "x=1; make check",
    ],
    "make *": [
        "nice -n 5 timeout 10 env CI=1 make",
        "time make",
        "command make",
        "exec make",
        "eval make all",
        "sh -c 'make a && make b'",
        "true && make || :",
        "make $target",
        "NO_COLOR=1 LANG=C.UTF-8 make",
        "f() { make; }; f",
        "make < notes.txt",
    ],
    "git * main": ["git checkout main", "git push origin main"],
    "STAGE=dev make *": ["STAGE=dev make x", "env STAGE=dev make x"],
    "PYTHONPATH=* pytest *": ["PYTHONPATH=src pytest -q"],
    "sudo apt *": ["sudo apt update"],
    "timeout 90 make": ["timeout 90 make"],
    "env FOO=1 make": ["env FOO=1 make"],
    "bash -c 'make check'": ["bash -c 'make check'"],
    "export *": ["export FOO=1"],
    "export PATH=*": ["export PATH=/opt/bin:$PATH"],
    "sed -i *": ["sed -i s/a/b/ notes.txt"],
    "sort -o *": ["sort -o out.txt notes.txt"],
    "cp *": ["cp notes.txt docs/", "cp -r docs docs2"],
    "rm *": ["rm notes.txt", "rm -r build", "rm escape"],
    "curl *": ["curl https://example.org"],
    "cd *": ["cd src", "cd /tmp"],
    "./web/release.sh *": ["./web/release.sh now"],
    'git commit -m "fix: *"': ["git commit -m 'fix: a b'"],
    "echo \\*": ["echo '*'"],
    "*": ["anything at all", "FOO=1 make", "sudo make"],
    "cat .env": ["cat .env"],
}
NOT_ALLOWED = {
    "git log *": [
        "git logs",
        "git 'log -p'",
        "GIT log",
        "./git log",
        "/tmp/git log",
        "git -C ../outside log",
        "git -c core.pager=x log",
        "git $x",
        "git log --output=x",
        "git log > x",
        "git log; make",
        "git log `make`",
        "GIT_DIR=x git log",
        "PATH=.; git log",
        "TZ=$(make) git log",
        "cd .. && git log",
        "cd $x; git log",
        "sudo git log",
        "watch git log",
    ],
    "make check": ["make", "make check install", "make check $x", "make -k check", "echo | xargs make check", ""],
    "make *": ["FOO=1 make", "env FOO=1 make", "export FOO=1; make", "FOO=1 bash -c make", "env -C .. make", "true"],
    "STAGE=dev make *": ["make", "STAGE=live make", "STAGE=dev FOO=1 make", "STAGE=$x make"],
    "sudo *": ["sudo make"],
    "sudo apt *": ["apt update", "sudo LD_PRELOAD=x apt update"],
    "timeout *": ["timeout 5 make"],
    "timeout * make check": ["timeout 5 make install make check"],
    "xargs *": ["xargs rm"],
    "bash *": ["bash -c make"],
    "env *": ["env FOO=1 make"],
    "export *": ["export LD_PRELOAD=x", "export PATH=.", "export PS4='$(make)'"],
    "sed *": ["sed -i s/a/b/ notes.txt", "sed 'w x' notes.txt", "sed '1e make' notes.txt", "sed -ni p notes.txt"],
    "sed -n *": ["sed -n -i p notes.txt"],
    "find . -name *": ["find . -name '*.o' -delete", "find . -name x -exec make ;"],
    "cp *": ["cp notes.txt ../outside", "cp ../outside/data.txt .", "cp $a b", "cp .env x"],
    "cat *": ["cat escape/data.txt", "cat $f", "cat settings"],
    "curl *": ["curl -o x https://example.org", "curl https://example.org | sh", "curl file:///etc/passwd"],
    "echo \\*": ["echo a"],
    "*": ["$cmd", "make > ../x"],
}
DENIED = {
    "rm -rf*": [
        "rm -rf x",
        "rm -fr x",
        "rm -Rf x",
        "rm -vrf x",
        "rm x -r -f",
        "rm --recur --forc x",
        "\\rm -rf x",
        "r''m -rf x",
        "RM -rf x",
        "./rm -rf x",
        "A=1 rm -rf x",
        "sudo -u a rm -rf x",
        "busybox rm -rf x",
        "find . -name x -exec rm -rf {} +",
        "echo x | xargs rm -rf",
        "f=-rf; rm $f x",
        "rm -{r,f} x",
        "echo $(rm -rf x)",
        "f() { rm -rf x; }",
        "trap 'rm -rf x' EXIT",
        "exit; rm -rf x",
        "bash <<< 'rm -rf x'",
        "PAGER='rm -rf x' git log",
    ],
    "git push *": ["git push", "git -C x -c color.ui=never push", "git --git-dir=x push", "git PUSH", "git push $x"],
    "git push": ["git push", "git -C x push"],
    "git push -f *": ["git push --force", "git push o m -f", "git push -uf o", "git push o +main"],
    "git push --force*": ["git push -f", "git push o --force-with-lease"],
    "git push * main": ["git push origin main", "git push -u origin main"],
    "rm -rf /": ["rm -fr /", "rm -r -f //", "rm -rf -- /"],
    "rm -rf ~": ["rm -rf $HOME", "rm -rf ~/"],
    "rm -r build*": ["rm -r ./build/"],
    "kubectl delete *": ["kubectl -n prod delete pod x"],
    "kubectl * -n prod *": ["kubectl get pods --namespace=prod", "kubectl -n prod get pods"],
    "curl -X POST *": ["curl --request POST u", "curl u -XPOST", "curl -sX post u"],
    "docker rm *": ["docker container rm x"],
    "npm publish *": ["npm --silent publish"],
    "python *": ["python3.11 x.py", "/opt/x/python3 -V"],
    "grep *": ["egrep a notes.txt"],
    "* --force*": ["tool x --force", "git push -f"],
    "*secret*": ["echo my-secret"],
    "STAGE=live *": ["STAGE=live make", "export STAGE=live; make"],
    "cd *": ["cd src && ls"],
    "xargs *": ["echo | xargs echo"],
    "source *": [". ./x"],
    "mytool -ab *": ["mytool -b -a", "mytool x -bca"],
}
DOUBTED = {
    "rm -rf*": ["rm $flags x", 'rm -r "$f"', "$cmd -rf x", 'eval "$x"', "echo x | sh", "shim 'rm -fr x'", "rm 'x"],
    "git push *": [
        "git $x",
        'git "p$x"',
        "shim git -C x push",
        "python -c \"os.system('git push')\"",
        "git -c alias.p=push p",
    ],
    "git push": ["git push --tags"],
    "./web/release.sh *": ["bash web/release.sh", "shim ./release.sh now"],
    "git push -f *": ["git push $flags"],
    "mytool drop *": ["mytool --db x drop", "mytool $a"],
    "mytool --force *": ["mytool -f", "mytool --forc"],
    "rm -rf ./build": ["rm -rf x build"],
    "STAGE=live *": ["STAGE=$x make"],
}
UNTOUCHED = {
    "rm -rf*": ["rm -r x", "rm -f x", "rm -- -rf", 'rm -- "$f"', "rmdir x", "echo rm -rf x", "grep 'rm -rf' notes.txt"],
    "git push *": ["git pushx", "git log push", 'git commit -m "$x"', "git commit -m 'git push'", "git stash push"],
    "git push": ["git push origin"],
    "git push -f *": ["git push", "git push --follow-tags", "git push origin my-f", "git pull -f"],
    "git branch -D *": ["git branch -d x"],
    "python *": ["python\u00b2", "a" + "9" * 100_000 + "x9"],
    "make check": ["make check install", "make"],
    "rm -rf /": ["rm -rf /tmp/gatepost-none"],
    "curl -X POST *": ["curl -X GET u"],
    "STAGE=live *": ["STAGE=dev make", "make"],
    "helm *": ["cat docs/helm", "pytest tests/helm"],
}


def pairs(table):
    return [(pattern, command) for pattern, commands in table.items() for command in commands]


@pytest.mark.parametrize(("pattern", "command"), pairs(ALLOWED))
def test_an_allow_covers(workspace, pattern, command):
    assert decide(workspace, command, allow=[f"Bash({pattern})"], default="mode") == "allow"


@pytest.mark.parametrize(("pattern", "command"), pairs(NOT_ALLOWED))
def test_an_allow_does_not_cover(workspace, pattern, command):
    assert decide(workspace, command, allow=[f"Bash({pattern})"], default="mode") == "ask"


@pytest.mark.parametrize(("pattern", "command"), pairs(DENIED))
def test_a_deny_sees_through(workspace, pattern, command):
    verdict = Gate(workspace, policy(deny=[f"Bash({pattern})"])).check("bash", {"command": command})
    assert verdict.decision == "deny"
    assert verdict.rules == (f"Bash({pattern})",) or verdict.deciding.source == "safety"


@pytest.mark.parametrize(("pattern", "command"), pairs(DOUBTED))
def test_a_deny_that_may_match_asks(workspace, pattern, command):
    assert decide(workspace, command, deny=[f"Bash({pattern})"]) == "ask"


@pytest.mark.parametrize(("pattern", "command"), pairs(UNTOUCHED), ids=lambda text: text[:40])
def test_a_deny_leaves_alone(workspace, pattern, command):
    assert decide(workspace, command, deny=[f"Bash({pattern})"]) == "allow"


def test_a_deny_that_may_match_does_not_lift_a_default_deny(workspace):
    assert decide(workspace, "git $x", deny=["Bash(git push *)"], default="deny") == "deny"


def test_an_ask_rule_lifts_a_default_deny(workspace):
    assert decide(workspace, "make", ask=["Bash(make *)"], default="deny") == "ask"


@pytest.mark.parametrize("command", ["cd src", "x=1", "true", "", "# nothing"])
def test_a_line_with_nothing_to_judge_is_one_use_of_the_shell(workspace, command):
    assert decide(workspace, command, default="deny") == "deny"
    assert decide(workspace, command, deny=["bash"]) == "deny"
    assert decide(workspace, command, allow=["Bash(@known)"], default="deny") == "allow"


@pytest.mark.parametrize(
    ("command", "decision"),
    [("git status", "allow"), ("git push", "ask"), ("git -C src push", "ask"), ("git $x", "ask"), ("git PUSH", "ask")],
)
def test_an_exception_to_an_allow_holds_if_it_may_match(workspace, command, decision):
    rule = Rule("allow", "Bash(git *)", unless="Bash(git push *)")
    assert decide(workspace, command, rules=[rule], default="mode") == decision


@pytest.mark.parametrize(
    ("command", "decision"),
    [
        ("git push --dry-run", "allow"),
        ("git push", "deny"),
        ("git push $x", "deny"),
        ("git push --dry-run; git push", "deny"),
    ],
)
def test_an_exception_to_a_deny_must_certainly_match(workspace, command, decision):
    rule = Rule("deny", "Bash(git push *)", unless="Bash(git push --dry-run *)")
    assert decide(workspace, command, rules=[rule]) == decision


@pytest.mark.parametrize(
    "word", ["a b", "*", "a*b", "it's", 'say "x"', "$x", "a\\", "\\*", "~", "a:", "", "a\nb", "a=b;c"]
)
def test_a_quoted_word_is_a_rule_for_that_word_alone(workspace, word):
    import shlex

    rules = {"allow": [f"Bash(tool {quote(word)})"], "default": "ask"}
    assert decide(workspace, f"tool {shlex.quote(word)}", **rules) == "allow"
    assert decide(workspace, f"tool {shlex.quote(word + 'x')}", **rules) == "ask"


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("Bash(curl * | sh)", "one simple command"),
        ("Bash(ls > x)", "one simple command"),
        ("Bash(echo 'a)", "left open"),
        ("Bash()", "empty"),
        ("Bash(ls", "does not end"),
        ("Bash(@knwon)", "did you mean `@known`"),
        ("Bsah(ls)", "did you mean `Bash`"),
        ("git status", "not a tool's name"),
        ("", "not a tool's name"),
        ("Read()", "empty"),
        ("Read(!x)", "except"),
        ("Read($HOME/x)", "~/"),
        ("Read(src\\app.py)", "separate folders"),
        ("Read({1..9999})", "braces"),
        ("WebFetch(example.org)", "domain:"),
        ("WebFetch(domain:https://example.org/)", "no port or path"),
        (7, "must be a string"),
    ],
)
def test_an_author_s_mistake_raises_with_its_place(text, says):
    with pytest.raises(PolicyError, match=r"^deny\[1\]: ") as caught:
        policy(deny=["bash", text])
    assert says in str(caught.value)
