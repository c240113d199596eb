"""How a client finds its resident, how each knows that the other is its equal, and what they tell each other.

1. The client sends a key of its command and environment. A worker gets the connection, and sends `READY`.
   So far nothing has been done, and the client may give up and do the work itself.
2. The client sends its request, and the worker does the work.
3. For a wrapper, the worker may send `CONFINED` with a command, and the client answers with how that ended.
   Or it sends `UNCONFINED` with a command that the client is to become.
4. The worker sends `DONE` with an exit status, and with what to print.
"""

from __future__ import annotations

import marshal
import os
import sys

from gatepost.scratch import private_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _socket import socket
    from collections.abc import Mapping
    from typing import Any

READY = b"r"
CONFINED, UNCONFINED, DONE = "confined", "unconfined", "done"
KEY_SIZE = 8
CREDENTIALS_SIZE = 12
PACKAGE = os.path.dirname(os.path.dirname(__file__))
_PRIME = 2**64 - 59
_HEADER = 8
_CHOOSE_LIBRARIES = ("HOME", "PYTHONUSERBASE")
_START_VARIABLES = (*_CHOOSE_LIBRARIES, "LD_LIBRARY_PATH", "LANG", "LC_ALL", "LC_CTYPE")
"""Those that bear on how Python starts. A resident gets no others."""
_OF_ONE_CALL = frozenset((b"PWD", b"OLDPWD", b"SHLVL", b"_", b"CODEX_TOOL_CALL_ID"))
"""The variables that differ between the calls of one host's session. Nothing that is remembered depends on them."""
_LIMITS = (b"Uid:", b"Gid:", b"Groups:", b"CapEff:", b"NoNewPrivs:", b"Seccomp")


def python_options() -> str:
    return "-IS" if sys.flags.isolated else "-EPS"


def start_variables() -> dict[str, str]:
    return {name: os.environ[name] for name in _START_VARIABLES if name in os.environ}


def lasting_variables(environment: Mapping[bytes, bytes]) -> list[tuple[bytes, bytes]]:
    """What all the clients of one worker have in common."""
    return sorted(variable for variable in environment.items() if variable[0] not in _OF_ONE_CALL)


def privileges_of(process: int) -> list[object]:
    """All that tells a process from one in a sandbox, in a container or of another user."""
    folder = f"/proc/{process}"
    with open(f"{folder}/status", "rb", 0) as file:
        found: list[object] = [line for line in file.read().split(b"\n") if line.startswith(_LIMITS)]
    found += [os.readlink(f"{folder}/ns/{kind}") for kind in ("user", "mnt", "pid", "net")]
    root = os.stat(f"{folder}/root")
    return [*found, root.st_dev, root.st_ino]


def sender_of(credentials: bytes) -> int:
    """The process that a `struct ucred` names."""
    return int.from_bytes(credentials[:4], sys.byteorder)


def address_for(privileges: list[object]) -> str:
    """The socket of the resident that runs this very gatepost, with these privileges."""
    # Of the locale only the encoding counts: Codex gives its commands, and so the wrapper, another than its hooks.
    python = sys.executable, python_options(), sys.getfilesystemencoding(), *map(os.getenv, _CHOOSE_LIBRARIES)
    key = key_of([python, PACKAGE, privileges])
    return f"{private_folder()}/resident-{key.hex()}"


def key_of(value: object) -> bytes:
    """A short name for a value. Nothing is trusted for its key alone, so it need not be hard to forge."""
    return (int.from_bytes(ascii(value).encode()) % _PRIME).to_bytes(KEY_SIZE)


def send(connection: socket, *values: Any) -> None:
    data = marshal.dumps(values)
    connection.sendall(len(data).to_bytes(_HEADER) + data)


def receive(connection: socket) -> Any:
    """Raises `ConnectionError` if the other side has gone."""
    return marshal.loads(_exactly(connection, int.from_bytes(_exactly(connection, _HEADER))))


def _exactly(connection: socket, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        if not (part := connection.recv(min(size - len(data), 1 << 20))):
            raise ConnectionError("it has ended")
        data += part
    return data
