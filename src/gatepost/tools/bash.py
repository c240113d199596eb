"""The shell tool: a fresh bash with a time limit and bounded output.

Its whole process group ends with it. Only a sandbox, which can keep track of them, lets jobs go on in the background.
"""

from __future__ import annotations

import os
import select
import selectors
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any

from gatepost.confinement import Launch
from gatepost.tools.spec import ToolContext, ToolError

TIME_LIMIT = 120.0
"""Seconds."""
MAX_OUTPUT = 30_000
"""Bytes that are kept: half from the start, half from the end."""
_MAX_ARGUMENT = 100_000  # Linux takes at most 128 KiB in one argument
# With these, bash would run something other than what was judged.
_CHANGES_BASH = (
    "BASH_ENV",
    "BASH_FUNC_",
    "BASH_COMPAT",
    "BASHOPTS",
    "SHELLOPTS",
    "GLOBIGNORE",
    "CDPATH",
    "POSIXLY_",
    "PS4",
)


def bash(context: ToolContext, command: str, time_limit: float | None = None) -> str:
    limit = TIME_LIMIT if time_limit is None else time_limit
    output = Output()
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with started(context, command, start_new_session=True, **pipes) as process:
        assert process.stdout is not None
        try:
            ending = _watch(process, process.stdout, output, context, limit)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        status = exit_status(process.wait())
        if context.sandbox and not ending:
            keep_reading(process.stdout.fileno(), subprocess.DEVNULL)
    note = ending or (f"exit code {status}" if status else "")
    text = output.text()
    if not note:
        return text
    why = "" if ending else context.explain_failure(status, text)
    return f"{text.rstrip()}\n[{note}] {why}".rstrip().lstrip("\n")


def keep_reading(source: int, target: int) -> None:
    """Have another process copy what jobs in the background still write, since a closed pipe would break them."""
    poll = select.poll()
    poll.register(source, select.POLLHUP)
    if not poll.poll(0):
        copy = ("/bin/sh", "-c", "exec 3<&0; command -p cat <&3 &")
        subprocess.run(copy, stdin=source, stdout=target, stderr=subprocess.DEVNULL, cwd="/", start_new_session=True)


def exit_status(code: int) -> int:
    """A process's return code as a shell reports it."""
    return code if code >= 0 else 128 - code


@contextmanager
def started(context: ToolContext, command: str, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Start bash on `command`, in the sandbox if there is one."""
    program = shutil.which("bash")
    if program is None:
        raise ToolError("bash is not installed")
    with ExitStack() as stack:
        if len(encoded := os.fsencode(command)) > _MAX_ARGUMENT:
            options["stdin"] = script = stack.enter_context(tempfile.TemporaryFile())
            script.write(encoded)
            script.seek(0)
            dropped = "\n" * command.endswith("\n")  # by `$(…)`, though it matters after a backslash
            command = f'eval -- "$(command -p cat){dropped}" </dev/null'
        launch = Launch((program, "--noprofile", "--norc", "-c", "--", command), dict(os.environ))
        if context.sandbox is not None:
            if context.confinement is None:
                raise ToolError("there is a sandbox, but nothing that says what it must confine")
            launch = stack.enter_context(context.sandbox.wrap(launch.argv, context.cwd, context.confinement()))
        env = {name: value for name, value in launch.env.items() if not name.startswith(_CHANGES_BASH)}
        env |= {"PWD": context.cwd, "HOME": context.workspace.home}
        yield stack.enter_context(
            subprocess.Popen(launch.argv, cwd=context.cwd, env=env, pass_fds=launch.pass_fds, **options)
        )


def _watch(
    process: subprocess.Popen[bytes], pipe: IO[bytes], output: Output, context: ToolContext, limit: float
) -> str:
    """Gather output until bash ends, or must be stopped. Returns why it must, if so."""
    deadline = time.monotonic() + limit
    ended = False
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while not ended:
            if context.signal.cancelled:
                return "cancelled"
            if time.monotonic() > deadline:
                return f"stopped at the time limit of {limit:g} seconds"
            # A job left in the background keeps the pipe open, so its end is not waited for.
            ended = process.poll() is not None
            if not selector.get_map():
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.05)
            elif selector.select(0 if ended else 0.05) and not output.add(os.read(pipe.fileno(), 1 << 20)):
                selector.unregister(pipe)
    return ""


class Output:
    """The start and the end of what a command wrote."""

    def __init__(self) -> None:
        self._head = self._tail = b""
        self._size = 0

    def add(self, data: bytes) -> bool:
        room = MAX_OUTPUT // 2 - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:])[-(MAX_OUTPUT // 2) :]
        self._size += len(data)
        return bool(data)

    def text(self) -> str:
        lost = self._size - len(self._head) - len(self._tail)
        gap = f"\n[{lost:,} bytes left out]\n".encode() if lost else b""
        return (self._head + gap + self._tail).decode(errors="replace")
