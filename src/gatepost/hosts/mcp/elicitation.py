"""Puts an ask to the user of the MCP client, in a form that the client shows."""

from __future__ import annotations

import json
import secrets
import time
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from msgspec.structs import replace

from gatepost.actions import FileAction
from gatepost.hosts.frameworks.bridge import AskedQuestion, BoundedDict, FrameworkBridge, HostCall, Reply
from gatepost.session.approvals import Approval, ApprovalRequest
from gatepost.session.options import HostLock
from gatepost.session.results import Result
from gatepost.text import visible
from gatepost.verdicts import Cause, Finding, Verdict

Context = ServerRequestContext[Any, Any]

ANSWER_TIMEOUT = 600
"""How many seconds the client has to answer a question that was returned to it."""
_KEY = "gatepost"
# Some clients accept a form with no fields without showing it, so the user has to tick a box to approve.
_FORM: dict[str, Any] = {
    "type": "object",
    "properties": {
        "allow": {"type": "boolean", "title": "Allow this call", "default": False},
        "note": {"type": "string", "title": "Note for the model"},
    },
    "required": ["allow"],
}


class ClientPrompts:
    """Takes calls through the gate, and asks the client's user when the session has no approver of its own."""

    def __init__(self, bridge: FrameworkBridge) -> None:
        self._bridge = bridge
        self._open_questions: BoundedDict[str | None, tuple[AskedQuestion, float]] = BoundedDict()

    async def decide(
        self,
        context: Context,
        call: HostCall,
        params: types.CallToolRequestParams | types.ReadResourceRequestParams,
        hold: HostLock | None = None,
    ) -> Result | types.InputRequiredResult:
        """Return the gate's result, or a question that the client must answer when it repeats the call."""
        if self._bridge.has_approver:
            return await self._bridge.decide(call, hold=hold)
        if not _can_elicit(context):
            return _with_advice(await self._bridge.decide(call))
        if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:  # An older client is asked while its call waits.

            async def elicit(request: ApprovalRequest) -> Approval:
                answer = await context.session.elicit_form(_message(request.verdict), _FORM, context.request_id)
                return _approval(answer)

            return await self._bridge.decide(call, approver=elicit, hold=hold)
        reply = self._reply(call, params.request_state, (params.input_responses or {}).get(_KEY))
        result = await self._bridge.decide(call, pause=True, reply=reply)
        if result.outcome != "deferred":
            return result
        ticket = secrets.token_urlsafe()
        self._open_questions[ticket] = AskedQuestion.of(call, result.verdict), time.monotonic() + ANSWER_TIMEOUT
        form = types.ElicitRequestFormParams(message=_message(result.verdict), requested_schema=_FORM)
        return types.InputRequiredResult(input_requests={_KEY: types.ElicitRequest(params=form)}, request_state=ticket)

    def _reply(self, call: HostCall, ticket: str | None, answer: object) -> Reply | None:
        """Read the answer to an earlier question. An approval counts once, in time, and for the call that was shown."""
        shown, deadline = self._open_questions.pop(ticket, (None, 0))
        if not isinstance(answer, types.ElicitResult):
            return None
        reply = Reply(_approval(answer), shown)
        valid = shown and shown.call_digest == call.digest and time.monotonic() < deadline
        return reply if valid or reply.refuses else None


def _can_elicit(context: Context) -> bool:
    capabilities = context.session.client_capabilities
    modes = capabilities and capabilities.elicitation
    return bool(modes and (modes.form is not None or modes.url is None))  # A client that names neither shows forms.


def _message(verdict: Verdict) -> str:
    fields = (f"  {name}: {json.dumps(value, ensure_ascii=False)}" for name, value in verdict.input.items())
    return "\n".join(map(visible, (f"gatepost: allow `{verdict.tool}`?", *fields, f"Why it asks: {verdict.reason}")))


def _approval(answer: types.ElicitResult) -> Approval:
    content = answer.content or {}
    allowed = answer.action == "accept" and content.get("allow") is True
    return Approval("allow" if allowed else "deny", str(content.get("note") or ""))


def _with_advice(result: Result) -> Result:
    """If a call was denied because nobody could be asked, say which change to the policy would allow it."""
    verdict = result.verdict
    if result.outcome != "denied" or verdict.decision != "ask":
        return result
    steps = dict.fromkeys(_remedy(finding, verdict) for finding in verdict.asks)
    advice = f"This client cannot show a prompt. To grant the call, the user can {', and '.join(steps)}."
    return replace(result, output=f"{result.output}\n{advice}")


def _remedy(finding: Finding, verdict: Verdict) -> str:
    action = finding.action
    if finding.cause is Cause.TOOL_CHECK:
        return f"run `gatepost mcp --accept {verdict.tool.split('__')[1]}` in a terminal"
    if finding.liftable:
        return f"add {json.dumps(verdict.tool)} to `allow` in their gatepost policy"
    if finding.rule:
        return f"narrow the rule `{finding.rule}` in {finding.source}"
    if isinstance(action, FileAction) and not action.tree:
        return f"add {json.dumps(f'{type(action).__name__}(/{action.path})')} to `allow` in their gatepost policy"
    return "add an allow rule that names the very file, such as `Read(./.env)`"
