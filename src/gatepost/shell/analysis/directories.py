"""`cd`, `pushd` and `popd`."""

from __future__ import annotations

import os

from msgspec.structs import replace

from gatepost.paths.disk import lexical
from gatepost.paths.workspace import within
from gatepost.shell.analysis.internal_commands import record_run, split_options
from gatepost.shell.analysis.line import ExpandedCommand, Line
from gatepost.shell.analysis.state import UNKNOWN, Outcome, State


def follow_cd(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    options, words = split_options(command.argv, "LPe", "") or ([], [UNKNOWN])
    target = words[0] if len(words) == 1 else state.text_of("HOME") if not words else UNKNOWN
    if target == "-":
        target = state.text_of("OLDPWD")
    outcome = _change_directory(line, state, target, physical=("P", "") in options)
    record_run(line, command, state, known=False, free=all(map(line.is_inside, outcome[0])))
    return outcome


def follow_pushd(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    words = command.argv[1:]
    plain = len(words) == 1 and not words[0].startswith(("-", "+"))
    arrived, failed = _change_directory(line, state, words[0] if plain else UNKNOWN)
    record_run(line, command, state, known=False, free=all(map(line.is_inside, arrived)))
    return [replace(there, stack=(*state.stack[-32:], state.pwd) if plain else ()) for there in arrived], failed


def follow_popd(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    top = state.stack[-1] if state.stack and len(command.argv) == 1 and "DIRSTACK" not in state.variables else None
    arrived, failed = _change_directory(line, state, top or UNKNOWN)
    record_run(line, command, state, known=False, free=all(map(line.is_inside, arrived)))
    return [replace(there, stack=state.stack[:-1] if top else ()) for there in arrived], failed


def _change_directory(line: Line, state: State, target: str, *, physical: bool = False) -> Outcome:
    """The states in which the shell has arrived at `target`, and those in which it has failed to."""
    if target == "" and type(target) is str:
        return [state], [state]
    searched = not target.startswith(("/", "./", "../")) and target not in (".", "..")
    if searched and ("CDPATH" in state.variables or os.environ.get("CDPATH", ".") not in ("", ".")):
        target = UNKNOWN
    real = line.places(target, state.cwd)
    # Bash takes `..` off the path as it was spelled, and goes by the disk only if that fails.
    spelled = lexical(target, state.pwd or "/")
    logical = line.places(spelled, "/") if real is not None and ".." in target else real
    if real is None or logical is None:
        return [_arrive(line, state, None, None)], [state]
    ways = {place.path: place.path for place in real} | {p.path: p.path if physical else spelled for p in logical}
    path = real[0].path
    disturbed = any(within(path, change.path) or change.path in real[0].links for change in line.earlier_changes())
    certain = len(ways) == 1 and not disturbed and os.path.isdir(os.path.join(state.cwd or "/", target))
    failed = [] if certain and os.access(path, os.X_OK) else [state]
    arrived = [_arrive(line, state, cwd, pwd) for cwd, pwd in ways.items()]
    # If these variables are read-only, `cd` moves and yet fails.
    return arrived, failed if state.typed.isdisjoint(("PWD", "OLDPWD")) else [*failed, *arrived]


def _arrive(line: Line, state: State, cwd: str | None, pwd: str | None) -> State:
    line.spend_on_states([state])
    if cwd not in line.visited[-16:]:
        line.visited += (cwd,)
    return state.assign("OLDPWD", state.text_of("PWD")).in_directory(cwd, pwd)
