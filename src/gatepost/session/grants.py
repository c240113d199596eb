"""Where a session finds grants and keeps them: in its own memory, or in a store."""

from __future__ import annotations

import time
from collections.abc import Iterable

from msgspec.structs import replace

from gatepost.engine.grants import SCOPES, Grant, Scope
from gatepost.errors import UsageError, nearest
from gatepost.paths.repository import project_of
from gatepost.session.tree import SessionTree
from gatepost.steps import BlockingStep, Steps
from gatepost.stores import existing_store, open_store

_LASTING: tuple[Scope, ...] = ("project", "always")


class GrantLookup:
    """The grants that count for one session. Only those with one of its `scopes` do."""

    def __init__(self, tree: SessionTree, host: str | None, url: str | None, scopes: Iterable[str] | None) -> None:
        self._tree, self._host, self._url = tree, host, url
        chosen = SCOPES if scopes is None else (scopes,) if isinstance(scopes, str) else tuple(scopes)
        for scope in chosen:
            if scope not in SCOPES:
                raise UsageError(f"`{scope}` is no scope", help=nearest(str(scope), SCOPES))
        self.scopes = tuple(scope for scope in SCOPES if scope == "once" or scope in chosen)

    def in_session(self) -> tuple[Grant, ...]:
        now = time.time()
        return tuple(g for g in self._tree.grants if g.scope in self.scopes and (g.expires is None or g.expires > now))

    def has_store(self) -> bool:
        """A quick test, so that a session with no store pays nothing for grants."""
        return len(self.scopes) > 1 and existing_store(self._url) is not None

    def in_store(self, workspace: str) -> list[Grant]:
        """Those in force at this moment, so one that was revoked stops at once. This may block."""
        from gatepost.stores.grants import session_key

        store = existing_store(self._url)
        found = store.grants_for(project_of(workspace), session_key(self._host, self._tree.id)) if store else []
        return [grant for grant in found if grant.scope in self.scopes]

    def scopes_for_rules(self, *, answered_in_store: bool) -> Steps[tuple[Scope, ...]]:
        """The scopes that a rule could be saved with. An agent's login to a shared store cannot make a grant."""
        store = None if answered_in_store or self.scopes[-1] not in _LASTING else existing_store(self._url)
        if store and store.database.shared and not (yield BlockingStep("the store", store.database.may_answer, ())):
            return tuple(scope for scope in self.scopes if scope not in _LASTING)
        return self.scopes

    def keep_in_store(self, grant: Grant, workspace: str, lifetime: float | None) -> None:
        project = project_of(workspace) if grant.scope == "project" else ""
        open_store(self._url).add_grant(replace(grant, project=project), lifetime)
