"""A short way through the commonest line of all: one program, and words in which nothing can expand.

It needs neither the parser nor the walk, which a hook is then spared loading.
"""

from __future__ import annotations

import re
from typing import NoReturn

from gatepost.regexes import regex
from gatepost.shell.analysis.line import Command, Line
from gatepost.shell.analysis.programs import BUILTIN_NAMES, run_program
from gatepost.shell.analysis.state import State
from gatepost.shell.syntax import RESERVED

_NOT_PROGRAMS = BUILTIN_NAMES | RESERVED
_MAX_LENGTH = 2000
_PLAIN_LINE = regex(r"""[\w./-]++(?: (?:[\w./+,:@%=^-]++|'[ -&(-~]*+'|"[ !#%-\[\]-_a-~]*+"))*+""", re.ASCII)
_WORD = regex(r"""'([^']*)'|"([^"]*)"|([^ ]+)""")


class NotPlain(Exception):
    """The program runs shell text, so the line takes the long way after all."""


class PlainLine(Line):
    words: tuple[str, ...]

    def follow(self, state: State) -> None:
        self.author = self.site = self.steps = 1
        run_program(self, Command(self.words, (0, len(self.text)), self.text), state)

    def _give_up(self, *_: object) -> NoReturn:
        raise NotPlain

    command = script = dispatch = _give_up  # type: ignore[assignment]


def plain_words(text: str) -> tuple[str, ...] | None:
    """The words that parsing and expanding `text` would give, if it is such a line."""
    if len(text) > _MAX_LENGTH or not _PLAIN_LINE.fullmatch(text):
        return None
    words = tuple(map("".join, _WORD.findall(text)) if "'" in text or '"' in text else text.split(" "))
    return None if words[0] in _NOT_PROGRAMS else words
