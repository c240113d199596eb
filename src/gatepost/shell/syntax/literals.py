"""Putting a word together, and telling whether it stands for itself."""

from __future__ import annotations

import re

from gatepost.shell.syntax.cursor import Cursor
from gatepost.shell.syntax.tree import Part, Text, Word

# A word's shape is its unquoted text, with one of these in place of everything else. Neither can be in a command.
OPAQUE = "\0"
BARE_NAME = "\1"
"""An unquoted `$name` without braces."""


# These patterns are rarely needed, so `re` compiles them on first use.
_ASSIGNMENT = r"[A-Za-z_][A-Za-z0-9_]*+(?:\+?=|\[)"
_RANGE_ACROSS_CASES = r"\{(?:[A-Z]\.\.[a-z]|[a-z]\.\.[A-Z])"


class Parts:
    """Collects a word's parts, joining neighbouring text that is quoted alike."""

    __slots__ = ("_parts", "_quoted", "_run")

    def __init__(self) -> None:
        self._parts: list[Part] = []
        self._run: list[str] = []
        self._quoted = False

    def text(self, value: str, quoted: bool) -> None:
        if quoted is not self._quoted:
            self._flush()
            self._quoted = quoted
        self._run.append(value)

    def add(self, part: Part) -> None:
        if isinstance(part, Text):
            self.text(part.value, part.quoted)
        else:
            self._flush()
            self._parts.append(part)

    def _flush(self) -> None:
        if self._run:
            self._parts.append(Text("".join(self._run), self._quoted))
            self._run = []

    def word(self, cursor: Cursor, start: int, expands: bool = False) -> Word:
        """The word that runs from `start` to the cursor."""
        self._flush()
        parts = self._parts
        values = [part.value for part in parts if isinstance(part, Text)]
        literal = None if expands or len(values) < len(parts) else "".join(values)
        return Word(tuple(parts), cursor.base + start, cursor.base + cursor.at, literal)


def has_braces(shape: str) -> bool:
    """Whether brace expansion may apply. Bash pairs braces loosely: `{a}b,c}` is two words."""
    first = shape.find("{")
    if first < 0:
        return False
    inside = shape[first : shape.rfind("}") + 1]
    return "," in inside or ".." in inside


def value_expands(shape: str) -> bool:
    """Whether an assignment's value may have a tilde expanded."""
    return shape.startswith("~") or ":~" in shape


def word_expands(shape: str) -> bool:
    """Whether glob, brace or tilde expansion may change a word."""
    if "*" in shape or "?" in shape or 0 <= shape.find("[") < shape.rfind("]") or has_braces(shape):
        return True
    if "~" not in shape:
        return False
    return shape[0] == "~" or (("=~" in shape or ":~" in shape) and re.match(_ASSIGNMENT, shape) is not None)


def braces_make_syntax(shape: str) -> bool:
    """Whether brace expansion, which works on raw text, may build an expansion that is not there as written.

    `{$,}{x@P}` is `${x@P}`, `$a{b,c}` is `$ab $ac`, and `{Z..a}` holds a backslash and a backquote.
    """
    if not has_braces(shape):
        return False
    if "$," in shape or "$}" in shape or re.search(_RANGE_ACROSS_CASES, shape):
        return True
    before_braces = shape.partition(BARE_NAME + "{")
    inside_braces = re.split(BARE_NAME + "(?=[,}])", shape, maxsplit=1)[1:]
    return bool(
        re.search(r"[{,}][\w-]", "{" + before_braces[2]) or (inside_braces and re.search(r"\}[\w{,]", inside_braces[0]))
    )
