"""The tree that the parser builds. Offsets count characters in the text that was parsed."""

from __future__ import annotations

from typing import Literal, TypeAlias

from msgspec import Struct


class ParseError(Exception):
    """The text is not valid bash, or is outside the subset that is fully understood."""

    def __init__(self, why: str, at: int) -> None:
        super().__init__(why)
        self.why = why
        self.at = at


class Text(Struct, frozen=True):
    """Literal characters, with quotes and escapes removed. `''` is an empty quoted part."""

    value: str
    quoted: bool


class Parameter(Struct, frozen=True):
    """`$name` or `${…}`."""

    name: str
    """An identifier, digits, or one of `@*#?-$!`."""
    quoted: bool
    prefix: Literal["", "#", "!"] = ""
    subscript: Word | None = None
    operator: str = ""
    """As written: `:-` `-` `:=` `=` `:?` `?` `:+` `+` `#` `##` `%` `%%` `/` `//` `/#` `/%` `^` `^^` `,` `,,`,
    `:` for a substring, `@` and its letter for a transformation, `*` or `@` alone in `${!prefix*}`."""
    argument: Word | None = None
    """All that follows the operator. A substring's `offset:length` and a replacement's `a/b` are one word."""


class Substitution(Struct, frozen=True):
    """`$(…)`, backquotes, `<(…)` or `>(…)`."""

    body: Sequence
    quoted: bool
    kind: Literal["$", "<", ">"] = "$"


class Arithmetic(Struct, frozen=True):
    """`$((…))` or `$[…]`."""

    expression: Word
    quoted: bool


Part: TypeAlias = Text | Parameter | Substitution | Arithmetic


class Word(Struct, frozen=True):
    """One word as it is written, in parts that are each literal text or an expansion."""

    parts: tuple[Part, ...]
    start: int
    end: int
    literal: str | None = None
    """Its value, if no expansion of any kind (parameter, command, brace, tilde, glob) can change it."""


class Assignment(Struct, frozen=True):
    """`name=value`, `name+=value`, `name[subscript]=value` or `name=(items)`."""

    name: str
    value: Word | tuple[Word, ...]
    start: int
    end: int
    append: bool = False
    subscript: Word | None = None


class Redirect(Struct, frozen=True):
    """`> file`, `2>&1`, a heredoc or the like."""

    operator: str
    """One of `<` `>` `>>` `>|` `<>` `<&` `>&` `&>` `&>>` `<<<` `<<`. A `<<-` is a `<<` with its tabs stripped."""
    target: Word
    """For `<<`, the document's body, all of it quoted."""
    start: int
    end: int
    fd: int | None = None


class Command(Struct, frozen=True):
    """Anything that bash can run: a simple command, a list, a compound command or a function definition."""


class Simple(Command, frozen=True):
    """A command with its assignments and redirects, such as `A=1 ls -l > out`."""

    assignments: tuple[Assignment, ...]
    words: tuple[Word, ...]
    redirects: tuple[Redirect, ...]
    start: int
    end: int
    arrays: tuple[Assignment, ...] = ()
    """`name=(items)` arguments of `declare`, `local`, `export`, `readonly` and `typeset`; they are not in `words`."""


class Pipeline(Command, frozen=True):
    """Two or more commands, or one behind `!` or `time`. `|&` counts as `|`."""

    commands: tuple[Command, ...]
    negated: bool = False
    timed: bool = False


class AndOr(Command, frozen=True):
    """Commands joined by `&&` and `||`."""

    first: Command
    rest: tuple[tuple[Literal["&&", "||"], Command], ...]


class Background(Command, frozen=True):
    """`command &`."""

    command: Command


class Sequence(Command, frozen=True):
    """Commands in turn: a whole line, a body, or `{ …; }`."""

    commands: tuple[Command, ...]
    line_ends: frozenset[int] = frozenset()
    """How many of the commands come before each newline."""


class Subshell(Command, frozen=True):
    """`( … )`."""

    body: Sequence


class If(Command, frozen=True):
    """`if … then … elif … else … fi`."""

    branches: tuple[tuple[Sequence, Sequence], ...]
    """The condition and body of `if` and of each `elif`."""
    otherwise: Sequence | None


class For(Command, frozen=True):
    """`for name in items; do … done`."""

    name: str
    items: tuple[Word, ...] | None
    """None when there is no `in`, and the loop is over `"$@"`."""
    body: Sequence
    start: int
    end: int


class ArithmeticFor(Command, frozen=True):
    """`for ((first; test; step))`."""

    first: Word
    test: Word
    step: Word
    body: Sequence


class While(Command, frozen=True):
    """`while … do … done`, or the same with `until`."""

    condition: Sequence
    body: Sequence
    until: bool = False


class CaseArm(Struct, frozen=True):
    """`pattern | pattern) body ;;` inside a `case`."""

    patterns: tuple[Word, ...]
    body: Sequence
    falls_through: bool = False
    """It ends in `;&` or `;;&`."""


class Case(Command, frozen=True):
    """`case subject in … esac`."""

    subject: Word
    arms: tuple[CaseArm, ...]


class Test(Struct, frozen=True):
    """One test inside `[[ … ]]`: `word` (operator ``), `-f word`, or `word -eq word`."""

    operator: str
    operands: tuple[Word, ...]


class Conditional(Command, frozen=True):
    """`[[ … ]]`. How its tests are joined changes nothing that the gate judges."""

    tests: tuple[Test, ...]
    start: int
    end: int


class ArithmeticCommand(Command, frozen=True):
    """`(( … ))`."""

    expression: Word


class Function(Command, frozen=True):
    """`name() body` or `function name body`."""

    name: str
    body: Command
    start: int
    end: int


class Redirected(Command, frozen=True):
    """A compound command with its redirects."""

    command: Command
    redirects: tuple[Redirect, ...]
