"""Gives each of an agent's conversations its own session, so that one user's grants and history reach no other."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias, cast

from msgspec import Struct

from gatepost.digests import exact_text
from gatepost.engine.state import ToolCall
from gatepost.errors import UsageError
from gatepost.gate import Gate
from gatepost.history import USER
from gatepost.hosts.frameworks.bridge import FrameworkBridge, GateOrSession
from gatepost.paths.workspace import PathLike
from gatepost.rules.earlier import CALLED
from gatepost.session.entry import SessionEntry
from gatepost.session.options import SessionOptions, SharedOptions
from gatepost.session.tree import ENCLOSING

MAX_CONVERSATIONS = 1000
"""How many are remembered. One that is forgotten gets a new session, as it would in another process."""


class PastCall(Struct, frozen=True):
    """A call that a conversation's messages show."""

    id: str | None
    name: str
    input: Any
    ran: bool | None
    """None if only its output says that it was refused. A web page can say so too, so it is noted but not charged."""


Past: TypeAlias = Callable[[], Iterable[PastCall] | None]
"""Gives the calls of a conversation that have a result, or None if the framework does not show them."""


class AdapterOptions(SharedOptions, total=False):
    """A session's options, of which two may also be a function of the framework's object for a run."""

    context: Mapping[str, Any] | Callable[[Any], Mapping[str, Any] | None] | None
    session_id: str | Callable[[Any], str] | None


class RunningTool:
    """A host's tool, while it runs. Set `output` if it succeeds."""

    def __init__(self, conversations: Conversations, bridge: FrameworkBridge) -> None:
        self.conversations, self.bridge = conversations, bridge
        self.output: Any = None
        self.ended = False


_RUNNING_TOOL: ContextVar[RunningTool | None] = ContextVar("running tool", default=None)


class Conversations:
    """The sessions of one adapter. `first` serves the first conversation, and its mode holds for all."""

    def __init__(self, source: GateOrSession, host: str, options: AdapterOptions, cwd: PathLike | None = None) -> None:
        given: dict[str, Any] = dict(options)
        self._functions = {name: given[name] for name in ("context", "session_id") if callable(given.get(name))}
        fixed = {name: value for name, value in given.items() if name not in self._functions}
        # An open session, a saved one or one with a fixed name says that all runs are one conversation.
        self._is_one = not isinstance(source, Gate) or any(fixed.get(name) for name in ("resume", "session_id"))
        if self._is_one and self._functions:
            problem = f"`{next(iter(self._functions))}` cannot be a function when all runs share one session"
            raise UsageError(problem, help="pass the gate, with no `resume` and no fixed `session_id`")
        self._source, self._host, self._options, self._cwd = source, host, cast("SessionOptions", fixed), cwd
        self.first = FrameworkBridge(source, host, self._options, cwd)
        self._first_is_free = not self._functions
        self._lock = threading.Lock()
        self._bridges: dict[Hashable, FrameworkBridge] = {}

    def find(self, conversation: Hashable, run: Any, past: Past) -> FrameworkBridge:
        """The session of a run, given the framework's own name for its conversation."""
        outer = running if (running := _RUNNING_TOOL.get()) and not running.ended else None
        if outer and outer.conversations is self:
            return outer.bridge
        if self._is_one:
            return self.first
        own = {name: function(run) for name, function in self._functions.items()}
        if "session_id" in own and not (isinstance(own["session_id"], str) and own["session_id"]):
            raise UsageError("the function `session_id` must return a name for the conversation")
        # A conversation's name may come from a client, so another context always gets another session.
        parent = outer.bridge if outer else None
        key = own.get("session_id", conversation), exact_text(own.get("context")), parent
        with self._lock:
            if (bridge := self._bridges.get(key)) is None:
                bridge = self._open(own, parent, past)
            elif bridge.known_calls is not None:
                _note_new_calls(bridge.entry, past() or (), bridge.known_calls)
            self._bridges[key] = self._bridges.pop(key, bridge)  # The one that was used longest ago comes first.
            if len(self._bridges) > MAX_CONVERSATIONS:
                del self._bridges[next(iter(self._bridges))]
        return bridge

    def hear(self, bridge: FrameworkBridge, texts: Iterable[str]) -> None:
        """Record a run's prompt, unless the run is a subagent's, whose prompt a model wrote."""
        if not (_RUNNING_TOOL.get() or ENCLOSING.get() or bridge.entry.node.parent) and bridge.entry.wants(USER):
            for text in filter(str.strip, texts):
                bridge.session.heard(text)

    @contextmanager
    def running(self, bridge: FrameworkBridge, tool: str) -> Iterator[RunningTool]:
        """Wrap a tool's run, so that its output is recorded and any agent that it starts counts as a subagent."""
        token = _RUNNING_TOOL.set(running := RunningTool(self, bridge))
        try:
            yield running
        finally:
            running.ended = True
            _RUNNING_TOOL.reset(token)
            bridge.entry.record(tool, running.output)

    def _open(self, own: dict[str, Any], parent: FrameworkBridge | None, past: Past) -> FrameworkBridge:
        """`parent` is the session, of another adapter, whose tool has started this run."""
        if self._first_is_free and parent is None:
            bridge, self._first_is_free = self.first, False
        else:
            options = {"context": parent.session.context if parent else None, **self._options, **own}
            bridge = FrameworkBridge(self._source, self._host, cast("SessionOptions", options), self._cwd)
            bridge.entry.follow(self.first.entry)
        # Every process writes its own calls to such a history, so they must not be noted a second time.
        is_on_disk = bool(self._options.get("history") and own.get("session_id"))
        if parent and not is_on_disk:
            bridge.entry.setup.share_history(parent.entry.setup)
        if not (is_on_disk and bridge.entry.state().history.on(CALLED)):
            if (calls := past()) is None:
                bridge.entry.note_unknown_calls()
            _note_new_calls(bridge.entry, calls or (), known := Counter[str | None]())
            bridge.known_calls = None if is_on_disk else known
        return bridge


def _note_new_calls(entry: SessionEntry, calls: Iterable[PastCall], known: Counter[str | None]) -> None:
    """Note the calls that the conversation has made elsewhere, as when a server's processes take turns with it."""
    seen: Counter[str | None] = Counter()  # Some providers use an id many times.
    for call in calls:
        seen[call.id] += 1
        if seen[call.id] > known[call.id]:
            if call.ran is not False and entry.uses_history:
                entry.note_unjudged(ToolCall(call.name, call.input), charged=bool(call.ran))
            elif call.ran is not False:
                entry.note_unknown_calls()
            known[call.id] += 1
