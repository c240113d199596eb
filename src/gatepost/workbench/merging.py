"""Adds one policy to the text of another, whose comments and order survive."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import tomlkit

from gatepost.errors import PolicyError
from gatepost.policies.documents import parse_document
from gatepost.policies.modes import parse_default, parse_mode, strictest_mode
from gatepost.text import visible
from gatepost.workbench import toml_text

_DEFAULTS = ("deny", "ask", "mode", "allow")
"""Strictest first."""


def merged(text: str, path: str, addition: Mapping[str, Any], notes: Mapping[str, Sequence[str]]) -> tuple[str, int]:
    """The policy file `text` with what it lacks of `addition`, and how many rules that is.

    Nothing is taken out, and a mode or default is replaced only by a stricter one. `notes` has comments for new
    rules, by their `match`.
    """
    parse_document(text.encode(), path)  # A broken file is reported as it is, with its own line numbers.
    is_json = path.lower().endswith(".json")
    table = (json.loads(text) if text.strip() else {}) if is_json else tomllib.loads(text)
    settings = {key: addition[key] for key in ("mode", "default") if _is_stricter(key, addition, table)}
    lists = {
        key: new
        for key, items in addition.items()
        if isinstance(items, list) and (new := [item for item in items if item not in table.get(key, ())])
    }
    if not (settings or lists):
        return text, 0
    wanted = {**table, **settings, **{key: [*table.get(key, ()), *new] for key, new in lists.items()}}
    if is_json:
        edited = json.dumps(wanted, indent=2, ensure_ascii=False) + "\n"
    else:
        edited = _edited(text.replace("\r\n", "\n"), settings, lists, notes)
        if tomllib.loads(edited) != wanted:
            raise PolicyError("the rules cannot be added to it as it is laid out", place=path, help="add them by hand")
    parse_document(edited.encode(), path)
    added = sum(len(new) for key, new in lists.items() if key != "roots")
    return edited.replace("\n", "\r\n") if "\r\n" in text else edited, added


def _is_stricter(key: str, addition: Mapping[str, Any], table: Mapping[str, Any]) -> bool:
    if key not in addition or key not in table:
        return key in addition
    if key == "mode":
        return strictest_mode(own := parse_mode(table[key]), parse_mode(addition[key])) != own
    return _DEFAULTS.index(parse_default(addition[key])) < _DEFAULTS.index(parse_default(table[key]))


def _edited(
    text: str, settings: Mapping[str, str], lists: Mapping[str, list[Any]], notes: Mapping[str, Sequence[str]]
) -> str:
    keys, tables = _before_and_from_first_table(text if not text or text.endswith("\n") else f"{text}\n")
    document = tomlkit.parse(keys)
    document.update(settings)
    for key, items in lists.items():
        comments = [notes.get(item.get("match", "") if key == "rules" else item, ()) for item in items]
        if key == "rules" and key not in document:
            for rule, own in zip(items, comments, strict=True):
                tables += f"\n{toml_text.comment(own)}[[rules]]\n{toml_text.lines(rule)}"
            continue
        array = document.setdefault(key, tomlkit.array())
        ends_on_own_line = array.as_string()[:-1].rstrip(" \t").endswith("\n")
        for item, own in zip(items, comments, strict=True):
            for note in own:
                array.add_line(indent="  ", comment=visible(note))
            array.add_line(tomlkit.value(toml_text.value(item)), indent="  ")
        if not ends_on_own_line:
            array.add_line(indent="")
    return tomlkit.dumps(document) + tables


def _before_and_from_first_table(text: str) -> tuple[str, str]:
    """Cut a file above the comments on its first table, so that new keys do not part the table from them."""
    for header in re.finditer(r"(?m)^\n?(?:#(?!:schema).*\n){0,50}+[ \t]*\[", text):
        with suppress(tomllib.TOMLDecodeError):  # The bracket may be inside a list or a string.
            tomllib.loads(text[: header.start()])
            return text[: header.start()], text[header.start() :]
    return text, ""
