"""Words: quotes, and the expansions that nest in them."""

from __future__ import annotations

import re
from typing import Literal

from gatepost.regexes import regex
from gatepost.shell.syntax import quotes, word_builder
from gatepost.shell.syntax.cursor import Cursor
from gatepost.shell.syntax.tree import Arithmetic, Parameter, Part, Simple, Substitution, Text, Word
from gatepost.shell.syntax.word_builder import BARE_NAME, MASKED, WordBuilder

Mode = Literal["word", "value", "pattern", "regex"]
"""An ordinary word, the value of an assignment, or the right side of `==` or `=~` in `[[ ]]`."""
Context = Literal["bare", "double", "heredoc", "inner"]
"""Unquoted, directly in double quotes, directly in a heredoc, or in arithmetic or a quoted `${…}`."""

_unquoted_run = re.compile(r"""[^ \t\n;&|()<>'"`$\\]+""").match
_quoted_run = re.compile(r'[^"`$\\]+').match
_short_name = re.compile(r"[A-Za-z_][A-Za-z0-9_]*|[-0-9@*#?$!]").match
_HEAD = regex(r"([#!](?=[A-Za-z0-9_]|[@*]\}))?([A-Za-z_][A-Za-z0-9_]*|[0-9]+|[-@*#?$!])")
_OPERATOR = regex(r":?[-=?+]|##?|%%?|/[/#%]?|\^\^?|,,?|:(?!\})|@[QEPAKakUuL](?=\})|[*@](?=\})|(?=\})")
_ARGUMENT_RUN = regex(r"""[^{}<>'"`$\\]+|[<>](?![(\\])""")
_ARITHMETIC_RUN = regex(r"""[^][(){};#'"`$\\]+|(?<=\w)#""")
_BACKQUOTED_RUN = regex(r"[^`\\]+")

_DEFAULT_OPERATORS = frozenset({"-", "=", "?", "+", ":-", ":=", ":?", ":+"})


def read_word(cursor: Cursor, mode: Mode = "word") -> Word:
    """Read the word at the cursor. Only an assignment's value may be empty."""
    text, start = cursor.text, cursor.at
    parts = WordBuilder()
    masks: list[str] = []
    if mode != "value" and text.startswith(("\\\n", "#"), start):
        raise cursor.unexpected()
    while True:
        cursor.spend()
        if run := _unquoted_run(text, cursor.at):
            parts.text(run[0], False)
            masks.append(run[0])
            cursor.at = run.end()
        char = text[cursor.at : cursor.at + 1]
        if char in " \t\n;&)":
            break
        if char in "'\"`$\\":
            masks.append(_read_quote_or_expansion(cursor, parts))
        elif char in "<>" and text.startswith("(", cursor.at + 1):
            parts.add(_read_substitution(cursor, False, "<" if char == "<" else ">"))
            masks.append(MASKED)
        elif (mode == "regex" and char in "(|") or (
            mode == "pattern" and char == "(" and run and run[0][-1] in "?*+@!"
        ):
            _read_group(cursor, parts)
            masks.append("*")
        else:
            break
    mask = "".join(masks)
    in_zsh = cursor.dialect == "zsh"
    if in_zsh and not word_builder.braces_pair(mask):
        cursor.differs("a brace that has no partner in its word can end a group", start)
    expands = in_zsh and word_builder.expands_in_zsh(mask)
    if mode == "value":
        return parts.word(cursor, start, expands or mask.startswith("~") or ":~" in mask)
    if not mask:
        raise cursor.unexpected()
    if mode == "word" and "{" in mask and word_builder.braces_make_syntax(mask):
        raise cursor.error("braces that may expand to shell syntax", start)
    return parts.word(cursor, start, expands or word_builder.word_expands(mask))


def _read_quote_or_expansion(cursor: Cursor, parts: WordBuilder) -> str:
    """Read the quote, escape or expansion at the cursor, outside quotes. Return its mask."""
    text, at = cursor.text, cursor.at
    char, following = text[at], text[at + 1 : at + 2]
    if char == "'":
        parts.text(quotes.read_single_quotes(cursor), True)
    elif char == '"':
        _read_double_quotes(cursor, parts)
    elif char == "\\":
        if not following:
            raise cursor.error("a backslash ends the command")
        cursor.at += 2
        if following == "\n":
            return ""
        parts.text(following, True)
    elif char == "$" and following == "'" and cursor.dialect != "dash":
        parts.text(quotes.read_ansi_quotes(cursor), True)
    else:
        part = read_expansion(cursor, "bare")
        parts.add(part)
        if isinstance(part, Text):
            return "$"
        if char == "$" and following.isidentifier():
            return BARE_NAME
    return MASKED


def _read_double_quotes(cursor: Cursor, parts: WordBuilder, context: Context = "double") -> None:
    text, start = cursor.text, cursor.at
    cursor.at += 1
    empty = True
    while True:
        cursor.spend()
        if run := _quoted_run(text, cursor.at):
            # Bash passes over inner quotes more than once, and not every pass sees them as quotes.
            if context == "inner" and re.search(r"['{}]|[<>]\(", run[0]):
                raise cursor.error("nested quotes that bash may read in more than one way")
            parts.text(run[0], True)
            cursor.at, empty = run.end(), False
        char = text[cursor.at : cursor.at + 1]
        if char == '"':
            break
        if not char:
            raise cursor.error("unclosed double quote", start)
        if char != "\\":
            parts.add(read_expansion(cursor, context))
            empty = False
        elif context == "inner":
            raise cursor.error("a backslash in nested quotes")
        elif escaped := quotes.read_quoted_escape(cursor, '$`"\\'):
            parts.text(escaped, True)
            empty = False
    if empty:
        parts.text("", True)
    cursor.at += 1


def _read_group(cursor: Cursor, parts: WordBuilder) -> None:
    """Read `|` or `(…)` in a pattern of `[[ ]]`. Blanks and operators are text between the parentheses."""
    text, depth = cursor.text, 0
    while True:
        cursor.spend()
        at = cursor.at
        char = text[at : at + 1]
        if not char or text.startswith(("<(", ">(", "\\\n", "$'"), at):
            raise cursor.unexpected()
        if char in "'\"`$\\":
            _read_quote_or_expansion(cursor, parts)
            if char in '"`$':
                quotes.check_paired(cursor, at)
        else:
            depth += (char == "(") - (char == ")")
            parts.text(char, False)
            cursor.at += 1
        if not depth:
            return


def read_expansion(cursor: Cursor, context: Context) -> Part:
    """Read what starts with the `$` or backquote at the cursor. A `$` that starts nothing is text."""
    text, at = cursor.text, cursor.at
    quoted = context != "bare"
    if text[at] == "`":
        return _read_backquotes(cursor, context)
    cursor.note_differences("dollar", at)
    if name := _short_name(text, at + 1):
        cursor.at = end = name.end()
        if text.startswith("\\\n", end) and not text.startswith((" ", "\t"), end + 2):
            raise cursor.error("a line continuation splits an expansion")
        if name[0] == "$" and text.startswith(("(", "{", "[", "'"), end):
            raise cursor.error("`$$` runs into what may be an expansion", at)
        return Parameter(name[0], quoted)
    following = text[at + 1 : at + 2]
    if following == "{":
        return _read_parameter(cursor, quoted)
    if following == "[":
        cursor.at += 2
        return Arithmetic(read_arithmetic(cursor, "]"), quoted)
    if following == "(":
        if not text.startswith("(", at + 2):
            return _read_substitution(cursor, quoted, "$")
        cursor.at += 3
        return Arithmetic(read_arithmetic(cursor, "))"), quoted)
    if text.startswith("\\\n", at + 1):
        raise cursor.error("a line continuation splits an expansion")
    if context == "inner":  # Inner quotes are dropped first, so `"$"(x)` runs x.
        raise cursor.error("a lone `$` inside an expansion")
    if following == '"' and not quoted:
        raise cursor.error('`$"…"` is translated by the locale')
    if not following.isascii():
        raise cursor.error("`$` before a letter that only some locales allow in a name")
    cursor.at += 1
    return Text("$", quoted)


def _read_substitution(cursor: Cursor, quoted: bool, kind: Literal["$", "<", ">"]) -> Substitution:
    """Read `$(…)`, `<(…)` or `>(…)`."""
    start, documents = cursor.at, cursor.heredoc_count
    cursor.at += 2
    if cursor.text.startswith(("(", "\\\n("), cursor.at):
        raise cursor.error("`((` that may be arithmetic or a subshell", start)
    pending, enclosed = cursor.open_heredocs, cursor.in_substitution
    cursor.open_heredocs, cursor.in_substitution = [], True
    body = cursor.read_commands(cursor)
    cursor.expect(")")
    if cursor.open_heredocs or (pending and cursor.text.find("\n", start, cursor.at) >= 0):
        raise cursor.error("a heredoc crosses the edge of a substitution", start)
    if cursor.heredoc_count > documents:
        # Bash 5.2 runs its own reprint of the body, and after a heredoc the reprint can lose separators.
        commands = getattr(body.commands[0], "commands", body.commands)
        if len(body.commands) > 1 or not all(isinstance(command, Simple) for command in commands):
            raise cursor.error("a heredoc shares a substitution with other commands", start)
    cursor.open_heredocs, cursor.in_substitution, cursor.heredoc_count = pending, enclosed, documents
    return Substitution(body, quoted, kind)


def _read_backquotes(cursor: Cursor, context: Context) -> Substitution:
    """Read a command in backquotes. Bash first takes the escapes out of its text, and then parses what is left."""
    text, start = cursor.text, cursor.at
    pieces = []
    cursor.at += 1
    while not text.startswith("`", cursor.at):
        cursor.spend()
        if run := _BACKQUOTED_RUN.match(text, cursor.at):
            pieces.append(run[0])
            cursor.at = run.end()
        elif cursor.at >= len(text):
            raise cursor.error("unclosed backquote", start)
        else:
            pieces.append(quotes.read_quoted_escape(cursor, '$`\\"' if context == "double" else "$`\\"))
    raw = text[start : cursor.at]
    cursor.at += 1
    # Brace expansion pairs double quotes without regard to backquotes, and `\"` varies with what is around it.
    if context != "bare" and '"' in raw:
        unescaped = raw.replace("\\\\", "").replace('\\"', "").count('"')
        if (unescaped and word_builder.has_braces(raw)) or unescaped % 2 or (context != "double" and '\\"' in raw):
            raise cursor.error("nested quotes that bash may read in more than one way", start)
    inner = cursor.within("".join(pieces), start + 1)
    body = inner.read_all()
    cursor.pieces = inner.pieces
    return Substitution(body, context != "bare")


def _read_parameter(cursor: Cursor, quoted: bool) -> Parameter:
    """Read `${…}`."""
    text, start = cursor.text, cursor.at
    head = _HEAD.match(text, start + 2)
    if not head:
        raise cursor.error("an unsupported form of `${…}`")
    cursor.spend(2)
    cursor.enter_nesting()
    cursor.at = head.end()
    prefix: Literal["", "#", "!"] = "#" if head[1] == "#" else "!" if head[1] else ""
    name, subscript, argument = head[2], None, None
    if name.isidentifier() and text.startswith("[", cursor.at):
        subscript = read_subscript(cursor)
    found = _OPERATOR.match(text, cursor.at)
    operator = found[0] if found else ""
    lists_names = prefix == "!" and name.isidentifier() and subscript is None
    if (
        not found
        or (operator and (prefix == "#" or name in "#!$?-") and not (name in "!$?" and operator[0] == ":"))
        or (operator in ("*", "@") and not lists_names)
    ):
        raise cursor.error("an unsupported form of `${…}`", start)
    cursor.at = found.end()
    if operator == ":":
        argument = read_arithmetic(cursor, "}")
    elif operator[:1] not in "@*":
        argument = _read_parameter_argument(cursor, quoted, operator in _DEFAULT_OPERATORS)
    else:
        cursor.at += 1
    cursor.depth -= 1
    cursor.note_differences("braced", start, cursor.at)
    return Parameter(name, quoted, prefix, subscript, operator, argument)


def _read_parameter_argument(cursor: Cursor, quoted: bool, default: bool) -> Word:
    """Read what follows the operator in `${…}`, and the `}`. Double quotes around the whole do not quote a pattern."""
    text, start = cursor.text, cursor.at
    parts = WordBuilder()
    masks = []
    while (char := text[cursor.at : cursor.at + 1]) != "}":
        cursor.spend()
        if run := _ARGUMENT_RUN.match(text, cursor.at):
            if not (quoted and default):
                cursor.note_differences("operand", cursor.at, run.end())
            parts.text(run[0], quoted and default)
            masks.append(run[0])
            cursor.at = run.end()
        elif not char:
            raise cursor.error("missing `}`", start)
        elif char in "<>{":
            raise cursor.error(f"`{char}` inside `${{…}}` that bash may read in more than one way")
        elif text.startswith("$'", cursor.at) and (quoted or cursor.in_substitution):
            # With double quotes anywhere around it, bash decodes this and then expands the result.
            if default or not text.startswith(("$'\\n'", "$'\\t'", "$'\\r'"), cursor.at):
                raise cursor.error("`$'…'` that does not protect what is in it")
            parts.text(quotes.read_ansi_quotes(cursor), True)
        elif quoted:
            _read_in_quoted_argument(cursor, parts, default, cursor.at == start)
        else:
            masks.append(_read_quote_or_expansion(cursor, parts))
    word = parts.word(cursor, start, not (quoted and default) and word_builder.word_expands("".join(masks)))
    cursor.at += 1
    return word


def _read_in_quoted_argument(cursor: Cursor, parts: WordBuilder, default: bool, first: bool) -> None:
    """Read a quote, escape or expansion in the argument of a quoted `${…}`."""
    text, at = cursor.text, cursor.at
    char = text[at]
    if char == "\\":
        if default and text.startswith(("\\}", "\\'"), at):
            raise cursor.error("an escape that depends on the version of bash")
        if escaped := quotes.read_quoted_escape(cursor, '$`"\\' if default else text[at + 1 : at + 2]):
            parts.text(escaped, True)
    elif char == '"':
        _read_double_quotes(cursor, parts, "inner")
        if default and not (first and text.startswith("}", cursor.at)):  # `"${x:-"$a"b}"` expands `$ab`.
            raise cursor.error("nested quotes that bash may read in more than one way", at)
    elif char == "'":
        value = quotes.read_unreliable_quotes(cursor)
        parts.text(f"'{value}'" if default else value, True)
    else:
        parts.add(read_expansion(cursor, "inner"))


def read_subscript(cursor: Cursor) -> Word:
    """Read the `[…]` at the cursor."""
    cursor.at += 1
    subscript = read_arithmetic(cursor, "]")
    if not subscript.parts:
        raise cursor.error("an empty subscript")
    return subscript


def read_arithmetic(cursor: Cursor, closer: Literal["))", "]", "}", ";"]) -> Word:
    """Read an expression and its closer. Bash expands it as if in double quotes, so all its parts are quoted."""
    text, start = cursor.text, cursor.at
    parts = WordBuilder()
    awaited: list[str] = []
    cursor.enter_nesting()
    while awaited or not text.startswith(closer, cursor.at):
        cursor.spend()
        at = cursor.at
        char = text[at : at + 1]
        if run := _ARITHMETIC_RUN.match(text, at):
            parts.text(run[0], True)
            cursor.at = run.end()
        elif not char:
            raise cursor.error(f"missing `{closer}`", start)
        elif char in "([" or awaited[-1:] == [char]:
            if char in "([":
                awaited.append(")" if char == "(" else "]")
            else:
                awaited.pop()
            parts.text(char, True)
            cursor.at += 1
        elif char == "'" and closer == "]":
            parts.text(f"'{quotes.read_unreliable_quotes(cursor)}'", True)
        elif char in '"$`':
            if char == '"':
                _read_double_quotes(cursor, parts, "inner")
            else:
                parts.add(read_expansion(cursor, "inner"))
            quotes.check_paired(cursor, at)
        else:
            raise cursor.error("`((` that may be a subshell" if char == ")" else "unsupported text in arithmetic")
    cursor.depth -= 1
    word = parts.word(cursor, start)
    cursor.at += len(closer)
    return word
