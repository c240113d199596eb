"""Changing one value in JSON text, and leaving every other character as it was, comments included."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeAlias

from msgspec import Struct

from gatepost.text import brief

Path: TypeAlias = Sequence[str | int]

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]++|\\.)*+"?|(//[^\r\n]*|/\*.*?(?:\*/|\Z))', re.DOTALL)
_GAP = re.compile(r"[ \t\r\n,:]*")
_DECODER = json.JSONDecoder()


class _Item(Struct, frozen=True):
    key: str | int
    start: int
    """Where its key starts, or else its value."""
    value: int
    end: int


def without_comments(text: str) -> str:
    """`text` with spaces for its comments, so that offsets and line numbers hold."""
    return _STRING_OR_COMMENT.sub(lambda found: re.sub(r"[^\r\n]", " ", found[1]) if found[1] else found[0], text)


def read_json(text: str) -> Any:
    """Raises `ValueError`. A repeated key is refused, since programs differ on which of the two they keep."""

    def table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise ValueError(f"the key `{brief(key)}` stands twice in one object")
        return found

    def constant(name: str) -> Any:
        raise ValueError(f"it is not JSON: `{name}` is no value")

    try:
        return json.loads(text, object_pairs_hook=table, parse_constant=constant)
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text.strip() else ""
        raise ValueError(f"it is not JSON: {error.msg.lower()} at {line}column {error.colno}") from error
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error


def append(text: str, path: Path, key: str | None, value: Any) -> str:
    """`text` with `value` added to the object (under `key`) or the list at `path`."""
    bare = without_comments(text)
    opening, items, closing = _container(bare, path)
    at = len(text[:closing].rstrip())
    newline, step = _style(text)
    member = "" if key is None else f"{json.dumps(key)}: "
    if items and "\n" not in text[opening:closing]:
        added = f" {member}{json.dumps(value, ensure_ascii=False)}"
    else:
        outer = _indent(text, opening)
        inner = _indent(text, items[-1].start) if items and "\n" in text[opening : items[-1].start] else outer + step
        lines = member + json.dumps(value, ensure_ascii=False, indent=step)
        added = f"\n{lines}".replace("\n", newline + inner) + ("" if "\n" in text[at:closing] else newline + outer)
    comma = items[-1].end if items else at
    return text[:comma] + "," * bool(items) + text[comma:at] + added + text[at:]


def replace(text: str, path: Path, value: Any) -> str:
    item = _find(_container(without_comments(text), path[:-1])[1], path[-1])
    return text[: item.value] + json.dumps(value, ensure_ascii=False) + text[item.end :]


def remove(text: str, path: Path) -> str:
    """`text` without the value at `path`. Comments around it stay, and so do those inside it."""
    bare = without_comments(text)
    opening, items, closing = _container(bare, path[:-1])
    item = _find(items, path[-1])
    newline = _style(text)[0]
    inside = (found[1] for found in _STRING_OR_COMMENT.finditer(text, item.start, item.end))
    kept = "".join(f"{newline}{_indent(text, item.start)}{comment}" for comment in inside if comment)
    start = len(text[: item.start].rstrip())
    comma = bare.find(",", item.end, closing)
    if comma >= 0:
        head, tail = text[:start] + kept, text[item.end : comma] + text[comma + 1 :]
    else:
        comma = bare.rfind(",", opening, item.start)
        head, tail = (text[:start] if comma < 0 else text[:comma] + text[comma + 1 : start]) + kept, text[item.end :]
    if len(items) == 1 and len(head) == opening + 1 and not text[item.end : closing].strip():
        return head + text[closing:]
    after_comment = bool(kept) or bare[start - 1] != text[start - 1]
    return head + (newline if after_comment and not tail.lstrip(" \t").startswith(("\r", "\n")) else "") + tail


def _container(bare: str, path: Path) -> tuple[int, list[_Item], int]:
    """Where the object or list at `path` opens, its items, and where it closes."""
    opening = _skip(bare, 0)
    for key in path:
        opening = _find(_items(bare, opening)[0], key).value
    return opening, *_items(bare, opening)


def _items(bare: str, opening: int) -> tuple[list[_Item], int]:
    items: list[_Item] = []
    at = _skip(bare, opening + 1)
    while bare[at] not in "]}":
        key, end = _DECODER.raw_decode(bare, at) if bare[opening] == "{" else (len(items), at)
        value = _skip(bare, end)
        items.append(_Item(key, at, value, _DECODER.raw_decode(bare, value)[1]))
        at = _skip(bare, items[-1].end)
    return items, at


def _find(items: list[_Item], key: str | int) -> _Item:
    return next(item for item in items if item.key == key)


def _skip(bare: str, at: int) -> int:
    gap = _GAP.match(bare, at)
    return gap.end() if gap else at


def _indent(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _style(text: str) -> tuple[str, str]:
    """The file's line ending, and one step of its indentation."""
    step = re.search(r'\n([ \t]+)"', text)
    return "\r\n" if "\r\n" in text else "\n", step[1] if step else "  "
