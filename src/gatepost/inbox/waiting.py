"""The agent's side of the inbox."""

from __future__ import annotations

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakKeyDictionary

from gatepost.audit import default_redactor
from gatepost.inbox import shown_request
from gatepost.session.approvals import LIFTED, Approval, ApprovalRequest, StoredApproval, StoredApprover
from gatepost.session.blocking_driver import finish
from gatepost.signals import Signal
from gatepost.stores import StoreDown, StoreError, open_store
from gatepost.stores.grants import Duration, seconds, session_key, summary_of
from gatepost.stores.records import Summary, local_user, new_id
from gatepost.stores.store import GRANTS_TOPIC, Store
from gatepost.text import brief, visible

OUTAGE = 20.0
"""Seconds for which a call that is already waiting outlasts a store that is down, as in a restart."""
_FIRST_ASKED: WeakKeyDictionary[Signal, float] = WeakKeyDictionary()
"""When each call first asked. One that asks again gets no more time, or it would outlast a hook's deadline."""


class Inbox(StoredApprover):
    """An `on_approval` that leaves each ask in the store, and waits until somebody answers it there."""

    def __init__(
        self,
        store: str | None = None,
        *,
        expires: Duration | None = None,
        requester: str | None = None,
        on_request: Callable[[str], object] | None = None,
    ) -> None:
        """`store` is a PostgreSQL URL, in place of `GATEPOST_STORE`. A request that waits for `expires` is `expired`.

        `requester` says where the agent runs, and is `user@machine` if left out. An answer holds for that name alone.
        `on_request` is given the id of each request once it is in the store.
        """
        self.store_url, self._lifetime, self._on_request = store, seconds(expires), on_request
        self._requester = requester or f"{local_user()}@{socket.gethostname()}"

    def __call__(self, request: ApprovalRequest) -> Approval:
        store, call = open_store(self.store_url), shown_request.write(request, self._requester)
        # What was filed or answered for this call before an upgrade still counts.
        if store.has_request(earlier := shown_request.write(request, self._requester, whole=False)):
            call = earlier
        names = {"tool": request.tool_name, "agent": request.agent, "workspace": request.verdict.workspace}
        summary = Summary(
            **{name: brief(default_redactor(text), 300) for name, text in names.items()},
            text=summary_of(request.subject.masked_input),
            requester=visible(self._requester),
        )
        session, call_id = session_key(request.subject.host, request.session), brief(request.call_id)
        asked = _FIRST_ASKED.setdefault(request.signal, time.monotonic())
        deadline = None if self._lifetime is None else asked + self._lifetime
        while True:  # a request that somebody else ended is made again
            lifetime = None if deadline is None else max(deadline - time.monotonic(), 0)
            with store.request(call, summary, session=session, call_id=call_id, lifetime=lifetime) as id:
                try:
                    if self._on_request:
                        finish(self._on_request(id), None)
                    approval = _Wait(store, id, call, request, deadline).result()
                except StoreError:  # it stays, for the next try at the same call to find
                    raise
                except BaseException:
                    _withdraw(store, id)
                    raise
            if approval:
                return approval


class _Wait:
    """One call's wait for the answer to its request."""

    def __init__(self, store: Store, id: str, call: str, request: ApprovalRequest, deadline: float | None) -> None:
        self._store, self._id, self._call, self._request, self._deadline = store, id, call, request, deadline
        self._taker = new_id()
        self._over = False

    def result(self) -> Approval | None:
        """None if the request is gone."""
        woken, signal, down_since = threading.Event(), self._request.signal, None
        with self._store.watch(woken.set, (self._id, GRANTS_TOPIC)), signal.on_cancel(woken.set):
            while not self._over:
                woken.clear()
                if signal.cancelled:
                    _withdraw(self._store, self._id)
                    return Approval("deny")
                try:
                    if approval := self._look_for_answer():
                        return approval
                    down_since = None
                except StoreDown:
                    down_since = down_since or time.monotonic()
                    if time.monotonic() - down_since >= OUTAGE or self._left() == 0:
                        raise
                woken.wait(0 if self._over else 0.5 if down_since else self._left())
        return None

    def _left(self) -> float | None:
        return None if self._deadline is None else max(self._deadline - time.monotonic(), 0)

    def _look_for_answer(self) -> Approval | None:
        store, id = self._store, self._id
        record = store.find_request(id)
        if record and not (record.answer or record.ending):
            if record.remaining is not None:  # one that was taken over keeps its own expiry
                self._deadline = min(time.monotonic() + record.remaining, self._deadline or float("inf"))
            lifted = self._request.subject.is_granted()
            if not lifted and self._left() != 0:
                return None
            # An answer that got there first stands.
            store.end_request(id, "lifted" if lifted else "expired")
            record = store.find_request(id)
        if record and record.answer and (answer := store.take_answer(id, self._call, self._taker)):
            return StoredApproval(answer.decision, answer.note, scope=answer.scope, approver=answer.approver)
        if record and record.ending == "lifted":
            return LIFTED
        if record and record.ending == "expired":
            return Approval("expired")
        self._over = True
        return None


def _withdraw(store: Store, id: str) -> None:
    with suppress(StoreError):  # the call is cancelled all the same, and the inbox shows that nobody waits for it
        store.end_request(id, "withdrawn")
