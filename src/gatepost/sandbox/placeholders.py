"""Creates placeholders for protected paths that do not exist yet, since only an existing path can be mounted on.

Removing a placeholder also removes the mounts on it, in every sandbox. So each has a claim, a file in the scratch
folder, and every command that may rely on the placeholder holds a shared lock on that file. A command that ends
removes the placeholders whose claims nobody holds, which also cleans up after a process that was killed.
"""

from __future__ import annotations

import errno
import fcntl
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

from gatepost.audit.files import locked
from gatepost.paths.workspace import within
from gatepost.sandbox.base import as_sandbox_errors, scratch_folder

# A placeholder is an empty folder, which git does not see, unless a folder would break what reads that path.
_GIT_FILES = {"config": b"", "config.worktree": b"", "commondir": b".\n"}
_CONTENT_BY_NAME = dict.fromkeys((".gitconfig", ".gitmodules", ".gitattributes", ".gitignore"), b"")
_CONTENT_BY_SUFFIX = {".toml": b"", ".json": b"{}\n", ".jsonl": b""}
_CANNOT_CREATE = (errno.EACCES, errno.EPERM, errno.EROFS)


@contextmanager
def mount_points(unwritable: Iterable[str], roots: Sequence[str]) -> Iterator[list[str]]:
    """Existing paths which, mounted read-only, keep all of `unwritable` as it is."""
    with ExitStack() as stack:
        with as_sandbox_errors():
            claims = _Claims()
            stack.callback(claims.release)
            with claims.exclusively():
                claims.hold_existing(roots)
                points: list[str] = []
                for path in sorted(unwritable):
                    if not any(within(path, point) for point in points):
                        points += _mount_point(path, roots, claims)
        yield points


def _mount_point(path: str, roots: Sequence[str], claims: _Claims) -> list[str]:
    """What to mount read-only to protect `path`: itself, a new placeholder, a folder above it, or roots inside it."""
    if not any(within(path, root) for root in roots):
        return [root for root in roots if within(root, path)]
    nearest, missing = path, None
    while not os.path.exists(nearest):
        nearest, missing = os.path.dirname(nearest), nearest
    if missing is None or nearest in claims.paths or not os.path.isdir(nearest) or os.path.islink(missing):
        return [nearest]
    # A folder of settings, such as `.claude`, is better locked whole than given a file that git would notice.
    settings = os.path.basename(nearest).startswith(".") and missing.endswith((".toml", ".json"))
    if settings and not any(within(root, nearest) for root in roots):
        return [nearest]
    try:
        claims.create(missing, _placeholder_content(path) if missing == path else None)
    except FileExistsError:
        pass
    except OSError as error:
        if error.errno not in _CANNOT_CREATE:
            raise
        return [nearest]  # The command might give itself the permission that we lack.
    return [missing]


def _placeholder_content(path: str) -> bytes | None:
    folder, name = os.path.split(path)
    if "/.git/" in f"{folder}/":
        return _GIT_FILES.get(name)
    return _CONTENT_BY_NAME.get(name) if name.startswith(".") else _CONTENT_BY_SUFFIX.get(os.path.splitext(name)[1])


def _identity(path: str) -> bytes:
    """A value that changes if someone replaces or writes to a placeholder, which must then not be removed."""
    status = os.lstat(path)
    return b"%d:%d:%d" % (status.st_ino, status.st_size, status.st_mtime_ns)


class _Claims:
    """The claims that one command holds."""

    def __init__(self) -> None:
        self._folder = f"{scratch_folder()}/claims-1"  # The number is the version of the claims' format.
        os.makedirs(self._folder, 0o700, exist_ok=True)
        self._held = ExitStack()
        self.paths: set[str] = set()

    def exclusively(self) -> AbstractContextManager[int]:
        """Keep every other command from making or removing claims meanwhile."""
        return locked(os.open(self._folder, os.O_RDONLY))

    def hold_existing(self, roots: Sequence[str]) -> None:
        """Hold the claims on the placeholders that other commands have made inside `roots`."""
        for claim, path, _ in self._all():
            if any(within(path, root) for root in roots):
                self._hold(os.open(claim, os.O_RDONLY), path)

    def create(self, path: str, content: bytes | None) -> None:
        """Make and claim a placeholder: a file with `content`, or a folder if that is None."""
        fd, _ = tempfile.mkstemp(dir=self._folder)
        self._hold(fd, path)
        if content is None:
            os.mkdir(path)
        else:
            with open(path, "xb") as file:
                file.write(content)
        os.write(fd, _identity(path) + b" " + os.fsencode(path))

    def release(self) -> None:
        self._held.close()
        # The command has run by now. What cannot be cleared away waits for the next one.
        with suppress(OSError), self.exclusively():
            for claim, path, identity in self._all():
                with suppress(BlockingIOError), open(claim, "rb") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    _remove_if_unchanged(path, identity)
                    os.unlink(claim)

    def _hold(self, fd: int, path: str) -> None:
        self._held.enter_context(locked(fd, fcntl.LOCK_SH))
        self.paths.add(path)

    def _all(self) -> Iterator[tuple[str, str, bytes]]:
        for name in os.listdir(self._folder):
            with open(f"{self._folder}/{name}", "rb") as file:
                identity, _, path = file.read().partition(b" ")
            yield file.name, os.fsdecode(path), identity


def _remove_if_unchanged(path: str, identity: bytes) -> None:
    with suppress(OSError):
        if _identity(path) != identity:
            return
        if os.path.isdir(path):
            os.rmdir(path)
            return
        with open(path, "rb") as file:
            # An audit log is appended to under this lock, and may get its first event just now.
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if _identity(path) == identity:
                os.unlink(path)
