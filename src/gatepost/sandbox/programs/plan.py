"""What the launcher and the keeper are told about one command."""

from __future__ import annotations

from typing import Literal, NamedTuple

Network = Literal["session", "session and machine", "shared"]
"""Whose loopback services a command reaches, or that it shares the whole network of whoever launches it."""


class Plan(NamedTuple):
    """All that is needed to confine one command."""

    bwrap: str
    options: list[str]
    """bubblewrap's arguments, with the command."""
    network: Network
    roots: list[str]
    unwritable: list[str]
    unreadable: list[str]
    caches: dict[str, str]
    """Each cache, and the folder for the session's copy of it."""
    claims: str
    """The folder in which placeholders are tracked."""
    folder: str
    """The session's folder."""
    idle_limit: float | None
    """For how many seconds the session outlasts its last use. With None it ends with this command."""
