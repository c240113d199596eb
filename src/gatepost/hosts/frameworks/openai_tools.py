"""Gated copies of each kind of tool that the OpenAI Agents SDK runs on this machine."""

from __future__ import annotations

import copy
import dataclasses
import json
import shlex
import weakref
from collections.abc import Awaitable, Callable
from inspect import isawaitable
from typing import Any

from agents import (
    AgentsException,
    ApplyPatchOperation,
    ApplyPatchResult,
    ApplyPatchTool,
    ComputerTool,
    CustomTool,
    FunctionTool,
    Handoff,
    LocalShellCommandRequest,
    LocalShellTool,
    RunContextWrapper,
    ShellCommandRequest,
    ShellTool,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
)
from agents import Tool as AgentTool
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval
from msgspec.structs import replace

from gatepost.errors import UsageError
from gatepost.hosts.frameworks.bridge import (
    FrameworkBridge,
    HostCall,
    Interrupted,
    Recent,
    Reply,
    Shown,
    note_of,
)
from gatepost.hosts.frameworks.host_tools import HostTool
from gatepost.session.approvals import Approval
from gatepost.session.results import Result
from gatepost.tools.spec import Tool
from gatepost.verdicts import Verdict

Context = RunContextWrapper[Any]
_ALWAYS = "`always_approve` does not answer for the gate: approve one call at a time, or add an allow rule"
_NO_PAUSE = "A handoff cannot pause the run: it needs an allow rule, or `on_approval`."


class RefusedHandoff(AgentsException):
    """Its message is for the model."""


class Checkpoint:
    """The SDK asks whether a call needs approval, and later runs it. This carries one judgement between the two."""

    def __init__(self, bridge: FrameworkBridge) -> None:
        self._bridge = bridge
        self._judged: Recent[tuple[int, str | None, str], Result] = Recent()
        self._paused: Recent[tuple[str | None, str], tuple[HostCall, Shown]] = Recent()
        self._interrupts: dict[int, Result] = {}
        self.twins: Recent[int, tuple[AgentTool, dict[str, Any], AgentTool]] = Recent()

    async def needs_approval(self, context: Context, call: HostCall, by_tool: bool) -> bool:
        """`by_tool` is the tool's own wish to ask. Then only a denial is final now."""

        def pauses(verdict: Verdict) -> bool:
            if verdict.decision == "allow" or self._bridge.has_approver:
                return by_tool
            return bool(verdict.input == call.input)  # the SDK can show nothing but the model's own arguments

        self.stop_if_interrupted(context)
        result = await self._bridge.decide(call, pause=pauses)
        if result.outcome == "denied" and self._is_unanswered(result) and result.input != call.input:
            advice = (
                f"To have it put to a person, call it again with this input: {json.dumps(result.input, default=str)}"
            )
            result = replace(result, output=f"{result.output}\n{advice}")
        self.keep(context, call, self._noted(context, result))
        if result.outcome == "deferred":
            self._paused[call.id, call.digest] = call, Shown.of(call, result.verdict)
        return result.outcome == "deferred"

    async def judgement(self, context: Context, call: HostCall) -> Result:
        """What `needs_approval` found a moment ago; or, once a person has approved, what holds now."""

        def approved(call_id: str) -> bool:
            return context.is_tool_approved(call.name, call_id) is True

        self.stop_if_interrupted(context)
        earlier = self.take(context, call)
        if not approved(call.id or ""):
            return earlier or self._noted(context, await self._bridge.decide(call))
        _, shown = self._paused.pop((call.id, call.digest), (call, None))
        if shown or not approved(f"not {call.id}"):
            return self._noted(context, await self._bridge.decide(call, reply=Reply(Approval("allow"), shown)))
        result = self._noted(context, await self._bridge.decide(call))  # nobody has seen this input
        return replace(result, output=f"{result.output}\n{_ALWAYS}") if self._is_unanswered(result) else result

    async def audit_rejections(self, context: Context) -> None:
        """A rejected call reaches no hook, but the context of its run holds the answer."""
        for key, (call, shown) in list(self._paused.items()):
            own = call.id in context._tool_invocations  # `always_reject` answers for any id
            if own and context.is_tool_approved(call.name, call.id or "") is False and key in self._paused:
                del self._paused[key]
                note = context.get_rejection_message(call.name, call.id or "") or ""
                await self._bridge.decide(call, reply=Reply(Approval("deny", note), shown))

    async def handoff(self, context: Context, handoff: Handoff[Any, Any], arguments: str) -> str:
        """The arguments to hand off with. The SDK cannot pause here."""
        name = handoff.tool_name
        # Read-only unless the gate was told otherwise, since all that the target does is judged call by call.
        spec = self._bridge.gate.tools.get(name) or Tool(name=name, kind="readonly", confined=False)
        call = HostCall(name, _parsed(arguments), None, HostTool(handoff.input_json_schema, spec=spec))
        self.stop_if_interrupted(context)
        result = self._noted(context, await self._bridge.decide(call))
        if not result.allowed:
            raise RefusedHandoff(f"{result.text}\n{_NO_PAUSE}" if self._is_unanswered(result) else result.text)
        return arguments if result.input == call.input else json.dumps(result.input)

    def keep(self, context: Context, call: HostCall, result: Result) -> None:
        self._judged[_run(context), call.id, call.digest] = result

    def take(self, context: Context, call: HostCall) -> Result | None:
        return self._judged.pop((_run(context), call.id, call.digest), None)

    def stop_if_interrupted(self, context: Context) -> None:
        if result := self._interrupts.get(_run(context)):
            raise _Interrupted(result)

    def _is_unanswered(self, result: Result) -> bool:
        return result.verdict.decision == "ask" and not result.allowed and not self._bridge.has_approver

    def _noted(self, context: Context, result: Result) -> Result:
        if result.interrupt and (result.outcome == "denied" or _run(context) not in self._interrupts):
            self._interrupts[_run(context)] = result
            weakref.finalize(context.usage, self._interrupts.pop, _run(context), None)
        return result


class _Interrupted(Interrupted, AgentsException):
    """The SDK lets only its own exceptions out as they are."""


def _run(context: Context) -> int:
    """Stands for a run. Its usage is the one thing that all its contexts share, those of inner agents too."""
    return id(context.usage)


def gated(tool: AgentTool, checkpoint: Checkpoint) -> AgentTool:
    if not isinstance(tool, ShellTool | ApplyPatchTool):
        return _twin(tool, checkpoint)
    # The SDK resumes a paused call of these only on the very same object.
    known = checkpoint.twins.get(id(tool))
    if known is None or known[1] != vars(tool):
        known = checkpoint.twins[id(tool)] = tool, dict(vars(tool)), _twin(tool, checkpoint)
    return known[2]


def _twin(tool: AgentTool, checkpoint: Checkpoint) -> AgentTool:
    for kind, gate in _KINDS.items():
        if isinstance(tool, kind):
            twin = copy.copy(tool)
            gate(twin, tool, checkpoint)
            return twin
    return tool  # the provider runs it


def _function(twin: FunctionTool, tool: FunctionTool, checkpoint: Checkpoint) -> None:
    schema, invoke = tool.params_json_schema, twin.on_invoke_tool
    foreign = HostTool(schema, getattr(tool.mcp_annotations, "destructive_hint", None) is True)

    def call_of(input: Any, call_id: str) -> HostCall:
        return HostCall(tool.qualified_name, input, call_id, foreign)

    async def needs_approval(context: Context, input: dict[str, Any], call_id: str) -> bool:
        own = await evaluate_function_tool_approval(tool, context, json.dumps(input), call_id)
        return await checkpoint.needs_approval(context, call_of(input, call_id), own.outcome != "invoke")

    async def guardrail(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
        """A refusal from here reaches the model even if the tool has an output schema."""
        context = data.context
        call = call_of(_parsed(context.tool_arguments), context.tool_call_id)
        result = await checkpoint.judgement(context, call)
        # Guardrails may be set to run before the prompt too. The tool itself still refuses a deferred call.
        if not result.allowed and result.outcome != "deferred":
            return ToolGuardrailFunctionOutput.reject_content(result.text)
        checkpoint.keep(context, call, result)
        return ToolGuardrailFunctionOutput.allow()

    async def run(context: ToolContext[Any], arguments: str) -> Any:
        call = call_of(_parsed(arguments), context.tool_call_id)
        result = checkpoint.take(context, call) or await checkpoint.judgement(context, call)
        if not result.allowed:
            return result.text
        output = await invoke(context, arguments if result.input == call.input else json.dumps(result.input))
        return output if tool.output_json_schema else _with_note(output, result)

    twin.needs_approval, twin.on_invoke_tool = needs_approval, run
    twin.tool_input_guardrails = [*(tool.tool_input_guardrails or ()), ToolInputGuardrail(guardrail, "gatepost")]


def _custom(twin: CustomTool, tool: CustomTool, checkpoint: Checkpoint) -> None:
    def call_of(text: str, call_id: str) -> HostCall:
        return HostCall(tool.name, {"input": text}, call_id, HostTool())

    async def run(context: ToolContext[Any], text: str) -> Any:
        result = await checkpoint.judgement(context, call_of(text, context.tool_call_id))
        if not result.allowed:
            return result.text
        return _with_note(await _settled(tool.on_invoke_tool(context, result.input["input"])), result)

    asks = _asking(checkpoint, tool.runtime_needs_approval(), call_of)
    twin.on_invoke_tool = run
    twin.__dict__["runtime_needs_approval"] = lambda: asks  # a subclass may not go by `needs_approval`


def _shell(twin: ShellTool, tool: ShellTool, checkpoint: Checkpoint) -> None:
    if (execute := tool.executor) is None:
        return  # it runs in the provider's container
    spec = Tool(name=tool.name, kind="execute", command=("command", "each.command"), confined=False)

    def call_of(action: Any, call_id: str) -> HostCall:
        # An executor may give the commands one shell or one each, and either reading can hide what the other does.
        each = {"each": [{"command": line} for line in action.commands]} if len(action.commands) > 1 else {}
        return HostCall(tool.name, {"command": "\n".join(action.commands), **each}, call_id, HostTool(spec=spec))

    async def run(request: ShellCommandRequest) -> Any:
        call = call_of(request.data.action, request.data.call_id)
        result = await checkpoint.judgement(request.ctx_wrapper, call)
        if not result.allowed:
            return result.text
        if result.input != call.input:
            action = dataclasses.replace(request.data.action, commands=[result.input["command"]])
            request = dataclasses.replace(request, data=dataclasses.replace(request.data, action=action, raw=None))
        return _with_note(await _settled(execute(request)), result)

    twin.needs_approval, twin.executor = _asking(checkpoint, tool.needs_approval, call_of), run


def _local_shell(twin: LocalShellTool, tool: LocalShellTool, checkpoint: Checkpoint) -> None:
    spec = Tool(name=tool.name, kind="execute", command="command", cwd="cwd", confined=False)

    async def run(request: LocalShellCommandRequest) -> Any:
        action = request.data.action
        settings = [f"{name}={value}" for name, value in (action.env or {}).items()]
        words = [*(["sudo", "-u", action.user] if action.user else []), *(["env", *settings] if settings else [])]
        input = {"command": shlex.join([*words, *action.command]), "cwd": action.working_directory}
        call = HostCall(tool.name, input, request.data.call_id, HostTool(spec=spec))
        result = await checkpoint.judgement(request.ctx_wrapper, call)
        if not result.allowed:
            return result.text
        changes = {"working_directory": result.input.get("cwd")}
        if result.input["command"] != input["command"]:
            changes |= {"command": ["bash", "-c", result.input["command"]], "env": {}, "user": None}
        data = request.data.model_copy(update={"action": action.model_copy(update=changes)})
        return _with_note(await _settled(tool.executor(dataclasses.replace(request, data=data))), result)

    twin.executor = run


def _apply_patch(twin: ApplyPatchTool, tool: ApplyPatchTool, checkpoint: Checkpoint) -> None:
    def call_of(operation: ApplyPatchOperation, call_id: str | None) -> HostCall:
        input = {"type": operation.type, "path": operation.path, "diff": operation.diff, "move_to": operation.move_to}
        if operation.type == "delete_file" or operation.move_to:
            spec = Tool(name=tool.name, kind="write", deletes="path", writes="move_to", confined=False)
        else:
            spec = Tool(name=tool.name, kind="write", writes=("path", "move_to"), confined=False)
        return HostCall(tool.name, input, call_id, HostTool(spec=spec))

    class Editor:
        async def edit(self, operation: ApplyPatchOperation) -> Any:
            assert operation.ctx_wrapper is not None
            result = await checkpoint.judgement(operation.ctx_wrapper, call_of(operation, operation.call_id))
            if not result.allowed:
                return ApplyPatchResult("failed", result.text)
            # The kind of change is not open to rewriting, as the call was described by it.
            changes = {name: result.input.get(name) for name in ("path", "diff")}
            moved = result.input.get("move_to") if operation.move_to else None
            operation = dataclasses.replace(operation, **changes, move_to=moved)
            return _with_note(await _settled(getattr(tool.editor, operation.type)(operation)), result)

        create_file = update_file = delete_file = edit

    twin.needs_approval, twin.editor = _asking(checkpoint, tool.needs_approval, call_of), Editor()


def _computer(twin: object, tool: object, checkpoint: Checkpoint) -> None:
    raise UsageError("a `ComputerTool` cannot be gated", help="give it to an agent that the protected one cannot reach")


_KINDS: dict[type, Callable[[Any, Any, Checkpoint], None]] = {
    FunctionTool: _function,
    CustomTool: _custom,
    ShellTool: _shell,
    LocalShellTool: _local_shell,
    ApplyPatchTool: _apply_patch,
    ComputerTool: _computer,
}


def _asking(
    checkpoint: Checkpoint, own: Any, call_of: Callable[[Any, str], HostCall]
) -> Callable[[Context, Any, str], Awaitable[bool]]:
    async def needs_approval(context: Context, input: Any, call_id: str) -> bool:
        by_tool = await _settled(own(context, input, call_id)) if callable(own) else own
        return await checkpoint.needs_approval(context, call_of(input, call_id), bool(by_tool))

    return needs_approval


async def _settled(value: Any) -> Any:
    return await value if isawaitable(value) else value


def _parsed(arguments: str) -> Any:
    try:
        return json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        return arguments  # the gate refuses it


def _with_note(output: Any, result: Result) -> Any:
    return f"{output}\n\n{note_of(result)}" if result.note and isinstance(output, str) else output
