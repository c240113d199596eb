"""What a command tells the person on standard error, apart from its own output."""

import sys

from gatepost.text import visible

ERROR = 2
"""The exit status for a mistake in usage or in a policy."""


def note(message: str) -> None:
    print(f"gatepost: {visible(message, keep=chr(10))}", file=sys.stderr)


def fail(message: str) -> int:
    note(f"error: {message}")
    return ERROR
