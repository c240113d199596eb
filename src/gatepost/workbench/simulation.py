"""A simulated session, for `test`, `replay` and `check`. It remembers and spends in memory alone."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from gatepost.engine import history_changes
from gatepost.engine.judging import Judgement
from gatepost.errors import UsageError
from gatepost.history import NO_HISTORY, Change
from gatepost.policies.documents import Earlier


class SimulatedBudgets:
    """Takes the place of the store's budgets. Its clock moves only when it is told to."""

    def __init__(self, already_spent: Callable[[Sequence[str]], Mapping[str, int]] | None = None) -> None:
        self.now, self._already_spent = 0.0, already_spent
        self._amounts: defaultdict[str, deque[tuple[float, int]]] = defaultdict(deque)
        self._totals: Counter[str] = Counter()

    def spent(self, budgets: Sequence[str]) -> dict[str, int]:
        for budget in budgets:
            amounts = self._amounts[budget]
            while amounts and amounts[0][0] <= self.now:
                self._totals[budget] -= amounts.popleft()[1]
        before = self._already_spent(budgets) if self._already_spent else {}
        return {budget: self._totals[budget] + before.get(budget, 0) for budget in budgets}

    def spend(self, budget: str, amount: int, window: float) -> None:
        self._amounts[budget].append((self.now + window, amount))
        self._totals[budget] += amount


class SimulatedSession:
    """Judge a call with its `history` and `budgets`, and then tell it how the call ended."""

    def __init__(self, budgets: SimulatedBudgets | None = None) -> None:
        self.history, self.budgets = NO_HISTORY, budgets or SimulatedBudgets()

    def note(self, judgement: Judgement, *, ran: bool) -> None:
        call, charges, needs = judgement.call, judgement.charges, judgement.state.policy.needs
        if call is None or not ran:
            self._change(history_changes.for_refused_call(charges, self.history))
            return
        self._change(history_changes.for_passed_call(call, charges, needs, self.history))
        self._change(history_changes.for_confirmed_call(call, needs, self.history))
        for charge in {charge.budget: charge for charge in charges}.values():
            if charge.limit.window:
                self.budgets.spend(charge.budget, charge.amount, charge.limit.window)

    def simulate(self, steps: Iterable[Earlier], judge: Callable[[str, Any], Judgement]) -> None:
        """Take each call to have run, whatever its verdict, unless it says that it was refused."""
        for step in steps:
            if step.heard is not None:
                self._change(history_changes.for_user_text(step.heard, self.history))
                continue
            judgement = judge(step.tool, dict(step.input))
            if judgement.call is None and not step.refused:
                raise UsageError(f"an earlier call of `{step.tool}` cannot have run: {judgement.verdict.reason}")
            self.note(judgement, ran=not step.refused)
            if not step.refused:
                self._change(history_changes.for_output(step.tool, step.output, self.history))

    def _change(self, change: Change) -> None:
        if change:
            self.history = self.history.with_changes(change)
