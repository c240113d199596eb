"""Functions and traps: code that is written in one place, and runs in another."""

from __future__ import annotations

from msgspec.structs import replace

from gatepost.shell.analysis import zsh
from gatepost.shell.analysis.dialects import BUILTINS
from gatepost.shell.analysis.line import Definition, ExpandedCommand, Line, partly_known
from gatepost.shell.analysis.programs import record_builtin
from gatepost.shell.analysis.state import UNKNOWN, Outcome, State, joined, merged
from gatepost.shell.syntax import tree


def define(line: Line, node: tree.Function, states: list[State]) -> Outcome:
    name = node.name
    line.step(len(states))
    if name in BUILTINS or _is_called_unasked(name, states[0]) or line.catalogue.accounts_for(name) or "/" in name:
        # Some hosts keep one shell for many calls, and the next would be judged as if nothing had changed.
        line.unknown(f"a function named `{name}` changes what later commands mean", line.span(node.start, node.end))
    line.definitions.setdefault(id(node), Definition(node, states[0], line.source, line.outer_span))
    line.spend_on_states(states)
    after = [replace(state, functions={**state.functions, name: node}) for state in states]
    return after, after


def _is_called_unasked(name: str, state: State) -> bool:
    """Whether the shell calls a function of this name of its own accord."""
    return name == "command_not_found_handle" or (state.dialect == "zsh" and zsh.is_hook(name))


def follow_call(line: Line, command: ExpandedCommand, state: State) -> Outcome:
    record_builtin(line, command, state, free=True)  # A rule against this name holds for the function too.
    line.hold_secrets("123456789@*", command.secrets)
    piped, fed = line.stdin_may_be_pipe, line.fed
    line.fed = partly_known(command.stdin) or fed
    line.stdin_may_be_pipe |= command.stdin is not None
    called = state.with_arguments(command.argv[1:], ordered=not command.order_varies)
    mark = len(line.jumps)
    succeeded, failed = _call(line, state.functions[command.argv[0]], called)
    line.restore_at_jumps(mark, lambda end: _returned(end, state))  # In zsh, `break` ends the caller's loop.
    line.stdin_may_be_pipe, line.fed = piped, fed
    return [_returned(end, state) for end in succeeded], [_returned(end, state) for end in failed]


def follow_deferred(line: Line, ends: list[State]) -> None:
    """Follow what runs at a time that is not known: exit traps, and the functions that the line never calls."""
    line.order_unknown = True
    done = 0
    while True:
        waiting = [definition for definition in line.definitions.values() if not definition.followed]
        if done < len(line.traps):
            text, run, state = line.traps[done]
            done += 1
            for later in at_any_later_time(line, [state, *ends, *line.states_since_trap]):
                line.follow_script(text, _in_shell_of(state, later), run.span, run)
        elif not waiting:
            return
        else:
            for definition in waiting:
                for later in at_any_later_time(line, [definition.state, *ends]):
                    _call(line, definition.node, _in_shell_of(definition.state, later))


def _in_shell_of(own: State, state: State) -> State:
    return replace(state, dialect=own.dialect, substitutes=own.substitutes)


def at_any_later_time(line: Line, states: list[State]) -> list[State]:
    """States that cover the shell at any time after `states`."""
    line.spend_on_states(states)
    later = [state.forget_variables() for state in joined(states)]
    return [replace(state, cwd=None, pwd=None, stack=()) for state in later] if line.visited else later


def _call(line: Line, function: tree.Function, state: State) -> Outcome:
    """Follow a function's body, in the text that defined it, up to its end or a `return`."""
    definition = line.definitions[id(function)]
    definition.followed = True
    outer = line.source, line.outer_span
    line.source, line.outer_span = definition.source, definition.outer_span
    mark, aborted = len(line.jumps), len(line.aborted)
    with line.nested():
        outcome = line.follow(function.body, [replace(state, local=frozenset())])
    line.source, line.outer_span = outer
    returned = line.jumps_since(mark, "return")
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
