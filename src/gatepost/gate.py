"""The gate: a call in, a verdict out."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from msgspec.structs import replace

from gatepost.confinement import Sandbox
from gatepost.engine.grants import Grant
from gatepost.engine.judging import Judgement, judge
from gatepost.engine.state import GateState, ToolCall
from gatepost.errors import PolicyError, UsageError
from gatepost.history import NO_HISTORY, History
from gatepost.paths.workspace import PathLike, Workspace
from gatepost.policies.callbacks import BY_MODE, Permission, as_policy
from gatepost.policies.modes import parse_mode
from gatepost.rules.mistakes import mistakes_in
from gatepost.rules.targets import Paths
from gatepost.steps import run_async, run_blocking
from gatepost.tools.spec import Tool
from gatepost.verdicts import Mode, Verdict

if TYPE_CHECKING:  # a check needs no session, so that code is loaded when one is opened
    from gatepost.session.options import SessionOptions
    from gatepost.session.sessions import Session, SyncSession


class Gate:
    """Judges tool calls. It cannot be changed once built, and any thread may use it."""

    __slots__ = ("_mode", "_policy", "_sandbox", "_state", "_tools", "_workspace")

    def __init__(
        self,
        workspace: PathLike = ".",
        permission: Permission | None = None,
        *,
        mode: str | None = None,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        roots: Iterable[PathLike] = (),
        sandbox: bool | str | Sandbox | None = None,
    ) -> None:
        """`permission` is a mode's name, a policy or a callback. `tools` join the built-in ones, or replace them."""
        if isinstance(permission, str):
            permission, mode = None, parse_mode(permission) if mode is None else mode
        self._policy = BY_MODE if permission is None else as_policy(permission)
        self._mode = None if mode is None else parse_mode(mode)
        self._workspace = Workspace.at(workspace, [roots] if isinstance(roots, str | os.PathLike) else roots)
        self._tools = _by_name([tools] if isinstance(tools, Tool) or callable(tools) else tools)
        self._sandbox = _opened(sandbox) if sandbox else None
        self._state: GateState | None = None
        self._check_rules()

    def _check_rules(self) -> None:
        _warn_of_mistakes(self.state())

    @property
    def workspace(self) -> str:
        return self._workspace.root

    @property
    def mode(self) -> Mode:
        """The mode in force."""
        return self.state().mode

    @property
    def tools(self) -> Mapping[str, Tool]:
        return dict(self.state().tools)

    @property
    def sandbox(self) -> Sandbox | None:
        return self._sandbox

    def state(self) -> GateState:
        """All that a call would be judged by at this moment. A policy file that has changed is read again."""
        policy, state = self._policy.current(), self._state
        if state is None or state.policy is not policy:
            state = replace(GateState.of(policy, self._workspace, self._tools, self._mode), fetch_spending=_spent)
            if self._sandbox:
                state = replace(state, sandboxed=None, kept_variables=getattr(self._sandbox, "keep_env", ()))
            self._state = state
        return state

    def check(
        self,
        tool: str,
        input: Mapping[str, Any],
        *,
        cwd: PathLike | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> Verdict:
        """Judge a call without running, asking or recording anything. `cwd` is where its relative paths start."""
        state = self.state() if context is None else self.state().with_context(context)
        return run_blocking(judge(ToolCall(tool, input, cwd), state)).verdict

    async def acheck(
        self,
        tool: str,
        input: Mapping[str, Any],
        *,
        cwd: PathLike | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> Verdict:
        """`check`, for a policy with async code in it."""
        return (await run_async(judge(ToolCall(tool, input, cwd), self.state().with_context(context)))).verdict

    def judge(
        self,
        call: ToolCall,
        *,
        sandboxed: bool = False,
        host_sandbox: bool = False,
        fetch_grants: Callable[[], Sequence[Grant]] | None = None,
        context: Mapping[str, Any] | None = None,
        history: History = NO_HISTORY,
        fetch_spending: Callable[[Sequence[str]], Mapping[str, int]] | None = None,
    ) -> Judgement:
        """`check` for a front end, which says where grants are kept, and whether commands would be sandboxed.

        With `sandboxed` every command would be, and with `host_sandbox` each line that does not belong outside.
        """
        state = replace(self.state(), sandboxed=sandboxed, fetch_grants=fetch_grants, history=history)
        state = replace(state, host_sandbox=host_sandbox, fetch_spending=fetch_spending or _spent)
        return run_blocking(judge(call, state.with_context(context)))

    def session(self, **options: Unpack[SessionOptions]) -> Session:
        """The whole pipeline, for async code: judge, ask, audit, run."""
        from gatepost.session.sessions import Session, open_session

        return open_session(Session, self.state, self._sandbox, options)

    def sync_session(self, **options: Unpack[SessionOptions]) -> SyncSession:
        """`session`, for blocking code."""
        from gatepost.session.sessions import SyncSession, open_session

        return open_session(SyncSession, self.state, self._sandbox, options)


class QuietGate(Gate):
    """A gate that does not look through its rules for mistakes to warn of, where nobody would read a warning."""

    __slots__ = ()

    def _check_rules(self) -> None:
        pass


def _by_name(tools: Iterable[Tool | Callable[..., Any]]) -> dict[str, Tool]:
    found: dict[str, Tool] = {}
    for given in tools:
        if not isinstance(given, Tool):
            if not callable(given):
                raise UsageError(f"`{given!r}` is not a tool", help="pass a typed function, or one made with `@tool`")
            from gatepost.tools.decorator import tool

            given = tool(given)
        if given.name in found:
            raise PolicyError(f"two tools are named `{given.name}`")
        found[given.name] = given
    return found


def _spent(budgets: Sequence[str]) -> Mapping[str, int]:
    from gatepost.stores import spent_in

    return spent_in(None, budgets)


def _opened(sandbox: bool | str | Sandbox) -> Sandbox:
    from gatepost.sandbox import open_sandbox

    return open_sandbox(sandbox)


def _warn_of_mistakes(state: GateState) -> None:
    for entry in state.policy.entries():
        for mistake in mistakes_in(entry.rule, state.tools):
            warnings.warn(str(mistake), stacklevel=4)
        for target in entry.rule.targets:
            if isinstance(target, Paths) and target.glob.misplaced(state.workspace):
                text = target.glob.text
                advice = f"write `.{text}` for that, or `/{text}` if you do mean the absolute path"
                warnings.warn(f"`{text}` is absolute, but exists only under the workspace; {advice}", stacklevel=4)
