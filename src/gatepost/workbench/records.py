"""Reads recorded calls from audit logs, `check --batch` files and Claude Code transcripts, a line at a time."""

from __future__ import annotations

import gzip
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gatepost.audit.event import TYPE, VERSION, Event
from gatepost.audit.files import rotated_name, rotated_numbers, strip_line
from gatepost.audit.reader import LineDecoder
from gatepost.errors import UPGRADE, UsageError
from gatepost.tools.inputs import CUT
from gatepost.verdicts import Decision, Runs
from gatepost.workbench.events import time_of

MAX_LINE = 32_000_000
"""Bytes in one line."""
_MAX_AWAITING_RESULT = 200
_MAX_PLACES = 3
_MAX_REFUSAL = 5000
"""How much of an error is searched for a refusal, which may come after a long path."""
_OTHER_TRANSCRIPT_LINES = ("summary", "file-history-snapshot", "queue-operation")
_REFUSAL = re.compile(
    r"The user doesn't want to|User rejected|Request interrupted by user"  # A person refused.
    r"|Permission to use|Permission for this|PreToolUse:\S+ (?:hook|denied)|denied by rule `"  # A rule or hook did.
    r"|(?:denied|blocked) by (?:your )?permission|No such tool available|while in plan mode"
    r"|requires? approval|held for approval|requested permissions? to|was blocked\. For security"  # Nobody said yes.
)
"""What the model is told. Older transcripts show a refusal in no other way, and newer ones for some tools."""


class Record(Struct, frozen=True, kw_only=True):
    """A call that was made earlier, and what its log says became of it."""

    tool: str
    input: Any
    place: str = ""
    session: str = ""
    call_id: str = ""
    """The host's id for the call, which is the same in every log that has it."""
    cwd: str | None = None
    workspace: str | None = None
    host: str | None = None
    context: Mapping[str, Any] | None = None
    shells: tuple[str, ...] = ()
    """The shells that its commands were judged for, if the log says."""
    runs: Runs | None = None
    """Where its commands were to run, if a sandbox was in play."""
    decision: Decision | None = None
    """What the gate said at the time, if a gate was there."""
    rules: tuple[str, ...] = ()
    deferred: bool = False
    """It was left to a host's prompt, whose answer the log does not have."""
    unanswered: bool = False
    """A transcript has no result for it, as when a session is ended at the prompt."""
    stopped: bool = False
    """It is known not to have run, for whatever reason."""
    time: float = 0
    """Seconds since 1970, if the log says."""
    approved: bool = False
    """A person let it run."""
    refused: bool = False
    """A person said no, or a rule that a person wrote did."""
    decided_by: Literal["person", "host"] | None = None
    """Whether a person answered the host's prompt or there was none, if a transcript shows it."""


class RecordReader(LineDecoder):
    """Iterates over the calls in some logs. Each line shows its own format, so the formats can be mixed."""

    def __init__(self, paths: Iterable[str], name: str | None = None) -> None:
        """`name` stands for the path in places, if the file is only a copy."""
        self._files, self._name = _with_rotated(paths), name
        self.first_skipped: list[str] = []
        """Where the first few torn or foreign lines are."""

    def __iter__(self) -> Iterator[Record]:
        understood = False
        for path in self._files:
            transcript = _Transcript()
            for place, line in self._lines(path):
                records = None if line is None else self.decode(line, partial(_parse, place, transcript))
                if len(self.first_skipped) < min(self.torn + self.foreign, _MAX_PLACES):
                    self.first_skipped.append(place)
                understood |= records is not None
                yield from records or ()
            yield from transcript.awaiting_result.values()
        if self.newer and not understood:
            raise UsageError("the log is from a newer release of gatepost", help=UPGRADE)
        if self.first_skipped and not understood:  # To report "no change" for such a file would mislead.
            problem = f"no line could be read ({self.torn:,} torn, {self.foreign:,} foreign)"
            fix = "give an audit log, a `check --batch` file or a Claude Code transcript, with one JSON object a line"
            raise UsageError(problem, place=self.first_skipped[0], help=fix)

    def _lines(self, path: str) -> Iterator[tuple[str, bytes | None]]:
        """Each line with its place. One that is too long or cannot be unpacked is counted, and given as None."""
        number, opener = 0, gzip.open if path.endswith(".gz") else open
        with nullcontext(sys.stdin.buffer) if path == "-" else opener(path, "rb") as file:
            try:
                for number, line in numbered_lines(file.readline, path):
                    self.foreign += line is None
                    yield f"{self._name or path}:{number}", line
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                if not number:
                    raise UsageError("the log cannot be unpacked", place=path, help="check that it is gzip") from error
                self.torn += 1
                yield f"{path}:{number + 1}", None


def numbered_lines(readline: Callable[[int], bytes], path: str) -> Iterator[tuple[int, bytes | None]]:
    """Each line that is not blank, with its number. None stands for one that is too long."""
    for number, line in enumerate(iter(lambda: readline(MAX_LINE + 1), b""), 1):
        if number == 1 and line.startswith((b"\xff\xfe", b"\xfe\xff", b"\x1f\x8b")):
            raise UsageError("it is not UTF-8 text", place=path, help="save it as UTF-8, or unpack it first")
        if len(line) > MAX_LINE:
            while line and not line.endswith(b"\n"):
                line = readline(MAX_LINE)
            yield number, None
        elif line := strip_line(line):
            yield number, line


def _with_rotated(paths: Iterable[str]) -> list[str]:
    """The files to read: each log after its rotated files, and each only once even if `audit.jsonl*` names it."""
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


def _parse(place: str, transcript: _Transcript, line: Any) -> list[Record] | None:
    """The calls that a line completes. None if it is of no format that we read."""
    if not isinstance(line, dict):
        return None
    if line.get("type") == TYPE:
        return [record_of(msgspec.convert(line, Event), place)] if line.get("v") == VERSION else None
    if "input" in line and isinstance(line.get("tool"), str) and isinstance(line.get("cwd") or "", str):
        session = str(line.get("session", ""))
        return [Record(tool=line["tool"], input=line["input"], place=place, session=session, cwd=line.get("cwd"))]
    is_message = line.get("type") in ("user", "assistant") and isinstance(line.get("message"), dict)
    if is_message or ("type" in line and "sessionId" in line) or line.get("type") in _OTHER_TRANSCRIPT_LINES:
        return transcript.read(line, place)
    return None


def record_of(event: Event, place: str) -> Record:
    by_rule = event.decision == "deny" and bool(event.rules)
    return Record(
        tool=event.tool,
        input=None if isinstance(event.input, dict) and event.input.keys() == {CUT} else event.input,
        place=place,
        session=event.session,
        call_id=event.call_id if event.host else "",
        deferred=event.outcome == "deferred",
        stopped=event.outcome not in ("allowed", "deferred"),
        time=moment.timestamp() if (moment := time_of(event)) else 0,
        cwd=event.cwd,
        workspace=event.workspace,
        host=event.host,
        context=event.context if isinstance(event.context, dict) else None,
        shells=event.shells or (),
        runs=event.runs,
        decision=event.decision,
        rules=event.rules,
        approved=event.by == "user" and event.outcome == "allowed",
        refused=by_rule or (event.by == "user" and event.outcome == "denied"),
    )


class _Transcript:
    """Pairs each call in a Claude Code transcript with its later result, which tells if a person refused it."""

    def __init__(self) -> None:
        self.awaiting_result: dict[str, Record] = {}
        self._session = ""
        self._project: str | None = None

    def read(self, line: dict[str, Any], place: str) -> list[Record]:
        """The calls whose results are on this line, and any that have waited too long for theirs."""
        session, cwd = str(line.get("sessionId", "")), line.get("cwd")
        cwd = cwd if isinstance(cwd, str) else None
        if cwd and (self._project is None or session != self._session):
            self._session, self._project = session, cwd  # A session starts in its project's folder.
        # Other lines hold copies of messages, without what became of the call.
        message = line.get("message") if line.get("type") in ("user", "assistant") else None
        blocks = message.get("content") if isinstance(message, dict) else None
        done = []
        for block in blocks if isinstance(blocks, list) else ():
            kind = block.get("type") if isinstance(block, dict) else None
            if kind == "tool_use" and isinstance(block.get("name"), str):
                call = Record(tool=block["name"], input=block.get("input"), place=place, session=session, cwd=cwd)
                key = str(block.get("id", f"{place} {len(self.awaiting_result)}"))
                if (earlier := self.awaiting_result.pop(key, None)) and earlier.input != call.input:
                    done.append(earlier)
                self.awaiting_result[key] = replace(
                    call, call_id=key, workspace=self._project, host="claude-code", unanswered=True
                )
            elif kind == "tool_result" and (asked := self.awaiting_result.pop(str(block.get("tool_use_id")), None)):
                refused = _is_refusal(block, line)
                done.append(replace(asked, unanswered=False, refused=refused, decided_by=_decided_by(line)))
        while len(self.awaiting_result) > _MAX_AWAITING_RESULT:
            done.append(self.awaiting_result.pop(next(iter(self.awaiting_result))))
        return done


def _decided_by(line: dict[str, Any]) -> Literal["person", "host"] | None:
    decision = line.get("permissionDecision")
    if line.get("toolDenialByPerson"):  # A no at the prompt comes with no `permissionDecision`.
        return "person"
    source = decision.get("source") if isinstance(decision, dict) else None
    return ("person" if source.startswith("user") else "host") if isinstance(source, str) else None


def _is_refusal(result: dict[str, Any], line: dict[str, Any]) -> bool:
    decision = line.get("permissionDecision")
    if isinstance(decision, dict) and decision.get("decision") not in (None, "accept"):
        return True
    if line.get("toolDenialKind") or line.get("toolRefusal"):
        return True
    text = result.get("content")
    if isinstance(text, list):
        text = " ".join(str(part.get("text", "")) for part in text if isinstance(part, dict))
    return isinstance(text, str) and result.get("is_error") is not False and bool(_REFUSAL.search(text[:_MAX_REFUSAL]))
