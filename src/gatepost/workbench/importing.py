"""A Claude Code settings file as a policy, with an account of all that was left out."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from gatepost.audit import default_redactor
from gatepost.engine.state import GateState
from gatepost.errors import PolicyError, nearest
from gatepost.rules.rule import Rule
from gatepost.text import brief
from gatepost.verdicts import Decision
from gatepost.workbench import toml_text
from gatepost.workbench.breadth import anything_allowed_by, with_all_hosts
from gatepost.workbench.claude_rules import Translation, translate

Scope = Literal["project", "user"]

_EFFECTS: tuple[Decision, ...] = ("deny", "ask", "allow")
_KEYS = (*_EFFECTS, "defaultMode", "additionalDirectories")
_DENYING_KEY = re.compile(r"(?i)deny|denied|disallow|ignorePatterns")
_MODES = {
    "default": "default",
    "manual": "default",
    "plan": "plan",
    "acceptEdits": "accept-edits",
    "bypassPermissions": "bypass-permissions",
}


class Skipped(Struct, frozen=True):
    place: str
    entry: str
    """With its secrets masked."""
    why: str
    help: str = ""
    fatal: bool = False
    """Without it, the policy would let through what the settings stop."""


class Imported(Struct, frozen=True):
    policy: str
    rules: int
    skipped: list[Skipped]


class _Carried(Struct):
    effect: Decision
    translation: Translation
    spared: list[str] = field(default_factory=list)


def import_settings(settings: Any, name: str, scope: Scope, state: GateState) -> Imported:
    """Raises `PolicyError` if `settings` is not a settings file at all."""
    permissions = settings.get("permissions", {}) if isinstance(settings, dict) else None
    if not isinstance(permissions, dict):
        fix = 'the rules go in {"permissions": {"allow": […], "deny": […]}}'
        raise PolicyError("that is not a Claude Code settings file", place=name, help=fix)
    skipped = list(_other_keys(settings, permissions))
    carried: list[_Carried] = []
    for effect in reversed(_EFFECTS):  # allows first: whether a lost ask matters depends on them
        grants = bool(carried) or permissions.get("defaultMode") in ("acceptEdits", "bypassPermissions")
        rules, lost = _rules(permissions.get(effect, []), effect, "~/.claude" if scope == "user" else ".", grants)
        carried += rules
        skipped += lost
    if permissions.get("defaultMode") == "dontAsk":  # what would prompt is denied
        carried = [replace(rule, effect="deny") if rule.effect == "ask" else rule for rule in carried]
    table: dict[str, Any] = {"version": 1}
    skipped += _mode(permissions.get("defaultMode"), scope, table)
    skipped += _roots(permissions.get("additionalDirectories", []), table)
    head = [f"Imported from {name}."]
    if scope == "project":
        head.append("Allow rules work only in your own policy, where they hold for every project.")
    head += (f"NOT ENFORCED: {each.place} `{each.entry}`: {each.why}." for each in skipped if each.fatal)
    text = toml_text.comment(head) + "".join(f"{pair}\n" for pair in toml_text.pairs(table))
    return Imported(text + "".join(_written(carried, with_all_hosts(state))), len(carried), skipped)


def _shown(entry: Any) -> str:
    masked = default_redactor(entry)
    return brief(masked if isinstance(masked, str) else json.dumps(masked), 200)


def _other_keys(settings: Mapping[str, Any], permissions: Mapping[str, Any]) -> Iterator[Skipped]:
    for key, value in permissions.items():
        if key not in _KEYS:
            help, denies = nearest(key, _KEYS), bool(value and _DENYING_KEY.match(key))
            yield Skipped(f"permissions.{brief(key)}", _shown(value), "gatepost has no such setting", help, denies)
    for key in [key for key in settings if key in _EFFECTS]:
        why = "it stands outside `permissions`"
        yield Skipped(key, _shown(settings[key]), why, "move it there", key == "deny")
    for key, value in settings.items():
        for place, entries in () if key in ("permissions", "env", "hooks", *_EFFECTS) else _denies_in(key, value):
            yield Skipped(place, _shown(entries), "only `permissions` is imported", "write it as deny rules", True)
    if others := [key for key in settings if key not in ("permissions", "$schema", *_EFFECTS)]:
        yield Skipped("other settings", _shown(", ".join(others)), "only `permissions` is imported")


def _denies_in(key: str, value: Any, depth: int = 3) -> Iterator[tuple[str, Any]]:
    """The lists of things forbidden by other settings, such as `sandbox.filesystem.denyRead`."""
    if isinstance(value, list) and value and _DENYING_KEY.match(key):
        yield brief(key), value
    for inner, item in value.items() if isinstance(value, dict) and depth else ():
        yield from ((f"{brief(key)}.{place}", found) for place, found in _denies_in(inner, item, depth - 1))


def _rules(entries: Any, effect: Decision, anchor: str, grants: bool) -> tuple[list[_Carried], list[Skipped]]:
    fatal = effect == "deny" or (effect == "ask" and grants)
    if not isinstance(entries, list):
        return [], [Skipped(f"permissions.{effect}", _shown(entries), "it is not a list", fatal=fatal)] * bool(entries)
    carried: dict[str, _Carried] = {}
    lost = []
    for at, entry in enumerate(entries):
        try:
            for found in translate(entry, effect, anchor):
                if found.carves:
                    _carve(found.match, list(carried.values()))
                else:
                    carried[repr(found)] = _Carried(effect, found)  # said again, a rule also undoes a `!` in between
        except PolicyError as error:
            exception = isinstance(entry, str) and entry.partition("(")[2].startswith("!")
            why = default_redactor(error.problem.rpartition("`: ")[2])
            lost.append(Skipped(f"permissions.{effect}[{at}]", _shown(entry), why, error.help, fatal and not exception))
    return list(carried.values()), lost


def _carve(exception: str, earlier: list[_Carried]) -> None:
    rules = [rule for rule in earlier if rule.translation.carvable and _reaches(exception, rule.translation.match)]
    if not rules:
        raise PolicyError("no rule before it can have an exception")
    for rule in rules:
        rule.spared.append(exception)


def _reaches(exception: str, match: str) -> bool:
    """`conf/*` shuts out the folders in `conf` too, so only what lies directly in `conf` can be let back in."""
    (head, _, spared), (other, _, path) = exception[:-1].partition("("), match[:-1].partition("(")
    (folder, _, name), spared_folder = path.rpartition("/"), spared.rpartition("/")[0]
    same_folder = bool(spared_folder) and folder in (spared_folder, f"**/{spared_folder.removeprefix('./')}")
    return head == other and (bool(name.strip("*")) or same_folder)


def _mode(mode: Any, scope: Scope, table: dict[str, Any]) -> Iterator[Skipped]:
    place = "permissions.defaultMode"
    if mode == "dontAsk":
        table["default"] = "deny"
    elif mode == "bypassPermissions" and scope == "project":
        yield Skipped(place, mode, "a project's settings cannot choose this mode")
    elif isinstance(mode, str) and mode in _MODES:
        table["mode"] = _MODES[mode]
    elif mode is not None:
        yield Skipped(place, _shown(mode), "gatepost has no such mode", nearest(_shown(mode), (*_MODES, "dontAsk")))


def _roots(folders: Any, table: dict[str, Any]) -> Iterator[Skipped]:
    for at, folder in enumerate(folders if isinstance(folders, list) else [[folders]]):
        plain = isinstance(folder, str) and folder and toml_text.is_writable(folder)
        if plain and not any(char in folder for char in "\\*\0$") and folder[1:2] != ":":
            table.setdefault("roots", []).append(folder)
        else:
            yield Skipped(f"permissions.additionalDirectories[{at}]", _shown(folder), "it is not a path on this system")


def _written(carried: list[_Carried], state: GateState) -> Iterator[str]:
    tables = [rule for rule in carried if rule.spared or not rule.translation.match]
    for effect in _EFFECTS:
        plain = [rule for rule in carried if rule.effect == effect and rule.translation.match and not rule.spared]
        if plain:
            yield "\n" + toml_text.rule_list(effect, ((rule.translation.match, _notes(rule, state)) for rule in plain))
    for rule in tables:
        found = rule.translation
        keys = {
            "effect": rule.effect,
            "match": found.match,
            "tool": found.tools,
            "when": found.when,
            "except": rule.spared,
        }
        lines = toml_text.pairs({key: value for key, value in keys.items() if value})
        yield f"\n{toml_text.comment(_notes(rule, state))}[[rules]]\n" + "".join(f"{line}\n" for line in lines)


def _notes(rule: _Carried, state: GateState) -> list[str]:
    match, note = rule.translation.match, rule.translation.note
    example = anything_allowed_by(Rule("allow", match), state) if rule.effect == "allow" and match else None
    return [f"Risk: this amounts to running anything, such as `{example}`."] if example else [note] * bool(note)
