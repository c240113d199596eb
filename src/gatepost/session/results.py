"""What a session gives back for a call."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

import msgspec
from msgspec import Struct

from gatepost.verdicts import Verdict

Outcome: TypeAlias = Literal["allowed", "denied", "cancelled", "expired", "deferred"]


class Result(Struct, frozen=True, kw_only=True):
    """What became of a call. A refusal is a result too, with text for the model."""

    verdict: Verdict
    """The gate's own answer. It stays `ask` when a person settles the call."""
    outcome: Outcome
    ran: bool = False
    output: Any = None
    """What the tool returned; or, if it did not run or failed, text that tells the model why."""
    error: bool = False
    """The tool started, and failed or was cancelled."""
    interrupt: bool = False
    """The running request has been ended: the agent should stop."""
    input: Any = None
    """The input to run, after any rewrite."""
    note: str = ""
    """What the approver wrote."""

    @property
    def allowed(self) -> bool:
        return self.outcome == "allowed"

    @property
    def text(self) -> str:
        """All of this that the model should read."""
        text = self.output if isinstance(self.output, str) else _as_json(self.output)
        return f"{text}\n\nNote from the approver: {self.note}" if self.note and self.allowed else text


def _as_json(output: Any) -> str:
    try:
        return msgspec.json.encode(output, enc_hook=str).decode()
    except (TypeError, ValueError, RecursionError):  # the tool has run, so the model must hear of it
        return repr(output)
