"""A session with its children, and what they share: the calls in progress, the queue for the prompt, and grants."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal
from weakref import WeakSet

from msgspec.structs import replace

from gatepost.engine.grants import Grant
from gatepost.engine.inheritance import NO_RULES, ChildLimits
from gatepost.errors import UsageError
from gatepost.rules.rule import Rule
from gatepost.rules.ruleset import RuleSet
from gatepost.signals import Signal
from gatepost.verdicts import AddRules, Mode, RemoveRules


class SessionNode:
    """One session in the tree, with the terms that can change while it runs: its mode and its own rules."""

    def __init__(self, parent: SessionNode | None, limits: ChildLimits) -> None:
        self.parent, self._limits = parent, limits
        self.agent, self.mode, self.rules = limits.agent, limits.mode, NO_RULES
        self.closed = False

    def upward(self) -> Iterator[SessionNode]:
        """This session, then each of its ancestors."""
        node: SessionNode | None = self
        while node:
            yield node
            node = node.parent

    def require_open(self) -> None:
        if closed := next((node for node in self.upward() if node.closed), None):
            raise UsageError(f"the session of `{closed.agent}` is closed")

    def limits(self) -> ChildLimits:
        """Its terms at this moment."""
        policy = self._limits.policy and self._limits.policy.current()
        return replace(self._limits, policy=policy, mode=self.mode, rules=self.rules)

    def change_rules(self, change: AddRules | RemoveRules) -> None:
        """The tree's lock must be held."""
        rules = {(entry.rule.effect, entry.rule.match[0]): entry.rule for entry in self.rules.entries}
        if isinstance(change, AddRules):
            rules |= {(change.effect, text): Rule(change.effect, text) for text in change.rules}
        else:
            rules = {key: rule for key, rule in rules.items() if key[1] not in change.rules}
        self.rules = RuleSet((rule, "session") for rule in rules.values())


class SessionBusy(UsageError):
    """Code that was cancelled is still running."""


class Latch:
    """Something that happens once, which blocking and async code can both wait for."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._listeners: list[Callable[[], object]] | None = []

    @property
    def is_open(self) -> bool:
        return self._listeners is None

    def open(self) -> None:
        with self._lock:
            listeners, self._listeners = self._listeners or [], None
        for listener in listeners:
            listener()

    def then(self, listener: Callable[[], object]) -> None:
        with self._lock:
            if self._listeners is not None:
                self._listeners.append(listener)
                return
        listener()


class RunningCall:
    """One call, from its start to its result."""

    def __init__(self, node: SessionNode, call_id: str | None) -> None:
        self.node = node
        self.call_id = call_id or os.urandom(8).hex()
        self.outer = ENCLOSING.get()
        self.signal = Signal()
        self.stage: Literal["deciding", "running"] = "deciding"
        self.interrupted = False
        self.judged = Latch()
        """Opens once the call is decided, or has its place in the queue for the prompt."""
        self.ended = Latch()
        self.lingering: Latch | None = None
        """Opens when the code that ignored this call's cancellation ends."""


ENCLOSING: ContextVar[RunningCall | None] = ContextVar("enclosing", default=None)
"""The call that this code runs within, as a subagent runs within the tool that started it."""
_INTERRUPTED = "the request was interrupted"


def enclosing(running: RunningCall | None) -> Iterator[RunningCall]:
    """`running`, and the calls that it runs within."""
    while running:
        yield running
        running = running.outer


class SessionTree:
    def __init__(self, session_id: str | None, mode: Mode | None) -> None:
        self.id = session_id or os.urandom(8).hex()
        self.root = SessionNode(None, ChildLimits("main", mode=mode))
        self.lock = threading.RLock()
        self.grants: tuple[Grant, ...] = ()
        """What people have approved for the session."""
        self.context: dict[str, Any] = {}
        self.followers: WeakSet[SessionTree] = WeakSet()
        """Sessions that have this one's mode, and are cancelled and closed with it. They share nothing else."""
        self._calls: list[RunningCall] = []
        self._queue: list[tuple[RunningCall, Latch]] = []
        self._lingering: dict[Latch, str] = {}

    @contextmanager
    def running(self, node: SessionNode, call_id: str | None) -> Iterator[RunningCall]:
        """Keep a call among those in progress for the length of the context."""
        running = RunningCall(node, call_id)
        outer = running.outer
        with self.lock:
            node.require_open()
            self.require_nothing_lingering()
            self._calls.append(running)
            # It belongs to the same request as the call around it, and so may be over before it starts.
            if outer and outer in self._calls and (outer.interrupted or outer.signal.cancelled):
                running.interrupted = outer.interrupted
                running.signal.cancel(outer.signal.reason or _INTERRUPTED)
        ENCLOSING.set(running)
        try:
            yield running
        finally:
            ENCLOSING.set(outer)
            self.leave_queue(running)
            with self.lock:
                self._calls.remove(running)
            running.outer = None  # otherwise a chain of calls that each start the next would never be freed
            running.judged.open()
            running.ended.open()

    def calls(self, node: SessionNode | None = None) -> list[RunningCall]:
        """The calls in progress, oldest first: all, or those of a session and its children."""
        with self.lock:
            return [running for running in self._calls if node is None or node in running.node.upward()]

    def start(self, running: RunningCall) -> bool:
        """Put a call past the reach of an interrupt. False if it is too late."""
        with self.lock:
            running.stage = "running"
            return not (running.signal.cancelled or running.interrupted)

    def interrupt(self, by: RunningCall) -> None:
        """Cancel the calls that have not started. Those that have may finish, and their results tell of it."""
        with self.lock:
            waiting = [running for running in self._calls if running.stage == "deciding" and running is not by]
            for running in self._calls:
                running.interrupted = True
        for running in reversed(waiting):  # so that none gets its turn as those ahead of it leave
            running.signal.cancel(_INTERRUPTED)

    def queue(self, running: RunningCall) -> Latch:
        """Join the queue for the prompt. The latch opens at this call's turn."""
        turn = Latch()
        with self.lock:
            self._queue.append((running, turn))
            first = len(self._queue) == 1
        if first:
            turn.open()
        return turn

    def is_within_prompt(self, running: RunningCall) -> bool:
        """Whether the call whose turn it is made this one, from its approver or a listener."""
        with self.lock:
            return bool(self._queue) and self._queue[0][0] in enclosing(running.outer)

    def leave_queue(self, running: RunningCall) -> None:
        if running.lingering and not running.lingering.is_open:  # its prompt is still open
            running.lingering.then(lambda: self.leave_queue(running))
            return
        with self.lock:
            self._queue = [place for place in self._queue if place[0] is not running]
            following = self._queue[0][1] if self._queue else None
        if following:
            following.open()

    def track(self, running: RunningCall, name: str, ended: Latch) -> None:
        """Remember code that goes on running after its call was cancelled. New calls are refused until it ends."""
        running.lingering = ended
        with self.lock:
            self._lingering[ended] = name

    def require_nothing_lingering(self) -> None:
        with self.lock:
            self._lingering = {ended: name for ended, name in self._lingering.items() if not ended.is_open}
            names = ", ".join(self._lingering.values())
        if names:
            fix = "wait for it to end, and make it stop when `request.signal` is set"
            raise SessionBusy(f"{names} is still running, though its call was cancelled", help=fix)
