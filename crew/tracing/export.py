"""Exports one run's spans through a tracer provider of its own, leaving the program's global one alone."""

import logging
import threading
from collections.abc import Sequence

import anyio
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult

FLUSH_SECONDS = 3.0

# Or each retry would be printed, over the TUI too. A program that has set up logging still gets them.
logging.getLogger(OTLPSpanExporter.__module__).addHandler(logging.NullHandler())


class _Exporter(OTLPSpanExporter):
    failed = False

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = super().export(spans)
        self.failed |= result != SpanExportResult.SUCCESS
        return result


class Export:
    def __init__(self) -> None:
        resource = Resource.create()
        if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
            resource = resource.merge(Resource({SERVICE_NAME: "crew"}))
        self._exporter = _Exporter()
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(self._exporter))
        self.tracer = self._provider.get_tracer("crew")

    async def finish(self) -> None:
        """Flush in a daemon thread, so that a dead collector delays neither the run's result nor the process's exit."""
        flush = threading.Thread(target=self._provider.shutdown, daemon=True)
        flush.start()
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(flush.join, FLUSH_SECONDS)
        if flush.is_alive() or self._exporter.failed:
            logging.getLogger(__name__).warning(
                "The collector has not taken all of this run's trace. Check OTEL_EXPORTER_OTLP_ENDPOINT and _HEADERS."
            )
