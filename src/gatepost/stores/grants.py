"""The terms on which a grant is saved and found: its project, its session, its rules and its lifetime."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

import msgspec

from gatepost.actions import Action
from gatepost.audit import default_redactor
from gatepost.audit.secrets import find_secrets
from gatepost.engine.grants import Scope
from gatepost.errors import UsageError
from gatepost.rules.call import Call
from gatepost.rules.rule import Rule, Strings, strings
from gatepost.text import brief, visible
from gatepost.tools.inputs import strings_in
from gatepost.verdicts import label


def session_key(host: str | None, session: str) -> str:
    """Hosts name their sessions each in its own way, so two of them may use one name."""
    return visible(f"{host}:{session}" if host else session)


class Offer(Protocol):
    """What a request says may be saved."""

    @property
    def scopes(self) -> tuple[Scope, ...]: ...
    @property
    def scopes_with_rule(self) -> tuple[Scope, ...]: ...
    @property
    def rules(self) -> tuple[str, ...]: ...


def check_terms(offer: Offer, scope: str, rule: Strings | None, expires: object) -> None:
    """Refuse an answer that would not take effect as it was meant."""
    if scope == "once" and (rule is not None or expires is not None):
        raise UsageError("a rule or an expiry needs a scope beyond `once`")
    if rule is not None and not offer.scopes_with_rule:
        raise UsageError("no rule can lift this ask")
    if scope not in (offered := offer.scopes if rule is None else offer.scopes_with_rule):
        fix = "write a rule for it" if scope in offer.scopes_with_rule else ""
        choices = ", ".join(offered) or "none"
        raise UsageError(f"this call cannot have the scope `{brief(str(scope))}`; it can have {choices}", help=fix)


def holds_secret(rule: str, call: Call) -> bool:
    """A variable can carry a secret from where its name gives it away to where nothing does."""
    known = (text[start:end] for _, text in strings_in(call.input) for start, end in find_secrets(text))
    return default_redactor(rule) != rule or any(len(secret) > 3 and secret in rule for secret in known)


def checked_rules(edited: Strings, asking: Sequence[Action], call: Call) -> tuple[str, ...]:
    """An approver's own rules, if together they cover all that asked, and each covers some of it."""
    rules = {rule.match[0].strip(): rule for rule in (Rule("allow", (text,)) for text in strings(edited, "rule"))}
    for text, rule in rules.items():
        if holds_secret(text, call):
            raise UsageError("the rule holds a secret", help="end it with `*` before the secret's name")
        if not any(rule.allows(action, call) for action in asking):
            raise UsageError(f"the rule `{brief(text)}` does not cover this call")
    for action in asking:
        if not any(rule.allows(action, call) for rule in rules.values()):
            verb, subject = label(action, call.workspace.root)
            raise UsageError(f"no rule covers {verb} `{brief(default_redactor(subject))}`", help="add a rule for it")
    return tuple(rules)


def summary_of(masked_input: object) -> str:
    """A call's input, already masked, as one short line."""
    command = masked_input.get("command") if isinstance(masked_input, dict) else None
    return brief(command if isinstance(command, str) else msgspec.json.encode(masked_input).decode(), 300)
