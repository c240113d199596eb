"""The way into one session, for gatepost's own front ends."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from gatepost.engine.history_changes import UNKNOWN_PAST, analyse_past_call, for_passed_call
from gatepost.engine.state import GateState, ToolCall
from gatepost.history import USER
from gatepost.rules.call import Call
from gatepost.rules.earlier import NO_NEEDS, HistoryNeeds
from gatepost.session import blocking_driver
from gatepost.session.options import CallOptions
from gatepost.session.pipeline import CallPipeline
from gatepost.session.results import Result
from gatepost.session.setup import SessionSetup
from gatepost.session.tree import SessionNode
from gatepost.steps import run_blocking

if TYPE_CHECKING:
    from gatepost.rules.limits import Charge


class SessionEntry:
    """The way into one session's pipeline. `Session` and `SyncSession` wrap it, and adapters use it directly."""

    def __init__(self, setup: SessionSetup, node: SessionNode) -> None:
        self.setup, self.node = setup, node

    def state(self) -> GateState:
        return self.setup.state(self.node)

    def wants(self, source: str) -> bool:
        """Whether any rule has a use for the user's words, or for the output of the tool that is the `source`."""
        policy = self.state().whole_policy
        ends_a_row = source == USER and any(limit.counts != "calls" for limit in policy.limits)
        return ends_a_row or self.setup.memory.needs(policy.needs).wants(source)

    def record(self, source: str, text: Any) -> None:
        """`heard` or `saw`, at no cost to a policy that has no use for it."""
        if self.wants(source):
            self.setup.memory.record(source, text)

    def note_run(self, given: ToolCall) -> None:
        """Take a host's word that a call has run, which may have been left to its prompt."""
        call, charges, needs = self._as_run(given)
        self.setup.memory.confirm(call, needs)
        run_blocking(self.setup.memory.charge_late(call, charges))

    def note_unjudged(self, given: ToolCall, *, charged: bool = True) -> None:
        """Note a call that has run without this session. It counts for all that restricts, and for nothing else."""
        call, charges, needs = self._as_run(given)
        self.setup.memory.update(partial(for_passed_call, call, charges if charged else (), needs))

    def note_unknown_calls(self) -> None:
        """Note that the conversation may have made any calls without this session."""
        self.setup.memory.update(lambda _: UNKNOWN_PAST)

    @property
    def uses_history(self) -> bool:
        policy = self.state().whole_policy
        return bool(policy.limits) or self.setup.memory.needs(policy.needs) != NO_NEEDS

    def follow(self, leader: SessionEntry) -> None:
        """Take on the mode of another root session, now and later, and be cancelled and closed with it."""
        with leader.setup.tree.lock:
            self.node.mode, self.node.closed = leader.node.mode, leader.node.closed
            leader.setup.tree.followers.add(self.setup.tree)

    def _as_run(self, given: ToolCall) -> tuple[Call, list[Charge], HistoryNeeds]:
        state = self.state()
        call, policy = analyse_past_call(given, state), state.whole_policy
        charges = [charge for limit in policy.limits_on(call) if (charge := limit.charge(call))]
        return call, charges, self.setup.memory.needs(policy.needs)

    async def submit(self, call: ToolCall, options: CallOptions) -> Result:
        from gatepost.session.async_driver import drive

        with self.setup.tree.running(self.node, options.call_id) as running:
            return await drive(CallPipeline(self.setup, running, call, options).flow(), self.setup.tree, running)

    def submit_blocking(self, call: ToolCall, options: CallOptions) -> Result:
        with self.setup.tree.running(self.node, options.call_id) as running:
            flow = CallPipeline(self.setup, running, call, options).flow()
            return blocking_driver.drive(flow, self.setup.tree, running)
