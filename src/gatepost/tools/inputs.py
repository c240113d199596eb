"""Copying a call's input, and reaching into it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

import msgspec

from gatepost.errors import UsageError
from gatepost.tools.spec import Input, InvalidInput

MAX_DEPTH = 64
MAX_VALUES = 500_000
CUT = "$cut"
"""The one key of what stands for an input that is past the limit of values."""
_SHOWN_ITEMS = 20
_SCALARS = frozenset((str, int, float, bool, type(None)))


def copy_input(input: object) -> Input:
    """A copy that shares nothing that could change."""
    if type(input) is dict and 2 * len(input) < MAX_VALUES:
        for key, value in input.items():
            if type(key) is not str or type(value) not in _SCALARS:
                break
        else:
            return input.copy()
    if not isinstance(input, Mapping):
        raise InvalidInput(f"`input` must be an object, not {type_name(input)}")
    copied: Input = _copy(input, MAX_DEPTH, [MAX_VALUES])
    return copied


def copy_context(context: object) -> Input:
    """A copy of what an application gives as a context. It holds only JSON, as events and handoffs keep it."""
    try:
        copied: Input = msgspec.json.decode(msgspec.json.encode(copy_input(context)))
    except (InvalidInput, TypeError, ValueError) as error:
        fix = 'write one such as `{"user": "ada"}`'
        raise UsageError("the context must map names to values that JSON can hold", help=fix) from error
    return copied


def _copy(value: Any, depth: int, left: list[int]) -> Any:
    left[0] -= 1
    if left[0] < (len(value) if type(value) in (dict, list, tuple) else 0):
        raise InvalidInput(f"it is past the limit of {MAX_VALUES:,} values")
    if type(value) in _SCALARS:
        return value
    if depth == 0:
        raise InvalidInput(f"it is past the limit of {MAX_DEPTH} levels of nesting")
    if isinstance(value, str):
        return str.__getitem__(value, slice(None))  # a subclass could answer for other text than it holds
    if isinstance(value, Mapping):
        if not all(isinstance(key, str) for key in value):
            raise InvalidInput("the names of its fields must be strings")
        return {_copy(key, depth, left): _copy(item, depth - 1, left) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_copy(item, depth - 1, left) for item in value]
    if hasattr(value, "__fspath__"):
        return value.__fspath__()
    import copy

    return copy.deepcopy(value)


def abridged(input: Any) -> Any:
    """An invalid input as a verdict keeps it. Millions of values would take minutes to redact and to log."""
    waiting, seen, left = [input], set(), MAX_VALUES
    while waiting:
        if type(value := waiting.pop()) in (dict, list, tuple) and id(value) not in seen:
            seen.add(id(value))
            left -= len(value) * (2 if type(value) is dict else 1)
            if left <= 0:
                return {CUT: _start_of(input, 3)}
            waiting += value.values() if type(value) is dict else value
    return input


def _start_of(value: Any, depth: int) -> Any:
    if type(value) not in (dict, list, tuple):
        return value
    if depth == 0:
        return "…"
    if type(value) is dict:
        return {key: _start_of(item, depth - 1) for key, item in islice(value.items(), _SHOWN_ITEMS)}
    return [_start_of(item, depth - 1) for item in value[:_SHOWN_ITEMS]]


def type_name(value: object) -> str:
    names = {str: "a string", bool: "true or false", int: "a number", float: "a number", list: "a list"}
    return "null" if value is None else "an object" if isinstance(value, dict) else names.get(type(value), "that")


def require_text(input: Input, field: str) -> str:
    if type(text := input.get(field)) is not str:
        found = f"must be a string, not {type_name(text)}" if field in input else "is missing"
        raise InvalidInput(f"`{field}` {found}")
    return text


def rewrite_field(value: Any, path: list[str], field: str, change: Callable[[str], str]) -> Any:
    """`value` with `change` made to each string at the dot-path, through any lists on the way."""
    if type(value) is list:
        return [rewrite_field(item, path, field, change) for item in value]
    if value is None:
        return None
    if path and type(value) is dict:
        return value | {path[0]: rewrite_field(value[path[0]], path[1:], field, change)} if path[0] in value else value
    if path or type(value) is not str:
        raise InvalidInput(f"`{field}` must be a string, not {type_name(value)}")
    return change(checked_text(value, field))


def checked_text(text: str, field: str) -> str:
    """`text`, if the system can take it as a path or a command."""
    if "\0" in text:
        raise InvalidInput(f"`{field}` holds a NUL character")
    if not text.isascii() and re.search("[\ud800-\udfff]", text):
        raise InvalidInput(f"`{field}` is not valid Unicode")
    return text


def strings_in(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each string at any depth, with the name of the field that holds it."""
    if type(value) is str:
        yield key, value
    elif type(value) is list:
        for item in value:
            yield from strings_in(item, key)
    elif type(value) is dict:
        for name, item in value.items():
            yield from strings_in(item, name)


def convert(input: Input, shape: type[msgspec.Struct], hook: Callable[[type, Any], Any] | None = None) -> Any:
    """`input` as a `shape`, or an error that names the field."""
    try:
        return msgspec.convert(input, shape, dec_hook=hook)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).removeprefix("Object ").partition(" - at `$.")
        problem = problem[0].lower() + problem[1:]
        raise InvalidInput(f"`{place}: {problem}" if place else problem) from error
    except UnicodeError as error:
        raise InvalidInput("the name of a field is not valid Unicode") from error
