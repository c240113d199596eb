"""`Session` and its blocking twin."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

from gatepost.engine.inheritance import InheritedPolicy, Level
from gatepost.errors import UsageError, nearest
from gatepost.paths.places import Protected
from gatepost.paths.workspace import PathLike
from gatepost.policies.callbacks import Permission, as_policy
from gatepost.policies.modes import parse_mode, strictest_mode
from gatepost.rules.syntax import parse_tool_name
from gatepost.session import blocking_driver
from gatepost.session.approvals import StoredApprover
from gatepost.session.grants import GrantLookup
from gatepost.session.options import SessionOptions
from gatepost.session.pipeline import CallPipeline, Defer
from gatepost.session.recording import Recorder
from gatepost.session.results import Result
from gatepost.session.tree import ENCLOSING, RunningCall, SessionTree, enclosing
from gatepost.stores import shared_url
from gatepost.tools.spec import Tool
from gatepost.verdicts import Mode

if TYPE_CHECKING:
    from gatepost.gate import Gate
    from gatepost.policies.policy import Policy
    from gatepost.rules.call import Scene
    from gatepost.session.terms import Hold, Refusal


class Shared:
    """What a session was opened with, which its children share. An adapter gives each call a copy."""

    hold: Hold | None = None
    refusal: Refusal | None = None

    def __init__(self, gate: Gate, options: SessionOptions, root: Level) -> None:
        for name, value in options.items():
            if name not in SessionOptions.__annotations__:
                raise UsageError(
                    f"a session has no option `{name}`", help=nearest(name, SessionOptions.__annotations__)
                )
            if (name.startswith("on_") or name == "redact") and value is not None and not callable(value):
                raise UsageError(f"`{name}` must be a function")
            if name == "dry_run" and value is not None and not isinstance(value, int):  # "false" is true
                raise UsageError("`dry_run` must be `True` or `False`")
        self.gate = gate
        self.stand: Callable[[], tuple[Policy, Scene]] = gate._stand
        """What calls are judged by. An adapter adds its host's tool to that."""
        self.on_approval, self.on_effect = options.get("on_approval"), options.get("on_effect")
        self.host = options.get("host")
        store_url = self.on_approval.store_url if isinstance(self.on_approval, StoredApprover) else None
        self.recorder = Recorder(options, store_url or shared_url())
        self.family, dry_run = SessionTree(options.get("session_id")), False
        if (saved := options.get("resume")) is not None:
            from gatepost.session.handoff import restore

            self.family, dry_run = restore(saved, root, gate)
        self.keeper = GrantLookup(self.family, self.host, store_url, options.get("scopes"))
        self.dry_run = bool(options.get("dry_run", dry_run))
        self._protected: dict[tuple[Protected, tuple[str, ...]], Protected] = {}

    def protected(self, by_gate: Protected, lineage: InheritedPolicy) -> Protected:
        key = by_gate, lineage.files
        if key not in self._protected:
            self._protected[key] = by_gate.adding(lineage.files, self.recorder.logs)
        return self._protected[key]


class _Base:
    def __init__(self, shared: Shared, level: Level, parent: _Base | None = None) -> None:
        self._shared, self._level, self._parent = shared, level, parent
        self._closed = False

    @classmethod
    def _open(cls, gate: Gate, options: SessionOptions) -> Self:
        root = Level("main", None, mode=gate._stand()[1].chosen_mode)
        return cls(Shared(gate, options, root), root)

    @property
    def id(self) -> str:
        """The `session` of its audit events. Children share it."""
        return self._shared.family.id

    @property
    def agent(self) -> str:
        return self._level.agent

    @property
    def mode(self) -> Mode:
        """The mode in force."""
        *children, root = self._level.upward()
        by_policy = self._shared.gate._stand()[0].mode(root.mode) or "default"
        return strictest_mode(by_policy, *(child.mode for child in children)) or by_policy

    @property
    def tools(self) -> Mapping[str, Tool]:
        """The tools that this session may call."""
        return {name: tool for name, tool in self._shared.gate.tools.items() if self._level.offers(name)}

    def set_mode(self, mode: str) -> None:
        """Change the mode, for calls that are waiting too. A child's mode can only tighten its parent's."""
        self._level.mode = parse_mode(mode)

    def child(
        self,
        name: str,
        *,
        permission: Permission | None = None,
        tools: Iterable[str | Tool] | None = None,
        mode: str | None = None,
    ) -> Self:
        """A session for a subagent. It can do no more than this one, and less if these say so."""
        self._require_open()
        modes = [parse_mode(given) for given in (mode, permission) if isinstance(given, str)]
        policy = None if permission is None or isinstance(permission, str) else as_policy(permission).beneath_another()
        listed = [tools] if isinstance(tools, str) else tools or ()
        names = (getattr(tool, "name", getattr(tool, "__name__", tool)) for tool in listed)
        offered = None if tools is None else tuple(map(parse_tool_name, names))
        level = Level(f"{self.agent}/{name}", self._level, policy, strictest_mode(*modes), offered)
        return type(self)(self._shared, level, self)

    def cancel(self) -> None:
        """Cancel the calls in flight, its children's too. The session lives on. Any thread may call this."""
        flights = self._shared.family.flights(self._level)
        # Last first, so that no waiting call gets its turn as those ahead of it leave.
        for flight in reversed(flights):
            flight.signal.cancel()

    @contextmanager
    def _flight(self, call_id: str | None) -> Iterator[RunningCall]:
        family = self._shared.family
        with family.lock:
            self._require_open()
            flight = family.take_off(self._level, call_id)
        outer = ENCLOSING.get()
        ENCLOSING.set(flight)
        try:
            yield flight
        finally:
            ENCLOSING.set(outer)
            family.leave_queue(flight)
            family.land(flight)

    def _require_open(self) -> None:
        session: _Base | None = self
        while session:
            if session._closed:
                raise UsageError(f"the session of `{session.agent}` is closed")
            session = session._parent

    def _begin_closing(self) -> list[RunningCall]:
        with self._shared.family.lock:
            self._shared.family.require_quiet()
            self._closed = True
        self.cancel()
        # A call cannot end before the code that it runs does, and that code may be what is closing the session.
        around = list(enclosing(ENCLOSING.get()))
        return [flight for flight in self._shared.family.flights(self._level) if flight not in around]

    def _handoff(self) -> dict[str, Any]:
        from gatepost.session.handoff import save

        shared = self._shared
        if self._parent is not None:
            raise UsageError("a child cannot be handed off, as its limits would be lost", help="hand off the root")
        with shared.family.lock:
            shared.family.require_quiet()
            if shared.family.flights():
                raise UsageError("calls are still in flight", help="wait for them, or `cancel()` them first")
            return save(shared.family, self._level, shared.gate, shared.dry_run)


class Session(_Base):
    """Takes calls through the gate, an approver and the audit log. Get one from `Gate.session`."""

    async def call(
        self, tool: str, input: Mapping[str, Any], *, cwd: PathLike | None = None, call_id: str | None = None
    ) -> Result:
        """Judge, ask, audit and run. A refusal is a result, with text for the model."""
        return await self._pass(tool, input, cwd, call_id, runs=True, defer=False)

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
        return await self._pass(tool, input, cwd, call_id, runs=False, defer=defer)

    async def handoff(self) -> dict[str, Any]:
        """JSON-ready state, from which `gate.session(resume=…)` goes on, in any process."""
        return self._handoff()

    async def aclose(self) -> None:
        """Cancel what is in flight, and take no more calls."""
        from gatepost.session.async_driver import wait_for

        for flight in self._begin_closing():
            await wait_for(flight.landed)
        self._shared.family.require_quiet()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def _pass(
        self, tool: str, input: Any, cwd: PathLike | None, call_id: str | None, *, runs: bool, defer: Defer
    ) -> Result:
        from gatepost.session.async_driver import drive

        with self._flight(call_id) as flight:
            passage = CallPipeline(self._shared, flight, tool, input, cwd, runs=runs, defer=defer)
            return await drive(passage.flow(), self._shared.family, flight)


class SyncSession(_Base):
    """`Session`, for blocking code. Get one from `Gate.sync_session`."""

    def call(
        self, tool: str, input: Mapping[str, Any], *, cwd: PathLike | None = None, call_id: str | None = None
    ) -> Result:
        return self._pass(tool, input, cwd, call_id, runs=True, defer=False)

    def authorize(
        self,
        tool: str,
        input: Mapping[str, Any],
        *,
        cwd: PathLike | None = None,
        call_id: str | None = None,
        defer: Defer = False,
    ) -> Result:
        return self._pass(tool, input, cwd, call_id, runs=False, defer=defer)

    def handoff(self) -> dict[str, Any]:
        return self._handoff()

    def close(self) -> None:
        for flight in self._begin_closing():
            blocking_driver.wait_for(flight.landed)
        self._shared.family.require_quiet()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _pass(
        self, tool: str, input: Any, cwd: PathLike | None, call_id: str | None, *, runs: bool, defer: Defer
    ) -> Result:
        with self._flight(call_id) as flight:
            passage = CallPipeline(self._shared, flight, tool, input, cwd, runs=runs, defer=defer)
            return blocking_driver.drive(passage.flow(), self._shared.family, flight)
