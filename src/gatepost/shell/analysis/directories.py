"""`cd`, `pushd` and `popd`."""

from __future__ import annotations

import os

from msgspec.structs import replace

from gatepost.paths.disk import lexical
from gatepost.paths.workspace import within
from gatepost.shell.analysis.line import Command, Line
from gatepost.shell.analysis.shell_commands import record, split_options
from gatepost.shell.analysis.state import UNKNOWN, Outcome, State


def cd(line: Line, command: Command, state: State) -> Outcome:
    options, words = split_options(command.argv, "LPe", "") or ([], [UNKNOWN])
    target = words[0] if len(words) == 1 else state.text_of("HOME") if not words else UNKNOWN
    if target == "-":
        target = state.text_of("OLDPWD")
    outcome = _go(line, state, target, physical=("P", "") in options)
    record(line, command, state, known=False, free=_inside(line, outcome))
    return outcome


def pushd(line: Line, command: Command, state: State) -> Outcome:
    words = command.argv[1:]
    plain = len(words) == 1 and not words[0].startswith(("-", "+"))
    arrived, failed = _go(line, state, words[0] if plain else UNKNOWN)
    record(line, command, state, known=False, free=_inside(line, (arrived, failed)))
    return [replace(there, stack=(*state.stack[-32:], state.pwd) if plain else ()) for there in arrived], failed


def popd(line: Line, command: Command, state: State) -> Outcome:
    top = state.stack[-1] if state.stack and len(command.argv) == 1 and "DIRSTACK" not in state.variables else None
    arrived, failed = _go(line, state, top or UNKNOWN)
    record(line, command, state, known=False, free=_inside(line, (arrived, failed)))
    return [replace(there, stack=state.stack[:-1] if top else ()) for there in arrived], failed


def _inside(line: Line, outcome: Outcome) -> bool:
    return all(state.cwd is not None and line.workspace.contains(state.cwd) for state in outcome[0])


def _go(line: Line, state: State, target: str, *, physical: bool = False) -> Outcome:
    if target == "" and type(target) is str:
        return [state], [state]
    searched = not target.startswith(("/", "./", "../")) and target not in (".", "..")
    if searched and ("CDPATH" in state.variables or os.environ.get("CDPATH", ".") not in ("", ".")):
        target = UNKNOWN
    real = line.places(target, state.cwd)
    if real is None:
        return [_at(line, state, None, None)], [state]
    # Bash takes `..` off the path as it was told it, and goes by the disk only if that fails.
    told = lexical(target, state.pwd or "/")
    logical = line.places(told, "/") if ".." in target else real
    if logical is None:
        return [_at(line, state, None, None)], [state]
    ways = {place.path: place.path for place in real} | {p.path: p.path if physical else told for p in logical}
    path = real[0].path
    disturbed = any(within(path, change.path) or change.path in real[0].links for change in line.pending())
    certain = len(ways) == 1 and not disturbed and os.path.isdir(os.path.join(state.cwd or "/", target))
    failed = [] if certain and os.access(path, os.X_OK) else [state]
    arrived = [_at(line, state, cwd, pwd) for cwd, pwd in ways.items()]
    # It moves and yet fails, if it cannot set these.
    return arrived, failed if state.typed.isdisjoint(("PWD", "OLDPWD")) else [*failed, *arrived]


def _at(line: Line, state: State, cwd: str | None, pwd: str | None) -> State:
    line.weigh([state])
    if cwd not in line.visited[-16:]:
        line.visited += (cwd,)
    moved = state.assign("OLDPWD", state.text_of("PWD")).assign("PWD", pwd or UNKNOWN)
    return replace(moved, cwd=cwd, pwd=pwd)
