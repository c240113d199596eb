"""What has been spent of the budgets that outlast a session.

Each amount is a row that expires. A budget also has the total of its rows, so that a check never adds them all up.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from gatepost.stores.store import Database, Run

_EXPIRED = "FROM spending WHERE budget = ? AND expires <= (SELECT epoch())"
_SPENT = f"SELECT total - (SELECT coalesce(sum(amount), 0) {_EXPIRED}) FROM budgets WHERE name = ?"


class Reservation(Struct, frozen=True):
    """An amount to take from one budget."""

    budget: str
    amount: int
    ceiling: int | None
    """What the budget's total may come to. None if a person has approved going past it."""
    lifetime: float
    """Seconds."""


def spent(database: Database, budgets: Sequence[str]) -> dict[str, int]:
    return database.perform(lambda run: {budget: _spent(run, budget) for budget in budgets})


def reserve(database: Database, id: str, reservations: Sequence[Reservation]) -> bool:
    """Take all of the amounts or, if one does not fit, none. With the same `id` it is safe to repeat."""
    if database.shared:  # The server does it, so that no agent can hold a budget's lock or lower its total.
        rows = sorted((each.budget, each.amount, each.ceiling, each.lifetime) for each in reservations)
        call = "SELECT reserve(?, ?::text[], ?::bigint[], ?::bigint[], ?::float8[])"
        return bool(database.run(call, id, *map(list, zip(*rows, strict=True)))[0][0])

    def work(run: Run) -> bool:
        totals = [_spent(run, each.budget) + each.amount for each in reservations]
        pairs = list(zip(reservations, totals, strict=True))
        if any(each.ceiling is not None and total > each.ceiling for each, total in pairs):
            return False
        run("DELETE FROM spending WHERE expires <= (SELECT epoch())")
        for each in reservations:
            run("INSERT INTO spending VALUES (?, ?, ?, epoch() + ?)", id, each.budget, each.amount, each.lifetime)
        return True

    return database.perform(work, atomic=True)


def release(database: Database, id: str) -> None:
    """Give back what was just reserved for a call that then did not run."""
    database.run("SELECT release_reservation(?)" if database.shared else "DELETE FROM spending WHERE id = ?", id)


def _spent(run: Run, budget: str) -> int:
    rows = run(_SPENT, budget, budget)
    return int(rows[0][0]) if rows else 0
