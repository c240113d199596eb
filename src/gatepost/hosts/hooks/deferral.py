"""When the gate speaks, and when it leaves a call to the host's own settings."""

from __future__ import annotations

from gatepost.actions import Fetch, Read, Run, Use, Write
from gatepost.hosts.hooks.host import HookEvent
from gatepost.hosts.hooks.wrapping import LineWrapping
from gatepost.policies.layers import Layer
from gatepost.session.options import HostPrompt
from gatepost.session.results import Result
from gatepost.verdicts import Decision, Verdict


class HostDeferral(HostPrompt):
    """For one call: pass it as `authorize(defer=…)`, then ask it for the `decision` to give the host."""

    def __init__(
        self,
        layers: tuple[Layer, ...] | None,
        event: HookEvent,
        *,
        host_asks: bool,
        dry_run: bool,
        wrapping: LineWrapping | None = None,
    ) -> None:
        """`layers` are the policy's files, or None if a mode was chosen apart from them.

        With `host_asks`, an ask goes to the host's prompt, and without it to the session's approver. In a
        `dry_run`, an allow is never passed on. While the host is planning, only that of a read is.
        """
        self._event, self._host_asks, self._dry_run = event, host_asks, dry_run
        self._default_allows, self._default_asks = (True, True) if layers is None else _named_defaults(layers)
        self._wrapping, self._abstained = wrapping, False

    def __call__(self, verdict: Verdict) -> bool:
        self._abstained = self._abstains(verdict)
        return self._abstained or (verdict.decision == "ask" and self._host_asks)

    def prompts(self, verdict: Verdict) -> bool:
        return verdict.decision == "ask" and self._host_asks and not self._abstains(verdict)

    def leaves_to_host(self, verdict: Verdict) -> bool:
        return verdict.decision != "deny" and self._abstains(verdict)

    def decision(self, result: Result) -> Decision | None:
        """What to tell the host, or None to leave the call to its own settings."""
        if result.outcome == "deferred":
            return None if self._abstained else "ask"
        if not result.allowed:
            return "deny"
        # A person's yes lifts the gate's ask, and not the host's own limits.
        return "allow" if self._may_pass_on_allow(result.verdict) else None

    def _abstains(self, verdict: Verdict) -> bool:
        if verdict.decision == "ask":
            return not (self._default_asks or is_held(verdict))
        covered = self._default_allows or (
            any(finding.rule for finding in verdict.findings)
            and all(not f.by_default or isinstance(f.action, Read) for f in verdict.findings)
        )
        return not (covered and self._may_pass_on_allow(verdict))

    def _may_pass_on_allow(self, verdict: Verdict) -> bool:
        event = self._event
        if self._wrapping and self._wrapping.holds_back_allow(verdict):
            return False
        if event.asks_before_edits and _is_tools_scratch_edit(verdict):
            return False
        return not self._dry_run and event.may_pass_on(verdict) and (not event.planning or _only_reads(verdict))


def is_held(verdict: Verdict) -> bool:
    """Whether a rule or a check asks about the call, and not just the default."""
    return any(not finding.by_default for finding in verdict.asks)


def _named_defaults(layers: tuple[Layer, ...]) -> tuple[bool, bool]:
    """Whether someone chose what the default allows, and what it asks. A layer that only restricts cannot allow."""
    sealed = any(layer.name == "managed" and layer.document.sealed for layer in layers)
    allows = asks = False
    for layer in layers:
        if layer.name == "managed" or (layer.may_grant and not sealed):
            allows |= bool(layer.document.mode or layer.document.default)
        asks |= layer.document.asks_by_default
    return allows, allows or asks


def _is_tools_scratch_edit(verdict: Verdict) -> bool:
    """Whether a file tool, and not a command, writes by the starter's rule, which must not end the host's approval."""
    writes = any(isinstance(f.action, Write) and f.rule == "Edit(@scratch)" for f in verdict.findings)
    return writes and not any(isinstance(finding.action, Run) for finding in verdict.findings)


def _only_reads(verdict: Verdict) -> bool:
    return all(
        isinstance(action, Read | Fetch)
        or (isinstance(action, Run) and (action.known or action.free))
        or (isinstance(action, Use) and (action.idle or action.kind == "readonly"))
        for action in (finding.action for finding in verdict.findings)
    )
