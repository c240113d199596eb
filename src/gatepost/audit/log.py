"""The default sink: hash-chained JSON Lines that many processes can share."""

from __future__ import annotations

import errno
import fcntl
import os
import stat
from typing import Any

from gatepost.audit.chain import Head, add_unsealed, read_seal, seal
from gatepost.audit.event import VERSION, newer_version
from gatepost.audit.files import locked, log_backwards, rotated_name, rotated_numbers
from gatepost.audit.jsonable import jsonable
from gatepost.errors import UPGRADE, GatepostError, UsageError, from_newer_release
from gatepost.text import visible

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class AuditError(GatepostError):
    """The audit log cannot be written or read."""


class AuditLog:
    """Appends events to `path`. Once the file holds `max_bytes` it is renamed, and the chain goes on in a new one."""

    def __init__(self, path: str | os.PathLike[str], *, max_bytes: int = 64 * 2**20) -> None:
        if max_bytes < 1:
            raise UsageError(f"`max_bytes` must be positive, not `{max_bytes}`")
        self.path = os.path.realpath(os.path.expanduser(path))
        self._max_bytes = max_bytes

    def write(self, event: dict[str, Any]) -> None:
        """Append `event` whole, or raise `AuditError` and leave the log as it was."""
        self._write(event, fcntl.LOCK_EX)

    def write_if_free(self, event: dict[str, Any]) -> bool:
        """`write`, unless that would have to wait for the log's lock. Returns whether it wrote."""
        return self._write(event, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _write(self, event: dict[str, Any], lock: int) -> bool:
        # Each field is converted on its own, so that the event does not count towards its input's depth.
        record = {key: jsonable(value) for key, value in event.items()}
        try:
            while not self._try_write(record, lock):
                pass
        except BlockingIOError:
            return False
        except OSError as error:
            problem = f"cannot write the audit log: {(error.strerror or str(error)).lower()}"
            fix = "free some space" if error.errno in _NO_ROOM else "make it a file that you can write"
            raise AuditError(problem, place=visible(self.path), help=f"{fix}, or log elsewhere") from error
        return True

    def _try_write(self, record: dict[str, Any], lock: int) -> bool:
        """Append `record` under the file's lock. Returns False, having written nothing, if the file was rotated."""
        with locked(self.open(), lock) as fd:
            status = os.fstat(fd)
            if not stat.S_ISREG(status.st_mode):
                raise OSError(errno.EINVAL, "not a regular file")
            if not self.is_still_at_path(status):
                return False
            if status.st_mode & 0o077 and status.st_uid == os.geteuid():
                os.fchmod(fd, status.st_mode & 0o700)
            head = self._head(fd)
            if status.st_size >= self._max_bytes:
                newest = max(rotated_numbers(self.path), default=0)
                os.rename(self.path, rotated_name(self.path, max(head.seq, newest + 1)))
                return False
            _append(fd, status.st_size, seal(record, head)[0])
            return True

    def open(self) -> int:
        """A descriptor of the live file, which is made if need be."""
        flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW
        try:
            return os.open(self.path, flags, 0o600)
        except FileNotFoundError:
            _make_private_folder(os.path.dirname(self.path))
            return os.open(self.path, flags, 0o600)

    def is_still_at_path(self, status: os.stat_result) -> bool:
        try:
            return os.path.samestat(status, os.stat(self.path))
        except FileNotFoundError:
            return False

    def _head(self, fd: int) -> Head:
        """The end of the chain, found from the last sealed line and the unsealed lines after it."""
        head, unsealed = Head(), []
        for line in log_backwards(self.path, fd, os.fstat(fd)):
            if version := newer_version(line):  # That release may continue its chain in another way.
                problem = from_newer_release("the audit log's last event", version, VERSION)
                raise AuditError(problem, place=visible(self.path), help=f"{UPGRADE}, or log elsewhere")
            if last := read_seal(line):
                head = last.head
                break
            unsealed.append(line)
        for line in reversed(unsealed):
            head = add_unsealed(line, head)
        return head


def _append(fd: int, size: int, line: bytes) -> None:
    """Write `line` on a line of its own. If that fails, cut the file back to its earlier `size`."""
    torn = size > 0 and os.pread(fd, 1, size - 1) != b"\n"
    data = memoryview((b"\n" if torn else b"") + line + b"\n")
    try:
        while data:
            data = data[os.write(fd, data) :]
    except OSError:
        os.ftruncate(fd, size)
        raise


def _make_private_folder(folder: str) -> None:
    # `makedirs` gives its mode to the last folder only.
    parent = os.path.dirname(folder)
    if not os.path.exists(parent):
        _make_private_folder(parent)
    os.makedirs(folder, 0o700, exist_ok=True)
