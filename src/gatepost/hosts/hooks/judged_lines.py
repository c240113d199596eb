"""What the hook leaves for the wrapper: the lines that it has judged, and where each is to run.

They lie in gatepost's own folder, which no confined command can read or change. Each serves one run of its line.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress

import msgspec

from gatepost.digests import digest_of
from gatepost.paths import places

_KEPT_FOR = 24 * 3600
"""Seconds. A line that the host or the person refuses is never taken."""


class JudgedLine(msgspec.Struct, frozen=True, kw_only=True):
    line: str
    session: str
    confined: bool
    asked: bool
    """It comes to the wrapper only if a person says yes."""
    workspace: str
    policy_file: str | None = None
    context: dict[str, object] | None = None
    paths: frozenset[bytes] = frozenset()
    """The files that it named when it was judged. By the time that it runs, a link or a glob may lead to others."""


def key_of(session: str, line: str) -> str:
    return digest_of(session)[:8] + digest_of(line)[:24]


def leave(judged: JudgedLine, call_id: str | None) -> str:
    """Leave a line for the wrapper, and give the key by which to take it."""
    folder, key = _folder(), key_of(judged.session, judged.line)
    os.makedirs(folder, 0o700, exist_ok=True)
    for entry in os.scandir(folder):
        with suppress(FileNotFoundError):
            if time.time() - entry.stat().st_mtime > _KEPT_FOR:
                os.unlink(entry.path)
    # The hook may be installed twice, and then still leaves one line for one call.
    unique = os.urandom(8).hex()
    name = f"{key}-{'confined' if judged.confined else 'outside'}-{digest_of(call_id or unique)[:16]}"
    with open(f"{folder}/.{unique}", "xb") as file:
        file.write(msgspec.json.encode(judged))
    os.rename(file.name, f"{folder}/{name}")
    return key


def take(key: str) -> JudgedLine | None:
    """If two calls have the same line, the confined one comes first, so that it cannot use the other's way out."""
    for path in _paths(f"{key}-"):
        with suppress(FileNotFoundError), open(path, "rb") as file:
            judged = msgspec.json.decode(file.read(), type=JudgedLine)
            if not in_hosts_sandbox():
                os.unlink(path)
            return judged
    return None


def in_hosts_sandbox() -> bool:
    """Whether a host's own sandbox is around this process. The hook wrote to the folder, but there it is read-only."""
    return os.path.isdir(_folder()) and not os.access(_folder(), os.W_OK)


def withdraw(session: str) -> None:
    """Take back all that a session's wrapper has not taken."""
    for path in _paths(digest_of(session)[:8]):
        with suppress(FileNotFoundError):
            os.unlink(path)


def _paths(start: str) -> list[str]:
    folder = _folder()
    names = os.listdir(folder) if os.path.isdir(folder) else ()
    return sorted(f"{folder}/{name}" for name in names if name.startswith(start))


def _folder() -> str:
    return f"{places.gatepost_home()}/judged-lines-1"  # The number is the version of their format.
