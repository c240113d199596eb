"""Filters the events of an audit log, and follows a log as it grows."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from fnmatch import fnmatchcase
from typing import Any, BinaryIO

from gatepost.audit import Entry, Event, LogReader
from gatepost.audit.files import (
    log_backwards,
    rotated_before,
    rotated_name,
    rotated_numbers,
    settled_status,
    strip_line,
)
from gatepost.errors import UsageError
from gatepost.paths.workspace import within
from gatepost.tools.inputs import strings_in

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
DAYS = {"today": 0, "yesterday": 1}
"""Each stands for the local midnight that it starts with, so many days ago."""
_POLL_SECONDS = 0.2

FILTERS: dict[str, Callable[[Event, Any], bool]] = {
    "decision": lambda event, decision: event.decision == decision,
    "outcome": lambda event, outcome: event.outcome == outcome,
    "by": lambda event, by: event.by == by,
    "agent": lambda event, agent: event.agent == agent,
    "session": lambda event, start: event.session.startswith(start),
    "tool": lambda event, glob: fnmatchcase(event.tool.lower(), glob.lower()),
    "rule": lambda event, text: any(text.lower() in rule.lower() for rule in event.rules),
    "workspace": lambda event, folder: within(event.workspace or event.cwd, folder),
    "since": lambda event, start: (at := time_of(event)) is not None and start <= at,
    "until": lambda event, end: (at := time_of(event)) is not None and at < end,
    "text": lambda event, text: any(text.lower() in own.lower() for _, own in strings_in([event.reason, event.input])),
}
"""For each filtering option of `gatepost audit`, whether an event fits the option's value."""


def time_of(event: Event) -> datetime | None:
    try:
        return _in_utc(event.time)
    except (ValueError, OverflowError):
        return None


def _in_utc(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def parse_time(text: str) -> datetime:
    """Read a day's name, a time ago such as `7d`, or an ISO date or time, which is UTC unless it names a zone."""
    if (days := DAYS.get(text.lower())) is not None:
        day = date.today() - timedelta(days)
        return datetime(day.year, day.month, day.day).astimezone(UTC)
    try:
        if text[:-1].isdecimal() and text[-1] in _UNITS:
            return datetime.now(UTC) - timedelta(**{_UNITS[text[-1]]: int(text[:-1])})
        return _in_utc(text)
    except (ValueError, OverflowError) as error:
        fix = "write `today`, `yesterday`, `2h`, `7d`, `2026-01-31` or `2026-01-31T09:30`"
        raise UsageError(f"`{text}` is no time", help=fix) from error


class Follower(LogReader):
    """Reads a log as `tail -F` does: it waits for more events, and carries on when the log is rotated."""

    def follow(self, pick: Callable[[Iterator[Entry]], Iterable[Entry]] | None = None) -> Iterator[Entry | None]:
        """Give every event, and None each time that there is nothing more to read for now.

        `pick` is handed the events that the log already has, newest first, and says which of those to give.
        """
        path, last_read = os.path.realpath(os.path.expanduser(self.path)), -1
        while True:
            try:
                live = open(path, "rb")  # noqa: SIM115
            except FileNotFoundError:  # Nothing is logged yet, or a writer is in the middle of a rotation.
                pick = None
                yield None
                time.sleep(_POLL_SECONDS)
                continue
            with live:
                if pick:
                    status = settled_status(live.fileno())
                    earlier = filter(None, map(self.parse, log_backwards(path, live.fileno(), status)))
                    yield from pick(Entry(event, path, 0) for event in earlier)
                    last_read, pick = max(rotated_before(path, status), default=-1), None
                    live.seek(status.st_size)
                for number in (number for number in rotated_numbers(path) if number > last_read):
                    with open(rotated_name(path, number), "rb") as file:
                        if os.path.sameopenfile(file.fileno(), live.fileno()):
                            break
                        yield from self._tail(file, None)
                    last_read = number
                yield from self._tail(live, path)
                rotated_to = (n for n in rotated_numbers(path) if _is_same_file(live, rotated_name(path, n)))
                last_read = max(rotated_to, default=last_read)

    def _tail(self, file: BinaryIO, path: str | None) -> Iterator[Entry | None]:
        """The events in `file`. With a `path`, wait for more for as long as `file` is the one at that path."""
        line, number = b"", 0
        while True:
            closed = path is None or not _is_same_file(file, path)  # Asked first, so that no last line is missed.
            while (line := line + file.readline()).endswith(b"\n") or (closed and line):
                number += 1
                if strip_line(line) and (event := self.parse(strip_line(line))):
                    yield Entry(event, file.name, number)
                line = b""
            if closed or os.fstat(file.fileno()).st_size < file.tell():
                return
            yield None
            time.sleep(_POLL_SECONDS)


def _is_same_file(file: BinaryIO, path: str) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(file.fileno()), os.stat(path))
    return False
