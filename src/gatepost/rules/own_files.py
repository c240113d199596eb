"""Which files a session has made, and where it has moved others to. Both are notes in its history.

A hook only hears of a call before it runs, and the person may yet refuse it. So a new file is first expected. It is
noted as made once it is seen on disk, and stays so until something other than the session's own writes changes it.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from itertools import islice

from gatepost.actions import Delete, Write
from gatepost.history import MAX_NOTES, History, Notes
from gatepost.paths.workspace import upward
from gatepost.rules.call import Call
from gatepost.rules.reach import reached

EXPECTED = "expected files"
"""The latest time at which a call that was let through is taken to have written each."""
MADE = "made files"
"""The time of each one's last change."""
MOVED = "moved files"
"""The new names of files that the session did not make."""
WRITE_TIME = 60 * 10**9
"""Nanoseconds."""


class _PathSet:
    """Paths, for asking quickly whether any lies above or beneath another."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.paths = dict.fromkeys(paths)
        self._with_parents = {folder for path in self.paths for folder in upward(path)}

    def has_beneath(self, path: str) -> bool:
        return path in self._with_parents

    def overlaps(self, path: str) -> bool:
        return self.has_beneath(path) or any(folder in self.paths for folder in upward(path))


def is_made(path: str, call: Call) -> bool:
    """Whether the session made the file at `path`, or this call is about to."""
    changed = _last_change(path)
    if changed is None:
        return call.remember(MADE, lambda: _PathSet(_written_paths(call))).has_beneath(path)
    return changed == call.history.on(MADE).get(path) or changed <= call.history.on(EXPECTED).get(path, 0)


def call_moves_files_to(path: str, call: Call) -> bool:
    """Whether this call may put, at or beneath `path`, the only copy of a file that the session did not make."""
    return _arrivals(call).overlaps(path)


def session_moved_files_to(path: str, call: Call) -> bool:
    """The same of the session's earlier calls."""
    moved = call.remember(MOVED, lambda: _PathSet(filter(os.path.lexists, call.history.on(MOVED))))
    return moved.overlaps(path) or not call.history.is_complete(MOVED)


def notes_before(call: Call, now: int, *, may_be_refused: bool) -> Notes:
    """What to remember of a call that is about to run."""
    if not any(type(action) is Write for action in call.actions):
        return {}
    own = () if may_be_refused else islice(_written_paths(call), MAX_NOTES)
    expected = {
        path: now + WRITE_TIME
        for path in own
        if path.isprintable() and is_made(path, call) and not call_moves_files_to(path, call)
    }
    notes = {EXPECTED: expected, MOVED: dict.fromkeys(map(_printable_part, _arrivals(call).paths), now)}
    return {topic: values for topic, values in notes.items() if values}


def notes_after(history: History, now: int) -> Notes:
    """What has become of the files that earlier calls were expected to write."""
    made, settled = {}, []
    for path, deadline in history.on(EXPECTED).items():
        changed = _last_change(path)
        if changed is not None and changed <= deadline and changed != history.on(MADE).get(path):
            made[path] = changed
        if path in made or now > deadline:
            settled.append(path)
    return {MADE: made, EXPECTED: dict.fromkeys(settled)} if settled else {}


def _last_change(path: str) -> int | None:
    """Unlike the time of modification, this also moves on when another file is renamed to `path`."""
    try:
        return os.lstat(path).st_ctime_ns
    except (OSError, ValueError):
        return None


def _writes(call: Call) -> Iterator[Write]:
    return (action for action in call.actions if type(action) is Write and type(action.path) is str)


def _written_paths(call: Call) -> Iterator[str]:
    for write in _writes(call):
        yield write.path
        yield from reached(write, call)[0] if write.source else ()


def _arrivals(call: Call) -> _PathSet:
    """The new names of what the call moves, unless the session made it."""

    def work() -> _PathSet:
        deletes = [action for action in call.actions if type(action) is Delete]
        # A program or tool that deletes one file and writes another, as gzip does, may be moving it.
        movers = {id(delete.by) for delete in deletes if not delete.moved_to}
        converted = [write.path for write in _writes(call) if id(write.by) in movers]
        every = _PathSet((*converted, *(new for delete in deletes for new in delete.moved_to)))

        def is_own(move: Delete) -> bool:
            replaced = every.overlaps(move.path) or session_moved_files_to(move.path, call)
            return not (os.path.isdir(move.path) or replaced) and is_made(move.path, call)

        return _PathSet((*converted, *(new for d in deletes if d.moved_to and not is_own(d) for new in d.moved_to)))

    return call.remember(_arrivals, work)


def _printable_part(path: str) -> str:
    """`path`, or the nearest folder above it whose name JSON can hold."""
    return path if path.isprintable() else _printable_part(os.path.dirname(path))
