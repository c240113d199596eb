"""The workspace, and the other folders that count as inside."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TypeAlias

from msgspec import Struct

PathLike: TypeAlias = str | os.PathLike[str]


def within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies beneath it. Both are absolute and normal."""
    return path.startswith(folder) and (len(path) == len(folder) or path[len(folder)] == "/" or folder == "/")


def fold(text: str) -> str:
    """`text` as it is compared by a file system that ignores letter case and the way that accents are encoded."""
    if text.isascii():
        return text.lower()
    import unicodedata

    return unicodedata.normalize("NFC", text).casefold()


def canonical(path: PathLike, base: str = "") -> str:
    """A path that a person configured, made absolute with `~` and links resolved."""
    return os.path.realpath(os.path.join(base, os.path.expanduser(path)))


class Workspace(Struct, frozen=True):
    """The project's folder, the folders that count as inside, and the user's home. All are absolute."""

    root: str
    roots: tuple[str, ...]
    """`root` first."""
    home: str

    @classmethod
    def at(cls, root: PathLike, roots: Iterable[PathLike] = ()) -> Workspace:
        top = canonical(root)
        others = (canonical(other, top) for other in roots)
        return cls(top, tuple(dict.fromkeys((top, *others))), os.path.abspath(os.path.expanduser("~")))

    def contains(self, path: str) -> bool:
        for root in self.roots:  # noqa: SIM110  (a hot path, where a generator costs more than the test)
            if within(path, root):
                return True
        return False

    def relative(self, path: str) -> str:
        """`path` relative to the workspace if it is there, else as it is."""
        return (path[len(self.root) :].lstrip("/") or ".") if within(path, self.root) else path


def find_workspace(start: PathLike) -> str:
    """The nearest folder at or above `start` with `.gatepost` or `.git`, else `start`."""
    return nearest_with(canonical(start), (".gatepost", ".git"))


def nearest_with(start: str, markers: tuple[str, ...]) -> str:
    """The nearest folder at or above `start` that holds one of `markers`, else `start`."""
    folder = start
    while not any(os.path.lexists(os.path.join(folder, marker)) for marker in markers):
        if folder == "/":
            return start
        folder = os.path.dirname(folder)
    return folder
