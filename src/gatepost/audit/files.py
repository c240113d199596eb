"""A log on disk: its rotated files, and their lines."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

_BOM = b"\xef\xbb\xbf"
_FIRST_READ = 4096


def rotated_name(path: str, number: int) -> str:
    return f"{path}.{number:012}"


def rotated_numbers(path: str) -> list[int]:
    """The numbers of the log's rotated files, oldest first."""
    folder, name = os.path.split(path)
    pattern = re.compile(re.escape(name) + r"\.([0-9]{12})")
    return sorted(int(found[1]) for entry in os.listdir(folder) if (found := pattern.fullmatch(entry)))


def strip_line(line: bytes) -> bytes:
    """A line without what an editor may add to it."""
    return line.removeprefix(_BOM).strip()


def lines_backwards(fd: int) -> Iterator[bytes]:
    """The lines that are not blank, last first, reading little more than is asked for."""
    position, rest = os.fstat(fd).st_size, b""
    while position:
        size = min(position, max(_FIRST_READ, len(rest)))
        position -= size
        lines = (os.pread(fd, size, position) + rest).split(b"\n")
        rest = lines.pop(0) if position else b""
        yield from filter(None, map(strip_line, reversed(lines)))
