"""The files that a recursive action really reaches."""

from __future__ import annotations

import math
import os
import time
from collections import deque
from collections.abc import Iterable
from fnmatch import fnmatchcase

from msgspec import Struct
from msgspec.structs import replace

from gatepost.actions import OverridableTree, Tree
from gatepost.paths.workspace import nearest_with

MAX_ENTRIES = 500_000
"""How many directory entries the recursive actions of one call are followed through."""
MAX_SECONDS = 5
"""How long that may take. On a slow disk a hook would otherwise meet its deadline, and block a call that could ask."""


class Reach(Struct, frozen=True):
    """What a walk of a directory found. It is not `complete` if the budget ran out first."""

    files: tuple[str, ...]
    """Shallow ones first. A symbolic link is among them only if the action touches the link itself."""
    links: tuple[str, ...]
    """The symbolic links that the action would come upon."""
    complete: bool
    folders: tuple[str, ...] = ()
    """The directories that it entered or would enter."""


class Walker(Struct, eq=False):
    """Walks directories for one call, each once, within one budget."""

    entries_left: int = MAX_ENTRIES
    seconds: float = math.inf
    _seen: dict[tuple[str, Tree], Reach] = {}

    def reach(self, top: str, tree: Tree) -> Reach:
        if (top, tree) not in self._seen:
            deadline = time.monotonic() + self.seconds
            self._seen[top, tree] = self._walk(top, tree, deadline)
            self.seconds = deadline - time.monotonic()
        return self._seen[top, tree]

    def entries(self, folder: str) -> list[os.DirEntry[str]] | None:
        """What is in `folder`, or None once the budget is spent."""
        found = []
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    self.entries_left -= 1
                    if self.entries_left < 0:
                        return None
                    found.append(entry)
        except (OSError, ValueError):
            pass  # If the gate cannot list a folder, neither can a command that the same user runs.
        return found

    def _walk(self, top: str, tree: Tree, deadline: float) -> Reach:
        from gatepost.paths.ignore_files import IgnoreRules

        files: list[str] = []
        links: list[str] = []
        entered: list[str] = []
        entries: list[os.DirEntry[str]] | None = []
        overridable = isinstance(tree, OverridableTree) and bool(tree.exclude or tree.exclude_dirs)
        without_exclusions = replace(tree, exclude=(), exclude_dirs=())
        needs_rules = overridable or not (tree.hidden and tree.ignored)
        folders = deque([(top, 1, IgnoreRules.above(top) if needs_rules else None)])
        while folders and entries is not None:
            folder, depth, rules = folders.popleft()
            if tree.max_depth is not None and depth > tree.max_depth:
                break
            entries = self.entries(folder) if time.monotonic() < deadline else None
            if rules and entries:
                rules = rules.entering(folder, (entry.name for entry in entries))
                entries = [entry for entry in entries if not rules.skips(entry, tree)]
            for entry in entries or ():
                name = entry.name
                own = without_exclusions if overridable and rules and rules.may_bring_back(name) else tree
                if entry.is_dir(follow_symlinks=False):
                    if not (own.exclude_dirs and _fits(name, own.exclude_dirs)):
                        folders.append((entry.path, depth + 1, rules))
                        entered.append(entry.path)
                elif not entry.is_symlink():
                    if admits(own, name):
                        files.append(entry.path)
                elif admits(own, name) or (tree.follow == "all" and os.path.isdir(entry.path)):
                    links.append(entry.path)
        if tree.beneath:
            files, links = ([p for p in paths if _is_beneath(p[len(top) :], tree)] for paths in (files, links))
        return Reach(tuple(_filtered(top, files, tree)), tuple(links), entries is not None, tuple(entered))


def admits(tree: Tree, name: str) -> bool:
    """Whether a file of this name passes the filters."""
    return not (tree.exclude and _fits(name, tree.exclude)) and (not tree.include or _fits(name, tree.include))


def _is_beneath(relative: str, tree: Tree) -> bool:
    return any(_fits(name, tree.beneath) for name in relative.split("/"))


def _fits(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _filtered(top: str, files: list[str], tree: Tree) -> list[str]:
    """Those of `files` that pass the tree's filters on whole paths and on whether git tracks them."""
    if tree.exclude_paths:
        files = [path for path in files if not _fits(path, tree.exclude_paths)]
    if not (tree.tracked or tree.untracked):
        return files
    root = nearest_with(top, (".git",))
    names = [os.fsencode(path[len(root) + 1 :]) for path in files]
    index = _git_index(root)
    if index is None:
        return files
    if tree.untracked:
        # A path follows its length, in two bytes. A long one, or one with extended flags, is taken to be new.
        indexed = set(index)
        return [path for path, name in zip(files, names, strict=True) if bytes([len(name) % 256]) + name not in indexed]
    if os.path.exists(f"{root}/.gitmodules"):
        return files
    # Comparing endings alone can only take an untracked file for a tracked one.
    endings = [name[-16:] for name in names]
    lengths = set(map(len, endings))
    indexed = {chunk[-length:] for chunk in index if chunk for length in lengths}
    return [path for path, ending in zip(files, endings, strict=True) if ending in indexed]


def _git_index(root: str) -> list[bytes] | None:
    """git's index cut at each NUL, where a path ends. None unless it is of a kind that spells each path in full."""
    try:
        with open(f"{root}/.git/index", "rb") as file:
            index = file.read()
        split = any(name.startswith("sharedindex.") for name in os.listdir(f"{root}/.git"))
    except OSError:
        return None
    return None if split or index[:8] not in (b"DIRC\0\0\0\2", b"DIRC\0\0\0\3") else index.split(b"\0")
