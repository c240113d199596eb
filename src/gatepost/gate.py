"""The gate: a call in, a verdict out."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Unpack

from msgspec.structs import replace

from gatepost.engine.judging import Judgement, closed, judge
from gatepost.errors import PolicyError, UsageError
from gatepost.paths.places import Protected
from gatepost.paths.workspace import PathLike, Workspace, canonical
from gatepost.policies.callbacks import BY_MODE, Permission, as_policy
from gatepost.policies.modes import parse_mode
from gatepost.policies.policy import Policy
from gatepost.rules.call import Scene
from gatepost.rules.targets import Paths
from gatepost.shell.catalogue import BUILT_IN
from gatepost.steps import Steps, run_async, run_blocking
from gatepost.tools.builtin import BUILT_IN_TOOLS
from gatepost.tools.spec import Tool
from gatepost.verdicts import Mode, Verdict

if TYPE_CHECKING:
    from gatepost.confinement import Sandbox
    from gatepost.session.options import SessionOptions
    from gatepost.session.sessions import Session, SyncSession


class Gate:
    """Judges tool calls. It cannot be changed once built, and any thread may use it."""

    __slots__ = ("_latest", "_mode", "_policy", "_sandbox", "_tools", "_workspace")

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
        self._latest: tuple[Policy, Scene] | None = None
        _warn_of_misplaced_paths(*self._stand())

    @property
    def workspace(self) -> str:
        return self._workspace.root

    @property
    def mode(self) -> Mode:
        """The mode in force."""
        return self._stand()[1].mode

    @property
    def tools(self) -> Mapping[str, Tool]:
        return dict(self._stand()[1].tools)

    @property
    def sandbox(self) -> Sandbox | None:
        return self._sandbox

    def check(self, tool: str, input: Mapping[str, Any], *, cwd: PathLike | None = None) -> Verdict:
        """Judge a call without running, asking or recording anything. `cwd` is where its relative paths start."""
        return run_blocking(self._judge(tool, input, cwd)).verdict

    async def acheck(self, tool: str, input: Mapping[str, Any], *, cwd: PathLike | None = None) -> Verdict:
        """`check`, for a policy with async code in it."""
        return (await run_async(self._judge(tool, input, cwd))).verdict

    def session(self, **options: Unpack[SessionOptions]) -> Session:
        """The whole pipeline, for async code: judge, ask, audit, run."""
        from gatepost.session.sessions import Session

        return Session._open(self, options)

    def sync_session(self, **options: Unpack[SessionOptions]) -> SyncSession:
        """`session`, for blocking code."""
        from gatepost.session.sessions import SyncSession

        return SyncSession._open(self, options)

    def _stand(self) -> tuple[Policy, Scene]:
        """The policy as it is now, and the scene that it sets. The whole package uses this; users may not."""
        policy, latest = self._policy.current(), self._latest
        if latest is None or latest[0] is not policy:
            settings, own = policy.settings, self._workspace
            scene = Scene(
                workspace=Workspace.at(own.root, (*own.roots, *settings.roots)),
                cwd=own.root,
                tools={**BUILT_IN_TOOLS, **settings.tools, **self._tools},
                catalogue=BUILT_IN.extended(settings.commands) if settings.commands else BUILT_IN,
                protected=Protected.around(own.root, settings.files),
                chosen_mode=self._mode,
                mode=policy.mode(self._mode) or "default",
                sandboxed=None if self._sandbox else False,
            )
            latest = self._latest = policy, scene
        return latest

    def _judge(self, tool: str, input: Mapping[str, Any], cwd: PathLike | None) -> Steps[Judgement]:
        policy, scene = self._stand()
        if cwd is not None:
            try:
                scene = replace(scene, cwd=canonical(cwd, scene.cwd))
            except (TypeError, ValueError):
                return _refused(scene, tool, input, "invalid input: `cwd` is not a directory's path")
        return judge(policy, scene, tool, input)


def _refused(scene: Scene, tool: str, input: Mapping[str, Any], reason: str) -> Steps[Judgement]:
    yield from ()
    return Judgement(closed(scene, tool, input, reason, fault=False))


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


def _opened(sandbox: bool | str | Sandbox) -> Sandbox:
    from gatepost.sandbox import open_sandbox

    return open_sandbox(sandbox)


def _warn_of_misplaced_paths(policy: Policy, scene: Scene) -> None:
    for entry in policy.entries():
        for target in entry.rule.targets:
            if isinstance(target, Paths) and target.glob.misplaced(scene.workspace):
                text = target.glob.text
                advice = f"write `.{text}` for that, or `/{text}` if you do mean the absolute path"
                warnings.warn(f"`{text}` is absolute, but exists only under the workspace; {advice}", stacklevel=3)
