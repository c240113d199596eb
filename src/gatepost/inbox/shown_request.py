"""A request as the store holds it, and as an approver is shown it.

An answer is bound to this very text, so nothing in it may vary between two tries of the same call.
"""

from __future__ import annotations

from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gatepost.actions import Action, Span, Unknown
from gatepost.audit.jsonable import jsonable
from gatepost.engine.grants import Scope
from gatepost.errors import UsageError, from_newer_release
from gatepost.inbox.stored_actions import StoredActions, pack
from gatepost.paths.repository import project_of
from gatepost.rules.call import Call
from gatepost.session.approvals import ApprovalRequest
from gatepost.session.diffs import fields_in_diff
from gatepost.tools.spec import Tool, as_tuple
from gatepost.verdicts import Decision

VERSION = 1
MAX_BYTES = 8_000_000


class ShownFinding(Struct, frozen=True, kw_only=True):
    action: str
    subject: str
    decision: Decision
    rule: str | None
    source: str
    reason: str
    span: Span


class ShownRequest(Struct, frozen=True, kw_only=True):
    v: Literal[1] = 1
    tool: str
    input: dict[str, Any] = {}
    command_field: str | None = None
    """The field of `input` that the findings' spans point into."""
    cwd: str = ""
    workspace: str = ""
    project: str = ""
    agent: str = ""
    host: str | None = None
    requester: str = ""
    reason: str
    findings: tuple[ShownFinding, ...] = ()
    diff: str | None = None
    scopes: tuple[Scope, ...] = ()
    scopes_with_rule: tuple[Scope, ...] = ()
    rules: tuple[str, ...] = ()
    fingerprint: str = ""
    """A digest of the input itself, which JSON cannot always hold as it is."""
    actions: StoredActions = msgspec.field(default=StoredActions(), name="outline")
    callbacks: tuple[str, ...] | msgspec.UnsetType = msgspec.UNSET
    """The callbacks that ask, as a grant records them."""
    context: dict[str, Any] | msgspec.UnsetType = msgspec.UNSET
    quorum: int | msgspec.UnsetType = msgspec.UNSET
    """How many people the agent's policy wants. The approver's own policy may want more."""

    def unpack(self) -> tuple[list[Action], Call]:
        """The actions that ask, and the call, for the approver's own rules to be matched against."""
        unknown = Unknown(why="the request does not say all that the call does", text="", span=(0, 0))
        stored = self.actions if self.actions.roots else StoredActions(roots=(self.workspace or "/",))
        asks, call = stored.unpack(self.tool, self.input)
        # The first release stored too little for an ask rule to be matched, and nothing if no grant was on offer.
        is_whole = bool(asks) and stored.sandboxed is not msgspec.UNSET
        return asks or [unknown], replace(
            call,
            tool=Tool(name=self.tool, command=(self.command_field,) if self.command_field else ()),
            actions=call.actions if is_whole else (*call.actions, unknown),
            context=self.context or {},
        )

    @property
    def command(self) -> str | None:
        command = self.input.get(self.command_field or "")
        return command if isinstance(command, str) else None

    @property
    def deciding_spans(self) -> list[Span]:
        return [
            finding.span
            for finding in self.findings
            if finding.decision == "ask" and 0 <= finding.span[0] < finding.span[1]
        ]

    @property
    def other_fields(self) -> dict[str, Any]:
        """The input, less what the command or the diff stands for."""
        in_diff = fields_in_diff(self.input) if self.diff else ()
        told = (*in_diff, self.command_field if self.command is not None else None)
        return {name: value for name, value in self.input.items() if name not in told}


def write(request: ApprovalRequest, requester: str, *, whole: bool = True) -> str:
    """The request's text. Without `whole`, it is the text that the first release wrote for the same call."""
    verdict, subject = request.verdict, request.subject
    commands = as_tuple(subject.call.tool.command)
    asks = [finding.action for finding in verdict.asks]
    shown = ShownRequest(
        tool=request.tool_name,
        input=jsonable(request.input),
        command_field=commands[0] if len(commands) == 1 else None,
        cwd=request.cwd,
        workspace=verdict.workspace,
        project=project_of(verdict.workspace),
        agent=request.agent,
        host=subject.host,
        requester=requester,
        reason=f"outside the sandbox, {request.reason}" if verdict.runs == "outside" else request.reason,
        findings=tuple(
            ShownFinding(**finding.as_dict(verdict.workspace), span=getattr(finding.action, "span", (0, 0)))
            for finding in verdict.findings
        ),
        diff=request.diff,
        scopes=request.scopes,
        scopes_with_rule=request.scopes_with_rule,
        rules=request.rules,
        fingerprint=subject.fingerprint,
        actions=pack(asks, subject.call, whole=whole) if whole or request.scopes_with_rule else StoredActions(),
        callbacks=(whole and subject.callbacks) or msgspec.UNSET,
        # These two stand even without `whole`, so that no answer which was given without them is taken.
        context=jsonable(request.context) or msgspec.UNSET,
        quorum=verdict.quorum if verdict.quorum > 1 else msgspec.UNSET,
    )
    # A second pass mends lone surrogates in any text, such as a path that is not UTF-8.
    data = msgspec.json.encode(jsonable(msgspec.to_builtins(shown, enc_hook=str)), order="sorted")
    if len(data) > MAX_BYTES:
        raise UsageError(f"the call is past the inbox's limit of {MAX_BYTES:,} bytes")
    return data.decode()


class _Versioned(Struct):
    v: int = VERSION


def read(text: str) -> ShownRequest:
    """A request that cannot be read offers no scope, and so can only be denied."""
    try:
        if (version := msgspec.json.decode(text, type=_Versioned).v) > VERSION:
            return ShownRequest(tool="?", reason=from_newer_release("the request", version, VERSION))
        return msgspec.json.decode(text, type=ShownRequest)
    except (msgspec.DecodeError, RecursionError):
        return ShownRequest(tool="?", reason="the request is damaged")
