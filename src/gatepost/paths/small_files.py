"""Facts that every call needs from a few small files, which are read again only when one of those has changed."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Hashable
from stat import S_ISREG
from typing import TypeVar

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

MAX_BYTES = 4_000_000
COARSEST_CLOCK = 2.0
"""Within this many seconds of a change, a second one may leave a file's times as they are."""
_MAX_REMEMBERED = 256
_MAX_PATH = 4096


class Files:
    """Reads files and folders, and notes the state that each was in. What cannot be read is empty."""

    def __init__(self) -> None:
        self._stamps: dict[str, tuple[int, int, float] | None] = {}
        self._facts: dict[tuple[Callable[[str], object], str], object] = {}
        self._started = time.time()

    def text(self, path: str) -> str:
        try:
            if self._note(path) and S_ISREG(os.stat(path).st_mode):  # opening a pipe would wait for ever
                with open(path, "rb") as file:
                    return os.fsdecode(file.read(MAX_BYTES)).replace("\0", "")
        except OSError:
            pass
        return ""

    def names(self, folder: str) -> list[str]:
        try:
            return sorted(os.listdir(folder)) if self._note(folder) else []
        except OSError:
            return []

    def fact(self, find: Callable[[str], T], path: str) -> T:
        """What `find` says of `path`, such as where it leads. No file's times show a change in that."""
        self._facts[find, path] = found = find(path)
        return found

    def are_unchanged(self) -> bool:
        for path, stamp in self._stamps.items():
            if exists(path) if stamp is None else _stamp(path) != stamp:
                return False
        return all(find(path) == found for (find, path), found in self._facts.items())

    def have_settled(self) -> bool:
        """Whether any further change will show in the files' times."""
        return all(stamp is None or self._started - stamp[2] > COARSEST_CLOCK for stamp in self._stamps.values())

    def _note(self, path: str) -> bool:
        stamp = _stamp(path)
        if stamp is None and len(path) <= _MAX_PATH:  # A settings file can name a path of any length.
            # A missing folder stands for all the files that were looked for in it.
            while (folder := os.path.dirname(path)) not in ("", path) and not exists(folder):
                path = folder
        return self._stamps.setdefault(path, stamp) is not None and stamp is not None


def until_files_change(read: Callable[[K, Files], T]) -> Callable[[K], T]:
    """Remember what `read` gives for each key, for as long as the files that it read stay as they were."""
    remembered: dict[K, tuple[T, Files]] = {}

    def cached(key: K) -> T:
        if (known := remembered.get(key)) and known[1].are_unchanged():
            return known[0]
        result = read(key, files := Files())
        if len(remembered) >= _MAX_REMEMBERED:
            remembered.clear()
        if files.have_settled():
            remembered[key] = result, files
        return result

    return cached


def exists(path: str) -> bool:
    """`os.path.lexists`, at a third of its cost when the answer is no."""
    try:
        return os.access(path, os.F_OK, follow_symlinks=False)
    except ValueError:
        return False


def _stamp(path: str) -> tuple[int, int, float] | None:
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return None
    return found.st_ino, found.st_size, found.st_ctime
