"""The short way through a plain line gives what the long way does."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gatepost import Gate
from gatepost.shell import analysis
from gatepost.shell.analysis import builtins, plain_words
from gatepost.shell.analysis.dialects import BUILTINS
from gatepost.shell.syntax import RESERVED

PROGRAMS = ["cat", "grep", "sed", "rm", "python", "git", "timeout", "./x", "time", "if", "cd", "x=1", "sh"]
ARGUMENTS = ["-n", "-r", "-c", "notes.txt", ".env", "src", "1p", "5", "a=b", "''", "log", "2"]
anything = st.text(st.characters(max_codepoint=0xA1), max_size=3)
words = st.one_of(st.sampled_from(ARGUMENTS), anything, anything.map("'{}'".format), anything.map('"{}"'.format))
lines = st.builds(lambda name, rest: " ".join((name, *rest)), st.sampled_from(PROGRAMS), st.lists(words, max_size=3))


@given(line=lines)
@example(line="sed -n '1,2p' \"notes.txt\" ''")
def test_both_ways_agree(workspace, line):
    gate = Gate(workspace)
    short = gate.check("bash", {"command": line})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(analysis, "plain_words", lambda text: None)
        assert gate.check("bash", {"command": line}) == short


def test_no_reserved_word_or_followed_builtin_is_taken_for_a_program():
    assert [name for name in (*RESERVED, *BUILTINS) if plain_words(f"{name} x")] == []


def test_the_builtins_that_are_named_are_those_that_are_followed():
    functions = {name for name in vars(builtins) if name.startswith(("follow_", "not_followed"))} - {"follow_program"}
    assert set(BUILTINS.values()) == functions


def test_only_characters_that_bash_leaves_alone_are_taken():
    def taken(template):
        return {char for char in map(chr, range(256)) if plain_words(template.format(char))}

    printable = set(map(chr, range(32, 127)))
    assert printable - taken("x 'a{}b'") == {"'"}
    assert printable - taken('x "a{}b"') == set('"$\\`')
    assert printable - taken("x a{}b") == set("!\"#$&'()*;<>?[\\]`{|}~")
    assert taken("x 'a{}b'") | taken('x "a{}b"') | taken("x a{}b") == printable
