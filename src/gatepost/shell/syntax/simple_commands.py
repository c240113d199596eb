"""Simple commands: assignments, words and redirects."""

from __future__ import annotations

import re

from gatepost.shell.syntax import DECLARATIONS, RESERVED
from gatepost.shell.syntax.cursor import MAX_PIECES, Cursor, ends_word
from gatepost.shell.syntax.heredocs import open_heredoc
from gatepost.shell.syntax.tree import Arithmetic, Assignment, Redirect, Simple, Text, Word
from gatepost.shell.syntax.words import read_subscript, read_word

# Most words are one piece of text in which nothing can expand. A tilde or `=` needs a closer look, as does `2>`.
_literal_word = re.compile(
    r"""[ \t]*+(?:([^ \t\n;&|()<>'"`$\\*?\[{~#]++)|'([^']*+)'|"([^"`$\\]*+)")(?![^ \t\n;&|)])"""
).match
_redirect = re.compile(r"([0-9]*+)(<<[<-]?|<[>&]|>[>|&]|[<>](?!\())|&>>?").match
_assignment = re.compile(r"([A-Za-z_][A-Za-z0-9_]*+)(\+?=|\[)").match

_PLAIN_FILE = r"[\w./+,:@%=-]+"


def read_simple(cursor: Cursor) -> Simple:
    """Read assignments, words and redirects, up to the operator or newline that ends the command."""
    text, base, start = cursor.text, cursor.base, cursor.at
    assignments: list[Assignment] = []
    words: list[Word] = []
    redirects: list[Redirect] = []
    arrays: list[Assignment] = []
    end = start
    while True:
        # Before the command's name, a word may be an assignment.
        if cursor.dialect == "bash" and (words or (end == start and not _assignment(text, start))):
            _read_literal_words(cursor, words)
            end = cursor.at
        char = cursor.peek()
        if char in "\n;|()" or (char == "&" and not text.startswith(">", cursor.at + 1)):
            break
        if char in "<>&0123456789" and (redirect := read_redirect(cursor)):
            redirects.append(redirect)
        elif not words and (head := _assignment(text, cursor.at)):
            assignments.append(_read_assignment(cursor, head, bool(redirects)))
        elif words and (head := _declared_array(cursor, words[0])):
            arrays.append(_read_assignment(cursor, head, bool(redirects)))
        else:
            words.append(read_argument(cursor))
            if len(words) == 1:
                _check_command_name(cursor, words[0])
        end = cursor.at
    if end == start:
        raise cursor.unexpected()
    # Bash reprints `>x ! y` as `! y >x` inside a substitution, and then reads it again.
    if words and words[0].literal in RESERVED and (redirects or assignments):
        name = words[0]
        if name.start > base + start and not (assignments and name.literal == "time"):
            raise cursor.error("a reserved word after a redirect or assignment", name.start - base)
    return Simple(tuple(assignments), tuple(words), tuple(redirects), base + start, base + end, tuple(arrays))


def _read_literal_words(cursor: Cursor, words: list[Word]) -> None:
    """Read as many literal words as come next. This only saves time, as `read_word` would give the same."""
    text, base, at, pieces = cursor.text, cursor.base, cursor.at, cursor.pieces
    while pieces <= MAX_PIECES and (found := _literal_word(text, at)):
        pieces += 1
        at = found.end()
        kind = found.lastindex or 0
        value = found[kind]
        quoted = kind > 1
        words.append(Word((Text(value, quoted),), base + at - len(value) - 2 * quoted, base + at, value))
    cursor.at, cursor.pieces = at, pieces
    cursor.spend()


def read_argument(cursor: Cursor) -> Word:
    """Read a word, in a place where `2>` or `{fd}>` would not be one."""
    text, start = cursor.text, cursor.at
    word = read_word(cursor)
    if text.startswith(("<", ">"), cursor.at):
        spelling = text[start : cursor.at].replace("\\\n", "")
        if spelling.isdigit() or (spelling[0] == "{" and spelling[-1] == "}" and len(spelling) > 2):
            raise cursor.error("an unsupported file descriptor", start)
    return word


def _check_command_name(cursor: Cursor, name: Word) -> None:
    start = name.start - cursor.base
    raw = cursor.text[start : cursor.at]
    cursor.note_differences("command", start, cursor.at)
    if "\\\n" in raw:
        spelling = raw.replace("\\\n", "")
        if spelling in RESERVED or _assignment(spelling):
            raise cursor.error("a line continuation splits a reserved word or an assignment", start)


def _declared_array(cursor: Cursor, name: Word) -> re.Match[str] | None:
    """The `name=` of a `name=(items)` at the cursor, if the command is one that takes such an argument."""
    if name.literal in DECLARATIONS and name.end - name.start == len(name.literal):
        head = _assignment(cursor.text, cursor.at)
        if head and head[2] != "[" and cursor.text.startswith("(", head.end()):
            return head
    return None


def _read_assignment(cursor: Cursor, head: re.Match[str], after_redirect: bool) -> Assignment:
    text, start = cursor.text, cursor.at
    cursor.spend()
    cursor.at = head.end()
    append, subscript = head[2] == "+=", None
    is_array = head[2] != "[" and text.startswith("(", cursor.at)
    if after_redirect and (is_array or head[2] == "["):
        raise cursor.error("an array assignment after a redirect", start)
    if head[2] != "=" and cursor.dialect == "dash":
        cursor.differs("`x+=…` and `x[…]=…` are the names of commands", start)
    if head[2] == "[":
        cursor.at -= 1
        subscript, append = _read_key(cursor)
    value = _read_array_items(cursor) if is_array else read_word(cursor, "value")
    return Assignment(head[1], value, cursor.base + start, cursor.base + cursor.at, append, subscript)


def _read_key(cursor: Cursor) -> tuple[Word, bool]:
    """Read `[subscript]=` or `[subscript]+=`, and say whether it appends."""
    start = cursor.at
    subscript = read_subscript(cursor)
    if not cursor.text.startswith(("=", "+="), cursor.at):
        raise cursor.error("a subscript without an assignment", start)
    append = cursor.text[cursor.at] == "+"
    cursor.at += 1 + append
    return subscript, append


def _read_array_items(cursor: Cursor) -> tuple[Word, ...]:
    start = cursor.at
    cursor.at += 1
    items = []
    while (char := cursor.skip_inner_lines()) != ")":
        items.append(_read_keyed_item(cursor) if char == "[" else read_argument(cursor))
    cursor.at += 1
    if not ends_word(cursor.text, cursor.at):
        raise cursor.error("text runs on after an array", start)
    # Bash 5.2 reads these by the rules of the double quotes that may be around the substitution.
    if cursor.in_substitution and cursor.text.find("\\", start, cursor.at) >= 0:
        raise cursor.error("a backslash in an array inside a substitution", start)
    return tuple(items)


def _read_keyed_item(cursor: Cursor) -> Word:
    """`[key]=value` in an array. Bash evaluates the key, so it is kept as arithmetic."""
    start = cursor.at
    key, append = _read_key(cursor)
    # The key is expanded twice, and the first pass knows process substitution.
    if any(not isinstance(part, Text) or "(" in part.value for part in key.parts):
        raise cursor.error("an array key that is expanded twice", start)
    # Unlike an assignment's value, this one has braces expanded.
    value = read_word(cursor, "value" if ends_word(cursor.text, cursor.at) else "word")
    parts = (Text("[", True), Arithmetic(key, True), Text("]+=" if append else "]=", True), *value.parts)
    return Word(parts, cursor.base + start, value.end)


def read_redirect(cursor: Cursor) -> Redirect | None:
    """Read the redirect at the cursor, if there is one."""
    text, start = cursor.text, cursor.at
    found = _redirect(text, start)
    if not found:
        return None
    digits, operator = found[1], found[2] or found[0]
    if digits and len(digits) > 4:
        raise cursor.error("an unsupported file descriptor")
    cursor.note_differences("redirect", start)
    fd = int(digits) if digits else None
    cursor.spend(2)
    cursor.at = found.end()
    cursor.peek()
    if operator in ("<<", "<<-"):
        return open_heredoc(cursor, start, fd, operator == "<<-")
    target = _read_descriptor_target(cursor) if operator in ("<&", ">&") else read_argument(cursor)
    return Redirect(operator, target, cursor.base + start, cursor.base + cursor.at, fd)


def _read_descriptor_target(cursor: Cursor) -> Word:
    """Read the word after `>&` or `<&`."""
    start = cursor.at
    target = read_argument(cursor)
    raw = cursor.text[start : cursor.at]
    if raw.isdigit():
        return target
    # A `-` is a token by itself here, so `>&-x` runs x. And a file name is expanded twice, so `>&'$(x)'` does too.
    if (raw[0] == "-" and raw != "-") or not re.fullmatch(_PLAIN_FILE, target.literal or ""):
        raise cursor.error("a target of `>&` or `<&` that is not plain text", start)
    return target
