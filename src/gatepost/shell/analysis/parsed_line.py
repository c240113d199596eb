"""Parsing a line, and handing each node of its tree to the function that follows that kind of node.

Each of those functions takes the states that the shell may be in, and gives the states that it may end in.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from gatepost.actions import Run, Span
from gatepost.shell.analysis import compound_commands as compound
from gatepost.shell.analysis import dialects, functions, zsh
from gatepost.shell.analysis.line import ExpandedCommand, Line
from gatepost.shell.analysis.programs import follow_in_shell
from gatepost.shell.analysis.simple_commands import follow_simple, with_env
from gatepost.shell.analysis.state import Outcome, State, any_status, joined, merged
from gatepost.shell.syntax import tree
from gatepost.shell.syntax.parser import parse_for


def follow_line(line: Line, state: State) -> None:
    """Follow the line's own text, and then the traps and functions that it leaves behind."""
    try:
        commands, differences = parse_for(state.dialect, line.text)
    except tree.ParseError as error:
        line.unknown(f"not understood: {error.why}", (min(error.at, max(len(line.text) - 1, 0)), len(line.text)))
        return
    for why, at in differences.items():
        line.differs(state.dialect, why, (at, len(line.text)))
    ends, _ = _follow_top_level(line, commands, state)
    if line.traps or line.definitions:
        functions.follow_deferred(line, merged(*ends))


class ParsedLine(Line):
    """A `Line` that can follow shell syntax. It stands apart since the modules that it calls import `Line`."""

    def follow(self, node: tree.Command, states: list[State]) -> Outcome:
        outcome = _FOLLOWERS[type(node)](self, node, states)
        if self.traps:  # The shell can exit, and so run a trap, in any state that it passes through.
            self.spend_on_states(self.states_since_trap)
            self.states_since_trap = tuple(joined([*self.states_since_trap, *states, *outcome[0], *outcome[1]]))
        return outcome

    def follow_script(self, text: str, state: State, span: Span, parent: Run | None) -> Outcome:
        self.spend(16 * len(text))
        try:
            commands, differences = parse_for(state.dialect, text)
        except tree.ParseError as error:
            self.unknown(f"not understood: {error.why}", span)
            return any_status(state.forget_variables())
        for why in differences:
            self.differs(state.dialect, why, span)
        outer = self.source, self.outer_span, self.parent, self.aborted
        self.source, self.outer_span, self.parent, self.aborted = text, span, parent, ()
        with self.nested():
            outcome, aborted = _follow_top_level(self, commands, state)
        self.source, self.outer_span, self.parent, self.aborted = outer
        if parent is not None and parent.argv[:1] == ("eval",):  # An error in it may end the outer line too.
            for end in aborted:
                self.may_abort(end)
        return outcome

    def dispatch(self, command: ExpandedCommand, state: State) -> Outcome:
        name = command.argv[0]
        if state.dialect == "zsh" and type(name) is str and (why := zsh.unlike_bash(command.argv, state)):
            self.differs("zsh", why, command.span)
        if state.dialect == "dash" and name == "chdir":
            self.differs("dash", "`chdir` is part of the shell", command.span)
        if type(name) is not str or name not in dialects.BUILTINS:
            follow_in_shell(self, command, state)
            # A name that is not known could be a builtin's.
            return any_status(state if type(name) is str else state.forget_variables())
        succeeded, failed = with_env(self, command, state, _load_builtin(name))
        if state.dialect != "bash" and name in dialects.BASH_BUILTINS:
            return succeeded, merged(failed, [state])
        return succeeded, failed


@cache
def _load_builtin(name: str) -> Any:
    from gatepost.shell.analysis import builtins

    return getattr(builtins, dialects.BUILTINS[name])


def _follow_top_level(line: Line, script: tree.Sequence, state: State) -> tuple[Outcome, list[State]]:
    """The outcome of a script, and the states in which an error skips the rest of a line of it, but not the next."""
    states = [state]
    outcome = states, states
    aborted: list[State] = []
    for done, node in enumerate(script.commands, 1):
        outcome = compound.follow_next(line, node, outcome, states)
        if line.aborted and (done in script.line_ends or done == len(script.commands)):
            outcome = outcome[0], merged(outcome[1], list(line.aborted))
            aborted, line.aborted = merged(aborted, list(line.aborted)), ()
    return outcome, aborted


_FOLLOWERS: Mapping[type, Callable[[Line, Any, list[State]], Outcome]] = {
    tree.Simple: follow_simple,
    tree.Sequence: compound.follow_sequence,
    tree.AndOr: compound.follow_and_or,
    tree.Pipeline: compound.follow_pipeline,
    tree.Background: compound.follow_background,
    tree.Subshell: compound.follow_subshell,
    tree.If: compound.follow_if,
    tree.Case: compound.follow_case,
    tree.Conditional: compound.follow_conditional,
    tree.ArithmeticCommand: compound.follow_arithmetic,
    tree.Redirected: compound.follow_redirected,
    tree.For: compound.follow_for,
    tree.While: compound.follow_while,
    tree.ArithmeticFor: compound.follow_arithmetic_for,
    tree.Function: functions.define,
}
