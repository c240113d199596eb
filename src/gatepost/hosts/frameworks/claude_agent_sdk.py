"""The gate as a hook of the Claude Agent SDK."""

from __future__ import annotations

import copy
import dataclasses
import os
from collections.abc import Mapping
from typing import Any, Unpack

from msgspec.structs import replace

from gatepost.hosts.agents import claude_code
from gatepost.hosts.frameworks.bridge import (
    AskedQuestion,
    BoundedDict,
    FrameworkBridge,
    GateOrSession,
    HostCall,
    Reply,
    approvers_note,
    requiring_extra,
)
from gatepost.hosts.frameworks.host_tools import HostTool
from gatepost.session.approvals import Approval
from gatepost.session.options import SessionOptions
from gatepost.session.results import Result

with requiring_extra("claude-agent-sdk"):
    from claude_agent_sdk import (
        CanUseTool,
        ClaudeAgentOptions,
        HookCallback,
        HookMatcher,
        PermissionResult,
        PermissionResultAllow,
        PermissionResultDeny,
        ToolPermissionContext,
    )

__all__ = ["protect"]

_HOOK_TIMEOUT = 7 * 24 * 3600
"""Seconds that Claude Code waits for the hook, and so for a person. Its own default is a minute."""


def protect(agent: ClaudeAgentOptions, gate: GateOrSession, **options: Unpack[SessionOptions]) -> ClaudeAgentOptions:
    """A copy of the options, under which every tool call is gated: `query(prompt=…, options=protect(options, gate))`.

    `gate` is a gate, with session options, or an open session.
    """
    hooks = _Hooks(FrameworkBridge(gate, "claude-agent-sdk", options), agent.can_use_tool, _shells(agent))
    own = HookMatcher(hooks=[hooks.before_tool], timeout=_HOOK_TIMEOUT, on_failure="block")
    others = [
        dataclasses.replace(matcher, hooks=[hooks.watching(hook) for hook in matcher.hooks])
        for matcher in (agent.hooks or {}).get("PreToolUse", ())
    ]
    return dataclasses.replace(
        agent,
        hooks={**(agent.hooks or {}), "PreToolUse": [own, *others]},
        can_use_tool=hooks.can_use_tool if agent.can_use_tool else None,
    )


def _shells(agent: ClaudeAgentOptions) -> tuple[str, ...]:
    """The shells that Claude Code may choose under these options, whether or not it loads its settings files."""
    if agent.settings:
        return claude_code.shells_under({})
    given = {**os.environ, **agent.env}
    added = claude_code.environment_from_settings(os.path.abspath(agent.cwd or "."))
    return tuple(sorted({*claude_code.shells_under(given), *claude_code.shells_under(given | added)}))


class _Hooks:
    """The callbacks that `protect` gives the SDK."""

    def __init__(self, bridge: FrameworkBridge, prompt: CanUseTool | None, shells: tuple[str, ...]) -> None:
        self._bridge, self._prompt = bridge, prompt
        self._tools = {tool.name: tool for tool in claude_code.HOST.tools_in(shells)}
        self._folders: BoundedDict[str | None, str] = BoundedDict()
        self._asked: BoundedDict[str | None, tuple[HostCall, Result]] = BoundedDict()

    async def before_tool(self, event: Any, tool_use_id: str | None, context: object) -> Any:
        self._folders[tool_use_id] = event["cwd"]
        call = self._call(event["tool_name"], event["tool_input"], tool_use_id)
        result = await self._bridge.decide(call, pause=self._prompt is not None)
        return self._answer(event, call, result)

    def watching(self, hook: HookCallback) -> HookCallback:
        """Wrap another hook so that input which it rewrites is judged. Hooks run side by side, so ours misses it."""

        async def watched(event: Any, tool_use_id: str | None, context: Any) -> Any:
            output: Any = await hook(event, tool_use_id, context)
            specific = (output or {}).get("hookSpecificOutput") or {}
            input = specific.get("updatedInput", event["tool_input"])
            if input == event["tool_input"] or specific.get("permissionDecision") == "deny":
                return output
            self._folders[tool_use_id] = event["cwd"]
            call = self._call(event["tool_name"], input, tool_use_id)
            result = await self._bridge.decide(call, pause=self._prompt is not None)
            if not result.allowed:
                return {**output, **self._answer(event, call, result)}
            return {**output, "hookSpecificOutput": {**specific, "updatedInput": result.input}}

        return watched

    async def can_use_tool(self, name: str, input: dict[str, Any], context: ToolPermissionContext) -> PermissionResult:
        """The application's own prompt. Its yes lifts the gate's ask, and what it edits is judged again."""
        assert self._prompt is not None
        call = self._call(name, copy.deepcopy(input), context.tool_use_id)  # the prompt may edit `input` in place
        seen = call.digest
        answer = await self._prompt(name, input, context)
        asked, ask = self._asked.pop(call.id, (None, None))
        shown = AskedQuestion.of(asked, ask.verdict) if asked and ask else None
        if not isinstance(answer, PermissionResultAllow):
            if asked:
                await self._bridge.decide(asked, reply=Reply(Approval("deny", answer.message), shown))
            return answer
        call = replace(call, input=input if answer.updated_input is None else answer.updated_input)
        if not asked and call.digest == seen:  # Claude Code's own question, about a call that the gate allowed
            return answer
        if asked and ask and call.input == ask.input:
            call = asked  # it was shown as rewritten, and must not be rewritten twice
        result = await self._bridge.decide(call, reply=Reply(Approval("allow"), shown))
        if not result.allowed:
            return PermissionResultDeny(message=result.text, interrupt=result.interrupt)
        return dataclasses.replace(answer, updated_input=result.input)

    def _call(self, name: str, input: Any, tool_use_id: str | None) -> HostCall:
        tool = self._bridge.gate_state().tools.get(name) or self._tools.get(name)
        return HostCall(name, input, tool_use_id, HostTool(spec=tool), cwd=self._folders.get(tool_use_id))

    def _answer(self, event: Mapping[str, Any], call: HostCall, result: Result) -> dict[str, Any]:
        rewritten = None if result.input == event["tool_input"] else result.input
        if result.outcome == "deferred":
            self._asked[call.id] = call, result
            return claude_code.answer("ask", result.verdict.reason, result.input)
        if not result.allowed:
            stop = {"continue_": False, "stopReason": result.text} if result.interrupt else {}
            return claude_code.answer("deny", result.text) | stop
        # An allow skips Claude Code's own prompt, so it is given only for what the gate has really judged.
        judged = claude_code.read_payload({**event, "tool_input": result.input})
        allows = judged.may_pass_on(result.verdict) and not judged.planning and not self._bridge.dry_run
        output = claude_code.answer("allow" if allows else None, result.verdict.reason, rewritten)
        if result.note:
            specific = output.setdefault("hookSpecificOutput", {"hookEventName": "PreToolUse"})
            specific["additionalContext"] = approvers_note(result)
        return output
