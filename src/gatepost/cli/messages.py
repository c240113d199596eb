"""What a command tells the person on standard error, apart from its own output."""

import sys

from gatepost.text import visible

ERROR = 2
"""The exit status for a mistake in usage or in a policy."""


def note(message: str, help: str = "") -> None:
    text = f"{message}\n  help: {help}" if help else message
    print(f"gatepost: {visible(text, keep=chr(10))}", file=sys.stderr)


def fail(message: str, help: str = "") -> int:
    note(f"error: {message}", help)
    return ERROR


def message_of(error: Exception) -> str:
    if not isinstance(error, OSError):
        return str(error)
    return f"{f'{error.filename}: ' if error.filename else ''}{(error.strerror or str(error)).lower()}"
