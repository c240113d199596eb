"""The short way through a plain line gives what the long way does."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gatepost.paths.reach import Walker
from gatepost.paths.workspace import Workspace
from gatepost.shell import analysis
from gatepost.shell.analysis import analyse, builtins
from gatepost.shell.analysis.dialects import BUILTINS, KNOWN_SHELLS, ZSH_BUILTINS
from gatepost.shell.analysis.line import Line
from gatepost.shell.analysis.plain import follow_if_plain
from gatepost.shell.catalogue import BUILT_IN
from gatepost.shell.syntax import RESERVED

PROGRAMS = ["cat", "grep", "rg", "sed", "nl", "python", "./x", "bin/cat", "rm", "git", "timeout", "cd", "x=1", "echo"]
ARGUMENTS = ["-n", "-r", "-R", "-c", "-", "notes.txt", ".env", "src", ".", "1p", "5", "a=b", "=ls", "''", "/dev/stdin"]
anything = st.text(st.characters(max_codepoint=0xA1), max_size=3)
usual = st.sampled_from(ARGUMENTS)
words = st.one_of(usual, usual, usual, anything, anything.map("'{}'".format), anything.map('"{}"'.format))
commands = st.builds(lambda name, rest: " ".join((name, *rest)), st.sampled_from(PROGRAMS), st.lists(words, max_size=3))


def is_plain(text, folder="/nowhere"):
    return follow_if_plain(Line(text, text, Workspace.at(folder), BUILT_IN, Walker()), str(folder), {})


def assert_both_ways_agree(text, folder, shell):
    arguments = text, Workspace.at(folder), str(folder), BUILT_IN
    short = analyse(*arguments, Walker(), (shell,))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(analysis, "follow_if_plain", lambda *_: False)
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
        for form in ("{}", "{} src notes.txt", "cat .env | {} notes.txt", "{} .env | head -1")
    ]
    plain = [line for line in lines if is_plain(line, workspace)]
    assert len(plain) > 500
    for line in plain:
        assert_both_ways_agree(line, workspace, shell)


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
