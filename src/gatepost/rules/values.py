"""Finding a value in a call's input or context, and comparing it with another."""

from __future__ import annotations

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from gatepost.errors import PolicyError
from gatepost.paths.workspace import fold
from gatepost.rules.matching import CERTAIN, Match, both, maybe

MISSING: Any = object()
_NOT_A_CONTAINER: Any = object()
WRONG_TYPE = maybe("a field is not of the type that the rule expects")
# Programs disagree on what `1,000`, `0x10`, `1_0` and `010` are, so none of those counts as a number.
_NUMBER = re.compile(r"[+-]?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]{1,100})?(?:[eE][+-]?[0-9]{1,3})?")


def checked_path(path: object) -> str:
    if not isinstance(path, str) or not all(path.split(".")):
        raise PolicyError("that is not a dot-path", help="write one such as `to.iban`")
    return path


def values_at(input: Any, path: str) -> list[Any]:
    """What is at a dot-path, or `MISSING`. That is one value, unless a `*` stands for each item of a list."""
    values = [input]
    for name in path.split("."):
        if name == "*":
            values = [item for value in values for item in (value if type(value) is list else [_not_in(value)])]
        else:
            values = [_member(value, name) for value in values]
    return values


def value_at(input: Any, path: str) -> Any:
    """What is at a dot-path that has no `*`, or `MISSING`."""
    return values_at(input, path)[0]


def _member(value: Any, name: str) -> Any:
    if type(value) is list and name.isascii() and name.isdigit():
        return value[int(name)] if int(name) < len(value) else MISSING
    return value.get(name, MISSING) if type(value) is dict else _not_in(value)


def _not_in(value: Any) -> Any:
    return MISSING if value is MISSING else _NOT_A_CONTAINER


def exists(value: Any) -> bool | None:
    """Whether a field has a value other than null. None if the path to it leads through something else."""
    return None if value is _NOT_A_CONTAINER else value is not MISSING and value is not None


def as_number(value: Any) -> Decimal | None:
    """A finite number, or one that is written as text, exactly. None for anything else."""
    if type(value) is str:
        return Decimal(value) if _NUMBER.fullmatch(value) else None
    if type(value) not in (int, float, Decimal):
        return None
    number = Decimal(repr(value) if type(value) is float else value)
    return number if number.is_finite() else None


def equal(value: Any, wanted: Any, generous: bool) -> Match | None:
    """Compare two values. Different types are cause for doubt, and with `generous` letter case is ignored."""
    if json_type(value) is not json_type(wanted):
        return WRONG_TYPE
    if isinstance(wanted, list | tuple):
        same = len(value) == len(wanted)
        pairs = zip(value, wanted, strict=False)
    elif isinstance(wanted, Mapping):
        same = value.keys() == wanted.keys()
        pairs = zip(map(value.get, wanted), wanted.values(), strict=True)
    else:
        return CERTAIN if value == wanted or (generous and type(value) is str and fold(value) == fold(wanted)) else None
    result: Match | None = CERTAIN if same else None
    for item, other in pairs:
        result = result and both(result, equal(item, other, generous))
    return result


def json_type(value: object) -> type:
    kinds: tuple[tuple[Any, type], ...] = (
        (bool, bool),
        (int | float, float),
        (str, str),
        (list | tuple, list),
        (Mapping, dict),
    )
    return next((kind for types, kind in kinds if isinstance(value, types)), type(value))
