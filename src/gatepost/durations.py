"""Lengths of time, as people write them."""

from __future__ import annotations

import re
from datetime import timedelta
from typing import TypeAlias

from gatepost.errors import UsageError
from gatepost.text import brief

Duration: TypeAlias = str | float | timedelta

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_LONGEST = 3650 * 86_400


def seconds(span: Duration | None) -> float | None:
    """A length of time: a number of seconds, or text such as `90s`, `15m`, `1h30m`, `7d` or `2w`."""
    if span is None:
        return None
    length = span.total_seconds() if isinstance(span, timedelta) else span
    if isinstance(length, str) and re.fullmatch(rf"{_NUMBER}|(?:{_NUMBER} ?[smhdw] ?)+", text := length.strip()):
        length = sum(float(number) * _UNITS[unit or "s"] for number, unit in re.findall(rf"({_NUMBER}) ?(\w?)", text))
    if isinstance(length, bool) or not isinstance(length, int | float) or not 0 < length <= _LONGEST:
        fix = "write one such as `90s`, `15m`, `8h` or `7d`, up to ten years"
        raise UsageError(f"`{brief(str(span))}` is not a length of time", help=fix)
    return float(length)
