"""A strict bash parser: lists, pipelines and compound commands.

It takes only text that bash 3.2 to 5.3 either read alike or reject, with default options. All else is a
`ParseError`, never a guess. It does not backtrack, so its time is linear in the length of the text.
Text for zsh or dash is read in the same way, and where that shell may read it differently is noted.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Literal

from gatepost.regexes import regex
from gatepost.shell.syntax import RESERVED, tree
from gatepost.shell.syntax.cursor import MAX_LENGTH, WORD_END, Cursor
from gatepost.shell.syntax.simple_commands import read_argument, read_redirect, read_simple
from gatepost.shell.syntax.tree import Command, ParseError, Sequence, Word
from gatepost.shell.syntax.words import Mode, read_arithmetic, read_word

_short_word = re.compile(r"\(\(?|[][a-z{}!]{1,8}+" + WORD_END).match
_CLOSERS = frozenset({"then", "elif", "else", "fi", "do", "done", "esac", "}"})
_KEYWORDS = RESERVED | {"(", "(("}
_VARIABLE = regex(r"[A-Za-z_][A-Za-z0-9_]*+" + WORD_END)
_FUNCTION_NAME = regex(r"[A-Za-z0-9_.:/-]++" + WORD_END)
_UNARY_TESTS = frozenset("-" + letter for letter in "abcdefghknoprstuvwxzGLNORS")
_BINARY_TESTS: dict[str, Mode] = {
    "=~": "regex",
    **dict.fromkeys(("==", "=", "!="), "pattern"),
    **dict.fromkeys(("-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-nt", "-ot", "-ef"), "word"),
}


def parse(text: str) -> Sequence:
    """The tree of a command line or script. Raises only `ParseError`."""
    return parse_for("bash", text)[0]


def parse_for(dialect: str, text: str) -> tuple[Sequence, dict[str, int]]:
    """The tree, and each way in which `dialect` may read the text differently, with its offset."""
    if len(text) > MAX_LENGTH:
        raise ParseError(f"over the limit of {MAX_LENGTH:,} characters", MAX_LENGTH)
    # Bash cannot hold a NUL, and uses the other two characters as internal marks.
    for char in "\0\1\x7f":
        if char in text:
            raise ParseError("a control character that bash does not keep as it is", text.index(char))
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise ParseError("text that is not valid unicode", error.start) from None
    cursor = Cursor(text, _read_sequence, dialect)
    return cursor.read_all(), cursor.differences


def _keyword(cursor: Cursor) -> str:
    """The reserved word or opening parenthesis at the cursor, or ``."""
    found = _short_word(cursor.text, cursor.at)
    return found[0] if found and found[0] in _KEYWORDS else ""


def _read_sequence(cursor: Cursor) -> Sequence:
    """Read commands up to whatever cannot start one."""
    text = cursor.text
    commands: list[Command] = []
    line_ends: list[int] = []
    cursor.enter_nesting()
    while cursor.skip_lines() not in ");" and (keyword := _keyword(cursor)) not in _CLOSERS:
        command = _read_pipeline(cursor, keyword)
        if text.startswith(("&&", "||"), cursor.at):
            command = _read_and_or(cursor, command)
        char = text[cursor.at : cursor.at + 1]
        cursor.note_differences("background", cursor.at)
        commands.append(tree.Background(command) if char == "&" else command)
        if char == "&" or (char == ";" and not text.startswith((";;", ";&"), cursor.at)):
            cursor.at += 1
        elif char != "\n":
            break
        if cursor.peek() == "\n":
            line_ends.append(len(commands))
    cursor.depth -= 1
    return Sequence(tuple(commands), frozenset(line_ends)) if line_ends else Sequence(tuple(commands))


def _read_and_or(cursor: Cursor, first: Command) -> tree.AndOr:
    rest: list[tuple[Literal["&&", "||"], Command]] = []
    while cursor.text.startswith(("&&", "||"), cursor.at):
        operator: Literal["&&", "||"] = "&&" if cursor.text[cursor.at] == "&" else "||"
        cursor.at += 2
        cursor.skip_lines()
        rest.append((operator, _read_pipeline(cursor, _keyword(cursor))))
    return tree.AndOr(first, tuple(rest))


def _read_pipeline(cursor: Cursor, keyword: str) -> Command:
    """Read a pipeline, and the blanks after it."""
    text = cursor.text
    prefixed = negated = timed = False
    while keyword in ("!", "time"):
        prefixed, negated, timed = True, negated ^ (keyword == "!"), timed or keyword == "time"
        keyword = _read_prefix(cursor, keyword)
    commands = [first := _read_command(cursor, keyword)]
    # Bash 5.2 first reads the `time` of `$(time …)` as a program, and what follows as its arguments.
    if timed and cursor.in_substitution and (not isinstance(first, tree.Simple) or first.assignments or first.arrays):
        raise cursor.error("`time` before more than a plain command inside a substitution")
    while text.startswith("|", cursor.at) and not text.startswith("||", cursor.at):
        cursor.at += 2 if text.startswith("|&", cursor.at) else 1
        piped = cursor.at
        cursor.skip_lines()
        keyword = _keyword(cursor)
        if keyword == "time" and text[piped - 1] == "|" and "\n" not in text[piped : cursor.at]:
            keyword = ""  # After a pipe, `time` is the program and not the reserved word.
        commands.append(_read_command(cursor, keyword))
    return tree.Pipeline(tuple(commands), negated, timed) if prefixed or len(commands) > 1 else commands[0]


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
    cursor.note_differences("keyword", cursor.at)
    cursor.note_differences("parenthesis", cursor.at)
    if keyword == "function":
        cursor.at += len(keyword)
        return _read_function(cursor, cursor.at - len(keyword))
    if keyword in ("coproc", "select"):
        raise cursor.error(f"`{keyword}` is not supported")
    return _read_compound(cursor, keyword)


def _read_compound(cursor: Cursor, keyword: str) -> Command:
    """Read the compound command that `keyword` opens, and any redirects after it."""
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
    return tree.Redirected(command, tuple(redirects))


def _read_body(cursor: Cursor, closer: str = "") -> Sequence:
    """Read one command or more, and then `closer` if one is given."""
    body = _read_sequence(cursor)
    if not body.commands:
        raise cursor.unexpected()
    if closer:
        cursor.expect(closer)
    return body


def _read_if(cursor: Cursor) -> tree.If:
    branches = [(_read_body(cursor, "then"), _read_body(cursor))]
    while cursor.take_word("elif"):
        branches.append((_read_body(cursor, "then"), _read_body(cursor)))
    otherwise = _read_body(cursor) if cursor.take_word("else") else None
    cursor.expect("fi")
    return tree.If(tuple(branches), otherwise)


def _read_for(cursor: Cursor) -> tree.For | tree.ArithmeticFor:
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
    return tree.For(name, None if items is None else tuple(items), body, cursor.base + start, cursor.base + cursor.at)


def _read_arithmetic_for(cursor: Cursor) -> tree.ArithmeticFor:
    start = cursor.at
    first, test, step = read_arithmetic(cursor, ";"), read_arithmetic(cursor, ";"), read_arithmetic(cursor, "))")
    if cursor.text.count(";", start, cursor.at) > 2:
        raise cursor.error("a `;` inside an expression of `for ((…))`", start)
    cursor.take(";")
    return tree.ArithmeticFor(first, test, step, _read_loop_body(cursor))


def _read_loop_body(cursor: Cursor) -> Sequence:
    cursor.skip_lines()
    cursor.expect("do")
    return _read_body(cursor, "done")


def _read_name(cursor: Cursor, pattern: re.Pattern[str]) -> str:
    cursor.peek()
    name = pattern.match(cursor.text, cursor.at)
    if not name or name[0] in RESERVED:
        raise cursor.unexpected()
    cursor.at = name.end()
    return name[0]


def _read_case(cursor: Cursor) -> tree.Case:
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
        arms.append(tree.CaseArm(patterns, body, falls_through))
        if not (falls_through or cursor.take(";;")):
            cursor.expect("esac")
            break
    return tree.Case(subject, tuple(arms))


def _read_patterns(cursor: Cursor) -> tuple[Word, ...]:
    cursor.note_differences("parenthesis", cursor.at)
    if not cursor.take("(") and cursor.in_substitution:
        raise cursor.error("inside a substitution, old bash needs a `(` before each `case` pattern")
    patterns: list[Word] = []
    while not patterns or cursor.take("|"):
        cursor.peek()
        patterns.append(read_argument(cursor))
        if patterns[-1].parts in _ENDS_A_BLOCK:
            raise cursor.error("a reserved word as a `case` pattern", patterns[-1].start - cursor.base)
    cursor.expect(")")
    return tuple(patterns)


def _read_short_function(cursor: Cursor, head: tree.Simple) -> tree.Function:
    """Read `name() …`, whose name was first taken for a command."""
    if len(head.words) != 1 or head.assignments or head.redirects:
        raise cursor.unexpected()
    cursor.at = head.start - cursor.base
    return _read_function(cursor, cursor.at)


def _read_function(cursor: Cursor, start: int) -> tree.Function:
    name = _read_name(cursor, _FUNCTION_NAME)
    if cursor.take("("):
        cursor.expect(")")
    cursor.skip_lines()
    body = _read_compound(cursor, _keyword(cursor))
    end = start + len(cursor.text[start : cursor.at].rstrip(" \t"))
    return tree.Function(name, body, cursor.base + start, cursor.base + end)


def _read_conditional(cursor: Cursor) -> tree.Conditional:
    """Read the rest of a `[[ … ]]`, whose opening brackets the cursor has just passed."""
    start = cursor.at - 2
    tests: list[tree.Test] = []
    _read_tests(cursor, tests)
    cursor.expect("]]")
    cursor.note_differences("test", start, cursor.at)
    if cursor.text.startswith("[[(", start):
        cursor.note_differences("parenthesis", start + 2)
    return tree.Conditional(tuple(tests), cursor.base + start, cursor.base + cursor.at)


def _read_tests(cursor: Cursor, tests: list[tree.Test]) -> None:
    """Read tests that are joined by `&&`, `||`, `!` and parentheses, and add them to `tests`."""
    cursor.enter_nesting()
    while True:
        cursor.spend(4)
        cursor.skip_inner_lines()
        if cursor.take_word("!"):
            if cursor.text.startswith("(", cursor.at):
                raise cursor.error("`!(` may be an extended glob")
            continue
        if cursor.take("("):
            _read_tests(cursor, tests)
            cursor.expect(")")
            cursor.skip_inner_lines()
        else:
            tests.append(_read_test(cursor))
        if not (cursor.take("&&") or cursor.take("||")):
            break
    cursor.depth -= 1


def _read_test(cursor: Cursor) -> tree.Test:
    first, spelling = _read_operand(cursor)
    if spelling in _UNARY_TESTS:
        test = tree.Test(spelling, (_read_operand(cursor)[0],))
    elif (char := cursor.peek()) in ("&", "|", ")", "]"):
        return tree.Test("", (first,))
    elif char in ("<", ">") and not cursor.text.startswith("(", cursor.at + 1):
        cursor.at += 1
        test = tree.Test(char, (first, _read_operand(cursor)[0]))
    else:
        start = cursor.at
        operator = _read_operand(cursor)[1]
        if operator not in _BINARY_TESTS or cursor.text.startswith("(", cursor.at):
            raise cursor.error("an unknown operator in `[[ ]]`", start)
        test = tree.Test(operator, (first, _read_operand(cursor, _BINARY_TESTS[operator])[0]))
    cursor.skip_inner_lines()
    return test


def _read_operand(cursor: Cursor, mode: Mode = "word") -> tuple[Word, str]:
    """The next word, and how it was written."""
    cursor.peek()
    start = cursor.at
    word = read_word(cursor, mode)
    spelling = cursor.text[start : cursor.at].replace("\\\n", "")
    split = len(spelling) < cursor.at - start
    descriptor = cursor.text.startswith(("<", ">"), cursor.at) and (spelling.isdigit() or spelling[0] == "{")
    if spelling == "]]" or descriptor or (split and spelling == "!"):
        cursor.at = start
        raise cursor.unexpected()
    return word, spelling


_ENDS_A_BLOCK = ((tree.Text("esac", False),), (tree.Text("}", False),))

_COMPOUNDS: dict[str, Callable[[Cursor], Command]] = {
    "{": lambda cursor: _read_body(cursor, "}"),
    "(": lambda cursor: tree.Subshell(_read_body(cursor, ")")),
    "((": lambda cursor: tree.ArithmeticCommand(read_arithmetic(cursor, "))")),
    "[[": _read_conditional,
    "if": _read_if,
    "for": _read_for,
    "while": lambda cursor: tree.While(_read_body(cursor, "do"), _read_body(cursor, "done")),
    "until": lambda cursor: tree.While(_read_body(cursor, "do"), _read_body(cursor, "done"), until=True),
    "case": _read_case,
}
