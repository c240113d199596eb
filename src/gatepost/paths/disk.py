"""Where a path leads: on the disk as it is, and as a shell line may have changed it by then."""

from __future__ import annotations

import os
from collections.abc import Sequence
from stat import S_ISDIR, S_ISLNK
from typing import Literal, TypeAlias

from msgspec import Struct

from gatepost.paths.workspace import within

MAX_LINKS = 40
"""Linux's own limit on the links in one path."""
MAX_PATH = 4096
# What these lead to depends on the process that looks, and that is not the gate.
_PER_PROCESS = ("/proc/", "/dev/fd/", "/dev/std")
_NOT_NAMES = frozenset(("", ".", ".."))


_Way: TypeAlias = tuple[str, list[str], tuple[str, ...]]
"""A lookup in progress: the folder that it has reached, the names that are left (last first), and the links so far."""


class Place(Struct, frozen=True):
    """Where a path leads, with its links resolved, and what is there now."""

    path: str
    kind: Literal["file", "folder", "missing"]
    links: tuple[str, ...] = ()
    """The symbolic links that led here."""


class Change(Struct, frozen=True):
    """Something that a command may do to the names on disk."""

    kind: Literal["create", "remove", "link", "carry", "fill"]
    """`link` makes a symbolic link to `source`. `carry` moves or copies `source` here, with any links in it. `fill` may
    change any name beneath `path`."""
    path: str
    source: str = ""
    command: int = 0
    position: int = 0
    """Which command makes it: its number in the order of analysis, and where in the line it is written."""


def lexical(path: str, cwd: str) -> str:
    """`path` made absolute without looking at the disk."""
    joined = path if path.startswith("/") else f"{cwd}/{path}"
    if "/." in joined or "//" in joined or joined.endswith("/"):
        return "/" + os.path.normpath(joined).lstrip("/")
    return joined


def resolve(path: str, cwd: str = "/", *, follow: bool = True) -> Place | None:
    """Where `path` leads from the canonical `cwd`, or None if that cannot be told."""
    if len(path) > MAX_PATH or "\0" in path:
        return None
    return _follow("" if path[:1] == "/" or cwd == "/" else cwd, path.split("/")[::-1], (), follow, [], [])


def resolve_all(path: str, cwd: str, follow: bool, changes: Sequence[Change]) -> list[Place] | None:
    """Everywhere `path` may lead once any of `changes` are made. With `follow` off, a final link is not followed."""
    if len(path) > MAX_PATH or "\0" in path:
        return None
    ways: list[_Way] = [("" if path[:1] == "/" or cwd == "/" else cwd, path.split("/")[::-1], ())]
    relevant = [change for change in changes if change.kind in ("link", "carry", "remove")]
    places = []
    for tried, way in enumerate(ways):
        place = _follow(*way, follow, relevant, ways) if tried < MAX_LINKS else None
        if place is None:
            return None
        places.append(place)
    return places


def _follow(
    here: str, names: list[str], links: tuple[str, ...], follow: bool, changes: list[Change], ways: list[_Way]
) -> Place | None:
    """Finish a lookup on the disk as it is. Each other way that `changes` may open is added to `ways`."""
    kind: Literal["file", "folder", "missing"] = "folder"
    while names:
        name = names.pop()
        if name in _NOT_NAMES:
            here, kind = (here.rpartition("/")[0], "folder") if name == ".." else (here, kind)
            continue
        parent, here = here, f"{here}/{name}"
        followed = follow or bool(names)
        if changes and followed:
            if (targets := _new_links(here, changes)) is None:
                return None
            for target in sorted(targets):
                ways.append(("" if target.startswith("/") else parent, names + target.split("/")[::-1], (*links, here)))
        if kind == "missing":
            continue
        try:
            mode = os.lstat(here).st_mode
            target = os.readlink(here) if S_ISLNK(mode) and followed else ""
        except (OSError, ValueError):
            kind = "missing"
            if not changes and _NOT_NAMES.isdisjoint(names):  # Nothing is beneath a missing name.
                names.append(here)
                here = "/".join(names[::-1])
                break
            continue
        kind = "folder" if S_ISDIR(mode) else "file"
        if not target or here in ("/proc/self", "/proc/thread-self"):
            continue
        if len(links) >= MAX_LINKS or here.startswith(_PER_PROCESS):
            return None
        if any(change.kind == "remove" and within(here, change.path) for change in changes):
            ways.append((here, names.copy(), links))
        links, kind = (*links, here), "folder"
        here = "" if target.startswith("/") else parent
        names += target.split("/")[::-1]
    if kind == "missing" and here.startswith("/proc/") and os.path.isdir("/proc/self"):
        return None  # It may be the folder of a process that has yet to start.
    return Place(here or "/", kind, links)


def _new_links(path: str, changes: list[Change]) -> set[str] | None:
    """The text of each symbolic link that `changes` may put at `path`. None if it may have come too many ways."""
    carries = [change for change in changes if change.kind == "carry"]
    origins: set[str] = set()
    latest = {path}
    for _ in carries:
        latest = {c.source + at[len(c.path) :] for at in latest for c in carries if within(at, c.path)} - origins
        origins |= latest
        if len(origins) > MAX_LINKS:
            return None
        if not latest:
            break
    made = {c.source for c in changes if c.kind == "link" and (c.path == path or c.path in origins)}
    return made | {os.readlink(origin) for origin in origins if os.path.islink(origin)}
