"""Putting a call to an approver, and saving what its answer grants."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from gatepost.errors import GatepostError, describe
from gatepost.rules.call import Call
from gatepost.rules.faults import Fault, guarded
from gatepost.session.approvals import Approval, ApprovalRequest, StoredApprover, Subject
from gatepost.session.blocking_driver import BlockingStep, Cancelled, Flow
from gatepost.session.tree import RunningCall
from gatepost.steps import Step
from gatepost.tools.inputs import copy_input
from gatepost.verdicts import Finding, Verdict, label

if TYPE_CHECKING:
    from gatepost.session.sessions import Shared


def put(
    shared: Shared, flight: RunningCall, verdict: Verdict, call: Call, by_rule: bool
) -> Flow[tuple[ApprovalRequest, object, str]]:
    """The request, what was answered, and by which code. Without `by_rule`, no rule can lift the ask."""
    approver = shared.on_approval
    assert approver is not None
    request = yield from _request(shared, flight, verdict, call, by_rule)
    if not isinstance(approver, StoredApprover):
        step = Step("approver", approver, (request,))
        return request, (yield from guarded(step)), step.name
    # It is not raced against cancellation, but waited for: it has a request to withdraw first.
    answer = None if flight.signal.cancelled else (yield BlockingStep("the inbox", approver, (request,)))
    if flight.signal.cancelled:
        raise Cancelled
    return request, answer, "the inbox"


def _request(shared: Shared, flight: RunningCall, verdict: Verdict, call: Call, by_rule: bool) -> Flow[ApprovalRequest]:
    from gatepost.session.diffs import diff_of

    keeper, stored = shared.keeper, isinstance(shared.on_approval, StoredApprover)
    by_rule = by_rule and all(finding.liftable for finding in asks_of(verdict))
    with_rule = (yield from keeper.offer(answered_in_store=stored)) if by_rule else ()
    rules, own = _proposals(verdict, call) if by_rule else (), fingerprint(verdict, call)

    def is_granted() -> bool:
        from gatepost.stores.grants import lift

        grants = keeper.grants(verdict.workspace)
        lifted = by_rule and lift(verdict, call, grants).decision == "allow"
        return lifted or any(grant.fingerprint == own for grant in grants)

    masked = (yield from shared.recorder.masked(call.input)) if stored else None
    return ApprovalRequest(
        tool_name=call.name,
        input=copy_input(call.input),
        verdict=replace(verdict, input=copy_input(call.input)),
        agent=flight.level.agent,
        session=shared.family.id,
        call_id=flight.call_id,
        cwd=call.scene.cwd,
        diff=diff_of(call),
        scopes=with_rule if rules else tuple(scope for scope in keeper.scopes if scope in ("once", "session")),
        scopes_with_rule=with_rule if len(with_rule) > 1 else (),
        rules=rules,
        signal=flight.signal,
        subject=Subject(call=call, host=shared.host, fingerprint=own, masked_input=masked, is_granted=is_granted),
    )


def keep(
    shared: Shared,
    request: ApprovalRequest,
    approval: Approval,
    verdict: Verdict,
    call: Call,
    by_rule: bool,
    edited: bool,
) -> Flow[Callable[[], object] | None]:
    """Save a grant in the store; or return what saves one in the session, to be done once the call is allowed."""
    from gatepost.stores.grants import checked_rules, seconds, summary_of
    from gatepost.stores.records import Grant

    asks, lifetime = asks_of(verdict), seconds(approval.expires)
    rules: tuple[str, ...] = ()
    if by_rule and all(finding.liftable for finding in asks):
        try:
            actions = [finding.action for finding in asks]
            rules = _proposals(verdict, call) if approval.rule is None else checked_rules(approval.rule, actions, call)
        except GatepostError as error:
            raise Fault(f"the approver's rule cannot be saved: {describe(error)}") from error
    if not (edited or approval.rule is not None or set(rules) <= set(request.rules)):  # the person has not seen these
        rules = ()
    grant = Grant(scope=approval.scope, rules=rules, approver=str(approval.approver or ""))
    if approval.scope == "session":
        grant = grant if rules else replace(grant, fingerprint=fingerprint(verdict, call))
        return lambda: shared.keeper.keep_in_session(grant, lifetime)
    if not rules:
        raise Fault(f"no rule can be saved for the call as it now is, so it cannot have the scope `{approval.scope}`")
    grant = replace(grant, summary=summary_of((yield from shared.recorder.masked(call.input))))
    yield BlockingStep("the store", shared.keeper.keep_in_store, (grant, verdict.workspace, lifetime))
    return None


def _proposals(verdict: Verdict, call: Call) -> tuple[str, ...]:
    from gatepost.engine.proposals import rules_for
    from gatepost.stores.grants import holds_secret

    rules = rules_for(asks_of(verdict), call) or ()
    # A line that does nothing is no reason to allow every known command; and a rule is no place for a secret.
    return () if "Bash(@known)" in rules or holds_secret("\n".join(rules), call) else rules


def fingerprint(verdict: Verdict, call: Call) -> str:
    """Stands for this exact call, and for what it was found to do."""
    import hashlib

    asks = [label(finding.action) for finding in asks_of(verdict)]
    return hashlib.sha256(exact([call.name, call.input, call.scene.cwd, asks]).encode()).hexdigest()


def exact(value: Any) -> str:
    """Tells apart what `==` does not, such as 1 and true."""
    import json

    return json.dumps(value, sort_keys=True, default=repr)


def asks_of(verdict: Verdict) -> list[Finding]:
    return [finding for finding in verdict.findings if finding.decision == "ask"]
