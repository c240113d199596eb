"""Turning a program's name filters into those of a `Tree`, which must never leave out a file that is reached."""

from __future__ import annotations

from collections.abc import Iterable

from gatepost.actions import Dynamic, Tree
from gatepost.regexes import regex

# Brackets and escapes differ from one matcher to the next, and `?` may be a byte or a character.
_PORTABLE = regex(r"[^][\\/{}?]+")
MAX_PATTERNS = 64
"""How many patterns are kept. To drop a filter only widens what is taken to be reached."""
WITH_EXCLUDE_OPTION = Tree(skip_file="--exclude={}", skip_dir="--exclude={}")
"""The reach of a program that `--exclude` keeps from a file or a directory."""
# At least the names that each of ripgrep's commonest types has had.
_TYPES = {
    "py": "*.py *.pyi *.pyw",
    "python": "*.py *.pyi *.pyw",
    "js": "*.js *.jsx *.cjs *.mjs *.vue",
    "ts": "*.ts *.tsx *.cts *.mts",
    "typescript": "*.ts *.tsx *.cts *.mts",
    "rust": "*.rs",
    "go": "*.go",
    "java": "*.java *.jsp *.jspx *.properties",
    "c": "*.c *.h *.H *.c.in *.h.in *.H.in *.cats",
    "css": "*.css *.scss",
    "html": "*.htm *.html *.ejs",
    "yaml": "*.yaml *.yml",
}


def names_of_type(name: str) -> list[str]:
    """Patterns for all the files of one of ripgrep's types."""
    return _TYPES.get(name, "*").split()


def is_portable(pattern: str) -> bool:
    """Whether `pattern` is one on a bare name that every program reads as `fnmatch` does."""
    return not isinstance(pattern, Dynamic) and _PORTABLE.fullmatch(pattern) is not None


def includes(patterns: Iterable[str]) -> tuple[str, ...]:
    """The patterns for `Tree.include`. If one of them cannot be expressed, none of them narrows anything."""
    found = tuple(dict.fromkeys(patterns))
    return found if len(found) <= MAX_PATTERNS and all(map(is_portable, found)) and "*" not in found else ()


def excludes(patterns: Iterable[str]) -> tuple[str, ...]:
    """The patterns for `Tree.exclude`. One that cannot be expressed is dropped."""
    return tuple(dict.fromkeys(filter(is_portable, patterns)))


def name_part(pattern: str) -> str:
    """What a pattern on a whole path, where `*` also matches a slash, says of the file's name."""
    return pattern[pattern.rfind("*") :] if "*" in pattern and is_portable(pattern) else pattern


def depth(values: list[str]) -> int | None:
    """The last of an option's values, if that is a number."""
    last = values[-1] if values else ""
    return int(last) if type(last) is str and last.isascii() and last.isdecimal() and len(last) < 9 else None
