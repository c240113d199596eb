"""A simple command: its words, its assignments, and what it then runs."""

from __future__ import annotations

from msgspec.structs import replace

from gatepost.actions import Dynamic
from gatepost.shell.analysis import variables
from gatepost.shell.analysis.assignments import set_variable
from gatepost.shell.analysis.expansion import ASSIGNMENT, Expansion, expanding
from gatepost.shell.analysis.functions import invoke, with_env
from gatepost.shell.analysis.line import Command, Line
from gatepost.shell.analysis.redirects import follow_redirects
from gatepost.shell.analysis.shell_commands import DECLARATIONS
from gatepost.shell.analysis.state import UNKNOWN, Outcome, State, Value, combined, merged, splits, stored
from gatepost.shell.syntax.tree import Assignment, Simple, Text, Word


def follow_simple(line: Line, node: Simple, states: list[State]) -> Outcome:
    if len(states) == 1:
        return _follow(line, node, states[0])
    line.weigh(states)
    return combined([_follow(line, node, state) for state in states])


def _follow(line: Line, node: Simple, state: State) -> Outcome:
    line.begin(node.start)
    fed = node is line.fed and not any(redirect.operator[0] == "<" or redirect.fd == 0 for redirect in node.redirects)
    expansion = Expansion(line, state)
    argv = _expand_words(expansion, node.words)
    if not argv:
        return _without_command(expansion, node, state)
    if line.again or line.depth:  # a first reading is bounded by the size of the line
        line.spend(40 * sum(map(len, argv)) + 128 * len(argv))
    stdin, may_fail = follow_redirects(expansion, node.redirects) if node.redirects else (None, False)
    env = _prefix(expansion, node) if node.assignments else ()
    start = node.assignments[0].start if env else node.words[0].start
    end = max(node.words[-1].end, node.arrays[-1].end) if node.arrays else node.words[-1].end
    span, text = line.span(start, end), line.source[start:end]
    command = Command(argv, span, text, env, line.parent, stdin, expansion.globs, fed, expansion.shuffled)
    ready = expansion.state
    if type(argv[0]) is str and argv[0] in ready.functions:
        outcome = with_env(line, command, ready, invoke)
    else:
        outcome = line.dispatch(command, ready)
    if node.arrays:
        outcome = _declared_arrays(line, node, ready, merged(*outcome))
    if (may_fail or ready is not state) and outcome != ([state], [state]):
        # A redirect that fails skips the command, and a program's redirects are expanded in a shell of its own.
        return merged(outcome[0], [state] if ready is not state else []), merged(outcome[1], [ready, state])
    return outcome


def _without_command(expansion: Expansion, node: Simple, state: State) -> Outcome:
    for assignment in node.assignments:
        _assign(expansion, assignment)
    if node.redirects:  # bash assigns first; dash redirects first
        expansion.line.repeated = True
        follow_redirects(Expansion(expansion.line, state), node.redirects)
        follow_redirects(expansion, node.redirects)
    return [expansion.state], merged([expansion.state], [state] if node.redirects else [])


def _prefix(expansion: Expansion, node: Simple) -> tuple[tuple[str, str], ...]:
    """The variables before a command. Each may use those before it."""
    env: list[tuple[str, str]] = []
    before = expansion.state
    for assignment in node.assignments:
        name, value = assignment.name, _value_of(expansion, assignment)
        if not isinstance(value, str):
            value = Dynamic("(…)")
        env.append((name, Dynamic(value) if name in before.typed else value))
        expansion.line.weigh([expansion.state])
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
    after = expanding(line, states, follow)
    return after, after


def _expand_words(expansion: Expansion, words: tuple[Word, ...]) -> tuple[str, ...]:
    declares = bool(words) and words[0].literal in DECLARATIONS and not _is_quoted(words[0])
    argv: list[str] = []
    for word in words:
        if word.literal is not None:
            argv.append(word.literal)
        elif declares and _looks_assigned(word):
            argv.append(expansion.text(word))
        else:
            argv += expansion.fields(word)
    return tuple(argv)


def _is_quoted(word: Word) -> bool:
    return any(part.quoted for part in word.parts)


def _looks_assigned(word: Word) -> bool:
    """Whether this is `name=value` without braces, which a declaration builtin neither splits nor globs."""
    first = word.parts[0]
    if not isinstance(first, Text) or first.quoted or not ASSIGNMENT.match(first.value):
        return False
    return not any(isinstance(part, Text) and not part.quoted and "{" in part.value for part in word.parts)


def _value_of(expansion: Expansion, assignment: Assignment) -> Value:
    """What the variable holds after `assignment`."""
    name, line = assignment.name, expansion.line
    if assignment.subscript:
        expansion.arithmetic(assignment.subscript)
    if assignment.subscript or name in expansion.state.typed or name in variables.SET_BY_BASH:
        line.may_abort(expansion.state)  # the subscript may be out of range, or the variable read-only
    before = expansion.state.variables.get(name, UNKNOWN)
    if isinstance(assignment.value, Word):
        value = expansion.text(assignment.value, value=True)
        if assignment.subscript:
            return _some_array(expansion, name)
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
    if expansion.shuffled or any(map(splits, items)) or (assignment.append and not isinstance(before, tuple)):
        return _some_array(expansion, name)
    line.spend(len(before) * 8)
    return (*before, *items) if assignment.append else tuple(items)


def _some_array(expansion: Expansion, name: str) -> str:
    """Note that `name` is an array whose items are not known."""
    expansion.state = expansion.state.with_array(name)
    return UNKNOWN


def _assign(expansion: Expansion, assignment: Assignment) -> None:
    line = expansion.line
    value = _value_of(expansion, assignment)
    span = line.span(assignment.start, assignment.end)
    expansion.state = set_variable(line, expansion.state, assignment.name, value, span)
