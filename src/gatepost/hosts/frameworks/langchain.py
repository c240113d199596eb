"""Middleware that gates the tool calls of a LangChain agent."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any, Literal, Unpack

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gatepost.hosts.frameworks.bridge import (
    NOT_STARTED,
    AskedQuestion,
    BoundedDict,
    FrameworkBridge,
    GateOrSession,
    HostCall,
    Interrupted,
    Reply,
    approvers_note,
    is_refusal,
    question,
    requiring_extra,
)
from gatepost.hosts.frameworks.conversations import AdapterOptions, Conversations, PastCall
from gatepost.hosts.frameworks.host_tools import HostTool
from gatepost.paths.workspace import PathLike
from gatepost.session.approvals import Approval
from gatepost.session.results import Result

with requiring_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ToolCallRequest
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
    from langchain_core.tools import BaseTool
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from langgraph.config import get_config
    from langgraph.func import task
    from langgraph.types import Command, interrupt

__all__ = ["Gatepost", "Interrupted"]

Output = ToolMessage | Command[Any]
Pause = dict[str, Any]


class Gatepost(AgentMiddleware[Any, Any]):
    """Gates every tool call of an agent: `create_agent(model, tools, middleware=[…, Gatepost(gate)])`.

    List it last, so that it judges what other middleware has rewritten. `gate` is a gate, which takes session
    `options`, or an open session. `cwd` is the folder that the tools work in, if you know it.
    """

    def __init__(self, gate: GateOrSession, *, cwd: PathLike | None = None, **options: Unpack[AdapterOptions]) -> None:
        self._conversations = Conversations(gate, "langchain", options, cwd)
        self.session = self._conversations.first.session
        self._by_turn: BoundedDict[str | None, object] = BoundedDict()
        """For runs with no thread, the conversation that each of the model's latest messages belongs to."""
        self._interrupts: BoundedDict[str | None, Result] = BoundedDict()

    # When a run resumes, LangGraph runs the wrapper again from the top, and only `interrupt` returns the answer. If the
    # call were judged again first, a policy that now allows it would skip `interrupt` and lose a rejection. So each
    # judgement is a task, whose result the checkpoint keeps. Streams show the task under its function's name.

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Output]) -> Output:
        if _turn_id(request.state) in self._interrupts:
            return _error_message(request, NOT_STARTED)
        call, bridge = _PausableCall(request), self._bridge_for_call(request)

        def gatepost() -> Pause | None:
            return call.record(bridge.decide_blocking(call.host_call, pause=True, reply=call.reply))

        while call.can_pause and (pause := task(gatepost)().result()):
            call.wait_for_answer(pause)
        result = call.result or bridge.decide_blocking(call.host_call, reply=call.reply)
        if not result.allowed:
            return self._refusal(request, result)
        with self._conversations.running(bridge, call.host_call.name) as tool:
            tool.output = _content(output := handler(_with_input(request, result.input)))
        return _with_note(output, result)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Output]]
    ) -> Output:
        if _turn_id(request.state) in self._interrupts:
            return _error_message(request, NOT_STARTED)
        call, bridge = _PausableCall(request), self._bridge_for_call(request)

        async def gatepost() -> Pause | None:
            return call.record(await bridge.decide(call.host_call, pause=True, reply=call.reply))

        while call.can_pause and (pause := await task(gatepost)()):
            call.wait_for_answer(pause)
        result = call.result or await bridge.decide(call.host_call, reply=call.reply)
        if not result.allowed:
            return self._refusal(request, result)
        with self._conversations.running(bridge, call.host_call.name) as tool:
            tool.output = _content(output := await handler(_with_input(request, result.input)))
        return _with_note(output, result)

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]) -> Any:
        conversation = self._begin_turn(request)
        return self._end_turn(request, conversation, handler(request))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[Any]]
    ) -> Any:
        conversation = self._begin_turn(request)
        return self._end_turn(request, conversation, await handler(request))

    def _begin_turn(self, request: ModelRequest[Any]) -> object:
        self._stop_if_interrupted(request)
        conversation = self._conversation(request.state)
        self._conversations.hear(self._bridge(conversation, request), _users_words(request.state["messages"]))
        return conversation

    def _end_turn(self, request: ModelRequest[Any], conversation: object, response: Any) -> Any:
        """Only one run can go on from a message. Any other that starts from it, as from an example, is a new one."""
        self._by_turn.pop(_turn_id(request.state), None)
        if turn := _turn_id({"messages": response.result}):
            self._by_turn[turn] = conversation
        return response

    def _conversation(self, state: Any) -> object:
        thread = get_config().get("configurable", {}).get("thread_id")
        return self._by_turn.get(_turn_id(state)) or object() if thread is None else str(thread)

    def _bridge(self, conversation: object, request: ModelRequest[Any] | ToolCallRequest) -> FrameworkBridge:
        return self._conversations.find(conversation, request.runtime, lambda: _past_calls(request.state["messages"]))

    def _bridge_for_call(self, request: ToolCallRequest) -> FrameworkBridge:
        conversation = self._conversation(request.state)
        if turn := _turn_id(request.state):  # Other middleware may have written the message, in place of the model.
            conversation = (
                self._by_turn.setdefault(turn, conversation) if type(conversation) is object else conversation
            )
        return self._bridge(conversation, request)

    def _refusal(self, request: ToolCallRequest, result: Result) -> ToolMessage:
        """Tell the model why its call did not run. If that also ends the run, remember the denial that caused it."""
        turn = _turn_id(request.state)
        if result.interrupt and (result.outcome == "denied" or turn not in self._interrupts):
            self._interrupts[turn] = result
        return _error_message(request, result.text)

    def _stop_if_interrupted(self, request: ModelRequest[Any]) -> None:
        """End the run before the next model request, when every call has a result and the thread can go on later."""
        if result := self._interrupts.pop(_turn_id(request.state), None):
            raise Interrupted(result, request.state["messages"])


def _turn_id(state: Any) -> str | None:
    """Identify the current turn by the model's last message, which all the calls of the turn share."""
    return next((message.id for message in reversed(state["messages"]) if isinstance(message, AIMessage)), None)


def _users_words(messages: Sequence[Any]) -> Iterator[str]:
    """The user's messages since the model's last answer. Middleware and tools write such messages too."""
    new = list(takewhile(lambda message: isinstance(message, HumanMessage), reversed(messages)))
    before = messages[-len(new) - 1] if len(messages) > len(new) else None
    if not (isinstance(before, ToolMessage) or getattr(before, "tool_calls", None)):
        yield from (message.text for message in new if not message.additional_kwargs.get("lc_source"))


def _past_calls(messages: Sequence[Any]) -> Iterator[PastCall]:
    calls: dict[str | None, Any] = {}
    for message in messages:
        calls |= {call["id"]: call for call in getattr(message, "tool_calls", ())}
        call = calls.pop(message.tool_call_id, None) if isinstance(message, ToolMessage) else None
        if call:
            refused = message.status == "error" and is_refusal(message.content)
            yield PastCall(call["id"], call["name"], call["args"], not refused)


def _content(output: Output) -> Any:
    """What a tool said, unless it failed."""
    update = getattr(output, "update", None)
    messages = update.get("messages", ()) if isinstance(update, dict) else [output]
    listed = messages if isinstance(messages, list | tuple) else [messages]
    return [message.text for message in listed if isinstance(message, ToolMessage) and message.status != "error"]


def _error_message(request: ToolCallRequest, text: str) -> ToolMessage:
    return ToolMessage(text, tool_call_id=request.tool_call["id"], name=request.tool_call["name"], status="error")


class _PausableCall:
    """One tool call, with the latest answer that a person gave to it and, once it is decided, its result."""

    def __init__(self, request: ToolCallRequest) -> None:
        given, tool = request.tool_call, request.tool
        schema = convert_to_openai_tool(tool).get("function", {}).get("parameters") if tool else None
        name = tool.name if tool else given["name"]  # Other middleware may have put another tool in its place.
        self.host_call = HostCall(name, given["args"], given["id"], HostTool(schema, _is_destructive(tool)))
        self.can_pause = request.runtime.config.get("configurable", {}).get("thread_id") is not None
        self.reply: Reply | None = None
        self.result: Result | None = None

    def record(self, result: Result) -> Pause | None:
        """Keep a final result. For a call that must wait for a person, return what the checkpoint should store."""
        if result.outcome != "deferred":
            self.result = result
            return None
        shown = AskedQuestion.of(self.host_call, result.verdict)
        return {"v": 1, "question": question(result), "shown": msgspec.to_builtins(shown)}

    def wait_for_answer(self, pause: Pause) -> None:
        """Pause the graph. When it resumes, take the person's answer, and their edit of the input if they made one."""
        approval, shown = _parse_answer(interrupt(pause["question"])), msgspec.convert(pause["shown"], AskedQuestion)
        self.reply = Reply(replace(approval, updated_input=None), shown)
        if approval.decision == "allow" and approval.updated_input is not None:
            self.host_call = replace(self.host_call, input=approval.updated_input)
        elif approval.decision == "allow" and shown.call_digest != self.host_call.digest:
            self.reply = None  # The call was changed in the thread's state, so the approval was for another one.


def _with_input(request: ToolCallRequest, input: dict[str, Any]) -> ToolCallRequest:
    unchanged = input == request.tool_call["args"]
    return request if unchanged else request.override(tool_call={**request.tool_call, "args": input})


class _Answer(Struct, frozen=True, forbid_unknown_fields=True):
    """A person's answer. Unknown fields are refused, so a misspelt `updated_input` cannot approve the old input."""

    decision: Literal["allow", "deny"]
    note: str = ""
    updated_input: dict[str, Any] | None = None


def _parse_answer(given: object) -> Approval:
    """Read the value that a run was resumed with. Anything that is not understood is a refusal."""
    try:
        answer = msgspec.convert({"decision": given} if isinstance(given, str) else given, _Answer)
    except msgspec.ValidationError as error:
        return Approval("deny", f"the answer was not `allow`, `deny` or an object with a `decision`: {error}")
    return Approval(answer.decision, answer.note, answer.updated_input)


def _is_destructive(tool: BaseTool | None) -> bool:
    """Say whether the tool comes from an MCP server that marks it as destructive."""
    hints: Any = tool.metadata if tool else None
    for key in ("mcp", "tool", "annotations", "destructive_hint"):
        hints = hints.get(key) if isinstance(hints, Mapping) else None
    return hints is True


def _with_note(output: Output, result: Result) -> Output:
    if not (result.note and isinstance(output, ToolMessage)):
        return output
    content, note = output.content, approvers_note(result)
    added = f"{content}\n\n{note}" if isinstance(content, str) else [*content, {"type": "text", "text": note}]
    return output.model_copy(update={"content": added})
