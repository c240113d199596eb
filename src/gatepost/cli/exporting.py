"""Sends a command's spans and metrics to an OpenTelemetry collector, if `GATEPOST_TELEMETRY` is set."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gatepost.errors import UsageError
from gatepost.session.options import telemetry_is_on

_LAST_EXPORT = 1.0
"""Seconds that a command waits for the collector before it ends. A coding agent is waiting for its hook meanwhile."""


@contextmanager
def exporting() -> Iterator[None]:
    """Export by OTLP over HTTP, as the standard `OTEL_…` variables say."""
    if not telemetry_is_on():
        yield
        return
    try:
        send_the_rest = _start()
    except ImportError as error:
        raise UsageError("`GATEPOST_TELEMETRY` needs OpenTelemetry", help="pip install 'gatepost[otel]'") from error
    except ValueError as error:
        raise UsageError(f"OpenTelemetry cannot start: {error}", help="check the `OTEL_…` variables") from error
    try:
        yield
    finally:
        last = threading.Thread(target=send_the_rest, daemon=True)
        last.start()
        last.join(_LAST_EXPORT)


def _start() -> Callable[[], None]:
    """Set up the process's providers. Returns the function that ends them."""
    from opentelemetry import metrics, trace
    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.metrics import Counter, Histogram, MeterProvider
    from opentelemetry.sdk.metrics.export import AggregationTemporality, PeriodicExportingMetricReader
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create({"service.name": "gatepost"}).merge(OTELResourceDetector().detect())
    spans = TracerProvider(resource=resource, shutdown_on_exit=False)
    spans.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    # Many processes answer hooks, some for only one call, so a running total would mean nothing.
    as_changes: dict[type, AggregationTemporality] = dict.fromkeys((Counter, Histogram), AggregationTemporality.DELTA)
    reader = PeriodicExportingMetricReader(OTLPMetricExporter(preferred_temporality=as_changes))
    meters = MeterProvider([reader], resource, shutdown_on_exit=False)
    trace.set_tracer_provider(spans)
    metrics.set_meter_provider(meters)

    def send_the_rest() -> None:
        spans.shutdown()
        meters.shutdown()

    return send_the_rest
