"""Setting variables, and what that can set off."""

from __future__ import annotations

import re

from gatepost.actions import Dynamic, Run, Shape, Span
from gatepost.shell.analysis import variables
from gatepost.shell.analysis.line import Line
from gatepost.shell.analysis.state import State, Value, stored

NO_PROGRAM = Shape(("",))
is_name = re.compile(r"[A-Za-z_][A-Za-z0-9_]*").fullmatch


def set_variable(line: Line, state: State, name: str, value: Value, span: Span) -> State:
    """Assign in the shell itself. That needs a rule of its own if programs will see the variable."""
    text = value if isinstance(value, str) else Dynamic("(…)")
    if (name in state.exported or variables.is_inherited(name)) and not variables.is_harmless(name, text):
        shown = f"{name}={text}" if "\0" not in text else f"{name}=…"
        run = Run((), NO_PROGRAM, span, shown, ((name, text),), (name,), parent=line.parent)
        line.actions.append(run)
        follow_value(line, state, name, text, run)
    line.weigh([state])
    return state.assign(name, stored(value) if isinstance(value, str) else tuple(map(stored, value)))


def follow_value(line: Line, state: State, name: str, value: str, run: Run) -> None:
    """Account for what is done with the value of a variable that is not harmless."""
    if name in variables.EVALUATED or name.startswith(("BASH_FUNC_", "GIT_CONFIG_KEY_")):
        line.unknown(f"`{name}` can run commands or change how they are read", run.span)
    elif name in variables.COMMANDS:
        if isinstance(value, Dynamic):
            line.unknown(f"`{name}` is run as a command, and is not known in advance", run.span)
        elif value not in variables.IDLE_COMMANDS:
            line.script(f'{value} "$@"', state.child("sh"), run.span, run)


def checked_name(line: Line, word: str, span: Span) -> str | None:
    """`word`, if it is a plain variable name. Bash evaluates a subscript wherever it takes a name."""
    if type(word) is str and is_name(word):
        return word
    line.unknown("a variable name that is not plain can run commands", span)
    return None
