"""Splits an awk program into tokens, and stops where gawk, mawk, BusyBox and BSD awk might split it differently."""

from __future__ import annotations

import re

from gatepost.shell.catalogue.scripts import Unreadable

NOT_UNDERSTOOD = "the awk program is not understood"
DISPUTED = "the awk program is read differently by different awks"

REGEX = "/…/"
"""Stands for any regular expression literal. Every other token is its own text."""

_TOKEN = r"""(?x)
    (?P<skip> [ \t]+ | \\\n | \#[^\n\r]* )
  | "(?: [^"\\\n] | \\. )*"
  | (?P<number> (?: [0-9]+ \.? [0-9]* | \.[0-9]+ ) (?: [eE][-+]?[0-9]+ )? )
  | [A-Za-z_][A-Za-z0-9_]*
  | \+\+ | -- | && | \|\| | \|& | >> | !~ | \*\*=? | [-+*%^<>=!]=? | [][(){}$,;?:~|/@\n]
"""
_REGEX_PIECE = r"\\.|[^[\\/\n]|\[\^?\]?(?:\\.|\[:[a-z]+:\]|\[(?![:.=])|[^][\\\n])*(\]?)"

_CONDITIONS = frozenset({"if", "while", "for", "switch"})
_BEFORE_A_VALUE = frozenset({"print", "printf", "return", "exit", "else", "do"})
# After these, one awk takes a slash for a division and another for the start of a regular expression.
_BEFORE_EITHER = _CONDITIONS | {
    *("$", "++", "--", REGEX, "getline", "length", "case", "default", "in", "delete", "func", "function"),
    *("next", "nextfile", "break", "continue", "BEGIN", "END", "BEGINFILE", "ENDFILE"),
}


def is_name(token: str) -> bool:
    return token.isidentifier()


def ends_value(token: str) -> bool:
    return token in (")", "]", "++", "--", REGEX) or token[0] in '"._' or token[0].isalnum()


def tokens(program: str) -> list[str]:
    """The tokens, between two `;`. A newline that can end a statement is a `;` too."""
    next_token = re.compile(_TOKEN).match
    found = [";"]
    before_parentheses: list[str] = []
    closed = ""  # What stood before the parentheses that closed last.
    at = 0
    while at < len(program):
        match = next_token(program, at)
        if not match or "\0" in match[0]:
            raise Unreadable(NOT_UNDERSTOOD)
        token, at, last = match[0], match.end(), found[-1]
        # Awks differ on where the number ends in `0x1f`, `1else` and `1print`. Nor is a word split over lines trusted.
        if program[at : at + 1].isalpha() and (
            match["number"] or (token == "\\\n" and program[at - 3 : at - 2].isalpha())
        ):
            raise Unreadable(DISPUTED)
        if match["skip"] or (token == "\n" and not ends_value(last)):
            continue
        if token == "\n":
            if before_parentheses:
                raise Unreadable(NOT_UNDERSTOOD)
            token = ";"
        elif token == "(":
            before_parentheses.append(last)
        elif token == ")":
            if not before_parentheses:
                raise Unreadable(NOT_UNDERSTOOD)
            closed = before_parentheses.pop()
        elif token == "/":
            token, at = _slash(program, at, last, after_condition=last == ")" and closed in _CONDITIONS)
        found.append(token)
    return [*found, ";"]


def _slash(program: str, at: int, last: str, *, after_condition: bool) -> tuple[str, int]:
    """The token that the slash before `at` starts, and its end."""
    if last in _BEFORE_A_VALUE or not (ends_value(last) or last in _BEFORE_EITHER):
        return REGEX, _regex_end(program, at)
    assigns = program.startswith("=", at)
    # With no second slash on the line, it cannot be a regular expression for any awk.
    if (assigns or after_condition or last in _BEFORE_EITHER) and re.compile(r"(?:[^/\n]|(?<=\\)\n)*/").match(
        program, at
    ):
        raise Unreadable(DISPUTED)
    return ("/=", at + 1) if assigns else ("/", at)


def _regex_end(program: str, start: int) -> int:
    next_piece = re.compile(_REGEX_PIECE).match
    at = start
    slash_in_bracket = stray_close = False
    while piece := next_piece(program, at):
        at = piece.end()
        if piece[0][0] == "[":
            if not piece[1] or stray_close:  # A stray `]` upsets gawk's count of brackets.
                raise Unreadable(DISPUTED)
            slash_in_bracket |= "/" in piece[0].replace("\\\\", "").replace("\\/", "")
        stray_close |= piece[0] == "]"
    if not program.startswith("/", at):
        raise Unreadable(NOT_UNDERSTOOD)
    # Some awks end the expression at a slash in brackets. They then refuse the open bracket, unless an escape hides it.
    if slash_in_bracket and re.search(r"\\[^./]", program[start:at]):
        raise Unreadable(DISPUTED)
    return at + 1
