"""Adds to the text of a policy, whose comments and order survive."""

from __future__ import annotations

import copy
import json
import re
import tomllib
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import tomlkit
from tomlkit.items import Array

from gatepost.errors import PolicyError
from gatepost.policies.documents import parse_document
from gatepost.policies.modes import parse_default, parse_mode, strictest_mode
from gatepost.text import visible
from gatepost.workbench import toml_text

Notes: TypeAlias = Mapping[str, Sequence[str]]
"""The lines of the comment for each new rule, by its `match`, and for each new setting, by its value."""
_DEFAULTS = ("deny", "ask", "mode", "allow")
"""Strictest first."""


def merged(text: str, path: str, addition: Mapping[str, Any], notes: Notes) -> tuple[str, int]:
    """The policy file `text` with what it lacks of `addition`, and how many rules that is.

    Nothing is taken out, and a mode or default is replaced only by a stricter one.
    """
    table = parse_document(text.encode(), path).table  # A broken file is reported as it is, with its own line numbers.
    settings = {key: addition[key] for key in ("mode", "default") if _is_stricter(key, addition, table)}
    lists = {
        key: new
        for key, items in addition.items()
        if isinstance(items, list) and (new := [item for item in items if item not in table.get(key, ())])
    }
    return amended(text, path, settings, lists, notes), sum(len(new) for key, new in lists.items() if key != "roots")


def amended(
    text: str,
    path: str,
    settings: Mapping[str, Any],
    lists: Mapping[str, list[Any]],
    notes: Notes,
    first: Collection[str] = (),
) -> str:
    """The policy file `text` with these settings and items. The items go last, except in the lists that are `first`."""
    table, lists = parse_document(text.encode(), path).table, {key: new for key, new in lists.items() if new}
    if not (settings or lists):
        return text
    wanted = {**table, **settings}
    for key, new in lists.items():
        wanted[key] = [*new, *table.get(key, ())] if key in first else [*table.get(key, ()), *new]
    return _checked(text, path, wanted, lambda plain: _edited(plain, settings, lists, notes, first))


def with_exception(text: str, path: str, number: int, exception: str, notes: Notes) -> str:
    """The policy file `text` with one more string in the `except` of one of its `[[rules]]`."""
    wanted = copy.deepcopy(dict(parse_document(text.encode(), path).table))
    old = wanted["rules"][number].get("except", [])
    wanted["rules"][number]["except"] = [*([old] if isinstance(old, str) else old), exception]

    def edit(plain: str) -> str:
        document: Any = tomlkit.parse(plain)
        rule = document["rules"][number]
        if not (old and isinstance(old, list)):
            rule["except"] = wanted["rules"][number]["except"][:-1]
        _append(rule["except"], [exception], notes)
        return tomlkit.dumps(document)

    return _checked(text, path, wanted, edit)


def _checked(text: str, path: str, wanted: Mapping[str, Any], edit: Callable[[str], str]) -> str:
    """`text` after an edit, which must make it say `wanted`. It keeps its line endings."""
    if path.lower().endswith(".json"):
        edited = json.dumps(wanted, indent=2, ensure_ascii=False) + "\n"
    elif tomllib.loads(edited := edit(text.replace("\r\n", "\n"))) != wanted:
        raise PolicyError("the rules cannot be added to it as it is laid out", place=path, help="add them by hand")
    parse_document(edited.encode(), path)
    return edited.replace("\n", "\r\n") if "\r\n" in text else edited


def _is_stricter(key: str, addition: Mapping[str, Any], table: Mapping[str, Any]) -> bool:
    if key not in addition or key not in table:
        return key in addition
    if key == "mode":
        return strictest_mode(own := parse_mode(table[key]), parse_mode(addition[key])) != own
    return _DEFAULTS.index(parse_default(addition[key])) < _DEFAULTS.index(parse_default(table[key]))


def _edited(
    text: str, settings: Mapping[str, str], lists: Mapping[str, list[Any]], notes: Notes, first: Collection[str]
) -> str:
    keys, tables = _before_and_from_first_table(text if not text or text.endswith("\n") else f"{text}\n")
    document: Any = tomlkit.parse(keys)
    for key, value in settings.items():
        document[key] = value
        if own := notes.get(value):
            document.item(key).comment(visible(" ".join(own)))
    for key, items in lists.items():
        if isinstance(items[0], Mapping) and key not in document:
            for item in items:
                tables += f"\n{toml_text.comment(_notes_on(item, notes))}[[{key}]]\n{toml_text.lines(item)}"
        elif key in first and key in document:
            _append(new := tomlkit.array(), items, notes)
            document[key] = tomlkit.value(new.as_string()[:-1] + document.item(key).as_string()[1:].removeprefix("\n"))
        else:
            _append(document.setdefault(key, tomlkit.array()), items, notes)
    return tomlkit.dumps(document) + tables


def _append(array: Array, items: Sequence[Any], notes: Notes) -> None:
    ends_on_own_line = array.as_string()[:-1].rstrip(" \t").endswith("\n")
    for item in items:
        for note in _notes_on(item, notes):
            array.add_line(indent="  ", comment=visible(note))
        array.add_line(tomlkit.value(toml_text.value(item)), indent="  ")
    if not ends_on_own_line:
        array.add_line(indent="")


def _notes_on(item: Any, notes: Notes) -> Sequence[str]:
    return notes.get(str(item.get("match", "") if isinstance(item, Mapping) else item), ())


def _before_and_from_first_table(text: str) -> tuple[str, str]:
    """Cut a file above the comments on its first table, so that new keys do not part the table from them."""
    for header in re.finditer(r"(?m)^\n?(?:#(?!:schema).*\n){0,50}+[ \t]*\[", text):
        with suppress(tomllib.TOMLDecodeError):  # The bracket may be inside a list or a string.
            tomllib.loads(text[: header.start()])
            return text[: header.start()], text[header.start() :]
    return text, ""
