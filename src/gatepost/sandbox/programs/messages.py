"""What a launcher and a keeper tell each other, over a socket that no confined command can reach.

1. The launcher sends `RUN` with the `Plan`. The keeper answers `OK` with the namespaces to start the command in,
   and the caches that it could not copy.
2. The launcher sends `PROTECT` with the command's mount namespace. The keeper answers `OK` once the mounts are made.
3. The launcher sends `ENDED` when the command ends, and the keeper answers `OK`. What the command left running lives
   on. If the launcher goes away without saying so, the keeper kills all that the command started.

The keeper may answer `FAILED` with a reason at any point. `CLOSE` in place of `RUN` ends the session.
"""

from __future__ import annotations

import _socket as socket
import marshal
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

RUN, PROTECT, ENDED, CLOSE, OK, FAILED = "run", "protect", "ended", "close", "ok", "failed"
SOCKET = "socket"
"""The name of the keeper's socket in a session's folder."""
MERGED = "merged"
"""The name of the folder, in that of a cache's copy, which commands see in place of the cache."""
PARTS = "/run/gatepost/parts"
"""Where bubblewrap leaves what the keeper makes its mounts from. The keeper covers it before the command runs."""
HOLD_FD = 9
"""The descriptor on which a command says that bubblewrap is done, and waits for a line that lets it go on."""
ENTERED = ("user", "mnt", "ipc", "pid", "net")
"""The kinds of the namespaces that the keeper sends, in order."""
_MARSHAL_VERSION = 4
_HEADER = 8


def encode(value: Any) -> bytes:
    return marshal.dumps(value, _MARSHAL_VERSION)


def send(connection: socket.socket, kind: str, value: Any = None, fds: Sequence[int] = ()) -> None:
    data = encode((kind, value))
    rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack(f"{len(fds)}i", *fds)
    connection.sendmsg([len(data).to_bytes(_HEADER)], [rights])
    connection.sendall(data)


def receive(connection: socket.socket) -> tuple[str, Any, list[int]]:
    """The next message's kind, value and descriptors. Raises `ConnectionError` if the other side has gone."""
    header, rights, _, _ = connection.recvmsg(_HEADER, socket.CMSG_LEN(len(ENTERED) * struct.calcsize("i")))
    fds = [fd for _, _, packed in rights for (fd,) in struct.iter_unpack("i", packed)]
    data, size = b"", int.from_bytes(header)
    while len(data) < size and (part := connection.recv(size - len(data))):
        data += part
    if not header or len(data) < size:
        raise ConnectionError("the session has ended")
    kind, value = marshal.loads(data)
    return kind, value, fds


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror.lower()}" if error.filename else error.strerror.lower()
    return str(error) or type(error).__name__
