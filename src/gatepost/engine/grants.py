"""Grants: approvals that outlast their call. The engine applies them all here, wherever they are kept."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal, TypeAlias

from msgspec import Struct, field

from gatepost.errors import PolicyError
from gatepost.rules.call import Call
from gatepost.rules.rule import Rule
from gatepost.rules.ruleset import RuleSet
from gatepost.verdicts import Finding, label

Scope: TypeAlias = Literal["once", "session", "project", "always"]
SCOPES: tuple[Scope, ...] = ("once", "session", "project", "always")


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


def grants_that_answer(grants: Iterable[Grant], callbacks: Iterable[str]) -> list[Grant]:
    """The grants that count for a call about which these callbacks ask."""
    asking = set(callbacks)
    return [grant for grant in grants if grant.scope == "session" or asking.issubset(grant.callbacks)]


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


def exact_grant(asks: Iterable[Finding], call: Call, grants: Sequence[Grant]) -> Grant | None:
    """The grant that was made for this very call, which is how an ask that no rule lifts is remembered."""
    by_fingerprint = {grant.fingerprint: grant for grant in grants if grant.fingerprint}
    return by_fingerprint.get(fingerprint(asks, call)) if by_fingerprint else None


def fingerprint(asks: Iterable[Finding], call: Call) -> str:
    """A digest of the call and of what it asks for."""
    return digest_of(call.name, call.input, call.cwd, [label(finding.action) for finding in asks])


def digest_of(*values: Any) -> str:
    import hashlib

    return hashlib.sha256(exact_text(values).encode()).hexdigest()


def exact_text(value: Any) -> str:
    """Text that tells apart values which `==` does not, such as 1 and true."""
    import json

    return json.dumps(value, sort_keys=True, default=repr)
