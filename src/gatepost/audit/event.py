"""The audit event, and the record that a sink is given for it."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, Literal, Protocol, TypeAlias

from msgspec import DecodeError, Struct, field, json, structs

from gatepost.audit.jsonable import jsonable
from gatepost.audit.redaction import default_redactor

VERSION = 1
TYPE = "permission_decision"
PRUNING = "log_pruned"
"""The type of the line that notes a pruning. It is no event."""
NOTE_START = f'{{"v":{VERSION},"type":"{PRUNING}",'.encode()

Redactor: TypeAlias = Callable[[Any], Any]
"""Takes a JSON value, and returns what to log in its place."""

# Only the gate fills these fields. Any other field may hold a user's or a model's text, and is redacted.
_NEVER_REDACTED = frozenset(
    {"time", "session", "decision", "by", "outcome", "mode", "simulated", "host", "policy", "runs"}
)
_OPTIONAL = frozenset(
    {"approver", "approvers", "policy", "note", "workspace", "host", "context", "shells", "runs", "prompted"}
)


def now() -> str:
    seconds, nanoseconds = divmod(time.time_ns(), 10**9)
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)) + f".{nanoseconds // 1000:06}Z"


class Event(Struct, frozen=True, kw_only=True):
    """What was decided about one call."""

    time: str = field(default_factory=now)
    session: str
    agent: str
    call_id: str
    tool: str
    input: Any
    cwd: str
    decision: Literal["allow", "ask", "deny"]
    by: Literal["policy", "user", "auto"]
    outcome: Literal["allowed", "denied", "cancelled", "expired", "deferred"]
    reason: str
    rules: tuple[str, ...] = ()
    mode: str | None = None
    simulated: bool = False
    approver: str | None = None
    note: str | None = None
    workspace: str | None = None
    host: str | None = None
    context: Any = None
    approvers: tuple[str, ...] | None = None
    """Everyone who answered, in order. `approver` is the last of them."""
    policy: str | None = None
    """The digest of the policy that judged the call."""
    shells: tuple[str, ...] | None = None
    """The shells that a host may have run the call's commands in."""
    runs: Literal["confined", "outside"] | None = None
    """Where its commands were to run, if a sandbox was in play."""
    prompted: bool | None = None
    """For a call that is deferred to a coding agent: whether that was told to ask, or left to its own settings."""


class AuditSink(Protocol):
    """A destination for audit events, such as a file or a logging service."""

    def write(self, event: dict[str, Any]) -> None:
        """Keep `event`, which is already redacted, or raise: the call then does not run."""


def to_record(event: Event, redact: Redactor = default_redactor) -> dict[str, Any]:
    """`event` as a sink takes it: redacted, and ready for JSON. `redact` is given a copy of each field in turn."""
    record: dict[str, Any] = {"v": VERSION, "type": TYPE}
    for name, value in structs.asdict(event).items():
        if value is None and name in _OPTIONAL:
            continue
        record[name] = jsonable(value if name in _NEVER_REDACTED else redact(jsonable(value)))
    return record


class _Versioned(Struct):
    """The one field that a stored record has in every version of its format."""

    v: int


def newer_version(record: bytes, known: int = VERSION) -> int | None:
    """The version of a stored JSON record, such as a log's line, if it is above `known`. No other key is looked at."""
    try:
        version = json.decode(record, type=_Versioned).v
    except (DecodeError, UnicodeDecodeError, RecursionError):
        return None
    return version if version > known else None
