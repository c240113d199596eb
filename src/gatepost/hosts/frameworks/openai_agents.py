"""The gate around an agent of the OpenAI Agents SDK, and around every agent that it can reach."""

from __future__ import annotations

from inspect import isawaitable
from typing import Any, TypeVar, Unpack

from gatepost.hosts.frameworks.bridge import FrameworkBridge, Interrupted, Source, extra
from gatepost.paths.workspace import PathLike
from gatepost.session.options import SessionOptions

with extra("openai-agents"):
    from agents import Agent, Handoff, RunContextWrapper, Tool, handoff

from gatepost.hosts.frameworks.openai_tools import Checkpoint, RefusedHandoff, gated

__all__ = ["Interrupted", "protect"]

A = TypeVar("A", bound=Agent[Any])


def protect(agent: A, gate: Source, *, cwd: PathLike | None = None, **options: Unpack[SessionOptions]) -> A:
    """Gate every tool call and handoff of `agent`, of its handoff targets and of the agents that it uses as tools.

    They are changed in place, since the SDK holds on to them. `gate` is a gate, with session options, or an open
    session. `cwd` is where the tools work, if you know.
    """
    _guard(agent, Checkpoint(FrameworkBridge(gate, "openai-agents", options, cwd)))
    return agent


def _guard(agent: Agent[Any], checkpoint: Checkpoint) -> None:
    """The SDK has no bridge for a whole run. The agent gets a subclass, which `clone` keeps as well."""
    base: Any = type(agent)
    passed: tuple[Checkpoint, ...] = getattr(base, "_gatepost", ())
    if checkpoint in passed:
        return

    async def get_all_tools(self: Agent[Any], run_context: RunContextWrapper[Any]) -> list[Tool]:
        checkpoint.stop_if_interrupted(run_context)
        await checkpoint.audit_rejections(run_context)
        tools = await base.get_all_tools(self, run_context)
        _spread(self, tools, checkpoint)  # at every turn, as tools and handoffs can be added
        return [gated(tool, checkpoint) for tool in tools]

    members = {"get_all_tools": get_all_tools, "_gatepost": (*passed, checkpoint), "__module__": base.__module__}
    agent.__class__ = type(base.__name__, (base,), members)
    _spread(agent, agent.tools, checkpoint)


def _spread(agent: Agent[Any], tools: list[Tool], checkpoint: Checkpoint) -> None:
    for tool in tools:
        if inner := getattr(tool, "_agent_instance", None):
            _guard(inner, checkpoint)
    if not all(isinstance(link, Handoff) for link in agent.handoffs):  # the SDK would make these anew at each turn
        agent.handoffs = [link if isinstance(link, Handoff) else handoff(link) for link in agent.handoffs]
    for link in agent.handoffs:
        if isinstance(link, Handoff):
            _guard_handoff(link, checkpoint)


def _guard_handoff(link: Handoff[Any, Any], checkpoint: Checkpoint) -> None:
    invoke, explain = link.on_invoke_handoff, link.failure_error_function
    passed: tuple[Checkpoint, ...] = getattr(invoke, "_gatepost", ())
    if checkpoint in passed:
        return

    async def guarded(context: RunContextWrapper[Any], arguments: str) -> Any:
        target = await invoke(context, await checkpoint.handoff(context, link, arguments))
        _guard(target, checkpoint)  # it may have been chosen or built only now
        return target

    async def failed(context: RunContextWrapper[Any], error: Exception) -> str:
        if isinstance(error, RefusedHandoff):
            return str(error)
        if explain is None or isinstance(error, Interrupted):
            raise error
        text = explain(context, error)
        return await text if isawaitable(text) else text

    guarded.__dict__["_gatepost"] = (*passed, checkpoint)
    link.on_invoke_handoff, link.failure_error_function = guarded, failed
    # A run that is restored from its saved state starts at the target, without invoking the handoff.
    if link._agent_ref and isinstance(target := link._agent_ref(), Agent):
        _guard(target, checkpoint)
