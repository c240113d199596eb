"""Converts any Python value to one that JSON can hold, since every input must reach the log."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

MAX_DEPTH = 64
# A few lists that hold each other many times over would otherwise expand to an enormous copy.
_MAX_REPEATED_ITEMS = 200_000
_CONTAINERS = (Mapping, list, tuple)


def jsonable(value: object) -> Any:
    """A copy of `value` made of JSON's types. What JSON lacks becomes an object such as `{"$float": "nan"}`."""
    return _Copier().copy(value, 0) if isinstance(value, _CONTAINERS) else _scalar(value)


def _scalar(value: object) -> Any:
    if isinstance(value, str):
        return str.encode(value, "utf-8", "backslashreplace").decode()  # This escapes lone surrogates.
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return int(value) if -(2**63) <= value < 2**64 else {"$int": hex(value)}
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else {"$float": str(value)}
    if isinstance(value, bytes | bytearray):
        return {"$bytes": value.decode("utf-8", "backslashreplace")}
    try:
        return {"$repr": _scalar(repr(value))}
    except Exception:
        return {"$repr": f"<{type(value).__name__}>"}


def _key(key: object) -> Any:
    return _scalar(key) if isinstance(key, str) else _encode(_scalar(key))


def _encode(value: object) -> str:
    return msgspec.json.encode(value).decode()


def put_unique(target: dict[str, Any], key: str, value: object) -> None:
    """Add an item without replacing another. A key that is taken, as two masked keys may be, gets a number."""
    while key in target:
        key = f"{key}#{len(target)}"
    target[key] = value


class _Copier:
    """Copies one value, and remembers its containers so as to notice cycles and repeats."""

    def __init__(self) -> None:
        self._unfinished: set[int] = set()
        self._seen: dict[int, object] = {}  # Holding each container keeps its id from being reused.
        self._repeated = 0

    def copy(self, value: Any, depth: int) -> Any:
        if not isinstance(value, _CONTAINERS):
            return _scalar(value)
        if depth >= MAX_DEPTH and not _is_converted(value):
            return {"$json": self._flatten(value)}
        if reference := self._enter(value):
            return reference
        copied: Any
        if isinstance(value, Mapping):
            copied = {}
            for key, item in value.items():
                put_unique(copied, _key(key), self.copy(item, depth + 1))
        else:
            copied = [self.copy(item, depth + 1) for item in value]
        self._unfinished.remove(id(value))
        return copied

    def _enter(self, container: Any) -> dict[str, str] | None:
        """Note that a container is being copied. If it must not be, return the `$ref` to log in its place."""
        if id(container) in self._unfinished:
            return {"$ref": "cycle"}
        if id(container) in self._seen and container:
            self._repeated += len(container)
            if self._repeated > _MAX_REPEATED_ITEMS:
                return {"$ref": "repeat"}
        self._unfinished.add(id(container))
        self._seen[id(container)] = container
        return None

    def _flatten(self, value: object) -> str:
        """`value` as JSON text. It is too deeply nested for recursion, so this keeps its own stack."""
        pieces: list[str] = []
        stack: list[tuple[object, Iterator[tuple[str, object]], str]] = [(None, iter([("", value)]), "")]
        while stack:
            container, members, closer = stack[-1]
            for prefix, item in members:
                pieces.append(prefix)
                if not isinstance(item, _CONTAINERS):
                    pieces.append(_encode(_scalar(item)))
                elif reference := self._enter(item):
                    pieces.append(_encode(reference))
                else:
                    brackets = "{}" if isinstance(item, Mapping) else "[]"
                    pieces.append(brackets[0])
                    stack.append((item, _members(item), brackets[1]))
                    break
            else:
                pieces.append(closer)
                self._unfinished.discard(id(container))
                stack.pop()
        return "".join(pieces)


def _members(container: Any) -> Iterator[tuple[str, object]]:
    """Each member, with the JSON text that goes before it."""
    for index, item in enumerate(container):
        comma = "," if index else ""
        if isinstance(container, Mapping):
            yield f"{comma}{_encode(_key(item))}:", container[item]
        else:
            yield comma, item


def _is_converted(value: object) -> bool:
    """Whether `value` is an object such as `{"$json": "…"}`, which a second conversion must leave as it is."""
    return (
        isinstance(value, dict)
        and len(value) == 1
        and all(isinstance(key, str) and key[:1] == "$" and isinstance(item, str) for key, item in value.items())
    )
