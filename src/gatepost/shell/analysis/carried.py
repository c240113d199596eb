"""The commands that a runner such as `uv run` starts, or that `ssh` and `docker exec` take to another machine.

They need no allow rule of their own. So they are followed apart from the line, and what makes them an accident is
added to the command that carries them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from msgspec.structs import replace

from gatepost.actions import Action, Delete, Run, Write, outline
from gatepost.shell.analysis.limits import LimitReached
from gatepost.shell.analysis.line import ExpandedCommand, Line
from gatepost.shell.analysis.printing import shown
from gatepost.shell.analysis.state import State
from gatepost.shell.catalogue.invocation import Carried

FollowProgram: TypeAlias = Callable[[Line, ExpandedCommand, State], None]


def record_with_carried(
    line: Line, command: ExpandedCommand, state: State, run: Run, carried: Sequence[Carried], follow: FollowProgram
) -> Run:
    """Add `run` with what it carries, and the files that a runner would delete on this machine."""
    if not carried:
        line.actions.append(run)
        return run
    deletes: list[Delete] = []
    for each in carried:
        actions = _actions_of(line, command, state, each, follow)
        inner = [action for action in actions if isinstance(action, Run)]
        run = _with_accidents(line, command, run, inner, remote=each.remote)
        if not each.guessed:
            run = replace(run, carried=(*run.carried, *(one for outer in inner for one in (outer, *outer.carried))))
        if not each.remote:
            deletes += _deletes(actions)
        elif not all(_is_temporary(delete.path) for delete in _deletes(actions)):
            run = replace(run, destructive=True)
    line.actions += (run, *(replace(delete, span=command.span, by=run, option=()) for delete in deletes))
    line.has_unknowns |= any(type(delete.path) is not str for delete in deletes)
    return run


def _actions_of(
    line: Line, command: ExpandedCommand, state: State, carried: Carried, follow: FollowProgram
) -> list[Action]:
    inner = type(line)(line.text, line.text, line.workspace, line.catalogue, line.walker)
    inner.is_carried, inner.is_remote = True, carried.remote or line.is_remote
    inner.steps, inner.spent, inner.depth, inner.fed = line.steps, line.spent, line.depth, line.input_of(command)
    inner.first_pass_changes = () if inner.is_remote else line.earlier_changes()
    shell = State(None, {}) if carried.remote else state.child_shell(command.env)
    try:
        inner.step()
        if isinstance(carried.command, str):
            inner.follow_script(carried.command, shell, command.span, None)
        else:
            # A word with blanks in it may be text for a shell further in, which is followed as far as it is known.
            argv = tuple(outline(word) if " " in outline(word) else word for word in carried.command)
            inner.spend(8 * sum(map(len, argv)))
            with inner.nested():
                follow(inner, ExpandedCommand(argv, command.span, " ".join(argv), secrets=command.secrets), shell)
    except LimitReached as limit:
        line.unknown(f"past {limit}", command.span)
    line.steps, line.spent = inner.steps, inner.spent
    return inner.actions


def _with_accidents(line: Line, command: ExpandedCommand, run: Run, inner: list[Run], *, remote: bool) -> Run:
    """`run`, which is whatever `inner` are. No sandbox here protects the processes or secrets of another machine."""
    kills = any(each.kills_by_name for each in inner)
    secrets = (replace(secret, source="elsewhere") if remote else secret for each in inner for secret in each.secrets)
    return replace(
        run,
        destructive=run.destructive or any(each.destructive for each in inner) or (kills and remote),
        kills_by_name=run.kills_by_name or (kills and not remote),
        secrets=(*run.secrets, *shown(line, command, tuple(secrets))),
        needs=run.needs or next((each.needs for each in inner if each.needs and not remote), None),
        stdin=run.stdin or "\n".join(dict.fromkeys(each.stdin for each in inner if each.stdin)),
    )


def _deletes(actions: list[Action]) -> list[Delete]:
    """The deletes that lose a file. A command that also writes, as `mv` and `gzip` do, keeps it under a new name."""
    writers = {id(action.by) for action in actions if isinstance(action, Write)}
    return [action for action in actions if isinstance(action, Delete) and id(action.by) not in writers]


def _is_temporary(path: str) -> bool:
    return path.startswith("/tmp/") and ".." not in path
