"""The four modes, as one table. A policy whose default is `mode` looks up in it each action that no rule matches."""

from __future__ import annotations

from collections.abc import Mapping
from enum import StrEnum
from typing import Literal, TypeAlias, cast, overload

from gatepost.actions import Action, Delete, Fetch, FileAction, Read, Run, Unknown, Use, Write
from gatepost.errors import PolicyError, nearest
from gatepost.rules.call import Call
from gatepost.verdicts import Cause, Decision, Finding, Mode

Default: TypeAlias = Decision | Literal["mode"]

MODES: tuple[Mode, ...] = ("plan", "default", "accept-edits", "bypass-permissions")
"""Strictest first: in no row is a mode stricter than the one before it."""
_ALIASES: Mapping[str, Mode] = {
    **{mode.replace("-", ""): mode for mode in MODES},
    "autoedit": "accept-edits",
    "yolo": "bypass-permissions",
}


class _Row(StrEnum):
    READ_INSIDE = "a read inside the roots"
    READ_OUTSIDE = "a read outside the roots"
    READ_NOT_KNOWN = "a read of a path that is not known in advance"
    WRITE_INSIDE = "a write inside the roots"
    WRITE_OUTSIDE = "a write outside the roots"
    WRITE_NOT_KNOWN = "a write to a path that is not known in advance"
    DELETE = "a delete"
    FETCH = "a fetch"
    COMMAND = "a shell command"
    DESTRUCTIVE = "something destructive"
    SECRET = "a command that prints a secret"
    UNKNOWN = "what cannot be analysed"
    READ_TOOL = "a read-only tool"
    WRITE_TOOL = "a tool that writes"
    ANY_TOOL = "a tool that may do anything"
    TRUSTED_TOOL = "a tool that the host trusts"


# The decisions stand in the order of `MODES`.
_TABLE: Mapping[tuple[Decision, ...], tuple[_Row, ...]] = {
    ("allow", "allow", "allow", "allow"): (_Row.READ_INSIDE, _Row.READ_TOOL),
    ("ask", "ask", "ask", "allow"): (_Row.READ_OUTSIDE, _Row.READ_NOT_KNOWN, _Row.FETCH),
    ("deny", "ask", "allow", "allow"): (_Row.WRITE_INSIDE, _Row.WRITE_TOOL),
    ("deny", "ask", "ask", "allow"): (_Row.COMMAND, _Row.ANY_TOOL),
    ("deny", "ask", "ask", "ask"): (
        _Row.DELETE, _Row.WRITE_OUTSIDE, _Row.WRITE_NOT_KNOWN, _Row.DESTRUCTIVE, _Row.SECRET, _Row.UNKNOWN,
    ),
    ("deny", "allow", "allow", "allow"): (_Row.TRUSTED_TOOL,),
}  # fmt: skip
_FILE_ROWS: Mapping[type, tuple[_Row, _Row, _Row]] = {
    Read: (_Row.READ_INSIDE, _Row.READ_OUTSIDE, _Row.READ_NOT_KNOWN),
    Write: (_Row.WRITE_INSIDE, _Row.WRITE_OUTSIDE, _Row.WRITE_NOT_KNOWN),
    Delete: (_Row.DELETE,) * 3,
}
_TOOL_ROWS = {"readonly": _Row.READ_TOOL, "write": _Row.WRITE_TOOL, "execute": _Row.ANY_TOOL, None: _Row.TRUSTED_TOOL}
_VERBS = {"allow": "allows", "ask": "asks before", "deny": "denies"}
_RULINGS: Mapping[Mode, Mapping[_Row, tuple[Decision, str]]] = {
    mode: {row: (cells[at], f"{mode} mode {_VERBS[cells[at]]} {row}") for cells, rows in _TABLE.items() for row in rows}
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


@overload
def strictest_mode(first: Mode, /, *modes: Mode | None) -> Mode: ...
@overload
def strictest_mode(*modes: Mode | None) -> Mode | None: ...
def strictest_mode(*modes: Mode | None) -> Mode | None:
    return min(filter(None, modes), key=MODES.index, default=None)


def by_default(action: Action, call: Call, default: Default, mode: Mode) -> Finding:
    """The finding on an action that no rule matches."""
    if default == "mode":
        cause, (decision, ruling) = Cause.MODE, _RULINGS[mode][_row(action, call)]
        # A tool of no kind may do more than its paths show, so plan mode denies its reads too.
        if mode == "plan" and decision != "deny" and call.tool.kind is None and not call.tool.command:
            decision, ruling = _RULINGS[mode][_Row.TRUSTED_TOOL]
    else:
        cause, decision, ruling = Cause.DEFAULT, default, f"no rule matches, and the default is {default}"
    reason = f"{action.why}; {ruling}" if type(action) is Unknown else ruling
    source = "mode" if default == "mode" else "default"
    return Finding(action, decision, reason, source, None, decision == "ask", False, cause, ruling)


def under_ceiling(finding: Finding, call: Call) -> Finding:
    """Deny what plan mode denies. It spares only a command that needs no rule, or a known one that a rule allows."""
    action = finding.action
    if finding.decision == "deny" or (isinstance(action, Run) and action.free):
        return finding
    is_known = action.known if isinstance(action, Run) else isinstance(action, Use) and action.idle
    if is_known and finding.decision == "allow" and finding.rule:
        return finding
    by_plan = by_default(action, call, "mode", "plan")
    return by_plan if by_plan.decision == "deny" else finding


def _row(action: Action, call: Call) -> _Row:
    if type(action) is Run:
        if call.is_destructive(action):
            return _Row.DESTRUCTIVE
        return _Row.SECRET if action.secrets and call.prints_secret(action) else _Row.COMMAND
    if isinstance(action, FileAction):
        inside, outside, not_known = _FILE_ROWS[type(action)]
        if type(action.path) is not str:
            return not_known
        if type(action) is Delete and action.moved_to:
            from gatepost.rules.disposable import is_move_in_project

            return _Row.WRITE_INSIDE if is_move_in_project(action, call) else _Row.DELETE
        return inside if call.workspace.contains(action.path) else outside
    if isinstance(action, Use):
        return _Row.DESTRUCTIVE if action.destructive else _Row.COMMAND if action.idle else _TOOL_ROWS[action.kind]
    return _Row.FETCH if isinstance(action, Fetch) else _Row.UNKNOWN
