"""OpenTelemetry spans and metrics for decisions and waits. They hold nothing of a call's input."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from opentelemetry import metrics, trace

from gatepost.audit import Event, default_redactor
from gatepost.audit.redaction import mask_patterns
from gatepost.text import brief

_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.5, 2, 10, 30, 60, 300, 900, 3600, 14400)
_tracer, _meter = trace.get_tracer("gatepost"), metrics.get_meter("gatepost")
_decisions = _meter.create_counter("gatepost.decisions", "{call}", "The calls that were decided.")
_waiting = _meter.create_up_down_counter("gatepost.waiting", "{call}", "The calls that wait for a person now.")
_decision_time, _wait_time = (
    _meter.create_histogram(f"gatepost.{name}.duration", "s", about, explicit_bucket_boundaries_advisory=_SECONDS)
    for name, about in (("decision", "The time to judge and audit a call."), ("wait", "The time that a call waited."))
)


class CallTrace:
    """Times one call, and reports it when it is decided. A failure of the application's exporters changes nothing."""

    def __init__(self) -> None:
        self._start = time.time_ns()
        self._waits: list[tuple[int, int]] = []

    @contextmanager
    def waiting(self) -> Iterator[None]:
        start = time.time_ns()
        _waiting.add(1)
        try:
            yield
        finally:
            _waiting.add(-1)
            self._waits.append((start, time.time_ns()))

    def report(self, event: Event, patterns: Sequence[str]) -> None:
        """`patterns` are the policy's own for text to mask."""
        end, waited = time.time_ns(), sum(stop - start for start, stop in self._waits)
        kind = _attributes(event, "tool", "decision", "outcome", "by", "host", "simulated")
        details = _attributes(event, "session", "agent", "call_id", "mode", "policy")
        with suppress(Exception):
            details["gatepost.rules"] = mask_patterns(default_redactor(event.rules), patterns)
            _decisions.add(1, kind)
            _decision_time.record(max(end - self._start - waited, 0) / 1e9, kind)
            if self._waits:
                _wait_time.record(max(waited, 0) / 1e9, kind)
            span = _tracer.start_span("gatepost.decision", attributes=kind | details, start_time=self._start)
            for start, stop in self._waits:
                _tracer.start_span("gatepost.wait", trace.set_span_in_context(span), start_time=start).end(stop)
            span.end(end)


def _attributes(event: Event, *names: str) -> dict[str, str | bool | list[str]]:
    found: dict[str, str | bool | list[str]] = {}
    for name in names:
        if isinstance(value := default_redactor(getattr(event, name)), str):
            found[f"gatepost.{name}"] = brief(value)
        elif value is not None:
            found[f"gatepost.{name}"] = value
    return found
