"""A worker of the resident: it takes on a client's environment and folder, and does what that client would have.

Whatever goes wrong here ends the worker, and the client sees its connection close.
"""

from __future__ import annotations

import fcntl
import io
import os
import select
import signal
import socket
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stderr
from functools import lru_cache

from gatepost import cli
from gatepost.cli import hook, wrapper
from gatepost.cli.exporting import exporting
from gatepost.confinement import Launch
from gatepost.hosts.hooks.attempts import HOOKS_PARENT, Attempt
from gatepost.resident import connection as terms
from gatepost.resident.connection import receive, send
from gatepost.sandbox.search import keep_trees


def work(resident: socket.socket) -> None:
    """Serve each connection that the resident sends, until it closes the line."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    keep_trees()
    with ExitStack() as until_the_end:
        _serve(resident, until_the_end)


def _serve(resident: socket.socket, until_the_end: ExitStack) -> None:
    privileges, is_new = terms.privileges_of(os.getpid()), True
    while descriptors := socket.recv_fds(resident, 1, 1)[1]:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        with socket.socket(fileno=descriptors[0]) as client:
            client.set_inheritable(False)
            credentials = client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, terms.CREDENTIALS_SIZE)
            if terms.privileges_of(terms.sender_of(credentials)) != privileges:
                return
            client.sendall(terms.READY)
            words, environment, folder, umask, parent, attempt = receive(client)
            if not is_new and terms.lasting_variables(environment) != terms.lasting_variables(os.environb):
                return
            _take_on(environment)
            if is_new and attempt:
                until_the_end.enter_context(exporting())
            is_new = False
            os.chdir(folder)
            os.umask(umask)
            HOOKS_PARENT.set(parent)
            reply = _hook(client, words, Attempt(*attempt)) if attempt else _wrapper(client, words)
            os.chdir("/")
            try:
                resident.send(b".")  # This comes first, so that the client's next call finds this worker free.
            finally:
                send(client, *reply)


def _take_on(environment: dict[bytes, bytes]) -> None:
    for name in os.environb.keys() - environment.keys():
        del os.environb[name]
    os.environb.update(environment.items() - os.environb.items())


def _hook(client: socket.socket, words: list[str], attempt: Attempt) -> tuple[object, ...]:
    # A client says nothing more unless it ends, and then its worker is stopped just as the hook itself would be.
    flags = fcntl.fcntl(client, fcntl.F_GETFL)
    fcntl.fcntl(client, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(client, fcntl.F_SETSIG, signal.SIGTERM)
    fcntl.fcntl(client, fcntl.F_SETFL, flags | os.O_ASYNC)
    if select.select([client], [], [], 0)[0]:
        raise ConnectionError("the client has ended")
    reply = hook.answer(_parsed(tuple(words)), attempt)
    fcntl.fcntl(client, fcntl.F_SETFL, flags)
    return terms.DONE, *reply


@lru_cache(maxsize=16)
def _parsed(words: tuple[str, ...]) -> Namespace:
    return cli.parse(words)


def _wrapper(client: socket.socket, words: list[str]) -> tuple[object, ...]:
    starter = _ClientStarts(client)
    _, host, _, *given = words
    with redirect_stderr(io.StringIO()) as errors:
        status = cli.reporting_errors(lambda: wrapper.run(host, given, starter))
    if starter.to_become:
        return terms.UNCONFINED, *starter.to_become
    return terms.DONE, status, b"", errors.getvalue().encode(errors="backslashreplace")


class _ClientStarts:
    """Has the client start the command, which so stays the host's descendant and ends with it."""

    def __init__(self, client: socket.socket) -> None:
        self._client = client
        self.to_become: tuple[object, ...] = ()

    def unconfined(self, argv: Sequence[str], variables: dict[str, str]) -> int:
        self.to_become = list(argv), variables
        return 0

    def confined(self, launch: Launch) -> tuple[int, str]:
        send(self._client, terms.CONFINED, launch.argv, launch.env)
        status, output = receive(self._client)
        return status, output
