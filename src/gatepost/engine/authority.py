"""Decides what a person may answer, grant and revoke. Every way of answering is held to this."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

from msgspec.structs import replace

from gatepost.actions import Action
from gatepost.engine.grants import Grant, is_own_call, quorum_rule_text
from gatepost.engine.overlap import Overlap
from gatepost.engine.state import GateState
from gatepost.errors import AuthorityError
from gatepost.paths.workspace import Workspace
from gatepost.policies.approvers import SCOPES, ApproverList, Approvers, Person, Scope
from gatepost.policies.callbacks import BY_MODE
from gatepost.policies.policy import Policy
from gatepost.rules.call import Call
from gatepost.rules.rule import Rule
from gatepost.text import brief
from gatepost.verdicts import label


class Authority:
    """What some policies, as they now stand, say about who may answer. An answer must satisfy each of them."""

    def __init__(self, *policies: Policy) -> None:
        """Raises the error of a policy file that is broken, since that may be the one which names the approvers."""
        for policy in policies:
            if policy.settings.error:
                raise policy.settings.error.within("who may answer is not known")
        self.lists = tuple(named for policy in policies for named in policy.settings.approvers)
        self._quorum_rules = [entry.rule for policy in policies for entry in policy.entries() if entry.rule.quorum > 1]

    @classmethod
    def in_session(cls, state: GateState) -> Authority:
        return cls(state.policy, *(child.policy for child in state.children if child.policy))

    @property
    def is_open(self) -> bool:
        """Whether anybody may answer anything, alone."""
        return not (self.lists or self._quorum_rules)

    def check_named(self, person: Person) -> None:
        for named in self.lists:
            if not any(entry.includes(person) for entry in named.entries):
                raise _refusal(person, "is not an approver", named)

    def check_answer(self, person: Person, asks: Sequence[Action], call: Call, scope: Scope = "once") -> None:
        """Refuse unless the person's `may`, in the entries that have this scope, covers all that asks."""
        self.check_named(person)
        for named in self.lists:
            rules = [_rule(text) for text in _may(named, person, scope)]
            if not rules:
                raise _refusal(person, f"may not approve with the scope `{scope}`", named)
            for action in asks:
                if not any(rule.allows(action, call) for rule in rules):
                    verb, subject = label(action, call.workspace.root)
                    what = f"the tool `{brief(call.name)}`" if not subject else f"{verb} `{brief(subject)}`"
                    with_scope = "" if scope == "once" else f" with the scope `{scope}`"
                    raise _refusal(person, f"may not answer for {what}{with_scope}", named)

    def check_approval(self, person: Person, asks: Sequence[Action], call: Call, scope: Scope = "once") -> None:
        self.check_answer(person, asks, call, scope)
        if self.lists and is_own_call(person.name, call.context):
            raise AuthorityError(f"`{brief(person.name)}` may not approve a call that is made for them")

    def scopes(self, person: Person, asks: Sequence[Action], call: Call) -> tuple[Scope, ...]:
        """The scopes with which the person may approve this call."""

        def covers(named: ApproverList, scope: Scope) -> bool:
            rules = [_rule(text) for text in _may(named, person, scope)]
            return all(any(rule.allows(action, call) for rule in rules) for action in asks)

        return tuple(scope for scope in SCOPES if all(covers(named, scope) for named in self.lists))

    def permitted_grant(self, person: Person, grant: Grant) -> Grant:
        """Refuse a rule that is wider than the person's `may`. The grant is returned with the limits that it keeps."""
        self._check_rules(person, grant.rules, grant.scope, "grant")
        if self.lists:
            grant = replace(grant, approver=person.name, not_for_approver=True)
        return replace(grant, unless=tuple(dict.fromkeys(map(quorum_rule_text, self._quorum_rules))))

    def check_revoke(self, person: Person, grant: Grant) -> None:
        """An approver may revoke their own grants, and those that they could have made."""
        self.check_named(person)
        if grant.approver != person.name:
            # What a grant for one exact call allows is not kept, so it could be anything.
            self._check_rules(person, grant.rules or ("*",), grant.scope, "revoke another's grant of")

    def quorum(self, call: Call) -> int:
        """How many different people must approve the call, going by every rule that may be about it."""
        fitting = (rule for rule in self._quorum_rules if any(rule.restricts(action, call) for action in call.actions))
        return max((rule.quorum for rule in fitting), default=1)

    def _check_rules(self, person: Person, texts: Iterable[str], scope: Scope, verb: str) -> None:
        for text in texts:
            for named in self.lists:
                if not any(_covers(wide, text) for wide in _may(named, person, scope)):
                    raise _refusal(person, f"may not {verb} `{brief(text)}` with the scope `{scope}`", named)


def _may(named: ApproverList, person: Person, scope: Scope) -> list[str]:
    def applies(entry: Approvers) -> bool:
        return entry.includes(person) and (scope == "once" or scope in entry.scopes)

    return [text for entry in filter(applies, named.entries) for text in entry.may]


def _refusal(person: Person, problem: str, named: ApproverList) -> AuthorityError:
    return AuthorityError(f"`{brief(person.name)}` {problem}", help=f"see `approvers` in {named.source}")


@lru_cache(maxsize=1024)
def _rule(text: str) -> Rule:
    return Rule("allow", text)


def _covers(wide: str, narrow: str) -> bool:
    """Whether one rule string allows all that another does, in any workspace."""
    if wide in ("*", narrow):
        return True
    return _overlap().covers(_rule(wide).targets[0], _rule(narrow).targets[0], False, False)


@cache
def _overlap() -> Overlap:
    # A grant holds in other workspaces than the request's, so rules are compared in one that no path can name.
    top = f"/{os.urandom(8).hex()}"
    root = f"{top}/projects/{os.urandom(8).hex()}"
    return Overlap(GateState.of(BY_MODE, Workspace(root, (root,), f"{top}/home"), {}, None))
