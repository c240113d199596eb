"""`Session` and its blocking twin."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, TypeVar

from gatepost.confinement import Sandbox
from gatepost.engine.inheritance import ChildLimits
from gatepost.engine.state import GateState, ToolCall
from gatepost.errors import UsageError
from gatepost.history import USER
from gatepost.paths.workspace import PathLike
from gatepost.policies.callbacks import Permission, as_policy
from gatepost.policies.modes import parse_mode, strictest_mode
from gatepost.rules.syntax import parse_tool_name
from gatepost.session import blocking_driver
from gatepost.session.entry import SessionEntry
from gatepost.session.options import CallOptions, Defer, SessionOptions
from gatepost.session.results import Result
from gatepost.session.setup import SessionSetup
from gatepost.session.tree import ENCLOSING, RunningCall, SessionNode, SessionTree, enclosing
from gatepost.tools.inputs import copy_input
from gatepost.tools.spec import Tool
from gatepost.verdicts import Mode

S = TypeVar("S", bound="_BaseSession")


def open_session(
    kind: type[S], gate_state: Callable[[], GateState], sandbox: Sandbox | None, options: SessionOptions
) -> S:
    setup = SessionSetup(gate_state, sandbox, options)
    return kind(SessionEntry(setup, setup.tree.root))


def entry_of(session: _BaseSession) -> SessionEntry:
    return session._entry


class _BaseSession:
    def __init__(self, entry: SessionEntry) -> None:
        self._entry, self._node, self._tree = entry, entry.node, entry.setup.tree

    @property
    def id(self) -> str:
        """The `session` of its audit events. Children share it."""
        return self._tree.id

    @property
    def agent(self) -> str:
        return self._node.agent

    @property
    def context(self) -> Mapping[str, Any]:
        """A copy of what the application said about the run. Children share it."""
        return copy_input(self._tree.context)

    @property
    def mode(self) -> Mode:
        """The mode in force."""
        return self._entry.state().mode

    @property
    def tools(self) -> Mapping[str, Tool]:
        """The tools that this session may call."""
        state = self._entry.state()
        return {name: tool for name, tool in state.tools.items() if all(c.offers(name) for c in state.children)}

    def set_mode(self, mode: str) -> None:
        """Change the mode, for calls that are waiting too. A child's mode can only tighten its parent's."""
        with self._tree.lock:
            for _, node in self._with_followers():
                node.mode = parse_mode(mode)

    def heard(self, text: str) -> None:
        """Record what the user said, for `from = "user"`. Never give it text that a model or a tool wrote."""
        if not isinstance(text, str):
            raise UsageError("`heard` takes the user's words as a string")
        self._entry.setup.memory.record(USER, text)

    def saw(self, tool: str, output: Any) -> None:
        """Record the output of a tool that you ran yourself, for rules whose `from` names that tool."""
        if not isinstance(tool, str) or not tool:
            raise UsageError("`saw` takes a tool's name, and then its output")
        self._entry.setup.memory.record(tool, output)

    def child(
        self,
        name: str,
        *,
        permission: Permission | None = None,
        tools: Iterable[str | Tool] | None = None,
        mode: str | None = None,
    ) -> Self:
        """A session for a subagent. It can do no more than this one, and less if these say so."""
        self._node.require_open()
        modes = [parse_mode(given) for given in (mode, permission) if isinstance(given, str)]
        policy = None if permission is None or isinstance(permission, str) else as_policy(permission).for_child()
        listed = [tools] if isinstance(tools, str) else tools or ()
        names = (getattr(tool, "name", getattr(tool, "__name__", tool)) for tool in listed)
        offered = None if tools is None else tuple(map(parse_tool_name, names))
        limits = ChildLimits(f"{self.agent}/{name}", policy, strictest_mode(*modes), offered)
        if policy:
            self._entry.setup.memory.add_needs(policy.current().needs)
        return type(self)(SessionEntry(self._entry.setup, SessionNode(self._node, limits)))

    def cancel(self) -> None:
        """Cancel the calls in progress, its children's too. The session lives on. Any thread may call this."""
        # Last first, so that no waiting call gets its turn as those ahead of it leave.
        for running in reversed(self._calls()):
            running.signal.cancel()

    def _with_followers(self) -> list[tuple[SessionTree, SessionNode]]:
        with self._tree.lock:
            followers = () if self._node.parent else self._tree.followers
            return [(self._tree, self._node), *((tree, tree.root) for tree in followers)]

    def _calls(self) -> list[RunningCall]:
        return [running for tree, node in self._with_followers() for running in tree.calls(node)]

    def _begin_closing(self) -> list[RunningCall]:
        """Refuse new calls and cancel those in progress. Returns the ones to wait for."""
        with self._tree.lock:
            self._tree.require_nothing_lingering()
            for _, node in self._with_followers():
                node.closed = True
        self.cancel()
        # A call cannot end before the code that it runs does, and that code may be what is closing the session.
        around = list(enclosing(ENCLOSING.get()))
        return [running for running in self._calls() if running not in around]

    def _handoff(self) -> dict[str, Any]:
        from gatepost.session.handoff import save

        if self._node.parent is not None:
            raise UsageError("a child cannot be handed off, as its limits would be lost", help="hand off the root")
        with self._tree.lock:
            self._tree.require_nothing_lingering()
            if self._tree.calls():
                raise UsageError("calls are still in flight", help="wait for them, or `cancel()` them first")
            setup = self._entry.setup
            return save(self._tree, setup.gate_state(), setup.dry_run, setup.memory.history())


class Session(_BaseSession):
    """Takes calls through the gate, an approver and the audit log. Get one from `Gate.session`."""

    async def call(
        self, tool: str, input: Mapping[str, Any], *, cwd: PathLike | None = None, call_id: str | None = None
    ) -> Result:
        """Judge, ask, audit and run. A refusal is a result, with text for the model."""
        return await self._entry.submit(ToolCall(tool, input, cwd), CallOptions(call_id=call_id, runs=True))

    async def authorize(
        self,
        tool: str,
        input: Mapping[str, Any],
        *,
        cwd: PathLike | None = None,
        call_id: str | None = None,
        defer: Defer = False,
    ) -> Result:
        """`call`, for a host that runs `result.input` itself if `result.allowed`.

        With `defer` and no approver, an ask is left to the host's own prompt, and not denied. Given a function,
        each allow or ask that it picks is left to the host.
        """
        return await self._entry.submit(ToolCall(tool, input, cwd), CallOptions(call_id=call_id, defer=defer))

    async def handoff(self) -> dict[str, Any]:
        """JSON-ready state, from which `gate.session(resume=…)` goes on, in any process."""
        return self._handoff()

    async def aclose(self) -> None:
        """Cancel the calls in progress, and take no more calls."""
        from gatepost.session.async_driver import wait_for

        for running in self._begin_closing():
            await wait_for(running.ended)
        self._entry.setup.close(self._node)
        self._tree.require_nothing_lingering()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()


class SyncSession(_BaseSession):
    """`Session`, for blocking code. Get one from `Gate.sync_session`."""

    def call(
        self, tool: str, input: Mapping[str, Any], *, cwd: PathLike | None = None, call_id: str | None = None
    ) -> Result:
        return self._entry.submit_blocking(ToolCall(tool, input, cwd), CallOptions(call_id=call_id, runs=True))

    def authorize(
        self,
        tool: str,
        input: Mapping[str, Any],
        *,
        cwd: PathLike | None = None,
        call_id: str | None = None,
        defer: Defer = False,
    ) -> Result:
        return self._entry.submit_blocking(ToolCall(tool, input, cwd), CallOptions(call_id=call_id, defer=defer))

    def handoff(self) -> dict[str, Any]:
        return self._handoff()

    def close(self) -> None:
        for running in self._begin_closing():
            blocking_driver.wait_for(running.ended)
        self._entry.setup.close(self._node)
        self._tree.require_nothing_lingering()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
