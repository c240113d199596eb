"""One call's way through a session: judge, ask, audit, run."""

from __future__ import annotations

import time
from contextlib import nullcontext, suppress
from functools import partial
from typing import Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from gatepost.audit import Event
from gatepost.digests import exact_text
from gatepost.engine.grants import Grant
from gatepost.engine.history_changes import for_refused_call, is_noted
from gatepost.engine.judging import Judgement, denial, judge, working_folder
from gatepost.engine.state import GateState, ToolCall
from gatepost.errors import AuthorityError, describe
from gatepost.policies.answers import Answers
from gatepost.rules import own_files
from gatepost.rules.call import Call
from gatepost.rules.earlier import NO_NEEDS, HistoryNeeds
from gatepost.session.approvals import LIFTED, Approval, ApprovalRequest, Approver, StoredApproval, StoredApprover
from gatepost.session.blocking_driver import Cancelled, Flow, ToolStep, Wait
from gatepost.session.memory import Spending
from gatepost.session.options import CallOptions, HostPrompt
from gatepost.session.results import Outcome, Result
from gatepost.session.setup import SessionSetup
from gatepost.session.tree import Latch, RunningCall
from gatepost.steps import BlockingStep, Fault, Step, UncancellableStep
from gatepost.tools.builtin import BUILT_IN_TOOLS
from gatepost.tools.inputs import copy_input
from gatepost.tools.spec import InvalidInput, ToolContext, ToolError
from gatepost.verdicts import Allow, Verdict, label

T = TypeVar("T")

MAX_PROMPTS = 5
"""How often one call may be put to a person, when what it would do keeps changing meanwhile."""
_MAX_RACES = 20
_HISTORY_FAILED = "the session's history could not be kept"
_ORDER_WAIT = 0.05
"""Seconds that a call waits for the verdicts on earlier ones, since one of them may interrupt the request."""
_EDITORS = (BUILT_IN_TOOLS["write_file"], BUILT_IN_TOOLS["edit_file"])
_REFUSALS: dict[Outcome, str] = {
    "denied": "Permission denied",
    "cancelled": "The call was cancelled",
    "expired": "Nobody answered in time, so the call did not run",
    "deferred": "Approval is needed",
}


class Ending(Struct, frozen=True):
    """How a call's fate was settled, as its audit event tells it."""

    outcome: Outcome
    by: Literal["policy", "user", "auto"]
    reason: str
    approval: Approval | None = None


def _refused(approval: Approval, why: str) -> Ending:
    return Ending("denied", "user", f"a person refused it: {why}" if why else "a person refused it", approval)


def _who_answered(approval: Approval) -> tuple[str, ...]:
    if isinstance(approval, StoredApproval):
        return approval.approvers
    return (str(approval.approver),) if approval.approver else ()


def _wait_for(turn: Latch) -> Flow[None]:
    yield Wait(turn)


class CallPipeline:
    """Takes one call to its result. It is a generator of steps, which a blocking or an async driver performs."""

    def __init__(self, setup: SessionSetup, running: RunningCall, given: ToolCall, options: CallOptions) -> None:
        self._setup, self._tree, self._running, self._options = setup, setup.tree, running, options
        self._given = replace(given, signal=running.signal)
        with suppress(Exception):  # judging says what is wrong with it
            self._given = replace(self._given, input=copy_input(given.input))
        self._approver = setup.on_approval or options.approver
        self._answers, self._trace = Answers(), setup.new_trace()
        self._state = state = self._current_state()
        self._cwd = state.workspace.root
        self._judgement = Judgement(denial(state, given.tool, self._given.input, "the call was not judged"), state)
        """The one that is enforced. In a dry run, that is only what a dry run cannot suspend."""
        self._simulated: Verdict | None = None
        self._stored_grants: list[Grant] = []
        """Those that the call was last judged with."""
        self._new_grant: Grant | None = None
        self._memory = setup.memory
        self._spending: Spending | None = None

    def flow(self) -> Flow[Result]:
        ending = yield from self._decide()
        self._running.judged.open()
        if ending.outcome == "allowed" and not self._tree.start(self._running):
            ending = self._cancelled()
        ending = yield from self._record(self._remember(ending))
        if ending.outcome == "allowed":
            ending = yield from self._take_effect(ending)
        yield from self._settle_history(ending)
        if self._trace:
            self._trace.report(self._event(ending), self._state.policy.settings.redact)
        result = self._result(ending)
        runs = result.allowed and self._options.runs
        # A built-in edit is quick. It keeps its turn to the end, so that the next prompt's diff starts from it.
        if not (runs and any(self._call.tool is tool for tool in _EDITORS)):
            self._tree.leave_queue(self._running)
        if runs:
            result = yield from self._run(result)
            self._remember_output(result)
        return replace(result, interrupt=True) if self._running.interrupted else result

    def _current_state(self) -> GateState:
        state = self._setup.state(self._running.node)
        if self._options.tool:
            state = state.with_tools([self._options.tool])
        # A host runs its own tools, and does not use the gate's sandbox for them.
        return state if self._options.runs else replace(state, sandboxed=False, host_sandbox=self._setup.host_sandbox)

    def _judge(self, *, with_new_grants: bool = True) -> Flow[Verdict]:
        self._state = state = self._current_state()
        self._cwd = working_folder(self._given, state)
        lookup, seen_before, self._stored_grants = self._setup.grants, self._stored_grants, []

        def fetch_grants() -> list[Grant]:
            found = lookup.in_store(state.workspace.root)
            self._stored_grants = [grant for grant in found if with_new_grants or grant in seen_before]
            return self._stored_grants

        if lookup.has_store():
            state = replace(state, fetch_grants=fetch_grants)
        judgement, self._simulated = (yield from judge(self._given, state, self._answers)), None
        if state.fetch_grants and judgement.verdict.decision != "deny" and self._running.signal.cancelled:
            raise Cancelled
        if self._setup.is_dry_run(state):
            simulated = replace(judgement.verdict, input=self._given.input)
            judgement = yield from judge(self._given, state.in_dry_run(), self._answers)
            self._simulated = simulated if judgement.verdict.decision == "allow" else None
        elif judgement.interrupt:
            self._tree.interrupt(self._running)
        call = judgement.call
        if call and self._options.runs and not call.tool.run and judgement.verdict.decision != "deny":
            verdict = denial(state, call.name, self._given.input, f"there is no tool `{call.name}` to run")
            judgement, self._simulated = Judgement(verdict, state), None
        self._judgement = judgement
        if judgement.needs is not NO_NEEDS:
            self._memory.add_needs(judgement.needs)
        if judgement.call:  # a callback may have rewritten the input
            self._given = replace(self._given, input=judgement.call.input)
        return judgement.verdict

    def _judge_if_changed(self) -> Flow[Verdict]:
        """Judge again if the rules or the mode have changed, as they may have while users' code ran."""
        for _ in range(MAX_PROMPTS):
            # Calls that run side by side keep adding to the history, so that alone is no reason to judge again.
            unchanged = replace(self._current_state(), history=self._state.history) == self._state
            if self._judgement.verdict.decision == "deny" or unchanged:
                return self._judgement.verdict
            yield from self._judge()
        raise Fault("the rules kept changing while the call was being judged")

    def _decide(self) -> Flow[Ending]:
        try:
            if (yield from self._judge()).decision != "deny":
                yield from self._keep_order()
                yield from self._judge_if_changed()
            for _ in range(_MAX_RACES):
                ending = self._settled() or (yield from self._ask())
                if not self._may_run(ending) or (yield from self._let_through(ending)):
                    return ending
                self._tree.leave_queue(self._running)
                yield from self._judge()
            raise Fault("other calls kept changing what this one is judged by")
        except Cancelled:
            return self._cancelled()
        except Exception as error:
            return Ending("denied", "auto", describe(error))

    def _may_run(self, ending: Ending) -> bool:
        return ending.outcome == "allowed" or (ending.outcome == "deferred" and not self._options.comes_back)

    def _let_through(self, ending: Ending) -> Flow[bool]:
        """Reserve what the call spends, and note it. False if another call got there first and changed its verdict."""
        if self._running.signal.cancelled:
            raise Cancelled
        needs = self._needs()
        if needs is NO_NEEDS and not self._judgement.charges and is_noted(self._call, self._state.history):
            return True
        reported = ending.outcome == "deferred" and isinstance(self._options.defer, HostPrompt)
        try:
            self._spending = yield from self._memory.let_through(self._judgement, needs, reported=reported)
        except OSError as error:
            raise Fault(f"{_HISTORY_FAILED}: {describe(error)}") from error
        return self._spending is not None

    def _needs(self) -> HistoryNeeds:
        return self._memory.needs(self._state.whole_policy.needs)

    def _settle_history(self, ending: Ending) -> Flow[None]:
        """Note how the call ended. A failure here loses only what would loosen a later verdict, or a row's count."""
        if not self._spending and self._may_run(ending):  # There was nothing new to note.
            return
        if self._spending and not self._may_run(ending):
            yield BlockingStep("the store", self._spending.give_back, ())
        with suppress(Exception):
            if ending.outcome == "allowed":
                self._memory.confirm(self._call, self._needs())
            elif ending.outcome in ("denied", "expired") and not self._setup.is_dry_run(self._state):
                self._memory.update(partial(for_refused_call, self._judgement.charges))

    def _remember_output(self, result: Result) -> None:
        with suppress(Exception):  # The next call notes the same of its files, and an unseen output is cause for doubt.
            self._memory.note(own_files.notes_after(self._memory.history(), time.time_ns()))
            if self._needs().wants(self._call.name):  # An error often quotes the input, so it vouches for nothing.
                self._memory.record(self._call.name, None if result.error else result.output)

    def _keep_order(self) -> Flow[None]:
        """Calls that were made together keep their order, even if their callbacks end in another."""
        deadline = time.monotonic() + _ORDER_WAIT
        for other in self._tree.calls():
            if other is self._running:
                return
            if not other.judged.is_open and (left := deadline - time.monotonic()) > 0:
                yield Wait(other.judged, left)

    def _cancelled(self) -> Ending:
        return Ending("cancelled", "auto", self._running.signal.reason or "the request was interrupted")

    def _settled(self) -> Ending | None:
        """How the call ends, if no person needs to be asked."""
        verdict, defer = self._judgement.verdict, self._options.defer
        if verdict.decision == "deny":
            return Ending("denied", "auto" if verdict.deciding.fault else "policy", verdict.reason)
        if refusal := self._options.refusal:
            return _refused(refusal.approval, refusal.asked_because)
        if verdict.quorum > 1:
            reason = f"it needs {verdict.quorum} approvers, which only the inbox can gather: {verdict.reason}"
            return None if isinstance(self._approver, StoredApprover) else Ending("denied", "auto", reason)
        if isinstance(defer, HostPrompt) and self._state.policy.settings.approvers and defer.prompts(verdict):
            from gatepost.session.asking import with_authority

            with_authority(Approval("allow"), self._judgement)  # The host does not say who answered, so check now.
        if callable(defer) and defer(verdict):
            return Ending("deferred", "policy", (self._simulated or verdict).reason)
        if verdict.decision == "allow":
            return Ending("allowed", "policy", (self._simulated or verdict).reason)
        if grant := self._judgement.approved_by:
            approval = Approval("allow", approver=grant.approver)
            return Ending("allowed", "user", "this exact call was approved for the session", approval)
        if self._approver is not None:
            return None
        if defer is True:
            return Ending("deferred", "policy", verdict.reason)
        return Ending("denied", "auto", f"it needs approval, and there is nobody to ask: {verdict.reason}")

    def _ask(self) -> Flow[Ending]:
        from gatepost.session.diffs import is_stale

        assert self._approver is not None
        if self._tree.is_within_prompt(self._running):
            reason = "it needs approval, and was made while answering another call, which it would wait for"
            return Ending("denied", "auto", f"{reason}: {self._judgement.verdict.reason}")
        turn = self._tree.queue(self._running)
        self._running.judged.open()
        if not turn.is_open:
            yield from self._without_host_lock(_wait_for(turn))
            yield from self._judge()
        yield from self._judge_if_changed()
        for _ in range(MAX_PROMPTS):
            if settled := self._settled():
                return settled
            request, approval = yield from self._without_host_lock(self._prompt(self._approver))
            if approval is LIFTED or (approval.decision == "allow" and is_stale(request.diff, self._call)):
                yield from self._judge()
            elif approval.decision == "expired":
                return Ending("expired", "auto", request.reason, approval)
            elif approval.decision == "deny":
                return _refused(approval, request.reason)
            else:
                try:
                    if ending := (yield from self._confirm(request, approval)):
                        return ending
                except AuthorityError as error:
                    return Ending("denied", "auto", describe(error), approval)
        return Ending("denied", "auto", "what the call would do kept changing while it was being approved")

    def _prompt(self, approver: Approver) -> Flow[tuple[ApprovalRequest, Approval]]:
        from gatepost.session.asking import ask, build_request

        request = yield from build_request(self._setup, self._running, self._judgement, approver)
        return request, (yield from ask(approver, request))

    def _without_host_lock(self, wait: Flow[T]) -> Flow[T]:
        """Wait for a person without keeping other calls waiting. The call must be judged again afterwards."""
        if (lock := self._options.lock) is not None:
            lock.release()
        with self._trace.waiting() if self._trace else nullcontext():
            result = yield from wait
        if lock is not None:
            yield Step("the host's lock", lock.take, ())
        return result

    def _confirm(self, request: ApprovalRequest, approval: Approval) -> Flow[Ending | None]:
        """Judge again after a yes. None if the call is no longer the one that was approved."""
        from gatepost.session.asking import make_grant, with_authority

        approval = with_authority(approval, self._judgement)
        input = self._given.input
        try:
            approved = input if approval.updated_input is None else copy_input(approval.updated_input)
        except InvalidInput as error:
            raise Fault(f"the approver's input is invalid: {error}") from error
        if edited := approved is not input and exact_text(approved) != exact_text(input):
            self._given, self._answers = replace(self._given, input=approved), Answers()
        yield from self._judge(with_new_grants=False)  # the audit event must credit the answer, and not its grant
        verdict = yield from self._judge_if_changed()
        if verdict.decision == "deny":
            return replace(self._settled() or self._cancelled(), approval=approval)
        if verdict.decision == "ask":
            shown = {label(finding.action) for finding in request.findings}
            saw_all = edited or all(label(finding.action) in shown for finding in verdict.asks)
            asks_more = verdict.quorum > request.verdict.quorum or not verdict.limits <= request.verdict.limits
            if self._given.input != approved or not saw_all or asks_more:
                return None
            if verdict.quorum > max(len(_who_answered(approval)), 1):  # An earlier release knows of no quorum.
                return Ending("denied", "auto", f"it needs {verdict.quorum} approvers, and fewer answered", approval)
            approval = with_authority(approval, self._judgement)  # The input or the policy may have changed.
            if approval.scope != "once" and not isinstance(approval, StoredApproval):
                grant = make_grant(self._setup, request, approval, self._judgement, edited=edited)
                self._new_grant = yield from grant
        return Ending("allowed", "user", f"a person approved it: {request.reason}", approval)

    @property
    def _call(self) -> Call:
        assert self._judgement.call is not None
        return self._judgement.call

    def _remember(self, ending: Ending) -> Ending:
        """Add to the session's history a call that will run, or that its host may let run."""
        if ending.outcome not in ("allowed", "deferred") or self._judgement.call is None:
            return ending
        asked = ending.outcome == "deferred" and not all(f.by_default for f in self._judgement.verdict.asks)
        try:
            now = time.time_ns()
            self._memory.note(own_files.notes_after(self._memory.history(), now))
            self._memory.note(own_files.notes_before(self._call, now, may_be_refused=asked))
        except Exception as error:
            return Ending("denied", "auto", f"{_HISTORY_FAILED}: {describe(error)}")
        return ending

    def _record(self, ending: Ending) -> Flow[Ending]:
        if not self._setup.recorder.listens:
            return ending
        failure = yield from self._setup.recorder.record(self._event(ending), self._state.policy.settings.redact)
        return Ending("denied", "auto", failure) if failure else ending

    def _event(self, ending: Ending) -> Event:
        verdict, state, approval = self._simulated or self._judgement.verdict, self._state, ending.approval
        call, defer = self._judgement.call, self._options.defer
        prompted = None
        if isinstance(defer, HostPrompt) and ending.outcome == "deferred":
            prompted = defer.prompts(self._judgement.verdict)
        return Event(
            session=self._tree.id,
            agent=self._running.node.agent,
            call_id=self._running.call_id,
            tool=verdict.tool,
            input=verdict.input,
            cwd=self._cwd,
            workspace=state.workspace.root,
            host=self._setup.host,
            context=state.context or None,
            shells=tuple(call.tool.shells) if call and call.tool.command and self._setup.host else None,
            runs=verdict.runs,
            decision=verdict.decision,
            by=ending.by,
            outcome=ending.outcome,
            reason=ending.reason,
            prompted=prompted,
            rules=verdict.rules,
            mode=state.mode,
            simulated=self._simulated is not None,
            approver=str(approval.approver) if approval and approval.approver else None,
            approvers=(approval and _who_answered(approval)) or None,
            policy=state.policy.digest,
            note=str(approval.note) if approval and approval.note else None,
        )

    def _take_effect(self, ending: Ending) -> Flow[Ending]:
        """Apply what was to happen only if the call is finally allowed: effects, rule changes and a session's grant."""
        if self._running.signal.cancelled:
            return self._cancelled()
        answers = () if self._setup.is_dry_run(self._state) else self._answers
        allows = [(said.depth, said.answer) for said in answers if isinstance(said.answer, Allow)]
        if on_effect := self._setup.on_effect:
            try:
                for effect in (effect for _, allow in allows for effect in allow.effects):
                    yield UncancellableStep("`on_effect`", on_effect, (effect,))
            except (Exception, Cancelled) as error:
                return Ending("denied", "auto", f"`on_effect` raised {describe(error)}")
        if self._running.signal.cancelled:
            return self._cancelled()
        from_root = list(self._running.node.upward())[::-1]
        with self._tree.lock:
            for depth, allow in allows:
                for change in allow.updated_permissions:
                    from_root[depth].change_rules(change)
            if self._new_grant:
                self._tree.grants += (self._new_grant,)
        return ending

    def _result(self, ending: Ending) -> Result:
        note = str(ending.approval.note or "") if ending.approval else ""
        refusal = None
        if ending.outcome != "allowed":
            refusal = f"{_REFUSALS[ending.outcome]}: {ending.reason}"
            refusal += f"\nNote from the approver: {note}" if note else ""
        verdict = self._simulated or self._judgement.verdict
        return Result(verdict=verdict, outcome=ending.outcome, output=refusal, input=self._given.input, note=note)

    def _run(self, result: Result) -> Flow[Result]:
        from gatepost.engine.probes import readable
        from gatepost.sandbox.commands import ConfinedCall

        call, state = self._call, self._judgement.state
        if not state.policy_only:  # rules that this call's own callback has added already hide files from it
            now, grants = self._current_state(), (*state.grants, *self._stored_grants)
            state = replace(state, session_rules=now.session_rules, children=now.children, grants=grants)
        assert call.tool.run is not None
        confined = ConfinedCall(state.whole_policy, call, self._tree.id)
        context = ToolContext(
            call.workspace,
            call.cwd,
            self._running.signal,
            readable(call, state),
            self._setup.sandbox,
            confined.confinement,
            confined.explain_failure,
        )
        try:
            output = yield ToolStep(f"tool `{call.name}`", call.tool.run, (copy_input(call.arguments), context))
        except Cancelled:
            return replace(result, ran=True, error=True, output="The call was cancelled while it ran.")
        except Exception as error:
            text = str(error) if isinstance(error, ToolError) else describe(error)
            return replace(result, ran=True, error=True, output=f"Error: {text}")
        return replace(result, ran=True, output=output)
