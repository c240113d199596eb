"""The checks that every call passes, in order. Nothing here has a side effect, and nothing gets out as an exception."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import Any

from msgspec import Struct

from gatepost.actions import Use
from gatepost.engine.safety import safety_finding
from gatepost.errors import describe
from gatepost.policies.callbacks import Answers, Rewritten, finding_for, read_answer
from gatepost.policies.modes import under_plan
from gatepost.policies.policy import Policy
from gatepost.rules.call import Call, Request, Scene
from gatepost.rules.faults import Fault, guarded
from gatepost.steps import Step, Steps, run_eagerly
from gatepost.tools.inputs import copy_input
from gatepost.tools.spec import InvalidInput
from gatepost.verdicts import STRICTNESS, Allow, Answer, Ask, Decision, Deny, Finding, Verdict, stricter


class Judgement(Struct, frozen=True):
    """A verdict, with what a session needs to act on it."""

    verdict: Verdict
    call: Call | None = None
    """None if the input is invalid."""
    answers: Answers | None = None

    @property
    def interrupt(self) -> bool:
        if self.call and self.call.interrupts:
            return True
        return any(isinstance(answer, Deny) and answer.interrupt for _, answer in self.answers or ())


def judge(
    policy: Policy, scene: Scene, name: str, input: Any, answers: Answers | None = None, *, asks: bool = True
) -> Steps[Judgement]:
    """Judge one call. `answers` spares callbacks that have seen it. Without `asks`, only the policy can ask."""
    call = None
    try:
        if type(name) is not str or not name:
            raise InvalidInput("`tool` must be a tool's name")
        input = copy_input(input)
        while True:
            call = None
            call = Call(scene, name, input, answers)
            if callable(call.tool.destructive):
                yield from call.ask_if_destructive(call.tool.destructive)
            safety = _safety(call, policy)
            if safety and any(finding.decision == "deny" for finding in safety.values()):
                return Judgement(_verdict(call, _refusal(call, safety)), call)
            try:
                findings = yield from _checked(call, policy) if call.tool.check and asks else policy.findings(call)
            except Rewritten as rewritten:
                input, answers = rewritten.input, call.answers
                continue
            if scene.mode == "plan":
                findings = _under_plan(findings, call)
            for at, finding in safety.items() if safety and asks else ():
                findings[at] = stricter(finding, findings[at])
            return Judgement(_verdict(call, findings), call, call.answers)
    except InvalidInput as error:
        return Judgement(closed(scene, name, input, f"invalid input: {error}", fault=False))
    except Exception as error:
        reason = describe(error) if isinstance(error, Fault) else f"the call could not be judged: {describe(error)}"
        return Judgement(closed(scene, name, input, reason), call)


def closed(scene: Scene, name: object, input: Any, reason: str, *, fault: bool = True) -> Verdict:
    """A denial that is about the whole call."""
    tool = name if isinstance(name, str) else repr(name)
    finding = Finding(Use(tool), "deny", reason, "gate", fault=fault)
    return Verdict("deny", (finding,), tool, input, scene.workspace.root, scene.mode)


def _safety(call: Call, policy: Policy) -> dict[int, Finding]:
    found = {}
    refusals = call.effects.refusals
    for at, action in enumerate(call.actions):
        if at in refusals:
            found[at] = Finding(action, "deny", refusals[at], "safety")
        elif finding := safety_finding(action, call, policy.names):
            found[at] = finding
    return found


def _refusal(call: Call, safety: dict[int, Finding]) -> list[Finding]:
    rest = "not judged, as path safety refuses the call"
    return [safety.get(at) or Finding(action, "ask", rest, "gate") for at, action in enumerate(call.actions)]


def _checked(call: Call, policy: Policy) -> Steps[list[Finding]]:
    """The policy's findings, tightened by the tool's own check."""
    assert call.tool.check is not None
    step = Step("the tool's check", call.tool.check, (copy_input(call.effects.view),))
    answer = yield from guarded(step)
    own = None if answer is None else read_answer(answer, step.name)
    if isinstance(own, Deny):
        call.interrupts = own.interrupt
        return [finding_for(action, own, "tool", "the tool's own check") for action in call.actions]
    findings = yield from policy.findings(call)
    if isinstance(own, Ask):
        return [stricter(finding_for(f.action, own, "tool", "the tool's own check"), f) for f in findings]
    return findings


def _under_plan(findings: list[Finding], call: Call) -> list[Finding]:
    return [under_plan(finding, call) for finding in findings]


def _verdict(call: Call, findings: list[Finding]) -> Verdict:
    decision: Decision = findings[0].decision
    for finding in findings:
        if STRICTNESS[finding.decision] > STRICTNESS[decision]:
            decision = finding.decision
    return Verdict(decision, tuple(findings), call.name, call.input, call.scene.workspace.root, call.scene.mode)


def answer_request(policy: Policy, request: Request) -> Answer | Awaitable[Answer]:
    """What `policy` says to a request, as a callback would say it."""

    def steps() -> Steps[Answer]:
        call = request._call
        # The request is judged as it stands, so a callback may change its input before passing it on.
        input = call.input if request.input == call.effects.view else call.from_view(request.input)
        judgement = yield from judge(policy, call.scene, request.tool_name, input, asks=False)
        verdict = judgement.verdict
        if verdict.decision != "allow":
            return Ask(verdict.reason) if verdict.decision == "ask" else Deny(verdict.reason, judgement.interrupt)
        allows = [answer for _, answer in judgement.answers or () if isinstance(answer, Allow)]
        return Allow(
            None if verdict.input == call.input else verdict.input,
            tuple(effect for allow in allows for effect in allow.effects),
            tuple(change for allow in allows for change in allow.updated_permissions),
        )

    return run_eagerly(steps())
