"""What a hook and the resident's client must agree on. The client loads this, so it imports little."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

Reply = tuple[int, bytes, bytes]
"""How the hook's process is to end: its status, its output and its errors."""
MAX_EVENT = 32_000_000
"""Bytes."""
DEADLINE = 20.0
"""Seconds. It must pass before the timeout that `install` gives the host."""
BLOCKS = 2
"""The exit status with which a hook blocks a call. The hosts carry on after any other failure."""
STOPPED = "it was stopped before it had an answer"


def too_late(deadline: float) -> str:
    return f"no verdict within the deadline of {deadline:g} seconds"


def blocked_because(reason: str) -> bytes:
    message = f"gatepost blocked the call, as it could not judge it: {reason}"
    return f"{message}\n  help: `gatepost doctor` checks the set-up\n".encode(errors="replace")


def block(reason: str) -> NoReturn:
    finish(BLOCKS, errors=blocked_because(reason))


def finish(status: int, output: bytes = b"", errors: bytes = b"") -> NoReturn:
    """Print, and end the process at once: the host is waiting, and nothing is left to tidy."""
    try:
        for stream, data in ((2, errors), (1, output)):
            while data:
                data = data[os.write(stream, data) :]
    except OSError:
        os._exit(status or BLOCKS)
    os._exit(status)
