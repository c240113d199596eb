"""Reads and verifies a log with its rotated files, keeping one line in memory at a time."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from typing import Any, BinaryIO, TypeVar

import msgspec
from msgspec import Struct

from gatepost.audit.chain import Head, Seal, add_unsealed, read_seal
from gatepost.audit.event import NOTE_START, TYPE, VERSION, Event, newer_version
from gatepost.audit.files import (
    log_backwards,
    rotated_before,
    rotated_name,
    rotated_numbers,
    settled_status,
    strip_line,
)
from gatepost.audit.log import AuditError
from gatepost.errors import UsageError, from_newer_release
from gatepost.text import brief, visible

T = TypeVar("T")
_Line = tuple[str, int, bytes]
"""A file, a line's number in it, and the line."""


class Entry(Struct, frozen=True):
    """An event, and where it was read."""

    event: Event
    file: str
    line: int


class LineDecoder:
    """Decodes the lines of a log, and counts those that it has had to skip."""

    torn = 0
    """Lines that start as a JSON object, and break off."""
    newer = 0
    """Events from a newer release of gatepost."""
    foreign = 0
    """Any other lines that could not be used."""

    def decode(self, line: bytes, convert: Callable[[Any], T | None]) -> T | None:
        """What `convert` makes of the JSON on `line`. If that is None, or the line is skipped, it is counted."""
        if line.startswith(NOTE_START):
            return None
        if newer_version(line):
            self.newer += 1
            return None
        try:
            if (found := convert(msgspec.json.decode(line))) is not None:
                return found
        except (msgspec.ValidationError, RecursionError):
            pass
        except (msgspec.DecodeError, UnicodeError):
            if line.startswith(b"{"):
                self.torn += 1
                return None
        self.foreign += 1
        return None


class LogReader(LineDecoder):
    """Iterates over the events of a log, oldest first, and counts the lines that it has had to skip."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = path

    def __iter__(self) -> Iterator[Entry]:
        self.torn = self.newer = self.foreign = 0
        for file, number, line in lines_of(self.path):
            if event := self.parse(line):
                yield Entry(event, file, number)

    def newest_first(self) -> Iterator[Entry]:
        """The events from the end of a file, which is read no further than they are taken. Their `line` is 0."""
        events = map(self.parse, _lines_newest_first(self.path))
        return (Entry(event, os.fspath(self.path), 0) for event in events if event)

    def parse(self, line: bytes) -> Event | None:
        """The event on `line`. Any other line is counted as torn, newer or foreign."""
        return self.decode(line, _as_event)


def _as_event(record: Any) -> Event | None:
    is_ours = isinstance(record, dict) and (record.get("v"), record.get("type")) == (VERSION, TYPE)
    return msgspec.convert(record, Event) if is_ours and "time" in record else None


class Verification(Struct, frozen=True):
    """The result of checking a log's chain: how much of it is sound, and the first problem."""

    events: int
    """How many events were found sound."""
    head: str
    """The hash of the last of them. Keep it elsewhere, and give it back as `anchor`."""
    unsealed: int = 0
    """Torn or foreign lines among them. One that an event follows cannot be changed unnoticed."""
    problem: str = ""
    file: str = ""
    line: int = 0
    """The first line at fault; 0 if the fault is not in a line."""
    newer: bool = False
    """Whether the check stopped at an event from a newer release, which is not known to be sound or altered."""
    gone: int = 0
    """How many lines of the chain came before the first that is still there."""
    noted: int = 0
    """How many the chain itself says were pruned."""

    @property
    def ok(self) -> bool:
        return not self.problem


def verify(path: str | os.PathLike[str], *, anchor: str | None = None, pruned: bool = False) -> Verification:
    """Check the chain. `anchor` is an earlier head that it must hold; `pruned` lets its oldest events be gone."""
    return _verify(lines_of(path), os.fspath(path), None if anchor is None else _as_hash(anchor), pruned)


def verify_end(path: str, count: int) -> Verification:
    """Check only the last `count` lines of a log, which takes no longer as it grows. A problem's `line` is 0."""
    lines = list(islice(_lines_newest_first(path), count))
    return _verify(((path, 0, line) for line in reversed(lines)), path, None, pruned=True)


class _Note(Struct, frozen=True):
    through: int


def _pruned_through(line: bytes) -> int:
    """The last `seq` that was pruned, if `line` is a sound note of that. Otherwise 0."""
    if line.startswith(NOTE_START) and (seal := read_seal(line)) and seal.intact:
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            return msgspec.json.decode(line, type=_Note).through
    return 0


def _verify(given: Iterable[_Line], path: str, anchor: str | None, pruned: bool) -> Verification:
    lines = iter(given)
    head = last = Head()
    events = unsealed = gone = noted = 0
    anchored = anchor in (None, head.hash)
    first_unsealed: tuple[str, int] | None = None  # The place of the first such line since the last event.
    late_start = None  # The result, unless a later note of a pruning explains why the chain starts where it does.

    def result(problem: str = "", file: str = "", line: int = 0, *, newer: bool = False) -> Verification:
        if late_start and noted < gone and not any(_pruned_through(rest) >= gone for _, _, rest in lines):
            return late_start
        return Verification(events, last.hash, unsealed, problem, file, line, newer, gone, noted)

    for file, number, line in lines:
        if version := newer_version(line):
            return result(from_newer_release("the event", version, VERSION), file, number, newer=True)
        seal = read_seal(line)
        if seal is None and LogReader(path).parse(line):
            # A write that broke off is never a whole event, and readers would show this one as real.
            return result("the line was altered or inserted", file, number)
        if seal is None:
            head, first_unsealed, unsealed = add_unsealed(line, head), first_unsealed or (file, number), unsealed + 1
            continue
        if not last.seq and (pruned or seal.follows.seq > 0):
            problem, place = _problem_with(seal, head), (file, number)
            if first_unsealed:
                problem, place = "the line was altered or inserted", first_unsealed
            late_start = None if pruned else Verification(0, last.hash, unsealed, problem, *place)
            head, gone = seal.follows, seal.follows.seq
            anchored = anchored or anchor == head.hash
        noted = max(noted, _pruned_through(line))
        if first_unsealed and seal.follows != head:
            return result("the line was altered or inserted", *first_unsealed)
        if problem := _problem_with(seal, head):
            return result(problem, file, number)
        head = last = seal.head
        events += not line.startswith(NOTE_START)
        first_unsealed, anchored = None, anchored or anchor == head.hash
    if first_unsealed and not last.seq:
        return result("no line of the file is part of a chain", *first_unsealed)
    if not anchored:
        how = "cut short or rewritten" + (", or that event was pruned" if gone else "")
        return result(f"the anchor `{anchor}` is not in the chain: the log was {how}", path)
    return result()


def _as_hash(anchor: str) -> str:
    """Refuse an anchor that was copied wrongly, which would otherwise be reported as tampering."""
    digits = anchor.strip().lower()
    if len(digits) != 64 or digits.strip("0123456789abcdef"):
        raise UsageError(f"the anchor `{brief(anchor)}` is not a hash", help="give all 64 hex digits of a head")
    return digits


def _problem_with(seal: Seal, head: Head) -> str:
    """Why a line with this seal cannot come after `head`, or nothing if it can."""
    if not seal.intact:
        return "the line was altered"
    if seal.follows.seq > head.seq:
        return f"event {head.seq + 1} was removed or moved: event {seal.head.seq} is in its place"
    if seal.follows.seq < head.seq:
        return f"event {seal.head.seq} was repeated or moved: it follows event {head.seq}"
    if seal.follows != head:
        return "the line does not follow the one before it: one of them was replaced, or a line between was removed"
    return ""


@contextmanager
def _opened(given: str | os.PathLike[str]) -> Iterator[tuple[str, BinaryIO | None, os.stat_result | None]]:
    """The log's real path, its live file if there is one, and that file's status unless it is a stream."""
    path = os.path.realpath(os.path.expanduser(given))
    try:
        with ExitStack() as stack:
            try:
                live = stack.enter_context(open(os.path.expanduser(given), "rb"))
            except FileNotFoundError:
                if not rotated_numbers(path):
                    raise
                live = None  # A writer may be between renaming the log and starting the next.
            is_file = live is not None and stat.S_ISREG(os.fstat(live.fileno()).st_mode)
            yield path, live, settled_status(live.fileno()) if live and is_file else None
    except OSError as error:
        problem = f"cannot read the audit log: {(error.strerror or str(error)).lower()}"
        raise AuditError(problem, place=visible(os.fspath(given))) from error


def lines_of(given: str | os.PathLike[str]) -> Iterator[_Line]:
    """The lines that the log held when reading began, whatever is appended or rotated meanwhile."""
    with _opened(given) as (path, live, status):
        if live and not status:
            yield from _numbered(live, os.fspath(given))
            return
        for number in rotated_before(path, status):
            with open(name := rotated_name(path, number), "rb") as file:
                yield from _numbered(file, name)
        if live and status:
            yield from _numbered(live, path, status.st_size)


def _lines_newest_first(given: str | os.PathLike[str]) -> Iterator[bytes]:
    """The same lines of a log that is no stream, last first."""
    with _opened(given) as (path, live, status):
        yield from log_backwards(path, live.fileno() if live else None, status)


def _numbered(file: BinaryIO, name: str, size: int = sys.maxsize) -> Iterator[_Line]:
    number = 0
    while raw := file.readline(size):
        size -= len(raw)
        number += 1
        if line := strip_line(raw):
            yield name, number, line
