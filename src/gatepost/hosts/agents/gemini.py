"""Whether Gemini CLI has anyone to ask. Headless, it waits for ever on an ask, and its event does not say so."""

from __future__ import annotations

import os
from stat import S_ISCHR

_ANCESTORS = 4
_INTERACTIVE = ("-i", "--prompt-interactive", "--acp", "--experimental-acp")


def can_ask() -> bool:
    """Applies Gemini's own test to the Gemini that started this process. True if /proc does not show one."""
    process = os.getppid()
    try:
        for _ in range(_ANCESTORS):
            with open(f"/proc/{process}/cmdline", errors="replace") as file:
                words = file.read().split("\0")
            program = next((word for word in words[1:] if not word.startswith("-")), "")
            if {"gemini", "gemini.js"} & {os.path.basename(words[0]), os.path.basename(program)}:
                return _is_interactive(process, {word.partition("=")[0] for word in words})
            with open(f"/proc/{process}/stat", errors="replace") as file:
                process = int(file.read().rpartition(")")[2].split()[1])
    except OSError:
        pass
    return True


def _is_interactive(process: int, options: set[str]) -> bool:
    if options.intersection(_INTERACTIVE):
        return True
    if options & {"-p", "--prompt"} or "true" in (os.environ.get("CI"), os.environ.get("GITHUB_ACTIONS")):
        return False
    # By kind and not by name, since a terminal from outside a container has no name in it.
    streams = (os.stat(f"/proc/{process}/fd/{fd}") for fd in (0, 1))
    return all(S_ISCHR(stream.st_mode) and stream.st_rdev != os.stat(os.devnull).st_rdev for stream in streams)
