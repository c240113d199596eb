"""Loops: unrolled where their items are known, and otherwise followed until a turn adds nothing."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from gatepost.actions import Dynamic
from gatepost.shell.analysis.assignments import set_variable
from gatepost.shell.analysis.expansion import Expansion, expanding
from gatepost.shell.analysis.limits import MAX_STATES, LimitReached
from gatepost.shell.analysis.line import Line
from gatepost.shell.analysis.state import UNKNOWN, Outcome, State, joined, merged, splits
from gatepost.shell.syntax import tree as syntax

MAX_TURNS = 4 * MAX_STATES


def for_(line: Line, node: syntax.For, states: list[State]) -> Outcome:
    span = line.span(node.start, node.end)
    ends: list[State] = []

    def turn(item: str, starts: list[State]) -> list[State]:
        named = merged([set_variable(line, state, node.name, item, span) for state in starts])
        return merged(*line.command(node.body, named))

    def any_turn(items: list[str], starts: list[State]) -> list[State]:
        return merged(*(turn(item, starts) for item in items))

    for state in states:
        expansion = Expansion(line, state)
        if node.items is not None:
            items = [item for word in node.items for item in expansion.fields(word)]
        else:
            items = list(state.arguments[1:]) if state.arguments else [Dynamic("$@", splits=True)]
        start = [expansion.state]
        if node.name in state.typed:  # if it is read-only, the loop does not run
            ends = merged(ends, start)
        if not items or expansion.shuffled or any(map(splits, items)):
            ends = merged(ends, _repeat(line, start, partial(any_turn, items or [UNKNOWN])))
            continue
        for item in items:
            mark = len(line.jumps)
            after = turn(item, start)
            ends = merged(ends, line.jumped(mark, "break"))
            start = merged(after, line.jumped(mark, "continue")) or start
        ends = merged(ends, start)
    return ends, ends


def while_(line: Line, node: syntax.While, states: list[State]) -> Outcome:
    def turn(starts: list[State]) -> list[State]:
        tested = merged(*line.command(node.condition, starts))
        return merged(tested, *line.reached(node.body, tested, starts))

    ends = _repeat(line, states, turn)
    return ends, ends


def arithmetic_for(line: Line, node: syntax.ArithmeticFor, states: list[State]) -> Outcome:
    def evaluating(starts: list[State], word: syntax.Word) -> list[State]:
        return expanding(line, starts, partial(Expansion.arithmetic, word=word))

    def turn(starts: list[State]) -> list[State]:
        mark = len(line.jumps)
        tested = evaluating(starts, node.test)
        after = merged(*line.command(node.body, tested), line.jumped(mark, "continue"))
        return merged(tested, evaluating(after or tested, node.step))

    ends = _repeat(line, evaluating(states, node.first), turn)
    return ends, ends


def _repeat(line: Line, states: list[State], turn: Callable[[list[State]], list[State]]) -> list[State]:
    """Follow a loop of unknown length until another turn would add no state."""
    looping, line.looping, line.unordered = line.looping, True, True
    for turns in range(MAX_TURNS):
        mark = len(line.jumps)
        after = merged(states, turn(states), line.jumped(mark, "break"), line.jumped(mark, "continue"))
        if turns and after != states:
            after = joined(after)
        if after == states:
            line.looping = looping
            return states
        states = after
    raise LimitReached(f"the limit of {MAX_TURNS} turns of a loop that change the shell")
