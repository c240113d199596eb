"""Creates placeholders for protected paths that do not exist yet, since only an existing path can be mounted on.

Removing a placeholder also removes the mounts on it, in every sandbox. So each command has a claim: a file that lists
the paths it relies on, and that it holds a lock on. A command that ends removes the placeholders that no locked claim
lists, which also cleans up after a process that was killed.
"""

from __future__ import annotations

import errno
import fcntl
import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress

from .files import ancestors, holding_lock, inside, is_locked, outermost, read

# A placeholder is an empty folder, which git does not see, unless a folder would break what reads that path.
_GIT_FILES = {"config": b"", "config.worktree": b"", "commondir": b".\n"}
_CONTENT_BY_NAME = dict.fromkeys((".gitconfig", ".gitmodules", ".gitattributes", ".gitignore"), b"")
_CONTENT_BY_SUFFIX = {".toml": b"", ".json": b"{}\n", ".jsonc": b"{}\n", ".jsonl": b""}
_CANNOT_CREATE = (errno.EACCES, errno.EPERM, errno.EROFS)


class Placeholders:
    """One command's claim. `folder` holds all claims, and the list of the placeholders that exist."""

    def __init__(self, folder: str, roots: Sequence[str]) -> None:
        self._folder, self._roots = folder, frozenset(roots)
        self._list, self._claim = f"{folder}/placeholders", f"{folder}/claim-{os.urandom(8).hex()}"
        self._lock = ExitStack()
        self._existing: dict[str, bytes] = {}
        self.held: set[str] = set()
        """The placeholders that this command relies on."""

    def mount_points(self, unwritable: Iterable[str]) -> list[str]:
        """Existing paths which, mounted read-only, keep all of `unwritable` as it is."""
        os.makedirs(self._folder, 0o700, exist_ok=True)
        with holding_lock(self._folder):
            self._existing = {path: mark for path, mark in self._listed().items() if _identity(path) == mark}
            points: set[str] = set()
            for path in sorted(unwritable):
                if not inside(path, points):
                    points.update(self._mount_point(path))
            self.held |= self._existing.keys() & {up for point in points for up in (point, *ancestors(point))}
            is_new = not os.path.exists(self._claim)
            with open(self._claim, "wb") as claim:
                claim.write(b"\0".join(map(os.fsencode, self.held)))
            if is_new:
                self._lock.enter_context(holding_lock(self._claim))
        return sorted(points)

    def unused_beneath(self, top: str) -> list[str]:
        """Every command's placeholders beneath `top`, except folders in which something real has been put."""

        def is_unused(path: str) -> bool:
            inner = os.listdir(path) if path in self._existing and os.path.isdir(path) else ()
            return path in self._existing and all(is_unused(f"{path}/{name}") for name in inner)

        return outermost(path for path in self._existing if path.startswith(f"{top}/") and is_unused(path))

    def release(self) -> None:
        self._lock.close()
        # The command has run by now. What cannot be cleared away waits for the next one.
        with suppress(OSError), holding_lock(self._folder):
            needed: set[str] = set()
            for claim in (f"{self._folder}/{name}" for name in os.listdir(self._folder) if name.startswith("claim-")):
                if is_locked(claim):
                    needed.update(os.fsdecode(read(claim)).split("\0"))
                else:
                    os.unlink(claim)
            listed = sorted(self._listed().items(), reverse=True)  # so that a folder comes after what is in it
            kept = [_entry(path, mark) for path, mark in listed if path in needed or not _clear_away(path, mark)]
            with open(f"{self._list}.new", "wb") as file:
                file.writelines(kept)
            os.replace(file.name, self._list)

    def _listed(self) -> dict[str, bytes]:
        entries = read(self._list).split(b"\0")[:-1] if os.path.exists(self._list) else []
        return {os.fsdecode(path): mark for mark, _, path in (entry.partition(b" ") for entry in entries)}

    def _mount_point(self, path: str) -> list[str]:
        """What to mount read-only to protect `path`: itself, a placeholder, a folder above it, or roots inside it."""
        if not inside(path, self._roots):
            return [root for root in self._roots if inside(root, {path})]
        nearest, missing = path, []
        while not os.path.exists(nearest):
            missing.append(nearest)
            nearest = os.path.dirname(nearest)
        if not missing or not os.path.isdir(nearest) or os.path.islink(missing[-1]):
            return [nearest]
        content = _placeholder_content(path)
        if content is not None and len(missing) > 1:
            path, missing, content = missing[1], missing[1:], None
        elif content is not None and nearest in self._existing:
            return [nearest]
        # A folder of settings, such as `.claude`, is better locked whole than given a file that git would notice.
        settings = os.path.basename(nearest).startswith(".") and missing[-1].endswith((".toml", ".json"))
        if settings and not any(inside(root, {nearest}) for root in self._roots):
            return [nearest]
        try:
            for new in reversed(missing):  # The folders above stay writable: `.github` may get its `workflows`.
                self._create(new, content)
        except OSError as error:
            if error.errno not in _CANNOT_CREATE:
                raise
            return [nearest]  # The command might give itself the permission that we lack.
        return [path]

    def _create(self, path: str, content: bytes | None) -> None:
        """Make a placeholder: a file with `content`, or a folder if that is None."""
        with suppress(FileExistsError, FileNotFoundError):  # Someone else has made it, or removed its folder.
            if content is None:
                os.mkdir(path)
            else:
                with open(path, "xb") as file:
                    file.write(content)
            self._existing[path] = _identity(path)
            with open(self._list, "ab") as placeholders:
                placeholders.write(_entry(path, self._existing[path]))


def _placeholder_content(path: str) -> bytes | None:
    folder, name = os.path.split(path)
    if "/.git/" in f"{folder}/":
        return _GIT_FILES.get(name)
    return _CONTENT_BY_NAME.get(name) if name.startswith(".") else _CONTENT_BY_SUFFIX.get(os.path.splitext(name)[1])


def _entry(path: str, identity: bytes) -> bytes:
    return identity + b" " + os.fsencode(path) + b"\0"


def _identity(path: str) -> bytes:
    """A value that changes if someone replaces a placeholder or writes to a file, which must then not be removed."""
    try:
        status = os.lstat(path)
    except OSError:
        return b"gone"
    if stat.S_ISDIR(status.st_mode):
        return b"%d" % status.st_ino
    return b"%d:%d:%d" % (status.st_ino, status.st_size, status.st_mtime_ns)


def _clear_away(path: str, identity: bytes) -> bool:
    """Remove a placeholder, unless it has been put to use. False if that must be tried again later."""
    try:
        if _identity(path) == identity and os.path.isdir(path):
            os.rmdir(path)
        elif _identity(path) == identity:
            # An audit log is appended to under this lock, and may get its first event just now.
            with holding_lock(path, fcntl.LOCK_EX | fcntl.LOCK_NB):
                if _identity(path) == identity:
                    os.unlink(path)
    except OSError as error:
        return error.errno not in (*_CANNOT_CREATE, errno.EBUSY)
    return True
