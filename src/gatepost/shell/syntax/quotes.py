"""Single quotes, `$'…'` and backslashes: the quoting in which nothing can nest."""

from __future__ import annotations

import re

from gatepost.regexes import regex
from gatepost.shell.syntax.cursor import Cursor

_ESCAPES = dict(zip("abeEfnrtv\\'\"?", b"\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))

_ANSI_PIECE = regex(r"(?s)([^'\\]+)|\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|c([a-zA-Z])|(.))")
_QUOTES = regex(r"""(?s)\\.|'[^']*'|"[^"]*\"""")


def read_single_quotes(cursor: Cursor) -> str:
    start = cursor.at
    end = cursor.text.find("'", start + 1)
    if end < 0:
        raise cursor.error("unclosed single quote")
    cursor.at = end + 1
    return cursor.text[start + 1 : end]


def read_unreliable_quotes(cursor: Cursor) -> str:
    """Read single quotes where bash may not honour them, so they must have nothing to protect."""
    start = cursor.at
    value = read_single_quotes(cursor)
    if re.search(r'[][$`"\\{}()]', value):
        raise cursor.error("single quotes that do not protect what is in them", start)
    return value


def read_quoted_escape(cursor: Cursor, escapable: str) -> str:
    """Read a backslash that escapes only some characters, and the character after it."""
    pair = cursor.text[cursor.at : cursor.at + 2]
    cursor.at += len(pair)
    return "" if pair == "\\\n" else pair[-1] if pair[-1] in escapable else pair


def read_ansi_quotes(cursor: Cursor) -> str:
    """Decode the `$'…'` at the cursor."""
    text, start = cursor.text, cursor.at
    value = bytearray()
    cursor.at += 2
    while piece := _ANSI_PIECE.match(text, cursor.at):
        cursor.spend()
        value += piece[1].encode() if piece[1] else _decode_escape(cursor, piece)
        cursor.at = piece.end()
    if not text.startswith("'", cursor.at):
        raise cursor.error("unclosed single quote", start)
    cursor.at += 1
    try:
        return value.decode()
    except UnicodeDecodeError:
        raise cursor.error("escapes spell bytes that are not text", start) from None


def _decode_escape(cursor: Cursor, piece: re.Match[str]) -> bytes:
    cursor.note_differences("escape", cursor.at)
    _, octal, hexadecimal, control, other = piece.groups()
    if other in _ESCAPES:
        return bytes([_ESCAPES[other]])
    if other:
        # `\u` depends on the locale and is plain text before bash 4.2; `\x{…}` and the rest of `\c` vary too.
        if other in "uUxc\n":
            raise cursor.error("an escape that depends on the version of bash or the locale")
        return piece[0].encode()
    code = int(octal, 8) if octal else int(hexadecimal, 16) if hexadecimal else ord(control) & 0x1F
    if code in (0, 1, 0x7F) or code > 0xFF:
        raise cursor.error("an escape for a byte that bash does not keep as it is")
    return bytes([code])


def check_paired(cursor: Cursor, start: int) -> None:
    """Refuse an expansion that could mislead bash where it finds the end of the whole by counting brackets."""
    raw = cursor.text[start : cursor.at]
    cursor.spend(len(raw) // 8)
    if "(" in raw and re.search(r"\bcase\b|(?<!<)<<(?!<)|\\\n|\$'", raw):
        raise cursor.error("a substitution too involved for its place", start)
    for view in (raw, _QUOTES.sub("", raw)):
        awaited: list[str] = []
        for char in re.findall(r"[][()]", view):
            if char in "([":
                awaited.append(")" if char == "(" else "]")
            elif not awaited or awaited.pop() != char:
                raise cursor.error("unpaired brackets inside an expansion", start)
        if awaited:
            raise cursor.error("unpaired brackets inside an expansion", start)
