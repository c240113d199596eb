"""Passes a command's output on to this process's own, and keeps the end of it."""

from __future__ import annotations

import fcntl
import os
import select
import termios
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from gatepost.tools.bash import Output, keep_reading

_STREAMS = {"stdout": 1, "stderr": 2}
_READS_AFTER_THE_END = 64


@contextmanager
def copied_output(output: Output) -> Iterator[dict[str, int]]:
    """The streams to start a command with, as arguments of `subprocess.Popen`. It must end before the context does.

    A command whose output goes to a terminal gets a terminal, so that it has colours and can use a pager.
    """
    streams: dict[str, int] = {}
    copies: dict[int, int] = {}
    with ExitStack() as stack, ExitStack() as commands_ends:
        for name, own in _STREAMS.items():
            if copies and os.path.sameopenfile(1, 2):  # One stream keeps the two in order.
                streams[name] = streams["stdout"]
                continue
            reader, streams[name] = _terminal_like(own) if os.isatty(own) else os.pipe()
            stack.callback(os.close, reader)
            commands_ends.callback(os.close, streams[name])
            copies[reader] = own
            if own == 1 and os.isatty(own) and os.path.sameopenfile(0, own) and _is_in_foreground():
                stack.enter_context(_passing_keys())
                streams["stdin"], copies[0] = streams[name], reader
        ended = threading.Event()
        copier = threading.Thread(target=_copy, args=(copies, output, ended), daemon=True)
        stack.callback(copier.join)
        stack.callback(ended.set)
        copier.start()
        yield streams


def _terminal_like(own: int) -> tuple[int, int]:
    reader, writer = os.openpty()
    termios.tcsetattr(writer, termios.TCSANOW, termios.tcgetattr(own))
    fcntl.ioctl(writer, termios.TIOCSWINSZ, fcntl.ioctl(own, termios.TIOCGWINSZ, bytes(8)))
    return reader, writer


def _is_in_foreground() -> bool:
    with suppress(OSError):
        return os.tcgetpgrp(0) == os.getpgrp()
    return False


@contextmanager
def _passing_keys() -> Iterator[None]:
    """Leave echo and line editing to the command's terminal. Ctrl-C still interrupts this process."""
    before, changed = termios.tcgetattr(0), termios.tcgetattr(0)
    changed[0] &= ~termios.ICRNL
    changed[1] &= ~termios.OPOST
    changed[3] &= ~(termios.ECHO | termios.ICANON | termios.IEXTEN)
    changed[6][termios.VMIN], changed[6][termios.VTIME] = 1, 0
    termios.tcsetattr(0, termios.TCSANOW, changed)
    try:
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, before)


def _copy(copies: dict[int, int], output: Output, ended: threading.Event) -> None:
    """Copy from each descriptor to its target. What a job in the background writes later is left to another process."""
    reads_left = _READS_AFTER_THE_END
    while copies.keys() - {0} and reads_left:
        if is_over := ended.is_set():
            copies.pop(0, None)
            reads_left -= 1
        ready = select.select(list(copies), [], [], 0 if is_over else 0.05)[0]
        if is_over and not ready:
            break
        for source in ready:
            if not _copy_once(source, copies[source], output):
                del copies[source]
    for source in copies.keys() - {0}:
        keep_reading(source, copies[source])


def _copy_once(source: int, target: int, output: Output) -> bool:
    """False if there will be no more to copy."""
    try:
        data = rest = os.read(source, 1 << 16)
        while rest:
            select.select([], [target], [])
            rest = rest[os.write(target, rest) :]
    except OSError:
        if source:  # Whoever read our output has gone, and the command must find that out as it would by itself.
            with open(os.devnull, "rb") as nothing:
                os.dup2(nothing.fileno(), source, inheritable=False)
        return False
    return output.add(data) if source else bool(data)
