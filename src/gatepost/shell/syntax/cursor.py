"""The parser's place in its text, and the limits on how much it will read."""

from __future__ import annotations

import re
from collections.abc import Callable

from gatepost.shell.syntax.differences import DIFFERENCES, Place
from gatepost.shell.syntax.tree import ParseError, Sequence

MAX_LENGTH = 4_000_000
MAX_NESTING = 50
MAX_PIECES = 100_000
"""Words, quotes, escapes, expansions, comments and commands, taken together."""

WORD_END = r"(?=[ \t\n;&|()]|[<>](?!\()|\Z)"
ends_word = re.compile(WORD_END).match

# A continuation that might join two halves of an operator is left in place, where it is then refused.
_blanks = re.compile(r"[ \t]*+(?:(?<=[ \t\n])(?:\\\n[ \t]*+){1,99}|\\\n(?![-;&|<>()\\])[ \t]*+)?").match
_token = re.compile(r"[;&|<>]{1,3}|[()]|[!-&*-:=?-_a-{}~]{1,20}").match
_PAIRED = frozenset("()'\"`\\")


class Cursor:
    """The text that is being parsed, and the position in it. Every reading function takes one and moves it on."""

    def __init__(self, text: str, read_commands: Callable[[Cursor], Sequence], dialect: str = "bash") -> None:
        self.text = text
        self.dialect = dialect
        self.differences: dict[str, int] = {}
        """Each way in which the dialect may read the text differently from the tree, and where it first does."""
        self.read_commands = read_commands
        """The parser's function for a list of commands, which the word reader calls for the body of `$( )`."""
        self.at = 0
        self.base = 0
        """Where `text` starts in the whole command."""
        self.depth = 0
        self.pieces = 0
        self.in_substitution = False
        """The cursor is inside `$( )` or `<( )`, whose end bash 3.2 finds by pairing quotes and parentheses alone."""
        self.open_heredocs: list[Callable[[], None]] = []
        """Readers of the heredocs whose bodies start after the next newline."""
        self.heredoc_count = 0

    def error(self, why: str, at: int | None = None) -> ParseError:
        return ParseError(why, self.base + (self.at if at is None else at))

    def differs(self, why: str, at: int) -> None:
        self.differences.setdefault(why, self.base + at)

    def note_differences(self, place: Place, start: int, end: int = MAX_LENGTH) -> None:
        """Note whatever the dialect reads differently in this kind of syntax at `start`."""
        if self.dialect != "bash":
            for pattern, why in DIFFERENCES[self.dialect].get(place, ()):
                if pattern.match(self.text, start, end):
                    self.differs(why, start)

    def unexpected(self) -> ParseError:
        if self.at >= len(self.text):
            return self.error("unexpected end of the command")
        if self.text.startswith("\\\n", self.at):
            return self.error("a line continuation splits an operator")
        token = _token(self.text, self.at)
        return self.error(f"unexpected `{token[0]}`" if token else "unexpected text")

    def spend(self, pieces: int = 1) -> None:
        """Count `pieces` towards `MAX_PIECES`. Work that costs more than a word counts as several."""
        self.pieces += pieces
        if self.pieces > MAX_PIECES:
            raise self.error(f"over the limit of {MAX_PIECES:,} words, escapes and commands")

    def enter_nesting(self) -> None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise self.error(f"over the limit of {MAX_NESTING} levels of nesting")

    def within(self, text: str, at: int) -> Cursor:
        """A cursor on text that bash cuts out before it reads it. The caller copies `pieces` back when done."""
        self.spend(len(text) // 100)
        inner = Cursor(text, self.read_commands, self.dialect)
        inner.differences = self.differences
        inner.base, inner.depth, inner.pieces = self.base + at, self.depth, self.pieces
        return inner

    def read_all(self) -> Sequence:
        commands = self.read_commands(self)
        if self.at < len(self.text):
            raise self.unexpected()
        if self.open_heredocs:
            self.read_heredoc_bodies()
        return commands

    def peek(self) -> str:
        """Skip blanks, continuations and a comment. Return the next character, or `` at the end."""
        text, at = self.text, self.at
        char = text[at : at + 1]
        if char not in " \t\\#" or not char:
            return char
        while (blanks := _blanks(text, at)) and blanks.end() > at:
            at = blanks.end()
            char = text[at : at + 1]
            if char != "\\":
                break
            self.spend(10)
        self.at = at
        return self._skip_comment() if char == "#" else char

    def _skip_comment(self) -> str:
        end = self.text.find("\n", self.at)
        if end < 0:
            end = len(self.text)
        if self.in_substitution and not _PAIRED.isdisjoint(self.text[self.at : end]):
            raise self.error("a comment inside a substitution holds quotes or parentheses")
        self.at = end
        return self.text[end : end + 1]

    def skip_lines(self) -> str:
        """Like `peek`, but also pass newlines, and the heredoc bodies that follow them."""
        while (char := self.peek()) == "\n":
            self.spend()
            self.at += 1
            if self.open_heredocs:
                self.read_heredoc_bodies()
        return char

    def skip_inner_lines(self) -> str:
        """`skip_lines` inside an array or `[[ ]]`, where bash versions disagree on where a heredoc starts."""
        if self.open_heredocs and self.peek() == "\n":
            raise self.error("a heredoc starts in the middle of a command")
        return self.skip_lines()

    def read_heredoc_bodies(self) -> None:
        pending, self.open_heredocs = self.open_heredocs, []
        for read in pending:
            read()

    def take(self, operator: str) -> bool:
        """Move past `operator` if it comes next, and say whether it did."""
        self.peek()
        found = self.text.startswith(operator, self.at)
        if found:
            self.at += len(operator)
        return found

    def take_word(self, word: str) -> bool:
        """Like `take`, for a word that must not be just the start of a longer one."""
        self.peek()
        found = self.text.startswith(word, self.at) and ends_word(self.text, self.at + len(word)) is not None
        if found:
            self.at += len(word)
        return found

    def expect(self, token: str) -> None:
        if not (self.take(token) if token in "()" else self.take_word(token)):
            raise self.error(f"missing `{token}`") if self.at >= len(self.text) else self.unexpected()
