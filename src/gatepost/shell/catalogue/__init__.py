"""What commands do with their arguments: entries in `data/`, read by one option parser. See docs/catalogue.md.

Only the entries that a line needs are parsed.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gatepost.actions import Dynamic, Option, are_known
from gatepost.caching import cached_property
from gatepost.errors import PolicyError, nearest
from gatepost.shell.catalogue.entries import Command, Entry, OptionSpec, Traits, check_entry, compile_entry, merge
from gatepost.shell.catalogue.forms import interpret, load_reader
from gatepost.shell.catalogue.invocation import Invocation
from gatepost.shell.catalogue.options import could_be_any_option, is_option, parse, take_option, unlisted_shape
from gatepost.shell.catalogue.readers.verbs import may_suggest_something
from gatepost.shell.catalogue.reading import Reading, after, certain_start, may_be_several
from gatepost.text import brief

DATA = os.path.join(os.path.dirname(__file__), "data")
_FIXED = os.path.join(os.path.dirname(__file__), "fixed_names.txt")
"""The programs that no policy may describe anew. A stored policy may describe any other, so none is ever added."""
_ALIASES = "aliases = ["
"""Aliases are the first key of a built-in entry, so that they can be found without parsing it."""
_UNLISTED = Command("", traits=Traits(verbs=True))
_VERSION_OPTIONS = {
    "--version": r"python[\d.]*|node|ruby|perl|php|javac?|g?cc|clang|(?:g|c|clang)\+\+|c?make|psql|sqlite3",
    "-V": r"python[\d.]*",
    "-v": r"node|ruby|perl|php",
    "-version": r"java|javac",
}
"""Programs for which an option, given alone, only prints the version. Those that let a project choose
which copy of them runs are left out: cargo, rustc, go, yarn, pnpm, mvn and gradle."""
_VERSION_QUERY = Command("", options={name: OptionSpec((name,), 0, (), Option((name,))) for name in _VERSION_OPTIONS})
_LOOK_AHEAD = 32
"""How many words may stand between an unlisted option and the subcommand."""


class _Names(Struct, frozen=True):
    """The entries of a catalogue, by name."""

    entries: dict[str, str | Entry]
    """A built-in entry is kept as the text of its table."""
    aliases: dict[str, str]
    """The entry that each other name stands for."""


def _built_in() -> _Names:
    """Cut the data files into tables without parsing them."""
    names = _Names({}, {})
    for file in sorted(os.listdir(DATA)):
        with open(os.path.join(DATA, file), encoding="utf-8") as stream:
            tables = f"\n{stream.read()}".split("\n[")[1:]
        for table in tables:
            header, _, keys = table.partition("\n")
            name = header[:-1].strip('"')
            names.entries[name] = keys
            if keys.startswith(_ALIASES):
                for alias in keys.partition("]")[0].split('"')[1::2]:
                    names.aliases[alias] = name
    return names


class Catalogue:
    """Says what a command does with its arguments, without looking at the disk."""

    def __init__(self, names: _Names | None = None) -> None:
        if names is not None:
            self._names = names
        self._compiled: dict[str, Command] = {}
        self.plain_commands: dict[str, Any] = {}
        """What the analysis has lately made of some commands with this catalogue, by their text."""

    @cached_property
    def _names(self) -> _Names:
        return _built_in()

    @cached_property
    def _groups(self) -> frozenset[str]:
        return frozenset(name.rpartition(" ")[0] for name in (*self._names.entries, *self._names.aliases))

    def read(self, argv: tuple[str, ...], stdin: str | None = None) -> Invocation:
        """What `argv` would do, given the text `stdin`. Its first word is a program's bare name."""
        command = None if " " in argv[0] else self._find(argv[0])
        if command is None and not stdin and _has_only_a_shape(argv):
            return Invocation(unlisted_shape(argv))
        return self._read(command, argv, stdin)

    def read_as(self, entry: str, argv: tuple[str, ...]) -> Invocation:
        """What `argv` would do if the program of this entry got its arguments. The entry's name may start with `@`."""
        if entry not in self._compiled:
            self._compiled[entry] = self._compile(entry)
        return self._read(self._compiled[entry], argv, None)

    def _read(self, command: Command | None, argv: tuple[str, ...], stdin: str | None) -> Invocation:
        program = argv[0]
        described = command or _UNLISTED
        reading = Reading(program, described, described.kind, described.operands, described.traits, stdin)
        if argv[-1] in _VERSION_OPTIONS and reading.kind == "opaque" and _asks_for_version(argv):
            reading = Reading(program, _VERSION_QUERY, "known", _VERSION_QUERY.operands, Traits())
        elif command is None and program.startswith("git-"):
            argv = self._as_git_subcommand(reading, argv)
        at = self._read_subcommands(reading, argv) if reading.command.group else 1
        reading.arguments = argv[at:]
        if reading.command.syntax == "words":
            reading.operands += argv[at:]
        else:
            parse(reading, argv, at)
        interpret(reading)
        if argv[-1] == "--version" and len(argv) == 2:
            reading.traits = Traits()
        return reading.finish()

    def has(self, program: str) -> bool:
        return program in self._names.entries or program in self._names.aliases

    def accounts_for(self, program: str) -> bool:
        """Whether `program` has an entry that can say more of a command than that it is opaque."""
        command = self._find(program)
        if command is None:
            return False
        has_reader = bool(command.reader) or any(form.reader for form in command.forms)
        return command.kind != "opaque" or command.group or has_reader

    def commands(self) -> Iterator[Command]:
        """Every program and subcommand, with its options and their roles."""
        return (command for name in self._names.entries if (command := self._find(name)))

    def extended(self, commands: Mapping[str, object]) -> Catalogue:
        """This catalogue and the `[commands.NAME]` tables of a policy file."""
        if not commands:
            return self
        names = _Names(dict(self._names.entries), dict(self._names.aliases))
        catalogue = Catalogue(names)
        name = ""
        _make_room(commands, names)
        base = Catalogue(_Names(dict(names.entries), dict(names.aliases)))
        try:
            for name, table in commands.items():
                entry = check_entry(table, built_in=False)
                names.entries[_new_name(name, names)] = entry
                for alias in entry.get("aliases", ()):
                    names.aliases[_new_name(alias, names)] = name
            # Parents first, so that a mistake is placed in the table that has it.
            for name in sorted(commands, key=len):
                catalogue._check_parent(name, base)
                catalogue._compile(name)
        except PolicyError as error:
            place = f'commands."{brief(name)}"' if " " in name else f"commands.{brief(name)}"
            raise error.within(place) from None
        return catalogue

    def _check_parent(self, name: str, base: Catalogue) -> None:
        aliases = self._entry(name).get("aliases", ())
        for spelling in (name, *aliases):
            parent = spelling.rpartition(" ")[0]
            if parent and parent not in self._names.entries:
                real = self._names.aliases.get(parent)
                advice = f"write `{real}` for it" if real else f'add a table `[commands."{brief(parent)}"]`'
                raise PolicyError(f"`{brief(parent)}` is not described", help=advice)
            # A new subcommand of `cat` would hide the file of that name from every rule.
            if (described := base._find(parent)) and (described.operands.roles or not described.group):
                raise PolicyError(f"`{brief(parent)}` takes no further subcommands")

    def _find(self, name: str) -> Command | None:
        """The command of this name or alias. An entry that starts with `@` is only there for others to be `like`."""
        if name[:1] != "@" and (command := self._compiled.get(name)):
            return command
        names = self._names
        if (real := names.aliases.get(name, name)) not in names.entries or real[0] == "@":
            return None
        command = self._compiled[name] = self._compiled.get(real) or self._compile(real)
        return command

    def _entry(self, name: str) -> Entry:
        entry = self._names.entries.get(self._names.aliases.get(name, name))
        if entry is None:
            raise PolicyError(
                f"`{brief(name)}` is not described", place="like", help=nearest(name, self._names.entries)
            )
        if isinstance(entry, str):
            import tomllib

            return check_entry(tomllib.loads(entry), built_in=True)
        return entry

    def _compile(self, name: str) -> Command:
        entry = self._entry(name)
        spellings = [name, *entry.get("aliases", ())]
        above, _, last = name.rpartition(" ")
        parent = self._find(above) if above else None
        if parent is not None:
            spellings += [
                " ".join((program, *path, last)) for program in parent.programs for path in parent.subcommands
            ]
        return compile_entry(name, merge(entry, self._entry), spellings, parent, name in self._groups)

    def _as_git_subcommand(self, reading: Reading, argv: tuple[str, ...]) -> tuple[str, ...]:
        """Recognise `git-log` among programs with no entry, and return the words to read."""
        program = argv[0]
        if (git := self._find("git")) and self._subcommand(git, program[4:]):
            reading.command, reading.understood = git, False
            return ("git", program[4:], *argv[1:])
        return argv

    def _has_destructive_subcommand(self, group: Command) -> bool:
        beneath = (self._find(name) for name in self._names.entries if name.startswith(f"{group.name} "))
        return any(command is not None and command.can_destroy for command in beneath)

    def _read_subcommands(self, reading: Reading, argv: tuple[str, ...]) -> int:
        """Read options and subcommands up to the last subcommand, and return where its own arguments start."""
        at = plain = 1
        toolchain = argv[1] if reading.command.syntax == "rustup" and argv[1:] else ""
        if toolchain and certain_start(toolchain).startswith("+") and not may_be_several(toolchain):
            reading.options.append(Option(("+toolchain",), after(toolchain, 1)))
            reading.understood, at = False, 2
        while reading.command.group and at < len(argv):
            group, word = reading.command, argv[at]
            if is_option(reading, word):
                before, count = at, len(reading.options)
                at = take_option(reading, argv, at)
                taken = reading.options[count:]
                if plain == before and all(option.listed and option.names[0] in group.see_through for option in taken):
                    plain = at
                if reading.unsure:
                    at = self._skip_unlisted_value(reading, argv, at)
                if reading.open and not reading.destructive:
                    reading.destructive = self._has_destructive_subcommand(group)
            elif command := self._subcommand(group, word):
                _enter(reading, command)
                at += 1
            elif word == "--" and at + 1 < len(argv) and self._subcommand(group, argv[at + 1]):
                reading.understood = False
                at += 1
            else:
                if isinstance(word, Dynamic):
                    could_be_any_option(reading)
                    reading.destructive = reading.destructive or self._has_destructive_subcommand(group)
                if not group.operands.roles:
                    _enter(reading, self._unlisted_subcommand(group))
                break
        if plain > 1:
            reading.plain_arguments = argv[plain:]
        return at

    def _unlisted_subcommand(self, group: Command) -> Command:
        """What is known of a subcommand of `group` with no entry: what an entry such as `@aws *` says of all."""
        name, key = f"@{group.name.partition(' ')[0]} *", f"{group.name}\0"
        if name not in self._names.entries:
            inherited, traits = group.options if group.inherit else {}, Traits(needs=group.traits.needs, verbs=True)
            return Command(group.name, group.programs, group.subcommands, options=inherited, traits=traits)
        if key not in self._compiled:
            command = compile_entry(group.name, merge(self._entry(name), self._entry), (), group, False)
            self._compiled[key] = replace(command, programs=group.programs, subcommands=group.subcommands)
        return self._compiled[key]

    def _skip_unlisted_value(self, reading: Reading, argv: tuple[str, ...], at: int) -> int:
        """After an unlisted option, take the word at `at` for its value if the subcommand is still to come."""
        group = reading.command
        if not self._subcommand(group, argv[at]):
            more = [word for word in argv[at + 1 : at + 1 + _LOOK_AHEAD] if self._subcommand(group, word)]
            if isinstance(argv[at], Dynamic) or not more:
                return at
            reading.options[-1] = replace(reading.options[-1], value=argv[at])
            at += 1
        reading.unsure = []
        return at

    def _subcommand(self, group: Command, word: str) -> Command | None:
        if isinstance(word, Dynamic) or " " in word:
            return None
        return self._find(f"{group.name} {word}")


def _has_only_a_shape(argv: tuple[str, ...]) -> bool:
    """Whether to read a program with no entry would find nothing but its options and operands. This saves time."""
    is_special = argv[0].startswith("git-") or argv[-1] in _VERSION_OPTIONS
    return not is_special and are_known(argv) and not may_suggest_something(argv)


def _asks_for_version(argv: tuple[str, ...]) -> bool:
    return len(argv) == 2 and argv[1] in _VERSION_OPTIONS and bool(re.fullmatch(_VERSION_OPTIONS[argv[1]], argv[0]))


def _enter(reading: Reading, command: Command) -> None:
    """Go on to a subcommand, once the options before it have been read."""
    group = reading.command
    if group.reader:
        load_reader(group.reader)(reading)
    if not group.inherit:
        reading.given.clear()
        reading.own_from = len(reading.options)
    reading.command, reading.kind, reading.roles = command, command.kind, command.operands
    reading.traits = command.traits


def _make_room(commands: Mapping[str, object], names: _Names) -> None:
    """Take out the built-in entries that a policy's own replace, so that a new entry never breaks an older policy."""
    with open(_FIXED, encoding="utf-8") as stream:
        fixed = set(stream.read().split())
    aliases = (table.get("aliases") for table in commands.values() if isinstance(table, Mapping))
    own = {*commands, *(alias for each in aliases if isinstance(each, list) for alias in map(str, each))} - fixed
    beneath = tuple(f"{name} " for name in own)
    gone = {name for name in (*names.entries, *names.aliases) if name in own or name.startswith(beneath)} - fixed
    gone |= {alias for alias, name in names.aliases.items() if name in gone}
    for name in gone:
        names.entries.pop(name, None)
        names.aliases.pop(name, None)


def _new_name(name: str, names: _Names) -> str:
    if not name or "/" in name or name.split(" ") != name.split():
        advice = "give a program's name without its folder, then any subcommands, with one space between"
        raise PolicyError(f"`{brief(name)}` is not the name of a command", help=advice)
    if name in names.entries or name in names.aliases:
        raise PolicyError(
            f"`{brief(name)}` is already described", help="remove it; rules can allow or deny the command"
        )
    return name


BUILT_IN = Catalogue()
