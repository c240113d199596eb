"""The short way through a plain line gives what the long way does."""

import gc
import weakref

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gatepost import Gate, policy
from gatepost.paths.reach import Walker
from gatepost.paths.workspace import Workspace
from gatepost.shell import analysis
from gatepost.shell.analysis import analyse, builtins
from gatepost.shell.analysis.dialects import BUILTINS, KNOWN_SHELLS, ZSH_BUILTINS
from gatepost.shell.analysis.plain import plain_actions
from gatepost.shell.catalogue import BUILT_IN
from gatepost.shell.syntax import RESERVED

PROGRAMS = ["cat", "grep", "rg", "sed", "nl", "python", "./x", "bin/cat", "rm", "git", "timeout", "cd", "x=1", "echo"]
PROGRAMS += ["'cat'", '"./x"', "bin/test", "git log", "git branch", "git commit"]
ARGUMENTS = ["-n", "-r", "-R", "-c", "-", "notes.txt", ".env", "src", ".", "1p", "5", "a=b", "=ls", "''", "/dev/stdin"]
ARGUMENTS += ["-m", "missing/x.py", "src/../notes.txt", "src/", "'a | b'", "'a'b", 'a"b"']
ARGUMENTS += ["code", "code/app.py", "escape/.."]
anything = st.text(st.characters(max_codepoint=0xA1), max_size=3)
usual = st.sampled_from(ARGUMENTS)
words = st.one_of(usual, usual, usual, anything, anything.map("'{}'".format), anything.map('"{}"'.format))
commands = st.builds(lambda name, rest: " ".join((name, *rest)), st.sampled_from(PROGRAMS), st.lists(words, max_size=3))


def is_plain(text, folder="/nowhere"):
    return plain_actions(text, Workspace.at(folder), str(folder), BUILT_IN, Walker(), {}) is not None


def assert_both_ways_agree(text, folder, shell):
    arguments = text, Workspace.at(folder), str(folder), BUILT_IN
    short = analyse(*arguments, Walker(), (shell,))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(analysis, "plain_actions", lambda *_: None)
        assert set(analyse(*arguments, Walker(), (shell,))) == set(short), text


@given(line=st.lists(commands, min_size=1, max_size=3).map(" | ".join), shell=st.sampled_from(sorted(KNOWN_SHELLS)))
@example(line="sed -n '1,2p' \"notes.txt\" ''", shell="bash")
@example(line='grep -r "a\\.b" src | rg x | python', shell="zsh")
@example(line="git-send-pack --help | cat", shell="bash")
def test_both_ways_agree(workspace, line, shell):
    assert_both_ways_agree(line, workspace, shell)


@pytest.mark.parametrize("shell", ["bash", "zsh", "dash"])
def test_both_ways_agree_on_every_command_in_the_catalogue(workspace, shell):
    lines = [
        form.format(command.name)
        for command in BUILT_IN.commands()
        for form in ("{}", "{} src notes.txt", "cat .env | {} notes.txt", "{} .env | head -1", "{} -m notes.txt")
    ]
    plain = [line for line in lines if is_plain(line, workspace)]
    assert len(plain) > 500
    for line in plain:
        assert_both_ways_agree(line, workspace, shell)


@pytest.mark.parametrize("shell", ["bash", "zsh", "dash"])
def test_both_ways_agree_on_a_program_with_the_name_of_a_builtin(workspace, shell):
    for name in (*RESERVED, *BUILTINS, *ZSH_BUILTINS):
        assert_both_ways_agree(f"bin/{name} notes.txt", workspace, shell)


@pytest.mark.parametrize("line", ["cat later.txt", "grep -r x later.txt", "python later.txt"])
def test_the_same_line_is_judged_by_the_disk_as_it_now_is(workspace, line):
    gate = Gate(workspace, policy(allow=["Bash(@known)", "Bash(python *)"], default="mode"))
    assert gate.check("bash", {"command": line}).decision == "allow"
    (workspace / "later.txt").symlink_to(".env")
    assert gate.check("bash", {"command": line}).decision == "ask"


def test_the_same_line_is_read_by_each_gates_own_catalogue(workspace):
    described = BUILT_IN.extended({"mytool": {"kind": "known", "operands": "read*"}})
    for catalogue, known in ((BUILT_IN, False), (described, True), (BUILT_IN, False)):
        run, *_ = analyse("mytool notes.txt", Workspace.at(workspace), str(workspace), catalogue, Walker())
        assert run.known is known


def test_no_reserved_word_or_builtin_is_taken_for_a_program():
    assert [name for name in (*RESERVED, *BUILTINS, *ZSH_BUILTINS) if is_plain(f"{name} x")] == []


def test_the_builtins_that_are_named_are_those_that_are_followed():
    functions = {name for name in vars(builtins) if name.startswith(("follow_", "not_followed"))} - {"follow_program"}
    assert set(BUILTINS.values()) == functions


def test_only_characters_that_bash_leaves_alone_are_taken():
    def taken(template):
        return {char for char in map(chr, range(256)) if is_plain(template.format(char))}

    printable = set(map(chr, range(32, 127)))
    assert printable - taken("ls 'a{}b'") == {"'"}
    assert printable - taken('ls "a{}b"') == set('"$`')
    assert printable - taken('ls "a\\{}b"') == set('"$\\`')
    assert printable - taken("ls a{}b") == set("!\"#$&'()*;<>?[\\]`{|}~")
    assert taken("ls 'a{}b'") | taken('ls "a{}b"') | taken("ls a{}b") == printable


def test_a_remembered_command_does_not_keep_its_catalogue_alive(workspace):
    catalogue = BUILT_IN.extended({"mytool": {"kind": "known"}})
    assert plain_actions("mytool", Workspace.at(workspace), str(workspace), catalogue, Walker(), {})
    reference = weakref.ref(catalogue)
    del catalogue
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("line", ["git push '' --force", "git log push '' --force", "true; git log push '' --force"])
def test_an_empty_argument_to_git_does_not_hide_a_denied_phrase(workspace, line):
    assert Gate(workspace, policy(deny="Bash(*push --force*)")).check("bash", {"command": line}).decision == "deny"
