"""Mounts over a command's protected paths, from outside its mount namespace.

bubblewrap reads the whole table of mounts for each one that it adds, which takes time with the square of their number.
So it makes only the few that shape the file system, and leaves these in `PARTS`:

    file, folder   what covers an unreadable path: a device that cannot be opened, and a folder with no permissions
    read-only/     the roots again, from which an unwritable path is mounted over itself
    pinned/        the roots once more. A folder that is a mount point anywhere in a namespace cannot be renamed in
                   it. So mounts made here keep the folders above each protected path in place, while each root stays
                   a single mount, within which files can still be renamed and linked.
    layers/        room for the layers of overlays, which leave other commands' placeholders out of a read-only root
"""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from . import linux
from .files import ancestors, inside
from .messages import PARTS
from .placeholders import Placeholders
from .plan import Plan

_GONE = (FileNotFoundError, NotADirectoryError)
_TOO_MANY = (
    "its roots hold more files to protect than `fs.mount-max` allows mounts; "
    "remove the repositories and secrets that you no longer need, such as old test runs in /tmp"
)


class Protection:
    """The mounts of one command, and the placeholders beneath them. One thread must do all of its work."""

    def __init__(self, plan: Plan, commands_mounts: int, keepers_mounts: int) -> None:
        self._plan, self._commands_mounts, self._keepers_mounts = plan, commands_mounts, keepers_mounts
        self._placeholders = Placeholders(plan.claims, plan.roots)
        self._open_files = ExitStack()
        self._locked: list[str] = []
        self._made: set[str] = set()
        self._missing: list[str] = []
        self._mounts = b""

    def apply(self) -> None:
        """Protect the paths, before the command runs."""
        self._locked = self._placeholders.mount_points(self._plan.unwritable)
        self._made = set(self._placeholders.held)
        self._proc = self._keep(os.open("/proc/thread-self", os.O_PATH))
        with self._in_commands_mounts():
            names = ("file", "folder", "read-only", "pinned")
            self._parts = {name: self._keep(os.open(f"{PARTS}/{name}", os.O_PATH)) for name in names}
            self._table = self._open_files.enter_context(open("mountinfo", "rb", buffering=0))  # noqa: SIM115
            for root in set(self._plan.roots).intersection(self._locked):
                with suppress(OSError):  # Without an overlay the placeholders are only seen.
                    self._leave_out_placeholders(root)
            linux.mount(f"fd/{self._parts['folder']}", PARTS, linux.RECURSIVE_BIND)
            self._mount_all()

    def restore(self) -> None:
        """Protect again what has been replaced or removed from outside, which takes the mount on it away."""
        if self._read_mounts() == self._mounts and not any(map(os.path.exists, self._missing)):
            return
        # What has gone with its whole folder, such as another repository, is not brought back as a placeholder.
        wanted = (
            p for p in self._locked if os.path.isdir(os.path.dirname(p)) or (p in self._made and "/.git/" not in p)
        )
        wider = set(self._placeholders.mount_points(wanted)).difference(self._locked)
        if any(inside(path, wider) for path in self._plan.unreadable):  # A mount there would uncover it for a moment.
            raise OSError("a protected path can no longer be protected")
        self._locked += wider
        with self._in_commands_mounts():
            self._mount_all()

    def release(self) -> None:
        self._open_files.close()
        self._placeholders.release()

    def _keep(self, fd: int) -> int:
        self._open_files.callback(os.close, fd)
        return fd

    @contextmanager
    def _in_commands_mounts(self) -> Iterator[None]:
        linux.enter("mnt", self._commands_mounts)
        try:
            os.fchdir(self._proc)  # Mounts are made through descriptors, which the command's own /proc does not list.
            yield
        finally:
            linux.enter("mnt", self._keepers_mounts)

    def _mount_all(self) -> None:
        roots, hidden = set(self._plan.roots), self._plan.unreadable
        above = {folder for path in (*self._locked, *hidden, *roots) for folder in ancestors(path)}
        mounted = {line.split(b" ")[4] for line in self._read_mounts().split(b"\n") if line}
        loose = (up for up in above - roots if inside(up, roots) and _as_listed(f"{PARTS}/pinned{up}") not in mounted)
        self._missing = []
        steps = (
            (self._pin, sorted(loose)),
            (self._lock, self._locked),
            (self._hide, hidden),
        )
        for protect, paths in steps:
            for path in paths:
                try:
                    protect(path)
                except _GONE:
                    self._missing.append(path)
                except OSError as error:
                    raise OSError(_TOO_MANY) if error.errno == errno.ENOSPC else error from None
        self._mounts = self._read_mounts()

    def _leave_out_placeholders(self, root: str) -> None:
        """Show a read-only root without the placeholders that other commands, such as a server, hold in it."""
        if not (placeholders := self._placeholders.unused_beneath(root)):
            return
        layer = f"{PARTS}/layers/{os.stat(root).st_ino}"
        for path in placeholders:
            os.makedirs(os.path.dirname(layer + path), exist_ok=True)
            os.mknod(layer + path, stat.S_IFCHR)  # An overlay takes this device to mean that there is no such file.
        for folder in {up for path in placeholders for up in ancestors(path) if inside(up, {root})}:
            status = os.stat(folder)
            os.chmod(layer + folder, status.st_mode)
            os.utime(layer + folder, ns=(status.st_atime_ns, status.st_mtime_ns))
        with self._opened(root) as real:
            upper = self._keep(os.open(layer + root, os.O_PATH))
            linux.mount("overlay", f"fd/{real}", linux.READ_ONLY, "overlay", f"lowerdir=fd/{upper}:fd/{real},userxattr")

    def _read_mounts(self) -> bytes:
        self._table.seek(0)
        return self._table.readall()

    def _pin(self, folder: str) -> None:
        with suppress(PermissionError), self._opened(folder, "pinned") as target:
            self._mount_read_only(folder, target)

    def _lock(self, path: str) -> None:
        with self._opened(path) as target:
            if not os.fstatvfs(target).f_flag & os.ST_RDONLY:
                self._mount_read_only(path, target)

    def _mount_read_only(self, path: str, target: int) -> None:
        with self._opened(path, "read-only") as source:
            linux.mount(f"fd/{source}", f"fd/{target}", linux.RECURSIVE_BIND)

    def _hide(self, path: str) -> None:
        try:
            with self._opened(path) as target:
                cover = self._parts["folder" if os.path.isdir(target) else "file"]
                if not os.path.samestat(os.fstat(target), os.fstat(cover)):
                    linux.mount(f"fd/{cover}", f"fd/{target}", linux.RECURSIVE_BIND)
        except PermissionError:
            self._hide(os.path.dirname(path))

    @contextmanager
    def _opened(self, path: str, part: str = "") -> Iterator[int]:
        """A descriptor for `path`, in the command's view or in a part. A path that a link diverts counts as gone."""
        fd = os.open(f".{path}", os.O_PATH, dir_fd=self._parts[part]) if part else os.open(path, os.O_PATH)
        try:
            expected = f"{PARTS}/{part}{path}".rstrip("/") if part else path
            if os.readlink(f"fd/{fd}").casefold() != expected.casefold():  # Some file systems ignore letter case.
                raise FileNotFoundError(path)
            yield fd
        finally:
            os.close(fd)


def _as_listed(path: str) -> bytes:
    """A path as the table of mounts spells it."""
    spelled = os.fsencode(path)
    for byte in b"\\ \t\n":
        spelled = spelled.replace(bytes([byte]), b"\\%03o" % byte)
    return spelled
