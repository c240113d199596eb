"""What builtins and functions share, as both run inside the shell itself and can change its state."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from msgspec.structs import replace

from gatepost.actions import Dynamic, Mention, Option, Run, Shape
from gatepost.shell.analysis.line import ExpandedCommand, Line
from gatepost.shell.analysis.programs import environment, must_spell
from gatepost.shell.analysis.state import UNKNOWN, Outcome, State, any_status, stored
from gatepost.shell.analysis.variables import follow_value

Follower: TypeAlias = Callable[[Line, ExpandedCommand, State], Outcome]

_OTHER_NAMES = {".": ("source",), "source": (".",), "[": ("test",), "typeset": ("declare",)}


def record_run(
    line: Line,
    command: ExpandedCommand,
    state: State,
    *,
    known: bool = True,
    free: bool = False,
    mentions: tuple[Mention, ...] = (),
    exports: tuple[tuple[str, str], ...] = (),
) -> Run:
    """Add the `Run` of a builtin. `exports` are variables that it sets and that its rule has to spell."""
    name, *words = command.argv
    options = tuple(Option((word,), listed=False) for word in words if type(word) is str and word.startswith("-"))
    shape = Shape(
        (name, *_OTHER_NAMES.get(name, ())),
        options,
        tuple(word for word in words if type(word) is not str or not word.startswith("-")),
        open=any(isinstance(word, Dynamic) and word.may_be_option for word in words),
    )
    unspelled = (*must_spell(command), *(name for name, _ in exports))
    env = (*environment(line, command, state), *exports)
    run = Run(
        command.argv,
        shape,
        command.span,
        command.text,
        env,
        unspelled,
        known=(known or free) and not unspelled,
        free=free and not unspelled,
        parent=command.parent,
        mentions=mentions,
    )
    line.actions.append(run)
    for name, value in (*command.env, *exports):
        if name in unspelled:
            follow_value(line, state, name, value, run)
    return run


def not_followed(
    line: Line, command: ExpandedCommand, state: State, why: str = "can run commands or change what later ones mean"
) -> Outcome:
    """Give up on a builtin: it is an `Unknown`, after which no variable is known."""
    record_run(line, command, state, known=False)
    line.unknown(f"`{command.argv[0]}` {why}", command.span)
    return any_status(state.forget_variables())


def with_env(line: Line, command: ExpandedCommand, state: State, follow: Follower) -> Outcome:
    """Follow a builtin or a function, which sees the variables before it. Shells differ on whether they last."""
    if not command.env:
        return follow(line, command, state)
    during = state
    for name, value in command.env:
        line.spend_on_states([during])
        during = during.assign(name, stored(value))
    temporary = command.argv[0] in ("read", "cd")

    def after(end: State) -> State:
        values = dict(end.variables)
        for name, _ in command.env:
            if temporary and name not in state.variables and name not in command.argv:
                values.pop(name, None)
            else:
                values[name] = UNKNOWN
        return replace(end, variables=values)

    aborted = len(line.aborted)
    succeeded, failed = follow(line, command, during)
    line.aborted = (*line.aborted[:aborted], *map(after, line.aborted[aborted:]))
    return list(map(after, succeeded)), list(map(after, failed))


def split_options(argv: tuple[str, ...], flags: str, valued: str) -> tuple[list[tuple[str, str]], list[str]] | None:
    """A builtin's options, as letters and values, and its operands. None if it may have any other option."""
    options: list[tuple[str, str]] = []
    at = 1
    while at < len(argv):
        word = argv[at]
        if isinstance(word, Dynamic):
            return None if word.may_be_option else (options, list(argv[at:]))
        if word == "--" or len(word) < 2 or word[0] != "-":
            return options, list(argv[at + (word == "--") :])
        at += 1
        for position, letter in enumerate(word[1:], 2):
            if letter in flags:
                options.append((letter, ""))
                continue
            value = word[position:]
            if not value and at < len(argv):
                value, at = argv[at], at + 1
            if letter not in valued or (isinstance(value, Dynamic) and value.splits):
                return None
            options.append((letter, value))
            break
    return options, []
