"""Who put a logged call to a person, and what they answered. A host's part in that comes from its transcripts."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import lru_cache
from glob import escape, glob
from typing import Literal, TypeAlias

from msgspec import Struct

from gatepost.audit import Event
from gatepost.errors import UsageError
from gatepost.hosts.agents import find_host
from gatepost.workbench.records import Record, RecordReader

Course: TypeAlias = Literal["silent", "denied", "asked by gatepost", "asked by the host", "left to the host"]
Answer: TypeAlias = Literal["yes", "no", "nobody answered", "not shown"]
_KEEPS_TRANSCRIPTS = "claude-code"


class Fate(Struct, frozen=True):
    """What became of a call. It is `left to the host` if nothing shows whether the host asked."""

    course: Course
    answer: Answer | None = None

    def may_have_asked(self, event: Event) -> bool:
        """A call that the gate itself would allow, such as a read in the project, is not taken to have asked."""
        return self.answer is not None or (self.course == "left to the host" and event.decision == "ask")


class Fates:
    """Tells what became of logged calls. It reads a session's transcript when it first needs to."""

    def __init__(self) -> None:
        self._results = lru_cache(maxsize=64)(_results_of)

    def of(self, event: Event) -> Fate:
        if event.decision == "deny" and event.outcome == "denied":
            return Fate("denied")
        if event.by == "user":
            return Fate("silent") if event.reason.startswith("this exact call") else _answered(event)
        if event.outcome not in ("allowed", "deferred"):
            return Fate("asked by gatepost", "nobody answered") if event.decision == "ask" else Fate("denied")
        shown = self._results(event.session).get(event.call_id) if event.host == _KEEPS_TRANSCRIPTS else None
        # An earlier release did not log `prompted`. It had the host ask whenever a rule asked.
        if event.prompted or (event.prompted is None and event.outcome == "deferred" and _rule_asks(event)):
            return Fate("asked by gatepost", shown.answer if shown and shown.answer else "not shown")
        if shown:
            return shown
        return Fate("silent" if event.outcome == "allowed" else "left to the host")


def _answered(event: Event) -> Fate:
    return Fate("asked by gatepost", "yes" if event.outcome == "allowed" else "no")


def _rule_asks(event: Event) -> bool:
    return event.decision == "ask" and bool(event.rules) and not event.simulated


def _results_of(session: str) -> dict[str, Fate]:
    """What Claude Code's transcripts show of a session's calls, and of its subagents', by the call's id."""
    if not session.isprintable() or "/" in session:
        return {}
    start = f"{escape(find_host(_KEEPS_TRANSCRIPTS).settings.user_folder())}/projects/*/{escape(session)}"
    results: dict[str, Fate] = {}
    for path in filter(os.path.isfile, (*glob(f"{start}.jsonl"), *glob(f"{start}/subagents/*.jsonl"))):
        with suppress(UsageError, OSError):  # The calls then count as not shown.
            results |= {record.call_id: fate for record in RecordReader([path]) if (fate := _in_transcript(record))}
    return results


def _in_transcript(record: Record) -> Fate | None:
    if record.decided_by == "person":
        return Fate("asked by the host", "no" if record.refused else "yes")
    if record.decided_by == "host":
        return Fate("denied" if record.refused else "silent")
    return None
