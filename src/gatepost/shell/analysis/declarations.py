"""`export`, `declare`, `local`, `readonly` and `unset`."""

from __future__ import annotations

import re

from msgspec.structs import replace

from gatepost.actions import Dynamic
from gatepost.regexes import regex
from gatepost.shell.analysis import variables
from gatepost.shell.analysis.internal_commands import not_followed, record_run, split_options
from gatepost.shell.analysis.line import ExpandedCommand, Line
from gatepost.shell.analysis.state import UNKNOWN, Outcome, State, any_status, stored
from gatepost.shell.analysis.variables import checked_name, set_variable

_OPERAND = regex(r"([A-Za-z_]\w*)(\+?=|\Z)", re.ASCII)
_IMPLIED_FLAGS = {"export": "x", "readonly": "r"}


def follow_declare(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    name = command.argv[0]
    # `-i` and `-n` make later assignments evaluate their values, and `-f` hands code to other shells.
    parsed = split_options(command.argv, "aAglprux" if name not in _IMPLIED_FLAGS else "p", "")
    flags = "".join(letter for letter, _ in parsed[0]) + _IMPLIED_FLAGS.get(name, "") if parsed else ""
    pairs = [_operand(word, state, flags, name) for word in parsed[1]] if parsed else [None]
    settings = [pair for pair in pairs if pair]
    if len(settings) < len(pairs):
        return not_followed(line, command, state, "with these arguments can run commands")
    passed_on = [
        (variable, value)
        for variable, value in settings
        if ("x" in flags or variable in state.exported or variables.is_inherited(variable))
        and not variables.is_harmless(variable, value)
    ]
    exports = tuple((variable, value) for variable, value in passed_on if variables.affects_programs(variable))
    lists_all = not settings and len(command.text.split()) == len(command.argv)
    record_run(line, command, state, known=not (passed_on or lists_all), exports=exports)
    for variable, value in settings:
        line.spend_on_states([state])
        state = _declared(state, name, flags, variable, value)
    return any_status(state)


def _operand(word: str, state: State, flags: str, builtin: str) -> tuple[str, str] | None:
    """The variable that `word` declares, and its value afterwards. None if bash may evaluate the word."""
    dynamic = isinstance(word, Dynamic)
    found = _OPERAND.match(word.prefix if isinstance(word, Dynamic) else word)
    if not found or (isinstance(word, Dynamic) and (word.splits or not found[2])):
        return None
    name = found[1]
    if not found[2]:
        return name, state.text_of(name) if builtin in _IMPLIED_FLAGS else UNKNOWN
    value = word[found.end() :]
    # An array's text is expanded again, subscripts and all.
    is_array = "a" in flags.lower() or name in state.typed or name in state.arrays
    may_be_array = is_array or name in variables.SET_BY_BASH or name.startswith("BASH")
    if may_be_array and (dynamic or value.startswith("(")):
        return None
    return name, Dynamic(value) if dynamic or found[2] == "+=" or is_array else value


def _declared(state: State, builtin: str, flags: str, name: str, value: str) -> State:
    """The state once `name` has its value and the attributes that `flags` give it."""
    if (builtin == "local" and state.local is None) or "p" in flags or ("g" in flags and state.local is not None):
        value = UNKNOWN  # the assignment fails, or lands on another variable of this name
    if any(flag in flags for flag in "Alu"):
        state = state.with_type(name)
    if "a" in flags:
        state = state.with_array(name)
    state = state.assign(name, stored(value))
    if "r" in flags:
        state = state.with_type(name)
    if "x" in flags:
        state = replace(state, exported=state.exported | {name})
    if state.local is not None and builtin not in _IMPLIED_FLAGS:
        state = replace(state, local=state.local | {name})
    return state


def follow_unset(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    options, words = split_options(command.argv, "fv", "") or ([], [UNKNOWN])
    record_run(line, command, state)
    functions = dict(state.functions)
    before = state
    for word in words:
        if ("f", "") not in options:
            if name := checked_name(line, word, command.span):
                state = set_variable(line, state, name, UNKNOWN, command.span)
                # Without a local variable of this name, an outer one may take its place.
                hidden = {name} if state.local is not None else set()
                state = replace(state, exported=state.exported - {name}, typed=state.typed | hidden)
            else:
                state = state.forget_variables()
        if isinstance(word, Dynamic):
            line.unknown("a function that is not known in advance is removed", command.span)
        functions.pop(word, None)
    # Without `-f`, a function goes only if no variable has its name.
    states = [state] if functions == before.functions else [state, replace(state, functions=functions)]
    return states, states
