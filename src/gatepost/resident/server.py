"""The resident: it loads gatepost once, and hands each connection to a worker that it has forked.

A worker serves one request at a time, and only clients with the same environment, as those of one host's session
have. So nothing that it remembers can come from another's variables, and a slow call holds up no other.
"""

from __future__ import annotations

import gc
import os
import pkgutil
import selectors
import signal
import socket
import sys
import time
from contextlib import suppress
from importlib import import_module

from gatepost.resident.connection import KEY_SIZE, PACKAGE

IDLE_LIMIT = 900.0
"""Seconds without a request, after which a worker ends, and so does the resident."""
_MAX_IDLE_WORKERS = 8
_LOOKS_EVERY = 2.0
_PRELOADED = ("hosts.agents", "hosts.hooks", "rules", "shell")
"""Packages that load their modules on first use, which each worker would do again."""


def main() -> None:
    """The listening socket is standard input. The arguments are its path and inode, and the client's package."""
    address, inode, package = sys.argv[1:]
    listener = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.chdir("/")
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel then reaps the workers.
    resident = _Resident(listener, address, int(inode))
    try:
        if os.path.samefile(package, PACKAGE):
            preload()
            gc.freeze()  # A collection in a worker would copy every page that it shares.
            resident.serve()
    finally:
        if resident.is_reachable():
            os.unlink(address)


def preload() -> None:
    import_module("gatepost.resident.worker")
    import_module("gatepost.cli.hook_reply")
    for name in _PRELOADED:
        package = import_module(f"gatepost.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)


class _Installation:
    """The files that this process runs, as they were before it loaded them."""

    def __init__(self) -> None:
        # A library that is installed or removed changes the folder that it is in.
        self._paths = [sys.executable, *filter(os.path.isdir, sys.path)]
        for folder, inner, files in os.walk(PACKAGE):
            inner[:] = (name for name in inner if name != "__pycache__")
            self._paths += (f"{folder}/{name}" for name in files)
        self._stamps = self._look()

    def has_changed(self) -> bool:
        try:
            return self._look() != self._stamps
        except OSError:
            return True

    def _look(self) -> list[int]:
        return [os.stat(path).st_ctime_ns for path in self._paths]


class _Resident:
    def __init__(self, listener: socket.socket, address: str, inode: int) -> None:
        self._listener, self._address, self._inode = listener, address, inode
        self._installation = _Installation()
        self._selector = selectors.PollSelector()
        self._workers: dict[socket.socket, bytes] = {}
        """The line to each worker, and the key of the environment that it serves."""
        self._idle: dict[socket.socket, float] = {}
        """Since when each worker that has no request has waited, longest first."""
        self._last_request = time.monotonic()

    def is_reachable(self) -> bool:
        try:
            return os.stat(self._address).st_ino == self._inode
        except OSError:
            return False

    def serve(self) -> None:
        """Return when it is idle, replaced or out of date. A worker that has a request finishes it."""
        self._listener.setblocking(True)
        self._selector.register(self._listener, selectors.EVENT_READ)
        while time.monotonic() - self._last_request < IDLE_LIMIT and self.is_reachable():
            ready = [key.data or self._listener for key, _ in self._selector.select(_LOOKS_EVERY)]
            # Workers come first, so that one which has just finished gets the next request.
            for one in sorted(ready, key=lambda one: one not in self._workers):
                if one in self._workers:
                    self._hear_from(one)
                elif one is self._listener:
                    self._watch(self._listener.accept()[0])
                elif self._installation.has_changed():
                    return
                else:
                    self._hand_over(one)
            for worker, since in list(self._idle.items()):
                if len(self._idle) > _MAX_IDLE_WORKERS or time.monotonic() - since > IDLE_LIMIT:
                    self._dismiss(worker)

    def _watch(self, one: socket.socket) -> None:
        self._selector.register(one, selectors.EVENT_READ, one)

    def _hear_from(self, worker: socket.socket) -> None:
        with suppress(OSError):
            if worker.recv(1):
                self._idle[worker] = time.monotonic()
                return
        self._dismiss(worker)

    def _dismiss(self, worker: socket.socket) -> None:
        self._selector.unregister(worker)
        self._idle.pop(worker, None)
        del self._workers[worker]
        worker.close()

    def _hand_over(self, connection: socket.socket) -> None:
        self._last_request = time.monotonic()
        with suppress(OSError):  # The client then does the work itself.
            if len(key := connection.recv(KEY_SIZE)) == KEY_SIZE:
                worker = next((one for one in reversed(self._idle) if self._workers[one] == key), None)
                worker = worker or self._new_worker(key)
                self._idle.pop(worker, None)
                socket.send_fds(worker, [b"."], [connection.fileno()])
        self._selector.unregister(connection)
        connection.close()

    def _new_worker(self, key: bytes) -> socket.socket:
        from gatepost.resident.worker import work

        ours, theirs = socket.socketpair()
        if os.fork() == 0:
            try:
                # A client learns that its worker has died when the last copy of their connection is closed.
                for other in (ours, *(one.data or self._listener for one in self._selector.get_map().values())):
                    other.close()
                work(theirs)
            finally:
                os._exit(0)
        theirs.close()
        self._workers[ours] = key
        self._watch(ours)
        return ours
