"""A simple command: its words, its assignments, and what it then runs."""

from __future__ import annotations

import os
from collections.abc import Callable

from msgspec.structs import replace

from gatepost.actions import Dynamic
from gatepost.shell.analysis import variables
from gatepost.shell.analysis.expansion import ASSIGNMENT, Expansion, expand_in_each
from gatepost.shell.analysis.functions import follow_call
from gatepost.shell.analysis.line import ExpandedCommand, Line
from gatepost.shell.analysis.redirects import follow_redirects, is_input, redirected_output
from gatepost.shell.analysis.state import UNKNOWN, Outcome, State, Value, combined, merged, splits, stored
from gatepost.shell.analysis.variables import set_variable
from gatepost.shell.syntax import DECLARATIONS
from gatepost.shell.syntax.tree import Assignment, Redirect, Simple, Text, Word


def follow_simple(line: Line, node: Simple, states: list[State]) -> Outcome:
    if len(states) == 1:
        return _follow_in_state(line, node, states[0])
    line.spend_on_states(states)
    return combined([_follow_in_state(line, node, state) for state in states])


def _follow_in_state(line: Line, node: Simple, state: State) -> Outcome:
    """Expand the words, follow the redirects, and then follow the function, builtin or program that they name."""
    line.begin_command(node.start)
    reads_pipe = node is line.piped_command and not any(
        redirect.operator[0] == "<" or redirect.fd == 0 for redirect in node.redirects
    )
    listing = line.listing if reads_pipe else None
    expansion = Expansion(line, state)
    argv = _expand_words(expansion, node.words)
    if not argv:
        return _follow_assignments(expansion, node, state)
    if line.is_repeat or line.depth:  # The first time, the size of the line already bounds the work.
        line.spend(40 * sum(map(len, argv)) + 128 * len(argv))
    secrets = tuple(expansion.secrets)
    stdin, may_fail = follow_redirects(expansion, node.redirects) if node.redirects else (None, False)
    input_secrets = tuple(expansion.secrets[len(secrets) :]) if stdin else ()
    inputs = [redirect for redirect in node.redirects if is_input(redirect)]
    if stdin is not None and state.dialect == "zsh" and (len(inputs) > 1 or node is line.piped_command):
        stdin = UNKNOWN  # zsh joins all the inputs that a command is given.
    stdin_file = _input_file(inputs, state) if stdin == "" else None
    env = _command_env(expansion, node) if node.assignments else ()
    start = node.assignments[0].start if env else node.words[0].start
    end = max(node.words[-1].end, node.arrays[-1].end) if node.arrays else node.words[-1].end
    span, text = line.span(start, end), line.source[start:end]
    command = ExpandedCommand(
        argv,
        span,
        text,
        env,
        line.parent,
        stdin,
        expansion.globs,
        reads_pipe,
        expansion.order_varies,
        secrets,
        input_secrets,
        listing,
        stdin_file,
    )
    ready, output = expansion.state, line.output
    line.output = redirected_output(output, node.redirects, state.dialect)
    if type(argv[0]) is str and argv[0] in ready.functions:
        outcome = with_env(line, command, ready, follow_call)
    else:
        outcome = line.dispatch(command, ready)
    line.output = output
    if node.arrays:
        outcome = _declared_arrays(line, node, ready, merged(*outcome))
    if (may_fail or ready is not state) and outcome != ([state], [state]):
        # A redirect that fails skips the command, and a program's redirects are expanded in a shell of its own.
        return merged(outcome[0], [state] if ready is not state else []), merged(outcome[1], [ready, state])
    return outcome


def _input_file(inputs: list[Redirect], state: State) -> str | None:
    name = inputs[0].target.literal if len(inputs) == 1 and inputs[0].operator == "<" else None
    return os.path.join(state.cwd, name) if name and state.cwd else None


def with_env(line: Line, command: ExpandedCommand, state: State, follow: Callable[..., Outcome]) -> Outcome:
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

    mark, aborted = len(line.jumps), len(line.aborted)
    succeeded, failed = follow(line, command, during)
    line.restore_at_jumps(mark, after)
    line.aborted = (*line.aborted[:aborted], *map(after, line.aborted[aborted:]))
    return list(map(after, succeeded)), list(map(after, failed))


def _follow_assignments(expansion: Expansion, node: Simple, state: State) -> Outcome:
    """Follow a command that has no name, whose assignments are to the shell itself."""
    for assignment in node.assignments:
        _assign(expansion, assignment)
    if node.redirects:  # Bash assigns first and dash redirects first, so both orders are followed.
        expansion.line.has_repeats = True
        follow_redirects(Expansion(expansion.line, state), node.redirects)
        follow_redirects(expansion, node.redirects)
    return [expansion.state], merged([expansion.state], [state] if node.redirects else [])


def _command_env(expansion: Expansion, node: Simple) -> tuple[tuple[str, str], ...]:
    """The variables that are assigned before a command's name. Each may use those before it."""
    env: list[tuple[str, str]] = []
    before = expansion.state
    for assignment in node.assignments:
        name, value = assignment.name, _value_of(expansion, assignment)
        if not isinstance(value, str):
            value = Dynamic("(…)")
        variables.check_assignment(expansion.line, before, name, value, expansion.line.span(node.start, node.end))
        env.append((name, Dynamic(value) if name in before.typed else value))
        expansion.line.spend_on_states([expansion.state])
        expansion.state = expansion.state.assign(name, stored(env[-1][1]))
    names = {name for name, _ in env}
    values = {name: value for name, value in expansion.state.variables.items() if name not in names}
    values |= {name: value for name, value in before.variables.items() if name in names}
    expansion.state = replace(expansion.state, variables=values)
    return tuple(env)


def _declared_arrays(line: Line, node: Simple, before: State, states: list[State]) -> Outcome:
    """Follow `declare name=(items)`, whose items are expanded before any of its other operands is assigned."""
    builtin = node.words[0].literal
    plain = len(node.words) == 1 and (builtin == "declare" or (builtin == "local" and before.local is not None))

    def follow(expansion: Expansion) -> None:
        for array in node.arrays:
            _assign(expansion, array)
            state = expansion.state
            if not plain or len(node.arrays) > 1 or array.append:
                state = state.with_type(array.name).assign(array.name, UNKNOWN)
            expansion.state = state if state.local is None else replace(state, local=state.local | {array.name})

    if not plain:
        follow(Expansion(line, before))
    after = expand_in_each(line, states, follow)
    return after, after


def _expand_words(expansion: Expansion, words: tuple[Word, ...]) -> tuple[str, ...]:
    declares = bool(words) and words[0].literal in DECLARATIONS and not any(part.quoted for part in words[0].parts)
    argv: list[str] = []
    for word in words:
        if word.literal is not None:
            argv.append(word.literal)
        elif declares and _looks_assigned(word, expansion.state.dialect):
            argv.append(expansion.text(word, declared=True))
        else:
            argv += expansion.fields(word)
    return tuple(argv)


def _looks_assigned(word: Word, dialect: str) -> bool:
    """Whether this is `name=value`, which a declaration builtin neither splits nor globs. Bash expands its braces."""
    first = word.parts[0]
    if not isinstance(first, Text) or first.quoted or not ASSIGNMENT.match(first.value):
        return False
    braced = any(isinstance(part, Text) and not part.quoted and "{" in part.value for part in word.parts)
    return not (braced and dialect == "bash")


def _value_of(expansion: Expansion, assignment: Assignment) -> Value:
    """What the variable holds after `assignment`."""
    name, line = assignment.name, expansion.line
    if assignment.subscript:
        expansion.arithmetic(assignment.subscript)
    if assignment.subscript or name in expansion.state.typed or name in variables.SET_BY_BASH:
        line.may_abort(expansion.state)  # The subscript may be out of range, or the variable read-only.
    before = expansion.state.variables.get(name, UNKNOWN)
    if isinstance(assignment.value, Word):
        value = expansion.text(assignment.value, value=True)
        if assignment.subscript:
            return _unknown_array(expansion, name)
        if not assignment.append:
            return value
        line.spend(len(before))
        return before + value if type(before) is str and type(value) is str else Dynamic(value)
    items: list[str] = []
    for word in assignment.value:
        if line.source.startswith("[", word.start):
            line.unknown("a subscript can run commands", line.span(word.start, word.end))
            items.append(Dynamic("", splits=True))
        items += expansion.fields(word)
    if expansion.order_varies or any(map(splits, items)) or (assignment.append and not isinstance(before, tuple)):
        return _unknown_array(expansion, name)
    line.spend(len(before) * 8)
    return (*before, *items) if assignment.append else tuple(items)


def _unknown_array(expansion: Expansion, name: str) -> str:
    """Note that `name` is an array whose items are not known."""
    expansion.state = expansion.state.with_array(name)
    return UNKNOWN


def _assign(expansion: Expansion, assignment: Assignment) -> None:
    line, before = expansion.line, len(expansion.secrets)
    value = _value_of(expansion, assignment)
    line.hold_secrets([assignment.name], expansion.secrets[before:])
    span = line.span(assignment.start, assignment.end)
    expansion.state = set_variable(line, expansion.state, assignment.name, value, span)
