"""Plan mode as a ceiling: what it denies stays denied, whatever a rule, a grant, a default or a callback said."""

from __future__ import annotations

from functools import reduce

from gatepost.engine.state import GateState
from gatepost.policies.modes import under_ceiling
from gatepost.rules.call import Call
from gatepost.verdicts import Finding, stricter


def under_plan(findings: list[Finding], call: Call, state: GateState) -> list[Finding]:
    """Apply the ceiling: to each action in plan mode, and else to those that meet a project which is in that mode."""
    planning, policy, capped = is_planning(state), state.whole_policy, []
    for finding in findings:
        projects = () if planning else policy.planning_projects(finding.action, call)
        if (planning or projects) and (denial := under_ceiling(finding, call)) is not finding:
            finding = denial if planning else reduce(stricter, (own(denial) for own in projects), finding)
        capped.append(finding)
    return capped


def is_planning(state: GateState) -> bool:
    """Whether plan mode holds: for the caller's session, or because one of its policies names it."""
    if state.mode == "plan" or state.policy.mode(state.chosen_mode) == "plan":
        return True
    return any(child.is_planning(state.chosen_mode) for child in state.children)
