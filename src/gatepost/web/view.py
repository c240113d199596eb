"""Builds the JSON that the page shows. An agent's text is sent as plain text, with invisible characters escaped."""

from __future__ import annotations

import json
from collections.abc import Iterable
from itertools import groupby
from typing import Any, TypeAlias

from gatepost.actions import Span
from gatepost.engine.grants import Grant
from gatepost.inbox import Desk, Entry
from gatepost.inbox.descriptions import grant_terms
from gatepost.stores.records import StoredRequest
from gatepost.text import visible

Piece: TypeAlias = tuple[str, bool, bool]
"""A run of text, whether it is a part that made the call ask, and whether it is made of escapes."""

MAX_PENDING = 50
MAX_FINDINGS = 100
RECENT = 20


def state(desk: Desk, known: frozenset[str]) -> dict[str, Any]:
    """All that the page shows. `known` has the ids of the requests whose calls it already has, which are left out."""
    pending = desk.pending(MAX_PENDING)
    return {
        "approver": desk.approver,
        "total": desk.store.count_pending() if len(pending) == MAX_PENDING else len(pending),
        "pending": [_status(entry) | ({} if entry.id in known else _call(entry)) for entry in pending],
        "recent": list(map(_decision, desk.store.recent(RECENT))),
        "grants": list(map(_grant, reversed(desk.grants()))),
    }


def pieces(text: str, spans: Iterable[Span] = ()) -> list[Piece]:
    """Split `text` into the runs that the page draws differently. `spans` are the parts to mark."""
    marks = bytearray(len(text))
    for start, end in spans:
        marks[start:end] = b"\1" * len(marks[start:end])
    invisible = {char for char in set(text) if visible(char, keep="\n\t") != char}
    if not invisible and 1 not in marks:
        return [(text, False, False)]
    runs = groupby(zip(text, marks, strict=True), key=lambda pair: (bool(pair[1]), pair[0] in invisible))
    return [(visible("".join(char for char, _ in run), keep="\n\t"), *kind) for kind, run in runs]


def _status(entry: Entry) -> dict[str, Any]:
    return {"id": entry.id, "waiting": entry.waiting, "remaining": entry.record.remaining}


def _call(entry: Entry) -> dict[str, Any]:
    call = entry.call
    findings = sorted(call.findings, key=lambda part: part.decision != "ask")[:MAX_FINDINGS]
    text_fields = ("tool", "agent", "host", "requester", "cwd", "project", "reason")
    return {
        **{name: visible(getattr(call, name) or "") for name in text_fields},
        "created": entry.record.created,
        "command": None if call.command is None else pieces(call.command, call.deciding_spans),
        "fields": [
            (
                visible(name),
                pieces(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)),
            )
            for name, value in call.other_fields.items()
        ],
        "diff": [pieces(line) for line in call.diff.removesuffix("\n").split("\n")] if call.diff else None,
        "findings": [
            [visible(text) for text in (part.decision, f"{part.action} {part.subject}", part.rule or "", part.source)]
            for part in findings
        ],
        "more": len(call.findings) - len(findings),
        "scopes": call.scopes,
        "scopesWithRule": call.scopes_with_rule,
        "rules": list(map(visible, call.rules)),
    }


def _decision(record: StoredRequest) -> dict[str, Any]:
    summary, answer = record.summary, record.answer
    details = [f"{summary.tool} for {summary.agent} ({summary.requester})"]
    if answer:
        details += [f"by {answer.approver}", *[answer.scope] * (answer.scope != "once")]
        details += [f"“{answer.note}”"] * bool(answer.note)
    return {
        "status": record.status,
        "text": visible(summary.text),
        "details": visible(" · ".join(details)),
        "at": record.changed,
    }


def _grant(grant: Grant) -> dict[str, Any]:
    what, *details = grant_terms(grant)
    details += [f"by {visible(grant.approver)}"] * bool(grant.approver)
    return {"id": grant.id, "text": what, "details": " · ".join(details)}
