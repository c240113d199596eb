"""The record of how a server has defined its tools, by which a later change is noticed.

Each server has a file in gatepost's own folder, which no agent may change. Proxies share it, under a lock.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

import msgspec
from msgspec import Struct

from gatepost.audit.files import locked
from gatepost.digests import exact_text
from gatepost.edited_file import MAX_BYTES, EditedFile
from gatepost.errors import UPGRADE, UsageError, from_newer_release
from gatepost.paths.places import gatepost_home
from gatepost.text import visible

Definition: TypeAlias = dict[str, Any]

VERSION = 1
KEYS = ("title", "description", "inputSchema", "outputSchema", "annotations")
"""What a model reads of a tool, or the gate goes by."""
MAX_ACCEPTED = 8
"""Several definitions are kept for a tool, since two projects may run different versions of one server."""


class _Version(Struct):
    v: int


class _Record(_Version):
    accepted: dict[str, list[Definition]] = {}
    """For each tool, the definition that was first seen and those that a person has accepted, the latest last."""
    changed: dict[str, Definition] = {}
    """The definitions that wait for a person."""


class Change(Struct, frozen=True):
    """A tool's definition that nobody has accepted."""

    tool: str
    before: Definition
    now: Definition

    @property
    def lines(self) -> list[str]:
        """Each difference, in full, because an instruction could hide in whatever was cut."""
        return [visible(line) for line in _differences(self.before, self.now, "")]


class Definitions:
    """One server's record. Each method raises `UsageError` if that cannot be read."""

    def __init__(self, server: str) -> None:
        self.path = f"{gatepost_home()}/mcp-tools/{server}.json"

    def changes_in(self, listed: Mapping[str, Definition]) -> dict[str, Change]:
        """Take note of what the server now lists. A tool that is new to the record is accepted as it is."""
        with self._editing() as record:
            for tool, definition in listed.items():
                accepted = record.accepted[tool] = record.accepted.get(tool) or [definition]
                if exact_text(definition) in map(exact_text, accepted):
                    record.changed.pop(tool, None)
                else:
                    record.changed[tool] = definition
            return {change.tool: change for change in _changes(record) if change.tool in listed}

    def waiting(self) -> list[Change]:
        return _changes(self._read(EditedFile(self.path)))

    def accept(self, change: Change) -> None:
        """Accept the definition that a person was shown, whatever the server has listed since."""
        with self._editing() as record:
            others = [each for each in record.accepted.get(change.tool, ()) if each != change.now]
            record.accepted[change.tool] = [*others, change.now][-MAX_ACCEPTED:]
            if record.changed.get(change.tool) == change.now:
                del record.changed[change.tool]

    @contextmanager
    def _editing(self) -> Iterator[_Record]:
        try:
            os.makedirs(folder := os.path.dirname(self.path), 0o700, exist_ok=True)
            with locked(os.open(folder, os.O_RDONLY)):
                file = EditedFile(self.path)
                yield (record := self._read(file))
                file.text = msgspec.json.encode(record).decode()
                if len(file.text.encode()) > MAX_BYTES:
                    raise UsageError(f"the server's tools are past the limit of {MAX_BYTES:,} bytes", place=self.path)
                file.save()
        except OSError as error:
            problem = f"the record of tools cannot be kept: {(error.strerror or str(error)).lower()}"
            raise UsageError(
                problem, place=self.path, help="set GATEPOST_HOME to a folder that you can write"
            ) from error

    def _read(self, file: EditedFile) -> _Record:
        if not file.text and not os.path.exists(self.path):
            return _Record(VERSION)
        try:
            if (version := msgspec.json.decode(file.text, type=_Version).v) > VERSION:
                raise UsageError(
                    from_newer_release("the record of tools", version, VERSION), place=self.path, help=UPGRADE
                )
            return msgspec.json.decode(file.text, type=_Record)
        except (msgspec.DecodeError, RecursionError) as error:
            fix = "remove the file, which accepts the server's tools as they are now"
            raise UsageError("the record of tools is damaged", place=self.path, help=fix) from error


def _changes(record: _Record) -> list[Change]:
    return [Change(tool, (record.accepted.get(tool) or [{}])[-1], now) for tool, now in record.changed.items()]


def _differences(before: Definition, now: Definition, place: str) -> Iterator[str]:
    for key in {**before, **now}:
        old, new = (json.dumps(each.get(key), ensure_ascii=False, sort_keys=True) for each in (before, now))
        if key not in before:
            yield f"`{place}{key}` is new: {new}"
        elif key not in now:
            yield f"`{place}{key}` is gone, and was {old}"
        elif isinstance(before[key], dict) and isinstance(now[key], dict):
            yield from _differences(before[key], now[key], f"{place}{key}.")
        elif old != new:
            yield f"`{place}{key}` was {old} and is now {new}"
