"""Callbacks as policies, and the makers of callbacks."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Literal, TypeAlias

from gatepost.actions import Action
from gatepost.errors import PolicyError, nearest
from gatepost.policies.modes import by_default, parse_mode
from gatepost.policies.policy import AllOf, PermissionPolicy, Policy, PolicyQuery, Request, RulePolicy, policy
from gatepost.rules.rule import Strings
from gatepost.rules.ruleset import RuleSet
from gatepost.steps import Step, Steps
from gatepost.text import brief
from gatepost.verdicts import Answer, Cause, Finding, Mode, from_answer

Callback: TypeAlias = Callable[[Request], Answer | Awaitable[Answer]]
Permission: TypeAlias = str | PermissionPolicy | Callback


class CallbackPolicy(Policy):
    """A user's function as a policy. Its one answer holds for each of the call's actions."""

    def __init__(self, function: Callback) -> None:
        self._function = function

    def parts(self) -> object:
        return self._function

    def findings(self, query: PolicyQuery) -> Steps[list[Finding]]:
        step = Step.of("callback", self._function, query.request())
        answer = yield from query.answers.of(self, step, query.call, query.depth)
        return [from_answer(answer, action, Cause.CALLBACK) for action in query.call.actions]


class _ModePolicy(RulePolicy):
    def __init__(self, mode: Mode | None) -> None:
        super().__init__(RuleSet(), "allow")
        self._mode = mode

    def parts(self) -> object:
        return "mode", self._mode

    def unmatched(self, action: Action, query: PolicyQuery) -> Finding:
        return by_default(action, query.call, "mode", self._mode or query.mode)


BY_MODE = RulePolicy(RuleSet(), "mode")
"""The policy of a gate that was given none."""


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


def rule_based_handler(*, allow: Strings = (), ask: Strings = (), deny: Strings = ()) -> Policy:
    """Answer by these rules. What none matches asks if there is an `allow` list, and is otherwise let through."""
    return policy(allow=allow, ask=ask, deny=deny, default=None if allow == () else "ask")
