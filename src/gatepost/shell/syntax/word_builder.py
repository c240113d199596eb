"""Putting a word together from its parts, and telling whether expansion can change it."""

from __future__ import annotations

import re
from itertools import accumulate

from gatepost.regexes import regex
from gatepost.shell.syntax.cursor import Cursor
from gatepost.shell.syntax.tree import Part, Text, Word

# A word's mask is its unquoted text, with one of these in place of each quote or expansion. No command can hold them.
MASKED = "\0"
BARE_NAME = "\1"
"""An unquoted `$name` without braces."""

_ASSIGNMENT = regex(r"[A-Za-z_][A-Za-z0-9_]*+(?:\+?=|\[)")
_EXPANDS_IN_ZSH = regex(r"(?:^|[:=\0])[=~]|\{")
_RANGE_ACROSS_CASES = regex(r"\{(?:[A-Z]\.\.[a-z]|[a-z]\.\.[A-Z])")


class WordBuilder:
    """Collects a word's parts, joining neighbouring text that is quoted alike."""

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
        """The word from `start` to the cursor. `expands` says that a glob, brace or tilde may change its text."""
        self._flush()
        parts = self._parts
        values = [part.value for part in parts if isinstance(part, Text)]
        literal = None if expands or len(values) < len(parts) else "".join(values)
        return Word(tuple(parts), cursor.base + start, cursor.base + cursor.at, literal)


def has_braces(mask: str) -> bool:
    """Whether brace expansion may apply. Bash pairs braces loosely: `{a}b,c}` is two words."""
    first = mask.find("{")
    if first < 0:
        return False
    inside = mask[first : mask.rfind("}") + 1]
    return "," in inside or ".." in inside


def word_expands(mask: str) -> bool:
    """Whether glob, brace or tilde expansion may change a word."""
    if "*" in mask or "?" in mask or 0 <= mask.find("[") < mask.rfind("]") or has_braces(mask):
        return True
    if "~" not in mask:
        return False
    return mask[0] == "~" or (("=~" in mask or ":~" in mask) and _ASSIGNMENT.match(mask) is not None)


def expands_in_zsh(mask: str) -> bool:
    """Whether zsh may expand what bash leaves alone: `=ls`, `""~` or `{"1..3"}`."""
    return _EXPANDS_IN_ZSH.search(mask) is not None


def braces_pair(mask: str) -> bool:
    depths = list(accumulate(1 if brace == "{" else -1 for brace in re.findall("[{}]", mask)))
    return not depths or min(depths) == depths[-1] == 0


def braces_make_syntax(mask: str) -> bool:
    """Whether brace expansion, which works on raw text, may build an expansion that is not there as written.

    `{$,}{x@P}` is `${x@P}`, `$a{b,c}` is `$ab $ac`, and `{Z..a}` holds a backslash and a backquote.
    """
    if not has_braces(mask):
        return False
    if "$," in mask or "$}" in mask or _RANGE_ACROSS_CASES.search(mask):
        return True
    before_braces = mask.partition(BARE_NAME + "{")
    inside_braces = re.split(BARE_NAME + "(?=[,}])", mask, maxsplit=1)[1:]
    return bool(
        re.search(r"[{,}][\w-]", "{" + before_braces[2]) or (inside_braces and re.search(r"\}[\w{,]", inside_braces[0]))
    )
