"""Texts that a session has met, kept as one digest for each word.

That is enough to tell whether a value stands whole in one of them, and no text is kept in the clear.
"""

from __future__ import annotations

import re
import threading
from binascii import b2a_base64
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from hashlib import blake2b
from itertools import islice

_SCANS_BEFORE_INDEX = 8
"""A hook searches only a few times before its process ends, and would lose more by an index than it gains."""


@cache
def _pieces() -> re.Pattern[str]:
    """Matches a word, or else one character that stands between words.

    A word keeps all that may be part of an address, a path or a number: `kim@corp.example`, `../a`, `-1,000.50`.
    It loses the quotes and brackets around it, a currency sign, and the mark that ends a sentence.
    """
    quotes = r"\u2018\u2019\u201c\u201d\u00ab\u00bb"
    stop = rf"""\s"`<>()\[\]{{}},;|{quotes}\u2014\u2026\u3001\u3002\uff01\uff0c\uff1a\uff1b\uff1f"""
    currency = r"$\u00a3\u00a5\u20ac"
    inner = rf"(?:[^{stop}{currency}.:!?'*]|(?<!\d)[{currency}]|[{currency}](?![\s.,;:!?)]|\Z))"
    start = rf"(?![#{currency}]\d)(?<![.:])[.:]*+{inner}"
    joint = r"(?!(?<==)')[.:!?'*]++|(?<=\d),(?=\d)|(?<=\w)\u2019"
    return re.compile(rf"{start}(?:(?:{joint})?+{inner}++)*+|.", re.DOTALL)


def digests_of(text: str, salt: str) -> str:
    """The digests of the words and marks in `text`, with a dot on each side of each. A space has an empty one."""

    @lru_cache(maxsize=4096)
    def digest(piece: str) -> str:
        data = _lower_case(piece).encode(errors="surrogatepass")
        return b2a_base64(blake2b(data, digest_size=6, key=salt.encode()).digest(), newline=False).decode()

    return f".{'.'.join('' if piece == ' ' else digest(piece) for piece in _pieces().findall(text))}."


def _lower_case(text: str) -> str:
    """Unlike `casefold`, this keeps apart what only looks alike, such as the Kelvin sign and `K`."""
    return text.lower() if text.isascii() else "".join(c.lower() if c.lower().upper() == c else c for c in text)


class _Log:
    """Texts in the order in which they came. It only grows, so all versions of a history can share it."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self.lock = threading.RLock()
        self.positions = {text: at for at, text in enumerate(texts)}
        self._by_word: dict[str, list[str]] = {}
        self._indexed = self._scans = 0

    def that_may_hold(self, digests: str) -> Iterable[str]:
        self._scans += 1
        if self._scans <= _SCANS_BEFORE_INDEX:
            return self.positions
        for text in islice(reversed(self.positions), len(self.positions) - self._indexed):
            for word in set(text.split(".")):
                self._by_word.setdefault(word, []).append(text)
        self._indexed = len(self.positions)
        return min((self._by_word.get(word, []) for word in digests.split(".")), key=len)


class Texts:
    """The texts from one source, each as `digests_of` gives it. It cannot be changed."""

    def __init__(self, log: _Log | None = None, size: int = 0) -> None:
        self._log = log or _Log()
        self._count = len(self._log.positions)
        self.size = size
        """In characters of digests."""

    def __iter__(self) -> Iterator[str]:
        with self._log.lock:
            return iter(list(islice(self._log.positions, self._count)))

    def adding(self, texts: Iterable[str]) -> Texts:
        with self._log.lock:
            log, size = self._log if len(self._log.positions) == self._count else _Log(self), self.size
            for text in texts:
                if text not in log.positions:
                    log.positions[text], size = len(log.positions), size + len(text)
            return Texts(log, size)

    def contain(self, digests: str) -> bool:
        """Whether these words stand in one of the texts, whole and in this order."""
        log = self._log
        with log.lock:
            return any(digests in text and log.positions[text] < self._count for text in log.that_may_hold(digests))
