"""The file system that a command sees under bubblewrap, before its protected paths are mounted over."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from gatepost.sandbox.base import scratch_folder
from gatepost.sandbox.programs.files import ancestors, inside, outermost
from gatepost.sandbox.programs.messages import MERGED, PARTS

OWN_FOLDER = os.path.dirname(PARTS)
"""The read-only folder that holds what gatepost gives a command."""
_PRIVATE = frozenset(("/dev", "/proc", "/run", "/tmp"))


class FileSystem:
    """Makes existing `roots` writable, and shows each of `caches` as its copy. `locked` paths exist."""

    def __init__(self, roots: Sequence[str], locked: Iterable[str], caches: Mapping[str, str]) -> None:
        self._roots = roots
        self._mounts = {cache: ("--bind", f"{copy}/{MERGED}", cache) for cache, copy in caches.items()}
        self._mounts |= {root: ("--bind", root, root) for root in roots if root != "/"}
        self._mounts |= {path: ("--ro-bind", path, path) for path in outermost(locked) if not self._is_visible(path)}

    def to_hide(self, unreadable: Iterable[str]) -> list[str]:
        """Those of `unreadable` that the command would see, with the sandboxes' own files and the machine's sockets."""
        above_mounts = {folder for path in self._mounts for folder in ancestors(path)}
        secret = (*unreadable, scratch_folder(), *_host_sockets())
        return outermost(path for path in secret if self._is_visible(path) or path in above_mounts)

    def options(self, proc: str, tmp: str, *, network: bool) -> list[str]:
        """bubblewrap's options, given the session's own `proc` and `tmp`. A later mount covers an earlier one."""
        mounts: dict[str, tuple[str, ...]] = {
            "/dev": ("--dev", "/dev"),
            # Root needs no capability to change many kernel settings, only a writable /proc.
            "/proc": ("--ro-bind", proc, "/proc"),
            "/run": ("--tmpfs", "/run"),
            "/tmp": ("--bind", tmp, "/tmp"),
        }
        if "/tmp" not in self._mounts:
            mounts |= dict(self._ways_into_tmp(tmp))
        if network and not self._is_visible(resolver := os.path.realpath("/etc/resolv.conf")):
            mounts[resolver] = ("--ro-bind-try", resolver, resolver)
        options = ["--bind" if "/" in self._roots else "--ro-bind", "/", "/"]
        for _, mount in sorted((mounts | self._mounts).items()):
            options += mount
        options += ["--tmpfs", OWN_FOLDER, "--ro-bind", "/dev/null", f"{PARTS}/file"]
        options += ["--perms", "0000", "--tmpfs", f"{PARTS}/folder", "--remount-ro", f"{PARTS}/folder"]
        options += ["--tmpfs", f"{PARTS}/layers"]
        for part in ("read-only", "pinned"):
            options += ["--dir", f"{PARTS}/{part}"]
            for root in outermost(self._roots):
                options += ["--ro-bind", root, f"{PARTS}/{part}{root}"]
        return options

    def _ways_into_tmp(self, tmp: str) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Fresh folders for the mounts under /tmp, so that bubblewrap follows no link that an earlier command left."""
        for path in self._mounts:
            if path.startswith("/tmp/"):
                top = "/".join(path.split("/")[:3])
                if os.path.islink(left := tmp + top.removeprefix("/tmp")):
                    os.unlink(left)
                yield top, ("--tmpfs", top)

    def _is_visible(self, path: str) -> bool:
        return not inside(path, _PRIVATE) or inside(path, self._mounts.keys())


def _host_sockets() -> Iterator[str]:
    """The sockets that are bound to a path. A read-only mount does not stop a connection to one."""
    with open("/proc/net/unix", "rb") as table:
        names = {fields[7] for line in table if len(fields := line.rstrip(b"\n").split(None, 7)) == 8}
    for name in names:
        with suppress(OSError):
            if name.startswith(b"/") and stat.S_ISSOCK(os.stat(name).st_mode):
                yield os.path.realpath(os.fsdecode(name))
