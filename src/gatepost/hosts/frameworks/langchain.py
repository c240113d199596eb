"""The gate as LangChain middleware."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal, Unpack

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gatepost.hosts.frameworks.bridge import (
    NOT_STARTED,
    FrameworkBridge,
    HostCall,
    Interrupted,
    Recent,
    Reply,
    Shown,
    Source,
    extra,
    note_of,
    question,
)
from gatepost.hosts.frameworks.host_tools import HostTool
from gatepost.paths.workspace import PathLike
from gatepost.session.approvals import Approval
from gatepost.session.options import SessionOptions
from gatepost.session.results import Result

with extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ToolCallRequest
    from langchain_core.messages import AIMessage, ToolMessage
    from langchain_core.tools import BaseTool
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from langgraph.func import task
    from langgraph.types import Command, interrupt

__all__ = ["Gatepost", "Interrupted"]

Output = ToolMessage | Command[Any]
Pause = dict[str, Any]


class Gatepost(AgentMiddleware[Any, Any]):
    """Gates every tool call of an agent: `create_agent(model, tools, middleware=[…, Gatepost(gate)])`.

    List it last, so that it judges what other middleware has rewritten.
    """

    def __init__(self, gate: Source, *, cwd: PathLike | None = None, **options: Unpack[SessionOptions]) -> None:
        """`gate` is a gate, with session options, or an open session. `cwd` is where the tools work, if you know."""
        self._bridge = FrameworkBridge(gate, "langchain", options, cwd)
        self.session = self._bridge.session
        self._interrupts: Recent[str | None, Result] = Recent()

    # On resume LangGraph runs a wrapper again from its top, and only `interrupt` hands over the answer. Were the call
    # judged anew first, a policy that now allows it would skip that, and a rejection with it. So each judgement is a
    # task, whose result the checkpoint keeps.

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Output]) -> Output:
        if _turn_of(request.state) in self._interrupts:
            return _failure(request, NOT_STARTED)
        call = _Call(request)

        def gatepost() -> Pause | None:
            return call.note(self._bridge.decide_blocking(call.given, pause=True, reply=call.reply))

        while call.can_pause and (pause := task(gatepost)().result()):
            call.wait(pause)
        result = call.result or self._bridge.decide_blocking(call.given, reply=call.reply)
        if not result.allowed:
            return self._refusal(request, result)
        return _with_note(handler(call.to_run(result)), result)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Output]]
    ) -> Output:
        if _turn_of(request.state) in self._interrupts:
            return _failure(request, NOT_STARTED)
        call = _Call(request)

        async def gatepost() -> Pause | None:
            return call.note(await self._bridge.decide(call.given, pause=True, reply=call.reply))

        while call.can_pause and (pause := await task(gatepost)()):
            call.wait(pause)
        result = call.result or await self._bridge.decide(call.given, reply=call.reply)
        if not result.allowed:
            return self._refusal(request, result)
        return _with_note(await handler(call.to_run(result)), result)

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]) -> Any:
        self._stop_if_interrupted(request)
        return handler(request)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[Any]]
    ) -> Any:
        self._stop_if_interrupted(request)
        return await handler(request)

    def _refusal(self, request: ToolCallRequest, result: Result) -> ToolMessage:
        turn = _turn_of(request.state)
        if result.interrupt and (result.outcome == "denied" or turn not in self._interrupts):
            self._interrupts[turn] = result
        return _failure(request, result.text)

    def _stop_if_interrupted(self, request: ModelRequest[Any]) -> None:
        """Only now, so that every call of the turn has its result and the thread can go on later."""
        if result := self._interrupts.pop(_turn_of(request.state), None):
            raise Interrupted(result, request.state["messages"])


def _turn_of(state: Any) -> str | None:
    """The id of the model's last message, which the calls of one turn share."""
    return next((message.id for message in reversed(state["messages"]) if isinstance(message, AIMessage)), None)


def _failure(request: ToolCallRequest, text: str) -> ToolMessage:
    return ToolMessage(text, tool_call_id=request.tool_call["id"], name=request.tool_call["name"], status="error")


class _Call:
    """One tool call, through however many pauses."""

    def __init__(self, request: ToolCallRequest) -> None:
        self._request = request
        given, tool = request.tool_call, request.tool
        schema = convert_to_openai_tool(tool).get("function", {}).get("parameters") if tool else None
        name = tool.name if tool else given["name"]  # other middleware may have put another tool in its place
        self.given = HostCall(name, given["args"], given["id"], HostTool(schema, _destructive(tool)))
        self.can_pause = request.runtime.config.get("configurable", {}).get("thread_id") is not None
        self.reply: Reply | None = None
        self.result: Result | None = None

    def note(self, result: Result) -> Pause | None:
        if result.outcome != "deferred":
            self.result = result
            return None
        return {
            "v": 1,
            "question": question(result),
            "shown": msgspec.to_builtins(Shown.of(self.given, result.verdict)),
        }

    def wait(self, pause: Pause) -> None:
        approval, shown = _approval(interrupt(pause["question"])), msgspec.convert(pause["shown"], Shown)
        if approval.decision == "allow" and approval.updated_input is not None:
            self.given = replace(self.given, input=approval.updated_input)
            approval = replace(approval, updated_input=None)
        elif approval.decision == "allow" and shown.given != self.given.digest:  # the thread's state was changed
            self.reply = None
            return
        self.reply = Reply(approval, shown)

    def to_run(self, result: Result) -> ToolCallRequest:
        if result.input == self._request.tool_call["args"]:
            return self._request
        return self._request.override(tool_call={**self._request.tool_call, "args": result.input})


class _Answer(Struct, frozen=True, forbid_unknown_fields=True):
    """Unknown fields are refused, since a misspelt `updated_input` must not approve the input as it was."""

    decision: Literal["allow", "deny"]
    note: str = ""
    updated_input: dict[str, Any] | None = None


def _approval(given: object) -> Approval:
    """Whatever is not understood is a no."""
    try:
        answer = msgspec.convert({"decision": given} if isinstance(given, str) else given, _Answer)
    except msgspec.ValidationError as error:
        return Approval("deny", f"the answer was not `allow`, `deny` or an object with a `decision`: {error}")
    return Approval(answer.decision, answer.note, answer.updated_input)


def _destructive(tool: BaseTool | None) -> bool:
    hints: Any = tool.metadata if tool else None
    for key in ("mcp", "tool", "annotations", "destructive_hint"):
        hints = hints.get(key) if isinstance(hints, Mapping) else None
    return hints is True


def _with_note(output: Output, result: Result) -> Output:
    if not (result.note and isinstance(output, ToolMessage)):
        return output
    content, note = output.content, note_of(result)
    added = f"{content}\n\n{note}" if isinstance(content, str) else [*content, {"type": "text", "text": note}]
    return output.model_copy(update={"content": added})
