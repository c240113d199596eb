"""Callbacks as policies, and the makers of callbacks."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Literal, TypeAlias

import msgspec

from gatepost.actions import Action
from gatepost.engine.safety import safety_finding
from gatepost.errors import PolicyError, describe, nearest
from gatepost.policies.modes import by_default, parse_mode, under_plan
from gatepost.policies.policy import NEEDS_NO_RULE, AllOf, PermissionPolicy, Policy, RulePolicy, policy
from gatepost.rules.call import Call, Request, Scene
from gatepost.rules.faults import Fault, guarded
from gatepost.rules.rule import Rule, Strings, strings
from gatepost.rules.ruleset import RuleSet
from gatepost.steps import Step, Steps
from gatepost.text import brief
from gatepost.tools.inputs import copy_input
from gatepost.tools.spec import Input
from gatepost.verdicts import AddRules, Allow, Answer, Ask, Deny, Finding, Mode, RemoveRules

Callback: TypeAlias = Callable[[Request], Answer | Awaitable[Answer]]
Permission: TypeAlias = str | PermissionPolicy | Callback

_PLAIN: Mapping[str, Allow | Ask | Deny] = {"allow": Allow(), "ask": Ask(), "deny": Deny()}
_UNEXPLAINED = {"allow": "allowed by {}", "ask": "{} asks for approval", "deny": "denied by {}"}


class Rewritten(Exception):
    """A callback has replaced the input, so judging starts again."""

    def __init__(self, input: Input) -> None:
        self.input = input


class Answers:
    """What each callback has said about one call, so that it is asked again only about input that it has not seen."""

    def __init__(self) -> None:
        self._said: dict[CallbackPolicy, tuple[Input, Allow | Ask | Deny]] = {}
        self._rewriters: list[CallbackPolicy] = []

    def __iter__(self) -> Iterator[tuple[Policy, Allow | Ask | Deny]]:
        return ((callback, answer) for callback, (_, answer) in self._said.items())

    def prepare(self, scene: Scene, input: object) -> Steps[Scene]:
        """A session's step before it judges `input`."""
        yield from ()
        return scene

    def of(self, callback: CallbackPolicy, call: Call) -> Steps[Allow | Ask | Deny]:
        said = self._said.get(callback)
        if said and same_input(said[0], call.input):
            return said[1]
        step = Step("callback", callback.function, (call.request(),))
        answer = read_answer((yield from guarded(step)), step.name)
        self._said[callback] = call.input, answer
        if not isinstance(answer, Allow) or answer.updated_input is None or callback in self._rewriters:
            return answer
        input = copy_input(answer.updated_input)
        if same_input(input, call.input):
            return answer
        input = call.from_view(input)
        order = list(self._said)
        if self._rewriters and order.index(callback) < order.index(self._rewriters[-1]):
            raise Fault(f"{step.name} and a later callback keep rewriting each other's input")
        self._rewriters.append(callback)
        self._said[callback] = input, answer
        raise Rewritten(input)


def same_input(first: Input, second: Input) -> bool:
    return first is second or (first == second and repr(first) == repr(second))  # 1 == True, and 1 == 1.0


def read_answer(value: object, who: str) -> Allow | Ask | Deny:
    if isinstance(value, str) and value in _PLAIN:
        return _PLAIN[value]
    if isinstance(value, Ask | Deny):
        return value
    if not isinstance(value, Allow):
        raise Fault(f"{who} answered `{brief(repr(value))}`, which is not allow, ask or deny")
    try:
        effects = msgspec.json.decode(msgspec.json.encode(list(value.effects)))
        if not all(isinstance(effect, dict) and isinstance(effect.get("type"), str) for effect in effects):
            raise ValueError("each effect must be a JSON object with a `type`")
        changes = tuple(map(_read_change, value.updated_permissions))
    except (TypeError, ValueError, msgspec.MsgspecError) as error:
        raise Fault(f"{who} gave an `Allow` that cannot be used: {describe(error)}") from error
    return Allow(value.updated_input, tuple(effects), changes)


def _read_change(change: object) -> AddRules | RemoveRules:
    if isinstance(change, RemoveRules):
        return RemoveRules(strings(change.rules, "rules"))
    if not isinstance(change, AddRules):
        raise TypeError("`updated_permissions` takes `AddRules` and `RemoveRules`")
    texts = strings(change.rules, "rules")
    return AddRules(Rule(change.effect, texts or "*").effect, texts)


def finding_for(action: Action, answer: Allow | Ask | Deny, source: str, who: str) -> Finding:
    reason = str(getattr(answer, "message", "") or _UNEXPLAINED[answer.decision].format(who))
    return Finding(action, answer.decision, reason, source, liftable=source == "callback" and answer.decision == "ask")


class CallbackPolicy(Policy):
    def __init__(self, function: Callback) -> None:
        self.function = function

    def findings(self, call: Call) -> Steps[list[Finding]]:
        if call.answers is None:
            call.answers = Answers()
        answer = yield from call.answers.of(self, call)
        return [finding_for(action, answer, "callback", "the permission callback") for action in call.actions]


class _ModePolicy(Policy):
    def __init__(self, mode: Mode | None) -> None:
        self._mode = mode

    def findings(self, call: Call) -> Steps[list[Finding]]:
        yield from ()
        mode = self._mode
        findings = [
            Finding(action, "allow", NEEDS_NO_RULE, "gate")
            if getattr(action, "free", False)
            else by_default(action, call, "mode", mode or call.scene.mode)
            for action in call.actions
        ]
        return [under_plan(finding, call) for finding in findings] if mode == "plan" else findings


class _SafetyPolicy(Policy):
    def findings(self, call: Call) -> Steps[list[Finding]]:
        yield from ()
        return [
            safety_finding(action, call, self.names) or Finding(action, "allow", "its paths are safe", "safety")
            for action in call.actions
        ]


BY_MODE = RulePolicy(RuleSet(), "mode")


def as_policy(permission: Permission) -> Policy:
    if isinstance(permission, Policy):
        return permission
    if isinstance(permission, str):
        return mode_handler(permission)
    function = getattr(permission, "check", permission)
    if not callable(function) or isinstance(permission, type):
        fix = "pass a mode's name, a `policy(…)`, a function of the request, or an object with `check(request)`"
        raise PolicyError(f"`{brief(repr(permission))}` is not a policy", help=fix)
    return CallbackPolicy(function)


def compose_policies(*policies: Permission) -> Policy:
    """The strictest of these policies' verdicts, their defaults included."""
    return composite_handler(*policies)


def composite_handler(*handlers: Permission, strategy: Literal["deny-wins", "first-wins"] = "deny-wins") -> Policy:
    """Ask each handler in turn. The strictest answer holds or, with `"first-wins"`, the first that is not allow."""
    strategies = ("deny-wins", "first-wins")
    if strategy not in strategies:
        raise PolicyError(f"`{strategy}` is no strategy", help=nearest(str(strategy), strategies))
    if not handlers:
        raise PolicyError("there is nothing to compose", help="pass at least one policy")
    return AllOf(tuple(map(as_policy, handlers)), stop_at_first=strategy == "first-wins")


def mode_handler(mode: str | None = None) -> Policy:
    """Answer as a mode does: this one or, if left out, whichever is in force."""
    return _ModePolicy(None if mode is None else parse_mode(mode))


def path_safety_handler() -> Policy:
    """Answer as path safety does, and allow the rest."""
    return _SafetyPolicy()


def rule_based_handler(*, allow: Strings = (), ask: Strings = (), deny: Strings = ()) -> Policy:
    """Answer as `policy(…)` does with these rules and no default."""
    return policy(allow=allow, ask=ask, deny=deny)
