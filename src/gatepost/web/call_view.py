"""A call as the page draws it. An agent's text is sent as plain text, with invisible characters escaped."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import Any, TypeAlias

from gatepost.actions import Span
from gatepost.inbox.shown_request import ShownRequest
from gatepost.text import visible

Piece: TypeAlias = tuple[str, bool, bool]
"""A run of text, whether it is marked, and whether it is made of escapes."""

MAX_FINDINGS = 100
MAX_ROWS = 300
"""A field with more values than this is shown as JSON, since a row for each would stall the page."""
_READS_AS_OTHER_VALUE = re.compile(r'\s*(?:true|false|null|\[\]|\{\}|-?[0-9][0-9.eE+-]*|".*")?\s*', re.DOTALL)


def shown_call(call: ShownRequest) -> dict[str, Any]:
    findings = sorted(call.findings, key=lambda part: part.decision != "ask")[:MAX_FINDINGS]
    text_fields = ("tool", "agent", "host", "requester", "cwd", "project", "reason")
    return {
        **{name: visible(getattr(call, name) or "") for name in text_fields},
        "command": None if call.command is None else pieces(call.command, call.deciding_spans),
        "fields": _rows(call.other_fields),
        "context": _rows(call.context or {}),
        "diff": _diff_lines(call.diff) if call.diff else None,
        "findings": [
            [visible(text) for text in (part.decision, f"{part.action} {part.subject}", part.rule or "", part.source)]
            for part in findings
        ],
        "more": len(call.findings) - len(findings),
        "scopes": call.scopes,
        "scopesWithRule": call.scopes_with_rule,
        "rules": list(map(visible, call.rules)),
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


def values_in(path: str, value: object) -> Iterator[tuple[str, str]]:
    """Each plain value inside `value`, with a path such as `items[0].sku`. Text is quoted only if it could mislead."""
    if isinstance(value, dict) and value:
        for key, item in value.items():
            name = key if re.fullmatch(r"[\w -]+", key) else json.dumps(key, ensure_ascii=False)
            yield from values_in(f"{path}.{name}" if path else name, item)
    elif isinstance(value, list) and value:
        for at, item in enumerate(value):
            yield from values_in(f"{path}[{at}]", item)
    else:
        is_plain = isinstance(value, str) and not _READS_AS_OTHER_VALUE.fullmatch(value)
        yield path, str(value) if is_plain else json.dumps(value, ensure_ascii=False)


def _rows(fields: dict[str, Any]) -> list[tuple[str, list[Piece]]]:
    rows = []
    for name, value in fields.items():
        values = list(islice(values_in("", {name: value}), MAX_ROWS + 1))
        rows += values if len(values) <= MAX_ROWS else [(name, json.dumps(value, ensure_ascii=False, indent=2))]
    return [(visible(path), pieces(text)) for path, text in rows]


def _diff_lines(diff: str) -> list[list[Piece]]:
    """The lines of a unified diff. Where lines are replaced by as many others, what changed in each is marked."""
    lines = diff.removesuffix("\n").split("\n")
    spans: dict[int, Span] = {}
    signs = "  " + "".join(line[:1] or " " for line in lines[2:])
    for block in re.finditer(r"(-+)(\+*)", signs):
        for old, new in zip(range(*block.span(1)), range(*block.span(2)), strict=False):
            if len(block[1]) == len(block[2]) and (changed := _changed_parts(lines[old], lines[new])):
                spans[old], spans[new] = changed
    return [pieces(line, [spans[at]] if at in spans else ()) for at, line in enumerate(lines)]


def _changed_parts(old: str, new: str) -> tuple[Span, Span] | None:
    """What lies between the start and the end that two lines share. None if they share too little for that to help."""
    start = 1 + _shared_length(old[1:], new[1:])
    end = _shared_length(old[start:][::-1], new[start:][::-1])
    if 3 * len((old[1:start] + old[len(old) - end :]).strip()) < len(min(old, new, key=len)[1:].strip()):
        return None
    return (start, len(old) - end), (start, len(new) - end)


def _shared_length(first: str, second: str) -> int:
    differing = (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))
