"""Forwards TCP ports between a session's loopback and the machine's.

A port that a session's process listens on is opened on the machine's loopback too, if it is free there. The machine's
own ports are opened only in a second network, which is for the commands that the policy lets reach `localhost`.
"""

from __future__ import annotations

import errno
import os
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from . import linux
from .files import read
from .namespaces import new_network

T = TypeVar("T")
INBOX_PORT = 8377
"""The web inbox's usual port is never forwarded: a server there could catch the token of a page that is still open."""
_MAX_PORTS = 256
_LISTENING = b"0A"
_LOOPBACKS = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"))
# These are 127.0.0.1, ::1, ::ffff:127.0.0.1 and the two wildcards, as a little-endian kernel lists them.
_ON_LOOPBACK = frozenset((b"100007F", b"1000000", b"FFFF00000100007F", b""))


def listening_ports() -> dict[int, set[int]]:
    """The TCP ports that answer on this thread's loopback, each with the inodes of its sockets."""
    ports: dict[int, set[int]] = {}
    for version in filter(_may_have_sockets, ("", "6")):
        with suppress(FileNotFoundError), open(f"/proc/thread-self/net/tcp{version}", "rb") as table:
            for fields in map(bytes.split, table):
                address, _, port = fields[1].partition(b":")
                if fields[3] == _LISTENING and address.lstrip(b"0") in _ON_LOOPBACK:
                    ports.setdefault(int(port, 16), set()).add(int(fields[9]))
    return ports


def _may_have_sockets(version: str) -> bool:
    """To list even no sockets takes milliseconds, as the kernel goes through the table that all networks share."""
    with suppress(FileNotFoundError):
        return f"TCP{version}: inuse 0".encode() not in read(f"/proc/thread-self/net/sockstat{version}")
    return True


class _Network:
    """A network namespace, with a thread that stays in it to make its sockets."""

    def __init__(self, enter: Callable[[], int]) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], SimpleQueue[Any]]] = SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()
        self.fd = self.run(enter)

    def run(self, job: Callable[[], T]) -> T:
        answers: SimpleQueue[T | Exception] = SimpleQueue()
        self._jobs.put((job, answers))
        if isinstance(answer := answers.get(), Exception):
            raise answer
        return answer

    def new_socket(self, family: socket.AddressFamily) -> socket.socket:
        return self.run(lambda: socket.socket(family))

    def _work(self) -> None:
        while True:
            job, answers = self._jobs.get()
            try:
                answers.put(job())
            except Exception as error:
                answers.put(error)


class _Forward:
    """Listens on a port in one network, and passes each connection to the same port in another."""

    def __init__(self, port: int, source: _Network, target: _Network, on_use: Callable[[], None]) -> None:
        self._port, self._target, self._on_use = port, target, on_use
        self._listeners: list[socket.socket] = []
        # It takes both addresses or neither, so that `localhost` never leads here while another service has the port.
        with ExitStack() as stack:
            for family, address in _LOOPBACKS:
                try:
                    listener = stack.enter_context(source.new_socket(family))
                    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                    listener.bind((address, port))
                    self._listeners.append(listener)
                except OSError as error:
                    if error.errno not in (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL):
                        raise
            for listener in self._listeners:
                listener.listen(socket.SOMAXCONN)
            stack.pop_all()
        self.inodes = {os.fstat(listener.fileno()).st_ino for listener in self._listeners}
        for listener in self._listeners:
            threading.Thread(target=self._accept, args=(listener,), daemon=True).start()

    def close(self) -> None:
        for listener in self._listeners:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)  # This wakes the thread that accepts, which then closes it.

    def _accept(self, listener: socket.socket) -> None:
        with listener, suppress(OSError):
            while True:
                threading.Thread(target=self._connect, args=(listener.accept()[0],), daemon=True).start()

    def _connect(self, client: socket.socket) -> None:
        with client, suppress(OSError):
            for family, address in _LOOPBACKS:
                with self._target.new_socket(family) as server:
                    if server.connect_ex((address, self._port)) == 0:
                        back = threading.Thread(target=self._copy, args=(server, client), daemon=True)
                        back.start()
                        self._copy(client, server)
                        back.join()
                        return

    def _copy(self, source: socket.socket, target: socket.socket) -> None:
        with suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                self._on_use()
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_WR)


class Ports:
    def __init__(self, session_network: int) -> None:
        def enter_session() -> int:
            linux.enter("net", session_network)
            return session_network

        self._lock = threading.RLock()
        self._machine, self._session = _Network(lambda: -1), _Network(enter_session)
        self._with_machine: _Network | None = None
        self._forwards: dict[tuple[int, _Network, _Network], _Forward] = {}
        self._visited = self._closed = False

    def network(self, reaches_machine: bool) -> int:
        """The network namespace for a command."""
        if not reaches_machine:
            return self._session.fd
        with self._lock:
            self._with_machine = self._with_machine or _Network(new_network)
            self.update()
            return self._with_machine.fd

    def update(self) -> None:
        """Open and close ports, to match what is listening now."""
        with self._lock:
            routes = [(self._machine, self._session)]
            if self._with_machine:
                routes += [(self._machine, self._with_machine), (self._with_machine, self._session)]
                routes += [(self._with_machine, self._machine)]
            for source, target in routes:
                self._update_route(source, target)

    def was_visited(self) -> bool:
        """Whether a client outside has used a server of the session since this was last asked."""
        visited, self._visited = self._visited, False
        return visited

    def close(self) -> None:
        self._closed = True
        self.update()

    def _update_route(self, source: _Network, target: _Network) -> None:
        def on_use() -> None:
            self._visited |= source is self._machine

        own = {inode for forward in self._forwards.values() for inode in forward.inodes}
        listening = {} if self._closed else target.run(listening_ports)
        listening.pop(INBOX_PORT, None)
        wanted = [(port, source, target) for port, inodes in sorted(listening.items()) if inodes - own][:_MAX_PORTS]
        for key in [key for key in self._forwards if key[1:] == (source, target) and key not in wanted]:
            self._forwards.pop(key).close()
        for key in wanted:
            with suppress(OSError):  # The port is taken, and may be free next time.
                self._forwards[key] = self._forwards.get(key) or _Forward(*key, on_use)
