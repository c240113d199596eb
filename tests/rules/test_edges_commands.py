"""Command rules at the very edge of what they cover."""

import pytest

from gatepost import Gate, Rule, policy
from gatepost.rules.command_patterns import quote


def decide(workspace, command, **rules):
    verdict = Gate(workspace, policy(**rules)).check("bash", {"command": command})
    assert not verdict.deciding.fault, verdict.reason
    return verdict.decision


@pytest.mark.parametrize(
    ("pattern", "command", "allowed"),
    [
        # Stars and tildes
        ("frob 'a\\*'", "frob 'a*'", True),
        ("frob 'a\\*'", "frob ab", False),
        ("frob *ab*ab*", "frob abab", True),
        ("frob *ab*ab*", "frob xabx", False),
        ("frob 'a*'", "frob ab", True),
        ('frob "a\\$b"', "frob 'a$b'", True),
        ("frob ~/a", "frob ~/a", True),
        ("frob 'a'~/b", "frob 'a~/b'", True),
        # Words that are not known in advance
        ("frob '$x'", 'frob "$x"', False),
        ("frob a*", 'frob "a$x"', True),
        ("frob * now", 'frob "$x" now', True),
        ("frob * now", "frob $x now", False),
        ("frob * now", "frob a$x now", True),
        # A write that an option turns on
        ("sed -i *", "sed -i s/a/b/ notes.txt", True),
        ("sed -Ei *", "sed -Ei s/a/b/ notes.txt", True),
        ("sed --in-place *", "sed --in-place s/a/b/ notes.txt", True),
        ("sed --in s/a/b/ notes.txt", "sed --in s/a/b/ notes.txt", True),
        ("sed -E *", "sed -E -i s/a/b/ notes.txt", False),
        ("sort --output=* *", "sort --output=new.txt notes.txt", True),
        ("sort --unique *", "sort --unique -o new.txt notes.txt", False),
        # An option that is taken back
        ("frob --dry-run *", "frob --dry-run --loud=false", True),
        ("frob --dry-run *", "frob --dry-run --dry-run=true", True),
        ("frob --dry-run *", "frob --dry-run --dry-run=False", False),
        ("frob --dry-run *", "frob --dry-run --no-d", False),
        ("frob --dry-run *", "frob --dry-run -- a", True),
        ("frob --no-push *", "frob --no-push --push", False),
        ("frob --color --no-color *", "frob --color --no-color", True),
        # Variables
        ("A=1 frob *", "A=1 frob", True),
        ("A=1 frob *", "frob", False),
        ("A=1 frob *", "A=2 frob", False),
        ("A=1 frob *", "A=1 B=1 frob", False),
        ("A=1 B=1 frob *", "A=1 B=2 frob", False),
        ("*", "A=1 frob", True),
        ("A=1 *", "A=1 B=1 frob", False),
        ("frob A=1", "A=1 frob A=1", False),
        ("env A=1 frob *", "env A=1 frob", True),
        ("env A=1 frob *", "B=1 env A=1 frob B=1", False),
        ("env * frob", "env A=1 frob", False),
        ("export PATH=*", "export PATH=bin", True),
        ("export *", "export PATH=bin", False),
        ("bash -c 'A=1 frob'", "bash -c 'A=1 frob'", True),
        ("bash -c 'A=1 frob'", "B=1 bash -c 'A=1 frob'", False),
        ("bash -c 'frob; A=1 frob'", "bash -c 'frob; A=1 frob'", True),
        # Wrappers
        ("sudo frob *", "sudo frob a", True),
        ("sudo *", "sudo frob a", False),
        ("sudo nice frob *", "sudo nice frob a", True),
        # Paths that are not known to be inside
        ("mkdir *", "mkdir new", True),
        ("mkdir *", 'mkdir "new/$x"', False),
        ("true", "true", True),
        ("true", ":", False),
    ],
)
def test_an_allow_covers_no_more_than_it_spells(workspace, pattern, command, allowed):
    assert decide(workspace, command, allow=f"Bash({pattern})", default="ask") == ("allow" if allowed else "ask")


@pytest.mark.parametrize(
    ("pattern", "command", "decision"),
    [
        # The program
        ("/opt/Frob *", "frob a", "deny"),
        ("*/frob *", "other a", "allow"),
        ("frob *", "frob3.11 a", "deny"),
        ("fr*b push *", "other frob push", "ask"),
        ("fr*b push *", "other drop push", "allow"),
        ("fr*b push *", "echo frob push", "allow"),
        ("frob push *", "frob push frob push", "deny"),
        ("* --force*", "frob a --force", "deny"),
        ("* --force*", "frob a", "allow"),
        ("frob push *", "echo frob push", "allow"),
        # Variables
        ("A=1", "A=1 frob", "deny"),
        ("A=1", "A=2 frob", "allow"),
        ("A=1 frob *", "frob", "allow"),
        ("A=1 frob *", "A=$x frob", "ask"),
        ("A=1 frob *", "A=1 other", "allow"),
        # Options and their values
        ("frob --env=prod *", "frob a --env=PROD", "deny"),
        ("frob --env=prod *", "frob a --env=test", "allow"),
        ("frob --env=prod *", "frob a --env", "allow"),
        ("frob --env=prod *", "frob a --env prod", "deny"),
        ("frob --env=prod *", "frob --env=test prod", "allow"),
        ("frob --env=* *", "frob a --env", "deny"),
        ("frob --env prod *", "frob a --env=prod", "deny"),
        ("frob --env prod *", "frob --env=x prod", "ask"),
        ("frob --env prod *", "frob --env=x test", "allow"),
        ("frob --env --now *", "frob --now --env=x", "deny"),
        ("frob --force *", "frob --for", "ask"),
        ("frob --force *", "frob -xf", "ask"),
        ("frob --force *", "frob -x --fast", "allow"),
        ("frob -f *", "frob --force", "ask"),
        ("frob -f *", "frob -xf", "deny"),
        ("frob -f *", "frob -F --off", "allow"),
        ("git push --force *", "git push --force=x", "deny"),
        ("git push --force=x *", "git push --force origin x", "allow"),
        ("git commit -m wip *", "git commit -a --message=wip", "deny"),
        ("git commit -mwip *", "git commit -a --message wip", "deny"),
        ("git commit -m wip *", "git commit -m done", "allow"),
        ("git commit -m wip *", 'git commit -m "$x"', "ask"),
        ("git push --force origin *", 'git push --force other "$x"', "allow"),
        ("git push --force *", 'git pull "$x"', "allow"),
        ("git commit -m wip", "git commit --message=wip", "deny"),
        ("frob --env prod *", "frob --env=x prod test", "ask"),
        ("git push --force *", "git push -n --follow-tags", "allow"),
        ("git push --prune *", "git commit -p", "allow"),
        ("git commit --amend *", "git commit -a", "allow"),
        ("git push --force=x *", "git push --force -z x", "allow"),
        ("git", "git -C src", "ask"),
        ("git push", "git -C src push", "deny"),
        ("git push", "git push -q", "ask"),
        ("git checkout -- *", "git checkout main", "ask"),
        ("git checkout -- *", "git checkout", "allow"),
        ("git checkout -- *", "git checkout -q -- main", "deny"),
        # Operands
        ("frob - *", "frob a", "allow"),
        ("frob a/b", 'frob "a/$x"', "ask"),
        ("frob a/b", "frob ./a//b/", "deny"),
        ("frob a/b", "frob c a/b", "ask"),
        ("frob a.txt", "frob c a.txt", "ask"),
        ("frob a.txt", 'frob c "$x/y"', "ask"),
        ("frob a.txt b.txt", "frob c a.txt", "allow"),
        ("frob a", "frob c a", "allow"),
        ("frob -x a", "frob c a -x", "ask"),
        ("frob -- -x", "frob -x", "allow"),
        ("frob *drop table*", "frob -c 'x; DROP TABLE a'", "deny"),
        # Words that are not known in advance
        ("frob push *", 'frob "pu$x"', "ask"),
        ("frob push *", 'frob "pull$x"', "allow"),
        ("frob push *", 'frob "./$x"', "ask"),
        ("frob push *", 'frob pull "$x"', "allow"),
        ("frob push", "frob push $x", "ask"),
        ("frob push", 'frob push "a$x"', "allow"),
        # Words that may be the values of options that are not catalogued
        ("frob push *", "frob -a 1 push", "ask"),
        ("frob push *", "frob -a 1 -b 2 -c 3 -d 4 -e 5 -f 6 pull push", "allow"),
        ("frob push *", "frob -a 1 -b 2 -c 3 -d 4 -e 5 -f 6 -g 7 pull push", "ask"),
        ("frob push now *", "frob -a 1 -b 2 -c 3 -d 4 -e 5 -f 6 -g 7 push later", "allow"),
    ],
)
def test_a_deny_is_certain_possible_or_beside_the_point(workspace, pattern, command, decision):
    assert decide(workspace, command, deny=f"Bash({pattern})") == decision


@pytest.mark.parametrize("word", ["a b", "a*", "a:", "$HOME", "~", 'a"b', "a\\b", "a;b", "a\\*", "*\\", "**"])
def test_a_quoted_word_allows_that_word_alone(workspace, word):
    rule = f"Bash(frob {quote(word)})"
    decisions = [decide(workspace, f"frob '{word}{more}'", allow=rule, default="ask") for more in ("", "x")]
    assert decisions == ["allow", "ask"]


def test_a_plain_word_needs_no_quotes():
    assert quote("--env=a/b.c") == "--env=a/b.c"


def test_a_star_is_escaped_where_it_stands():
    assert quote("*.py") == '"\\*.py"'


def of_sed_or_frob(input):
    return input["command"].startswith(("sed ", "frob"))


@pytest.mark.parametrize("part", [{"where": of_sed_or_frob}, {"when": {"command": {"regex": "^(sed |frob)"}}}])
@pytest.mark.parametrize(
    ("command", "decision"),
    [
        ("sed s/a/b/ notes.txt", "allow"),
        ("sed -i s/a/b/ notes.txt", "ask"),
        ("frob; other", "ask"),
        ("frob; env LD_PRELOAD=x frob", "ask"),
    ],
)
def test_a_condition_allows_neither_an_option_s_write_nor_a_variable_set_elsewhere(workspace, part, command, decision):
    assert decide(workspace, command, rules=[Rule("allow", tool="bash", **part)], default="ask") == decision


@pytest.mark.parametrize(
    "part",
    [
        {"where": lambda input: input["command"].startswith("git push")},
        {"when": {"command": {"startsWith": "git push"}}},
    ],
)
@pytest.mark.parametrize(
    ("command", "decision"),
    [
        ("ls; /usr/bin/git -C src 'push'", "deny"),
        ("git -C src pull", "allow"),
        ('eval "$x"', "ask"),
        ("ls >a", "allow"),
    ],
)
def test_a_condition_denies_any_spelling(workspace, part, command, decision):
    assert decide(workspace, command, rules=[Rule("deny", tool="bash", **part)]) == decision


@pytest.mark.parametrize(
    ("command", "decision"),
    [
        ("gatepost", "allow"),
        ("gatepost grants list", "allow"),
        ("gatepost grants", "deny"),
        ("gatepost install list", "deny"),
        ("gatepost install --help", "allow"),
        ("gatepost --help install", "allow"),
        ("gatepost run -- ls", "allow"),
        ("gatepost run --pol=a ls", "deny"),
        ("gatepost check --policy a ls", "allow"),
        ('gatepost "a$x" b', "ask"),
        ("gatepost run --mode=yolo ls", "deny"),
        ("gatepost $x", "ask"),
        ('gatepost run "$x"', "ask"),
        ('gatepost check "$x"', "allow"),
        ("GATEPOST_HOME=a gatepost run ls", "deny"),
        ("TZ=UTC gatepost run ls", "allow"),
        ("uvx --from gatepost gatepost uninstall codex", "deny"),
        ("python -m gatepost lint", "allow"),
        ("frob gatepost uninstall codex", "ask"),
        ("frob gatepost run ls", "allow"),
        ("GATEPOST_HOME=a frob gatepost run ls", "ask"),
        ("$x gatepost run ls", "allow"),
        ("$x gatepost uninstall codex", "ask"),
        ("gatepost audit prune $x", "ask"),
        ("gatepost audit summary --since $x", "allow"),
    ],
)
def test_an_agent_may_use_gatepost_but_not_change_it(workspace, command, decision):
    assert decide(workspace, command, default="allow") == decision


@pytest.mark.parametrize(("command", "decision"), [("frob; TZ=UTC nice frob", "allow"), ("frob; A=1 nice frob", "ask")])
@pytest.mark.parametrize(
    "part",
    [
        {"where": lambda input: input["command"].startswith("frob")},
        {"when": {"command": {"regex": "^frob"}}},
    ],
)
def test_a_condition_sees_a_risky_variable_that_is_set_on_a_wrapper(workspace, part, command, decision):
    assert decide(workspace, command, rules=[Rule("allow", tool="bash", **part)], default="ask") == decision


@pytest.mark.parametrize(
    ("match", "unless", "decision"),
    [
        ("Bash(*)", "Bash(git *)", "allow"),
        ("Bash(* 5 *)", "Read(notes.txt)", "deny"),
        ("Bash(timeout *)", "Bash(git *)", "deny"),
    ],
)
def test_only_a_rule_on_all_but_some_commands_spares_their_wrappers(workspace, match, unless, decision):
    assert decide(workspace, "timeout 5 git status", rules=[Rule("deny", match, unless=unless)]) == decision


@pytest.mark.parametrize(
    ("command", "decision"),
    [
        ("frob https://me@A.example./x", "ask"),
        ("frob https://b.example/x", "allow"),
        ("echo https://a.example", "allow"),
    ],
)
def test_a_denied_host_among_an_unknown_program_s_arguments_asks(workspace, command, decision):
    assert decide(workspace, command, deny="WebFetch(domain:a.example)") == decision


def test_a_predicate_is_asked_only_about_calls_that_its_rule_could_decide(workspace):
    asked = []
    assert (
        decide(workspace, "./frob a", rules=[Rule("allow", "Bash(frob *)", where=asked.append)], default="ask") == "ask"
    )
    assert asked == []
    assert decide(workspace, "./frob a", rules=[Rule("ask", "Bash(frob *)", where=bool)]) == "ask"


def test_a_certain_ask_on_a_line_that_cannot_be_analysed_keeps_its_own_reason(workspace):
    gate = Gate(workspace, policy(ask="bash", deny="Bash(frob *)", default="deny"))
    verdict = gate.check("bash", {"command": "$x"})
    assert (verdict.decision, verdict.rules) == ("ask", ("bash",))


def test_a_condition_can_deny_a_command_that_needs_no_rule(workspace):
    rule = Rule("deny", when={"command": {"startsWith": "cd "}})
    assert decide(workspace, "ls; cd src", rules=[rule]) == "deny"


def test_a_default_says_what_could_not_be_analysed(workspace):
    finding = Gate(workspace).check("bash", {"command": "$x"}).deciding
    assert finding.reason == f"{finding.action.why}; default mode asks before what cannot be analysed"


def test_a_condition_sees_words_without_needless_quotes(workspace):
    rule = Rule("deny", when={"command": {"equals": "frob a*b 'c d'"}})
    assert decide(workspace, 'ls; frob "a*b" c\\ d', rules=[rule]) == "deny"


def test_a_denied_job_may_be_hidden_in_what_cannot_be_analysed(workspace):
    assert [decide(workspace, "$x", deny=name) for name in ("Delete", "other")] == ["ask", "allow"]


def test_a_line_that_needs_no_rule_is_still_a_shell_command_to_a_mode(workspace):
    assert Gate(workspace).check("bash", {"command": "true"}).deciding.reason.endswith("a shell command")


def test_a_denied_program_with_a_space_in_its_name_is_seen_among_another_ones_arguments(workspace):
    gate = Gate(workspace, policy(deny=['Bash("wipe all" *)']))
    decisions = [gate.check("bash", {"command": f"launcher '{name}' now"}).decision for name in ("wipe all", "tidy up")]
    assert decisions == ["ask", "allow"]
