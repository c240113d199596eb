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
from gatepost.hosts.frameworks.conversations import AdapterOptions, Conversations
from gatepost.hosts.frameworks.host_tools import HostTool
from gatepost.hosts.hooks.history_events import needed_events, users_words
from gatepost.session.approvals import Approval
from gatepost.session.results import Result

with requiring_extra("claude-agent-sdk"):
    from claude_agent_sdk import (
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


def protect(agent: ClaudeAgentOptions, gate: GateOrSession, **options: Unpack[AdapterOptions]) -> ClaudeAgentOptions:
    """A copy of the options, under which every tool call is gated: `query(prompt=…, options=protect(options, gate))`.

    `gate` is a gate, with session options, or an open session.
    """
    hooks = _Hooks(Conversations(gate, "claude-agent-sdk", options), agent)
    own = HookMatcher(hooks=[hooks.before_tool], timeout=_HOOK_TIMEOUT, on_failure="block")
    others = [
        dataclasses.replace(matcher, hooks=[hooks.watching(hook) for hook in matcher.hooks])
        for matcher in (agent.hooks or {}).get("PreToolUse", ())
    ]
    every: dict[Any, list[HookMatcher]] = {**(agent.hooks or {}), "PreToolUse": [own, *others]}
    for event in hooks.history_events():
        every[event] = [HookMatcher(hooks=[hooks.record]), *every.get(event, ())]
    return dataclasses.replace(
        agent,
        hooks=every,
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

    def __init__(self, conversations: Conversations, agent: ClaudeAgentOptions) -> None:
        self._conversations, self._first, self._prompt = conversations, conversations.first, agent.can_use_tool
        self._resumes = bool(agent.resume or agent.continue_conversation)
        self._tools = {tool.name: tool for tool in claude_code.HOST.tools_in(_shells(agent))}
        self._places: BoundedDict[str | None, tuple[FrameworkBridge, str]] = BoundedDict()
        """The session and the folder of each call, which the application's prompt is not told."""
        self._asked: BoundedDict[str | None, tuple[HostCall, Result]] = BoundedDict()

    async def before_tool(self, event: Any, tool_use_id: str | None, context: object) -> Any:
        bridge = self._note_place(event, tool_use_id)
        call = self._call(event["tool_name"], event["tool_input"], tool_use_id)
        result = await bridge.decide(call, pause=self._prompt is not None)
        return self._answer(event, call, result)

    def history_events(self) -> list[str]:
        return needed_events(claude_code.HOST, self._first.entry.state().whole_policy)

    async def record(self, event: Any, tool_use_id: str | None, context: object) -> Any:
        entry = self._bridge(event).entry
        if event["hook_event_name"] == "PostToolUse":
            entry.record(event["tool_name"], event.get("tool_response"))
        else:
            self._conversations.hear(self._bridge(event), [users_words(claude_code.HOST, event, entry)])
        return {}

    def watching(self, hook: HookCallback) -> HookCallback:
        """Wrap another hook so that input which it rewrites is judged. Hooks run side by side, so ours misses it."""

        async def watched(event: Any, tool_use_id: str | None, context: Any) -> Any:
            output: Any = await hook(event, tool_use_id, context)
            specific = (output or {}).get("hookSpecificOutput") or {}
            input = specific.get("updatedInput", event["tool_input"])
            if input == event["tool_input"] or specific.get("permissionDecision") == "deny":
                return output
            bridge = self._note_place(event, tool_use_id)
            call = self._call(event["tool_name"], input, tool_use_id)
            result = await bridge.decide(call, pause=self._prompt is not None)
            if not result.allowed:
                return {**output, **self._answer(event, call, result)}
            return {**output, "hookSpecificOutput": {**specific, "updatedInput": result.input}}

        return watched

    async def can_use_tool(self, name: str, input: dict[str, Any], context: ToolPermissionContext) -> PermissionResult:
        """The application's own prompt. Its yes lifts the gate's ask, and what it edits is judged again."""
        assert self._prompt is not None
        call = self._call(name, copy.deepcopy(input), context.tool_use_id)  # the prompt may edit `input` in place
        seen, (bridge, _) = (
            call.digest,
            self._places.get(call.id) or (self._conversations.find(object(), context, list), ""),
        )
        answer = await self._prompt(name, input, context)
        asked, ask = self._asked.pop(call.id, (None, None))
        shown = AskedQuestion.of(asked, ask.verdict) if asked and ask else None
        if not isinstance(answer, PermissionResultAllow):
            if asked:
                await bridge.decide(asked, reply=Reply(Approval("deny", answer.message), shown))
            return answer
        call = replace(call, input=input if answer.updated_input is None else answer.updated_input)
        if not asked and call.digest == seen:  # Claude Code's own question, about a call that the gate allowed
            return answer
        if asked and ask and call.input == ask.input:
            call = asked  # it was shown as rewritten, and must not be rewritten twice
        result = await bridge.decide(call, reply=Reply(Approval("allow"), shown))
        if not result.allowed:
            return PermissionResultDeny(message=result.text, interrupt=result.interrupt)
        return dataclasses.replace(answer, updated_input=result.input)

    def _bridge(self, event: Any) -> FrameworkBridge:
        return self._conversations.find(event.get("session_id"), event, lambda: None if self._resumes else ())

    def _note_place(self, event: Any, tool_use_id: str | None) -> FrameworkBridge:
        bridge = self._bridge(event)
        self._places[tool_use_id] = bridge, event["cwd"]
        return bridge

    def _call(self, name: str, input: Any, tool_use_id: str | None) -> HostCall:
        tool = self._first.gate_state().tools.get(name) or self._tools.get(name)
        return HostCall(
            name, input, tool_use_id, HostTool(spec=tool), cwd=self._places.get(tool_use_id, (None, None))[1]
        )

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
        allows = judged.may_pass_on(result.verdict) and not judged.planning and not self._first.dry_run
        output = claude_code.answer("allow" if allows else None, result.verdict.reason, rewritten)
        if result.note:
            specific = output.setdefault("hookSpecificOutput", {"hookEventName": "PreToolUse"})
            specific["additionalContext"] = approvers_note(result)
        return output
