"""What a session shares with all its children: the calls in flight, the line for the prompt, what people granted."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Literal

from gatepost.engine.inheritance import Level, OwnRules
from gatepost.errors import UsageError
from gatepost.signals import Signal

if TYPE_CHECKING:
    from gatepost.stores.records import Grant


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

    def __init__(self, level: Level, call_id: str | None) -> None:
        self.level = level
        self.call_id = call_id or os.urandom(8).hex()
        self.outer = ENCLOSING.get()
        self.signal = Signal()
        self.stage: Literal["deciding", "running"] = "deciding"
        self.interrupted = False
        self.judged = Latch()
        """Opens once the call is decided, or has its place in the line for the prompt."""
        self.landed = Latch()
        self.straggler: Latch | None = None
        """Opens when the code that ignored this call's cancellation ends."""


ENCLOSING: ContextVar[RunningCall | None] = ContextVar("enclosing", default=None)
"""The call that this code runs within, as a subagent runs within the tool that started it."""
_INTERRUPTED = "the request was interrupted"


def enclosing(flight: RunningCall | None) -> Iterator[RunningCall]:
    """`flight`, and the calls that it runs within."""
    while flight:
        yield flight
        flight = flight.outer


class SessionTree:
    def __init__(self, session_id: str | None = None) -> None:
        self.id = session_id or os.urandom(8).hex()
        self.lock = threading.RLock()
        self.granted = OwnRules()
        self.remembered: set[str] = set()
        """Digests of the exact calls that were approved for the session."""
        self.expiring: tuple[Grant, ...] = ()
        """What was approved for the session with an expiry."""
        self._flights: list[RunningCall] = []
        self._line: list[tuple[RunningCall, Latch]] = []
        self._stragglers: dict[Latch, str] = {}

    def take_off(self, level: Level, call_id: str | None) -> RunningCall:
        flight = RunningCall(level, call_id)
        with self.lock:
            self.require_quiet()
            self._flights.append(flight)
            # It belongs to the same request as the call around it, and so may be over before it starts.
            if (outer := flight.outer) and outer in self._flights and (outer.interrupted or outer.signal.cancelled):
                flight.interrupted = outer.interrupted
                flight.signal.cancel(outer.signal.reason or _INTERRUPTED)
        return flight

    def land(self, flight: RunningCall) -> None:
        with self.lock:
            self._flights.remove(flight)
        flight.outer = None  # or calls that each start the next would all be kept
        flight.judged.open()
        flight.landed.open()

    def flights(self, level: Level | None = None) -> list[RunningCall]:
        """The calls in flight, oldest first: all, or those of a session and its children."""
        with self.lock:
            return [flight for flight in self._flights if level is None or level in flight.level.upward()]

    def start(self, flight: RunningCall) -> bool:
        """Put a call past the reach of an interrupt. False if it is too late."""
        with self.lock:
            flight.stage = "running"
            return not (flight.signal.cancelled or flight.interrupted)

    def interrupt(self, by: RunningCall) -> None:
        """Cancel the calls that have not started. Those that have may finish, and their results tell of it."""
        with self.lock:
            waiting = [flight for flight in self._flights if flight.stage == "deciding" and flight is not by]
            for flight in self._flights:
                flight.interrupted = True
        for flight in reversed(waiting):  # so that none gets its turn as those ahead of it leave
            flight.signal.cancel(_INTERRUPTED)

    def queue(self, flight: RunningCall) -> Latch:
        """Join the line for the prompt. The latch opens at this call's turn."""
        turn = Latch()
        with self.lock:
            self._line.append((flight, turn))
            first = len(self._line) == 1
        if first:
            turn.open()
        return turn

    def is_within_prompt(self, flight: RunningCall) -> bool:
        """Whether the call whose turn it is made this one, from its approver or a listener."""
        with self.lock:
            return bool(self._line) and self._line[0][0] in enclosing(flight.outer)

    def leave_queue(self, flight: RunningCall) -> None:
        if flight.straggler and not flight.straggler.is_open:  # its prompt is still open
            flight.straggler.then(lambda: self.leave_queue(flight))
            return
        with self.lock:
            self._line = [place for place in self._line if place[0] is not flight]
            following = self._line[0][1] if self._line else None
        if following:
            following.open()

    def track(self, flight: RunningCall, name: str, ended: Latch) -> None:
        """Keep hold of code that goes on after its call was cancelled."""
        flight.straggler = ended
        with self.lock:
            self._stragglers[ended] = name

    def require_quiet(self) -> None:
        with self.lock:
            self._stragglers = {ended: name for ended, name in self._stragglers.items() if not ended.is_open}
            names = ", ".join(self._stragglers.values())
        if names:
            fix = "wait for it to end, and make it stop when `request.signal` is set"
            raise SessionBusy(f"{names} is still running, though its call was cancelled", help=fix)
