"""Finding the coding agent that started the hook, for what only its command line or its streams tell."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from msgspec import Struct

from gatepost.hosts.hooks.attempts import parent_process

_ANCESTORS = 4


class Process(Struct, frozen=True):
    id: int
    words: tuple[str, ...]
    started: float
    """In seconds since the epoch."""

    @property
    def options(self) -> set[str]:
        return {word.partition("=")[0] for word in self.words}

    def values_of(self, option: str) -> list[str]:
        """The words after each use of an option that takes any number of them."""
        values, current = [], ""
        for word in self.words:
            current, _, value = word.partition("=") if word.startswith("-") else (current, "", word)
            values += [value] if current == option and value else []
        return values


def running(*programs: str) -> Process | None:
    """The nearest ancestor that is one of `programs`, or an interpreter that runs one. None if /proc shows none."""
    process = parent_process()
    with suppress(OSError):
        for _ in range(_ANCESTORS):
            with open(f"/proc/{process}/cmdline", errors="replace") as file:
                words = file.read().split("\0")
            with open(f"/proc/{process}/stat", errors="replace") as file:
                status = file.read().rpartition(")")[2].split()
            script = next((word for word in words[1:] if not word.startswith("-")), "")
            if {os.path.basename(words[0]), os.path.basename(script)}.intersection(programs):
                booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
                return Process(process, tuple(words), booted + int(status[19]) / os.sysconf("SC_CLK_TCK"))
            process = int(status[1])
    return None
