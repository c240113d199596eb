"""Recorded calls, from audit logs, `check --batch` files and Claude Code transcripts, a line at a time."""

from __future__ import annotations

import gzip
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import IO, Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gatepost.audit.event import TYPE, VERSION, Event, newer_version
from gatepost.audit.files import rotated_name, rotated_numbers
from gatepost.errors import UPGRADE, UsageError
from gatepost.verdicts import Decision
from gatepost.workbench.lines import numbered_lines

_MAX_UNANSWERED = 200
_MAX_PLACES = 3
_TRANSCRIPT_NOTES = ("summary", "file-history-snapshot", "queue-operation")
_REFUSAL = re.compile(
    r"The user doesn't want to|User rejected|Request interrupted by user"  # a person
    r"|Permission to use|Permission for this|PreToolUse:\S+ (?:hook|denied)|denied by rule `"  # their rule or hook
)


class Record(Struct, frozen=True, kw_only=True):
    """One call, and what is known of its fate."""

    tool: str
    input: Any
    place: str = ""
    session: str = ""
    call_id: str = ""
    """The host's own, by which one call is known in several logs."""
    cwd: str | None = None
    workspace: str | None = None
    host: str | None = None
    decision: Decision | None = None
    """What the gate said at the time, if a gate was there."""
    rules: tuple[str, ...] = ()
    deferred: bool = False
    """It was left to a host's prompt, whose answer the log does not have."""
    approved: bool = False
    """A person let it run."""
    refused: bool = False
    """A person said no, or a rule that a person wrote did."""


class Traffic:
    """The calls in some logs. Each line's format is told from the line, so the formats can be mixed."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._files = _with_rotated(paths)
        self.torn = 0
        self.foreign = 0
        self.newer = 0
        self.first_skipped: list[str] = []
        """Where the first few torn or foreign lines are."""

    def __iter__(self) -> Iterator[Record]:
        understood = False
        for path in self._files:
            transcript = _Transcript()
            for place, line in self._lines(path):
                records = self._records(line, place, transcript)
                understood |= records is not None
                yield from records or ()
            yield from transcript.rest()
        if self.newer and not understood:
            raise UsageError("the log is from a newer release of gatepost", help=UPGRADE)
        if self.first_skipped and not understood:  # "no change" would be the wrong thing to say
            problem = f"no line could be read ({self.torn:,} torn, {self.foreign:,} foreign)"
            fix = "give an audit log, a `check --batch` file or a Claude Code transcript, with one JSON object a line"
            raise UsageError(problem, place=self.first_skipped[0], help=fix)

    def _records(self, line: bytes, place: str, transcript: _Transcript) -> list[Record] | None:
        if newer_version(line):
            self.newer += 1
            return None
        try:
            found = _parse(msgspec.json.decode(line), place, transcript)
        except (msgspec.ValidationError, RecursionError):
            found = None
        except (msgspec.DecodeError, UnicodeError):
            self._skip(place, torn=line.startswith(b"{"))
            return None
        if found is None:
            self._skip(place, torn=False)
        return found

    def _skip(self, place: str, *, torn: bool) -> None:
        self.torn += torn
        self.foreign += not torn
        if len(self.first_skipped) < _MAX_PLACES:
            self.first_skipped.append(place)

    def _lines(self, path: str) -> Iterator[tuple[str, bytes]]:
        number = 0
        with _open(path) as file:
            try:
                for number, line in numbered_lines(file.readline, path):
                    if line is None:
                        self._skip(f"{path}:{number}", torn=False)
                    else:
                        yield f"{path}:{number}", line
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                if not number:
                    raise UsageError("the log cannot be unpacked", place=path, help="check that it is gzip") from error
                self._skip(f"{path}:{number + 1}", torn=True)


def _open(path: str) -> AbstractContextManager[IO[bytes] | gzip.GzipFile]:
    if path == "-":
        return nullcontext(sys.stdin.buffer)
    return gzip.open(path) if path.endswith(".gz") else open(path, "rb")


def _with_rotated(paths: Iterable[str]) -> list[str]:
    """Each log after its rotated files, and no file twice, as `audit.jsonl*` would have it."""
    files: dict[str, str] = {}
    for path in paths:
        if path != "-" and not os.path.exists(path):
            raise UsageError("there is no such log", place=path, help="check the path")
        if os.path.isdir(path):
            raise UsageError("that is a directory", place=path, help="name the logs in it, as in `DIR/*.jsonl`")
        real = os.path.realpath(path)
        rotated = [rotated_name(real, number) for number in rotated_numbers(real)] if os.path.isfile(path) else []
        for file in (*rotated, path):
            files.setdefault(os.path.realpath(file), file)
    return list(files.values())


def _parse(line: Any, place: str, transcript: _Transcript) -> list[Record] | None:
    """The calls that a line completes. None if it is of no format that we read."""
    if not isinstance(line, dict):
        return None
    if line.get("type") == TYPE:
        return [_from_event(msgspec.convert(line, Event), place)] if line.get("v") == VERSION else None
    if "input" in line and isinstance(line.get("tool"), str) and isinstance(line.get("cwd") or "", str):
        session = str(line.get("session", ""))
        return [Record(tool=line["tool"], input=line["input"], place=place, session=session, cwd=line.get("cwd"))]
    spoken = line.get("type") in ("user", "assistant") and isinstance(line.get("message"), dict)
    if spoken or ("type" in line and "sessionId" in line) or line.get("type") in _TRANSCRIPT_NOTES:
        return transcript.read(line, place)
    return None


def _from_event(event: Event, place: str) -> Record:
    by_rule = event.decision == "deny" and bool(event.rules)
    return Record(
        tool=event.tool,
        input=event.input,
        place=place,
        session=event.session,
        call_id=event.call_id if event.host else "",
        deferred=event.outcome == "deferred",
        cwd=event.cwd,
        workspace=event.workspace,
        host=event.host,
        decision=event.decision,
        rules=event.rules,
        approved=event.by == "user" and event.outcome == "allowed",
        refused=by_rule or (event.by == "user" and event.outcome == "denied"),
    )


class _Transcript:
    """Claude Code writes a call on one line and its result on a later one, which tells if a person refused it."""

    def __init__(self) -> None:
        self._unanswered: dict[str, Record] = {}
        self._session = ""
        self._project: str | None = None

    def read(self, line: dict[str, Any], place: str) -> list[Record]:
        session, cwd = str(line.get("sessionId", "")), line.get("cwd")
        cwd = cwd if isinstance(cwd, str) else None
        if cwd and (self._project is None or session != self._session):
            self._session, self._project = session, cwd  # a session starts in its project's folder
        message = line.get("message")
        blocks = message.get("content") if isinstance(message, dict) else None
        done = []
        for block in blocks if isinstance(blocks, list) else ():
            kind = block.get("type") if isinstance(block, dict) else None
            if kind == "tool_use" and isinstance(block.get("name"), str):
                call = Record(tool=block["name"], input=block.get("input"), place=place, session=session, cwd=cwd)
                key = str(block.get("id", f"{place} {len(self._unanswered)}"))
                if (earlier := self._unanswered.pop(key, None)) and earlier.input != call.input:
                    done.append(earlier)
                self._unanswered[key] = replace(call, call_id=key, workspace=self._project, host="claude-code")
            elif kind == "tool_result" and (asked := self._unanswered.pop(str(block.get("tool_use_id")), None)):
                done.append(replace(asked, refused=_is_refusal(block)))
        while len(self._unanswered) > _MAX_UNANSWERED:
            done.append(self._unanswered.pop(next(iter(self._unanswered))))
        return done

    def rest(self) -> Iterable[Record]:
        return self._unanswered.values()


def _is_refusal(result: dict[str, Any]) -> bool:
    text = result.get("content")
    if isinstance(text, list):
        text = " ".join(str(part.get("text", "")) for part in text if isinstance(part, dict))
    return isinstance(text, str) and result.get("is_error") is not False and bool(_REFUSAL.search(text[:200]))
