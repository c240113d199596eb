"""A coding agent built on Pydantic AI. Its tool calls and those of its subagents go through one session."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, cast

from gatepost.audit import AuditSink
from gatepost.confinement import Sandbox
from gatepost.gate import Gate
from gatepost.hosts.frameworks.bridge import Interrupted, requiring_extra
from gatepost.paths.workspace import PathLike
from gatepost.policies.callbacks import Permission
from gatepost.session.approvals import Approver
from gatepost.session.results import Result
from gatepost.session.sessions import Session
from gatepost.tools.decorator import tool
from gatepost.tools.spec import Tool, ToolError

if TYPE_CHECKING:  # `from gatepost import *` must work without the extra.
    from pydantic_ai import Agent, AgentRunResult
    from pydantic_ai.models import Model

SUBAGENT_TOOL = "Task"
_INSTRUCTIONS = (
    "You are a coding agent. Your workspace is {workspace}, and relative paths start there. Read a file before you "
    "change it. A permission gate checks each tool call. When it refuses one, follow its reason or report the "
    "refusal; do not try to reach the same end another way."
)
_AS_SUBAGENT = " Do the one job that you are given, and end with a short report: only that is passed on."

_subagent_denials: ContextVar[list[Result]] = ContextVar("subagent_denials")
"""The denials of subagents' calls that have interrupted the current run."""


def create_agent(
    model: Model | str,
    *,
    workspace: PathLike = ".",
    permission: Permission | None = None,
    on_approval: Approver | None = None,
    audit: PathLike | AuditSink | None = None,
    dry_run: bool = False,
    tools: Iterable[Tool | Callable[..., Any]] = (),
    sandbox: bool | str | Sandbox | None = None,
    subagent_permission: Permission | None = None,
) -> CodingAgent:
    """Make an agent that has the built-in tools, `tools` and subagents. `subagent_permission` can only tighten."""

    # Starting a subagent is read-only, because each call that the subagent makes is judged.
    @tool(name=SUBAGENT_TOOL, kind="readonly", side_effect="non_idempotent")
    async def run_subagent(name: str, prompt: str) -> str:
        """Hand a job to a subagent, and get its report. Several can work at once.

        `name` is a word or two to tell it by. It knows nothing but `prompt`, and has your tools, except this one.
        """
        child = open_child(re.sub(r"[^\w.-]+", "-", name)[:40] or "subagent")
        assert agent.model is not None
        try:
            return (await _gated_agent(child, agent.model, instructions + _AS_SUBAGENT).run(prompt)).output
        except Interrupted as interrupted:
            if interrupted.result.outcome == "denied":
                _subagent_denials.get([]).append(interrupted.result)
            raise ToolError("the request was interrupted") from interrupted

    def open_child(name: str) -> Session:
        child_tools = [tool for tool in session.tools.values() if tool.name != SUBAGENT_TOOL]
        return session.child(name, permission=subagent_permission, tools=child_tools)

    listed = [tools] if isinstance(tools, Tool) or callable(tools) else tools
    gate = Gate(workspace, permission, tools=[*listed, run_subagent], sandbox=sandbox)
    session = gate.session(on_approval=on_approval, audit=audit, dry_run=dry_run)
    open_child("subagent")  # This reports a mistake in `subagent_permission` now, not in the middle of a run.
    instructions = _INSTRUCTIONS.format(workspace=gate.workspace)
    agent = _gated_agent(session, model, instructions)
    return CodingAgent(session, agent)


class CodingAgent:
    """The agent that `create_agent` returns. Its `session` lasts from run to run, with all that was approved for it."""

    def __init__(self, session: Session, agent: Agent[None, str]) -> None:
        self.session, self._agent = session, agent

    async def run(self, prompt: str | None = None, **options: Any) -> AgentRunResult[str]:
        """Work until the model answers in text, or raise `Interrupted`. `options` are those of `Agent.run`."""
        with _reporting_subagent_denial():
            return cast("AgentRunResult[str]", await self._agent.run(prompt, **options))

    def run_sync(self, prompt: str | None = None, **options: Any) -> AgentRunResult[str]:
        """Do the same as `run`, from code that is not async."""
        with _reporting_subagent_denial():
            return cast("AgentRunResult[str]", self._agent.run_sync(prompt, **options))


def _gated_agent(session: Session, model: Model | str, instructions: str) -> Agent[None, str]:
    """Make a Pydantic AI agent whose only tools are those that the session runs."""
    with requiring_extra("pydantic-ai"):
        from pydantic_ai import Agent
    from gatepost.hosts.frameworks.pydantic_ai import Gatepost

    gated = Gatepost(session, tools=[name for name, tool in session.tools.items() if tool.run], pause=False)
    return Agent(model, name=session.agent, instructions=instructions, capabilities=[gated])


@contextmanager
def _reporting_subagent_denial() -> Iterator[None]:
    """Make `Interrupted` carry the subagent's call that was denied, not the allowed call that started the subagent."""
    denials: list[Result] = []
    token = _subagent_denials.set(denials)
    try:
        yield
    except Interrupted as interrupted:
        if not denials:
            raise
        raise Interrupted(denials[0], interrupted.messages) from None
    finally:
        _subagent_denials.reset(token)
