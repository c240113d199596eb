"""What is learnt about one command as its arguments are read, and what each role of a word adds to that."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal, TypeAlias

from gatepost.actions import Dynamic, Option, Shape, Tree
from gatepost.shell.catalogue.entries import Command, Operands, OptionSpec
from gatepost.shell.catalogue.invocation import FileUse, Found, Inner, Invocation, Script, Transfer
from gatepost.text import brief

Access: TypeAlias = Literal["read", "write", "delete"]

WHOLE = Tree()
PART = Tree(partial=True)
MORE_ARGUMENTS = Dynamic("…", splits=True)
"""The arguments that a command adds to the one it starts."""
_ACCESSES: dict[str, tuple[Access, ...]] = {
    "read": ("read",),
    "write": ("write",),
    "edit": ("read", "write"),
    "delete": ("delete",),
}
_NONE: frozenset[int] = frozenset()


class FoundMany(Found):
    """The `{}` of `find -exec … +`, which fills its own place and any number of those after it."""


def spills(word: str) -> bool:
    """Whether `word` may be several arguments."""
    return isinstance(word, Dynamic) and (word.splits or isinstance(word, FoundMany))


def after(word: str, length: int) -> str:
    """`word` without its first `length` characters, which must be known."""
    if not isinstance(word, Dynamic):
        return word[length:]
    return Dynamic(word.removeprefix(word.prefix[:length]), word.prefix[length:], word.splits)


def certain_start(word: str) -> str:
    return word.prefix if isinstance(word, Dynamic) else word


class Reading:
    """One command being read. What most commands leave alone is a class default, which costs nothing to set up."""

    understood = True
    accounted = True
    """It has no effect beyond those recorded, so far."""
    destructive = False
    open = False
    own_from = 0
    """Where the subcommand's options start in `options`."""
    dashes: int | None = None
    """How many operands came before `--`."""
    plain_arguments: tuple[str, ...] | None = None
    turned_on_by: tuple[str, ...] = ()
    """The option whose form gave the operands their roles."""
    unsure: Sequence[int] = ()
    strays: Sequence[str] = ()
    """Values of options after an operand, which BSD's program takes for operands."""
    transfers: Sequence[Transfer] = ()
    urls: Sequence[str] = ()
    commands: Sequence[Inner] = ()
    scripts: Sequence[Script] = ()
    doubts: Sequence[str] = ()
    directories: Sequence[str] = ()

    def __init__(self, program: str, command: Command) -> None:
        self.program = program
        self.command = command
        self.kind = command.kind
        self.roles = command.operands
        self.options: list[Option] = []
        self.given: set[str] = set()
        """The first spelling of each listed option that the subcommand was given."""
        self.operands: list[str] = []
        self.files: list[FileUse] = []

    def add(self, field: str, item: object) -> None:
        """Append to one of the sequences that start as a class default."""
        self.__dict__.setdefault(field, []).append(item)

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

    def doubt(self, why: str) -> None:
        self.add("doubts", f"`{brief(self.command.name)}` {why}")

    def doubt_unless_understood(self) -> None:
        if not self.understood:
            self.doubt("has an argument that is not understood, so what it runs is not certain")

    def file(self, access: Access, word: str, option: tuple[str, ...] = (), tree: Tree | None = None) -> None:
        if isinstance(word, Dynamic):
            self.place(word)
        elif not word or (word == "-" and access == "read"):
            return
        self.files.append(FileUse(access, word, option, tree))

    def place(self, word: str) -> None:
        """Note that `word` stands where a file does."""
        if isinstance(word, Dynamic) and not isinstance(word, Found):
            self.accounted = False

    def listed_files(self, access: Access, word: str, option: tuple[str, ...] = ()) -> None:
        """`word` is a file that names further files."""
        self.file("read", word, option)
        self.file(access, Dynamic(f"the files listed in {word}"), option)

    def url(self, word: str) -> None:
        if isinstance(word, Dynamic):
            self.accounted = False
        self.add("urls", word)

    def run(self, argv: Sequence[str], env: Iterable[tuple[str, str]] = (), directory: str | None = None) -> None:
        self.doubt_unless_understood()
        if argv:
            self.add("commands", Inner(tuple(argv), tuple(env), directory))

    def shell(self, text: str | None, arguments: Sequence[str] = (), dialect: str = "sh") -> None:
        if isinstance(text, Dynamic):
            self.doubt(f"runs `{brief(text)}`, which is not known in advance")
        else:
            self.add("scripts", Script(text, tuple(arguments), dialect))

    def use_option(self, spec: OptionSpec, value: str | None) -> None:
        """Record what an option does, by the keys that list it."""
        for role in spec.roles:
            if role == "effects":
                self.accounted = False
            elif role == "destructive":
                self.destructive = True
            elif role == "opaque":
                self.understood = False
            elif role == "doubts":
                self.doubt(f"may run another program with `{spec.names[-1]}`")
            elif value is not None:
                self._use_value(role, value, spec.names)

    def _use_value(self, role: str, value: str, names: tuple[str, ...]) -> None:
        if role == "reads":
            self.file("read", value, names)
        elif role == "writes":
            self.file("write", value, names)
        elif role == "deletes":
            self.file("delete", value, names)
        elif role == "lists":
            self.listed_files("read", value, names)
        elif role == "urls":
            self.url(value)
        elif role == "directories":
            self.place(value)
            self.add("directories", value)
        elif role == "runs":
            self.accounted = False
            self.add("commands", Inner((value, MORE_ARGUMENTS)))
        else:
            self.accounted = False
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
            if type(word) is str:
                if role != "text":
                    self._use_operand(role, word, tree)
            else:
                self._use_dynamic(role, word, tree, roles)
        if default and end <= fixed:
            self._use_operand(many, default, tree)
        if self.strays and many in _ACCESSES:
            self.files += [
                FileUse(access, word, (), tree, if_exists=True) for word in self.strays for access in _ACCESSES[many]
            ]
        if "command" in first:
            self.doubt_unless_understood()

    def _use_dynamic(self, role: str, word: str, tree: Tree | None, roles: Operands) -> None:
        if not spills(word):
            self._use_operand(role, word, tree)
            return
        # It shifts the operands after it, so neither its role nor theirs is certain.
        for possible in dict.fromkeys((role, *roles.roles)):
            if possible == "command":
                self.understood = False
            else:
                self._use_operand(possible, word, tree)

    def _use_operand(self, role: str, word: str, tree: Tree | None) -> None:
        if role == "read":
            self.file("read", word, (), tree)
        elif role in _ACCESSES:
            by_nature = not self.turned_on_by or role in self.command.operands.roles
            for access in _ACCESSES[role]:
                self.file(access, word, () if by_nature or access == "read" else self.turned_on_by, tree)
        elif role == "url":
            self.url(word)
        elif role == "effect":
            self.accounted = False
        elif not role:
            self.understood = False

    def finish(self) -> Invocation:
        command, kind, program = self.command, self.kind, self.program
        programs = command.programs
        if not programs or programs[0] != program:
            programs = (program, *(name for name in programs if name != program))
        unsure = frozenset(self.unsure) if self.unsure else _NONE
        shape = Shape(
            programs, tuple(self.options), tuple(self.operands), command.subcommands, unsure, self.open, self.own_from
        )
        understood = self.understood and kind != "opaque"
        destructive = self.destructive or kind == "destructive"
        known = understood and self.accounted and kind != "effects" and not destructive and not self.doubts
        return Invocation(
            shape,
            understood,
            known,
            known and kind == "wrapper" and bool(self.commands or self.scripts),
            destructive,
            tuple(self.files),
            tuple(self.transfers),
            tuple(self.urls),
            tuple(self.commands),
            tuple(self.scripts),
            tuple(self.doubts),
            tuple(self.directories),
            self.plain_arguments,
        )
