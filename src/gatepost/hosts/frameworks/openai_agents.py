"""Gates an agent of the OpenAI Agents SDK, and every agent that it can reach."""

from __future__ import annotations

import dataclasses
import weakref
from typing import Any, TypeVar, Unpack

from gatepost.errors import UsageError
from gatepost.hosts.frameworks.bridge import GateOrSession, Interrupted, requiring_extra
from gatepost.hosts.frameworks.conversations import AdapterOptions, Conversations
from gatepost.paths.workspace import PathLike

with requiring_extra("openai-agents"):
    from agents import Agent, FunctionTool, Handoff, Tool, handoff

from gatepost.hosts.frameworks.openai_runs import Context
from gatepost.hosts.frameworks.openai_tools import CallDecider, RefusedHandoff, awaited, gated_tool

__all__ = ["Interrupted", "protect"]

A = TypeVar("A", bound=Agent[Any])


def protect(agent: A, gate: GateOrSession, *, cwd: PathLike | None = None, **options: Unpack[AdapterOptions]) -> A:
    """Gate every tool call and handoff of `agent`, of its handoff targets and of the agents that it uses as tools.

    The agents are changed in place, because the SDK keeps references to them. `gate` is a gate, which takes session
    `options`, or an open session. `cwd` is the folder that the tools work in, if you know it.
    """
    sample: Agent[Any] = Agent("sample")
    if not (_agents_behind(handoff(sample)) and _agents_behind(sample.as_tool("sample", None))):
        problem = "this version of the OpenAI Agents SDK hides the agents behind handoffs and tools from the gate"
        raise UsageError(problem, help="upgrade gatepost, or install an older `openai-agents`")
    _gate_agent(agent, CallDecider(Conversations(gate, "openai-agents", options, cwd)))
    return agent


def _gate_agent(agent: Agent[Any], decider: CallDecider) -> None:
    """Give the agent a subclass that hands out gated tools, and that `clone` keeps. The SDK has no run-wide hook."""
    base: Any = type(agent)
    deciders = getattr(base, "gated_by", ())
    if decider in deciders:
        return

    async def get_all_tools(self: Agent[Any], run_context: Context) -> list[Tool]:
        decider.stop_if_interrupted(run_context)
        decider.runs.note_turn(run_context)
        await decider.audit_rejections(run_context, self)
        tools = await base.get_all_tools(self, run_context)
        _gate_reachable_agents(self, tools, decider)  # Tools and handoffs may have been added since the last turn.
        return [gated_tool(tool, decider) for tool in tools]

    members = {"get_all_tools": get_all_tools, "gated_by": (*deciders, decider), "__module__": base.__module__}
    agent.__class__ = type(base.__name__, (base,), members)
    _gate_reachable_agents(agent, agent.tools, decider)


def _gate_reachable_agents(agent: Agent[Any], tools: list[Tool], decider: CallDecider) -> None:
    """Gate the agent's handoffs, and the agents behind its handoffs and tools."""
    # For a plain agent in this list, the SDK would make a new, ungated `Handoff` at each turn.
    if not all(isinstance(link, Handoff) for link in agent.handoffs):
        agent.handoffs = [link if isinstance(link, Handoff) else handoff(link) for link in agent.handoffs]
    for link in (*tools, *agent.handoffs):
        if isinstance(link, Handoff):
            _gate_handoff(link, decider)
        # This cannot wait until a handoff is invoked: a run that is restored from saved state starts at the target.
        for target in _agents_behind(link):
            _gate_agent(target, decider)


def _agents_behind(link: object) -> list[Agent[Any]]:
    """Find the agent that `handoff(agent)` or `agent.as_tool()` was made from.

    The SDK has no accessor for it, so the fields are searched by type. `protect` checks that this still works.
    """
    fields = dataclasses.fields(Handoff if isinstance(link, Handoff) else FunctionTool)
    values = (getattr(link, field.name, None) for field in fields)
    targets = (value() if isinstance(value, weakref.ref) else value for value in values)
    return [target for target in targets if isinstance(target, Agent)]


def _gate_handoff(link: Handoff[Any, Any], decider: CallDecider) -> None:
    """Have the handoff judged like a tool call. If it is refused, the model reads why and the same agent goes on."""
    invoke, explain_failure = link.on_invoke_handoff, link.failure_error_function
    deciders = getattr(invoke, "gated_by", ())
    if decider in deciders:
        return

    async def invoke_if_allowed(context: Context, arguments: str) -> Any:
        target = await invoke(context, await decider.authorize_handoff(context, link, arguments))
        _gate_agent(target, decider)  # The target may have been chosen or built only now.
        return target

    async def on_failure(context: Context, error: Exception) -> Any:
        if isinstance(error, RefusedHandoff):
            return str(error)
        if explain_failure is None or isinstance(error, Interrupted):
            raise error
        return await awaited(explain_failure(context, error))

    vars(invoke_if_allowed)["gated_by"] = (*deciders, decider)
    link.on_invoke_handoff, link.failure_error_function = invoke_if_allowed, on_failure
