"""Runs a confined command in this process's place, and keeps the end of its output to explain a failure."""

from __future__ import annotations

import os
import select
import signal
import stat
import subprocess
import sys
from collections.abc import Sequence
from typing import NoReturn

from gatepost.confinement import Launch

_KEPT = 30_000
"""Bytes."""
_CHUNK = 1 << 20
_OUTPUT, _ERRORS = 1, 2


def run_in_foreground(launch: Launch) -> tuple[int, str]:
    """Gives the command's status and the end of what it wrote. It has this process's input and output."""
    for number in (signal.SIGTERM, signal.SIGHUP):  # The sandbox is then cleared away.
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    if stat.S_ISREG(os.fstat(_ERRORS).st_mode):
        start = os.fstat(_ERRORS).st_size
        status = subprocess.call(launch.argv, env=launch.env, pass_fds=launch.pass_fds)
        return status, _end_of_file(start).decode(errors="replace") if status else ""
    reader, writer = os.pipe()
    # A terminal stays the command's own, since many programs behave otherwise without one.
    passed_to = _ERRORS if os.isatty(_OUTPUT) else _OUTPUT
    output = writer if passed_to == _OUTPUT else None
    process = subprocess.Popen(launch.argv, env=launch.env, pass_fds=launch.pass_fds, stdout=output, stderr=writer)
    os.close(writer)
    try:
        end = _pass_on(reader, passed_to, process)
        return process.wait(), end.decode(errors="replace")
    finally:
        process.kill()


def _end_of_file(start: int) -> bytes:
    try:
        with open(f"/dev/fd/{_ERRORS}", "rb") as file:
            return os.pread(file.fileno(), _KEPT, max(start, os.fstat(_ERRORS).st_size - _KEPT))
    except OSError:  # Not every system lets a file that is open for writing be opened again for reading.
        return b""


def _pass_on(reader: int, stream: int, process: subprocess.Popen[bytes]) -> bytes:
    end, ended = b"", False
    with open(stream, "wb", closefd=False) as output:
        while not ended:
            ended = process.poll() is not None
            if select.select([reader], [], [], 0 if ended else 0.02)[0]:
                if not (data := os.read(reader, _CHUNK)):
                    return end
                output.write(data)
                output.flush()
                end = (end + data)[-_KEPT:]
    # A job that was left in the background may write more, and would die of a closed pipe.
    subprocess.Popen(["/bin/cat"], stdin=reader, stdout=stream, stderr=subprocess.DEVNULL)
    return end


def become(argv: Sequence[str]) -> NoReturn:
    """Replace this process with a command that is not confined."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would inherit that.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(argv[0], list(argv))
    except OSError as error:
        raise OSError(error.errno, error.strerror, argv[0]) from error
