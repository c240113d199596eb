"""Writes TOML, escaping all text so that nothing from a log or an imported file can become a key or a rule."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gatepost.text import visible

Commented = tuple[str, Sequence[str]]
"""A rule string, and the lines of its comment."""


def string(text: str) -> str:
    return '"' + "".join(map(_in_string, text)) + '"'


def _in_string(char: str) -> str:
    if char in '"\\':
        return f"\\{char}"
    return char if visible(char) == char else f"\\u{ord(char):04X}" if ord(char) <= 0xFFFF else f"\\U{ord(char):08X}"


def is_writable(text: str) -> bool:
    """Whether TOML can hold `text`. Unlike JSON, it cannot hold half of a surrogate pair."""
    return re.search("[\ud800-\udfff]", text) is None


def value(item: Any) -> str:
    if isinstance(item, str):
        return string(item)
    if isinstance(item, Mapping):
        return "{ " + ", ".join(pairs(item)) + " }"
    if isinstance(item, list | tuple):
        return "[" + ", ".join(map(value, item)) + "]"
    return str(item).lower()


def pairs(table: Mapping[str, Any]) -> list[str]:
    keys = (key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else string(key) for key in table)
    return [f"{key} = {value(item)}" for key, item in zip(keys, table.values(), strict=True)]


def lines(table: Mapping[str, Any]) -> str:
    return "".join(f"{pair}\n" for pair in pairs(table))


def comment(notes: Iterable[str], indent: str = "") -> str:
    return "".join(f"{indent}# {visible(line)}".rstrip() + "\n" for line in notes)


def rule_list(key: str, rules: Iterable[Commented]) -> str:
    return f"{key} = [\n{_items(rules)}]\n"


def _items(rules: Iterable[Commented]) -> str:
    return "".join(f"{comment(notes, '  ')}  {string(rule)},\n" for rule, notes in rules)
