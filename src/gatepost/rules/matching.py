"""How well something fits, and the text wildcard that rules share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from msgspec import Struct

from gatepost.actions import Action


class Match(Struct, frozen=True):
    """A deny or ask rule fits, or may. No match at all is None."""

    certain: bool
    why: str = ""
    """What makes it only possible."""


Predicate: TypeAlias = Callable[[Action], Match | None]
"""How well the answer of a rule's `where` holds for each action of a call."""

CERTAIN = Match(True)


def maybe(why: str) -> Match:
    return Match(False, why)


def both(first: Match | None, second: Match | None) -> Match | None:
    """The weaker of two matches, as for `and`."""
    return None if first is None or second is None else second if first.certain else first


def either(first: Match | None, second: Match | None) -> Match | None:
    """The stronger of two matches, as for `or`."""
    return second if first is None or (second is not None and second.certain) else first


class Wildcard(Struct, frozen=True):
    """Literal pieces with any text between them. Matching takes linear time."""

    pieces: tuple[str, ...]

    @classmethod
    def of(cls, pattern: str) -> Wildcard:
        return cls(tuple(pattern.split("*")))

    @property
    def literal(self) -> str | None:
        return self.pieces[0] if len(self.pieces) == 1 else None

    def fits(self, text: str) -> bool:
        pieces = self.pieces
        if len(pieces) == 1:
            return text == pieces[0]
        at, end = len(pieces[0]), len(text) - len(pieces[-1])
        if at > end or not text.startswith(pieces[0]) or not text.endswith(pieces[-1]):
            return False
        for piece in pieces[1:-1]:
            at = text.find(piece, at, end)
            if at < 0:
                return False
            at += len(piece)
        return True

    def could_start(self, start: str) -> bool:
        """Whether some text that begins with `start` fits."""
        first = self.pieces[0]
        return first.startswith(start) or (len(self.pieces) > 1 and start.startswith(first))
