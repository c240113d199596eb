"""Holding a call against the policy's limits. They come last and only restrict, so nothing lifts them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gatepost.engine.state import GateState
from gatepost.errors import describe
from gatepost.history import History
from gatepost.rules.call import Call
from gatepost.steps import BlockingStep, Fault, Steps
from gatepost.verdicts import STRICTNESS, Cause, Decision, Finding

if TYPE_CHECKING:  # few policies have limits, so that code is loaded when one does
    from gatepost.rules.limits import Charge, Limit

TOPICS = {"calls": "spending", "repeats": "repeats", "refusals": "refusals"}
"""Where a history has what was spent of each budget, by what its limit counts."""


def charges_for(call: Call, limits: Iterable[Limit], state: GateState, *, denied: bool) -> Steps[list[Charge]]:
    """What the call would be charged, and what has been spent already. For a denied call the store is not asked."""
    charges = [in_history(charge, state.history) for limit in limits if (charge := limit.charge(call))]
    in_store = sorted({charge.budget for charge in charges if charge.limit.window and not charge.doubt})
    if denied or not in_store:
        return charges
    try:
        spent = yield BlockingStep("the store", state.fetch_spending, (in_store,))
    except Exception as error:
        raise Fault(describe(error)) from error
    return [replace(charge, spent=spent.get(charge.budget, charge.spent)) for charge in charges]


def in_history(charge: Charge, history: History) -> Charge:
    """The charge, with what this history says has been spent. That of a limit with `per` is in the store instead."""
    if charge.limit.window or charge.doubt:
        return charge
    topic = TOPICS[charge.limit.counts]
    charge = replace(charge, spent=history.on(topic).get(charge.budget, 0))
    known = charge.is_over or history.is_complete(topic)
    return charge if known else replace(charge, doubt="the session's history is not whole")


def within_limits(findings: Sequence[Finding], charges: Iterable[Charge]) -> list[Finding]:
    """The findings, made as strict as the limits require."""
    findings = list(findings)
    for charge in charges:
        for at in charge.actions if charge.restricts else ():
            old, own = findings[at], _finding(findings[at], charge)
            if old.liftable or STRICTNESS[own.decision] > STRICTNESS[old.decision]:
                findings[at] = own
            elif own.decision == old.decision:  # Whoever reads the one reason must learn of the other too.
                findings[at] = replace(old, reason=f"{old.reason}; {own.reason}", limits=old.limits + own.limits)
    return findings


def interrupts(charge: Charge) -> bool:
    return charge.is_over and charge.certain and charge.limit.then == "interrupt"


def _finding(old: Finding, charge: Charge) -> Finding:
    # The reason leaves out what has been spent, as a request's text must not vary between two tries of a call.
    limit = charge.limit
    decision: Decision = "deny" if charge.is_over and charge.certain and limit.then != "ask" else "ask"
    verb = "it would go" if charge.is_over and charge.certain else "it may go"
    reason = f"{verb} past the limit `{limit.name}` of {limit.terms}"
    reason += f", as {charge.doubt}" if charge.doubt else ""
    reason += f". {limit.description}" if limit.description else ""
    return Finding(old.action, decision, reason, limit.source, limit.name, cause=Cause.LIMIT, limits=(limit.name,))
