"""What a person is told about an ask: what would happen and why it asks, and then how to stop such asks."""

from __future__ import annotations

from msgspec.structs import replace

from gatepost.actions import Action, Delete, Fetch, FileAction, Read, Run, Tree, Unknown, Use
from gatepost.engine.remedies import NoRemedy, remedy_for
from gatepost.engine.state import GateState
from gatepost.paths.places import user_policy
from gatepost.paths.workspace import within
from gatepost.policies.policy import Policy
from gatepost.rules.call import Call
from gatepost.text import brief, visible
from gatepost.verdicts import Cause, Finding, Verdict, label

_MAX_WHY = 600
_PLACES = {"confined": " It runs confined.", "outside": " It runs outside the sandbox.", None: ""}


def prompt(verdict: Verdict, state: GateState, cwd: str, *, host_asks: bool) -> str:
    """Two lines for the host's prompt. Where the host cannot ask, they are for the model to pass on."""
    state = replace(state, sandboxed=verdict.runs == "confined", host_sandbox=verdict.runs is not None)
    call = state.analyse(verdict.tool, verdict.input, cwd)
    what, how = what_and_why(verdict, call), _how_to_stop(verdict, call, state.policy)
    if host_asks:
        return f"{what}\n{how}"
    lead = "It is held for approval, and this agent cannot ask. Tell the user, who can run it themselves."
    return f"{what}\n{lead} {how}"


def what_and_why(verdict: Verdict, call: Call) -> str:
    finding = verdict.deciding
    held = (ask for ask in verdict.asks if not ask.by_default and getattr(ask.action, "by", None) != finding.action)
    others = {label(ask.action) for ask in held} - {label(finding.action)}
    more = f" It asks about {len(others)} more in this call." if others else ""
    where = _PLACES[verdict.runs] if finding.cause is not Cause.SANDBOX else ""  # Its reason says so.
    return f"this would {_effect(finding.action, call)}; {brief(_why(finding).rstrip('.'), _MAX_WHY)}.{where}{more}"


def _effect(action: Action, call: Call) -> str:
    subject = label(action, call.workspace.root)[1]
    if isinstance(action, FileAction) and within(subject, home := call.workspace.home):
        subject = f"~{subject[len(home) :]}"
    shown = f"`{brief(subject)}`"
    match action:
        case Run() if call.is_destructive(action):
            return f"run {shown}, which can destroy work or data"
        case Run() if call.prints_secret(action):
            return f"run {shown}, which prints a secret"
        case Run() | Unknown():
            return f"run {shown}"
        case Fetch():
            return f"connect to {shown}"
        case Use():
            return f"use the tool {shown}"
    verb = ("move" if action.moved_to else "delete") if isinstance(action, Delete) else "change"
    whole = isinstance(action, Delete) and action.tree == Tree()
    what = f"{shown} and all that is in it" if whole else f"files in {shown}" if action.tree else shown
    return f"{'read' if isinstance(action, Read) else verb} {what}"


def _why(finding: Finding) -> str:
    if finding.cause is not Cause.RULE or finding.limits:
        return finding.reason
    return finding.reason.replace("held for approval by rule", "that needs a yes under the rule", 1)


def _how_to_stop(verdict: Verdict, call: Call, policy: Policy) -> str:
    try:
        remedy = remedy_for(verdict.asks, call, policy)
    except NoRemedy as refusal:
        fix = f"; {refusal.help}" if refusal.help else ""
        return visible(f"`gatepost allow --last` cannot stop this question, as {refusal.problem}{fix}.")
    if user_policy() not in policy.settings.files:
        return visible(f"To stop such questions, add a rule to the hook's own policy, {policy.settings.files[-1]}.")
    # Claude Code puts words of its own after the reason, so the command does not come last.
    command = f"gatepost allow --last{' --project' * remedy.is_for_project}"
    return f"To stop such questions, run `{command}` in another terminal."
