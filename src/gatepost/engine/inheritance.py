"""A session's own terms, and how they combine with its ancestors': each can only tighten those above it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from gatepost.actions import Action, Run
from gatepost.policies.modes import by_default, strictest_mode, under_plan
from gatepost.policies.policy import Policy
from gatepost.rules.call import Call
from gatepost.rules.rule import Rule
from gatepost.rules.ruleset import Entry, RuleSet
from gatepost.rules.targets import ToolName
from gatepost.steps import Steps
from gatepost.verdicts import AddRules, Decision, Finding, Mode, RemoveRules, stricter

_NO_RULES = RuleSet()


class OwnRules:
    """Rules that come and go while a session runs. The family's lock guards changes."""

    def __init__(self) -> None:
        self._rules: dict[tuple[Decision, str], Rule] = {}
        self.rules = _NO_RULES

    def __iter__(self) -> Iterator[tuple[Decision, str]]:
        return iter(tuple(self._rules))

    def apply(self, change: AddRules | RemoveRules) -> None:
        if isinstance(change, AddRules):
            self._rules |= {(change.effect, text): Rule(change.effect, text) for text in change.rules}
        else:
            self._rules = {key: rule for key, rule in self._rules.items() if key[1] not in change.rules}
        self.rules = RuleSet((rule, "session") for rule in self._rules.values())


class Level:
    """One session's terms. For the root, `policy` is the gate's, and `mode` the one that was chosen."""

    def __init__(
        self,
        agent: str,
        parent: Level | None,
        policy: Policy | None = None,
        mode: Mode | None = None,
        tools: tuple[ToolName, ...] | None = None,
    ) -> None:
        self.agent, self.parent, self.policy, self.mode, self.tools = agent, parent, policy, mode, tools
        self.own = OwnRules()

    def upward(self) -> Iterator[Level]:
        level: Level | None = self
        while level:
            yield level
            level = level.parent

    def offers(self, tool: str) -> bool:
        return all(level.tools is None or any(name.fits(tool) for name in level.tools) for level in self.upward())


class InheritedPolicy(Policy):
    """All that one call of a session is judged by, as it stands at one moment."""

    def __init__(
        self, level: Level, gate_policy: Policy, granted: RuleSet, owners: dict[Policy, Level] | None = None
    ) -> None:
        """`owners` is filled in with the session that each consulted callback belongs to."""
        *children, self._root = level.upward()
        self._children = [(child, child.policy.current() if child.policy else None) for child in children]
        self._gate_policy, self._granted = gate_policy, granted
        self.settings = gate_policy.settings
        self.files = tuple(file for _, policy in self._children if policy for file in policy.settings.files)
        """The children's own policy files."""
        self._owners = {} if owners is None else owners
        self.chosen_mode = self._root.mode
        mode = gate_policy.mode(self.chosen_mode) or "default"
        self._modes: dict[Level, Mode] = {self._root: mode}
        for child in reversed(children):
            mode = self._modes[child] = strictest_mode(mode, child.mode) or mode
        self.mode_in_force: Mode = mode
        self.terms = (gate_policy, granted, self._children, [(up.mode, up.own.rules) for up in level.upward()])
        """Equal for as long as nothing has changed."""

    def findings(self, call: Call) -> Steps[list[Finding]]:
        # The innermost is asked first, so that an ancestor's callback has the last word on any rewrite.
        said = []
        for child, policy in self._children:
            if not child.offers(call.name):
                reason = f"the agent `{child.agent}` does not have the tool `{call.name}`"
                return [Finding(action, "deny", reason, "gate") for action in call.actions]
            said.append((yield from self._consult(child, policy, call)) if policy else None)
        findings = yield from self._consult(self._root, self._gate_policy, call)
        findings = [self._amended(finding, self._root, call) for finding in findings]
        for (child, _), own in reversed(list(zip(self._children, said, strict=True))):
            for at, above in enumerate(findings):
                tightened = _by_mode(child.mode, above, own[at] if own else None, call)
                findings[at] = stricter(above, self._amended(tightened, child, call)) if tightened else above
        return findings

    def names(self, action: Action, path: str, call: Call) -> bool:
        return self._gate_policy.names(action, path, call)

    def entries(self) -> Iterable[Entry]:
        own = (entry for _, policy in self._children if policy for entry in policy.entries())
        added = (e for level in (self._root, *(child for child, _ in self._children)) for e in level.own.rules.entries)
        return (*self._gate_policy.entries(), *(entry for entry in (*own, *added) if entry.rule.effect != "allow"))

    def _consult(self, level: Level, policy: Policy, call: Call) -> Steps[list[Finding]]:
        # Each policy sees its own session's mode, and so says of a child's call what it would say of its own.
        scene = call.scene
        call.scene = replace(scene, mode=self._modes[level])
        try:
            return (yield from policy.findings(call))
        finally:  # also when a callback rewrites the input
            call.scene = scene
            for callback, _ in call.answers or ():
                self._owners.setdefault(callback, level)

    def _amended(self, finding: Finding, level: Level, call: Call) -> Finding:
        rules, action = level.own.rules, finding.action
        if finding.liftable:
            finding = rules.permission(action, call, {}) or self._granted.permission(action, call, {}) or finding
        restriction = rules.restriction(action, call, {})
        return stricter(finding, restriction[0]) if restriction else finding


def _by_mode(mode: Mode | None, above: Finding, own: Finding | None, call: Call) -> Finding | None:
    """A child's own finding, with its mode in place of any default that is looser."""
    action = above.action
    if mode is None:
        return own
    if not (above.rule or (own and own.rule) or (isinstance(action, Run) and action.free)):
        by_mode = by_default(action, call, "mode", mode)
        own = stricter(own, by_mode) if own else by_mode
    if mode == "plan" and (ceiling := under_plan(stricter(above, own) if own else above, call)).decision == "deny":
        return ceiling
    return own
