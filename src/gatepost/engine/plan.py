"""Plan mode as a ceiling: what it denies stays denied, whatever a rule, a grant, a default or a callback said."""

from __future__ import annotations

from itertools import repeat

from gatepost.engine.state import GateState
from gatepost.policies.modes import under_ceiling
from gatepost.policies.policy import Policy
from gatepost.rules.call import Call
from gatepost.verdicts import Finding, stricter


def under_plan(findings: list[Finding], call: Call, state: GateState, policy: Policy) -> list[Finding]:
    """Apply the ceiling: to each action in plan mode, and else to those that meet a project which is in that mode."""
    if state.is_planning:
        return list(map(under_ceiling, findings, repeat(call)))
    capped = list(findings)
    for at, own in policy.planning_projects(call):
        if (denial := under_ceiling(findings[at], call)) is not findings[at]:
            capped[at] = stricter(capped[at], own(denial))
    return capped
