"""Reading and verifying a log with its rotated files, one line in memory at a time."""

from __future__ import annotations

import fcntl
import os
import stat
import sys
from collections.abc import Iterator
from typing import BinaryIO

import msgspec
from msgspec import Struct

from gatepost.audit import chain
from gatepost.audit.event import TYPE, VERSION, Event
from gatepost.audit.files import rotated_name, rotated_numbers, strip_line
from gatepost.audit.log import AuditError
from gatepost.errors import UsageError
from gatepost.text import brief, visible

_Line = tuple[str, int, bytes]
"""A file, a line's number in it, and the line."""


class Entry(Struct, frozen=True):
    """An event, and where it was read."""

    event: Event
    file: str
    line: int


class LogReader:
    """The events of a log, oldest first. The counts are of the lines passed over so far."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = path
        self.torn = 0
        """Lines that start as a JSON object, and break off."""
        self.foreign = 0
        """Any other lines that are not events of a version we know."""

    def __iter__(self) -> Iterator[Entry]:
        self.torn = self.foreign = 0
        for file, number, line in _lines(self.path):
            if event := self.parse(line):
                yield Entry(event, file, number)

    def parse(self, line: bytes) -> Event | None:
        """The event on a line. Any other line is counted."""
        try:
            record = msgspec.json.decode(line)
            if (
                isinstance(record, dict)
                and (record.get("v"), record.get("type")) == (VERSION, TYPE)
                and "time" in record
            ):
                return msgspec.convert(record, Event)
        except (msgspec.ValidationError, RecursionError):
            pass
        except (msgspec.DecodeError, UnicodeDecodeError):
            if line.startswith(b"{"):
                self.torn += 1
                return None
        self.foreign += 1
        return None


class Verification(Struct, frozen=True):
    """How far a log's chain holds."""

    events: int
    """How many events were found sound."""
    head: str
    """The hash of the last of them. Keep it elsewhere, and give it back as `anchor`."""
    unsealed: int = 0
    """Torn or foreign lines among them. The chain vouches for the bytes of those that an event follows."""
    problem: str = ""
    file: str = ""
    line: int = 0
    """The first line at fault; 0 if the fault is not in a line."""

    @property
    def ok(self) -> bool:
        return not self.problem


def verify(path: str | os.PathLike[str], *, anchor: str | None = None, pruned: bool = False) -> Verification:
    """Check the chain. `anchor` is an earlier head that it must hold; `pruned` lets its oldest events be gone."""
    anchor = None if anchor is None else _as_hash(anchor)
    head = last = chain.Head()
    events = unsealed = 0
    anchored = anchor in (None, head.hash)
    stray: tuple[str, int] | None = None  # The first unsealed line since the last event.
    for file, number, line in _lines(path):
        seal = chain.read_seal(line)
        if seal is None and LogReader(path).parse(line):
            # A write that broke off is never a whole event, and readers would show this one as real.
            return Verification(events, last.hash, unsealed, "the line was altered or inserted", file, number)
        if seal is None:
            head, stray, unsealed = chain.fold(line, head), stray or (file, number), unsealed + 1
            continue
        if pruned and not events:
            head = seal.follows
            anchored = anchored or anchor == head.hash
        if stray and seal.follows != head:
            return Verification(events, last.hash, unsealed, "the line was altered or inserted", *stray)
        if problem := _fault(line, seal, head):
            return Verification(events, last.hash, unsealed, problem, file, number)
        head = last = seal.head
        events, stray, anchored = events + 1, None, anchored or anchor == head.hash
    if stray and not events:
        return Verification(events, last.hash, unsealed, "no line of the file is part of a chain", *stray)
    if not anchored:
        problem = f"the anchor `{anchor}` is not in the chain: the log was cut short or rewritten"
        return Verification(events, last.hash, unsealed, problem, os.fspath(path))
    return Verification(events, last.hash, unsealed)


def _as_hash(anchor: str) -> str:
    """A slip in copying it must not read as tampering."""
    digits = anchor.strip().lower()
    if len(digits) != 64 or digits.strip("0123456789abcdef"):
        raise UsageError(f"the anchor `{brief(anchor)}` is not a hash", help="give all 64 hex digits of a head")
    return digits


def _fault(line: bytes, seal: chain.Seal, head: chain.Head) -> str:
    if not seal.fits(line):
        return "the line was altered"
    if seal.follows.seq > head.seq:
        return f"event {head.seq + 1} was removed or moved: event {seal.head.seq} is in its place"
    if seal.follows.seq < head.seq:
        return f"event {seal.head.seq} was repeated or moved: it follows event {head.seq}"
    if seal.follows != head:
        return "the line does not follow the one before it: one of them was replaced, or a line between was removed"
    return ""


def _lines(given: str | os.PathLike[str]) -> Iterator[_Line]:
    """The lines that the log held when reading began, whatever is appended or rotated meanwhile."""
    path = os.path.realpath(os.path.expanduser(given))
    try:
        try:
            live = open(os.path.expanduser(given), "rb")  # noqa: SIM115
        except FileNotFoundError:
            # A writer may be between renaming the log and starting the next.
            if not rotated_numbers(path):
                raise
            yield from _rotated_lines(path, None)
            return
        with live:
            if not stat.S_ISREG(os.fstat(live.fileno()).st_mode):
                yield from _numbered(live, os.fspath(given))
                return
            fcntl.flock(live, fcntl.LOCK_SH)
            status = os.fstat(live.fileno())
            fcntl.flock(live, fcntl.LOCK_UN)
            yield from _rotated_lines(path, status)
            yield from _numbered(live, path, status.st_size)
    except OSError as error:
        problem = f"cannot read the audit log: {(error.strerror or str(error)).lower()}"
        raise AuditError(problem, place=visible(os.fspath(given))) from error


def _rotated_lines(path: str, live: os.stat_result | None) -> Iterator[_Line]:
    for number in rotated_numbers(path):
        name = rotated_name(path, number)
        with open(name, "rb") as file:
            if live and os.path.samestat(live, os.fstat(file.fileno())):
                return
            yield from _numbered(file, name)


def _numbered(file: BinaryIO, name: str, size: int = sys.maxsize) -> Iterator[_Line]:
    number = 0
    while raw := file.readline(size):
        size -= len(raw)
        number += 1
        if line := strip_line(raw):
            yield name, number, line
