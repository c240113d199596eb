"""awk: the files that it is given, and what its program reads, writes and runs.

A file or command counts as named only if it is one string literal. Where gawk, mawk, BusyBox and BSD awk might split
the program into tokens differently, the scan stops with a doubt.
"""

from __future__ import annotations

import re

from gatepost.actions import Dynamic
from gatepost.regexes import regex
from gatepost.shell.catalogue.readers.scripts import NO_EFFECTS, Scanner, ScriptEffects, Unreadable, follow_script
from gatepost.shell.catalogue.reading import Reading, certain_start, environment_secrets, may_be_several
from gatepost.text import brief

_NOT_UNDERSTOOD = "the awk program is not understood"
_AWKS_DIFFER = "the awk program is read differently by different awks"

_REGEX = "/…/"
"""Stands for any regular expression literal. Every other token is its own text."""

_TOKEN = regex(r"""(?x)
    (?P<skip> [ \t]+ | \\\n | \#[^\n\r]* )
  | "(?: [^"\\\n] | \\. )*"
  | (?P<number> (?: [0-9]+ \.? [0-9]* | \.[0-9]+ ) (?: [eE][-+]?[0-9]+ )? )
  | [A-Za-z_][A-Za-z0-9_]*
  | \+\+ | -- | && | \|\| | \|& | >> | !~ | \*\*=? | [-+*%^<>=!]=? | [][(){}$,;?:~|/@\n]
""")
_REGEX_PIECE = regex(r"\\.|[^[\\/\n]|\[\^?\]?(?:\\.|\[:[a-z]+:\]|\[(?![:.=])|[^][\\\n])*(\]?)")

_UP_TO_SLASH = regex(r"(?:[^/\n]|(?<=\\)\n)*/")
_CONDITIONS = frozenset({"if", "while", "for", "switch"})
_BEFORE_A_VALUE = frozenset({"print", "printf", "return", "exit", "else", "do"})
# After these, one awk takes a slash for a division and another for the start of a regular expression.
_BEFORE_EITHER = _CONDITIONS | {
    *("$", "++", "--", _REGEX, "getline", "length", "case", "default", "in", "delete", "func", "function"),
    *("next", "nextfile", "break", "continue", "BEGIN", "END", "BEGINFILE", "ENDFILE"),
}

_ASSIGNMENT = regex(r"[A-Za-z_][A-Za-z0-9_]*=")
# However an awk splits a program into tokens, it has no effect without one of these.
_TRIGGER = regex(r"[>|@]|system|getline|ARG[VC]|SYMTAB|ENVIRON|extension|textdomain|gettext|\\\r?\n")

_PRINTED_VARIABLE = regex(r'print[^;}]{0,200}ENVIRON\["(\w+)"')

_ALWAYS_IN_DOUBT = {
    "@": "the awk program loads code or calls a function indirectly",
    "|&": "the awk program starts a coprocess",
    "SYMTAB": "the awk program may change which files it reads",
    ">>": _NOT_UNDERSTOOD,  # Outside a `print`.
}
_LOADING_FUNCTIONS = frozenset({"extension", "bindtextdomain", "dcgettext", "dcngettext"})
_ESCAPES = {'"': '"', "\\": "\\", "n": "\n", "t": "\t"}
_COMPARISONS = frozenset({"<", "<=", "==", "!=", ">", ">="})
_STATEMENT_ENDS = frozenset({";", "{", "}"})
_VALUE_ENDS = _STATEMENT_ENDS | {")", ",", "&&", "||"}


def awk(reading: Reading) -> None:
    scripts, files = reading.values("-e"), reading.operands
    if not reading.has("-e", "-f", "-E"):
        scripts, files = files[:1], files[1:]
    elif files and isinstance(files[0], Dynamic) and reading.open:
        scripts = [*scripts, files[0]]
    follow_script(reading, scripts, analyse, "getline", ">")
    if any("ENVIRON" in script for script in scripts):
        reading.other_effects = True  # As `env` does, it can print every variable.
        reading.secrets += environment_secrets(_PRINTED_VARIABLE.findall("\n".join(scripts)))
    for file in files:
        if certain_start(file).startswith("/inet"):
            reading.doubt(f"opens a network connection for `{brief(file)}`")
        elif may_be_several(file) or not _ASSIGNMENT.match(certain_start(file)):
            reading.file("read", file)


def analyse(script: str) -> ScriptEffects:
    if not _TRIGGER.search(script):
        return NO_EFFECTS
    try:
        scan = _Scan(_tokens(script))
    except Unreadable as stop:
        return ScriptEffects(doubts=(str(stop),))
    scan.program()
    return scan.effects()


def _literal(token: str) -> str | None:
    """The value of a string token, unless it holds an escape on which awks differ."""
    if not token.startswith('"') or any(char not in _ESCAPES for char in re.findall(r"\\(.)", token)):
        return None
    return re.sub(r"\\(.)", lambda escape: _ESCAPES[escape[1]], token[1:-1])


class _Scan(Scanner):
    """Goes through the tokens of a program, looking for redirects, pipes, `system` and `getline`."""

    def __init__(self, tokens: list[str]) -> None:
        super().__init__()
        self.tokens = tokens
        self.at = 0
        self.depth = 0
        self.print_depth: int | None = None
        """How many parentheses were open at the `print` whose statement this is."""
        self.getline_depths: set[int] = set()
        """The same for each `getline` in this expression that has no `<` of its own."""

    def program(self) -> None:
        while self.at < len(self.tokens):
            token = self.ahead(0)
            self.track_nesting(token)
            self.inspect(token)
            self.at += 1
        if self.shell and "ENVIRON" in self.tokens:
            self.doubts.append("the awk program may change the environment of its commands")

    def track_nesting(self, token: str) -> None:
        if token == "(":
            self.depth += 1
        elif token == ")":
            self.getline_depths.discard(self.depth)
            if self.print_depth == self.depth:
                self.print_depth = None
            self.depth -= 1
        elif token in _STATEMENT_ENDS:
            self.print_depth = None
            self.getline_depths.clear()
        elif token in ("print", "printf"):
            self.print_depth = self.depth

    def inspect(self, token: str) -> None:
        if token in (">", ">>", "|") and self.print_depth == self.depth:
            self.redirect(token)
        elif token == "|":
            is_whole = self.ahead(1) == "getline" and self.ahead(-2) in ("(", *_STATEMENT_ENDS)
            self.command(self.ahead(-1), is_whole)
        elif token == "system":
            self.command(self.ahead(2), self.ahead(1) == "(" and self.ahead(3) == ")")
        elif token == "getline":
            self.getline()
        elif token == "<" and self.depth in self.getline_depths:
            self.doubts.append(_AWKS_DIFFER)  # BusyBox gives the `getline` any `<` later in the expression.
        elif token in ("ARGV", "ARGC") and not self.only_looked_at():
            self.doubts.append("the awk program may change which files it reads")
        elif token == "ENVIRON" and not (self.ahead(1) == "[" and self.ahead(2)[0] == '"' and self.ahead(3) == "]"):
            self.doubts.append("the awk program may print the whole environment")
        elif token in _LOADING_FUNCTIONS and self.ahead(1) == "(":
            self.doubts.append("the awk program loads an extension or a message catalogue")
        elif token in _ALWAYS_IN_DOUBT:
            self.doubts.append(_ALWAYS_IN_DOUBT[token])

    def redirect(self, operator: str) -> None:
        is_whole = self.ahead(2) in (";", "}")
        if operator == "|":
            self.command(self.ahead(1), is_whole)
        else:
            self.file(self.writes, "writes", self.ahead(1), is_whole)

    def getline(self) -> None:
        after = 1
        if self.ahead(1) == "$" and _ends_value(self.ahead(2)):
            after = 3
        elif self.ahead(1).isidentifier():
            after = self.past_variable(1)
        following = self.ahead(after)
        if following == "<":
            self.file(self.reads, "reads", self.ahead(after + 1), self.ahead(after + 2) in (")", ";", "}", ">"))
        elif following in _VALUE_ENDS or following in _COMPARISONS:
            self.getline_depths.add(self.depth)
        else:
            self.doubts.append("the awk program may read a file that it does not name")

    def only_looked_at(self) -> bool:
        """Whether the variable here is merely compared or printed."""
        before, after = self.ahead(-1), self.ahead(self.past_variable(0))
        if before in _COMPARISONS or before == "print":
            return after in _VALUE_ENDS
        return after in _COMPARISONS and before in ("(", "&&", "||", *_STATEMENT_ENDS)

    def past_variable(self, offset: int) -> int:
        """The offset after a name and its subscript, if that is a single token."""
        return offset + 4 if self.ahead(offset + 1) == "[" and self.ahead(offset + 3) == "]" else offset + 1

    def command(self, token: str, is_whole: bool) -> None:
        line = _literal(token)
        if line is None or not is_whole:
            self.doubts.append("the awk program runs a command that it computes")
        else:
            self.shell.append(line)

    def file(self, names: list[str], verb: str, token: str, is_whole: bool) -> None:
        name = _literal(token)
        if not name or not is_whole:
            self.doubts.append(f"the awk program {verb} a file whose name it computes")
        elif name.startswith("/inet"):
            self.doubts.append("the awk program opens a network connection")
        else:
            names.append(name)

    def ahead(self, offset: int) -> str:
        index = self.at + offset
        return self.tokens[index] if 0 <= index < len(self.tokens) else ";"


def _ends_value(token: str) -> bool:
    return token in (")", "]", "++", "--", _REGEX) or token[0] in '"._' or token[0].isalnum()


def _tokens(program: str) -> list[str]:
    """The tokens, between two `;`. A newline that can end a statement is a `;` too."""
    found = [";"]
    before_parentheses: list[str] = []
    closed = ""  # What stood before the parentheses that closed last.
    at = 0
    while at < len(program):
        match = _TOKEN.match(program, at)
        if not match or "\0" in match[0]:
            raise Unreadable(_NOT_UNDERSTOOD)
        token, at, last = match[0], match.end(), found[-1]
        # Awks differ on where the number ends in `0x1f`, `1else` and `1print`. Nor is a word split over lines trusted.
        if program[at : at + 1].isalpha() and (
            match["number"] or (token == "\\\n" and program[at - 3 : at - 2].isalpha())
        ):
            raise Unreadable(_AWKS_DIFFER)
        if match["skip"] or (token == "\n" and not _ends_value(last)):
            continue
        if token == "\n":
            if before_parentheses:
                raise Unreadable(_NOT_UNDERSTOOD)
            token = ";"
        elif token == "(":
            before_parentheses.append(last)
        elif token == ")":
            if not before_parentheses:
                raise Unreadable(_NOT_UNDERSTOOD)
            closed = before_parentheses.pop()
        elif token == "/":
            token, at = _slash(program, at, last, after_condition=last == ")" and closed in _CONDITIONS)
        found.append(token)
    return [*found, ";"]


def _slash(program: str, at: int, last: str, *, after_condition: bool) -> tuple[str, int]:
    """The token that the slash before `at` starts, and its end."""
    if last in _BEFORE_A_VALUE or not (_ends_value(last) or last in _BEFORE_EITHER):
        return _REGEX, _regex_end(program, at)
    assigns = program.startswith("=", at)
    # With no second slash on the line, it cannot be a regular expression for any awk.
    if (assigns or after_condition or last in _BEFORE_EITHER) and _UP_TO_SLASH.match(program, at):
        raise Unreadable(_AWKS_DIFFER)
    return ("/=", at + 1) if assigns else ("/", at)


def _regex_end(program: str, start: int) -> int:
    at = start
    slash_in_bracket = stray_close = False
    while piece := _REGEX_PIECE.match(program, at):
        at = piece.end()
        if piece[0][0] == "[":
            if not piece[1] or stray_close:  # A stray `]` upsets gawk's count of brackets.
                raise Unreadable(_AWKS_DIFFER)
            slash_in_bracket |= "/" in piece[0].replace("\\\\", "").replace("\\/", "")
        stray_close |= piece[0] == "]"
    if not program.startswith("/", at):
        raise Unreadable(_NOT_UNDERSTOOD)
    # Some awks end the expression at a slash in brackets. They then refuse the open bracket, unless an escape hides it.
    if slash_in_bracket and re.search(r"\\[^./]", program[start:at]):
        raise Unreadable(_AWKS_DIFFER)
    return at + 1
