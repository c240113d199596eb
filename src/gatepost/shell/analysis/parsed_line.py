"""Following a line along every branch.

Each kind of command takes the states that the shell may be in, and gives those that it may end in. A branch that no
state reaches is followed all the same, so a mistake about what is dead never hides a command.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from gatepost.actions import Run, Span
from gatepost.shell.analysis import compound_commands as compound
from gatepost.shell.analysis import dialects, functions, loops
from gatepost.shell.analysis.line import Command, Line
from gatepost.shell.analysis.programs import BUILTIN_NAMES, run_program
from gatepost.shell.analysis.shell_commands import either
from gatepost.shell.analysis.simple_commands import follow_simple
from gatepost.shell.analysis.state import Outcome, State, joined, merged
from gatepost.shell.syntax import tree as syntax
from gatepost.shell.syntax.parser import parse
from gatepost.shell.syntax.tree import ParseError


class Walk(Line):
    def follow(self, state: State) -> None:
        try:
            tree = parse(self.text)
        except ParseError as error:
            self.unknown(f"not understood: {error.why}", (min(error.at, max(len(self.text) - 1, 0)), len(self.text)))
            return
        ends, _ = self._top_level(tree, state)
        if self.traps or self.definitions:
            functions.follow_deferred(self, merged(*ends))

    def command(self, node: syntax.Command, states: list[State]) -> Outcome:
        outcome = _FOLLOWERS[type(node)](self, node, states)
        if self.traps:  # the shell can end anywhere
            self.weigh(self.since_trap)
            self.since_trap = tuple(joined([*self.since_trap, *states, *outcome[0], *outcome[1]]))
        return outcome

    def script(self, text: str, state: State, span: Span, parent: Run | None) -> Outcome:
        self.spend(16 * len(text))
        if dialects.reads_differently(state.dialect, text):
            self.unknown(f"`{state.dialect}` may read this text differently from bash", span)
        try:
            tree = parse(text)
        except ParseError as error:
            self.unknown(f"not understood: {error.why}", span)
            return either(state.forgetful(moved=False))
        outer = self.source, self.fixed_span, self.parent, self.aborted
        self.source, self.fixed_span, self.parent, self.aborted = text, span, parent, ()
        with self.deeper():
            outcome, aborted = self._top_level(tree, state)
        self.source, self.fixed_span, self.parent, self.aborted = outer
        if parent is not None and parent.argv[:1] == ("eval",):  # an error in it may end the outer line too
            for end in aborted:
                self.may_abort(end)
        return outcome

    def dispatch(self, command: Command, state: State) -> Outcome:
        name = command.argv[0]
        if type(name) is not str or name not in BUILTIN_NAMES:
            run_program(self, command, state)
            # A name that is not known could be a builtin's.
            return either(state if type(name) is str else state.forgetful(moved=False))
        from gatepost.shell.analysis.builtins import BUILTINS

        succeeded, failed = functions.with_env(self, command, state, BUILTINS[name])
        if state.dialect != "bash" and name in dialects.BASH_BUILTINS:
            return succeeded, merged(failed, [state])
        return succeeded, failed

    def _top_level(self, tree: syntax.Sequence, state: State) -> tuple[Outcome, list[State]]:
        """Also gives the states in which an error drops the rest of a line. Bash goes on with the next one."""
        states = [state]
        outcome = states, states
        aborted: list[State] = []
        for done, node in enumerate(tree.commands, 1):
            outcome = self.next(node, outcome, states)
            if self.aborted and (done in tree.line_ends or done == len(tree.commands)):
                outcome = outcome[0], merged(outcome[1], list(self.aborted))
                aborted, self.aborted = merged(aborted, list(self.aborted)), ()
        return outcome, aborted


_FOLLOWERS: Mapping[type, Callable[[Line, Any, list[State]], Outcome]] = {
    syntax.Simple: follow_simple,
    syntax.Sequence: compound.sequence,
    syntax.AndOr: compound.and_or,
    syntax.Pipeline: compound.pipeline,
    syntax.Background: compound.background,
    syntax.Subshell: compound.subshell,
    syntax.If: compound.if_,
    syntax.Case: compound.case,
    syntax.Conditional: compound.conditional,
    syntax.ArithmeticCommand: compound.arithmetic,
    syntax.Redirected: compound.redirected,
    syntax.For: loops.for_,
    syntax.While: loops.while_,
    syntax.ArithmeticFor: loops.arithmetic_for,
    syntax.Function: functions.define,
}
