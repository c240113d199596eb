"""Lists, pipelines, branches, tests and loops."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from gatepost.actions import Dynamic, outline
from gatepost.shell.analysis.dialects import BUILTINS
from gatepost.shell.analysis.expansion import Expansion, expand_in_each
from gatepost.shell.analysis.limits import MAX_STATES, LimitReached
from gatepost.shell.analysis.line import Line, Output, partly_known
from gatepost.shell.analysis.redirects import follow_redirects, redirected_output
from gatepost.shell.analysis.state import NUMBER, UNKNOWN, Outcome, State, combined, joined, merged, splits
from gatepost.shell.analysis.variables import checked_name, set_variable
from gatepost.shell.syntax import tree

MAX_TURNS = 4 * MAX_STATES
_MAX_READERS = 8
"""How far down a pipeline a secret is followed. Past that, it counts as printed."""
_ARITHMETIC_TESTS = frozenset(("-eq", "-ne", "-lt", "-le", "-gt", "-ge"))


def _follow_branch(line: Line, node: tree.Command, states: list[State], fallback: list[State]) -> Outcome:
    """Follow a command. If no state leads to it, follow it from `fallback`, so that a mistake never hides it."""
    if states:
        return line.follow(node, states)
    line.follow(node, fallback)
    return [], []


def follow_next(line: Line, node: tree.Command, last: Outcome, fallback: list[State]) -> Outcome:
    """Follow a command that runs however the `last` one ended."""
    return _follow_branch(line, node, last[0] if last[0] is last[1] else merged(*last), fallback)


def follow_sequence(line: Line, node: tree.Sequence, states: list[State]) -> Outcome:
    outcome = states, states
    for command in node.commands:
        outcome = follow_next(line, command, outcome, states)
    return outcome


def follow_and_or(line: Line, node: tree.AndOr, states: list[State]) -> Outcome:
    succeeded, failed = line.follow(node.first, states)
    for operator, command in node.rest:
        if operator == "&&":
            succeeded, also = _follow_branch(line, command, succeeded, failed or states)
            failed = merged(failed, also)
        else:
            also, failed = _follow_branch(line, command, failed, succeeded or states)
            succeeded = merged(succeeded, also)
    return succeeded, failed


def follow_pipeline(line: Line, node: tree.Pipeline, states: list[State]) -> Outcome:
    dialect = states[0].dialect
    if node.timed and dialect != "bash" and not _is_program(node.commands[0], states):
        line.differs(dialect, "`time` before anything but a program works differently", line.span(0, len(line.text)))
    if len(node.commands) == 1:
        succeeded, failed = line.follow(node.commands[0], states)
        return (failed, succeeded) if node.negated else (succeeded, failed)
    line.order_unknown = True
    piped, output, fed, echoed = line.stdin_may_be_pipe, line.output, line.fed, line.echoed
    listing, has_xargs = None, any(map(_is_xargs, node.commands))
    for at, command in enumerate(node.commands):
        line.piped_command, line.listing, start = command if at else None, listing, len(line.actions)
        readers = (*node.commands[at + 1 : at + 1 + _MAX_READERS], *output.readers)
        line.output, line.echoed = Output(readers, output.end), ()
        if dialect == "zsh" and at == len(node.commands) - 1:  # zsh runs the last command in the shell itself.
            states = merged(states, *line.follow(command, states))
            break
        line.follow_in_subshell(command, states)
        if has_xargs:
            from gatepost.shell.analysis.listings import listed_by

            listing = listed_by(line, command, line.actions[start:], states, listing)
        # A filter such as `tee` or `sed` may pass on what it was given.
        passed_on = partly_known(line.fed) if at else None
        line.stdin_may_be_pipe, line.fed = True, _piped_text(command, line.echoed) or passed_on
    line.stdin_may_be_pipe, line.output, line.fed, line.echoed = piped, output, fed, (*echoed, *line.echoed)
    return states, states


def _is_program(node: tree.Command, states: list[State]) -> bool:
    name = node.words[0].literal if isinstance(node, tree.Simple) and node.words and not node.assignments else None
    return name is not None and name not in BUILTINS and not any(name in state.functions for state in states)


def _piped_text(command: tree.Command, echoed: tuple[str, ...]) -> str | None:
    """What `command` puts in a pipe. Only the text of one simple command is certain to be all of it."""
    program = command.words[0].literal if isinstance(command, tree.Simple) and command.words else None
    if len(echoed) == 1 and program in ("echo", "cat"):
        return echoed[0]
    return partly_known("\n".join(map(outline, dict.fromkeys(echoed))))


def _is_xargs(node: tree.Command) -> bool:
    return isinstance(node, tree.Simple) and bool(node.words) and node.words[0].literal == "xargs"


def follow_background(line: Line, node: tree.Background, states: list[State]) -> Outcome:
    line.order_unknown = True
    line.follow_in_subshell(node.command, states)
    after = merged([state.assign("!", NUMBER) for state in states])
    return after, after


def follow_subshell(line: Line, node: tree.Subshell, states: list[State]) -> Outcome:
    line.follow_in_subshell(node.body, states)
    return states, states


def follow_if(line: Line, node: tree.If, states: list[State]) -> Outcome:
    outcomes = []
    rest = states
    for condition, body in node.branches:
        chosen, rest = _follow_branch(line, condition, rest, states)
        outcomes.append(_follow_branch(line, body, chosen, states))
    outcomes.append(_follow_branch(line, node.otherwise, rest, states) if node.otherwise else (rest, []))
    return combined(outcomes)


def follow_case(line: Line, node: tree.Case, states: list[State]) -> Outcome:
    states = expand_in_each(line, states, partial(Expansion.text, word=node.subject))
    ends: list[State] = []
    for arm in node.arms:
        for pattern in arm.patterns:
            states = merged(states, expand_in_each(line, states, partial(Expansion.text, word=pattern)))
        after = merged(*line.follow(arm.body, states))
        ends = merged(ends, after)
        if arm.falls_through:
            states = merged(states, after)
    ends = merged(ends, states)
    return ends, ends


def follow_conditional(line: Line, node: tree.Conditional, states: list[State]) -> Outcome:
    span = line.span(node.start, node.end)

    def follow(expansion: Expansion, test: tree.Test) -> None:
        for word in test.operands:
            if test.operator in _ARITHMETIC_TESTS:
                expansion.arithmetic(word)
            elif test.operator in ("-v", "-R"):
                checked_name(line, expansion.text(word), span)
            else:
                expansion.text(word)

    for test in node.tests:  # `&&` and `||` may skip any of them.
        states = merged(states, expand_in_each(line, states, partial(follow, test=test)))
    return states, states


def follow_arithmetic(line: Line, node: tree.ArithmeticCommand, states: list[State]) -> Outcome:
    valid: list[bool] = []
    after = expand_in_each(line, states, lambda expansion: valid.append(expansion.arithmetic(node.expression)))
    return after, merged(after, [state for state, finishes in zip(states, valid, strict=True) if not finishes])


def follow_redirected(line: Line, node: tree.Redirected, states: list[State]) -> Outcome:
    line.begin_command(node.redirects[0].start)
    piped = line.stdin_may_be_pipe
    line.stdin_may_be_pipe |= any(redirect.operator[0] == "<" for redirect in node.redirects)
    results: list[tuple[str | None, bool]] = []
    after = expand_in_each(line, states, lambda expansion: results.append(follow_redirects(expansion, node.redirects)))
    texts = dict.fromkeys(outline(text) for text, _ in results if text)
    fed, line.fed = line.fed, partly_known("\n".join(texts)) or line.fed
    output, line.output = line.output, redirected_output(line.output, node.redirects, states[0].dialect)
    succeeded, failed = line.follow(node.command, merged(after, states))
    line.stdin_may_be_pipe, line.output, line.fed = piped, output, fed
    may_fail = after != states or any(fails for _, fails in results)
    return succeeded, merged(failed, after, states) if may_fail else failed


def follow_for(line: Line, node: tree.For, states: list[State]) -> Outcome:
    """Follow the body once for each item if the items and their order are known, and otherwise like a `while`."""
    span = line.span(node.start, node.end)
    ends: list[State] = []

    def turn(item: str, starts: list[State]) -> list[State]:
        named = merged([set_variable(line, state, node.name, item, span) for state in starts])
        return merged(*line.follow(node.body, named))

    def any_turn(items: list[str], starts: list[State]) -> list[State]:
        return merged(*(turn(item, starts) for item in items))

    for state in states:
        expansion = Expansion(line, state)
        if node.items is not None:
            items = [item for word in node.items for item in expansion.fields(word)]
        else:
            items = list(state.arguments[1:]) if state.arguments else [Dynamic("$@", splits=True)]
        line.hold_secrets([node.name], expansion.secrets)
        start = [expansion.state]
        if node.name in state.typed:  # If the variable is read-only, the loop does not run.
            ends = merged(ends, start)
        if not items or expansion.order_varies or any(map(splits, items)):
            ends = merged(ends, _repeat(line, start, partial(any_turn, items or [UNKNOWN])))
            continue
        for item in items:
            mark = len(line.jumps)
            after = turn(item, start)
            ends = merged(ends, line.jumps_since(mark, "break"))
            start = merged(after, line.jumps_since(mark, "continue")) or start
        ends = merged(ends, start)
    return ends, ends


def follow_while(line: Line, node: tree.While, states: list[State]) -> Outcome:
    def turn(starts: list[State]) -> list[State]:
        tested = merged(*line.follow(node.condition, starts))
        return merged(tested, *_follow_branch(line, node.body, tested, starts))

    ends = _repeat(line, states, turn)
    return ends, ends


def follow_arithmetic_for(line: Line, node: tree.ArithmeticFor, states: list[State]) -> Outcome:
    def evaluating(starts: list[State], word: tree.Word) -> list[State]:
        return expand_in_each(line, starts, partial(Expansion.arithmetic, word=word))

    def turn(starts: list[State]) -> list[State]:
        mark = len(line.jumps)
        tested = evaluating(starts, node.test)
        after = merged(*line.follow(node.body, tested), line.jumps_since(mark, "continue"))
        return merged(tested, evaluating(after or tested, node.step))

    ends = _repeat(line, evaluating(states, node.first), turn)
    return ends, ends


def _repeat(line: Line, states: list[State], turn: Callable[[list[State]], list[State]]) -> list[State]:
    """Follow a loop of unknown length until another turn would add no state."""
    looping, line.in_loop, line.order_unknown = line.in_loop, True, True
    for turns in range(MAX_TURNS):
        mark = len(line.jumps)
        after = merged(states, turn(states), line.jumps_since(mark, "break"), line.jumps_since(mark, "continue"))
        if turns and after != states:
            after = joined(after)
        if after == states:
            line.in_loop = looping
            return states
        states = after
    raise LimitReached(f"the limit of {MAX_TURNS} turns of a loop that change the shell")
