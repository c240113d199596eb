"""Writing a call's one audit event."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from gatepost.audit import AuditLog, AuditSink, Event, default_redactor, to_record
from gatepost.audit.jsonable import jsonable
from gatepost.audit.redaction import mask_cut_secrets, mask_patterns
from gatepost.errors import UsageError, describe
from gatepost.session.blocking_driver import Cancelled
from gatepost.session.options import SessionOptions
from gatepost.steps import BlockingStep, Steps, UncancellableStep, guarded

_FREE_TEXT = ("input", "reason", "rules", "note", "context")
"""The fields in which a policy's patterns are masked. An approver's name is often an address, and must stay."""


class Recorder:
    """Redacts a session's events, and hands each to its sink, its shared store and its `on_event`."""

    def __init__(self, options: SessionOptions, store_url: str | None) -> None:
        """With `store_url`, events go to that shared store as well."""
        self._store_url = store_url
        audit = options.get("audit")
        self.sink: AuditSink | None = AuditLog(audit) if isinstance(audit, str | os.PathLike) else audit
        if self.sink is not None and not callable(getattr(self.sink, "write", None)):
            raise UsageError("`audit` is neither a path nor a sink", help="a sink has a method `write(event)`")
        self._redact = options.get("redact")
        self._on_event = options.get("on_event")
        paths = (audit, getattr(self.sink, "path", None))
        self.logs = tuple(os.path.abspath(os.path.expanduser(p)) for p in paths if isinstance(p, str | os.PathLike))
        """The paths that no agent may write."""

    @property
    def listens(self) -> bool:
        return self.sink is not None or self._on_event is not None or self._store_url is not None

    def record(self, event: Event, patterns: Sequence[str] = ()) -> Steps[str | None]:
        """Write `event` and announce it. Returns what failed, if that must stop the call."""
        failure = None
        try:
            reason = mask_cut_secrets(event.reason, event.input, patterns)
            record = yield from self._redacted(replace(event, reason=reason))
            record |= {name: mask_patterns(record[name], patterns) for name in _FREE_TEXT if name in record}
        except (Exception, Cancelled) as error:
            failure = f"the call could not be audited: the redactor raised {describe(error)}"
            # The error's own text may quote what was to be masked.
            record = _as_plain_denial(
                event, f"the call could not be audited: the redactor raised {type(error).__name__}"
            )
        try:
            if self._store_url is not None:
                yield BlockingStep("the store", _share, (self._store_url, record))
        except (Exception, Cancelled) as error:  # the session's own sink still learns of the denial
            failure = f"the call could not be audited: {describe(error)}"
            record = record | {"by": "auto", "outcome": "denied", "reason": failure}
        try:
            if self.sink is not None:
                yield from _write(self.sink, record)
        except (Exception, Cancelled) as error:
            failure = f"the call could not be audited: {describe(error)}"
            record = _as_plain_denial(event, failure)
        try:
            if self._on_event is not None:
                yield UncancellableStep("`on_event`", self._on_event, (record,))
        except (Exception, Cancelled) as error:
            if failure is None and event.outcome in ("allowed", "deferred"):
                failure = f"`on_event` raised {describe(error)}"
        return failure

    def masked(self, value: Any, patterns: Sequence[str]) -> Steps[Any]:
        """`value` as a lasting record may hold it."""
        if self._redact is not None:
            value = yield from guarded(UncancellableStep.of("the redactor", self._redact, jsonable(value)))
        return mask_patterns(default_redactor(value), patterns)

    def _redacted(self, event: Event) -> Steps[dict[str, Any]]:
        if self._redact is None or self._redact is default_redactor:
            return to_record(event)
        # The redactor may be async, so the fields are gathered first, and put back afterwards.
        fields: list[Any] = []
        gather: Callable[[Any], Any] = fields.append
        to_record(event, gather)
        masked = []
        for field in fields:
            masked.append((yield UncancellableStep("the redactor", self._redact, (field,))))
        return to_record(event, lambda _: masked.pop(0))


def _write(sink: AuditSink, record: dict[str, Any]) -> Steps[None]:
    """An async session waits for a log's lock in a thread. It starts none while the lock is free, as is usual."""
    if type(sink) is not AuditLog:
        yield UncancellableStep("the audit sink", sink.write, (record,))
    elif not (yield UncancellableStep("the audit log", sink.write_if_free, (record,))):
        yield BlockingStep("the audit log", sink.write, (record,))


def _share(url: str, record: dict[str, Any]) -> None:
    from gatepost.stores import open_store
    from gatepost.stores.trail import SharedTrail

    SharedTrail(open_store(url)).write(record)


def _as_plain_denial(event: Event, reason: str) -> dict[str, Any]:
    """`event` as a denial, without the text that only the session's own redactor may pass."""
    return to_record(
        replace(event, input=None, rules=(), note=None, context=None, by="auto", outcome="denied", reason=reason)
    )
