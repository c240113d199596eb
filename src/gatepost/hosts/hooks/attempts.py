"""One try at answering a hook's event. If the resident dies in the middle of its try, the client makes another."""

from __future__ import annotations

import fcntl
import os
import time
from contextlib import suppress
from contextvars import ContextVar
from itertools import islice
from typing import Any

import msgspec

from gatepost.audit import AuditLog
from gatepost.audit.files import locked, log_backwards
from gatepost.audit.jsonable import jsonable
from gatepost.paths import places

HOOKS_PARENT: ContextVar[int] = ContextVar("HOOKS_PARENT")
"""Set by the resident, whose own parent is no host."""
_SEARCHED = 2000
"""How many events may have been written between the two tries."""
_SAME_EVENT = ("call_id", "host", "tool", "input", "decision", "outcome")


def parent_process() -> int:
    """The process that started the hook."""
    return HOOKS_PARENT.get(None) or os.getppid()


class Attempt(msgspec.Struct, frozen=True):
    event: bytes
    call_id: str
    """It stands for the call in both tries, if the host gives no id."""
    started: float
    """When the host started the hook, in seconds since the epoch."""
    may_be_recorded: bool = False
    """An earlier try may have written the audit event."""

    def audit_log(self) -> AuditLog:
        path = places.default_audit_log()
        return _UnlessRecorded(path, self.started) if self.may_be_recorded else AuditLog(path)


class _UnlessRecorded(AuditLog):
    """Leaves out an event that the log has got since the hook started. One with another outcome is still written."""

    def __init__(self, path: str, since: float) -> None:
        super().__init__(path)
        self._since = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(since)) + f".{int(since % 1 * 1e6):06}Z"

    def write(self, event: dict[str, Any]) -> None:
        with suppress(OSError):  # The write then says what is wrong with the log.
            if self._holds(event):
                return
        super().write(event)

    def _holds(self, event: dict[str, Any]) -> bool:
        wanted = [jsonable(event.get(name)) for name in _SAME_EVENT]
        with locked(self.open(), fcntl.LOCK_SH) as file:
            for line in islice(log_backwards(self.path, file, os.fstat(file)), _SEARCHED):
                with suppress(ValueError, RecursionError):  # A writer that is killed may leave half a line.
                    old = msgspec.json.decode(line, type=dict[str, Any])
                    if str(old.get("time")) >= self._since and [old.get(name) for name in _SAME_EVENT] == wanted:
                        return True
        return False
