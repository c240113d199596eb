"""Has Linux report the changes in a tree, so that a process which lasts need not look at each folder for each command.

The kernel queues an event before the call that caused it returns. A folder with no event is therefore as it was.
"""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Iterator
from contextlib import suppress

from gatepost.paths.workspace import within

_NAMES_AND_MODES = 0x4 | 0x40 | 0x80 | 0x100 | 0x200
"""IN_ATTRIB, IN_MOVED_FROM, IN_MOVED_TO, IN_CREATE and IN_DELETE."""
_OVERFLOW, _WATCH_ENDED, _IS_FOLDER = 0x4000, 0x8000, 0x40000000
_EVENT = struct.Struct("iIII")
_LOCAL = frozenset(("ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "bcachefs", "zfs", "tmpfs", "overlay"))
"""The file systems whose every change passes through this kernel."""
_SHARE = 8
"""A tree takes at most one in this many of the user's watches, which editors need too."""


class FolderWatch:
    """Says which folders are certainly unchanged. One that it cannot watch never is."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._events = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._limit = 0
        with suppress(OSError), open("/proc/sys/fs/inotify/max_user_watches") as file:
            self._limit = int(file.read()) // _SHARE if self._events >= 0 else 0
        self._paths: dict[int, set[str]] = {}
        self._mounts: list[tuple[str, bool]] = []
        self._mount_table = b""
        self.unchanged: set[str] = set()

    def __del__(self) -> None:
        if self._events >= 0:
            os.close(self._events)

    def add(self, folder: str) -> None:
        """Call this before looking at the folder."""
        is_local = next((is_local for point, is_local in self._mounts if within(folder, point)), False)
        if is_local and len(self._paths) < self._limit:
            watch = self._libc.inotify_add_watch(self._events, os.fsencode(f"{folder}/"), _NAMES_AND_MODES)
            if watch >= 0:
                self._paths.setdefault(watch, set()).add(folder)
                self.unchanged.add(folder)

    def catch_up(self) -> set[str]:
        """Take what has changed out of `unchanged`. Gives the paths at which there may now be another folder."""
        replaced: set[str] = set()
        for watch, kind, name in self._read_events():
            if kind & _OVERFLOW:
                self.unchanged.clear()
            folders = self._paths.pop(watch, set()) if kind & _WATCH_ENDED else self._paths.get(watch, set())
            self.unchanged -= folders
            if kind & _IS_FOLDER:
                replaced.update(f"{folder}/{name}" if name else folder for folder in folders)
        with open("/proc/self/mountinfo", "rb") as file:  # No event tells of a mount.
            if (table := file.read()) != self._mount_table:
                self._mount_table, self._mounts = table, _mounts_in(table)
                self.unchanged.clear()
        return replaced

    def _read_events(self) -> Iterator[tuple[int, int, str]]:
        with suppress(BlockingIOError):
            while self._limit:
                data, at = os.read(self._events, 1 << 16), 0
                while at < len(data):
                    watch, kind, _, size = _EVENT.unpack_from(data, at)
                    at += _EVENT.size + size
                    yield watch, kind, os.fsdecode(data[at - size : at].rstrip(b"\0"))


def _mounts_in(table: bytes) -> list[tuple[str, bool]]:
    """Each mount point and whether it is local, innermost first. Of two on one point, one that is not comes first."""
    mounts = []
    for line in table.splitlines():
        point = line.split()[4].decode("unicode_escape").encode("latin-1")  # A space is written as `\040`.
        mounts.append((os.fsdecode(point), os.fsdecode(line.partition(b" - ")[2].split()[0]) in _LOCAL))
    return sorted(mounts, key=lambda mount: (-len(mount[0]), mount[1]))
