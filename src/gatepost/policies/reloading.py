"""Reading a policy file that may be in the middle of being saved.

An editor that truncates and then writes leaves, for a moment, a file that is valid and has lost its denies. So while a
save seems to be under way, the version before it stays in force beside what is there.
"""

from __future__ import annotations

import os
import stat
import sys
import time
from typing import TypeAlias

from gatepost.errors import PolicyError
from gatepost.paths.small_files import COARSEST_CLOCK
from gatepost.policies.documents import MAX_BYTES, Document, parse_document

Version: TypeAlias = Document | PolicyError | None
"""None if there is no file."""

_PAUSE = 0.25
"""Seconds that a file which has just gone, or is empty or open, is waited for when no earlier version is known."""
_EMPTY_FOR = 5.0
"""Seconds after which a file that was emptied is taken to be meant so."""


class WatchedFile:
    def __init__(self, path: str, *, required: bool = False, named: bool = False) -> None:
        """A `required` file is an error when it is missing. One that someone `named` is worth a mention."""
        self.path, self.named = path, named
        self._required = required
        self._stamp: object = "unread"
        self._data: bytes | None = None
        self._versions: tuple[Version, ...] = ()

    def versions(self) -> tuple[Version, ...]:
        """What the file says; then, during a save, what it said before. The same object until something changes."""
        try:
            if self._stamp != (stamp := self._look()):
                self._load(stamp)
        except OSError as error:
            self._stamp, self._data = "unread", None
            self._settle(PolicyError(f"cannot be read: {(error.strerror or 'failed').lower()}", place=self.path))
        return self._versions

    def _look(self) -> tuple[int, ...] | None:
        found = None
        try:
            if stat.S_ISLNK((found := os.lstat(self.path)).st_mode):
                found = os.stat(self.path)
        except (FileNotFoundError, NotADirectoryError):
            return None if found is None else ()  # A link that leads nowhere is an error, as no file is not.
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns

    def _load(self, stamp: tuple[int, ...] | None) -> None:
        before = next((version for version in reversed(self._versions) if isinstance(version, Document)), None)
        # Some editors move the file aside, to `name~`, and then write a new one.
        expected = self._data is not None or (stamp is None and os.path.exists(f"{self.path}~"))
        deadline = time.monotonic() + _PAUSE
        while True:
            data, age, saving = self._read()
            waiting = expected if data is None else saving and before is None and age < _PAUSE * 4
            if not waiting or (time.monotonic() > deadline and not data):
                break
            time.sleep(0.005)
        known = data is not None and data == self._data
        self._stamp = stamp if data is None and stamp is None else "unread"
        if data is not None and age > COARSEST_CLOCK and not (saving and before) and stamp == self._look():
            self._stamp = stamp
        self._data = data
        latest = self._versions[0] if known else self._parse(data)
        self._settle(latest, *([before] if saving and before and before is not latest else []))

    def _settle(self, *versions: Version) -> None:
        if len(versions) != len(self._versions) or any(
            a is not b for a, b in zip(versions, self._versions, strict=True)
        ):
            self._versions = versions

    def _parse(self, data: bytes | None) -> Version:
        if data is None:
            if self._required or os.path.islink(self.path):
                return PolicyError("there is no such policy file", place=self.path, help="check the path")
            return None
        try:
            return parse_document(data, self.path)
        except PolicyError as error:
            return error

    def _read(self) -> tuple[bytes | None, float, bool]:
        """The file's bytes, the seconds since they changed, and whether a save seems to be under way."""
        try:
            descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
        except (FileNotFoundError, NotADirectoryError):
            return None, 0.0, False
        try:
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                raise OSError(0, "it is not a regular file")
            written = _is_open_for_writing(descriptor)
            with open(descriptor, "rb", closefd=False) as file:
                data = file.read(MAX_BYTES + 1)
            age = abs(time.time() - os.fstat(descriptor).st_mtime)
        finally:
            os.close(descriptor)
        return data, age, (age < _PAUSE if written is None else written) or (not data and age < _EMPTY_FOR)


def _is_open_for_writing(descriptor: int) -> bool | None:
    """None where the system cannot tell. On False, no writer can open the file until `descriptor` is closed."""
    if sys.platform != "linux":
        return None
    import fcntl
    from signal import SIGURG

    try:
        # A writer who arrives meanwhile is announced by a signal, and the usual one would end this process.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    except OSError:
        return None
    return False
