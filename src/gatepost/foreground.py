"""Runs a command in this process's place, and keeps the end of its output to explain a failure.

The resident's client loads this, so it does without `subprocess` and `signal`, which take as long as Python's start.
"""

from __future__ import annotations

import os
import select
import stat
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Mapping, Sequence
    from typing import NoReturn
else:
    import _signal as signal

_KEPT = 30_000
"""Bytes."""
_CHUNK = 1 << 20
_INPUT, _OUTPUT, _ERRORS = 0, 1, 2
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


def run_in_foreground(argv: Sequence[str], env: Mapping[str, str]) -> tuple[int, str]:
    """Gives the command's status and the end of what it wrote. It has this process's input and output."""
    for number in (signal.SIGTERM, signal.SIGHUP):  # The sandbox is then cleared away.
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    if stat.S_ISREG(os.fstat(_ERRORS).st_mode):
        start = os.fstat(_ERRORS).st_size
        with _Child(spawn(argv, env, {})) as child:
            status = child.wait()
        return status, _end_of_file(start).decode(errors="replace") if status else ""
    reader, writer = os.pipe()
    # A terminal stays the command's own, since many programs behave otherwise without one.
    passed_to = _ERRORS if os.isatty(_OUTPUT) else _OUTPUT
    with _Child(spawn(argv, env, {passed_to: writer, _ERRORS: writer})) as child:
        os.close(writer)
        end = _pass_on(reader, passed_to, child)
        return child.wait(), end.decode(errors="replace")


def spawn(
    argv: Sequence[str], env: Mapping[str, str], streams: Mapping[int, int | None], *, detached: bool = False
) -> int:
    """Start a program that has no open files but its three streams. `streams` replaces some, and None discards one."""
    inherited = [number for number in map(int, os.listdir("/dev/fd")) if number > _ERRORS and _is_inherited(number)]
    actions: list[tuple[object, ...]] = [
        (os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_RDWR, 0) if file is None else (os.POSIX_SPAWN_DUP2, file, stream)
        for stream, file in streams.items()
    ]
    actions += [(os.POSIX_SPAWN_CLOSE, number) for number in inherited]
    return os.posix_spawn(argv[0], list(argv), env, file_actions=actions, setsid=detached, setsigdef=_IGNORED_BY_PYTHON)


def _is_inherited(descriptor: int) -> bool:
    try:
        return os.get_inheritable(descriptor)
    except OSError:  # It served to list the others.
        return False


class _Child:
    """A process that is killed if it has not ended when its context does."""

    def __init__(self, process: int) -> None:
        self._process = process
        self._status: int | None = None

    def __enter__(self) -> _Child:
        return self

    def __exit__(self, *_: object) -> None:
        if not self.has_ended():
            os.kill(self._process, signal.SIGKILL)
            self.wait()

    def has_ended(self, options: int = os.WNOHANG) -> bool:
        if self._status is None and (found := os.waitpid(self._process, options))[0]:
            self._status = os.waitstatus_to_exitcode(found[1])
        return self._status is not None

    def wait(self) -> int:
        self.has_ended(0)
        assert self._status is not None
        return self._status


def _end_of_file(start: int) -> bytes:
    try:
        with open(f"/dev/fd/{_ERRORS}", "rb") as file:
            return os.pread(file.fileno(), _KEPT, max(start, os.fstat(_ERRORS).st_size - _KEPT))
    except OSError:  # Not every system lets a file that is open for writing be opened again for reading.
        return b""


def _pass_on(reader: int, stream: int, child: _Child) -> bytes:
    end, ended = b"", False
    with open(stream, "wb", closefd=False) as output:
        while not ended:
            ended = child.has_ended()
            if select.select([reader], [], [], 0 if ended else 0.02)[0]:
                if not (data := os.read(reader, _CHUNK)):
                    return end
                output.write(data)
                output.flush()
                end = (end + data)[-_KEPT:]
    # A job that was left in the background may write more, and would die of a closed pipe.
    spawn(["/bin/cat"], {}, {_INPUT: reader, _OUTPUT: stream, _ERRORS: None})
    return end


def become(argv: Sequence[str], variables: Mapping[str, str] | None = None) -> NoReturn:
    """Replace this process with a command that is not confined, and that gets `variables` as well."""
    for number in _IGNORED_BY_PYTHON:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(argv[0], list(argv), {**os.environ, **(variables or {})})
    except OSError as error:
        raise OSError(error.errno, error.strerror, argv[0]) from error
