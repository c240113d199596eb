"""What is learnt about one command as its arguments are read, and what each role of a word adds to that."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from gatepost.actions import Dynamic, Need, Option, Secret, Shape, Tree
from gatepost.regexes import regex
from gatepost.secret_names import is_secret_variable
from gatepost.shell.catalogue.entries import Command, Operands, OptionSpec, Traits
from gatepost.shell.catalogue.invocation import (
    Access,
    Carried,
    FileUse,
    Found,
    InnerCommand,
    Invocation,
    Patch,
    Script,
    Transfer,
)
from gatepost.text import brief

_ACCESSES: dict[str, tuple[Access, ...]] = {
    "read": ("read",),
    "write": ("write",),
    "edit": ("read", "write"),
    "delete": ("delete",),
}
_NONE_UNSURE: frozenset[int] = frozenset()
_NO_SETTINGS: Mapping[str, str] = {}
_LISTS = attrgetter(*Invocation.__struct_fields__[Invocation.__struct_fields__.index("files") :])
"""The fields of `Invocation` from `files` on, which are lists in a `Reading`."""
# An option that is not listed is taken to have no value, unless it is one of these.
_TAKES_A_VALUE = regex(
    r"-(?![dfiqtvy]$)[A-Za-z]|--?(?:[a-z]+-)*(?:name|grep|filter|match|pattern|query|search|message|title|tag|label|run"
    r"|skip|only|include|exclude|type|mode|status|state|event|verb|policy|branch|sort|format|output|key|id|app|env)s?"
)


def _last_letter(word: str) -> str:
    """The option that ends a group of letters such as `-itu`."""
    return f"-{word[-1]}" if 2 < len(word) < 6 and word[1:].isalpha() else ""


def may_be_several(word: str) -> bool:
    """Whether `word` may be several arguments."""
    return isinstance(word, Dynamic) and (word.splits or (isinstance(word, Found) and word.many))


def after(word: str, length: int) -> str:
    """`word` without its first `length` characters, which must be known."""
    if not isinstance(word, Dynamic):
        return word[length:]
    return Dynamic(word.removeprefix(word.prefix[:length]), word.prefix[length:], word.splits, word.outline[length:])


def certain_start(word: str) -> str:
    """As much of the start of `word` as is known in advance."""
    return word.prefix if isinstance(word, Dynamic) else word


def joined(directory: str, path: str) -> str:
    """`path` beneath `directory`."""
    if isinstance(directory, Dynamic) or isinstance(path, Dynamic):
        return Dynamic(f"{directory}/{path}")
    return f"{directory.rstrip('/')}/{path}"


def suffixed(path: str, suffix: str) -> str:
    if isinstance(path, Dynamic) or isinstance(suffix, Dynamic):
        return Dynamic(path + suffix)
    return path + suffix


def environment_secrets(names: Iterable[str]) -> list[Secret]:
    """The secrets among the variables of these names. An empty name stands for every variable."""
    return [Secret("environment", name or "*") for name in names if not name or is_secret_variable(name)]


class Reading(Struct):
    """What has been learnt so far about one command. The option parser and the readers fill it in."""

    program: str
    command: Command
    kind: str
    roles: Operands
    traits: Traits
    """`kind`, `roles` and `traits` start as those of `command`, and a form may change them."""
    stdin: str | None = None
    """The text on its standard input, if the line shows any."""
    arguments: tuple[str, ...] = ()
    """The words after the last subcommand, as they were given."""
    options: list[Option] = []
    own_from: int = 0
    """Where the subcommand's options start in `options`."""
    given: set[str] = set()
    """The first spelling of each listed option that the subcommand was given."""
    operands: list[str] = []
    dashes: int | None = None
    """How many operands came before `--`."""
    late_values: list[str] = []
    """Values of options after an operand, which BSD's program takes for operands."""
    turned_on_by: tuple[str, ...] = ()
    """The option whose form gave the operands their roles."""
    other_effects: bool = False
    """It does something beyond what is recorded here, so it is not `@known`."""
    edits: bool = True
    """False for a form that only lists, of a command whose entry has `hooks`."""
    # The rest become the fields of the same names in `Shape` and `Invocation`.
    open: bool = False
    unsure: list[int] = []
    understood: bool = True
    destructive: bool = False
    files: list[FileUse] = []
    transfers: list[Transfer] = []
    urls: list[str] = []
    commands: list[InnerCommand] = []
    scripts: list[Script] = []
    doubts: list[str] = []
    directories: list[str] = []
    plain_arguments: tuple[str, ...] | None = None
    equivalents: list[tuple[str, ...]] = []
    secrets: list[Secret] = []
    carried: list[Carried] = []
    runs_input: bool = False
    sql_size: int = 0
    patches: list[Patch] = []

    def has(self, *names: str) -> bool:
        """Whether any of these options, each named by its first spelling, was given."""
        return not self.given.isdisjoint(names)

    def each(self, *names: str) -> list[Option]:
        """The uses of these options, in order."""
        if self.given.isdisjoint(names):
            return []
        return [option for option in self.options[self.own_from :] if option.names[0] in names]

    def values(self, *names: str) -> list[str]:
        return [option.value for option in self.each(*names) if option.value is not None]

    def spellings(self, name: str) -> tuple[str, ...]:
        return self.command.options[name].names

    def likely_operands(self) -> Iterator[tuple[int, str]]:
        """The words of `arguments` before any `--` that seem to be neither options nor values, with their places."""
        is_value, options, groups = False, self.command.options, self.command.syntax not in ("go", "long")
        for at, word in enumerate(self.arguments):
            start = certain_start(word)
            if word == "--":
                return
            if start.startswith("-"):
                spec = options.get(word) or (options.get(_last_letter(word)) if groups else None)
                is_value = "=" not in start and (spec.arity > 0 if spec else bool(_TAKES_A_VALUE.fullmatch(word)))
            elif is_value:
                is_value = False
            else:
                yield at, word

    def prints_secret(self) -> None:
        self.traits = replace(self.traits, prints="secret")

    def doubt(self, why: str) -> None:
        """Note why the command may run something that is not recorded. The line gets an `Unknown` for it."""
        self.doubts.append(f"`{brief(self.command.name)}` {why}")

    def doubt_unless_understood(self) -> None:
        if not self.understood:
            self.doubt("has an argument that is not understood, so what it runs is not certain")

    def file(self, access: Access, word: str, option: tuple[str, ...] = (), tree: Tree | None = None) -> None:
        if type(word) is not str:
            self.note_path(word)
        elif not word or (word == "-" and access == "read"):
            return
        self.files.append(FileUse(access, word, option, tree))

    def file_if_exists(self, access: Access, word: str, option: tuple[str, ...] = (), tree: Tree | None = None) -> None:
        """Record a word that may be a file or something else. It counts only if there is a file of that name."""
        if type(word) is str and word:
            self.files.append(FileUse(access, word, option, tree, if_exists=True))

    def note_path(self, word: str) -> None:
        """Note that `word` is a path. If it is not known in advance, neither are the command's effects."""
        if isinstance(word, Dynamic) and not isinstance(word, Found):
            self.other_effects = True

    def listed_files(self, access: Access, word: str, option: tuple[str, ...] = ()) -> None:
        """Record `word` as a file that holds the names of further files."""
        self.file("read", word, option)
        self.file(access, Dynamic(f"the files listed in {word}"), option)

    def change_listed_files(self, option: tuple[str, ...]) -> None:
        """Record that the command changes or removes files that only its input names."""
        self.file("delete", Dynamic("the files that its input lists"), option)

    def url(self, word: str) -> None:
        if isinstance(word, Dynamic):
            self.other_effects = True
        self.urls.append(word)

    def run(self, argv: Sequence[str], env: Iterable[tuple[str, str]] = (), directory: str | None = None) -> None:
        """Record a command that this one starts."""
        self.doubt_unless_understood()
        if argv:
            self.commands.append(InnerCommand(tuple(argv), tuple(env), directory))

    def shell(self, text: str | None, arguments: Sequence[str] = (), dialect: str = "sh") -> None:
        """Record text that this command hands to a shell. None stands for its standard input."""
        if isinstance(text, Dynamic):
            self.doubt(f"runs `{brief(text)}`, which is not known in advance")
        else:
            self.scripts.append(Script(text, tuple(arguments), dialect))

    def add_option(self, spec: OptionSpec, value: str | None = None, listed: bool = True) -> None:
        """Record an option, and what it does according to the keys of the entry that list it."""
        self.options.append(spec.bare if value is None and listed else Option(spec.names, value, listed))
        self.given.add(spec.names[0])
        for role in spec.roles:
            if role == "effects":
                self.other_effects = True
            elif role == "destructive":
                self.destructive = True
            elif role == "opaque":
                self.understood = False
            elif role == "changes_listed":
                self.change_listed_files(spec.names)
            elif role == "doubts":
                self.doubt(f"may run another program with `{spec.names[-1]}`")
            elif value is not None:
                self._use_value(role, value, spec.names)

    def _use_value(self, role: str, value: str, names: tuple[str, ...]) -> None:
        if role in ("reads", "writes", "deletes"):
            self.file(_ACCESSES[role.removesuffix("s")][0], value, names)
        elif role == "lists":
            self.listed_files("read", value, names)
        elif role == "urls":
            self.url(value)
        elif role == "directories":
            self.note_path(value)
            self.directories.append(value)
        elif role == "runs":
            self.other_effects = True
            self.commands.append(InnerCommand((value, Dynamic("…", splits=True))))  # It is given arguments too.
        else:
            self.other_effects = True
            self.shell(value)

    def use_operands(self, words: Sequence[str], tree: Tree | None = None, default: str = "") -> None:
        """Give each of `words` its role. `default` stands in if there is none for the repeated role."""
        roles = self.roles
        first, many = roles.first, roles.many
        fixed, end = len(first), len(words) - len(roles.last)
        for at, word in enumerate(words):
            role = first[at] if at < fixed else many if at < end else roles.last[at - end]
            if role == "command":
                self.run(words[at:])
                return
            if type(word) is not str and may_be_several(word):
                self._use_several(role, word, tree)
            elif role == "read":
                self.file("read", word, (), tree)
            elif role != "text":
                self._use_operand(role, word, tree)
        if default and end <= fixed:
            self._use_operand(many, default, tree)
        if self.late_values:
            self._use_late_values(many, tree)
        if "command" in first:
            self.doubt_unless_understood()

    def _use_late_values(self, role: str, tree: Tree | None) -> None:
        accesses = _ACCESSES.get(role, ())
        self.files += [FileUse(each, word, (), tree, if_exists=True) for word in self.late_values for each in accesses]

    def _use_several(self, role: str, word: str, tree: Tree | None) -> None:
        """A word that may be several shifts the operands after it, so it may have any of their roles."""
        for possible in dict.fromkeys((role, *self.roles.roles)):
            if possible == "command":
                self.understood = False
            else:
                self._use_operand(possible, word, tree)

    def _use_operand(self, role: str, word: str, tree: Tree | None) -> None:
        if role in _ACCESSES:
            by_nature = not self.turned_on_by or role in self.command.operands.roles
            for access in _ACCESSES[role]:
                self.file(access, word, () if by_nature or access == "read" else self.turned_on_by, tree)
        elif role == "url":
            self.url(word)
        elif role == "effect":
            self.other_effects = True
        elif not role:
            self.understood = False

    def finish(self) -> Invocation:
        """Freeze what has been learnt, and decide from it whether the command is known or destructive."""
        command, kind, program = self.command, self.kind, self.program
        programs = command.programs or (program,)
        if programs[0] != program:
            programs = tuple(dict.fromkeys((program, *programs)))
        unsure = frozenset(self.unsure) if self.unsure else _NONE_UNSURE
        options, operands, equivalents = tuple(self.options), tuple(self.operands), tuple(self.equivalents)
        shape = Shape(programs, options, operands, command.subcommands, unsure, self.open, self.own_from, equivalents)
        understood = self.understood and kind != "opaque"
        destructive = self.destructive or kind == "destructive"
        known = understood and kind in ("known", "wrapper")
        known = known and not (self.other_effects or destructive or self.secrets or self.doubts)
        # Whether it is known then depends on the project, which the catalogue does not look at.
        unless, hooks = (command.unless, command.hooks if self.edits else ()) if known else (_NO_SETTINGS, ())
        known, needs = known and not (unless or hooks), self.traits.needs
        return Invocation(
            shape,
            understood,
            known,
            kind == "wrapper" and known and bool(self.commands or self.scripts),
            destructive,
            self.plain_arguments,
            None if needs == "nothing" else cast("Need", needs),
            kind == "kills",
            self.traits.prints == "arguments",
            self.runs_input,
            self.sql_size,
            unless,
            hooks,
            *map(tuple, _LISTS(self)),
        )
