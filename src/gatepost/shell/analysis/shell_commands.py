"""What all builtins share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from gatepost.actions import Dynamic, Mention, Option, Run, Shape
from gatepost.shell.analysis.assignments import follow_value
from gatepost.shell.analysis.line import Command, Line
from gatepost.shell.analysis.programs import environment, must_spell
from gatepost.shell.analysis.state import Outcome, State

Builtin: TypeAlias = Callable[[Line, Command, State], Outcome]

DECLARATIONS = frozenset(("declare", "typeset", "local", "export", "readonly"))
_OTHER_NAMES = {".": ("source",), "source": (".",), "[": ("test",), "typeset": ("declare",)}


def record(
    line: Line,
    command: Command,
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


def either(state: State) -> Outcome:
    states = [state]
    return states, states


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
