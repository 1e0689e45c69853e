"""An OpenTelemetry span for each delivery. This is imported only when FAREND_TRACING is on."""

import os

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span, SpanKind, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from connectors.tracing import TRACEPARENT
from flows.delivery.store.sql import JournalRow
from flows.engine.errors import FlowError


class Spans:
    """They carry names and outcomes, and nothing of a message."""

    def __init__(self) -> None:
        os.environ.setdefault("OTEL_SERVICE_NAME", "farend")
        self._provider = TracerProvider(resource=Resource.create(), shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("farend")
        self._propagator = TraceContextTextMapPropagator()

    def begin(self, name: str, queued: bool, started: float, traceparent: str | None) -> tuple[Span, str | None]:
        """The span, and the header that makes it the parent of what the far ends do."""
        parent = self._propagator.extract({TRACEPARENT: traceparent}) if traceparent else Context()
        kind = SpanKind.CONSUMER if queued else SpanKind.SERVER
        span = self._tracer.start_span(name, parent, kind, start_time=int(started * 1e9))
        headers: dict[str, str] = {}
        self._propagator.inject(headers, set_span_in_context(span))
        return span, headers.get(TRACEPARENT, traceparent)

    def end(self, span: Span, row: JournalRow, attempt: int, error: FlowError | None) -> None:
        facts = {name: getattr(row, name) for name in ("tenant", "flow", "version", "door", "outcome", "status")}
        facts |= {"delivery": row.id, "attempt": attempt}
        span.set_attributes({f"farend.{name}": value for name, value in facts.items()})
        if error is not None:
            span.set_status(StatusCode.ERROR, error.kind)
        span.end()

    def close(self) -> None:
        self._provider.shutdown()
