"""Where a session keeps what lasts between its commands, and how it is ended."""

from __future__ import annotations

import hashlib
import os
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from gatepost.sandbox.base import as_sandbox_errors, scratch_folder
from gatepost.sandbox.programs import messages
from gatepost.sandbox.programs.files import holding_lock, is_locked, remove_tree

IDLE_LIMIT = 3600.0
"""For how many seconds a session outlasts its last use."""
_ABANDONED_AFTER = 24 * 3600
_CLOSING_TIMEOUT = 30


def end_session(session: str) -> None:
    """Stop the processes that a session's commands left running, and discard its `/tmp` and its copies of caches."""
    with as_sandbox_errors():
        if os.path.isdir(folder := _folder_of(session)) and not _tell_keeper(folder, messages.CLOSE):
            _remove_unless_kept(folder)


def session_folder(session: str) -> str:
    """The session's private folder, which is made if need be."""
    folder = _folder_of(session)
    if not os.path.isdir(folder):
        os.makedirs(folder, 0o700, exist_ok=True)
        _remove_abandoned(os.path.dirname(folder))
    os.utime(folder)
    return folder


@contextmanager
def command_folder() -> Iterator[str]:
    """A private folder that lasts for one command."""
    commands = f"{scratch_folder()}/commands"
    os.makedirs(commands, 0o700, exist_ok=True)
    with ExitStack() as stack:
        with holding_lock(commands):
            for left in (f"{commands}/{name}" for name in os.listdir(commands)):
                with suppress(FileNotFoundError):
                    if not is_locked(left):  # Its command was killed.
                        remove_tree(left)
            folder = tempfile.mkdtemp(dir=commands)
            stack.enter_context(holding_lock(folder))
        stack.callback(remove_tree, folder)
        yield folder


def _folder_of(session: str) -> str:
    name = hashlib.sha256(session.encode(errors="backslashreplace")).hexdigest()[:32]
    return f"{scratch_folder()}/sessions-1/{name}"  # The number is the version of the keeper's messages.


def _tell_keeper(folder: str, message: str | None = None) -> bool:
    """Whether the session has a keeper. One that is given a message is waited for."""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_CLOSING_TIMEOUT)
        connection.connect(f"{folder}/{messages.SOCKET}")
        with suppress(OSError):
            if message:
                messages.send(connection, message)
                connection.recv(1)
        return True
    return False


def _remove_unless_kept(folder: str) -> None:
    with holding_lock(os.path.dirname(folder)):
        if not _tell_keeper(folder):
            remove_tree(folder)


def _remove_abandoned(sessions: str) -> None:
    """Clear away after keepers that were killed, and after srt's sessions, which have none."""
    for name in os.listdir(sessions):
        with suppress(OSError):
            if time.time() - os.stat(f"{sessions}/{name}").st_mtime > _ABANDONED_AFTER:
                _remove_unless_kept(f"{sessions}/{name}")
