"""A capability that gates the tool calls of a Pydantic AI agent."""

from __future__ import annotations

import copy
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Unpack

from gatepost.errors import UsageError, nearest
from gatepost.hosts.frameworks.bridge import (
    NOT_STARTED,
    AskedQuestion,
    BoundedDict,
    GateOrSession,
    HostCall,
    Interrupted,
    Reply,
    approvers_note,
    question,
    requiring_extra,
)
from gatepost.hosts.frameworks.conversations import AdapterOptions, Conversations, PastCall
from gatepost.hosts.frameworks.host_tools import HostTool
from gatepost.paths.workspace import PathLike
from gatepost.session.approvals import Approval
from gatepost.session.results import Result
from gatepost.tools.spec import Tool

with requiring_extra("pydantic-ai"):
    from pydantic_ai import AgentRunResult, CallToolsNode, RunContext, ToolDefinition, ToolDenied
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.exceptions import ApprovalRequired, SkipToolExecution, ToolFailed
    from pydantic_ai.messages import ModelMessage, ToolCallPart, ToolReturn
    from pydantic_ai.models import ModelRequestContext
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool
    from pydantic_core import SchemaValidator, ValidationError, core_schema, to_jsonable_python

__all__ = ["Gatepost", "Interrupted"]

Args = dict[str, Any]
_ANY_OBJECT = SchemaValidator(core_schema.dict_schema())


class Gatepost(AbstractCapability[Any]):
    """Gates every tool call of an agent: `Agent(model, capabilities=[Gatepost(gate)])`."""

    def __init__(
        self,
        gate: GateOrSession,
        *,
        tools: Iterable[str | Tool] = (),
        pause: bool = True,
        cwd: PathLike | None = None,
        **options: Unpack[AdapterOptions],
    ) -> None:
        """`gate` is a gate, which takes session `options`, or an open session or child session.

        `tools` names the gate's own tools that the model gets, which the session runs. With `pause=False`, an ask that
        has no approver is denied. `cwd` is the folder that the agent's other tools work in, if you know it.
        """
        self._conversations = Conversations(gate, "pydantic-ai", options, cwd)
        self._bridge = self._conversations.first
        self.session = self._bridge.session
        self._session_tools = _runnable_tools(tools, self.session.tools)
        self._pause = pause
        self._paused: BoundedDict[str | None, tuple[HostCall, AskedQuestion | None]] = BoundedDict()
        self._marker = os.urandom(8).hex()  # It marks the tools that this session runs, and no other tool can guess it.
        self._interrupt: Result | None = None
        self._notes: dict[str, str] = {}

    @classmethod
    def get_serialization_name(cls) -> None:
        return None  # A gate cannot be built from an agent's spec file.

    def get_ordering(self) -> CapabilityOrdering:
        """Run after every other capability has rewritten the input, even one that also asks to be innermost."""
        others = [kind for kind in AbstractCapability.__subclasses__() if kind is not Gatepost]
        return CapabilityOrdering(position="innermost", wrapped_by=others)

    async def for_run(self, ctx: RunContext[Any]) -> Gatepost:
        run = copy.copy(self)
        run._interrupt, run._notes = None, {}
        run._bridge = self._conversations.find(ctx.conversation_id or object(), ctx, lambda: _past_calls(ctx.messages))
        run.session = run._bridge.session
        self._conversations.hear(run._bridge, _users_words(ctx))
        return run

    def get_toolset(self) -> AbstractToolset[Any] | None:
        return _SessionToolset(self) if self._session_tools else None

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        """Record the calls that a person refused during a pause. The framework calls no tool hook for them."""
        if isinstance(node, CallToolsNode) and node.tool_call_results:
            for part in node.model_response.tool_calls:
                if isinstance(answer := node.tool_call_results.get(part.tool_call_id), ToolDenied):
                    host_tool = None if part.tool_name in self._session_tools else HostTool()
                    call = HostCall(part.tool_name, part.args_as_dict(), part.tool_call_id, host_tool)
                    call, shown = self._paused.pop(call.id, (call, None))
                    await self._bridge.decide(call, reply=Reply(Approval("deny", answer.message), shown))
                elif isinstance(answer, ToolReturn):  # The application has run an external tool.
                    self._bridge.entry.record(part.tool_name, answer.return_value)
        return node

    async def after_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Args
    ) -> Args:
        """Judge an external tool, which never reaches `before_tool_execute`. Its input cannot be rewritten."""
        if tool_def.kind == "external":
            result = await self._bridge.decide(HostCall(call.tool_name, args, call.tool_call_id, _host_tool(tool_def)))
            self._interrupt = self._interrupt or (result if result.interrupt else None)
            if not result.allowed:
                raise ToolFailed(result.text)
            if result.input != call.args_as_dict():
                raise ToolFailed(f"This call is allowed only with this input, so call it again: {result.input!r}")
        return args

    async def before_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Args
    ) -> Args:
        """Judge a call that the framework is about to run, and return the arguments that it may run with."""
        if (tool_def.metadata or {}).get("gatepost") == self._marker:
            return args  # The session judges this call when it runs it.
        input = _as_input(args, tool_def)
        result = await self._decide(ctx, HostCall(call.tool_name, input, call.tool_call_id, _host_tool(tool_def)))
        if result.note:
            self._notes[call.tool_call_id] = approvers_note(result)
        if result.input == input:
            return args
        # The framework does not validate what a hook returns, so the rewritten input is validated here.
        assert ctx.tool_manager is not None
        assert ctx.tool_manager.tools is not None
        validator = ctx.tool_manager.tools[call.tool_name].args_validator
        try:
            changed: Args = validator.validate_python(result.input, context=ctx.validation_context)
        except ValidationError as error:
            raise ToolFailed(f"The call did not run, as its rewritten input is invalid: {error}") from error
        # An argument that was not rewritten keeps its original object, because JSON cannot hold every value.
        return changed | {name: args[name] for name in args if name in input and input[name] == result.input.get(name)}

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Args, handler: Any
    ) -> Any:
        if (tool_def.metadata or {}).get("gatepost") == self._marker:
            return await handler(args)  # The session records the output of its own tools.
        with self._conversations.running(self._bridge, call.tool_name) as tool:
            output = await handler(args)
            tool.output = [output.return_value, output.content] if isinstance(output, ToolReturn) else output
        return output

    async def after_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Args, result: Any
    ) -> Any:
        """Add the approver's note to the tool's output."""
        if (note := self._notes.pop(call.tool_call_id, None)) is None:
            return result
        if isinstance(result, ToolReturn):
            return replace(result, return_value=[result.return_value, note])
        return f"{result}\n\n{note}" if isinstance(result, str) else [result, note]

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        if self._interrupt:  # The run ends only here, so that every call of the turn has its result.
            raise Interrupted(self._interrupt, request_context.messages)
        return request_context

    async def after_run(self, ctx: RunContext[Any], *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        if self._bridge.known_calls is not None:  # An output tool, or a call with invalid input, never met the gate.
            self._bridge.known_calls |= Counter(call.id for call in _past_calls(result.all_messages()))
        if self._interrupt:
            raise Interrupted(self._interrupt, result.all_messages())
        return result

    async def _decide(self, ctx: RunContext[Any], call: HostCall) -> Result:
        """Return the result of an allowed call. For any other, raise the framework's exception to pause or skip it."""
        if self._interrupt:
            raise SkipToolExecution(ToolDenied(NOT_STARTED))
        reply = Reply(Approval("allow"), self._paused.pop(call.id, (call, None))[1]) if ctx.tool_call_approved else None
        result = await self._bridge.decide(call, pause=self._pause, reply=reply)
        if result.interrupt and (self._interrupt is None or result.outcome == "denied"):
            self._interrupt = result
        if result.outcome == "deferred":
            self._paused[call.id] = call, AskedQuestion.of(call, result.verdict)
            raise ApprovalRequired(question(result))
        if not result.allowed:
            raise SkipToolExecution(ToolDenied(result.text))
        return result


class _SessionToolset(AbstractToolset[Any]):
    """Offers the gate's own tools to the model. The session runs them, so its sandbox and file confinement apply."""

    def __init__(self, capability: Gatepost) -> None:
        self._capability = capability

    @property
    def id(self) -> None:
        return None

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        return {
            tool.name: ToolsetTool(
                toolset=self,
                tool_def=ToolDefinition(
                    name=tool.name,
                    description=tool.description,
                    parameters_json_schema=copy.deepcopy(dict(tool.input_schema or {"type": "object"})),
                    metadata={"gatepost": self._capability._marker},
                ),
                max_retries=ctx.max_retries,
                args_validator=_ANY_OBJECT,  # The gate validates the input, so invalid calls are audited too.
            )
            for tool in self._capability._session_tools.values()
        }

    async def call_tool(self, name: str, tool_args: Args, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> str:
        result = await self._capability._decide(ctx, HostCall(name, tool_args, ctx.tool_call_id))
        if result.error:
            raise ToolFailed(result.text)
        return result.text


def _users_words(ctx: RunContext[Any]) -> Iterator[str]:
    """The run's prompt. Without one, that of a last request which answers no tool, as a chat front end sends it."""
    parts = ctx.messages[-1].parts if ctx.prompt is None and ctx.messages else ()
    is_prompt = all(part.part_kind in ("user-prompt", "system-prompt") for part in parts)
    for prompt in (
        ctx.prompt or (),
        *(part.content for part in parts if is_prompt and part.part_kind == "user-prompt"),
    ):
        yield from [prompt] if isinstance(prompt, str) else (item for item in prompt if isinstance(item, str))


def _past_calls(messages: Iterable[ModelMessage]) -> Iterator[PastCall]:
    calls: dict[str, ToolCallPart] = {}
    for part in (part for message in messages for part in message.parts):
        if isinstance(part, ToolCallPart):
            calls[part.tool_call_id] = part
        elif part.part_kind in ("tool-return", "retry-prompt") and (call := calls.pop(part.tool_call_id, None)):
            ran = getattr(part, "outcome", None) != "denied"
            yield PastCall(call.tool_call_id, call.tool_name, call.args_as_dict(), ran)


def _runnable_tools(tools: Iterable[str | Tool], known: Mapping[str, Tool]) -> dict[str, Tool]:
    runnable = {name: tool for name, tool in known.items() if tool.run}
    names = [tools] if isinstance(tools, str) else [tool if isinstance(tool, str) else tool.name for tool in tools]
    for name in names:
        if name not in runnable:
            raise UsageError(f"the session has no tool `{name}` to run", help=nearest(name, runnable))
    return {name: runnable[name] for name in names}


def _host_tool(tool_def: ToolDefinition) -> HostTool:
    hints = tool_def.annotations
    return HostTool(tool_def.parameters_json_schema, bool(hints and hints.destructive))


def _as_input(args: Args, tool_def: ToolDefinition) -> Args:
    """Turn validated arguments into JSON that fits the tool's schema, which inlines a lone Pydantic model's fields."""
    input: Args = to_jsonable_python(args, fallback=str, bytes_mode="base64")
    if len(input) == 1:
        ((name, value),) = input.items()
        declared = set(_host_tool(tool_def).parameters)
        if isinstance(value, dict) and declared and name not in declared and declared.issuperset(value):
            return value
    return input
