"""How the gate's policy, a session's own rules and its children's limits combine. A child can only tighten."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from gatepost.actions import Action, Run
from gatepost.policies.modes import by_default, strictest_mode
from gatepost.policies.policy import Policy, PolicyQuery
from gatepost.rules.call import Call
from gatepost.rules.earlier import HistoryNeeds
from gatepost.rules.ruleset import Entry, RuleSet
from gatepost.rules.targets import ToolName
from gatepost.steps import Steps
from gatepost.verdicts import Cause, Finding, Mode, stricter

if TYPE_CHECKING:  # few policies have limits, so that code is loaded when one does
    from gatepost.rules.limits import Limit

NO_RULES = RuleSet()


class ChildLimits(Struct, frozen=True):
    """What one child session adds to the terms of its parent."""

    agent: str
    policy: Policy | None = None
    mode: Mode | None = None
    tools: tuple[ToolName, ...] | None = None
    """The tools that it may call, or None for all."""
    rules: RuleSet = NO_RULES
    """The rules that its callback has added."""

    def offers(self, tool: str) -> bool:
        return self.tools is None or any(name.fits(tool) for name in self.tools)

    def is_planning(self, chosen: Mode | None) -> bool:
        """Whether its own mode is plan, or its policy names that mode."""
        return "plan" in (self.mode, self.policy and self.policy.mode(chosen))


class InheritedPolicy(Policy):
    """The gate's policy, amended by the root session's rules and tightened by each child down to the caller."""

    def __init__(self, gate_policy: Policy, session_rules: RuleSet, children: tuple[ChildLimits, ...]) -> None:
        self._gate_policy, self._session_rules, self._children = gate_policy, session_rules, children
        self._policies = (gate_policy, *(child.policy for child in children if child.policy))
        self.needs = HistoryNeeds.of_all(policy.needs for policy in self._policies)
        self.limits = tuple(limit for policy in self._policies for limit in policy.limits)
        self.settings = gate_policy.settings

    def findings(self, query: PolicyQuery) -> Steps[list[Finding]]:
        call = query.call
        if not all(child.offers(call.name) for child in self._children):
            reason = f"the agent `{self._children[-1].agent}` does not have the tool `{call.name}`"
            return [Finding(action, "deny", reason, "gate", cause=Cause.GATE) for action in call.actions]
        # The innermost child is asked first, so that an ancestor's callback has the last word on any rewrite.
        by_child: dict[int, list[Finding]] = {}
        for at, child in reversed(list(enumerate(self._children))):
            if child.policy:
                # Each policy sees its own session's mode, so it says of a descendant's call what it would of its own.
                mode = strictest_mode(query.mode, *(above.mode for above in self._children[: at + 1]))
                by_child[at] = yield from child.policy.findings(replace(query, mode=mode, depth=at + 1))
        findings = yield from self._gate_policy.findings(query)
        findings = [_amended(finding, self._session_rules, call) for finding in findings]
        planning = query.mode == "plan"
        for at, child in enumerate(self._children):
            for position, inherited in enumerate(findings):
                own = _with_mode(child.mode, inherited, by_child[at][position] if at in by_child else None, call)
                own = own and _amended(own, child.rules, call)
                # Plan mode spares a known command that a rule allows. A child's rule must not lift an ancestor's plan.
                if own and not (planning and own.decision == "allow"):
                    findings[position] = stricter(inherited, own)
            planning = planning or child.is_planning(query.chosen_mode)
        return findings

    def names(self, action: Action, path: str, call: Call) -> bool:
        return self._gate_policy.names(action, path, call)

    def limits_on(self, call: Call) -> Sequence[Limit]:
        return [limit for policy in self._policies for limit in policy.limits_on(call)]

    def entries(self) -> Iterable[Entry]:
        added = list(self._session_rules.entries)
        for child in self._children:
            added += (*(child.policy.entries() if child.policy else ()), *child.rules.entries)
        return (*self._gate_policy.entries(), *(entry for entry in added if entry.rule.effect != "allow"))

    def entries_in(self, folders: Sequence[str]) -> Iterable[Entry]:
        policies = (self._gate_policy, *(child.policy for child in self._children if child.policy))
        return [entry for policy in policies for entry in policy.entries_in(folders)]

    def planning_projects(self, call: Call) -> Iterable[tuple[int, Callable[[Finding], Finding]]]:
        return [project for policy in self._policies for project in policy.planning_projects(call)]


def _amended(finding: Finding, rules: RuleSet, call: Call) -> Finding:
    """Apply a session's own rules to its own finding."""
    if finding.liftable:
        finding = rules.permission(finding.action, call, {}) or finding
    restriction = rules.restriction(finding.action, call, {})
    return stricter(finding, restriction[0]) if restriction else finding


def _with_mode(mode: Mode | None, inherited: Finding, own: Finding | None, call: Call) -> Finding | None:
    """A child's own finding. Where no rule decided, its mode takes the place of any default that is looser."""
    action = inherited.action
    if mode is None or inherited.rule or (own and own.rule) or (isinstance(action, Run) and action.free):
        return own
    by_mode = by_default(action, call, "mode", mode)
    return stricter(own, by_mode) if own else by_mode
