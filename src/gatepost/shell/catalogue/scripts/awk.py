"""What an awk program reads, writes and runs. A file or command counts as named only if it is one string literal."""

from __future__ import annotations

import re

from gatepost.regexes import regex
from gatepost.shell.catalogue.scripts import NO_EFFECTS, Notes, ScriptEffects, Unreadable
from gatepost.shell.catalogue.scripts.awk_tokens import DISPUTED, NOT_UNDERSTOOD, ends_value, is_name, tokens

# However an awk splits a program into tokens, it has no effect without one of these.
_TRIGGER = regex(r"[>|@]|system|getline|ARG[VC]|SYMTAB|ENVIRON|extension|textdomain|gettext|\\\r?\n")

_ALWAYS_IN_DOUBT = {
    "@": "the awk program loads code or calls a function indirectly",
    "|&": "the awk program starts a coprocess",
    "SYMTAB": "the awk program may change which files it reads",
    ">>": NOT_UNDERSTOOD,  # Outside a `print`.
}
_LOADING_FUNCTIONS = frozenset({"extension", "bindtextdomain", "dcgettext", "dcngettext"})
_ESCAPES = {'"': '"', "\\": "\\", "n": "\n", "t": "\t"}
_COMPARISONS = frozenset({"<", "<=", "==", "!=", ">", ">="})
_STATEMENT_ENDS = frozenset({";", "{", "}"})
_VALUE_ENDS = _STATEMENT_ENDS | {")", ",", "&&", "||"}


def analyse(script: str) -> ScriptEffects:
    if not _TRIGGER.search(script):
        return NO_EFFECTS
    try:
        scan = _Scan(tokens(script))
    except Unreadable as stop:
        return ScriptEffects(doubts=(str(stop),))
    scan.program()
    return scan.effects()


def _literal(token: str) -> str | None:
    """The value of a string token, unless it holds an escape on which awks differ."""
    if not token.startswith('"') or any(char not in _ESCAPES for char in re.findall(r"\\(.)", token)):
        return None
    return re.sub(r"\\(.)", lambda escape: _ESCAPES[escape[1]], token[1:-1])


class _Scan(Notes):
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
            self.track(token)
            self.inspect(token)
            self.at += 1
        if self.shell and "ENVIRON" in self.tokens:
            self.doubts.append("the awk program may change the environment of its commands")

    def track(self, token: str) -> None:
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
            alone = self.ahead(1) == "getline" and self.ahead(-2) in ("(", *_STATEMENT_ENDS)
            self.command(self.ahead(-1), alone)
        elif token == "system":
            self.command(self.ahead(2), self.ahead(1) == "(" and self.ahead(3) == ")")
        elif token == "getline":
            self.getline()
        elif token == "<" and self.depth in self.getline_depths:
            self.doubts.append(DISPUTED)  # BusyBox gives the `getline` any `<` later in the expression.
        elif token in ("ARGV", "ARGC") and not self.only_looked_at():
            self.doubts.append("the awk program may change which files it reads")
        elif token == "ENVIRON" and not (self.ahead(1) == "[" and self.ahead(2)[0] == '"' and self.ahead(3) == "]"):
            self.doubts.append("the awk program may print the whole environment")
        elif token in _LOADING_FUNCTIONS and self.ahead(1) == "(":
            self.doubts.append("the awk program loads an extension or a message catalogue")
        elif token in _ALWAYS_IN_DOUBT:
            self.doubts.append(_ALWAYS_IN_DOUBT[token])

    def redirect(self, operator: str) -> None:
        alone = self.ahead(2) in (";", "}")
        if operator == "|":
            self.command(self.ahead(1), alone)
        else:
            self.file(self.writes, "writes", self.ahead(1), alone)

    def getline(self) -> None:
        after = 1
        if self.ahead(1) == "$" and ends_value(self.ahead(2)):
            after = 3
        elif is_name(self.ahead(1)):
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

    def command(self, token: str, alone: bool) -> None:
        line = _literal(token)
        if line is None or not alone:
            self.doubts.append("the awk program runs a command that it computes")
        else:
            self.shell.append(line)

    def file(self, names: list[str], verb: str, token: str, alone: bool) -> None:
        name = _literal(token)
        if not name or not alone:
            self.doubts.append(f"the awk program {verb} a file whose name it computes")
        elif name.startswith("/inet"):
            self.doubts.append("the awk program opens a network connection")
        else:
            names.append(name)

    def ahead(self, offset: int) -> str:
        index = self.at + offset
        return self.tokens[index] if 0 <= index < len(self.tokens) else ";"
