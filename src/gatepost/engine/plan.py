"""Plan mode as a ceiling: what it denies stays denied, whatever a rule, a grant, a default or a callback said."""

from __future__ import annotations

from gatepost.engine.state import GateState


def is_planning(state: GateState) -> bool:
    """Whether plan mode holds: for the caller's session, or because one of its policies names it."""
    if state.mode == "plan" or state.policy.mode(state.chosen_mode) == "plan":
        return True
    return any(child.is_planning(state.chosen_mode) for child in state.children)
