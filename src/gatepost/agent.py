"""A coding agent on Pydantic AI, all of whose calls, and its subagents', go through one session."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from gatepost.gate import Gate
from gatepost.hosts.frameworks.bridge import Interrupted, extra
from gatepost.tools.decorator import tool
from gatepost.tools.spec import Tool, ToolError

if TYPE_CHECKING:
    from pydantic_ai import Agent, AgentRunResult
    from pydantic_ai.models import Model

    from gatepost.audit import AuditSink
    from gatepost.confinement import Sandbox
    from gatepost.paths.workspace import PathLike
    from gatepost.policies.callbacks import Permission
    from gatepost.session.approvals import Approver
    from gatepost.session.options import SessionOptions
    from gatepost.session.results import Result
    from gatepost.session.sessions import Session

SUBAGENT_TOOL = "Task"
_INSTRUCTIONS = (
    "You are a coding agent. Your workspace is {workspace}, and relative paths start there. Read a file before you "
    "change it. A permission gate checks each tool call. When it refuses one, follow its reason or report the "
    "refusal; do not try to reach the same end another way."
)
_AS_SUBAGENT = " Do the one job that you are given, and end with a short report: only that is passed on."

_causes: ContextVar[list[Result]] = ContextVar("causes")
"""The denials with which subagents have interrupted the current run."""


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
    """An agent with the built-in tools, `tools` and subagents. `subagent_permission` can only tighten `permission`."""
    listed = [tools] if isinstance(tools, Tool) or callable(tools) else tools
    return CodingAgent(
        model,
        lambda own: Gate(workspace, permission, tools=[*listed, own], sandbox=sandbox),
        {"on_approval": on_approval, "audit": audit, "dry_run": dry_run},
        subagent_permission,
    )


class CodingAgent:
    """What `create_agent` returns. Its `session` lasts from run to run, and so does what was approved for it."""

    def __init__(
        self,
        model: Model | str,
        gate_with: Callable[[Tool], Gate],
        options: SessionOptions,
        subagent_permission: Permission | None,
    ) -> None:
        # Read-only, since all that a subagent does is judged call by call.
        gate = gate_with(tool(name=SUBAGENT_TOOL, kind="readonly", side_effect="non_idempotent")(self._delegate))
        self.session = gate.session(**options)
        self._instructions = _INSTRUCTIONS.format(workspace=gate.workspace)
        self._subagent_permission = subagent_permission
        self._child("subagent")  # a mistake in its permission shows now, not in the middle of a run
        self._agent = _on(self.session, model, self._instructions)

    async def run(self, prompt: str | None = None, **options: Any) -> AgentRunResult[str]:
        """Work until the model answers in text, or raise `Interrupted`. `options` are those of `Agent.run`."""
        with _naming_the_cause():
            result: AgentRunResult[str] = await self._agent.run(prompt, **options)
        return result

    def run_sync(self, prompt: str | None = None, **options: Any) -> AgentRunResult[str]:
        with _naming_the_cause():
            result: AgentRunResult[str] = self._agent.run_sync(prompt, **options)
        return result

    async def _delegate(self, name: str, prompt: str) -> str:
        """Hand a job to a subagent, and get its report. Several can work at once.

        `name` is a word or two to tell it by. It knows nothing but `prompt`, and has your tools, except this one.
        """
        child = self._child(re.sub(r"[^\w.-]+", "-", name)[:40] or "subagent")
        assert self._agent.model is not None
        try:
            return (await _on(child, self._agent.model, self._instructions + _AS_SUBAGENT).run(prompt)).output
        except Interrupted as interrupted:
            if interrupted.result.outcome == "denied":
                _causes.get([]).append(interrupted.result)
            raise ToolError("the request was interrupted") from interrupted

    def _child(self, name: str) -> Session:
        child_tools = [tool for tool in self.session.tools.values() if tool.name != SUBAGENT_TOOL]
        return self.session.child(name, permission=self._subagent_permission, tools=child_tools)


def _on(session: Session, model: Model | str, instructions: str) -> Agent[None, str]:
    with extra("pydantic-ai"):
        from pydantic_ai import Agent
    from gatepost.hosts.frameworks.pydantic_ai import Gatepost

    gated = Gatepost(session, tools=[name for name, tool in session.tools.items() if tool.run], pause=False)
    return Agent(model, name=session.agent, instructions=instructions, capabilities=[gated])


@contextmanager
def _naming_the_cause() -> Iterator[None]:
    """The main agent learns of a subagent's interrupt from the call that started it, which was itself allowed."""
    causes: list[Result] = []
    token = _causes.set(causes)
    try:
        yield
    except Interrupted as interrupted:
        if not causes:
            raise
        raise Interrupted(causes[0], interrupted.messages) from None
    finally:
        _causes.reset(token)
