"""The catalogue's format: the built-in data keeps to it, and a user's entries are read and checked."""

import random
import tomllib
from pathlib import Path

import pytest

from gatepost.actions import Dynamic, Tree
from gatepost.errors import PolicyError
from gatepost.shell.catalogue import BUILT_IN, DATA
from gatepost.shell.catalogue.forms import load_reader
from gatepost.shell.catalogue.invocation import FileUse, Found, InnerCommand

COMMANDS = list(BUILT_IN.commands())


def extended(text):
    return BUILT_IN.extended(tomllib.loads(text))


def test_the_index_finds_every_name_in_the_data_once():
    tables = [item for path in Path(DATA).iterdir() for item in tomllib.loads(path.read_text()).items()]
    names = [(spelling, name) for name, table in tables for spelling in (name, *table.get("aliases", ()))]
    assert len(names) == len(dict(names))
    by_name = {command.name: command for command in COMMANDS}
    assert set(by_name) == {name for name, _ in tables if not name.startswith("@")}
    for spelling, name in names:
        if name in by_name:
            assert BUILT_IN.read(tuple(spelling.split())).shape.subcommands == by_name[name].subcommands, spelling


def test_every_reader_exists():
    names = {part.reader for command in COMMANDS for part in (command, *command.forms) if part.reader}
    assert len(names) > 20
    assert all(callable(load_reader(name)) for name in names)


def test_an_unlisted_option_is_never_known():
    for command in COMMANDS:
        if command.syntax != "words" or command.reader:
            assert not BUILT_IN.read((*command.name.split(), "--not-an-option")).known, command.name


def test_any_arguments_can_be_read():
    rng = random.Random(1)
    odd = ["", "-", "--", "=", "a", "a=b", "@a", ":", "+", ";", "(", ")", "{}", "-exec", "*", "../a", "-\u00b2", "a:b"]
    odd += [
        Dynamic("$x"),
        Dynamic("$x", "", True),
        Dynamic("-$x", "-"),
        Dynamic("--a=$x", "--a="),
        Found((".",), Tree()),
    ]
    for command in COMMANDS:
        options = list(command.options) or ["-a"]
        for _ in range(40):
            words = [rng.choice(rng.choice((odd, options))) for _ in range(rng.randrange(6))]
            call = BUILT_IN.read((*command.name.split(), *words))
            assert not call.known or (call.understood and not call.destructive and not call.doubts)
            assert call.known or not call.wrapper


def test_a_user_adds_a_command():
    catalogue = extended("""
        [mdfmt]
        aliases = ["mdf"]
        kind = "known"
        operands = "read*"
        options = "-w|--width= -i|--in-place"
        forms = [{ with = "-i", operands = "edit*" }]
    """)
    call = catalogue.read(("mdf", "-iw80", "a"))
    assert call.known
    assert call.files == (FileUse("read", "a"), FileUse("write", "a", ("-i", "--in-place")))
    assert not BUILT_IN.read(("mdfmt",)).known
    assert catalogue.read(("cat", "a")).known


def test_a_user_adds_a_wrapper():
    call = extended('retry = { kind = "wrapper", operands = "command", options = "-n=" }').read(
        ("retry", "-n", "3", "make", "-n")
    )
    assert (call.wrapper, call.commands) == (True, (InnerCommand(("make", "-n")),))


def test_a_user_adds_a_subcommand_to_a_built_in_program():
    call = extended('"git lg" = { kind = "known" }').read(("git", "-C", "a", "lg"))
    assert (call.known, call.directories) == (True, ("a",))


def test_an_entry_like_a_compressor_does_not_guess_its_suffix():
    call = extended('lzip = { like = ["gzip"] }').read(("lzip", "a"))
    assert not call.known
    assert [type(use.word) for use in call.files if use.access == "write"] == [Dynamic]


SHIP = """
    ship = { syntax = "pflag", inherit = true, options = "-n|--zone=" }
    "ship box" = { aliases = ["ship b"] }
    "ship box get" = { kind = "known", operands = "text*", forms = [{ operand = "secret*", kind = "effects" }] }
    "ship plan" = { kind = "known", syntax = "go", writes = "-out=", destructive = "-destroy" }
    ["ship box drop"]
    aliases = ["ship rm"]
    kind = "destructive"
    options = "--dry-run=?"
    forms = [{ with = "--dry-run=client", kind = "effects" }]
"""


@pytest.mark.parametrize(
    ("line", "understood", "known", "destructive"),
    [
        ("ship -n a box get b --zone=c", True, True, False),
        ("ship b get a", True, True, False),
        ("ship box get Secrets", True, False, False),
        ("ship box weird", False, False, False),
        ("ship rm", True, False, True),
        ("ship --weird a box drop", False, False, True),
        ("ship rm --dry-run=client", True, False, False),
        ("ship rm --dry-run=client --dry-run=none", True, False, True),
        ("ship plan --out=a", True, True, False),
        ("ship plan -destroy", True, False, True),
    ],
)
def test_subcommands(line, understood, known, destructive):
    call = extended(SHIP).read(tuple(line.split()))
    assert (call.understood, call.known, call.destructive) == (understood, known, destructive)


def test_a_subcommand_has_every_spelling_of_its_parents():
    shape = extended(SHIP).read(("ship", "rm", "-n=a")).shape
    assert shape.subcommands == (("box", "drop"), ("rm",), ("b", "drop"))
    assert shape.options[0].value == "a"


@pytest.mark.parametrize(
    ("text", "place", "problem", "advice"),
    [
        ("a = 1", "commands.a", "expected a table", ""),
        ('a = { operand = "read" }', "commands.a", "unknown key `operand`", "did you mean `operands`?"),
        ('a = { reader = "git.add" }', "commands.a", "unknown key `reader`", "`reads`"),
        ("a.b = {}", "commands.a", "unknown key `b`", "a table of its own"),
        ('a = { kind = "know" }', "commands.a: kind", "unknown kind `know`", "did you mean `known`?"),
        ('a = { options = ["-a"] }', "commands.a: options", "expected a string", ""),
        ("a = { aliases = [1] }", "commands.a: aliases", "expected a list of strings", ""),
        ('a = { options = "all" }', "commands.a: options", "`all` is not an option", "`-a|--all`"),
        ('a = { writes = "-o" }', "commands.a: writes", "`-o` takes no value", "write `-o=`"),
        ('a = { options = "-o", writes = "-o=" }', "commands.a: writes", "`-o` is listed in two different ways", ""),
        ('a = { operands = "reed*" }', "commands.a: operands", "unknown role `reed`", "did you mean `read`?"),
        ('a = { operands = "read* write*" }', "commands.a: operands", "only one role may have a `*`", ""),
        ('a = { kind = "wrapper" }', "commands.a: operands", "a wrapper needs a `command` operand", ""),
        ('a = { forms = [{ kind = "known" }] }', "commands.a: forms[0]", "a form needs a condition", "`with`"),
        ('a.forms = [{ with = "-x" }]', "commands.a: forms[0]: with", "`-x` is not among the command's options", ""),
        ('a = { like = ["gerp"] }', "commands.a: like", "`gerp` is not described", "did you mean `grep`?"),
        ('a = { like = ["a"] }', "commands.a: like", "`a` is like itself", ""),
        ('"a b" = {}', 'commands."a b"', "`a` is not described", "add a table"),
        ('"./a" = {}', "commands../a", "`./a` is not the name of a command", ""),
        ("cat = {}", "commands.cat", "`cat` is already described", ""),
        ('a = { aliases = ["gawk"] }', "commands.a", "`gawk` is already described", ""),
        ('"cat .env" = {}', 'commands."cat .env"', "`cat` takes no further subcommands", ""),
    ],
)
def test_a_mistake_is_named_and_placed(text, place, problem, advice):
    with pytest.raises(PolicyError) as caught:
        extended(text)
    assert (caught.value.place, caught.value.problem) == (place, problem)
    assert advice in caught.value.help
