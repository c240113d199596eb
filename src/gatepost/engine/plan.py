"""Plan mode as a ceiling: what it denies stays denied, whatever a rule, a grant, a default or a callback said."""

from __future__ import annotations

from gatepost.actions import Run, Use
from gatepost.engine.state import GateState
from gatepost.policies.modes import by_default
from gatepost.rules.call import Call
from gatepost.verdicts import Finding


def is_planning(state: GateState) -> bool:
    """Whether plan mode holds: for the caller's session, or because one of its policies names it."""
    if state.mode == "plan" or state.policy.mode(state.chosen_mode) == "plan":
        return True
    return any(child.policy and child.policy.mode(state.chosen_mode) == "plan" for child in state.children)


def under_ceiling(finding: Finding, call: Call) -> Finding:
    """Deny what plan mode denies. It spares only a command that needs no rule, or a known one that a rule allows."""
    action = finding.action
    if finding.decision == "deny" or (isinstance(action, Run) and action.free):
        return finding
    is_known = action.known if isinstance(action, Run) else isinstance(action, Use) and action.idle
    if is_known and finding.decision == "allow" and finding.rule:
        return finding
    by_plan = by_default(action, call, "mode", "plan")
    return by_plan if by_plan.decision == "deny" else finding
