"""Opens the store of requests and grants: SQLite in gatepost's own folder, or PostgreSQL at `GATEPOST_STORE`.

A hook imports this for every call, so it loads nothing until there is a store to open.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from gatepost.errors import StoreDown, StoreError
from gatepost.paths.places import gatepost_home

if TYPE_CHECKING:
    from gatepost.stores.store import Store

__all__ = ["StoreDown", "StoreError", "existing_store", "local_path", "open_store", "shared_url", "spent_in"]

_OPENED: dict[tuple[str, int], Store] = {}


def shared_url() -> str | None:
    return os.environ.get("GATEPOST_STORE", "").strip() or None


def local_path() -> str:
    return f"{gatepost_home()}/approvals.sqlite"


def open_store(url: str | None = None) -> Store:
    """The PostgreSQL store at `url` or `GATEPOST_STORE`, or else the local one. It connects when it is first used."""
    url = url or shared_url()
    # Each process has its own, because a connection does not survive a fork. Threads that race must get the same one.
    key = url or local_path(), os.getpid()
    return _OPENED.get(key) or _OPENED.setdefault(key, _new_store(key[0], shared=url is not None))


def spent_in(url: str | None, budgets: Sequence[str]) -> dict[str, int]:
    """What has been spent of these budgets. A local store that is not there yet is not made for this."""
    from gatepost.stores.spending import spent

    store = existing_store(url)
    return spent(store.database, budgets) if store else {}


def existing_store(url: str | None = None) -> Store | None:
    """`open_store`, or None if that would be a local store that nothing has made yet."""
    return open_store(url) if url or shared_url() or os.path.exists(local_path()) else None


def _new_store(location: str, *, shared: bool) -> Store:
    from gatepost.stores.store import Store

    if not shared:
        from gatepost.stores.sqlite import Sqlite

        return Store(Sqlite(location))
    try:
        from gatepost.stores.postgres import Postgres
    except ImportError as error:
        raise StoreError("a shared store needs psycopg", help="pip install 'gatepost[postgres]'") from error
    return Store(Postgres(location))
