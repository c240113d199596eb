"""The file system that a command sees under bubblewrap. A later mount covers an earlier one."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from gatepost.paths.workspace import within
from gatepost.sandbox.base import scratch_folder

_PRIVATE_MOUNTS = {
    "/dev": ("--dev", "/dev"),
    # Root needs no capability to change many kernel settings, only a writable /proc.
    "/proc": ("--proc", "/proc", "--remount-ro", "/proc"),
    "/run": ("--tmpfs", "/run"),
    "/tmp": ("--tmpfs", "/tmp"),
}


def mount_options(roots: Sequence[str], locked: Iterable[str], secret: Iterable[str], *, network: bool) -> list[str]:
    """The options that make existing `roots` writable, existing `locked` paths read-only, and `secret` unreadable."""
    writable = {root: ("--bind", root, root) for root in roots if root != "/"}
    locked = _outermost(locked)
    mounted_again = {*writable, *locked}

    def in_roots(path: str) -> bool:
        return any(within(path, root) for root in roots)

    def is_visible(path: str) -> bool:
        covered = any(within(path, private) for private in _PRIVATE_MOUNTS)
        return not covered or not mounted_again.isdisjoint((path, *_ancestors(path)))

    secret = [*filter(None, map(_path_to_hide, secret)), scratch_folder(), *_host_sockets()]
    hidden = _outermost(path for path in secret if is_visible(path) or any(within(top, path) for top in mounted_again))

    options = ["--bind" if "/" in roots else "--ro-bind", "/", "/"]
    # A mount point cannot be renamed, even once a later mount covers it. So these keep the folders above each protected
    # path in place, while each root stays a single mount, within which files can still be renamed and linked.
    for folder in sorted({up for path in (*locked, *hidden, *roots) for up in _ancestors(path) if in_roots(up)}):
        options += ["--bind", folder, folder]
    for _, mount in sorted({**_PRIVATE_MOUNTS, **writable}.items()):
        options += mount
    if network and not is_visible(resolver := os.path.realpath("/etc/resolv.conf")):
        options += ["--ro-bind-try", resolver, resolver]
    for path in locked:
        options += ["--ro-bind", path, path]
    for path in hidden:
        if os.path.isdir(path):
            options += ["--perms", "0000", "--tmpfs", path, "--remount-ro", path]
        else:
            # The mount allows no devices, so opening the file fails, and it is not mistaken for an empty one.
            options += ["--ro-bind", "/dev/null", path]
    return options


def _ancestors(path: str) -> Iterator[str]:
    while (path := os.path.dirname(path)) != "/":
        yield path


def _outermost(paths: Iterable[str]) -> list[str]:
    """The paths that are not inside another of them."""
    unique = set(paths)
    return sorted(path for path in unique if unique.isdisjoint(_ancestors(path)))


def _path_to_hide(path: str) -> str | None:
    """What to hide for `path`: itself, a folder above it that we cannot look into, or nothing if it is gone."""
    try:
        os.stat(path)
    except PermissionError:
        return _path_to_hide(os.path.dirname(path))
    except (FileNotFoundError, NotADirectoryError):
        return None
    return path


def _host_sockets() -> Iterator[str]:
    """The sockets that are bound to a path. A read-only mount does not stop a connection to one."""
    with open("/proc/net/unix", "rb") as table:
        names = {fields[7] for line in table if len(fields := line.rstrip(b"\n").split(None, 7)) == 8}
    for name in names:
        with suppress(OSError):
            if name.startswith(b"/") and stat.S_ISSOCK(os.stat(name).st_mode):
                yield os.path.realpath(os.fsdecode(name))
