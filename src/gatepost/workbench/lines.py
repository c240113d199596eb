"""The lines of a JSON Lines file that a person names, each of bounded size."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from gatepost.audit.files import strip_line
from gatepost.errors import UsageError

MAX_LINE = 32_000_000
"""Bytes in one line."""


def numbered_lines(readline: Callable[[int], bytes], path: str) -> Iterator[tuple[int, bytes | None]]:
    """Each line that is not blank, with its number. None stands for one that is too long."""
    for number, line in enumerate(iter(lambda: readline(MAX_LINE + 1), b""), 1):
        if number == 1 and line.startswith((b"\xff\xfe", b"\xfe\xff", b"\x1f\x8b")):
            raise UsageError("it is not UTF-8 text", place=path, help="save it as UTF-8, or unpack it first")
        if len(line) > MAX_LINE:
            while line and not line.endswith(b"\n"):
                line = readline(MAX_LINE)
            yield number, None
        elif line := strip_line(line):
            yield number, line
