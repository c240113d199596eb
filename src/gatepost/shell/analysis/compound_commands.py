"""Lists, pipelines, branches and tests."""

from __future__ import annotations

from functools import partial

from gatepost.shell.analysis.assignments import checked_name
from gatepost.shell.analysis.expansion import Expansion, expanding
from gatepost.shell.analysis.line import Line
from gatepost.shell.analysis.redirects import follow_redirects
from gatepost.shell.analysis.state import NUMBER, Outcome, State, combined, merged
from gatepost.shell.syntax import tree as syntax

_ARITHMETIC_TESTS = frozenset(("-eq", "-ne", "-lt", "-le", "-gt", "-ge"))


def sequence(line: Line, node: syntax.Sequence, states: list[State]) -> Outcome:
    outcome = states, states
    for command in node.commands:
        outcome = line.next(command, outcome, states)
    return outcome


def and_or(line: Line, node: syntax.AndOr, states: list[State]) -> Outcome:
    succeeded, failed = line.command(node.first, states)
    for operator, command in node.rest:
        if operator == "&&":
            succeeded, also = line.reached(command, succeeded, failed or states)
            failed = merged(failed, also)
        else:
            also, failed = line.reached(command, failed, succeeded or states)
            succeeded = merged(succeeded, also)
    return succeeded, failed


def pipeline(line: Line, node: syntax.Pipeline, states: list[State]) -> Outcome:
    if len(node.commands) == 1:
        succeeded, failed = line.command(node.commands[0], states)
        return (failed, succeeded) if node.negated else (succeeded, failed)
    piped, line.unordered = line.piped, True
    for at, command in enumerate(node.commands):
        line.fed = command if at else None
        line.apart(command, states)
        line.piped = True
    line.piped = piped
    return states, states


def background(line: Line, node: syntax.Background, states: list[State]) -> Outcome:
    line.unordered = True
    line.apart(node.command, states)
    after = merged([state.assign("!", NUMBER) for state in states])
    return after, after


def subshell(line: Line, node: syntax.Subshell, states: list[State]) -> Outcome:
    line.apart(node.body, states)
    return states, states


def if_(line: Line, node: syntax.If, states: list[State]) -> Outcome:
    outcomes = []
    rest = states
    for condition, body in node.branches:
        chosen, rest = line.reached(condition, rest, states)
        outcomes.append(line.reached(body, chosen, states))
    outcomes.append(line.reached(node.otherwise, rest, states) if node.otherwise else (rest, []))
    return combined(outcomes)


def case(line: Line, node: syntax.Case, states: list[State]) -> Outcome:
    states = expanding(line, states, partial(Expansion.text, word=node.subject))
    ends: list[State] = []
    for arm in node.arms:
        for pattern in arm.patterns:
            states = merged(states, expanding(line, states, partial(Expansion.text, word=pattern)))
        after = merged(*line.command(arm.body, states))
        ends = merged(ends, after)
        if arm.falls_through:
            states = merged(states, after)
    ends = merged(ends, states)
    return ends, ends


def conditional(line: Line, node: syntax.Conditional, states: list[State]) -> Outcome:
    span = line.span(node.start, node.end)

    def follow(expansion: Expansion, test: syntax.Test) -> None:
        for word in test.operands:
            if test.operator in _ARITHMETIC_TESTS:
                expansion.arithmetic(word)
            elif test.operator in ("-v", "-R"):
                checked_name(line, expansion.text(word), span)
            else:
                expansion.text(word)

    for test in node.tests:  # any of them may be skipped
        states = merged(states, expanding(line, states, partial(follow, test=test)))
    return states, states


def arithmetic(line: Line, node: syntax.ArithmeticCommand, states: list[State]) -> Outcome:
    after, unfinished = [], []
    for state in states:
        line.step()
        expansion = Expansion(line, state)
        if not expansion.arithmetic(node.expression):
            unfinished.append(state)
        after.append(expansion.state)
    return merged(after), merged(after, unfinished)


def redirected(line: Line, node: syntax.Redirected, states: list[State]) -> Outcome:
    line.begin(node.redirects[0].start)
    piped = line.piped
    line.piped |= any(redirect.operator[0] == "<" for redirect in node.redirects)
    may_fail = []
    after = expanding(line, states, lambda expansion: may_fail.append(follow_redirects(expansion, node.redirects)[1]))
    succeeded, failed = line.command(node.command, merged(after, states))
    line.piped = piped
    return succeeded, merged(failed, after, states) if any(may_fail) or after != states else failed
