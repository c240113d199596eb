"""The options of a session, and of one call."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, Protocol, TypeAlias, TypedDict

from msgspec import Struct

from gatepost.audit import AuditSink
from gatepost.engine.grants import Scope
from gatepost.paths.workspace import PathLike
from gatepost.session.approvals import Approval, Approver
from gatepost.tools.spec import Tool
from gatepost.verdicts import Verdict

Defer: TypeAlias = bool | Callable[[Verdict], bool]


class HostPrompt(ABC):
    """A `Defer` that may pass an ask on to the prompt of a coding agent, where the system's user answers it."""

    @abstractmethod
    def __call__(self, verdict: Verdict) -> bool: ...

    @abstractmethod
    def prompts(self, verdict: Verdict) -> bool:
        """Whether the host would be told to ask, and not just be left to its own settings."""


class SharedOptions(TypedDict, total=False):
    """The options that an adapter takes just as a session does. Every function here may be sync or async."""

    on_approval: Approver | None
    """Puts an ask to a person. Without it, an ask is denied."""
    scopes: Iterable[Scope] | None
    """The scopes that approvers are offered, and whose grants count. All, if left out."""
    audit: PathLike | AuditSink | None
    """A log's path, or a sink."""
    dry_run: bool
    """Record verdicts without enforcing them."""
    redact: Callable[[Any], Any] | None
    """Takes each logged field, and returns what to log. `default_redactor` if left out."""
    on_event: Callable[[dict[str, Any]], Awaitable[object] | object] | None
    """Sees each audit event, redacted."""
    on_effect: Callable[[Mapping[str, Any]], Awaitable[object] | object] | None
    """Gets the effects of a callback's `Allow`, in order."""
    telemetry: bool | None
    """Report decisions and waits to OpenTelemetry. As `GATEPOST_TELEMETRY` says, if left out."""
    host: str | None
    """The agent host that the calls come from, for the audit log."""
    history: PathLike | None
    """A folder in which to keep what the session remembers, for all processes with this `host` and `session_id`."""
    resume: Mapping[str, Any] | None
    """What another session's `handoff` returned."""


class SessionOptions(SharedOptions, total=False):
    host_sandbox: bool
    """The host runs a line that `authorize` lets through in the sandbox, unless the verdict's `runs` is `outside`."""
    session_id: str | None
    """The host's own name for the session. A random one if left out."""
    context: Mapping[str, Any] | None
    """What the application, and never the model, says about the run: who is asking, say."""


def telemetry_is_on() -> bool:
    return os.environ.get("GATEPOST_TELEMETRY", "").strip().lower() not in ("", "0", "false", "no", "off")


class HostLock(Protocol):
    """A host's lock on what a call is judged by. The session lets go of it while a person is asked."""

    async def take(self) -> None: ...

    def release(self) -> None: ...


class Refusal(Struct, frozen=True):
    """A person's no, given at the host's own prompt. It stands whatever the policy says now."""

    approval: Approval
    asked_because: str


class CallOptions(Struct, frozen=True, kw_only=True):
    """How one call goes through a session. Only adapters set more than the first three."""

    call_id: str | None = None
    runs: bool = False
    """The session runs the tool. Otherwise its host does."""
    defer: Defer = False
    """Which verdicts are left to the host: with True, an ask that has no approver; or those that a function picks."""
    comes_back: bool = False
    """A deferred call is submitted again before it runs. Otherwise it counts as let through, as it may be."""
    tool: Tool | None = None
    """The host's description of the tool, in place of the gate's."""
    approver: Approver | None = None
    """Who is asked if the session has no approver of its own."""
    refusal: Refusal | None = None
    lock: HostLock | None = None
