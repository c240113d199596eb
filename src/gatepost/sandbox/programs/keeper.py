"""Keeps what the commands of one session share: namespaces, processes, copies of caches and forwarded ports.

The first launcher starts it, with a socket as its standard input: a listening one, or the connection of a command that
has no session. It ends when the session is closed or has been idle. However it ends, the session's processes end too.
"""

from __future__ import annotations

import os
import resource
import select
import signal
import socket
import threading
import time
from contextlib import ExitStack, suppress

from . import messages
from .caches import CacheCopies
from .files import holding_lock, remove_tree
from .namespaces import Namespaces
from .plan import Plan
from .ports import Ports
from .protection import Protection

_TICK = 0.2
"""Seconds between looks at the session's processes, mounts and ports."""


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    given = socket.socket(fileno=0)
    listener = given if given.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN) else None
    connection = listener.accept()[0] if listener else given
    plan = Plan(*messages.receive(connection)[1])
    try:
        keeper = _Keeper(plan)
    except OSError as error:
        messages.send(connection, messages.FAILED, messages.describe(error))
        return
    if listener:
        keeper.keep(listener, connection)
    else:
        keeper.serve(connection, plan)
    os._exit(0)


class _Keeper:
    def __init__(self, first: Plan) -> None:
        self._first = first
        os.makedirs(f"{first.folder}/tmp", exist_ok=True)  # The keeper before may have just taken it along.
        self._namespaces = Namespaces(first.bwrap, first.folder)
        self._caches = CacheCopies()
        self._ports = Ports(self._namespaces.fds["net"])
        self._commands: list[threading.Thread] = []
        self._in_foreground: set[socket.socket] = set()

    def keep(self, listener: socket.socket, first: socket.socket) -> None:
        """Serve commands until the session is over, and then clear it away."""
        folder, closer = self._first.folder, None
        address = os.open(f"{folder}/{messages.SOCKET}", os.O_PATH)
        self._start_serving(first, self._first)
        with suppress(KeyboardInterrupt):
            closer = self._accept_commands(listener, address)
        self._namespaces.end()
        self._caches.close()
        # The folder moves away first, so that the session's next command can begin anew at once.
        with suppress(OSError), holding_lock(os.path.dirname(folder)):
            if os.fstat(address).st_nlink:
                os.rename(folder, f"{folder}-{os.getpid()}")
            listener.close()
        self._ports.close()
        for command in self._commands:
            command.join(5)
        if closer:
            closer.close()
        remove_tree(f"{folder}-{os.getpid()}")

    def _accept_commands(self, listener: socket.socket, address: int) -> socket.socket | None:
        """Returns the connection that closed the session, if one did."""
        assert self._first.idle_limit is not None
        last_used = time.monotonic()
        # If someone removes the socket, nobody can find or close this session any more.
        while self._namespaces.are_alive() and os.fstat(address).st_nlink:
            self._commands = [command for command in self._commands if command.is_alive()]
            if self._commands:
                self._ports.update()
            if _is_readable(listener, _TICK if self._commands else min(5, self._first.idle_limit)):
                connection = listener.accept()[0]
                with suppress(OSError):
                    connection.settimeout(5)
                    kind, plan, _ = messages.receive(connection)
                    if kind == messages.CLOSE:
                        return connection
                    connection.settimeout(None)
                    self._start_serving(connection, Plan(*plan))
                    last_used = time.monotonic()
            if self._in_foreground or self._ports.was_visited():
                last_used = time.monotonic()
            elif time.monotonic() - last_used > self._first.idle_limit:
                break
        return None

    def _start_serving(self, connection: socket.socket, plan: Plan) -> None:
        self._in_foreground.add(connection)
        self._commands.append(threading.Thread(target=self.serve, args=(connection, plan), daemon=True))
        self._commands[-1].start()

    def serve(self, connection: socket.socket, plan: Plan) -> None:
        """See one command through, from its start until the last of its processes ends."""
        with connection:
            try:
                self._see_through(connection, plan)
                answer: tuple[str, str | None] = messages.OK, None
            except Exception as error:
                answer = messages.FAILED, messages.describe(error)
            self._in_foreground.discard(connection)
            if plan.idle_limit is None:
                self._namespaces.end()
            self._ports.update()
            with suppress(OSError):
                messages.send(connection, *answer)

    def _see_through(self, connection: socket.socket, plan: Plan) -> None:
        not_copied = self._caches.prepare(plan.caches)
        shared = [self._namespaces.fds[kind] for kind in messages.ENTERED[:-1]]
        network = [] if plan.network == "shared" else [self._ports.network(plan.network == "session and machine")]
        messages.send(connection, messages.OK, not_copied, (*shared, *network))
        (mounts,) = messages.receive(connection)[2]
        with ExitStack() as stack:
            stack.callback(os.close, mounts)
            protection = Protection(plan, mounts, self._namespaces.fds["mnt"])
            stack.callback(protection.release)
            stack.callback(self._namespaces.kill_processes, mounts)  # No process may outlast its protection.
            protection.apply()
            messages.send(connection, messages.OK)
            while not _is_readable(connection, _TICK):
                protection.restore()
            messages.receive(connection)
            if plan.idle_limit is None or not self._namespaces.has_processes(mounts):
                return
            self._in_foreground.discard(connection)
            self._ports.update()
            messages.send(connection, messages.OK)
            while self._namespaces.has_processes(mounts):
                time.sleep(_TICK)
                protection.restore()


def _is_readable(connection: socket.socket, seconds: float) -> bool:
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(seconds * 1000))
