"""Putting a call to an approver, and saving what its answer grants."""

from __future__ import annotations

import time
from collections.abc import Sequence

from msgspec.structs import replace

from gatepost.durations import seconds
from gatepost.engine.authority import Authority
from gatepost.engine.grants import Grant, apply_grants, exact_grant, fingerprint, grants_that_answer
from gatepost.engine.judging import Judgement
from gatepost.engine.proposals import rules_for
from gatepost.errors import GatepostError, UsageError, describe
from gatepost.policies.approvers import Person
from gatepost.rules.call import Call
from gatepost.session.approvals import Approval, ApprovalRequest, Approver, StoredApproval, StoredApprover, Subject
from gatepost.session.blocking_driver import Cancelled, Flow
from gatepost.session.diffs import diff_of
from gatepost.session.setup import SessionSetup
from gatepost.session.tree import RunningCall
from gatepost.steps import BlockingStep, Fault, Step, Steps, guarded
from gatepost.stores.grants import check_terms, checked_rules, holds_secret, summary_of
from gatepost.stores.records import person_named
from gatepost.text import brief
from gatepost.tools.inputs import copy_input
from gatepost.verdicts import Verdict


def build_request(
    setup: SessionSetup, running: RunningCall, judgement: Judgement, approver: Approver
) -> Steps[ApprovalRequest]:
    """What the approver is shown, with only the scopes that would take effect."""
    verdict, call, callbacks = judgement.verdict, judgement.call, judgement.asking_callbacks
    assert call is not None
    lookup, asks, is_stored = setup.grants, verdict.asks, isinstance(approver, StoredApprover)
    liftable = all(finding.liftable for finding in asks)
    with_rule = (yield from lookup.scopes_for_rules(answered_in_store=is_stored)) if liftable else ()
    rules = _proposed_rules(verdict, call) if liftable else ()

    def is_covered_by(stored: Sequence[Grant]) -> bool:
        in_scope = (grant for grant in stored if grant.scope in lookup.scopes)
        grants = grants_that_answer((*lookup.in_session(), *in_scope), callbacks, call)
        lifted = all(finding.decision == "allow" for finding in apply_grants(asks, call, grants))
        return lifted or (not verdict.limits and exact_grant(asks, call, grants) is not None)

    asks_each_time = verdict.quorum > 1 or verdict.limits or call.tool.change
    exact_scopes = ("once",) if asks_each_time else ("once", "session")
    masked = (
        (yield from setup.recorder.masked(call.input, judgement.state.policy.settings.redact)) if is_stored else None
    )
    return ApprovalRequest(
        tool_name=call.name,
        input=copy_input(call.input),
        verdict=replace(verdict, input=copy_input(call.input)),
        agent=running.node.agent,
        session=setup.tree.id,
        call_id=running.call_id,
        cwd=call.cwd,
        diff=diff_of(call),
        scopes=with_rule if rules else tuple(scope for scope in lookup.scopes if scope in exact_scopes),
        scopes_with_rule=with_rule if len(with_rule) > 1 else (),
        rules=rules,
        context=copy_input(call.context),
        signal=running.signal,
        subject=Subject(call, setup.host, fingerprint(asks, call), masked, is_covered_by, callbacks),
    )


def ask(approver: Approver, request: ApprovalRequest) -> Flow[Approval]:
    """The approver's answer. Raises `Fault` if it gives none, or one that would not take effect as it was meant."""
    if isinstance(approver, StoredApprover):
        step: Step = BlockingStep("the inbox", approver, (request,))
        if request.signal.cancelled:
            raise Cancelled
        # A subclass's own `__call__` must be heard. It is waited for even after a cancel, to withdraw its request.
        is_overridden = type(approver).__call__ is not StoredApprover.__call__
        answer = (yield step) if is_overridden else (yield from approver.flow(request))
        if request.signal.cancelled:
            raise Cancelled
    else:
        step = Step.of("approver", approver, request)
        answer = yield from guarded(step)
    approval = Approval(answer) if isinstance(answer, str) else answer  # type: ignore[arg-type]
    if not isinstance(approval, Approval) or approval.decision not in ("allow", "deny", "expired"):
        raise Fault(f"{step.name} answered `{brief(repr(answer))}`, which is not allow or deny")
    saves_nothing = approval.scope == "once" and approval.rule is None and approval.expires is None
    if approval.decision == "allow" and not saves_nothing and not isinstance(approval, StoredApproval):
        try:
            check_terms(request, approval.scope, approval.rule, seconds(approval.expires))
        except UsageError as error:
            raise Fault(f"{step.name} chose the scope `{brief(str(approval.scope))}`, but {describe(error)}") from error
    return approval


def with_authority(approval: Approval, judgement: Judgement) -> Approval:
    """A yes that was given outside the inbox, if the session's own policy lets its approver give it."""
    authority = Authority.in_session(judgement.state)
    if isinstance(approval, StoredApproval) or not authority.lists or judgement.call is None:
        return approval
    person, asks = _person(approval), [finding.action for finding in judgement.verdict.asks]
    authority.check_approval(person, asks, judgement.call, approval.scope)
    return replace(approval, approver=person.name)


def _person(approval: Approval) -> Person:
    return person_named(str(approval.approver or ""), approval.groups)


def make_grant(
    setup: SessionSetup, request: ApprovalRequest, approval: Approval, judgement: Judgement, *, edited: bool
) -> Steps[Grant | None]:
    """Save a lasting grant in the store. One for the session is returned, to be kept once the call is allowed."""
    verdict, call = judgement.verdict, judgement.call
    assert call is not None
    asks, lifetime = verdict.asks, seconds(approval.expires)
    rules: tuple[str, ...] = ()
    if all(finding.liftable for finding in asks):
        try:
            own, actions = approval.rule, [finding.action for finding in asks]
            rules = _proposed_rules(verdict, call) if own is None else checked_rules(own, actions, call)
        except GatepostError as error:
            raise Fault(f"the approver's rule cannot be saved: {describe(error)}") from error
    if not (edited or approval.rule is not None or set(rules) <= set(request.rules)):  # the person has not seen these
        rules = ()
    grant = Grant(scope=approval.scope, rules=rules, approver=str(approval.approver or ""))
    if not (authority := Authority.in_session(judgement.state)).is_open:
        grant = authority.permitted_grant(_person(approval), grant)
    if approval.scope == "session":
        grant = grant if rules else replace(grant, fingerprint=fingerprint(asks, call))
        if lifetime:
            return replace(grant, expires=time.time() + lifetime)
        return replace(grant, id="", approver=grant.approver if grant.not_for_approver else "")
    if not rules:
        raise Fault(f"no rule can be saved for the call as it now is, so it cannot have the scope `{approval.scope}`")
    summary = summary_of((yield from setup.recorder.masked(call.input, judgement.state.policy.settings.redact)))
    grant = replace(grant, summary=summary, callbacks=request.subject.callbacks)
    yield BlockingStep("the store", setup.grants.keep_in_store, (grant, verdict.workspace, lifetime))
    return None


def _proposed_rules(verdict: Verdict, call: Call) -> tuple[str, ...]:
    rules = rules_for(verdict.asks, call) or ()
    # A line that does nothing is no reason to allow every known command, and a rule is no place for a secret.
    return () if "Bash(@known)" in rules or holds_secret("\n".join(rules), call) else rules
