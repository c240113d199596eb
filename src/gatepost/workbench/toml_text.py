"""Writes TOML, escaping all text so that nothing from a log or an imported file can become a key or a rule."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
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


def amended(
    text: str,
    table: Mapping[str, Any],
    mode: Commented | None,
    allow: Sequence[Commented],
    tables: Sequence[tuple[Mapping[str, Any], Sequence[str]]] = (),
) -> str:
    """Add a mode, allow rules and `[[rules]]` tables to the policy file `text`, whose parsed contents are `table`.

    The text is edited, which keeps its comments. If that does not parse as intended, the file is written anew.
    """
    wanted = {**table, **({"mode": mode[0]} if mode else {})}
    if allow:
        wanted["allow"] = [*(rule for rule, _ in allow), *table.get("allow", ())]
    if tables:
        table = {**table, "rules": [*table.get("rules", ()), *(rule for rule, _ in tables)]}
        wanted["rules"] = table["rules"]
    edited = _edited(text.replace("\r\n", "\n"), mode, allow)
    edited += "".join(f"\n{comment(notes)}[[rules]]\n{lines(rule)}" for rule, notes in tables)
    with suppress(tomllib.TOMLDecodeError):
        if tomllib.loads(edited) == wanted:
            return edited
    return _edited(lines(table), mode, allow)


def _edited(text: str, mode: Commented | None, allow: Sequence[Commented]) -> str:
    if allow:
        opening = re.search(r"(?m)^allow *= *\[\n?", text)
        if opening:
            text = f"{text[: opening.start()]}allow = [\n{_items(allow)}{text[opening.end() :]}"
        else:
            text = f"{rule_list('allow', allow)}\n{text}"
    if mode:
        line = f"{comment(mode[1])}mode = {string(mode[0])}"
        text, found = re.subn(r"(?m)^mode *=.*$", lambda _: line, text, count=1)
        text = text if found else f"{line}\n\n{text}"
    return text.rstrip("\n") + "\n" if text else ""
