"""Functions and traps: code that is written in one place, and runs in another."""

from __future__ import annotations

from msgspec.structs import replace

from gatepost.shell.analysis.line import Command, Definition, Line
from gatepost.shell.analysis.programs import BUILTIN_NAMES
from gatepost.shell.analysis.shell_commands import Builtin, record
from gatepost.shell.analysis.state import UNKNOWN, Outcome, State, joined, merged, stored
from gatepost.shell.syntax import tree as syntax


def define(line: Line, node: syntax.Function, states: list[State]) -> Outcome:
    name = node.name
    line.step(len(states))
    if name in BUILTIN_NAMES or name == "command_not_found_handle" or line.catalogue.has(name) or "/" in name:
        # Some hosts keep one shell for many calls, and the next would be judged as if nothing had changed.
        line.unknown(f"a function named `{name}` changes what later commands mean", line.span(node.start, node.end))
    line.definitions.setdefault(id(node), Definition(node, states[0], line.source, line.fixed_span))
    line.weigh(states)
    after = [replace(state, functions={**state.functions, name: node}) for state in states]
    return after, after


def invoke(line: Line, command: Command, state: State) -> Outcome:
    record(line, command, state, free=True)  # so that a rule against this name still holds
    piped = line.piped
    line.piped |= command.stdin is not None
    called = state.given(command.argv[1:], ordered=not command.shuffled)
    succeeded, failed = _call(line, state.functions[command.argv[0]], called)
    line.piped = piped
    return [_returned(end, state) for end in succeeded], [_returned(end, state) for end in failed]


def with_env(line: Line, command: Command, state: State, follow: Builtin) -> Outcome:
    """Follow a builtin or a function, which sees the variables before it. Shells differ on whether they last."""
    if not command.env:
        return follow(line, command, state)
    during = state
    for name, value in command.env:
        line.weigh([during])
        during = during.assign(name, stored(value))
    fleeting = command.argv[0] in ("read", "cd")

    def after(end: State) -> State:
        values = dict(end.variables)
        for name, _ in command.env:
            if fleeting and name not in state.variables and name not in command.argv:
                values.pop(name, None)
            else:
                values[name] = UNKNOWN
        return replace(end, variables=values)

    aborted = len(line.aborted)
    succeeded, failed = follow(line, command, during)
    line.aborted = (*line.aborted[:aborted], *map(after, line.aborted[aborted:]))
    return list(map(after, succeeded)), list(map(after, failed))


def follow_deferred(line: Line, ends: list[State]) -> None:
    """Follow what runs at a time that is not known: exit traps, and the functions that the line never calls."""
    line.unordered = True
    done = 0
    while True:
        waiting = [definition for definition in line.definitions.values() if not definition.followed]
        if done < len(line.traps):
            text, run, state = line.traps[done]
            done += 1
            for later in _later(line, [state, *ends, *line.since_trap]):
                line.script(text, replace(later, dialect=state.dialect), run.span, run)
        elif not waiting:
            return
        else:
            for definition in waiting:
                for later in _later(line, [definition.state, *ends]):
                    _call(line, definition.node, later)


def _later(line: Line, states: list[State]) -> list[State]:
    line.weigh(states)
    return [state.forgetful(moved=bool(line.visited)) for state in joined(states)]


def _call(line: Line, function: syntax.Function, state: State) -> Outcome:
    definition = line.definitions[id(function)]
    definition.followed = True
    outer = line.source, line.fixed_span
    line.source, line.fixed_span = definition.source, definition.fixed_span
    mark, aborted = len(line.jumps), len(line.aborted)
    with line.deeper():
        outcome = line.command(function.body, [replace(state, local=frozenset())])
    line.source, line.fixed_span = outer
    returned = line.jumped(mark, "return")
    line.jumps = (*line.jumps[:mark], *(jump for jump in line.jumps[mark:] if jump[0] != "return"))
    unwound = (replace(_returned(end, state), arguments=None) for end in line.aborted[aborted:])
    line.aborted = (*line.aborted[:aborted], *unwound)
    return merged(outcome[0], returned), merged(outcome[1], returned)


def _returned(end: State, caller: State) -> State:
    """The caller's state once a function has ended in `end`."""
    local = end.local or frozenset()
    return replace(
        end,
        variables={**end.variables, **dict.fromkeys(local, UNKNOWN)},
        # The variable that a local one hid may be exported, or not.
        typed=end.typed | (local & (end.exported ^ caller.exported)),
        arguments=caller.arguments,
        local=caller.local,
    )
