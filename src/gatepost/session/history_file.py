"""A session's history on disk, for hosts that start a new process for each call.

The file has one line of JSON for each change. Lines are only appended, so processes need no lock.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress
from hashlib import sha256
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gatepost.history import History, Notes

MAX_BYTES = 16_000_000
KEPT_FOR = 90 * 24 * 3600
"""Seconds after its last change at which a session's file may be removed."""
_ALL_TOPICS = frozenset("*")


class _Line(Struct, frozen=True):
    v: Literal[1]
    notes: Notes


class HistoryFile:
    def __init__(self, folder: str, host: str | None, session_id: str) -> None:
        self.folder = folder
        self._path = f"{folder}/{sha256(ascii((host, session_id)).encode()).hexdigest()[:32]}.jsonl"
        self._read = 0

    def caught_up(self, history: History) -> History:
        """`history` with the lines that have not been read yet. One that cannot be read leaves it incomplete."""
        try:
            with open(self._path, "rb") as file:
                file.seek(self._read)
                data = file.read(MAX_BYTES)
        except (FileNotFoundError, NotADirectoryError):
            return history
        except OSError:
            return replace(history, incomplete=_ALL_TOPICS)
        lines, newline, _ = data.rpartition(b"\n")  # The rest is still being written, so its call has not run.
        self._read += len(lines + newline)
        changes, whole = [], self._read < MAX_BYTES
        for line in filter(None, lines.split(b"\n")):
            try:
                changes.append(msgspec.json.decode(line, type=_Line).notes)
            except (msgspec.DecodeError, UnicodeError):
                whole = False
        history = history.with_notes(*changes) if changes else history
        return history if whole else replace(history, incomplete=_ALL_TOPICS)

    def append(self, notes: Notes) -> None:
        if not os.path.exists(self._path):
            os.makedirs(self.folder, mode=0o700, exist_ok=True)
            self._remove_old_sessions()
        # The first newline ends any line that a killed process left unfinished.
        line = b"\n" + msgspec.json.encode(_Line(1, notes)) + b"\n"
        with open(self._path, "ab", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            if file.tell() < MAX_BYTES and file.write(line) != len(line):
                raise OSError(f"`{self._path}` could not be written in full")

    def _remove_old_sessions(self) -> None:
        for entry in list(os.scandir(self.folder)):
            with suppress(OSError):  # another process may be at the same job
                if entry.name.endswith(".jsonl") and time.time() - entry.stat().st_mtime > KEPT_FOR:
                    os.remove(entry.path)
