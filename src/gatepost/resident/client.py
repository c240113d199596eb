"""What the host starts for a hook or a wrapper. It has the resident do the work, or else does it by itself."""

from __future__ import annotations

import _socket as socket
import os
import sys
import time

from gatepost import hook_terms
from gatepost.resident import connection as terms
from gatepost.resident.connection import receive, send

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import NoReturn
else:
    import _signal as signal

_PATIENCE = 3.0
"""Seconds that a resident has to take a request."""
_STARTS_WITHIN = 15.0
"""A silent resident that is older than this many seconds is hung, and is replaced."""
_PREPARES_WITHIN = 300.0
"""Seconds for a confined command's set-up, whose first search of a large tree on a slow disk takes long."""
_CLEARS_UP_WITHIN = 30.0
_NOT_RUN = 126
_BACKLOG = 1024


def main(words: list[str]) -> NoReturn:
    if sys.platform == "linux" and os.environ.get("GATEPOST_RESIDENT", "").strip().lower() != "off":
        if words[:1] == ["hook"] and "--help" not in words and "-h" not in words:
            _hook(words)
        if words[:1] == ["wrapper"] and words[2:3] == ["--"] and (worker := _find_worker("wrapper", _PATIENCE)):
            _wrapper(words, worker)
    _find_libraries()
    from gatepost import cli

    sys.exit(cli.main(words))


def _hook(words: list[str]) -> NoReturn:
    started, deadline = time.time(), _deadline_in(words)
    signal.signal(signal.SIGALRM, lambda *_: hook_terms.block(hook_terms.too_late(deadline)))
    signal.setitimer(signal.ITIMER_REAL, deadline)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: hook_terms.block(hook_terms.STOPPED))
    event = sys.stdin.buffer.read(hook_terms.MAX_EVENT + 1)
    attempt = event, os.urandom(8).hex(), started
    if worker := _find_worker("hook", min(_PATIENCE, deadline / 4)):
        try:
            _request(worker, words, attempt)
            _, status, output, errors = receive(worker)
        except OSError:
            worker.close()
        else:
            signal.setitimer(signal.ITIMER_REAL, 0)
            hook_terms.finish(status, output, errors)
    _find_libraries()
    from gatepost import cli
    from gatepost.cli import hook

    arguments = cli.parse(words)
    from gatepost.hosts.hooks.attempts import Attempt

    hook.serve(arguments, Attempt(*attempt, may_be_recorded=worker is not None))


def _deadline_in(words: list[str]) -> float:
    """The hook's `--deadline`. Whoever does the work reports a mistake in it."""
    parts = [part for word in words for part in (word.split("=", 1) if word.startswith("--deadline=") else [word])]
    given = [parts[at] for at in range(1, len(parts)) if parts[at - 1] == "--deadline"]
    try:
        return seconds if given and 0 < (seconds := float(given[-1])) < 1e8 else hook_terms.DEADLINE
    except ValueError:
        return hook_terms.DEADLINE


def _wrapper(words: list[str], worker: socket.socket) -> NoReturn:
    from gatepost.foreground import become, run_in_foreground

    try:
        worker.settimeout(_PREPARES_WITHIN)
        _request(worker, words, None)
        kind, *values = receive(worker)
    except OSError:
        # The worker may have taken the hook's record of the line, and without that it cannot be run as it was judged.
        _not_run("gatepost's resident process failed\n  help: run the command again")
    if kind == terms.DONE:
        hook_terms.finish(*values)
    try:
        status, output = run_in_foreground(*values) if kind == terms.CONFINED else become(*values)
    except KeyboardInterrupt:
        os._exit(130)
    except BrokenPipeError:  # Whoever read the command's output has gone.
        os._exit(141)
    except OSError as error:
        _not_run(f"{error.filename}: {(error.strerror or str(error)).lower()}")
    try:
        worker.settimeout(_CLEARS_UP_WITHIN)
        send(worker, status, output)
        hook_terms.finish(*receive(worker)[1:])
    except OSError:  # The next command clears up.
        os._exit(status)


def _not_run(why: str) -> NoReturn:
    hook_terms.finish(_NOT_RUN, errors=os.fsencode(f"gatepost: this command was not run: {why}\n"))


def _request(worker: socket.socket, words: list[str], attempt: object) -> None:
    os.umask(umask := os.umask(0o077))
    send(worker, words, dict(os.environb), os.getcwd(), umask, os.getppid(), attempt)


def _find_worker(command: str, patience: float) -> socket.socket | None:
    """A connection to a worker that waits for a request. If there is none, a resident may be started for next time."""
    # A wrapper may be inside a host's sandbox, where a resident would last for only one command.
    connection, may_start = None, command == "hook"
    try:
        os.getcwd()  # A worker could not enter a folder that has been removed.
        connection = socket.socket(socket.AF_UNIX)  # A host's sandbox may forbid even this.
        privileges = terms.privileges_of(os.getpid())
        address = terms.address_for(privileges)
        try:
            if terms.privileges_of(_greet(connection, address, command, patience)) == privileges:
                connection.settimeout(None)
                return connection
        except (FileNotFoundError, ConnectionRefusedError):
            if may_start:
                _start_resident(address)
        except (TimeoutError, BlockingIOError):
            if may_start and abs(time.time() - os.stat(address).st_mtime) > _STARTS_WITHIN:
                _start_resident(address)
    except OSError:
        pass
    if connection:
        connection.close()
    return None


def _greet(connection: socket.socket, address: str, command: str, patience: float) -> int:
    """The id of the process that is ready for the request, as the kernel tells it."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
    connection.settimeout(patience)
    connection.connect(address)
    connection.sendall(terms.key_of([command, terms.lasting_variables(os.environb)]))
    data, ancillary, _, _ = connection.recvmsg(len(terms.READY), socket.CMSG_SPACE(terms.CREDENTIALS_SIZE))
    if data != terms.READY or [kind for _, kind, _ in ancillary] != [socket.SCM_CREDENTIALS]:
        raise ConnectionError("it has ended")
    return terms.sender_of(ancillary[0][2])


def _start_resident(address: str) -> None:
    """Its socket is there at once, so that other clients wait for this resident and start none of their own."""
    from gatepost.foreground import spawn

    listener, temporary = socket.socket(socket.AF_UNIX), f"{address}-{os.urandom(4).hex()}"
    try:
        listener.bind(temporary)
        listener.listen(_BACKLOG)
        inode = os.stat(temporary).st_ino
        os.replace(temporary, address)
        code = "import site; site.main(); from gatepost.resident.server import main; main()"
        argv = [sys.executable, terms.python_options(), "-c", code, address, str(inode), terms.PACKAGE]
        spawn(argv, terms.start_variables(), {0: listener.fileno(), 1: None, 2: None}, detached=True)
    finally:
        listener.close()


def _find_libraries() -> None:
    if sys.flags.no_site:
        import site

        site.main()
