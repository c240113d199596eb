"""Has Linux report the changes in a tree, so that a process which lasts need not look at each folder for each command.

The kernel queues an event before the call that caused it returns. A folder with no event is therefore as it was.
"""

from __future__ import annotations

import ctypes
import fcntl
import os
import struct
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from gatepost.paths.workspace import within
from gatepost.sandbox.base import scratch_folder
from gatepost.sandbox.programs.files import holding_lock, read

_NAMES_AND_MODES = 0x4 | 0x40 | 0x80 | 0x100 | 0x200
"""IN_ATTRIB, IN_MOVED_FROM, IN_MOVED_TO, IN_CREATE and IN_DELETE."""
_OVERFLOW, _WATCH_ENDED, _IS_FOLDER = 0x4000, 0x8000, 0x40000000
_EVENT = struct.Struct("iIII")
_LOCAL = frozenset(("ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "bcachefs", "zfs", "tmpfs", "overlay"))
"""The file systems whose every change passes through this kernel."""
_SHARES = 64
"""The watches that a user's trees may take are dealt out in this many shares, each a lock on a folder."""


def _most_watches() -> int:
    """All trees together take a quarter of the user's watches, which editors need too."""
    with suppress(OSError):
        return int(read("/proc/sys/fs/inotify/max_user_watches")) // 4
    return 0


class FolderWatch:
    """Says which of the folders that it watches, at or beneath the canonical `top`, may have changed."""

    def __init__(self, top: str) -> None:
        self._top, self._libc, self._held = top, ctypes.CDLL(None), ExitStack()
        weakref.finalize(self, self._held.close)
        self._events = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._events >= 0:
            self._held.callback(os.close, self._events)
        self._share, self._limit = _most_watches() // _SHARES, 0
        self._untried_shares: list[int] = []
        self._watches: dict[str, int] = {}
        self._folders: dict[int, set[str]] = {}
        self._mounts: list[tuple[str, bool]] = []
        self._surroundings: object = None

    def add(self, folder: str) -> bool:
        """Call this before looking at the folder. False if it cannot be watched."""
        watch = -1
        is_local = next((is_local for point, is_local in self._mounts if within(folder, point)), False)
        if is_local and (folder in self._watches or self._has_room()):
            watch = self._libc.inotify_add_watch(self._events, os.fsencode(f"{folder}/"), _NAMES_AND_MODES)
        if watch != self._watches.get(folder):
            self.remove(folder)
        if watch >= 0:
            self._watches[folder] = watch
            self._folders.setdefault(watch, set()).add(folder)
        return watch >= 0

    def remove(self, folder: str) -> None:
        if (watch := self._watches.pop(folder, None)) is not None:
            self._folders[watch].remove(folder)
            if not self._folders[watch]:
                del self._folders[watch]
                self._libc.inotify_rm_watch(self._events, watch)

    def catch_up(self) -> tuple[set[str], set[str]] | None:
        """The folders that have changed, and the paths at which all beneath may have. None if anything may have."""
        if self._events < 0:
            return None
        self._untried_shares = list(range(_SHARES))
        changed: set[str] = set()
        replaced: set[str] = set()
        is_complete = self._is_in_place()
        for watch, kind, name in self._read_events():
            is_complete &= not kind & _OVERFLOW
            changed.update(folders := self._folders.get(watch, ()))
            if kind & (_IS_FOLDER | _WATCH_ENDED):
                replaced.update(f"{folder}/{name}" if name else folder for folder in folders)
        return (changed, replaced) if is_complete else None

    def _is_in_place(self) -> bool:
        """No event tells of a mount, or of a change above the top."""
        before, self._surroundings = self._surroundings, None
        with suppress(OSError):
            table, status = read("/proc/self/mountinfo"), os.stat(f"{self._top}/.")
            if (now := (table, status.st_dev, status.st_ino)) != before:
                self._mounts = [m for m in _mounts_in(table) if within(m[0], self._top) or within(self._top, m[0])]
            self._surroundings = now
        return before is not None and before == self._surroundings

    def _has_room(self) -> bool:
        while len(self._folders) >= self._limit and self._untried_shares:
            with suppress(OSError):
                os.makedirs(share := f"{scratch_folder()}/watches/{self._untried_shares.pop()}", exist_ok=True)
                self._held.enter_context(holding_lock(share, fcntl.LOCK_EX | fcntl.LOCK_NB))
                self._limit += self._share
        return len(self._folders) < self._limit

    def _read_events(self) -> Iterator[tuple[int, int, str]]:
        with suppress(BlockingIOError):
            while True:
                data, at = os.read(self._events, 1 << 16), 0
                while at < len(data):
                    watch, kind, _, size = _EVENT.unpack_from(data, at)
                    at += _EVENT.size + size
                    yield watch, kind, os.fsdecode(data[at - size : at].rstrip(b"\0"))


def _mounts_in(table: bytes) -> list[tuple[str, bool]]:
    """Each mount point and whether it is local, innermost first. Of two on one point, one that is not comes first."""
    mounts = []
    for line in filter(None, table.split(b"\n")):
        point = line.split(b" ")[4].decode("unicode_escape").encode("latin-1")  # A space is written as `\040`.
        mounts.append((os.fsdecode(point), os.fsdecode(line.partition(b" - ")[2].split()[0]) in _LOCAL))
    return sorted(mounts, key=lambda mount: (-len(mount[0]), mount[1]))
