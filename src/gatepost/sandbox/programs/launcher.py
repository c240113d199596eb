"""Runs one command under bubblewrap, inside the namespaces of its session. Its argument is the file of a `Plan`.

The command is held back until the session's keeper has mounted over the protected paths. The launcher exits as the
command did, and if it is killed, so is all that the command started.

Each command waits for this program's start, so it and what it imports do without `typing`, `socket` and the like.
"""

from __future__ import annotations

import _socket as socket
import fcntl
import marshal
import os
import sys
from types import SimpleNamespace

from . import DOES_NOT_START, command_for, linux, messages
from .messages import HOLD_FD

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Sequence
    from typing import Any, NoReturn

    from .plan import Plan
else:
    import _signal as signal

_CANNOT_START = 126
_ATTEMPTS = 3


def main() -> None:
    linux.die_with_parent()
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        with open(sys.argv[1], "rb") as file:
            plan: Any = SimpleNamespace(**marshal.loads(file.read()))
        status = _run(plan)
    except OSError as error:
        _fail(error)
    os._exit(status if status >= 0 else 128 - status)


def _fail(error: Exception) -> NoReturn:
    print(DOES_NOT_START + messages.describe(error), file=sys.stderr, flush=True)
    os._exit(_CANNOT_START)


def _run(plan: Plan) -> int:
    keeper, not_copied, namespaces = _join_session(plan)
    for cache in not_copied:  # The real cache is better than none.
        at = plan.options.index(f"{plan.caches[cache]}/{messages.MERGED}")
        plan.options[at - 1 : at + 1] = "--ro-bind", cache
    hold, held = socket.socketpair()
    info, info_writer = os.pipe()
    if (bwrap := os.fork()) == 0:
        try:
            _become_bwrap(plan, namespaces, held.fileno(), info_writer)
        except Exception as error:
            _fail(error)
    held.close()
    os.close(info_writer)
    if not hold.recv(1):
        os.waitpid(bwrap, 0)
        raise OSError("bubblewrap could not set it up")
    pid = linux.reported_pid(info)
    _ask(keeper, messages.PROTECT, fds=[os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY)])
    hold.sendall(b"\n")
    status = os.waitstatus_to_exitcode(os.waitpid(bwrap, 0)[1])
    try:
        _ask(keeper, messages.ENDED)
    except OSError:  # The session has ended, and the command's processes with it.
        return status
    return status


def _become_bwrap(plan: Plan, namespaces: Sequence[int], held: int, info: int) -> NoReturn:
    # Only children enter a PID namespace, so bubblewrap itself stays out of reach of the session's processes.
    for kind, namespace in zip(messages.ENTERED, namespaces, strict=False):
        linux.enter(kind, namespace)
    held, info = (fcntl.fcntl(fd, fcntl.F_DUPFD, HOLD_FD + 1) for fd in (held, info))
    for namespace in namespaces:
        os.close(namespace)
    os.dup2(held, HOLD_FD)
    os.close(held)
    # Python ignores these signals, and may have added a locale to its own copy of the environment.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    with open("/proc/self/environ", "rb") as file:
        env = dict(entry.split(b"=", 1) for entry in file.read().split(b"\0") if b"=" in entry[1:])
    os.execve(plan.bwrap, [plan.bwrap, "--info-fd", str(info), *plan.options], env)


def _join_session(plan: Plan) -> tuple[socket.socket, list[str], list[int]]:
    """A connection to the session's keeper, the caches that it could not copy, and the namespaces for the command."""
    for _ in range(_ATTEMPTS):
        keeper = _private_keeper() if plan.idle_limit is None else _session_keeper(plan.folder)
        try:
            return keeper, *_ask(keeper, messages.RUN, tuple(vars(plan).values()))
        except ConnectionError:  # A keeper may end just as we arrive.
            keeper.close()
    raise OSError("its keeper ends as soon as it starts")


def _ask(keeper: socket.socket, kind: str, value: Any = None, fds: Sequence[int] = ()) -> tuple[Any, list[int]]:
    messages.send(keeper, kind, value, fds)
    answer, value, received = messages.receive(keeper)
    if answer != messages.OK:
        raise OSError(value)
    return value, received


def _private_keeper() -> socket.socket:
    ours, theirs = socket.socketpair()
    _start_keeper(theirs)
    return ours


def _session_keeper(folder: str) -> socket.socket:
    connection, address = socket.socket(socket.AF_UNIX), f"{folder}/{messages.SOCKET}"
    if connection.connect_ex(address) == 0:
        return connection
    from .files import holding_lock

    with holding_lock(os.path.dirname(folder)):
        if connection.connect_ex(address):
            os.makedirs(folder, 0o700, exist_ok=True)
            if os.path.lexists(address):
                os.unlink(address)
            listener = socket.socket(socket.AF_UNIX)
            listener.bind(address)
            listener.listen(socket.SOMAXCONN)
            connection.connect(address)
            _start_keeper(listener)
    return connection


def _start_keeper(its_socket: socket.socket) -> None:
    """Start a keeper that is no part of this process's tree, and holds none of its files open. It takes the socket."""
    if child := os.fork():
        its_socket.close()
        os.waitpid(child, 0)
        return
    try:
        os.setsid()
        if os.fork() == 0:
            os.dup2(its_socket.fileno(), 0)
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            for name in os.listdir("/proc/self/fd"):
                os.closerange(max(3, int(name)), int(name) + 1)
            os.chdir("/")
            command = command_for("keeper")
            os.execve(command[0], command, {k: v for k, v in os.environ.items() if k in ("PATH", "LD_LIBRARY_PATH")})
    finally:
        os._exit(0)
