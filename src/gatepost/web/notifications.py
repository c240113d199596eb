"""Tells people through Apprise that a request waits. A message has a link to the request, and none of its input."""

from __future__ import annotations

import logging
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from apprise import Apprise, NotifyFormat

from gatepost.errors import StoreError, UsageError
from gatepost.stores.records import StoredRequest
from gatepost.stores.store import Store

MAX_AT_ONCE = 5
"""More new requests than this make one message together."""
_PAUSE = 1.0
"""Seconds after a look at the store in which further requests are gathered."""


class Notifier:
    """Sends a message for each new request. Nothing that goes wrong here bears on the request."""

    def __init__(self, urls: Sequence[str]) -> None:
        self._services = [Apprise() for _ in urls]
        for number, (service, url) in enumerate(zip(self._services, urls, strict=True), 1):
            if not service.add(url):  # The URL is not quoted, since it holds the service's secret.
                fix = "write one such as `ntfys://ntfy.example.org/approvals`; Apprise's manual lists the forms"
                raise UsageError(f"notification URL number {number} is not one that Apprise knows", help=fix)

    @contextmanager
    def watching(self, store: Store, origin: str) -> Iterator[None]:
        """Announce the requests that are pending, and each one that follows, with links to the inbox at `origin`."""
        changed, stopped = threading.Event(), threading.Event()

        def work() -> None:
            announced: set[str] = set()
            while changed.wait() and not stopped.is_set():
                changed.clear()
                try:
                    pending = store.pending_records()
                except StoreError:
                    changed.set()
                else:
                    self._announce([record for record in pending if record.id not in announced], origin)
                    announced = {record.id for record in pending}
                stopped.wait(_PAUSE)

        changed.set()
        threading.Thread(target=work, daemon=True).start()
        try:
            with store.watch(changed.set):
                yield
        finally:
            stopped.set()
            changed.set()

    def _announce(self, records: Sequence[StoredRequest], origin: str) -> None:
        if len(records) > MAX_AT_ONCE:
            self._send(f"{len(records)} new requests wait for approval.\n{origin}/", f"{len(records)} requests")
            return
        for record in records:
            summary = record.summary
            agent, tool, project = map(_inert, (summary.agent, summary.tool, summary.workspace.rpartition("/")[2]))
            text = f"The agent {agent} asks to use {tool} in {project}.\n{origin}/?request={record.id}"
            self._send(text, f"the request {record.id}")

    def _send(self, text: str, about: str) -> None:
        for number, service in enumerate(self._services, 1):
            try:
                sent = bool(service.notify(text, "gatepost: approval needed", body_format=NotifyFormat.TEXT))
            except Exception:  # Its text is not logged, since it may quote the URL.
                sent = False
            if not sent:
                warning = "notification URL number %d (%s) was not told of %s, which still waits"
                logging.getLogger("gatepost").warning(warning, number, service[0].service_name, about)


def _inert(name: str) -> str:
    """A name from an agent, without the characters by which a chat service would make a mention or a link of it."""
    return re.sub(r"[^\w/ -]+", " ", name)[:80].strip()
