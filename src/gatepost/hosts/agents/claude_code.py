"""Claude Code's `PreToolUse` event, which its hooks and the Claude Agent SDK share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gatepost.verdicts import Decision

# Allowing these would answer for the person a question that is meant for them.
_QUESTIONS = ("AskUserQuestion", "ExitPlanMode")


def answer(
    decision: Decision | None, reason: str = "", updated_input: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """What a hook returns. With no decision, Claude Code goes by its own settings."""
    output: dict[str, Any] = {}
    if decision is not None:
        output |= {"permissionDecision": decision, "permissionDecisionReason": reason}
    if updated_input is not None and decision != "deny":
        output["updatedInput"] = dict(updated_input)
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **output}} if output else {}


def is_planning(event: Mapping[str, Any]) -> bool:
    return event.get("permission_mode") == "plan"


def may_allow(event: Mapping[str, Any]) -> bool:
    """Whether an allow would skip no more than a prompt about what the gate has judged."""
    input = event.get("tool_input")
    leaves_sandbox = isinstance(input, Mapping) and input.get("dangerouslyDisableSandbox") not in (None, False)
    return not leaves_sandbox and event.get("tool_name") not in _QUESTIONS
