"""Gated copies of each kind of tool that the OpenAI Agents SDK runs on this machine."""

from __future__ import annotations

import copy
import dataclasses
import json
import shlex
import weakref
from collections.abc import Callable
from functools import partial
from inspect import isawaitable
from types import SimpleNamespace
from typing import Any, TypeVar

import agents
from agents.tool_context import ToolContext
from msgspec.structs import replace

from gatepost.errors import UsageError
from gatepost.hosts.frameworks.bridge import (
    AskedQuestion,
    BoundedDict,
    HostCall,
    Interrupted,
    Reply,
    approvers_note,
)
from gatepost.hosts.frameworks.conversations import Conversations
from gatepost.hosts.frameworks.host_tools import HostTool
from gatepost.hosts.frameworks.openai_runs import Context, Runs, parse_arguments, run_id
from gatepost.session.approvals import Approval
from gatepost.session.results import Result
from gatepost.tools.spec import Tool
from gatepost.verdicts import Verdict

T = TypeVar("T")
_ALWAYS_APPROVE = "`always_approve` does not answer for the gate: approve one call at a time, or add an allow rule"
_CANNOT_PAUSE = "A handoff cannot pause the run: it needs an allow rule, or `on_approval`."


class RefusedHandoff(agents.AgentsException):
    """The gate did not allow a handoff. The message is for the model."""


class _RunInterrupted(Interrupted, agents.AgentsException):
    """An `Interrupted` that reaches the caller as it is. The SDK wraps every exception that is not one of its own."""


class CallDecider:
    """Decides each call once, although the SDK first asks whether it needs approval and only later runs it."""

    def __init__(self, conversations: Conversations) -> None:
        self.runs = Runs(conversations)
        self._bridge = conversations.first
        """For what is the same in every conversation: the tools, and whether there is an approver."""
        self._results: BoundedDict[tuple[int, str | None, str], Result] = BoundedDict()
        self._paused: BoundedDict[tuple[str, str], tuple[HostCall, AskedQuestion]] = BoundedDict()
        self._interrupts: dict[int, Result] = {}
        self.tool_copies: BoundedDict[int, tuple[agents.Tool, dict[str, Any], agents.Tool]] = BoundedDict()

    async def needs_approval(self, context: Context, call: HostCall, tool_asks: bool) -> bool:
        """Say whether the run must pause for this call. `tool_asks` is what the tool's own `needs_approval` said."""

        def pauses(verdict: Verdict) -> bool:
            if verdict.decision == "allow" or self._bridge.has_approver:
                return tool_asks
            return bool(verdict.input == call.input)  # The SDK's pause can show only the model's own arguments.

        result = await self._decide(context, call, pause=pauses)
        if result.outcome == "deferred":
            self._paused[call.id or "", call.digest] = call, AskedQuestion.of(call, result.verdict)
        elif result.outcome == "denied" and result.input != call.input:
            input = json.dumps(result.input, default=str)
            result = self._with_advice(result, f"To have it put to a person, call it again with this input: {input}")
        self.save_result(context, call, result)
        return result.outcome == "deferred"

    async def authorize(self, context: Context, call: HostCall) -> Result:
        """Return what `needs_approval` has just decided. A call that a person approved in a pause is judged again."""
        self.stop_if_interrupted(context)
        saved = self.pop_result(context, call)
        if not context.is_tool_approved(call.name, call.id or ""):
            return saved or await self._decide(context, call)
        _, shown = self._paused.pop((call.id or "", call.digest), (call, None))
        # After `always_approve` the SDK says yes for any id, even a made-up one, and nobody has seen this input.
        if not shown and context.is_tool_approved(call.name, f"not {call.id}"):
            return self._with_advice(await self._decide(context, call), _ALWAYS_APPROVE)
        return await self._decide(context, call, reply=Reply(Approval("allow"), shown))

    async def authorize_handoff(self, context: Context, handoff: agents.Handoff[Any, Any], arguments: str) -> str:
        """Return the arguments to hand off with, or raise `RefusedHandoff`. The SDK cannot pause for a handoff."""
        name = handoff.tool_name
        # A handoff is read-only unless the gate was told otherwise, because each call of its target is judged.
        spec = self._bridge.gate_state().tools.get(name) or Tool(name=name, kind="readonly", confined=False)
        call = HostCall(name, parse_arguments(arguments), None, HostTool(handoff.input_json_schema, spec=spec))
        result = await self._decide(context, call)
        if not result.allowed:
            raise RefusedHandoff(self._with_advice(result, _CANNOT_PAUSE).text)
        return arguments if result.input == call.input else json.dumps(result.input)

    async def audit_rejections(self, context: Context, agent: agents.Agent[Any]) -> None:
        """Record the paused calls of this run that a person rejected. The SDK calls no hook for them."""
        for (call_id, digest), (call, shown) in list(self._paused.items()):
            # After `always_reject` the SDK says no for any id, including those that other runs are waiting on.
            rejected = context.is_tool_approved(call.name, call_id) is False and _run_has_call(context, agent, call_id)
            if rejected and self._paused.pop((call_id, digest), None) is not None:
                note = context.get_rejection_message(call.name, call_id) or ""
                await self.runs.bridge_for(context, call).decide(call, reply=Reply(Approval("deny", note), shown))

    async def run_tool(self, context: Context, call: HostCall, tool: Callable[..., Any], *arguments: Any) -> Any:
        with self.runs.conversations.running(self.runs.bridge_for(context, call), call.name) as running:
            running.output = await awaited(tool(*arguments))
        return running.output

    def save_result(self, context: Context, call: HostCall, result: Result) -> None:
        self._results[run_id(context), call.id, call.digest] = result

    def pop_result(self, context: Context, call: HostCall) -> Result | None:
        return self._results.pop((run_id(context), call.id, call.digest), None)

    def stop_if_interrupted(self, context: Context) -> None:
        if result := self._interrupts.get(run_id(context)):
            raise _RunInterrupted(result)

    async def _decide(self, context: Context, call: HostCall, **options: Any) -> Result:
        """Take the call through the session. If that ends the run, remember why for as long as the run exists."""
        self.stop_if_interrupted(context)
        result, run = await self.runs.bridge_for(context, call).decide(call, **options), run_id(context)
        if result.interrupt and (result.outcome == "denied" or run not in self._interrupts):
            self._interrupts[run] = result
            weakref.finalize(context.usage, self._interrupts.pop, run, None)
        return result

    def _with_advice(self, result: Result, advice: str) -> Result:
        """Tell the model what to do, if the call was refused only because nobody could be asked."""
        unanswered = result.verdict.decision == "ask" and not result.allowed and not self._bridge.has_approver
        return replace(result, output=f"{result.output}\n{advice}") if unanswered else result


def _run_has_call(context: Context, agent: agents.Agent[Any], call_id: str) -> bool:
    """Say whether the call belongs to this run. If it does, the SDK refuses to look up another call with its id."""
    other = agents.ToolApprovalItem(agent, {"type": "function_call", "call_id": call_id, "name": "?", "arguments": ""})
    try:
        context.get_approval_status("?", call_id, current_invocation=other)
    except agents.ModelBehaviorError:
        return True
    return False


def gated_tool(tool: agents.Tool, decider: CallDecider) -> agents.Tool:
    """Return a copy of the tool that runs only what the gate allows. A tool that the provider runs stays as it is."""
    match tool:
        case agents.FunctionTool():
            return _gated_function(tool, decider)
        case agents.CustomTool():
            return _gated_custom_tool(tool, decider)
        case agents.LocalShellTool():
            return _gated_local_shell(tool, decider)
        case agents.ShellTool() | agents.ApplyPatchTool():
            # The SDK resumes a paused call of these only on the same object, so a copy lasts until the tool changes.
            _, fields, gated = decider.tool_copies.get(id(tool), (tool, None, tool))
            if fields != vars(tool):
                is_shell = isinstance(tool, agents.ShellTool)
                make_copy: Callable[..., agents.Tool] = _gated_shell if is_shell else _gated_apply_patch
                gated = make_copy(tool, decider)
                decider.tool_copies[id(tool)] = tool, dict(vars(tool)), gated
            return gated
        case agents.ComputerTool():
            fix = "give it to an agent that the protected one cannot reach"
            raise UsageError("a `ComputerTool` cannot be gated", help=fix)
    return tool


def _gated_function(tool: agents.FunctionTool, decider: CallDecider) -> agents.FunctionTool:
    gated = copy.copy(tool)
    invoke = gated.on_invoke_tool
    host_tool = HostTool(tool.params_json_schema, getattr(tool.mcp_annotations, "destructive_hint", None) is True)

    def call_of(input: Any, call_id: str) -> HostCall:
        return HostCall(tool.qualified_name, input, call_id, host_tool)

    async def guardrail(data: agents.ToolInputGuardrailData) -> agents.ToolGuardrailFunctionOutput:
        """Refuse in a guardrail, because its message reaches the model even if the tool has an output schema."""
        call = call_of(parse_arguments(data.context.tool_arguments), data.context.tool_call_id)
        result = await decider.authorize(data.context, call)
        # Guardrails can be set to run before the pause too, so a deferred call passes here. `run` still refuses it.
        if not result.allowed and result.outcome != "deferred":
            return agents.ToolGuardrailFunctionOutput.reject_content(result.text)
        decider.save_result(data.context, call, result)
        return agents.ToolGuardrailFunctionOutput.allow()

    async def run(context: ToolContext[Any], arguments: str) -> Any:
        call = call_of(parse_arguments(arguments), context.tool_call_id)
        result = decider.pop_result(context, call) or await decider.authorize(context, call)
        if not result.allowed:
            return result.text
        output = await decider.run_tool(
            context, call, invoke, context, arguments if result.input == call.input else json.dumps(result.input)
        )
        return output if tool.output_json_schema else _with_note(output, result)

    gated.needs_approval, gated.on_invoke_tool = _approval_hook(decider, partial(_function_asks, tool), call_of), run
    own_guardrails = tool.tool_input_guardrails or ()
    gated.tool_input_guardrails = [*own_guardrails, agents.ToolInputGuardrail(guardrail, "gatepost")]
    return gated


def _function_asks(tool: Any, context: Context, input: dict[str, Any], call_id: str) -> Any:
    """Evaluate a function tool's own `needs_approval` as the SDK would.

    A decorated function may get other values than its callback sees, through defaults, conversions or validators. The
    SDK then asks without consulting the callback. So does this, and it also asks if the SDK does not say.
    """
    if isinstance(tool.needs_approval, bool):
        return tool.needs_approval
    if not callable(tool.needs_approval):
        raise agents.UserError(f"`needs_approval` of `{tool.name}` must be a bool or a function")
    if hasattr(tool, "__wrapped__"):
        prepare = getattr(tool.on_invoke_tool, "prepare_arguments", None)
        if not (prepare and getattr(prepare(json.dumps(input), tool.name), "unchanged", False)):
            return True
    return tool.needs_approval(context, copy.deepcopy(input), call_id)


def _gated_custom_tool(tool: agents.CustomTool, decider: CallDecider) -> agents.CustomTool:
    def call_of(text: str, call_id: str) -> HostCall:
        return HostCall(tool.name, {"input": text}, call_id, HostTool())

    async def run(context: ToolContext[Any], text: str) -> Any:
        result = await decider.authorize(context, call := call_of(text, context.tool_call_id))
        if not result.allowed:
            return result.text
        return _with_note(
            await decider.run_tool(context, call, tool.on_invoke_tool, context, result.input["input"]), result
        )

    # The SDK calls `runtime_needs_approval`, and a subclass's version of it may ignore the `needs_approval` field.
    hook = _approval_hook(decider, tool.runtime_needs_approval(), call_of)
    return _copy_with(tool, on_invoke_tool=run, runtime_needs_approval=lambda: hook)


def _gated_shell(tool: agents.ShellTool, decider: CallDecider) -> agents.ShellTool:
    if (execute := tool.executor) is None:
        return tool  # It runs in the provider's container.
    spec = Tool(name=tool.name, kind="execute", command=("command", "each.command"), confined=False)

    def call_of(action: Any, call_id: str) -> HostCall:
        # An executor may run the commands in one shell or in one each, so they are judged both together and apart.
        each = {"each": [{"command": line} for line in action.commands]} if len(action.commands) > 1 else {}
        return HostCall(tool.name, {"command": "\n".join(action.commands), **each}, call_id, HostTool(spec=spec))

    async def run(request: agents.ShellCommandRequest) -> Any:
        call = call_of(request.data.action, request.data.call_id)
        result = await decider.authorize(request.ctx_wrapper, call)
        if not result.allowed:
            return result.text
        if result.input != call.input:
            action = dataclasses.replace(request.data.action, commands=[result.input["command"]])
            request = dataclasses.replace(request, data=dataclasses.replace(request.data, action=action, raw=None))
        return _with_note(await decider.run_tool(request.ctx_wrapper, call, execute, request), result)

    return _copy_with(tool, executor=run, needs_approval=_approval_hook(decider, tool.needs_approval, call_of))


def _gated_local_shell(tool: agents.LocalShellTool, decider: CallDecider) -> agents.LocalShellTool:
    spec = Tool(name=tool.name, kind="execute", command="command", cwd="cwd", confined=False)

    async def run(request: agents.LocalShellCommandRequest) -> Any:
        """Judge the request as the shell line that does the same, with its user and its environment."""
        action = request.data.action
        variables = [f"{name}={value}" for name, value in (action.env or {}).items()]
        prefix = [*(["sudo", "-u", action.user] if action.user else []), *(["env", *variables] if variables else [])]
        input = {"command": shlex.join([*prefix, *action.command]), "cwd": action.working_directory}
        call = HostCall(tool.name, input, request.data.call_id, HostTool(spec=spec))
        result = await decider.authorize(request.ctx_wrapper, call)
        if not result.allowed:
            return result.text
        changes = {"working_directory": result.input.get("cwd")}
        if result.input["command"] != input["command"]:
            changes |= {"command": ["bash", "-c", result.input["command"]], "env": {}, "user": None}
        data = request.data.model_copy(update={"action": action.model_copy(update=changes)})
        return _with_note(
            await decider.run_tool(request.ctx_wrapper, call, tool.executor, dataclasses.replace(request, data=data)),
            result,
        )

    return _copy_with(tool, executor=run)


def _gated_apply_patch(tool: agents.ApplyPatchTool, decider: CallDecider) -> agents.ApplyPatchTool:
    def call_of(operation: agents.ApplyPatchOperation, call_id: str | None) -> HostCall:
        input = {"type": operation.type, "path": operation.path, "diff": operation.diff, "move_to": operation.move_to}
        if operation.type == "delete_file" or operation.move_to:
            spec = Tool(name=tool.name, kind="write", deletes="path", writes="move_to", confined=False)
        else:
            spec = Tool(name=tool.name, kind="write", writes=("path", "move_to"), confined=False)
        return HostCall(tool.name, input, call_id, HostTool(spec=spec))

    async def edit(operation: agents.ApplyPatchOperation) -> Any:
        assert operation.ctx_wrapper is not None
        result = await decider.authorize(operation.ctx_wrapper, call_of(operation, operation.call_id))
        if not result.allowed:
            return agents.ApplyPatchResult("failed", result.text)
        # A rewrite cannot change the kind of operation or add a move, because the call was judged as that kind.
        changes = {name: result.input.get(name) for name in ("path", "diff")}
        move_to = result.input.get("move_to") if operation.move_to else None
        operation = dataclasses.replace(operation, **changes, move_to=move_to)
        return _with_note(await awaited(getattr(tool.editor, operation.type)(operation)), result)

    editor = SimpleNamespace(create_file=edit, update_file=edit, delete_file=edit)
    return _copy_with(tool, editor=editor, needs_approval=_approval_hook(decider, tool.needs_approval, call_of))


def _approval_hook(decider: CallDecider, own: Any, call_of: Callable[[Any, str], HostCall]) -> Callable[..., Any]:
    """Make a `needs_approval` callback that consults the gate as well as the tool's `own` setting."""

    async def needs_approval(context: Context, input: Any, call_id: str) -> bool:
        tool_asks = await awaited(own(context, input, call_id)) if callable(own) else own
        return await decider.needs_approval(context, call_of(input, call_id), bool(tool_asks))

    return needs_approval


def _copy_with(tool: T, **attributes: Any) -> T:
    """Copy a tool with some attributes replaced. Unlike `dataclasses.replace`, this works for any subclass."""
    copied = copy.copy(tool)
    for name, value in attributes.items():
        setattr(copied, name, value)
    return copied


async def awaited(value: Any) -> Any:
    """Return the result of a callback that may be either sync or async."""
    return await value if isawaitable(value) else value


def _with_note(output: Any, result: Result) -> Any:
    return f"{output}\n\n{approvers_note(result)}" if result.note and isinstance(output, str) else output
