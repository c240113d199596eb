"""Keeping a session's history, and reserving what its calls spend."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from gatepost.digests import digest_of
from gatepost.engine import history_changes
from gatepost.engine.judging import Judgement
from gatepost.history import USER, Change, History, Notes
from gatepost.rules.call import Call
from gatepost.rules.earlier import NO_NEEDS, HistoryNeeds
from gatepost.session.history_file import HistoryFile
from gatepost.steps import BlockingStep, Steps
from gatepost.stores import open_store, spent_in

if TYPE_CHECKING:  # few policies have limits, so that code is loaded when one does
    from gatepost.rules.limits import Charge

_UNCHARGED = "uncharged calls"
"""The calls that a limit put to a host's prompt. They are charged if the host reports that they ran."""


class SessionMemory:
    """The history of a session and its children. Any thread may use it."""

    def __init__(self, start: History, file: HistoryFile | None, store_url: str | None) -> None:
        self._history, self._file, self._store_url = start, file, store_url
        self._lock = threading.RLock()
        self._added_needs = NO_NEEDS

    def history(self) -> History:
        """What the session remembers at this moment, with what other processes have noted."""
        if self._file is None:
            return self._history
        with self._lock:
            return self._file.current()

    def update(self, work_out: Callable[[History], Change]) -> None:
        """Make the change that `work_out` gives for the history, with no other change in between."""
        with self._lock:
            seen = self.history()
            if not (change := work_out(seen)):
                return
            if self._file is None:
                self._history = seen.with_changes(change)
            else:
                self._file.update(lambda latest: change if latest is seen else work_out(latest))

    def note(self, notes: Notes) -> None:
        if notes:
            self.update(lambda _: Change(notes))

    def needs(self, of_policy: HistoryNeeds) -> HistoryNeeds:
        """All that must be remembered, since a child's rules also go by the calls of other sessions in the tree."""
        return HistoryNeeds.of_all((of_policy, self._added_needs))

    def add_needs(self, more: HistoryNeeds) -> None:
        """For a child's policy, or one that a callback consults."""
        with self._lock:
            self._added_needs = self.needs(more)
            self.update(lambda history: history_changes.for_new_rules(more, history))

    def record(self, source: str, text: Any) -> None:
        """Remember the user's words, or the output of the tool that is the `source`."""
        if source == USER:
            self.update(lambda history: history_changes.for_user_text(text, history))
        else:
            self.update(lambda history: history_changes.for_output(source, text, history))

    def spent(self, budgets: Sequence[str]) -> dict[str, int]:
        return spent_in(self._store_url, budgets)

    def let_through(self, judgement: Judgement, needs: HistoryNeeds, *, reported: bool) -> Steps[Spending | None]:
        """Reserve what the call spends and note it, unless the verdict no longer holds. Then it returns None.

        With `reported`, the call is left to a host that will say so if it runs.
        """
        call, charges, holds = judgement.call, judgement.charges, True
        assert call is not None
        # A host does not report a person's no, and a large amount that was refused would use up the budget.
        postponed = reported and any(charge.restricts for charge in charges)
        spending = Spending(self, self._store_url, () if postponed else charges)

        def work_out(history: History) -> Change:
            nonlocal holds
            if not (holds := history_changes.still_holds(call, charges, needs, history)):
                return Change()
            counted = [charge for charge in charges if not postponed or charge.limit.counts != "calls"]
            change = history_changes.for_passed_call(call, counted, needs, history)
            return replace(change, notes={**change.notes, _UNCHARGED: {_key(call): 1}}) if postponed else change

        try:
            if not (yield from spending.reserve_in_store()):
                return None
            self.update(work_out)
        except BaseException:
            holds = False
            raise
        finally:
            if not holds:
                spending.release_in_store()
        return spending if holds else None

    def confirm(self, call: Call, needs: HistoryNeeds) -> None:
        self.update(lambda history: history_changes.for_confirmed_call(call, needs, history))

    def charge_late(self, call: Call, charges: Sequence[Charge]) -> Steps[None]:
        """Charge a call that has run, if a limit had put it to the host's prompt."""
        if _key(call) in self.history().on(_UNCHARGED):
            yield from Spending(self, self._store_url, charges).reserve_in_store(even_if_over=True)
            settled = {_UNCHARGED: {_key(call): None}}
            self.update(lambda history: Change({**history_changes.for_charges(charges, history).notes, **settled}))


class Spending:
    """What one call takes from its budgets. It is given back if the call is stopped before it starts."""

    def __init__(self, memory: SessionMemory, store_url: str | None, charges: Sequence[Charge]) -> None:
        self._memory, self._store_url, self._charges = memory, store_url, charges
        self._id: str | None = None

    def reserve_in_store(self, *, even_if_over: bool = False) -> Steps[bool]:
        """Returns whether the amounts still fit. One that did not fit before has been approved, and need not."""
        charges = [charge for charge in self._charges if charge.limit.window and not charge.doubt]
        if not charges:
            return True
        from gatepost.stores.spending import Reservation, reserve

        # Two limits may share a budget, as when one asks at 500 and another denies at 1,000.
        ceilings = [(charge.budget, charge.limit.ceiling) for charge in charges if not (charge.is_over or even_if_over)]
        lowest = dict(sorted(ceilings, reverse=True))
        each = {c.budget: Reservation(c.budget, c.amount, lowest.get(c.budget), c.limit.window or 0) for c in charges}
        self._id, database = os.urandom(16).hex(), open_store(self._store_url).database
        return bool((yield BlockingStep("the store", reserve, (database, self._id, list(each.values())))))

    def release_in_store(self) -> None:
        if self._id:
            from gatepost.stores.spending import release

            with suppress(Exception):  # The amount then stays spent, which is the safe side.
                release(open_store(self._store_url).database, self._id)

    def give_back(self) -> None:
        self.release_in_store()
        with suppress(OSError):
            self._memory.update(lambda history: history_changes.for_charges(self._charges, history, -1))


def _key(call: Call) -> str:
    return digest_of(call.name, call.input)[:32]
