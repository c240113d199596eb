"""What is learnt about one command as its arguments are read, and what each role of a word adds to that."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msgspec import Struct

from gatepost.actions import Dynamic, Option, Shape, Tree
from gatepost.shell.catalogue.entries import Command, Operands, OptionSpec
from gatepost.shell.catalogue.invocation import Access, FileUse, Found, InnerCommand, Invocation, Script, Transfer
from gatepost.text import brief

_ACCESSES: dict[str, tuple[Access, ...]] = {
    "read": ("read",),
    "write": ("write",),
    "edit": ("read", "write"),
    "delete": ("delete",),
}


def may_be_several(word: str) -> bool:
    """Whether `word` may be several arguments."""
    return isinstance(word, Dynamic) and (word.splits or (isinstance(word, Found) and word.many))


def after(word: str, length: int) -> str:
    """`word` without its first `length` characters, which must be known."""
    if not isinstance(word, Dynamic):
        return word[length:]
    return Dynamic(word.removeprefix(word.prefix[:length]), word.prefix[length:], word.splits)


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


class Reading(Struct):
    """What has been learnt so far about one command. The option parser and the readers fill it in."""

    program: str
    command: Command
    kind: str
    roles: Operands
    """`kind` and `roles` start as those of `command`, and a form may change them."""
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
        """Note why the command may run something that is not recorded. The line gets an `Unknown` for it."""
        self.doubts.append(f"`{brief(self.command.name)}` {why}")

    def doubt_unless_understood(self) -> None:
        if not self.understood:
            self.doubt("has an argument that is not understood, so what it runs is not certain")

    def file(self, access: Access, word: str, option: tuple[str, ...] = (), tree: Tree | None = None) -> None:
        if isinstance(word, Dynamic):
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
            elif role != "text":
                self._use_operand(role, word, tree)
        if default and end <= fixed:
            self._use_operand(many, default, tree)
        if self.late_values and many in _ACCESSES:
            self.files += [
                FileUse(access, word, (), tree, if_exists=True)
                for word in self.late_values
                for access in _ACCESSES[many]
            ]
        if "command" in first:
            self.doubt_unless_understood()

    def _use_several(self, role: str, word: str, tree: Tree | None) -> None:
        """A word that may be several shifts the operands after it, so it may have any of their roles."""
        for possible in dict.fromkeys((role, *self.roles.roles)):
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
            self.other_effects = True
        elif not role:
            self.understood = False

    def finish(self) -> Invocation:
        """Freeze what has been learnt, and decide from it whether the command is known or destructive."""
        command, kind, program = self.command, self.kind, self.program
        programs = command.programs
        if not programs or programs[0] != program:
            programs = (program, *(name for name in programs if name != program))
        unsure = frozenset(self.unsure)
        shape = Shape(
            programs, tuple(self.options), tuple(self.operands), command.subcommands, unsure, self.open, self.own_from
        )
        understood = self.understood and kind != "opaque"
        destructive = self.destructive or kind == "destructive"
        known = understood and not self.other_effects and kind != "effects" and not destructive and not self.doubts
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
