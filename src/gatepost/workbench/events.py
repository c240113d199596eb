"""Picking events out of an audit log, as it is and as it grows."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from typing import BinaryIO

from msgspec import Struct

from gatepost.audit import Entry, Event, LogReader
from gatepost.audit.files import rotated_name, rotated_numbers, strip_line
from gatepost.errors import UsageError
from gatepost.paths.workspace import within
from gatepost.tools.inputs import strings_in

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_PAUSE = 0.2


class Filter(Struct, frozen=True, kw_only=True):
    """All that is given must hold."""

    decision: str | None = None
    outcome: str | None = None
    by: str | None = None
    tool: str | None = None
    session: str | None = None
    agent: str | None = None
    rule: str | None = None
    text: str | None = None
    workspace: str | None = None
    since: datetime | None = None
    until: datetime | None = None

    def keeps(self, event: Event) -> bool:
        return (
            self.decision in (None, event.decision)
            and self.outcome in (None, event.outcome)
            and self.by in (None, event.by)
            and self.agent in (None, event.agent)
            and event.session.startswith(self.session or "")
            and (self.tool is None or fnmatchcase(event.tool.lower(), self.tool.lower()))
            and (self.rule is None or any(self.rule.lower() in rule.lower() for rule in event.rules))
            and (self.workspace is None or within(event.workspace or event.cwd, self.workspace))
            and self._is_in_time(event)
            and self._has_text(event)
        )

    def _is_in_time(self, event: Event) -> bool:
        if not (self.since or self.until):
            return True
        at = time_of(event)
        return at is not None and (self.since or at) <= at and (self.until is None or at < self.until)

    def _has_text(self, event: Event) -> bool:
        wanted = (self.text or "").lower()
        return not wanted or any(wanted in text.lower() for _, text in strings_in([event.reason, event.input]))


def time_of(event: Event) -> datetime | None:
    try:
        return _in_utc(event.time)
    except (ValueError, OverflowError):
        return None


def _in_utc(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def parse_time(text: str) -> datetime:
    """A date or a time in ISO form, in UTC unless it says otherwise; or how long ago, as `90m` or `7d`."""
    try:
        if text[:-1].isdecimal() and text[-1] in _UNITS:
            return datetime.now(UTC) - timedelta(**{_UNITS[text[-1]]: int(text[:-1])})
        return _in_utc(text)
    except (ValueError, OverflowError) as error:
        raise UsageError(f"`{text}` is no time", help="write `2h`, `7d`, `2026-01-31` or `2026-01-31T09:30`") from error


class Follower(LogReader):
    """A reader that waits for more, through rotations. It gives None each time that it has caught up."""

    def follow(self) -> Iterator[Entry | None]:
        path, done = os.path.realpath(os.path.expanduser(self.path)), -1
        while True:
            try:
                live = open(path, "rb")  # noqa: SIM115
            except FileNotFoundError:  # not begun yet, or between a rotation's two steps
                yield None
                time.sleep(_PAUSE)
                continue
            with live:
                for number in (number for number in rotated_numbers(path) if number > done):
                    with open(rotated_name(path, number), "rb") as file:
                        if os.path.sameopenfile(file.fileno(), live.fileno()):
                            break
                        yield from self._tail(file, None)
                    done = number
                yield from self._tail(live, path)
                done = max((n for n in rotated_numbers(path) if _is(live, rotated_name(path, n))), default=done)

    def _tail(self, file: BinaryIO, path: str | None) -> Iterator[Entry | None]:
        """The events in `file`, until it is no longer the one at `path`."""
        line, number = b"", 0
        while True:
            closed = path is None or not _is(file, path)  # asked first, so that its last lines are still read
            while (line := line + file.readline()).endswith(b"\n") or (closed and line):
                number += 1
                if strip_line(line) and (event := self.parse(strip_line(line))):
                    yield Entry(event, file.name, number)
                line = b""
            if closed or os.fstat(file.fileno()).st_size < file.tell():
                return
            yield None
            time.sleep(_PAUSE)


def _is(file: BinaryIO, path: str) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(file.fileno()), os.stat(path))
    return False
