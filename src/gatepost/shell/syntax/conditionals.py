"""The grammar of `[[ … ]]`."""

from __future__ import annotations

from gatepost.shell.syntax.cursor import Cursor
from gatepost.shell.syntax.tree import Conditional, Test, Word
from gatepost.shell.syntax.words import Mode, read_word

_UNARY = frozenset("-" + letter for letter in "abcdefghknoprstuvwxzGLNORS")
_BINARY: dict[str, Mode] = {
    "=~": "regex",
    **dict.fromkeys(("==", "=", "!="), "pattern"),
    **dict.fromkeys(("-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-nt", "-ot", "-ef"), "word"),
}


def read_conditional(cursor: Cursor) -> Conditional:
    """Read the rest of a `[[ … ]]`, whose opening brackets the cursor has just passed."""
    start = cursor.at - 2
    tests: list[Test] = []
    _read_expression(cursor, tests)
    cursor.expect("]]")
    return Conditional(tuple(tests), cursor.base + start, cursor.base + cursor.at)


def _read_expression(cursor: Cursor, tests: list[Test]) -> None:
    cursor.enter_nesting()
    while True:
        cursor.spend(4)
        cursor.skip_inner_lines()
        if cursor.take_word("!"):
            if cursor.text.startswith("(", cursor.at):
                raise cursor.error("`!(` may be an extended glob")
            continue
        if cursor.take("("):
            _read_expression(cursor, tests)
            cursor.expect(")")
            cursor.skip_inner_lines()
        else:
            tests.append(_read_test(cursor))
        if not (cursor.take("&&") or cursor.take("||")):
            break
    cursor.depth -= 1


def _read_test(cursor: Cursor) -> Test:
    first, spelling = _read_operand(cursor)
    if spelling in _UNARY:
        test = Test(spelling, (_read_operand(cursor)[0],))
    elif (char := cursor.peek()) in ("&", "|", ")", "]"):
        return Test("", (first,))
    elif char in ("<", ">") and not cursor.text.startswith("(", cursor.at + 1):
        cursor.at += 1
        test = Test(char, (first, _read_operand(cursor)[0]))
    else:
        start = cursor.at
        operator = _read_operand(cursor)[1]
        if operator not in _BINARY or cursor.text.startswith("(", cursor.at):
            raise cursor.error("an unknown operator in `[[ ]]`", start)
        test = Test(operator, (first, _read_operand(cursor, _BINARY[operator])[0]))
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
