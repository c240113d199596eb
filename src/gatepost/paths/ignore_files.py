"""What ignore files keep out of a search such as ripgrep's, or of `git add`. In doubt, a name counts as reached."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase, translate
from functools import lru_cache
from itertools import takewhile

from msgspec import Struct

from gatepost.actions import Tree

IGNORE_FILES = (".gitignore", ".ignore", ".rgignore", ".fdignore")
_MAX_BYTES = 100_000
_MAX_EXCEPTIONS = 100
_MAX_PATTERNS = 500
_NAME = r"(?:\*?(?:[\w.~$+-]|\[[A-Za-z]+\]))+\*?"  # A name whose only wildcards are single stars and `[letters]`.


class IgnoreRules(Struct, frozen=True):
    """The ignore files that hold in one folder."""

    exceptions: frozenset[str] = frozenset()
    """Patterns for the names that a `!` line may bring back, even hidden ones."""
    in_repository: bool = False
    inherited: tuple[str, ...] = ()
    """Patterns for the names that `.gitignore` files leave out here and beneath. A final `/` means only folders."""
    own: tuple[str, ...] = ()
    """The same for this folder alone. One with a slash inside it is for a folder beneath."""

    @classmethod
    def above(cls, folder: str) -> IgnoreRules:
        """What holds in the parent of `folder`."""
        if folder == "/":
            return cls(frozenset(_exceptions([os.path.expanduser("~/.config/git/ignore")])))
        parent = os.path.dirname(folder)
        present = [name for name in (*IGNORE_FILES, ".git") if os.path.exists(f"{parent}/{name}")]
        return cls.above(parent).entering(parent, present)

    def entering(self, folder: str, names: Iterable[str]) -> IgnoreRules:
        """What holds in `folder`, which has these entries."""
        present = {".git", *IGNORE_FILES}.intersection(names)
        files = (f"{folder}/.git/info/exclude" if name == ".git" else f"{folder}/{name}" for name in present)
        exceptions = self.exceptions.union(_exceptions(files))
        in_repository = self.in_repository or ".git" in present
        inherited = [] if ".git" in present else list(self.inherited)  # A nested repository inherits nothing.
        name = os.path.basename(folder)
        steps = (pattern.partition("/") for pattern in (() if ".git" in present else self.own))
        own = [rest for first, _, rest in steps if rest and fnmatchcase(name, first)]
        lines = _lines(f"{folder}/.gitignore") if in_repository and ".gitignore" in present else None
        # ripgrep stops reading at a line that is not UTF-8.
        for line in takewhile(lambda line: line.replace("\t", "").isprintable(), lines or ()):
            if re.fullmatch(rf"(?:\*\*/)?{_NAME}/?", line):
                inherited.append(line.removeprefix("**/"))
            elif re.fullmatch(rf"/?(?:{_NAME}/)*(?:{_NAME}/?|\*)", line) and line != "*":
                own.append(line.removeprefix("/"))
        return IgnoreRules(exceptions, in_repository, tuple(inherited[:_MAX_PATTERNS]), tuple(own[:_MAX_PATTERNS]))

    def may_bring_back(self, name: str) -> bool:
        return len(self.exceptions) >= _MAX_EXCEPTIONS or any(fnmatchcase(name, each) for each in self.exceptions)

    def skips(self, entry: os.DirEntry[str], tree: Tree) -> bool:
        """Whether an action on `tree` certainly leaves out this entry, because it is hidden or ignored."""
        name = entry.name
        if not tree.hidden and name[0] == ".":
            return not self.may_bring_back(name)
        return not tree.ignored and self.ignores(name, entry.is_dir(follow_symlinks=False))

    def ignores(self, name: str, is_folder: bool) -> bool:
        fits = _matcher(self.inherited + self.own)
        return bool(fits(name) or (is_folder and fits(f"{name}/"))) and not self.may_bring_back(name)


def is_ignored(path: str, top: str) -> bool:
    """Whether the checkout at `top` certainly ignores `path` or a folder above it. What is missing may be a folder."""
    rules, folder = IgnoreRules(), top
    for name in path[len(top) + 1 :].split("/"):
        rules = rules.entering(folder, [each for each in (".git", ".gitignore") if os.path.exists(f"{folder}/{each}")])
        folder = f"{folder}/{name}"
        is_folder = not os.path.islink(folder) and not os.path.isfile(folder)
        # Many tools put a `.gitignore` of just `*` in their own folder.
        own = [line for line in _lines(f"{folder}/.gitignore") or () if line and line[0] != "#"] if is_folder else []
        if rules.ignores(name, is_folder) or own == ["*"]:
            return True
    return False


@lru_cache(maxsize=256)
def _matcher(patterns: tuple[str, ...]) -> Callable[[str], object]:
    return re.compile("|".join(map(translate, patterns)) or "(?!)").match


def _lines(path: str) -> list[str] | None:
    """The lines of an ignore file. None if it is too long to go through."""
    try:
        if not os.path.isfile(path):
            return []
        with open(path, "rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError:
        return []
    if len(data) > _MAX_BYTES:
        return None
    return [line.removesuffix("\r") for line in os.fsdecode(data).split("\n")]


def _exceptions(ignore_files: Iterable[str]) -> Iterator[str]:
    """Patterns for the names that the `!` lines of these files may bring back."""
    for lines in map(_lines, ignore_files):
        if lines is None:
            yield "*"
        for line in (line.removeprefix("\ufeff") for line in lines or ()):
            if line.startswith("!"):
                yield "*" if any(char in line for char in "{[\\") else line[1:].rstrip().rstrip("/").rpartition("/")[2]
