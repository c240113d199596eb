"""Small helpers for paths, locks and folders."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager, suppress


def ancestors(path: str) -> Iterator[str]:
    """The folders above an absolute path, nearest first, up to and with `/`."""
    while path != "/":
        yield (path := path.rpartition("/")[0] or "/")


def inside(path: str, folders: Set[str]) -> bool:
    """Whether `path` is one of `folders`, or lies beneath one."""
    return path in folders or not folders.isdisjoint(ancestors(path))


def outermost(paths: Iterable[str]) -> list[str]:
    """The paths that are not inside another of them."""
    unique = set(paths)
    return sorted(path for path in unique if unique.isdisjoint(ancestors(path)))


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


@contextmanager
def holding_lock(path: str, kind: int = fcntl.LOCK_EX) -> Iterator[None]:
    """Hold a lock on an existing file or folder, against other threads and processes."""
    fd = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(fd, kind)
        yield
    finally:
        fcntl.flock(fd, fcntl.LOCK_UN)  # Closing is not enough: a process forked meanwhile would keep the lock.
        os.close(fd)


def is_locked(path: str) -> bool:
    with suppress(BlockingIOError), holding_lock(path, fcntl.LOCK_EX | fcntl.LOCK_NB):
        return False
    return True


def remove_tree(top: str) -> None:
    """Remove as much of a folder as can be, with the read-only folders that Go and the overlay file system leave."""
    import shutil  # The launcher never needs it.

    for folder, children, _ in os.walk(top):
        for child in (f"{folder}/{name}" for name in children):
            with suppress(OSError):
                if not os.path.islink(child):
                    os.chmod(child, 0o700)
    shutil.rmtree(top, ignore_errors=True)
