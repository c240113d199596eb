"""The agent's side of the inbox."""

from __future__ import annotations

import logging
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from weakref import WeakKeyDictionary

from gatepost.audit import default_redactor
from gatepost.durations import Duration, seconds
from gatepost.engine.grants import Grant
from gatepost.errors import describe
from gatepost.inbox import shown_request
from gatepost.paths.repository import project_of
from gatepost.session.approvals import LIFTED, Approval, ApprovalRequest, StoredApproval, StoredApprover
from gatepost.session.blocking_driver import Cancelled, Flow, Wait, finish
from gatepost.session.tree import Latch
from gatepost.signals import Signal
from gatepost.steps import BlockingStep
from gatepost.stores import StoreDown, StoreError, open_store
from gatepost.stores.grants import session_key, summary_of
from gatepost.stores.records import Summary, local_user, new_id
from gatepost.stores.store import Store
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
        `on_request` is given the id of each request once it is in the store. If it raises, that is logged, and the
        request waits all the same.
        """
        self.store_url, self._lifetime, self._on_request = store, seconds(expires), on_request
        self._requester = requester or f"{local_user()}@{socket.gethostname()}"

    def flow(self, request: ApprovalRequest) -> Flow[Approval]:
        asked = _FIRST_ASKED.setdefault(request.signal, time.monotonic())
        deadline = None if self._lifetime is None else asked + self._lifetime
        while True:  # a request that somebody else ended is made again
            waiting = _WaitingCall(open_store(self.store_url), request, self._requester, deadline)
            if approval := (yield from waiting.flow(self._on_request)):
                return approval


class _WaitingCall:
    """One call's request, from when it is filed until it is over. Only its queries hold a thread."""

    def __init__(self, store: Store, request: ApprovalRequest, requester: str, deadline: float | None) -> None:
        self._store, self._request, self._requester, self._deadline = store, request, requester, deadline
        self._session = session_key(request.subject.host, request.session)
        self._id = self._call = self._project = ""
        self._taker, self._woken, self._over = new_id(), Latch(), False
        self._held = ExitStack()
        """The claim on the request, and the watch on the store."""

    def flow(self, on_request: Callable[[str], object] | None) -> Flow[Approval | None]:
        """None if the request is gone."""
        with self._held:
            try:
                yield BlockingStep("the inbox", self._file, (on_request,))
                approval = yield from self._wait()
            except GeneratorExit:
                raise
            except BaseException as error:
                # After a failure of the store, the request stays, for the next try at the same call to find.
                yield BlockingStep("the inbox", self._leave, (not isinstance(error, StoreError),))
                raise
        return approval

    def _file(self, on_request: Callable[[str], object] | None) -> None:
        store, request = self._store, self._request
        self._project = project_of(request.verdict.workspace)
        self._call = shown_request.write(request, self._requester)
        # What was filed or answered for this call before an upgrade still counts.
        if store.has_request(earlier := shown_request.write(request, self._requester, whole=False)):
            self._call = earlier
        names = {"tool": request.tool_name, "agent": request.agent, "workspace": request.verdict.workspace}
        summary = Summary(
            **{name: brief(default_redactor(text), 300) for name, text in names.items()},
            text=summary_of(request.subject.masked_input),
            requester=visible(self._requester),
        )
        hold, call_id = self._held.enter_context, brief(request.call_id)
        self._id = hold(
            store.request(self._call, summary, session=self._session, call_id=call_id, lifetime=self._left())
        )
        hold(store.watch(self._wake, (self._id,)))
        hold(store.watchers.watch_grants(self._wake_if_covered, self._project, self._session))
        try:
            if on_request:
                finish(on_request(self._id), None)
        except Exception as error:
            why = brief(default_redactor(describe(error)), 300)
            logging.getLogger("gatepost").warning("`on_request` raised %s; the request %s waits", why, self._id)

    def _wait(self) -> Flow[Approval | None]:
        down_since = None
        while True:
            self._woken = Latch()
            if self._request.signal.cancelled:
                raise Cancelled
            try:
                approval: Approval | None = yield BlockingStep("the inbox", self._look_and_leave, ())
                if approval or self._over:
                    return approval
                down_since = None
            except StoreDown:
                down_since = down_since or time.monotonic()
                if time.monotonic() - down_since >= OUTAGE or self._left() == 0:
                    raise
            yield Wait(self._woken, 0.5 if down_since else self._left())

    def _wake(self) -> None:
        self._woken.open()

    def _wake_if_covered(self, grants: Sequence[Grant]) -> None:
        if self._request.subject.is_covered_by(grants):
            self._wake()

    def _left(self) -> float | None:
        return None if self._deadline is None else max(self._deadline - time.monotonic(), 0)

    def _look_and_leave(self) -> Approval | None:
        """Look for the answer and, if the wait is over, give up the claim, which may block too."""
        approval = self._look_for_answer()
        if approval or self._over:
            self._held.close()
        return approval

    def _look_for_answer(self) -> Approval | None:
        store, id = self._store, self._id
        record = store.find_request(id)
        if record and not (record.answer or record.ending):
            if record.remaining is not None:  # one that was taken over keeps its own expiry
                self._deadline = min(time.monotonic() + record.remaining, self._deadline or float("inf"))
            lifted = self._request.subject.is_covered_by(store.grants_for(self._project, self._session))
            if not lifted and self._left() != 0:
                return None
            # An answer that got there first stands.
            store.end_request(id, "lifted" if lifted else "expired")
            record = store.find_request(id)
        if record and record.answer and (answer := store.take_answer(id, self._call, self._taker)):
            who = answer.approvers
            return StoredApproval(
                answer.decision, answer.note, scope=answer.scope, approver=answer.approver, approvers=who
            )
        if record and record.ending == "lifted":
            return LIFTED
        if record and record.ending == "expired":
            return StoredApproval("expired", approvers=store.approvers_so_far(id))
        self._over = True
        return None

    def _leave(self, withdraw: bool) -> None:
        with self._held, suppress(StoreError):  # the call ends all the same, and the inbox shows that nobody waits
            if withdraw and self._id:
                self._store.end_request(self._id, "withdrawn")
