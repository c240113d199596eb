"""Approvals that outlast their call: which a session offers, where it keeps them, and which hold now."""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gatepost.errors import UsageError, nearest
from gatepost.session.approvals import SCOPES, Scope
from gatepost.session.blocking_driver import BlockingStep, Flow
from gatepost.session.tree import SessionTree
from gatepost.stores import existing_store, open_store
from gatepost.verdicts import AddRules

if TYPE_CHECKING:
    from gatepost.stores.records import Grant

_LASTING: tuple[Scope, ...] = ("project", "always")


class GrantLookup:
    def __init__(
        self, family: SessionTree, host: str | None, store_url: str | None, scopes: Iterable[str] | None
    ) -> None:
        self._family, self._host, self._url = family, host, store_url
        chosen = SCOPES if scopes is None else (scopes,) if isinstance(scopes, str) else tuple(scopes)
        for scope in chosen:
            if scope not in SCOPES:
                raise UsageError(f"`{scope}` is no scope", help=nearest(str(scope), SCOPES))
        self.scopes = tuple(scope for scope in SCOPES if scope == "once" or scope in chosen)

    def may_hold_any(self) -> bool:
        """A quick test, so that a session with no store pays nothing for grants."""
        return len(self.scopes) > 1 and bool(self._family.expiring or existing_store(self._url))

    def grants(self, workspace: str) -> list[Grant]:
        """Those in force at this moment. It may block."""
        from gatepost.stores.grants import project_of, session_key

        found = [grant for grant in self._family.expiring if grant.expires and grant.expires > time.time()]
        if store := existing_store(self._url):
            found += store.grants_for(project_of(workspace), session_key(self._host, self._family.id))
        return [grant for grant in found if grant.scope in self.scopes]

    def offer(self, *, answered_in_store: bool) -> Flow[tuple[Scope, ...]]:
        """The scopes that a rule could be saved with. An agent's login to a shared store cannot make a grant."""
        store = None if answered_in_store or self.scopes[-1] not in _LASTING else existing_store(self._url)
        if store and store.database.shared and not (yield BlockingStep("the store", store.database.may_answer, ())):
            return tuple(scope for scope in self.scopes if scope not in _LASTING)
        return self.scopes

    def keep_in_store(self, grant: Grant, workspace: str, lifetime: float | None) -> None:
        from gatepost.stores.grants import project_of

        project = project_of(workspace) if grant.scope == "project" else ""
        open_store(self._url).add_grant(replace(grant, project=project), lifetime)

    def keep_in_session(self, grant: Grant, lifetime: float | None) -> None:
        """The family's lock must be held."""
        if lifetime:
            self._family.expiring += (replace(grant, expires=time.time() + lifetime),)
        elif grant.rules:
            self._family.granted.apply(AddRules("allow", grant.rules))
        else:
            self._family.remembered.add(grant.fingerprint)
