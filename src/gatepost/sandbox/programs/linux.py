"""The system calls for namespaces and mounts, which Python 3.11 does not offer."""

from __future__ import annotations

import ctypes
import os

NAMESPACES = {"user": 0x10000000, "mnt": 0x20000, "ipc": 0x8000000, "pid": 0x20000000, "net": 0x40000000}
READ_ONLY = 0x1
REMOUNT = 0x20
RECURSIVE_BIND = 0x5000
_CLONE_FS = 0x200
_DETACH = 2
_PR_SET_PDEATHSIG, _SIGKILL = 1, 9
_LIBC = ctypes.CDLL(None, use_errno=True)


def enter(kind: str, namespace: int) -> None:
    """Move this thread into the namespace that the descriptor stands for."""
    if kind == "mnt":
        _check(_LIBC.unshare(_CLONE_FS), "unshare")  # Threads that share a root folder cannot part.
    _check(_LIBC.setns(namespace, NAMESPACES[kind]), f"the {kind} namespace")


def enter_new(kind: str) -> None:
    _check(_LIBC.unshare(NAMESPACES[kind]), f"a new {kind} namespace")


def mount(source: str, target: str, flags: int = 0, kind: str = "", options: str = "") -> None:
    source_name, target_name, kind_name, data = map(os.fsencode, (source, target, kind, options))
    _check(_LIBC.mount(source_name, target_name, kind_name, ctypes.c_ulong(flags), data), target)


def unmount(target: str) -> None:
    _check(_LIBC.umount2(os.fsencode(target), _DETACH), target)


def die_with_parent() -> None:
    _check(_LIBC.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(_SIGKILL)), "prctl")


def reported_pid(info: int) -> int:
    """The id of bubblewrap's child, from the JSON that it has written to its `--info-fd`."""
    return int(os.read(info, 4096).partition(b'"child-pid":')[2].replace(b",", b" ").split()[0])


def _check(result: int, subject: str) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), subject)
