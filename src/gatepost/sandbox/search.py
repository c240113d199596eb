"""Finds the files that a sandbox must protect, and remembers the tree so that the next command need not read it all.

A folder's change time moves whenever a name in it is added, removed or renamed, and no program can set it back. So a
search looks at each folder, and lists only those that have changed. What it remembers lies out of commands' reach.
A process that lasts can keep its trees, and have the kernel say which folders to look at.
"""

from __future__ import annotations

import hashlib
import marshal
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import takewhile
from typing import TypeAlias

from gatepost.confinement import FileSearch, SandboxError
from gatepost.sandbox.base import as_sandbox_errors, scratch_folder
from gatepost.sandbox.watching import FolderWatch

MAX_ENTRIES = 2_000_000
"""How many directory entries are looked at under one folder."""
_SETTLED_NS = 2_000_000_000
"""A folder that changed more recently may change again within the same tick of a coarse clock."""
_WORTH_SAVING = 1000
"""To list fewer entries than this again is quicker than to save the tree."""
_MAX_QUESTIONS = 64
_FORGOTTEN_AFTER = 7 * 24 * 3600
_MAX_KEPT = 8

_Folder: TypeAlias = tuple[int, int, int, list[str]]
"""A folder's inode and change time, the number of the search that listed it, and the names of its subfolders."""
_Answer: TypeAlias = tuple[int, dict[str, list[str]]]
"""The number of the search that last asked a question, and the paths that it found in each folder."""
_UNSEEN: _Folder = (0, -1, 0, [])

_KEPT: ContextVar[dict[str, _Tree] | None] = ContextVar("_KEPT", default=None)


def keep_trees() -> None:
    """Have this thread keep the trees that it searches, and watch those that it searches again. Linux only."""
    _KEPT.set({})


@contextmanager
def remembering_search() -> Iterator[FileSearch]:
    """A search for one command. Each tree is checked once, however many questions are put about it."""
    trees: dict[str, _Tree] = {}

    def search(top: str, question: str, wanted: Callable[[str], bool]) -> list[str]:
        with as_sandbox_errors():
            trees[top] = trees.get(top) or _up_to_date(top)
        return trees[top].find(question, wanted)

    yield search
    for tree in trees.values():
        with suppress(OSError):  # The next search is only slower.
            tree.save()


def _up_to_date(top: str) -> _Tree:
    kept = _KEPT.get()
    # A tree is out of `kept` while it is brought up to date, so that an error leaves nothing half done.
    if tree := kept.pop(top, None) if kept else None:
        tree.start_watching()
    tree = tree or _Tree(top)
    tree.bring_up_to_date()
    if kept is not None and len(kept) < _MAX_KEPT:
        kept[top] = tree
    return tree


class _Tree:
    def __init__(self, top: str) -> None:
        name = hashlib.sha256(os.fsencode(top)).hexdigest()[:32]
        self._top, self._file = top, f"{scratch_folder()}/trees-2/{name}"  # The number is the format's version.
        self._folders: dict[str, _Folder] = {top.rstrip("/"): _UNSEEN}
        """In the order in which they were last listed."""
        self._answers: dict[str, _Answer] = {}
        self._number = 0
        with suppress(OSError, EOFError, ValueError), open(self._file, "rb") as file:
            self._number, self._folders, self._answers = marshal.loads(file.read())
        self._files: dict[str, list[str]] = {}
        self._closed: list[str] = []
        self._listed = 0
        self._watch: FolderWatch | None = None
        self._unwatched: set[str] = set()
        self._unwanted: dict[str, dict[str, set[str]]] = {}
        """The names that each question last turned down, as a folder such as /tmp changes between any two commands."""

    def start_watching(self) -> None:
        is_direct = os.path.realpath(self._top) == self._top  # A link may lead to another file system.
        self._watch = (self._watch or FolderWatch(self._top)) if is_direct else None

    def find(self, question: str, wanted: Callable[[str], bool]) -> list[str]:
        asked, found = self._answers.pop(question, (0, {}))
        found = {folder: paths for folder, paths in found.items() if folder in self._folders}
        unwanted, self._unwanted[question] = self._unwanted.get(question, {}), {}
        for folder in takewhile(lambda folder: self._folders[folder][2] > asked, reversed(self._folders)):
            if folder not in self._files:
                self._list(folder)
            found.pop(folder, None)
            names = set(self._files[folder])
            if hits := [name for name in names.difference(unwanted.get(folder, ())) if wanted(f"{folder}/{name}")]:
                found[folder] = [f"{folder}/{name}" for name in sorted(hits)]
            if self._watch:
                self._unwanted[question][folder] = names.difference(hits)
        self._answers[question] = self._number, found
        if len(self._answers) > _MAX_QUESTIONS:
            del self._answers[oldest := next(iter(self._answers))]
            self._unwanted.pop(oldest, None)
        return [*(path for paths in found.values() for path in paths), *self._closed]

    def save(self) -> None:
        if self._listed < _WORTH_SAVING or self._watch:
            return
        folder = os.path.dirname(self._file)
        os.makedirs(folder, 0o700, exist_ok=True)
        with open(f"{self._file}.{os.urandom(8).hex()}", "xb") as file:
            file.write(marshal.dumps((self._number, self._folders, self._answers), 4))
        os.replace(file.name, self._file)
        for entry in list(os.scandir(folder)):
            if time.time() - entry.stat().st_mtime > _FORGOTTEN_AFTER:
                os.unlink(entry)

    def bring_up_to_date(self) -> None:
        self._number += 1
        self._files, self._closed, self._listed = {}, [], 0
        settled, own = time.time_ns() - _SETTLED_NS, scratch_folder()
        waiting = sorted(self._may_have_changed())  # A folder comes before those in it.
        self._unwatched = set()
        for folder in waiting:
            before = self._folders.get(folder)
            if before is None or (facts := self._look_at(folder, before, settled)) is before:
                continue
            for name in set(before[3]).difference(facts[3]):
                self._forget(f"{folder}/{name}")
            del self._folders[folder]
            self._folders[folder] = facts
            for name in facts[3]:
                if (inner := f"{folder}/{name}") not in self._folders and inner != own:
                    self._folders[inner] = _UNSEEN
                    waiting.append(inner)

    def _may_have_changed(self) -> Iterable[str]:
        if (news := self._watch.catch_up() if self._watch else None) is None:
            return self._folders
        changed, replaced = news
        return self._unwatched.union(changed, *map(self._at_and_beneath, replaced))

    def _at_and_beneath(self, top: str) -> list[str]:
        folders = [top]
        for folder in folders:
            folders += [f"{folder}/{name}" for name in self._folders.get(folder, _UNSEEN)[3]]
        return folders

    def _forget(self, top: str) -> None:
        for folder in self._at_and_beneath(top):
            self._folders.pop(folder, None)
            if self._watch:
                self._watch.remove(folder)

    def _look_at(self, folder: str, facts: _Folder, settled: int) -> _Folder:
        """Gives `facts` itself if they still hold."""
        if self._watch and not self._watch.add(folder):
            self._unwatched.add(folder)
        try:
            status = os.stat(f"{folder}/.")
        except OSError as error:
            self._note_unlisted(folder, error)
            return 0, -1, self._number, []
        changed = status.st_ctime_ns
        if facts[1] != changed or facts[0] != status.st_ino:
            subfolders = self._list(folder)
            is_sure = changed < settled and subfolders is not None
            return status.st_ino, changed if is_sure else -1, self._number, subfolders or []
        return facts

    def _list(self, folder: str) -> list[str] | None:
        """Note the files in `folder`, and return its subfolders. None if it cannot be listed."""
        subfolders: list[str] = []
        files = self._files[folder] = []
        try:
            with os.scandir(f"{folder}/") as entries:
                for entry in entries:
                    (subfolders if entry.is_dir(follow_symlinks=False) else files).append(entry.name)
        except (PermissionError, FileNotFoundError, NotADirectoryError, ProcessLookupError) as error:
            self._note_unlisted(folder, error)
            return None
        self._listed += len(subfolders) + len(files)
        if self._listed > MAX_ENTRIES:
            raise SandboxError(
                f"the search for files to hide under `{self._top}` is past the limit of {MAX_ENTRIES:,} entries",
                help="use a smaller root, or start the rule's path with a smaller directory",
            )
        return subfolders

    def _note_unlisted(self, folder: str, error: OSError) -> None:
        self._files[folder] = []
        self._unwatched.add(folder)
        with suppress(OSError):  # A command could open a folder of the user's own again. It cannot open anyone else's.
            if isinstance(error, PermissionError) and os.lstat(folder).st_uid == os.geteuid():
                self._closed.append(f"{folder}/")
