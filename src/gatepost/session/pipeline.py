"""One call's way through a session: judge, ask, audit, run."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from gatepost.audit import Event
from gatepost.engine.inheritance import InheritedPolicy, Level
from gatepost.engine.judging import Judgement, closed, judge
from gatepost.errors import describe
from gatepost.paths.workspace import PathLike, canonical
from gatepost.policies.callbacks import Answers
from gatepost.policies.policy import Policy, policy
from gatepost.rules.call import Call, Scene
from gatepost.rules.faults import Fault
from gatepost.session.approvals import LIFTED, Approval, ApprovalRequest, Kept, read_approval
from gatepost.session.blocking_driver import BlockingStep, Cancelled, Flow, UncancellableStep, Wait, Work
from gatepost.session.results import Outcome, Result
from gatepost.session.tree import Latch, RunningCall
from gatepost.steps import Step
from gatepost.tools.builtin import BUILT_IN_TOOLS
from gatepost.tools.inputs import copy_input
from gatepost.tools.spec import InvalidInput, ToolContext, ToolError
from gatepost.verdicts import Allow, Deny, Verdict, label

if TYPE_CHECKING:
    from gatepost.session.sessions import Shared
    from gatepost.stores.records import Grant

T = TypeVar("T")
Defer: TypeAlias = bool | Callable[[Verdict], bool]

MAX_PROMPTS = 5
"""How often one call may be put to a person, when what it would do keeps changing meanwhile."""
_HEAD_START = 0.05
"""Seconds that a call waits for the verdicts on earlier ones, since one of them may interrupt the request."""
_EDITORS = (BUILT_IN_TOOLS["write_file"], BUILT_IN_TOOLS["edit_file"])
_ALLOW_ALL = policy(default="allow")
_REFUSALS: dict[Outcome, str] = {
    "denied": "Permission denied",
    "cancelled": "The call was cancelled",
    "expired": "Nobody answered in time, so the call did not run",
    "deferred": "Approval is needed",
}


class Ending(Struct, frozen=True):
    outcome: Outcome
    by: Literal["policy", "user", "auto"]
    reason: str
    approval: Approval | None = None


def _refused(approval: Approval, why: str) -> Ending:
    return Ending("denied", "user", f"a person refused it: {why}" if why else "a person refused it", approval)


def _waiting(turn: Latch) -> Flow[None]:
    yield Wait(turn)


class CallPipeline:
    def __init__(
        self,
        shared: Shared,
        flight: RunningCall,
        tool: str,
        input: Any,
        cwd: PathLike | None,
        *,
        runs: bool,
        defer: Defer,
    ) -> None:
        self._shared, self._family, self._flight = shared, shared.family, flight
        self._tool, self._input, self._cwd, self._runs, self._defer = tool, input, cwd, runs, defer
        with suppress(Exception):  # judging says what is wrong with it
            self._input = copy_input(input)
        self._owners: dict[Policy, Level] = {}
        gate_policy, self._scene = shared.stand()
        self._answers = self._no_answers()
        self._lineage = InheritedPolicy(flight.level, gate_policy, self._family.granted.rules, self._owners)
        self._enforced: Policy = self._lineage
        """In a dry run, only what that cannot suspend."""
        self._judgement = Judgement(closed(self._scene, tool, self._input, "the call was not judged", fault=False))
        self._simulated: Verdict | None = None
        self._grants: list[Grant] = []
        """Those that the call was last judged with."""
        self._grant: Callable[[], object] | None = None

    def flow(self) -> Flow[Result]:
        ending = yield from self._decide()
        self._flight.judged.open()
        if ending.outcome == "allowed" and not self._family.start(self._flight):
            ending = self._cancelled()
        ending = yield from self._record(ending)
        if ending.outcome == "allowed":
            ending = yield from self._take_effect(ending)
        result = self._result(ending)
        # A built-in edit is quick. It keeps its turn to the end, so that the next prompt's diff starts from it.
        if not (result.allowed and self._runs and any(self._call.tool is tool for tool in _EDITORS)):
            self._family.leave_queue(self._flight)
        if result.allowed and self._runs:
            result = yield from self._run(result)
        return replace(result, interrupt=True) if self._flight.interrupted else result

    def _no_answers(self) -> Answers:
        tool = self._scene.tools.get(self._tool) if type(self._tool) is str else None
        if tool is None or tool.validate is None or tool._quick:
            return Answers()
        from gatepost.session.validation import Validating

        return Validating(self._tool, tool.validate)

    def _stand(self) -> tuple[InheritedPolicy, Scene]:
        """The policy, rules and mode as they are now."""
        gate_policy, scene = self._shared.stand()
        lineage = InheritedPolicy(self._flight.level, gate_policy, self._family.granted.rules, self._owners)
        return lineage, replace(
            scene,
            cwd=scene.cwd if self._cwd is None else canonical(self._cwd, scene.cwd),
            protected=self._shared.protected(scene.protected, lineage),
            chosen_mode=lineage.chosen_mode,
            mode=lineage.mode_in_force,
            sandboxed=scene.sandboxed if self._runs else False,  # a host that runs the tool has no sandbox of ours
            signal=self._flight.signal,
        )

    def _judge(self, *, new_grants: bool = True) -> Flow[Verdict]:
        self._lineage, self._scene = lineage, scene = self._stand()
        scene = yield from self._answers.prepare(scene, self._input)
        judgement = yield from judge(lineage, scene, self._tool, self._input, self._answers)
        if judgement.verdict.decision == "ask":
            judgement = yield from self._with_grants(judgement, new_grants)
        self._simulated, self._enforced = None, lineage
        if self._shared.dry_run or lineage.settings.dry_run:
            self._enforced = lineage.settings.floor or _ALLOW_ALL
            unset = replace(scene, chosen_mode=None, mode="default")
            simulated = judgement.verdict
            judgement = yield from judge(self._enforced, unset, self._tool, self._input, asks=False)
            self._simulated = replace(simulated, input=self._input) if judgement.verdict.decision == "allow" else None
        elif judgement.verdict.decision == "deny" and (
            judgement.interrupt or any(isinstance(said, Deny) and said.interrupt for _, said in self._answers)
        ):
            self._family.interrupt(self._flight)
        if self._runs and judgement.call and not judgement.call.tool.run and judgement.verdict.decision != "deny":
            reason = f"there is no tool `{self._tool}` to run"
            judgement, self._simulated = Judgement(closed(scene, self._tool, self._input, reason, fault=False)), None
        self._judgement = judgement
        if judgement.call:
            self._input = judgement.call.input
        return judgement.verdict

    def _with_grants(self, judgement: Judgement, new_grants: bool) -> Flow[Judgement]:
        """They are fetched each time, so that one that was revoked or has expired stops at once."""
        keeper, before, self._grants = self._shared.keeper, self._grants, []
        try:
            if judgement.call is None or not keeper.may_hold_any():
                return judgement
            grants = yield BlockingStep("the store", keeper.grants, (self._scene.workspace.root,))
        except Exception as error:
            return replace(judgement, verdict=closed(self._scene, self._tool, judgement.verdict.input, describe(error)))
        if self._flight.signal.cancelled:
            raise Cancelled
        from gatepost.stores.grants import lift

        self._grants = [grant for grant in grants if new_grants or grant in before]
        return replace(judgement, verdict=lift(judgement.verdict, judgement.call, self._grants))

    def _catch_up(self) -> Flow[Verdict]:
        """Judge again if the rules or the mode have changed, as they may have while users' code ran."""
        for _ in range(MAX_PROMPTS):
            if self._judgement.verdict.decision == "deny" or self._stand()[0].terms == self._lineage.terms:
                return self._judgement.verdict
            yield from self._judge()
        raise Fault("the rules kept changing while the call was being judged")

    def _decide(self) -> Flow[Ending]:
        try:
            if (yield from self._judge()).decision != "deny":
                yield from self._keep_order()
                yield from self._catch_up()
            return self._settled() or (yield from self._ask())
        except Cancelled:
            return self._cancelled()
        except Exception as error:
            return Ending("denied", "auto", describe(error))

    def _keep_order(self) -> Flow[None]:
        """Calls that were made together keep their order, even if their callbacks end in another."""
        deadline = time.monotonic() + _HEAD_START
        for other in self._family.flights():
            if other is self._flight:
                return
            if not other.judged.is_open and (left := deadline - time.monotonic()) > 0:
                yield Wait(other.judged, left)

    def _cancelled(self) -> Ending:
        return Ending("cancelled", "auto", self._flight.signal.reason or "the request was interrupted")

    def _settled(self) -> Ending | None:
        """How the call ends, if no person needs to be asked."""
        verdict = self._judgement.verdict
        if (refusal := self._shared.refusal) and verdict.decision != "deny":
            return _refused(refusal.approval, refusal.asked_because)
        if callable(self._defer) and verdict.decision != "deny" and self._defer(verdict):
            return Ending("deferred", "policy", (self._simulated or verdict).reason)
        if verdict.decision == "allow":
            return Ending("allowed", "policy", (self._simulated or verdict).reason)
        if verdict.decision == "deny":
            return Ending("denied", "auto" if verdict.deciding.fault else "policy", verdict.reason)
        exact = dict.fromkeys(self._family.remembered, "") | {g.fingerprint: g.approver for g in self._grants}
        if exact:
            from gatepost.session.asking import fingerprint

            if (approver := exact.get(fingerprint(verdict, self._call))) is not None:
                approval = Approval("allow", approver=approver)
                return Ending("allowed", "user", "this exact call was approved for the session", approval)
        if self._shared.on_approval is not None:
            return None
        if self._defer is True:
            return Ending("deferred", "policy", verdict.reason)
        return Ending("denied", "auto", f"it needs approval, and there is nobody to ask: {verdict.reason}")

    def _ask(self) -> Flow[Ending]:
        from gatepost.session import asking
        from gatepost.session.diffs import is_stale

        assert self._shared.on_approval is not None
        if self._family.is_within_prompt(self._flight):
            reason = "it needs approval, and was made while answering another call, which it would wait for"
            return Ending("denied", "auto", f"{reason}: {self._judgement.verdict.reason}")
        turn = self._family.queue(self._flight)
        self._flight.judged.open()
        if not turn.is_open:
            yield from self._aside(_waiting(turn))
            yield from self._judge()
        yield from self._catch_up()
        for _ in range(MAX_PROMPTS):
            if settled := self._settled():
                return settled
            by_rule = self._enforced is self._lineage
            prompt = asking.put(self._shared, self._flight, self._judgement.verdict, self._call, by_rule)
            request, answer, who = yield from self._aside(prompt)
            if answer is LIFTED:
                yield from self._judge()
                continue
            approval = read_approval(answer, request, who)
            if approval.decision == "expired":
                return Ending("expired", "auto", request.reason, approval)
            if approval.decision == "deny":
                return _refused(approval, request.reason)
            if is_stale(request.diff, self._call):
                yield from self._judge()
            elif ending := (yield from self._confirm(request, approval)):
                return ending
        return Ending("denied", "auto", "what the call would do kept changing while it was being approved")

    def _aside(self, wait: Flow[T]) -> Flow[T]:
        """Wait for a person without keeping other calls waiting. The call must be judged again afterwards."""
        if (hold := self._shared.hold) is None:
            return (yield from wait)
        hold.release()
        result = yield from wait
        yield Step("the host's lock", hold.take, ())
        return result

    def _confirm(self, request: ApprovalRequest, approval: Approval) -> Flow[Ending | None]:
        """Judge again after a yes. None if the call is no longer the one that was approved."""
        from gatepost.session import asking

        shown = {label(finding.action) for finding in request.findings}
        try:
            approved = self._input if approval.updated_input is None else copy_input(approval.updated_input)
        except InvalidInput as error:
            raise Fault(f"the approver's input is invalid: {error}") from error
        if edited := approved is not self._input and asking.exact(approved) != asking.exact(self._input):
            self._input, self._answers = approved, self._no_answers()
        yield from self._judge(new_grants=False)  # the grant that this answer made is not what lets the call run
        verdict = yield from self._catch_up()
        if verdict.decision == "deny":
            return replace(self._settled() or self._cancelled(), approval=approval)
        asks = (label(finding.action) for finding in asking.asks_of(verdict))
        changed = self._input != approved or not (edited or shown.issuperset(asks))
        if verdict.decision == "ask" and changed:
            return None
        if approval.scope != "once" and verdict.decision == "ask" and not isinstance(approval, Kept):
            by_rule = self._enforced is self._lineage
            self._grant = yield from asking.keep(self._shared, request, approval, verdict, self._call, by_rule, edited)
        return Ending("allowed", "user", f"a person approved it: {request.reason}", approval)

    @property
    def _call(self) -> Call:
        assert self._judgement.call is not None
        return self._judgement.call

    def _event(self, ending: Ending) -> Event:
        verdict = self._simulated or self._judgement.verdict
        return Event(
            session=self._family.id,
            agent=self._flight.level.agent,
            call_id=self._flight.call_id,
            tool=verdict.tool,
            input=verdict.input,
            cwd=self._scene.cwd,
            workspace=self._scene.workspace.root,
            host=self._shared.host,
            decision=verdict.decision,
            by=ending.by,
            outcome=ending.outcome,
            reason=ending.reason,
            rules=verdict.rules,
            mode=self._scene.mode,
            simulated=self._simulated is not None,
            approver=str(ending.approval.approver) if ending.approval and ending.approval.approver else None,
            note=str(ending.approval.note) if ending.approval and ending.approval.note else None,
        )

    def _record(self, ending: Ending) -> Flow[Ending]:
        recorder = self._shared.recorder
        if not recorder.listens:
            return ending
        failure = yield from recorder.record(self._event(ending))
        return Ending("denied", "auto", failure) if failure else ending

    def _take_effect(self, ending: Ending) -> Flow[Ending]:
        """Apply what was to happen only if the call is finally allowed."""
        if self._flight.signal.cancelled:
            return self._cancelled()
        allows = [(c, answer) for c, answer in self._judgement.answers or () if isinstance(answer, Allow)]
        on_effect = self._shared.on_effect
        try:
            for effect in (effect for _, allow in allows for effect in allow.effects) if on_effect else ():
                yield UncancellableStep("`on_effect`", on_effect, (effect,))  # type: ignore[arg-type]
        except (Exception, Cancelled) as error:
            return Ending("denied", "auto", f"`on_effect` raised {describe(error)}")
        if self._flight.signal.cancelled:
            return self._cancelled()
        with self._family.lock:
            for callback, allow in allows:
                for change in allow.updated_permissions:
                    self._owners.get(callback, self._flight.level).own.apply(change)
            if self._grant:
                self._grant()
        return ending

    def _result(self, ending: Ending) -> Result:
        note = str(ending.approval.note or "") if ending.approval else ""
        refusal = None
        if ending.outcome != "allowed":
            refusal = f"{_REFUSALS[ending.outcome]}: {ending.reason}" + (
                f"\nNote from the approver: {note}" * bool(note)
            )
        return Result(
            verdict=self._simulated or self._judgement.verdict,
            outcome=ending.outcome,
            output=refusal,
            input=self._input,
            note=note,
        )

    def _run(self, result: Result) -> Flow[Result]:
        from gatepost.engine.confining import confinement, readable

        call, scene = self._call, self._scene
        assert call.tool.run is not None
        context = ToolContext(
            scene.workspace,
            scene.cwd,
            self._flight.signal,
            readable(self._enforced, call),
            self._shared.gate.sandbox,
            lambda: confinement(self._enforced, call),
        )
        try:
            output = yield Work(f"tool `{call.name}`", call.tool.run, (copy_input(call.effects.arguments), context))
        except Cancelled:
            return replace(result, ran=True, error=True, output="The call was cancelled while it ran.")
        except Exception as error:
            text = str(error) if isinstance(error, ToolError) else describe(error)
            return replace(result, ran=True, error=True, output=f"Error: {text}")
        return replace(result, ran=True, output=output)
