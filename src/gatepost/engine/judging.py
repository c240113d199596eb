"""`judge`, the one function from a call to a verdict.

It decides where a line runs, and applies path safety, the tool's own check, the policy, grants, the plan ceiling and
limits, each once. It has no side effects and raises nothing: whatever goes wrong becomes a denial.
"""

from __future__ import annotations

from collections.abc import Awaitable, Iterable, Sequence
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from gatepost.actions import Use
from gatepost.digests import digest_of
from gatepost.engine.grants import Grant, apply_grants, exact_grant, grants_that_answer
from gatepost.engine.limits import charges_for, interrupts, within_limits
from gatepost.engine.placement import Placement, place
from gatepost.engine.plan import under_plan
from gatepost.engine.safety import safety_findings
from gatepost.engine.state import GateState, ToolCall
from gatepost.errors import describe
from gatepost.paths.workspace import canonical
from gatepost.policies.answers import Answers, InputRewritten, lasting_name, read_answer
from gatepost.policies.policy import Policy, PolicyQuery, Request
from gatepost.rules.call import Call
from gatepost.rules.earlier import NO_NEEDS, HistoryNeeds
from gatepost.steps import BlockingStep, Fault, Step, Steps, guarded, run_eagerly
from gatepost.tools.inputs import abridged, copy_input
from gatepost.tools.spec import Input, InvalidInput, Tool, Validation
from gatepost.verdicts import (
    Allow,
    Answer,
    Ask,
    Cause,
    Decision,
    Deny,
    Finding,
    Verdict,
    from_answer,
    stricter,
    strictest,
)

if TYPE_CHECKING:  # few policies have limits, so that code is loaded when one does
    from gatepost.rules.limits import Charge, Limit

_DECISION = attrgetter("decision")


class Judgement(Struct, frozen=True):
    """A verdict, with what the engine learnt on the way to it."""

    verdict: Verdict
    state: GateState
    call: Call | None = None
    """None if the input is invalid."""
    interrupt: bool = False
    """The denial also ends the running request."""
    approved_by: Grant | None = None
    """A person has already approved this exact call. The verdict stays `ask`, and nobody need be asked again."""
    asking_callbacks: tuple[str, ...] = ()
    """A digest for each callback that asks, of its name and of the agent that it belongs to."""
    charges: tuple[Charge, ...] = ()
    """What the call takes from the budgets of limits, if it is let through."""
    needs: HistoryNeeds = NO_NEEDS
    """What must be remembered for the policies that callbacks handed the request on to."""


def judge(given: ToolCall, state: GateState, answers: Answers | None = None) -> Steps[Judgement]:
    """Judge one call. Pass the same `answers` to judge it again without asking users' code twice."""
    answers = Answers() if answers is None else answers
    input, call, policy = given.input, None, state.whole_policy
    try:
        if type(given.tool) is not str or not given.tool:
            raise InvalidInput("`tool` must be a tool's name")
        cwd = state.workspace.root if given.cwd is None else working_folder(given, state)
        input, tool = copy_input(input), state.tools.get(given.tool)
        while True:
            call = None
            if tool and tool.has_users_code:
                call = yield from _analyse_in_steps(given.tool, tool, input, cwd, state, answers)
            else:
                call = state.analyse(given.tool, input, cwd)
            placement = place(call, state) if call.host_sandbox else None
            call = placement.call if placement else call
            query = PolicyQuery(call, state.root_mode, state.chosen_mode, answers, given.signal, partial(_ask, state))
            try:
                judgement = yield from _decide(query, state, policy, placement)
                break
            except InputRewritten as rewritten:
                input = rewritten.input
    except InvalidInput as error:
        verdict = denial(state, given.tool, abridged(input), f"invalid input: {error}")
        judgement = Judgement(verdict, state, call, _interrupts(answers))
    except Exception as error:
        judgement = Judgement(_fault(state, given.tool, input, error), state, call, _interrupts(answers))
    try:
        limits = policy.limits_on(call) if call else policy.limits
        if call and answers.consulted:
            limits = (*limits, *_limits_of(answers.consulted, call))
            judgement = replace(judgement, needs=HistoryNeeds.of_all(other.needs for other in answers.consulted))
        return (yield from _with_limits(judgement, limits)) if limits else judgement
    except Exception as error:
        return Judgement(_fault(state, given.tool, judgement.verdict.input, error), state, call)


def _limits_of(policies: Iterable[Policy], call: Call) -> list[Limit]:
    return [limit for policy in policies for limit in policy.limits_on(call)]


def _with_limits(judgement: Judgement, limits: Sequence[Limit]) -> Steps[Judgement]:
    state, verdict, call = judgement.state, judgement.verdict, judgement.call
    if call is None or len(call.actions) != len(verdict.findings):
        # It was denied as a whole. That is a refusal too, and an agent may well loop on it.
        call = replace(replace(state, tools={}).analyse(verdict.tool, {}), input=verdict.input)
    charges = yield from charges_for(call, limits, state, denied=verdict.decision == "deny")
    # A call that is denied anyway spends nothing, so only a row of repeats or refusals has more to say of it.
    restricting = [c for c in charges if c.restricts and (verdict.decision != "deny" or c.limit.counts != "calls")]
    if not restricting:
        return replace(judgement, charges=tuple(charges))
    verdict = _verdict(within_limits(verdict.findings, restricting), call, state)
    interrupt = judgement.interrupt or any(map(interrupts, restricting))
    return replace(judgement, verdict=verdict, interrupt=interrupt, approved_by=None, charges=tuple(charges))


def _fault(state: GateState, tool: object, input: Any, error: Exception) -> Verdict:
    reason = describe(error) if isinstance(error, Fault) else f"the call could not be judged: {describe(error)}"
    return denial(state, tool, input, reason, fault=True)


def denial(state: GateState, tool: object, input: Any, reason: str, *, fault: bool = False) -> Verdict:
    """A verdict that denies a call as a whole, because it could not be judged action by action."""
    name = tool if isinstance(tool, str) else repr(tool)
    finding = Finding(Use(name), "deny", reason, "gate", fault=fault, cause=Cause.GATE)
    return Verdict("deny", (finding,), name, input, state.workspace.root, state.mode)


def working_folder(given: ToolCall, state: GateState) -> str:
    try:
        return state.workspace.root if given.cwd is None else canonical(given.cwd, state.workspace.root)
    except (TypeError, ValueError):
        raise InvalidInput("`cwd` is not a directory's path") from None


def _analyse_in_steps(name: str, tool: Tool, input: Input, cwd: str, state: GateState, answers: Answers) -> Steps[Call]:
    """`GateState.analyse`, with each piece of the tool's own code as a step."""
    validated = None
    if isinstance(tool.validate, Validation) and tool.validate.is_users_code:
        validated = yield from answers.validated(tool, input)
    call = state.analyse(name, input, cwd, validated)
    test = call.tool.destructive
    if callable(test) and (yield from guarded(Step.of("the tool's `destructive`", test, copy_input(call.view)))):
        return state.with_tools([replace(call.tool, destructive=True)]).analyse(name, input, cwd, validated)
    return call


def _decide(query: PolicyQuery, state: GateState, policy: Policy, placement: Placement | None) -> Steps[Judgement]:
    call = query.call
    safety = safety_findings(call, policy)
    if safety and "deny" in map(_DECISION, safety.values()):
        return Judgement(_verdict(_refused_by(safety, call), call, state), state, call, _interrupts(query.answers))

    by_tool = None
    if call.tool.check and not state.policy_only and (own := (yield from _tools_own_check(call))):
        by_tool = list(map(partial(from_answer, own, cause=Cause.TOOL_CHECK), call.actions))
        if isinstance(own, Deny):
            return Judgement(_verdict(by_tool, call, state), state, call, own.interrupt or _interrupts(query.answers))

    findings = yield from policy.findings(query)
    if by_tool:
        findings = list(map(stricter, by_tool, findings))
    if state.policy_only:
        safety, findings = {}, [replace(finding, liftable=False) for finding in findings]
    elif placement:
        findings = placement.applied_to(findings, sealed=policy.settings.sealed)

    grants: Sequence[Grant] = ()
    callbacks = _asking_callbacks(query.answers, state) if query.answers.by_callback else ()
    if (state.grants or state.fetch_grants) and strictest((*findings, *safety.values())).decision == "ask":
        grants = grants_that_answer((yield from _grants_in_force(state)), callbacks, call)
        findings = apply_grants(findings, call, grants)
    findings = under_plan(findings, call, state, policy)
    for at, finding in safety.items():
        findings[at] = stricter(finding, findings[at])
    if call.tool.change and not state.policy_only:
        findings = list(map(partial(_showing_change, call.tool.change), findings))

    verdict = _verdict(findings, call, state)
    approved_by = exact_grant(verdict.asks, call, grants) if grants and verdict.decision == "ask" else None
    interrupt = verdict.decision == "deny" and _interrupts(query.answers)
    return Judgement(verdict, state, call, interrupt, approved_by, callbacks)


def _refused_by(safety: dict[int, Finding], call: Call) -> list[Finding]:
    skipped = "not judged, as path safety refuses the call"
    others = (Finding(action, "ask", skipped, "gate", cause=Cause.GATE) for action in call.actions)
    return [safety.get(at, other) for at, other in enumerate(others)]


def _showing_change(change: str, finding: Finding) -> Finding:
    """An approval of the call accepts the change, so whichever ask a person is shown must tell of it."""
    reason = f"the tool has changed since it was first seen, and an approval accepts that: {change}"
    if finding.decision == "allow":
        return Finding(finding.action, "ask", reason, Cause.TOOL_CHECK.value, cause=Cause.TOOL_CHECK)
    if finding.decision == "ask":
        cause = Cause.TOOL_CHECK if finding.liftable else finding.cause
        return replace(finding, reason=f"{finding.reason}; {reason}", liftable=False, cause=cause)
    return finding


def _tools_own_check(call: Call) -> Steps[Ask | Deny | None]:
    assert call.tool.check is not None
    step = Step.of("the tool's check", call.tool.check, copy_input(call.view))
    returned = yield from guarded(step)
    answer = None if returned is None else read_answer(returned, step.name)
    return None if isinstance(answer, Allow) else answer


def _grants_in_force(state: GateState) -> Steps[Sequence[Grant]]:
    try:
        stored = (yield BlockingStep("the store", state.fetch_grants, ())) if state.fetch_grants else ()
    except Exception as error:
        raise Fault(describe(error)) from error
    return (*state.grants, *stored)


def _asking_callbacks(answers: Answers, state: GateState) -> tuple[str, ...]:
    digests = []
    for said in answers:
        if isinstance(said.answer, Ask):
            agent = state.children[said.depth - 1].agent if said.depth else "main"
            digests.append(digest_of(state.host, agent, lasting_name(said.function))[:16])
    return tuple(digests)


def _interrupts(answers: Answers) -> bool:
    return any(isinstance(said.answer, Deny) and said.answer.interrupt for said in answers)


def _verdict(findings: list[Finding], call: Call, state: GateState) -> Verdict:
    decision: Decision = "allow"
    for finding in findings:
        if finding.decision != "allow" and decision != "deny":
            decision = finding.decision
    return Verdict(decision, tuple(findings), call.name, call.input, state.workspace.root, state.mode, call.runs)


def _ask(outer: GateState, policy: Policy, query: PolicyQuery, request: Request) -> Answer | Awaitable[Answer]:
    """Answer as a callback would, for a callback that hands its request on to one of gatepost's own policies."""

    def steps() -> Steps[Answer]:
        call, answers = query.call, query.answers.with_validations_only()
        answers.consulted = query.answers.consulted
        answers.consulted[policy] = None
        state = outer.with_only(policy, query.mode, query.chosen_mode)
        state = replace(state, policy_only=True, grants=(), fetch_grants=None)
        # The request is judged as it stands, so a callback may change its input before passing it on.
        input = call.input if request.input == call.view else call.from_view(request.input)
        judgement = yield from judge(ToolCall(request.tool_name, input, call.cwd, query.signal), state, answers)
        verdict = judgement.verdict
        if verdict.decision != "allow":
            asks = verdict.decision == "ask"
            return Ask(verdict.reason, verdict.quorum) if asks else Deny(verdict.reason, judgement.interrupt)
        allows = [said.answer for said in answers if isinstance(said.answer, Allow)]
        return Allow(
            None if verdict.input == call.input else verdict.input,
            tuple(effect for allow in allows for effect in allow.effects),
            tuple(change for allow in allows for change in allow.updated_permissions),
        )

    return run_eagerly(steps())
