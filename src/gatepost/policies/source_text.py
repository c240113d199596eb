"""A policy file's text, for messages: the line that something stands on, and why the text does not parse.

Neither format's parser keeps lines. No message quotes a line, as a project's file may be a link to a secret.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from gatepost.errors import PolicyError

_TOKEN = re.compile(r'''#[^\n]*|(""".*?"""|\'\'\'.*?\'\'\'|"(?:[^"\\]|\\.)*"|'[^']*')|(\])''', re.DOTALL)
_POSITION = re.compile(r" \(at line (\d+), column (\d+)\)| \(at end of document\)|: line (\d+) column (\d+) .*")
# By the start of the parser's own words.
_FIXES = {
    ("invalid value",): "put text in quotes, and write `true` and `false` in lower case",
    ("cannot overwrite", "cannot declare"): "a key or a table stands twice; join the two",
    ("unclosed array", "expecting ','"): "put a comma between items, and a bracket after the last",
    ("invalid hex", "unescaped", "invalid \\"): "write each backslash twice",
    ("expected '='", "invalid statement"): "write each setting as `key = value`, and start a comment with `#`",
    ("expecting value", "expecting property", "illegal trailing"): (
        "JSON has text in double quotes, no comments, and no comma after a last item"
    ),
}


class Source:
    def __init__(self, path: str, text: str | None = None) -> None:
        self._path = path
        self._text = Path(path).read_text("utf-8-sig") if text is None else text
        self._items: dict[str, list[tuple[int, int]]] = {}

    def where(self, place: str, problem: str = "") -> str:
        """`path:line` for a place such as `allow[2]` or `mode`, or for what `problem` quotes from there on."""
        key, index = re.match(r"([\w$-]*)(?:\[(\d+)\])?", place).groups()  # type: ignore[union-attr]
        if key not in self._items:
            self._items[key] = list(self._with_lines(self._starts_of_items(key)))
        if index and int(index) < len(self._items[key]):
            start, line = self._items[key][int(index)]
        else:
            named = re.search(rf"""(?m)^[ \t{{\[]*["']?{re.escape(key)}["']?\s*[=:.\]]""", self._text) if key else None
            start, line = next(self._with_lines([named.start()])) if named else (0, 0)
        quoted = re.search(r"`([^`]+)`", problem)
        if quoted and (at := self._text.find(quoted[1], start)) >= 0:
            line = next(self._with_lines([at]))[1]
        return f"{self._path}:{line}" if line else self._path

    def _with_lines(self, starts: Iterable[int]) -> Iterator[tuple[int, int]]:
        line, counted = 1, 0
        for start in starts:
            line, counted = line + self._text.count("\n", counted, start), start
            yield start, line

    def _starts_of_items(self, key: str) -> Iterator[int]:
        if key not in ("allow", "ask", "deny"):
            yield from (found.start() for found in re.finditer(rf"(?m)^[ \t]*\[\[ *{re.escape(key)} *\]\]", self._text))
        elif opening := re.search(rf"""(?m)^[ \t]*(?:\{{[ \t]*)?["']?{key}["']?\s*[=:]\s*\[""", self._text):
            for token in _TOKEN.finditer(self._text, opening.end()):
                if token[2]:
                    return
                if token[1]:
                    yield token.start()

    def syntax_error(self, kind: str, error: ValueError) -> PolicyError:
        """The JSON or TOML parser's `error`, with its line and its likely cause."""
        said = str(error)
        position = _POSITION.search(said)
        said = f"{said[:1].lower()}{said[1 : position.start() if position else None]}"
        fix = next((fix for starts, fix in _FIXES.items() if said.startswith(starts)), "")
        place = self._path
        if numbers := [int(number) for number in (position.groups() if position else ()) if number]:
            line, column = numbers
            place, said = f"{place}:{line}", f"{said.removesuffix(' at')} at column {column}"
            char = self._text.split("\n")[line - 1][column - 1 : column]
            if char == "\r":
                fix = "save it with LF or CRLF line endings"
            elif not char.isascii():
                fix = f"retype the {unicodedata.name(char, 'character').lower()} there in plain ASCII"
        if kind == "TOML" and self._text.lstrip().startswith("{"):
            fix = "give a JSON file the ending `.json`"
        return PolicyError(f"not valid {kind}: {said}", place=place, help=fix)
