"""A session's history on disk, for hosts that start a new process for each call.

The file has one line of JSON for each change. A writer locks it, and from time to time replaces it by a file whose one
line holds the whole history, so that a late call has little more to read than an early one. Readers take no lock.
"""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from typing import BinaryIO, Literal

import msgspec
from msgspec import Struct

from gatepost.history import Change, History

MAX_BYTES = 32_000_000
MAX_LINES = 100
KEPT_FOR = 90 * 24 * 3600
"""Seconds after its last change at which a session's file may be removed."""
_ALL_LOST = Change(incomplete=frozenset("*"))
_HEAD = 32
"""How many bytes tell one version of the file from another."""


class _Line(Struct, frozen=True):
    v: Literal[1]
    id: str
    change: Change


class HistoryFile:
    """One thread at a time may use it."""

    def __init__(self, folder: str, host: str | None, session_id: str, start: History) -> None:
        """The file's changes are made to `start`."""
        self.folder = folder
        self._path = f"{folder}/{sha256(ascii((host, session_id)).encode()).hexdigest()[:32]}.jsonl"
        self._start = self._history = start
        self._head, self._read, self._lines = b"", 0, 0

    def current(self) -> History:
        """The history, with the lines that have not been read yet. One that cannot be read leaves it incomplete."""
        try:
            with open(self._path, "rb") as file:
                self._catch_up(file)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError:
            return self._history.with_changes(_ALL_LOST)
        return self._history

    def update(self, work_out: Callable[[History], Change]) -> None:
        """Make the change that `work_out` gives for the history, with no other process's change in between."""
        with self._locked() as file:
            self._catch_up(file)
            if not (change := work_out(self._history)):
                return
            if self._lines >= MAX_LINES or self._read >= MAX_BYTES // 2:
                with _open_private(f"{self._path}.new", "wb") as new:
                    _write(new, self._history.with_changes(change).as_change())
                    os.fsync(new.fileno())
                os.replace(f"{self._path}.new", self._path)
            else:
                file.truncate(self._read)  # Any unfinished line is from a process that died, so its call never ran.
                _write(file, change)

    def _catch_up(self, file: BinaryIO) -> None:
        head = os.pread(file.fileno(), _HEAD, 0)
        if self._read and head != self._head:
            self._history, self._read, self._lines = self._start, 0, 0
        file.seek(self._read)
        size = os.fstat(file.fileno()).st_size
        lines, newline, _ = file.read(max(0, min(size, MAX_BYTES) - self._read)).rpartition(b"\n")
        changes = [_parse(line) for line in lines.split(b"\n") if line]
        self._head, self._read, self._lines = head, self._read + len(lines) + len(newline), self._lines + len(changes)
        if changes or size > MAX_BYTES:
            self._history = self._history.with_changes(*changes, *[_ALL_LOST] * (size > MAX_BYTES))

    @contextmanager
    def _locked(self) -> Iterator[BinaryIO]:
        if not os.path.exists(self._path):
            os.makedirs(self.folder, mode=0o700, exist_ok=True)
            self._remove_old_sessions()
        while True:
            with _open_private(self._path, "a+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                if os.path.samestat(
                    os.fstat(file.fileno()), os.stat(self._path)
                ):  # The last writer may have replaced it.
                    yield file
                    return

    def _remove_old_sessions(self) -> None:
        for entry in list(os.scandir(self.folder)):
            with suppress(OSError):  # another process may be at the same job
                if entry.name.endswith((".jsonl", ".jsonl.new")) and time.time() - entry.stat().st_mtime > KEPT_FOR:
                    os.remove(entry.path)


def _parse(line: bytes) -> Change:
    try:
        return msgspec.json.decode(line, type=_Line).change
    except (msgspec.DecodeError, UnicodeError):
        return _ALL_LOST


def _open_private(path: str, mode: Literal["wb", "a+b"]) -> BinaryIO:
    return open(path, mode, opener=lambda path, flags: os.open(path, flags, 0o600))


def _write(file: BinaryIO, change: Change) -> None:
    file.write(msgspec.json.encode(_Line(1, os.urandom(8).hex(), change)) + b"\n")
    file.flush()
