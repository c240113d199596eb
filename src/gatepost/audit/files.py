"""Helpers for an audit log's files: naming the rotated ones, locking one, and reading one from its end."""

from __future__ import annotations

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile

_FIRST_READ = 4096


def rotated_name(path: str, number: int) -> str:
    return f"{path}.{number:012}"


def rotated_numbers(path: str) -> list[int]:
    """The numbers of the log's rotated files, oldest first."""
    folder, name = os.path.split(path)
    pattern = re.compile(re.escape(name) + r"\.([0-9]{12})")
    return sorted(int(found[1]) for entry in os.listdir(folder) if (found := pattern.fullmatch(entry)))


@contextmanager
def locked(fd: int, kind: int = fcntl.LOCK_EX) -> Iterator[int]:
    """Hold a lock on `fd` against other threads and processes, and close `fd` afterwards."""
    try:
        fcntl.flock(fd, kind)
        yield fd
    finally:
        fcntl.flock(fd, fcntl.LOCK_UN)  # Closing is not enough: a process forked meanwhile would keep the lock.
        os.close(fd)


def settled_status(fd: int) -> os.stat_result:
    """The file's status at a moment when no writer is in the middle of a line."""
    fcntl.flock(fd, fcntl.LOCK_SH)
    try:
        return os.fstat(fd)
    finally:
        fcntl.flock(fd, fcntl.LOCK_UN)


def rotated_before(path: str, live: os.stat_result | None) -> list[int]:
    """The numbers of the rotated files, up to the `live` one if that has been rotated since it was opened."""
    numbers = rotated_numbers(path)
    return list(takewhile(lambda n: not (live and os.path.samestat(live, os.stat(rotated_name(path, n)))), numbers))


def log_backwards(path: str, fd: int | None, live: os.stat_result | None) -> Iterator[bytes]:
    """The lines of the live file, which had that status, and then of the rotated ones, last first."""
    if fd is not None and live:
        yield from lines_backwards(fd, live.st_size)
    for number in reversed(rotated_before(path, live)):
        with open(rotated_name(path, number), "rb") as file:
            yield from lines_backwards(file.fileno())


def strip_line(line: bytes) -> bytes:
    """`line` without the byte order mark and the white space that an editor may add."""
    return line.removeprefix(b"\xef\xbb\xbf").strip()


def lines_backwards(fd: int, end: int | None = None) -> Iterator[bytes]:
    """The lines that are not blank, last first, reading little more than is asked for."""
    position, rest = os.fstat(fd).st_size if end is None else end, b""
    while position:
        size = min(position, max(_FIRST_READ, len(rest)))
        position -= size
        lines = (os.pread(fd, size, position) + rest).split(b"\n")
        rest = lines.pop(0) if position else b""
        yield from filter(None, map(strip_line, reversed(lines)))
