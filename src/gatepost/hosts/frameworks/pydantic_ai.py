"""The gate as a Pydantic AI capability."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Unpack

from gatepost.errors import UsageError, nearest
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
from gatepost.tools.spec import Tool

with extra("pydantic-ai"):
    from pydantic_ai import AgentRunResult, CallToolsNode, RunContext, ToolDefinition, ToolDenied
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.exceptions import ApprovalRequired, SkipToolExecution, ToolFailed
    from pydantic_ai.messages import ToolCallPart, ToolReturn
    from pydantic_ai.models import ModelRequestContext
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool
    from pydantic_core import SchemaValidator, ValidationError, core_schema, to_jsonable_python

__all__ = ["Gatepost", "Interrupted"]

Args = dict[str, Any]
_ANY_OBJECT = SchemaValidator(core_schema.dict_schema())
_OWN = "gatepost"


class Gatepost(AbstractCapability[Any]):
    """Gates every tool call of an agent: `Agent(model, capabilities=[Gatepost(gate)])`."""

    def __init__(
        self,
        gate: Source,
        *,
        tools: Iterable[str | Tool] = (),
        pause: bool = True,
        cwd: PathLike | None = None,
        **options: Unpack[SessionOptions],
    ) -> None:
        """`gate` is a gate, with session options, or an open session or child.

        `tools` names those of the gate's own tools that the model gets; the session runs them. Without `pause`, an
        ask that has no approver is denied. `cwd` is where the agent's other tools work, if you know.
        """
        self._bridge = FrameworkBridge(gate, "pydantic-ai", options, cwd)
        self.session = self._bridge.session
        self._offered = _offered(tools, self._bridge)
        self._pause = pause
        self._paused: Recent[str | None, tuple[HostCall, Shown | None]] = Recent()
        self._mark = os.urandom(8).hex()
        self._interrupt: Result | None = None
        self._notes: dict[str, str] = {}

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        """After the other capabilities' rewrites, even those of one that asks to be innermost too."""
        others = [kind for kind in AbstractCapability.__subclasses__() if kind is not Gatepost]
        return CapabilityOrdering(position="innermost", wrapped_by=others)

    async def for_run(self, ctx: RunContext[Any]) -> Gatepost:
        run = copy.copy(self)
        run._interrupt, run._notes = None, {}
        return run

    def get_toolset(self) -> AbstractToolset[Any] | None:
        return _OwnTools(self) if self._offered else None

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        """A call that was refused in a pause reaches no hook of a tool's, so its event is written here."""
        if isinstance(node, CallToolsNode) and node.tool_call_results:
            for part in node.model_response.tool_calls:
                if isinstance(answer := node.tool_call_results.get(part.tool_call_id), ToolDenied):
                    own = any(tool.name == part.tool_name for tool in self._offered)
                    call = HostCall(part.tool_name, part.args_as_dict(), part.tool_call_id, None if own else HostTool())
                    call, shown = self._paused.pop(call.id, (call, None))
                    await self._bridge.decide(call, reply=Reply(Approval("deny", answer.message), shown))
        return node

    async def after_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Args
    ) -> Args:
        """An external tool does not run here, so it is judged now. Its caller gets the model's own input."""
        if tool_def.kind == "external":
            result = await self._bridge.decide(HostCall(call.tool_name, args, call.tool_call_id, _foreign(tool_def)))
            self._interrupt = self._interrupt or (result if result.interrupt else None)
            if not result.allowed:
                raise ToolFailed(result.text)
            if result.input != call.args_as_dict():
                raise ToolFailed(f"This call is allowed only with this input, so call it again: {result.input!r}")
        return args

    async def before_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Args
    ) -> Args:
        if (tool_def.metadata or {}).get(_OWN) == self._mark:
            return args  # the session judges it as it runs it
        input = _as_input(args, tool_def)
        result = await self._decide(ctx, HostCall(call.tool_name, input, call.tool_call_id, _foreign(tool_def)))
        if result.note:
            self._notes[call.tool_call_id] = note_of(result)
        if result.input == input:
            return args
        assert ctx.tool_manager is not None
        assert ctx.tool_manager.tools is not None
        validator = ctx.tool_manager.tools[call.tool_name].args_validator
        try:
            changed: Args = validator.validate_python(result.input, context=ctx.validation_context)
        except ValidationError as error:
            raise ToolFailed(f"The call did not run, as its rewritten input is invalid: {error}") from error
        # What was not rewritten stays the very object that it was: JSON does not hold every value.
        return changed | {name: args[name] for name in args if name in input and input[name] == result.input.get(name)}

    async def after_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Args, result: Any
    ) -> Any:
        note = self._notes.pop(call.tool_call_id, None)
        if note is None:
            return result
        if isinstance(result, ToolReturn):
            return replace(result, return_value=[result.return_value, note])
        return f"{result}\n\n{note}" if isinstance(result, str) else [result, note]

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        if self._interrupt:  # only now, so that every call of the turn has its result
            raise Interrupted(self._interrupt, request_context.messages)
        return request_context

    async def after_run(self, ctx: RunContext[Any], *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        if self._interrupt:
            raise Interrupted(self._interrupt, result.all_messages())
        return result

    async def _decide(self, ctx: RunContext[Any], call: HostCall) -> Result:
        """The result of an allowed call. Any other leaves by the framework's own exceptions."""
        if self._interrupt:
            raise SkipToolExecution(ToolDenied(NOT_STARTED))
        reply = Reply(Approval("allow"), self._paused.pop(call.id, (call, None))[1]) if ctx.tool_call_approved else None
        result = await self._bridge.decide(call, pause=self._pause, reply=reply)
        if result.interrupt and (self._interrupt is None or result.outcome == "denied"):
            self._interrupt = result
        if result.outcome == "deferred":
            self._paused[call.id] = call, Shown.of(call, result.verdict)
            raise ApprovalRequired(question(result))
        if not result.allowed:
            raise SkipToolExecution(ToolDenied(result.text))
        return result


class _OwnTools(AbstractToolset[Any]):
    """gatepost's own tools. The session runs them, so the sandbox and file confinement apply."""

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
                    metadata={_OWN: self._capability._mark},
                ),
                max_retries=ctx.max_retries,
                args_validator=_ANY_OBJECT,  # the gate validates, so that invalid calls are audited too
            )
            for tool in self._capability._offered
        }

    async def call_tool(self, name: str, tool_args: Args, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> str:
        result = await self._capability._decide(ctx, HostCall(name, tool_args, ctx.tool_call_id))
        if result.error:
            raise ToolFailed(result.text)
        return result.text


def _offered(tools: Iterable[str | Tool], bridge: FrameworkBridge) -> list[Tool]:
    runnable = {name: tool for name, tool in bridge.session.tools.items() if tool.run}
    names = [tools] if isinstance(tools, str) else [tool if isinstance(tool, str) else tool.name for tool in tools]
    for name in names:
        if name not in runnable:
            raise UsageError(f"the session has no tool `{name}` to run", help=nearest(name, runnable))
    return [runnable[name] for name in names]


def _foreign(tool_def: ToolDefinition) -> HostTool:
    hints = tool_def.annotations
    return HostTool(tool_def.parameters_json_schema, bool(hints and hints.destructive))


def _as_input(args: Args, tool_def: ToolDefinition) -> Args:
    """Validated arguments, in the shape of the tool's schema. A lone model parameter is flattened there."""
    input: Args = to_jsonable_python(args, fallback=str, bytes_mode="base64")
    if len(input) == 1:
        ((name, value),) = input.items()
        declared = set(_foreign(tool_def).parameters)
        if isinstance(value, dict) and name not in declared and declared and declared.issuperset(value):
            return value
    return input
