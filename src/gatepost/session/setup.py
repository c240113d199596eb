"""What a session was opened with, which it shares with all its children."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gatepost.confinement import Sandbox
from gatepost.engine.state import GateState
from gatepost.errors import UsageError, nearest
from gatepost.history import NO_HISTORY
from gatepost.paths.places import Protected
from gatepost.paths.workspace import canonical
from gatepost.session.approvals import StoredApprover
from gatepost.session.grants import GrantLookup
from gatepost.session.history_file import HistoryFile
from gatepost.session.memory import SessionMemory
from gatepost.session.options import SessionOptions, telemetry_is_on
from gatepost.session.recording import Recorder
from gatepost.session.tree import SessionNode, SessionTree
from gatepost.stores import shared_url
from gatepost.tools.inputs import copy_context

if TYPE_CHECKING:
    from gatepost.session.telemetry import CallTrace


class SessionSetup:
    def __init__(self, gate_state: Callable[[], GateState], sandbox: Sandbox | None, options: SessionOptions) -> None:
        _check(options)
        self.gate_state, self.sandbox = gate_state, sandbox
        self.on_approval, self.on_effect = options.get("on_approval"), options.get("on_effect")
        self.host = options.get("host")
        self.host_sandbox = bool(options.get("host_sandbox"))
        store_url = self.on_approval.store_url if isinstance(self.on_approval, StoredApprover) else None
        self.recorder = Recorder(options, store_url or shared_url())
        self.tree, dry_run, history = (
            SessionTree(options.get("session_id"), gate_state().chosen_mode),
            False,
            NO_HISTORY,
        )
        if (saved := options.get("resume")) is not None:
            from gatepost.session.handoff import restore

            self.tree, dry_run, history = restore(saved, gate_state())
        if (context := options.get("context")) is not None:
            self.tree.context = copy_context(context)
        self.dry_run = bool(options.get("dry_run", dry_run))
        self.new_trace = _trace_maker(options.get("telemetry"))
        self.grants = GrantLookup(self.tree, self.host, store_url, options.get("scopes"))
        self._history_file = None
        if (folder := options.get("history")) is not None:
            self._history_file = HistoryFile(canonical(folder), self.host, self.tree.id, history)
        self.memory = SessionMemory(history, self._history_file, store_url)
        if sandbox and not (options.get("session_id") or saved):  # Nobody else could close a session of this id.
            weakref.finalize(self, _end_sandbox_session, self.tree.id, os.getpid())
        self._protected: dict[tuple[Protected, tuple[str, ...]], Protected] = {}

    def state(self, node: SessionNode) -> GateState:
        """The gate's state at this moment, with all that this session and its ancestors add to it."""
        state, root = self.gate_state(), self.tree.root
        children = tuple(child.limits() for child in reversed(list(node.upward())) if child is not root)
        policy_files = tuple(file for child in children if child.policy for file in child.policy.settings.files)
        key = state.protected, policy_files
        if key not in self._protected:  # resolving these paths is too slow to do for every call
            history = [self._history_file.folder] if self._history_file else []
            self._protected[key] = state.protected.adding((*policy_files, *history), self.recorder.logs)
        return replace(
            state.in_mode(root.mode),
            protected=self._protected[key],
            session_rules=root.rules,
            children=children,
            host=self.host,
            context=self.tree.context,
            grants=self.grants.in_session(),
            history=self.memory.history(),
            fetch_spending=self.memory.spent,
        )

    def share_history(self, other: SessionSetup) -> None:
        """Before its first call, make this session remember along with another, as a child does."""
        self.memory, self._history_file = other.memory, other._history_file
        self.memory.add_needs(self.gate_state().policy.needs)

    def is_dry_run(self, state: GateState) -> bool:
        return self.dry_run or state.policy.settings.dry_run

    def close(self, node: SessionNode) -> None:
        """End what the session's commands have left in the sandbox. A child leaves that to its root."""
        if self.sandbox and node is self.tree.root:
            _end_sandbox_session(self.tree.id, os.getpid())


def _trace_maker(wanted: bool | None) -> Callable[[], CallTrace | None]:
    if not (telemetry_is_on() if wanted is None else wanted):
        return lambda: None
    try:
        from gatepost.session.telemetry import CallTrace
    except ImportError as error:
        raise UsageError("telemetry needs OpenTelemetry", help="pip install 'gatepost[otel]'") from error
    return CallTrace


def _end_sandbox_session(session: str, owner: int) -> None:
    from gatepost.sandbox import end_session

    if os.getpid() == owner:  # A forked process has a copy of the session, and not the session.
        end_session(session)


def _check(options: SessionOptions) -> None:
    for name, value in options.items():
        if name not in SessionOptions.__annotations__:
            raise UsageError(f"a session has no option `{name}`", help=nearest(name, SessionOptions.__annotations__))
        if (name.startswith("on_") or name == "redact") and value is not None and not callable(value):
            raise UsageError(f"`{name}` must be a function")
        if name in ("dry_run", "host_sandbox") and not isinstance(value, int | None):  # the text "false" would be true
            raise UsageError(f"`{name}` must be `True` or `False`")
