"""Pathname expansion, against the disk."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from fnmatch import translate
from itertools import pairwise
from typing import TypeAlias

from gatepost.paths.workspace import within
from gatepost.regexes import regex
from gatepost.shell.analysis.limits import MAX_LISTED, LimitReached
from gatepost.shell.analysis.line import Line

Chunk: TypeAlias = tuple[str, bool]
"""Some of a word's text, and whether it is quoted."""

_PUNCTUATION = regex(r"[\W_]")
_SPECIAL = regex(r"[*?\[]")
_UNSUPPORTED_BRACKET = regex(r"\[.*(?:\[[:=.]|[^ -~]|\\|--|&&|~~|\|\|)", re.DOTALL)


def is_pattern(chunks: Sequence[Chunk]) -> bool:
    bare = "".join("x" if quoted else text for text, quoted in chunks)
    return "*" in bare or "?" in bare or 0 <= bare.find("[") < bare.rfind("]")


def pattern_test(chunks: Sequence[Chunk]) -> Callable[[str], bool | None] | None:
    """A test of text against a pattern, which gives None where the locale decides. None if it is not followed here."""
    bare = "".join(text for text, quoted in chunks if not quoted)
    pattern = "".join(_SPECIAL.sub(r"[\g<0>]", text) if quoted else text.replace("[^", "[!") for text, quoted in chunks)
    if len(pattern) > 1024 or ("[" in bare and (_UNSUPPORTED_BRACKET.search(pattern) or _quotes_in_brackets(chunks))):
        return None
    try:
        fits = re.compile(translate(pattern)).match
    except re.error:
        return None
    if "?" in bare or "[" in bare:  # These match one character, but in the C locale one byte.
        return lambda name: fits(name) is not None if name.isascii() else None
    return lambda name: fits(name) is not None


def _quotes_in_brackets(chunks: Sequence[Chunk]) -> bool:
    shape = "".join("\0" if quoted else text for text, quoted in chunks)
    return re.search(r"\[[!^]?\]?[^\]]*\0|\[.*\[\^", shape) is not None


def expand_glob(line: Line, chunks: Sequence[Chunk], cwd: str | None, dialect: str) -> tuple[list[str], bool]:
    """The paths that fit as the disk is now, in order, and whether the shell will certainly find the same."""
    text = "".join(text for text, quoted in chunks if not quoted)
    paths, certain = [""], not (dialect == "dash" and "[^" in text)
    names = _split_at_slashes(chunks)
    for at, name in enumerate(names):
        slash = "/" if at < len(names) - 1 else ""
        if not is_pattern(name):
            # Shells differ on whether a doubled slash after a pattern stays.
            certain &= bool(name) or not slash or not any(map(is_pattern, names[:at]))
            paths = [path + "".join(text for text, _ in name) + slash for path in paths]
            continue
        if dialect == "zsh" and slash and "".join(text for text, _ in name) in ("**", "***"):
            paths, sure = _folders_beneath(line, paths, cwd)
            # `***` also follows links, and a second `**` finds a path more than once.
            certain &= sure and name == [("**", False)] and text.count("**") == 1 and bool(names[-1])
            continue
        found: list[str] = []
        for folder in paths:
            fitting, sure = _matching_entries(line, folder, name, cwd, folders_only=bool(slash))
            found += (folder + entry + slash for entry in fitting)
            certain &= sure
        line.step(len(found) // 4)
        paths = found
    if not is_pattern(names[-1]):
        certain &= not line.earlier_changes()
        paths = [path for path in paths if os.path.lexists(os.path.join(cwd or "/", path))]
    return sorted(paths), certain


def _folders_beneath(line: Line, tops: list[str], cwd: str | None) -> tuple[list[str], bool]:
    """What zsh's `**/` stands for: each of `tops`, and the folders beneath it that are neither hidden nor links."""
    folders, certain = list(tops), not line.earlier_changes()
    for folder in folders:
        names, sure = _matching_entries(line, folder, [("*", False)], cwd, folders_only=True)
        folders += (f"{folder}{name}/" for name in names if not os.path.islink(os.path.join(cwd or "/", folder, name)))
        certain &= sure
    return folders, certain


def may_find_dots(chunks: Sequence[Chunk]) -> bool:
    """Whether a pattern fits `.` or `..`, which dash and bash before 5.2 find, and later bash does not."""
    tests = (
        pattern_test(name) for name in _split_at_slashes(chunks) if is_pattern(name) and name[0][0].startswith(".")
    )
    return any(test and (test(".") or test("..")) for test in tests)


def order_depends_on_locale(paths: list[str]) -> bool:
    """Whether a locale that ignores case, or punctuation too, puts sorted `paths` in another order."""
    folded = [path.lower() for path in paths]
    letters = [_PUNCTUATION.sub("", path) for path in folded]
    ordered = all(a < b for keys in (folded, letters) for a, b in pairwise(keys))
    return not (ordered and all(map(str.isascii, paths)))


def _split_at_slashes(chunks: Sequence[Chunk]) -> list[list[Chunk]]:
    names: list[list[Chunk]] = [[]]
    for text, quoted in chunks:
        for at, piece in enumerate(text.split("/")):
            if at:
                names.append([])
            if piece:
                names[-1].append((piece, quoted))
    return names


def _matching_entries(
    line: Line, folder: str, name: list[Chunk], cwd: str | None, folders_only: bool
) -> tuple[list[str], bool]:
    """The entries of `folder` that fit one name of a pattern, and whether the shell will certainly find the same."""
    places = line.places(folder or ".", cwd)
    line.step(2 + sum(len(text) for text, _ in name) // 3)
    test = pattern_test(name)
    if not places:
        return [], False
    entries = line.lister.entries(places[0].path)
    if entries is None:
        raise LimitReached(f"the limit of {MAX_LISTED:,} directory entries")
    dotted = name[0][0].startswith(".")
    candidates = [entry.name for entry in entries if not folders_only or os.path.isdir(entry.path)]
    if test is None:
        return candidates, False
    results = {entry: test(entry) for entry in candidates if dotted or entry[0] != "."}
    certain = len(places) == 1 and None not in results.values()
    here = places[0].path
    for change in line.earlier_changes():
        if change.kind in ("fill", "remove", "carry") and within(here, change.path):
            certain = False
        elif within(change.path, here) and change.path != here:
            entry, deeper, _ = change.path[len(here) :].lstrip("/").partition("/")
            if test(entry) is not False and (dotted or entry[0] != "."):
                certain &= entry in results and (bool(deeper) or change.kind == "create")
    return [entry for entry, fits in results.items() if fits is not False], certain
