"""A strict bash parser: lists, pipelines and compound commands.

It takes only text that bash 3.2 to 5.3 either read alike or reject, with default options. All else is a
`ParseError`, never a guess. It does not backtrack, so its time is linear in the length of the text.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Literal

from gatepost.shell.syntax import RESERVED
from gatepost.shell.syntax.conditionals import read_conditional
from gatepost.shell.syntax.cursor import MAX_LENGTH, WORD_END, Cursor
from gatepost.shell.syntax.simple_commands import read_argument, read_redirect, read_simple
from gatepost.shell.syntax.tree import (
    AndOr,
    ArithmeticCommand,
    ArithmeticFor,
    Background,
    Case,
    CaseArm,
    Command,
    For,
    Function,
    If,
    ParseError,
    Pipeline,
    Redirected,
    Sequence,
    Simple,
    Subshell,
    Text,
    While,
    Word,
)
from gatepost.shell.syntax.words import read_arithmetic

_short_word = re.compile(r"\(\(?|[][a-z{}!]{1,8}+" + WORD_END).match
_CLOSERS = frozenset({"then", "elif", "else", "fi", "do", "done", "esac", "}"})
_OPENERS = RESERVED | {"(", "(("}

# These patterns are rarely needed, so `re` compiles them on first use.
_VARIABLE = r"[A-Za-z_][A-Za-z0-9_]*+" + WORD_END
_FUNCTION_NAME = r"[A-Za-z0-9_.:/-]++" + WORD_END


def parse(text: str) -> Sequence:
    """The tree of a command line or script. Raises only `ParseError`."""
    if len(text) > MAX_LENGTH:
        raise ParseError(f"over the limit of {MAX_LENGTH:,} characters", MAX_LENGTH)
    # Bash cannot hold the first, and uses the others as marks of its own.
    for char in "\0\1\x7f":
        if char in text:
            raise ParseError("a control character that bash does not keep as it is", text.index(char))
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise ParseError("text that is not valid unicode", error.start) from None
    return Cursor(text, _read_sequence).read_all()


def _keyword(cursor: Cursor) -> str:
    """The reserved word or opening parenthesis at the cursor, or ``."""
    found = _short_word(cursor.text, cursor.at)
    return found[0] if found and found[0] in _OPENERS else ""


def _read_sequence(cursor: Cursor) -> Sequence:
    """Read commands up to whatever cannot start one."""
    text = cursor.text
    commands: list[Command] = []
    line_ends: list[int] = []
    cursor.descend()
    while cursor.skip_lines() not in ");" and (keyword := _keyword(cursor)) not in _CLOSERS:
        command = _read_pipeline(cursor, keyword)
        if text.startswith(("&&", "||"), cursor.at):
            command = _read_and_or(cursor, command)
        char = text[cursor.at : cursor.at + 1]
        commands.append(Background(command) if char == "&" else command)
        if char == "&" or (char == ";" and not text.startswith((";;", ";&"), cursor.at)):
            cursor.at += 1
        elif char != "\n":
            break
        if cursor.peek() == "\n":
            line_ends.append(len(commands))
    cursor.depth -= 1
    return Sequence(tuple(commands), frozenset(line_ends)) if line_ends else Sequence(tuple(commands))


def _read_and_or(cursor: Cursor, first: Command) -> AndOr:
    rest: list[tuple[Literal["&&", "||"], Command]] = []
    while cursor.text.startswith(("&&", "||"), cursor.at):
        operator: Literal["&&", "||"] = "&&" if cursor.text[cursor.at] == "&" else "||"
        cursor.at += 2
        cursor.skip_lines()
        rest.append((operator, _read_pipeline(cursor, _keyword(cursor))))
    return AndOr(first, tuple(rest))


def _read_pipeline(cursor: Cursor, keyword: str) -> Command:
    """Read a pipeline, and the blanks after it."""
    text = cursor.text
    prefixed = negated = timed = False
    while keyword in ("!", "time"):
        prefixed, negated, timed = True, negated ^ (keyword == "!"), timed or keyword == "time"
        keyword = _read_prefix(cursor, keyword)
    commands = [first := _read_command(cursor, keyword)]
    # Bash 5.2 first reads the `time` of `$(time …)` as a program, and what follows as its arguments.
    if timed and cursor.enclosed and (not isinstance(first, Simple) or first.assignments or first.arrays):
        raise cursor.error("`time` before more than a plain command inside a substitution")
    while text.startswith("|", cursor.at) and not text.startswith("||", cursor.at):
        cursor.at += 2 if text.startswith("|&", cursor.at) else 1
        piped = cursor.at
        cursor.skip_lines()
        keyword = _keyword(cursor)
        if keyword == "time" and text[piped - 1] == "|" and "\n" not in text[piped : cursor.at]:
            keyword = ""  # Here it is the program.
        commands.append(_read_command(cursor, keyword))
    return Pipeline(tuple(commands), negated) if prefixed or len(commands) > 1 else commands[0]


def _read_prefix(cursor: Cursor, keyword: str) -> str:
    """Pass `!` or `time [-p]`, and return the keyword after it."""
    cursor.spend(2)
    cursor.at += len(keyword)
    if keyword == "!" and cursor.text.startswith("(", cursor.at):
        raise cursor.error("`!(` may be an extended glob")
    if keyword == "time":
        cursor.take_word("-p")
        if cursor.peek() == "-":
            raise cursor.error("an unsupported option of `time`")
    cursor.peek()
    return _keyword(cursor)


def _read_command(cursor: Cursor, keyword: str) -> Command:
    """Read a command, and the blanks after it."""
    if not keyword:
        simple = read_simple(cursor)
        return _read_short_function(cursor, simple) if cursor.text.startswith("(", cursor.at) else simple
    if keyword == "function":
        return _read_function(cursor)
    if keyword in ("coproc", "select"):
        raise cursor.error(f"`{keyword}` is not supported")
    return _read_compound(cursor, keyword)


def _read_compound(cursor: Cursor, keyword: str) -> Command:
    if keyword not in _COMPOUNDS:
        raise cursor.unexpected()
    cursor.spend(4)
    cursor.at += len(keyword)
    command = _COMPOUNDS[keyword](cursor)
    redirects = []
    while cursor.peek() and (redirect := read_redirect(cursor)):
        redirects.append(redirect)
    if not redirects:
        return command
    if _keyword(cursor):  # After a redirect's target, a reserved word is a stray argument.
        raise cursor.unexpected()
    return Redirected(command, tuple(redirects))


def _read_body(cursor: Cursor, closer: str = "") -> Sequence:
    body = _read_sequence(cursor)
    if not body.commands:
        raise cursor.unexpected()
    if closer:
        cursor.expect(closer)
    return body


def _read_if(cursor: Cursor) -> If:
    branches = [(_read_body(cursor, "then"), _read_body(cursor))]
    while cursor.take_word("elif"):
        branches.append((_read_body(cursor, "then"), _read_body(cursor)))
    otherwise = _read_body(cursor) if cursor.take_word("else") else None
    cursor.expect("fi")
    return If(tuple(branches), otherwise)


def _read_for(cursor: Cursor) -> For | ArithmeticFor:
    start = cursor.at - len("for")
    if cursor.take("(("):
        return _read_arithmetic_for(cursor)
    name = _read_name(cursor, _VARIABLE)
    items: list[Word] | None = None
    if not cursor.take(";"):
        cursor.skip_lines()
        if cursor.take_word("in"):
            items = []
            while cursor.peek() not in ";\n":
                items.append(read_argument(cursor))
            cursor.take(";")
    body = _read_loop_body(cursor)
    return For(name, None if items is None else tuple(items), body, cursor.base + start, cursor.base + cursor.at)


def _read_arithmetic_for(cursor: Cursor) -> ArithmeticFor:
    start = cursor.at
    first, test, step = read_arithmetic(cursor, ";"), read_arithmetic(cursor, ";"), read_arithmetic(cursor, "))")
    if cursor.text.count(";", start, cursor.at) > 2:
        raise cursor.error("a `;` inside an expression of `for ((…))`", start)
    cursor.take(";")
    return ArithmeticFor(first, test, step, _read_loop_body(cursor))


def _read_loop_body(cursor: Cursor) -> Sequence:
    cursor.skip_lines()
    cursor.expect("do")
    return _read_body(cursor, "done")


def _read_name(cursor: Cursor, pattern: str) -> str:
    cursor.peek()
    name = re.compile(pattern).match(cursor.text, cursor.at)
    if not name or name[0] in RESERVED:
        raise cursor.unexpected()
    cursor.at = name.end()
    return name[0]


def _read_case(cursor: Cursor) -> Case:
    cursor.peek()
    subject = read_argument(cursor)
    cursor.skip_lines()
    cursor.expect("in")
    arms = []
    while True:
        cursor.spend(4)
        cursor.skip_lines()
        if cursor.take_word("esac"):
            break
        patterns, body = _read_patterns(cursor), _read_sequence(cursor)
        falls_through = cursor.take(";;&") or cursor.take(";&")
        arms.append(CaseArm(patterns, body, falls_through))
        if not (falls_through or cursor.take(";;")):
            cursor.expect("esac")
            break
    return Case(subject, tuple(arms))


def _read_patterns(cursor: Cursor) -> tuple[Word, ...]:
    if not cursor.take("(") and cursor.enclosed:
        raise cursor.error("inside a substitution, old bash needs a `(` before each `case` pattern")
    patterns: list[Word] = []
    while not patterns or cursor.take("|"):
        cursor.peek()
        patterns.append(read_argument(cursor))
        if patterns[-1].parts in _ENDS_A_BLOCK:
            raise cursor.error("a reserved word as a `case` pattern", patterns[-1].start - cursor.base)
    cursor.expect(")")
    return tuple(patterns)


def _read_function(cursor: Cursor) -> Function:
    start = cursor.at
    cursor.at += len("function")
    return _read_definition(cursor, start)


def _read_short_function(cursor: Cursor, head: Simple) -> Function:
    """Read `name() …`, whose name was first taken for a command."""
    if len(head.words) != 1 or head.assignments or head.redirects:
        raise cursor.unexpected()
    cursor.at = head.start - cursor.base
    return _read_definition(cursor, cursor.at)


def _read_definition(cursor: Cursor, start: int) -> Function:
    name = _read_name(cursor, _FUNCTION_NAME)
    if cursor.take("("):
        cursor.expect(")")
    cursor.skip_lines()
    body = _read_compound(cursor, _keyword(cursor))
    end = start + len(cursor.text[start : cursor.at].rstrip(" \t"))
    return Function(name, body, cursor.base + start, cursor.base + end)


_ENDS_A_BLOCK = ((Text("esac", False),), (Text("}", False),))

_COMPOUNDS: dict[str, Callable[[Cursor], Command]] = {
    "{": lambda cursor: _read_body(cursor, "}"),
    "(": lambda cursor: Subshell(_read_body(cursor, ")")),
    "((": lambda cursor: ArithmeticCommand(read_arithmetic(cursor, "))")),
    "[[": read_conditional,
    "if": _read_if,
    "for": _read_for,
    "while": lambda cursor: While(_read_body(cursor, "do"), _read_body(cursor, "done")),
    "until": lambda cursor: While(_read_body(cursor, "do"), _read_body(cursor, "done"), until=True),
    "case": _read_case,
}
