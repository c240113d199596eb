"""The pieces of a word between the expansion of its parameters and the making of its fields."""

from __future__ import annotations

import re
from typing import TypeAlias

from msgspec import Struct

from gatepost.regexes import regex
from gatepost.shell.analysis.globbing import Chunk
from gatepost.shell.analysis.state import UNKNOWN

_BLANKS = regex(r"[ \t\n]+")
_ZSH_NAME = regex(r"(?:^|\0)(?:~|=(?!=*(?:\0|\Z)))")


class Piece(Struct, frozen=True):
    """A stretch of a word after its parameters and substitutions are expanded, and before it is split and globbed."""

    text: str
    quoted: bool
    expanded: bool = False
    """It came from an expansion, so unless quoted it splits at blanks."""


NEXT_FIELD = Piece("\0next", True)  # Stands between the items of `"$@"` or of an array.
ANY_FIELDS = Piece(UNKNOWN, False, True)  # Stands for any number of items that are not known.
Pieces: TypeAlias = list[Piece]


def split_fields(pieces: Pieces) -> list[list[Chunk]]:
    fields: list[list[Chunk]] = [[]]
    for piece in pieces:
        if piece is NEXT_FIELD:
            fields.append([])
            continue
        texts = _BLANKS.split(piece.text) if piece.expanded and not piece.quoted else (piece.text,)
        for at, text in enumerate(texts):
            if at:
                fields.append([])
            if text or piece.quoted:
                fields[-1].append((text, piece.quoted))
    return [field for field in fields if field]


def unsplit(pieces: Pieces) -> Pieces:
    """A parameter's value as zsh has it: neither split nor globbed, though it makes no word if it is empty."""
    return [Piece(p.text, True, True) if type(p.text) is str and p.text and p.expanded else p for p in pieces]


def with_zsh_names(pieces: Pieces, *, assigned: bool) -> Pieces:
    """`pieces`, or text that is not known if zsh would expand `=command`, or a `~` that follows empty text."""
    if any(type(piece.text) is not str for piece in pieces[:1]):
        return pieces
    # Only a `~` or `=` that is written, unquoted, can expand. A new word may start at any blank of an expansion.
    shape = "".join(
        "\0" if piece is NEXT_FIELD else _inert(piece) if piece.quoted or piece.expanded else piece.text
        for piece in pieces
    )
    if assigned:
        shape = shape.replace(":", "\0")
    return [Piece(UNKNOWN, assigned, True)] if _ZSH_NAME.search(shape) else pieces


def cut_after_name(pieces: Pieces) -> tuple[Pieces, Pieces]:
    """The `name=` of a declaration, and its value."""
    name, equals, value = pieces[0].text.partition("=")
    return [Piece(name + equals, True)], [Piece(value, False), *pieces[1:]]


def _inert(piece: Piece) -> str:
    """The text of a quoted or expanded piece, without the characters that only expand where they are written."""
    text = re.sub("[~=]", "x", piece.text) if type(piece.text) is str else "x"
    return text if piece.quoted else _BLANKS.sub("\0", text)
