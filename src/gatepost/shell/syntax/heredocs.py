"""Heredocs: the delimiter, where the body ends, and what in it expands."""

from __future__ import annotations

import re

from msgspec.structs import force_setattr

from gatepost.regexes import regex
from gatepost.shell.syntax.cursor import Cursor, ends_word
from gatepost.shell.syntax.quotes import read_quoted_escape
from gatepost.shell.syntax.tree import Redirect, Text, Word
from gatepost.shell.syntax.word_builder import WordBuilder
from gatepost.shell.syntax.words import read_expansion

_delimiter_piece = re.compile(r"""([^ \t\n;&|()<>'"`$\\]+)|'([^'\n]*)'|"([^"`$\\\n]*)"|\\(.)""").match
_BODY_RUN = regex(r"[^`$\\]+")
_LEADING_TABS = regex(r"(?m)^\t+")
_PAIRING = r"""(?s)\\.|'[^']*'|"[^"\\$`]*"|`[^`\\]*`|\$'|['"`()]"""
_COMMENT = r"|(?<![^ \t\n])#[^\n]*"

_BODY_TO_COME = Word((), 0, 0)


def open_heredoc(cursor: Cursor, start: int, fd: int | None, strip_tabs: bool) -> Redirect:
    """Read the delimiter at the cursor. The redirect gets its body when the line ends."""
    delimiter, quoted = _read_delimiter(cursor)
    redirect = Redirect("<<", _BODY_TO_COME, cursor.base + start, cursor.base + cursor.at, fd)
    cursor.heredoc_count += 1
    cursor.open_heredocs.append(
        lambda: force_setattr(redirect, "target", _read_body(cursor, delimiter, quoted, strip_tabs))
    )
    return redirect


def _read_delimiter(cursor: Cursor) -> tuple[str, bool]:
    """The delimiter, and whether any of it is quoted, in which case nothing in the body expands."""
    text, start = cursor.text, cursor.at
    pieces, quoted = [], False
    while piece := _delimiter_piece(text, cursor.at):
        cursor.spend(2)
        pieces.append(piece[piece.lastindex or 0])
        quoted = quoted or piece.lastindex != 1
        cursor.at = piece.end()
    delimiter = "".join(pieces)
    # `<<2>x` and `<<{a}>x` start another redirect, and have no delimiter.
    redirects = not quoted and text.startswith(("<", ">"), cursor.at) and (delimiter.isdigit() or "{" in delimiter)
    if not delimiter or delimiter[0] == "\t" or redirects or not ends_word(text, cursor.at):
        raise cursor.error("an unsupported heredoc delimiter", start)
    if cursor.in_substitution and not delimiter.replace("-", "").replace("_", "").isalnum():
        raise cursor.error("an unsupported heredoc delimiter inside a substitution", start)
    return delimiter, quoted


def _read_body(cursor: Cursor, delimiter: str, quoted: bool, strip_tabs: bool) -> Word:
    """Read a heredoc's body, which starts at the cursor, and move past its delimiter."""
    text, start = cursor.text, cursor.at
    end, cursor.at = _find_end(cursor, text, start, delimiter, strip_tabs)
    body = text[start:end]
    if body and body[-1] != "\n":
        body += "\n"
    if cursor.in_substitution:
        _check_in_substitution(cursor, body, quoted, start)
    if not quoted and "\\\n" in body:
        _check_continuations(cursor, body, delimiter, strip_tabs)
    if quoted or not ("$" in body or "`" in body or "\\" in body):
        value = _without_tabs(cursor, body) if strip_tabs else body
        return Word((Text(value, True),), cursor.base + start, cursor.base + end, value)
    inner = cursor.within(body, start)
    word = _read_unquoted_body(inner, strip_tabs)
    cursor.pieces = inner.pieces
    return Word(word.parts, word.start, cursor.base + end, word.literal)


def _find_end(cursor: Cursor, text: str, at: int, delimiter: str, strip_tabs: bool) -> tuple[int, int]:
    """Where the delimiter's line starts, and where the next line does. With no delimiter, both are the end."""
    while (found := text.find(delimiter, at)) >= 0:
        cursor.spend()
        start = max(text.rfind("\n", at, found) + 1, at)
        end = text.find("\n", found)
        if end < 0:
            end = len(text)
        line = text[start:end].lstrip("\t") if strip_tabs else text[start:end]
        at = min(end + 1, len(text))
        if line == delimiter:
            return start, at
        # Inside a substitution, bash also ends the body at `EOF)`, and some versions at `EOF anything)`.
        if cursor.in_substitution and line.lstrip(" \t").startswith(delimiter) and (")" in line or "\\" in line):
            raise cursor.error("a heredoc delimiter shares its line with `)`")
    return len(text), len(text)


def _check_continuations(cursor: Cursor, body: str, delimiter: str, strip_tabs: bool) -> None:
    """Refuse a body that reads differently once continued lines are joined, which bash does first."""
    joined = body.replace("\\\\", "\0").replace("\\\n", "\1")
    moves_end = joined.endswith("\1") or (strip_tabs and "\1\t" in joined)
    joined = joined.replace("\1", "").replace("\0", "\\\\")
    if moves_end or _find_end(cursor, joined, 0, delimiter, strip_tabs)[0] < len(joined):
        raise cursor.error("a line continuation at the edge of a heredoc")


def _check_in_substitution(cursor: Cursor, body: str, quoted: bool, start: int) -> None:
    """Refuse a body that could mislead older bash, which looks for the end of `$( )` without regard to heredocs."""
    if quoted and "\\\n" in body:
        raise cursor.error("a line continuation in a quoted heredoc inside a substitution", start)
    cursor.spend(len(body) // 100 + (len(cursor.text) - cursor.at) // 1000)
    # Some passes of bash 3.2 skip comments, and some do not.
    patterns = (_PAIRING, _PAIRING + _COMMENT) if "#" in body else (_PAIRING,)
    if any(_hides_end_of_substitution(cursor, body, pattern) for pattern in patterns):
        raise cursor.error("a heredoc inside a substitution holds unpaired quotes or parentheses", start)


def _hides_end_of_substitution(cursor: Cursor, body: str, pattern: str) -> bool:
    """Whether the body makes bash 3.2 take another `)` for the end. If it finds none, it runs nothing."""
    depth = 0
    for count, found in enumerate(re.finditer(pattern, body)):
        if not count % 8:
            cursor.spend()
        token = found[0]
        depth += (token == "(") - (token == ")")
        if token == "'":
            return cursor.text.find("'", cursor.at) >= 0
        if depth < 0 or token in ('"', "`", "$'"):
            return True
    return depth > 0 and cursor.text.count(")", cursor.at) > depth


def _without_tabs(cursor: Cursor, lines: str) -> str:
    cursor.spend(lines.count("\n\t") // 10)
    return _LEADING_TABS.sub("", lines)


def _read_unquoted_body(cursor: Cursor, strip_tabs: bool) -> Word:
    text = cursor.text
    parts = WordBuilder()
    while (at := cursor.at) < len(text):
        cursor.spend()
        if run := _BODY_RUN.match(text, at):
            value = run[0]
            if strip_tabs:  # Only the first run starts a line, so a dot protects the tabs that start any other.
                value = _without_tabs(cursor, "." + value)[1:] if at else _without_tabs(cursor, value)
            parts.text(value, True)
            cursor.at = run.end()
        elif text[at] == "\\":
            parts.text(read_quoted_escape(cursor, "$`\\"), True)
        else:
            parts.add(read_expansion(cursor, "heredoc"))
            raw = text[at : cursor.at]
            # Bash edits these lines before it reads the expansion, and knows `$'…'` in only some of it.
            if "\\\n" in raw or (strip_tabs and "\n\t" in raw) or (raw.startswith("${") and "$'" in raw):
                raise cursor.error("an expansion too involved for a heredoc", at)
    return parts.word(cursor, 0)
