"""Grants: approvals that outlast their call. The engine applies them all here, wherever they are kept."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct, field

from gatepost.digests import digest_of
from gatepost.errors import PolicyError
from gatepost.policies.approvers import SCOPES as SCOPES
from gatepost.policies.approvers import Scope as Scope
from gatepost.policies.approvers import is_same_person
from gatepost.rules.call import Call
from gatepost.rules.rule import Rule
from gatepost.rules.ruleset import RuleSet
from gatepost.verdicts import Finding, label


class Grant(Struct, frozen=True, kw_only=True):
    """A person's leave for later calls. Times are seconds since 1970."""

    id: str = field(default_factory=lambda: os.urandom(6).hex())
    """Empty for one that simply lasts as long as its session."""
    scope: Scope
    rules: tuple[str, ...] = ()
    fingerprint: str = ""
    """In place of rules, the one exact call that is allowed."""
    summary: str = ""
    """The call that it was made for, with secrets masked."""
    project: str = ""
    """Empty if it holds in every project."""
    session: str = ""
    approver: str = ""
    created: float = 0
    expires: float | None = None
    callbacks: tuple[str, ...] = ()
    """The callbacks whose ask it answered. A grant that outlasts its session lifts the ask of no other."""
    not_for_approver: bool = False
    """It does not hold for calls that are made for its own approver, who could not have approved them."""
    unless: tuple[str, ...] = ()
    """The rules with a quorum that its approver's policy had, as JSON. It holds for no call that one may be about."""

    @property
    def has_limits(self) -> bool:
        return bool(self.expires or self.not_for_approver or self.unless)


def grants_that_answer(grants: Iterable[Grant], callbacks: Iterable[str], call: Call) -> list[Grant]:
    """The grants that count for a call about which these callbacks ask."""
    asking = set(callbacks)
    return [
        grant
        for grant in grants
        if (grant.scope == "session" or asking.issubset(grant.callbacks))
        and not (grant.not_for_approver and is_own_call(grant.approver, call.context))
        and not any(_may_be_about(text, call) for text in grant.unless)
    ]


def is_own_call(name: str, context: Mapping[str, Any]) -> bool:
    """Whether the context names this person as `user`: alone, in a list, or as any value of a table."""

    def names(user: object) -> bool:
        if isinstance(user, list | tuple | dict):
            return any(map(names, user.values() if isinstance(user, dict) else user))
        return user is not None and is_same_person(name, str(user))

    return names(context.get("user"))


def quorum_rule_text(rule: Rule) -> str:
    """A rule as `Grant.unless` holds it. Its `where` is left out, which makes it wider."""
    arguments = {name: value for name, value in rule.arguments().items() if value and name != "where"}
    return msgspec.json.encode(arguments, order="sorted", enc_hook=str).decode()


def _may_be_about(text: str, call: Call) -> bool:
    rule = _quorum_rule(text)
    return rule is None or call.remember(text, lambda: any(rule.restricts(action, call) for action in call.actions))


@lru_cache(maxsize=256)
def _quorum_rule(text: str) -> Rule | None:
    """None if this release cannot read it."""
    try:
        return Rule(**msgspec.json.decode(text))
    except (PolicyError, TypeError, msgspec.DecodeError):
        return None


def apply_grants(findings: Iterable[Finding], call: Call, grants: Sequence[Grant]) -> list[Finding]:
    """Turn into an allow each ask that an allow rule may lift and that a grant's rule covers."""
    rules = granted_rules(tuple(grant for grant in grants if grant.rules))
    return [(finding.liftable and rules.permission(finding.action, call, {})) or finding for finding in findings]


@lru_cache(maxsize=16)
def granted_rules(grants: tuple[Grant, ...]) -> RuleSet:
    rules = []
    for grant in grants:
        origin = f"Granted by {grant.approver}." if grant.approver else None
        for text in grant.rules:
            with suppress(PolicyError):  # a newer gatepost in the same fleet wrote it; without it the call only asks
                rules.append((Rule("allow", text, description=origin), f"grant {grant.id}" if grant.id else "session"))
    return RuleSet(rules)


def exact_grant(asks: Sequence[Finding], call: Call, grants: Sequence[Grant]) -> Grant | None:
    """The grant that was made for this very call, which is how an ask that no rule lifts is remembered."""
    by_fingerprint = {grant.fingerprint: grant for grant in grants if grant.fingerprint}
    if not by_fingerprint or call.tool.change or any(finding.quorum > 1 for finding in asks):
        return None
    return by_fingerprint.get(fingerprint(asks, call))


def fingerprint(asks: Iterable[Finding], call: Call) -> str:
    """A digest of the call and of what it asks for."""
    return digest_of(call.name, call.input, call.cwd, [label(finding.action) for finding in asks])
