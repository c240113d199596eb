"""The four modes, as one table."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, TypeAlias, cast

from gatepost.actions import Action, Delete, Fetch, FileAction, Read, Run, Unknown, Use, Write
from gatepost.errors import PolicyError, nearest
from gatepost.rules.call import Call
from gatepost.verdicts import Decision, Finding, Mode

Default: TypeAlias = Decision | Literal["mode"]

MODES: tuple[Mode, ...] = ("plan", "default", "accept-edits", "bypass-permissions")
"""Strictest first: in no row is a mode stricter than the one before it."""
_ALIASES: Mapping[str, Mode] = {
    **{mode.replace("-", ""): mode for mode in MODES},
    "autoedit": "accept-edits",
    "yolo": "bypass-permissions",
}

_LOOK: tuple[Decision, ...] = ("allow", "allow", "allow", "allow")
_LOOK_OUTSIDE: tuple[Decision, ...] = ("ask", "ask", "ask", "allow")
_EDIT: tuple[Decision, ...] = ("deny", "ask", "allow", "allow")
_EXECUTE: tuple[Decision, ...] = ("deny", "ask", "ask", "allow")
_DANGER: tuple[Decision, ...] = ("deny", "ask", "ask", "ask")
_TRUSTED: tuple[Decision, ...] = ("deny", "allow", "allow", "allow")
_TABLE: Mapping[str, tuple[Decision, ...]] = {
    "a read inside the roots": _LOOK,
    "a read-only tool": _LOOK,
    "a read outside the roots": _LOOK_OUTSIDE,
    "a read of a path that is not known in advance": _LOOK_OUTSIDE,
    "a fetch": _LOOK_OUTSIDE,
    "a write inside the roots": _EDIT,
    "a tool that writes": _EDIT,
    "a shell command": _EXECUTE,
    "a tool that may do anything": _EXECUTE,
    "a delete": _DANGER,
    "a write outside the roots": _DANGER,
    "a write to a path that is not known in advance": _DANGER,
    "something destructive": _DANGER,
    "what cannot be analysed": _DANGER,
    "a tool that the host trusts": _TRUSTED,
}
_FILE_ROWS: Mapping[type, tuple[str, str, str]] = {
    Read: ("a read inside the roots", "a read outside the roots", "a read of a path that is not known in advance"),
    Write: ("a write inside the roots", "a write outside the roots", "a write to a path that is not known in advance"),
    Delete: ("a delete",) * 3,
}
_TOOL_ROWS = {
    "readonly": "a read-only tool",
    "write": "a tool that writes",
    "execute": "a tool that may do anything",
    None: "a tool that the host trusts",
}
_VERBS = {"allow": "allows", "ask": "asks before", "deny": "denies"}
_RULINGS: Mapping[Mode, Mapping[str, tuple[Decision, str]]] = {
    mode: {row: (cells[at], f"{mode} mode {_VERBS[cells[at]]} {row}") for row, cells in _TABLE.items()}
    for at, mode in enumerate(MODES)
}


def parse_mode(name: object) -> Mode:
    mode = _ALIASES.get(name.strip().lower().replace("-", "").replace("_", "")) if isinstance(name, str) else None
    if mode is None:
        raise PolicyError(f"`{name}` is no mode", help=nearest(str(name), MODES))
    return mode


def parse_default(name: object) -> Default:
    choices = ("allow", "ask", "deny", "mode")
    if not isinstance(name, str) or name.strip().lower() not in choices:
        raise PolicyError(f"`{name}` is no default", help=nearest(str(name), choices))
    return cast("Default", name.strip().lower())


def strictest_mode(*modes: Mode | None) -> Mode | None:
    return min(filter(None, modes), key=MODES.index, default=None)


def by_default(action: Action, call: Call, default: Default, mode: Mode) -> Finding:
    """The finding on an action that no rule matches."""
    if default == "mode":
        decision, reason = _RULINGS[mode][_row(action, call)]
    else:
        decision, reason = default, f"no rule matches, and the default is {default}"
    if type(action) is Unknown:
        reason = f"{action.why}; {reason}"
    return Finding(action, decision, reason, "mode" if default == "mode" else "default", None, decision == "ask")


def under_plan(finding: Finding, call: Call) -> Finding:
    """`finding`, held under plan mode's ceiling."""
    action = finding.action
    if finding.decision == "deny":
        return finding
    if call.tool.kind is None and not call.tool.command:
        return Finding(action, *_RULINGS["plan"][_TOOL_ROWS[None]], "mode")
    harmless = action.known if isinstance(action, Run) else isinstance(action, Use) and action.idle
    if (isinstance(action, Run) and action.free) or (harmless and finding.decision == "allow" and finding.rule):
        return finding
    ceiling = by_default(action, call, "mode", "plan")
    return ceiling if ceiling.decision == "deny" else finding


def _row(action: Action, call: Call) -> str:
    if isinstance(action, FileAction):
        inside, outside, not_known = _FILE_ROWS[type(action)]
        return (
            not_known
            if type(action.path) is not str
            else inside
            if call.scene.workspace.contains(action.path)
            else outside
        )
    if isinstance(action, (Fetch, Unknown)):
        return "a fetch" if isinstance(action, Fetch) else "what cannot be analysed"
    if action.destructive:
        return "something destructive"
    return "a shell command" if isinstance(action, Run) or action.idle else _TOOL_ROWS[action.kind]
