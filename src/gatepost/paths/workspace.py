"""The workspace, and the other folders that count as inside."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from gatepost.caching import cached_property
from gatepost.paths.small_files import exists

PathLike: TypeAlias = str | os.PathLike[str]


def within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies beneath it. Both are absolute and normal."""
    return path.startswith(folder) and (len(path) == len(folder) or path[len(folder)] == "/" or folder == "/")


def upward(path: str) -> Iterator[str]:
    """The absolute `path`, then each folder above it but the root."""
    while len(path) > 1:
        yield path
        path = path[: max(path.rfind("/"), 0)]


def fold(text: str) -> str:
    """`text` as it is compared by a file system that ignores letter case and the way that accents are encoded."""
    if text.isascii():
        return text.lower()
    import unicodedata

    return unicodedata.normalize("NFC", text).casefold()


def canonical(path: PathLike, base: str = "") -> str:
    """A path that a person configured, made absolute with `~` and links resolved."""
    return os.path.realpath(os.path.join(base, os.path.expanduser(path)))


class Checkouts(Struct, frozen=True):
    """What a workspace's git repository adds to it. `Workspace` explains the names."""

    roots: tuple[str, ...] = ()
    """The worktrees that count as inside."""
    worktrees: tuple[str, ...] = ()
    claimed: tuple[str, ...] = ()
    enclosing: tuple[str, ...] = ()


class Workspace(Struct, frozen=True, dict=True):
    """The project's folder, the folders that count as inside, and the user's home. All are absolute."""

    root: str
    own_roots: tuple[str, ...]
    """The folders that were configured to count as inside, `root` first."""
    home: str
    find_checkouts: Callable[[], Checkouts] = Checkouts
    """It is called once, and only when its answer is needed. Most verdicts do not depend on it.

    Two workspaces that a repository adds to are therefore never equal. Compare `roots` or `checkouts` instead.
    """

    @classmethod
    def at(cls, root: PathLike, roots: Iterable[PathLike] = ()) -> Workspace:
        top = canonical(root)
        others = (canonical(other, top) for other in roots)
        return cls(top, tuple(dict.fromkeys((top, *others))), os.path.abspath(os.path.expanduser("~")))

    @cached_property
    def checkouts(self) -> Checkouts:
        return self.find_checkouts()

    @property
    def roots(self) -> tuple[str, ...]:
        """`own_roots`, and the worktrees that count as inside."""
        return self.own_roots + self.checkouts.roots

    @property
    def worktrees(self) -> tuple[str, ...]:
        """The same folder as `root` in each other checkout of its repository. Rules hold there as they do in `root`."""
        return self.checkouts.worktrees

    @property
    def claimed(self) -> tuple[str, ...]:
        """Folders that may be such worktrees. Only deny and ask rules hold there."""
        return self.checkouts.claimed

    @property
    def enclosing(self) -> tuple[str, ...]:
        """The projects that `root` is a subfolder of, up to its repository's top. Deny and ask rules hold from each."""
        return self.checkouts.enclosing

    def contains(self, path: str) -> bool:
        return f"{path}/".startswith(_with_slashes(self.own_roots)) or f"{path}/".startswith(_with_slashes(self.roots))

    def with_worktrees_inside(self, worktrees: tuple[str, ...]) -> Workspace:
        """The same workspace, in which only `own_roots` and these worktrees count as inside."""
        return replace(self, find_checkouts=partial(replace, self.checkouts, roots=worktrees))

    def relative(self, path: str) -> str:
        """`path` relative to the workspace if it is there, else as it is."""
        return (path[len(self.root) :].lstrip("/") or ".") if within(path, self.root) else path

    def worktree_of(self, path: str, *, claimed: bool = False) -> str | None:
        """The innermost other worktree that holds `path`, unless the workspace holds it more closely."""
        folders = (self.root, *self.worktrees, *(self.claimed if claimed else ()))
        nearest = max((folder for folder in folders if within(path, folder)), key=len, default=self.root)
        return None if nearest == self.root else nearest

    def as_in_root(self, path: str, *, claimed: bool = False) -> str:
        """The same file in the workspace, if `path` is in another worktree."""
        worktree = self.worktree_of(path, claimed=claimed) if self.worktrees or self.claimed else None
        return self.root + path[len(worktree) :] if worktree else path


@lru_cache(maxsize=64)
def _with_slashes(folders: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{folder.rstrip('/')}/" for folder in folders)


def find_workspace(start: PathLike) -> str:
    """The nearest folder at or above `start` with `.gatepost` or `.git`, else `start`."""
    return nearest_with(canonical(start), (".gatepost", ".git"))


def nearest_with(start: str, markers: tuple[str, ...]) -> str:
    """The nearest folder at or above `start` that holds one of `markers`, else `start`."""
    with_empty_git = None
    for folder in (*upward(start), "/"):
        for marker in markers:
            if exists(path := f"{folder.rstrip('/')}/{marker}"):
                if not _is_empty_git_folder(path):
                    return folder
                with_empty_git = with_empty_git or folder
    return with_empty_git or start


def _is_empty_git_folder(path: str) -> bool:
    """The sandbox puts one in a subfolder while a command runs there. As for git, it hides no repository above."""
    try:
        return path.endswith("/.git") and not exists(f"{path}/HEAD") and not os.listdir(path)
    except OSError:
        return False
