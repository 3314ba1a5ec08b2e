"""Sends OpenTelemetry traces of a run. OpenTelemetry is imported only if the user has set a collector."""

import logging
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import accumulate
from typing import TYPE_CHECKING

from anyio.to_thread import run_sync

from crew.protocols.errors import CrewError
from crew.roles.extras import missing_extra
from crew.runtime.live_journal import Observer
from crew.teamfile.schema import ModelSpec

if TYPE_CHECKING:
    from crew.tracing.export import Export

_EXPORTER = "opentelemetry.exporter.otlp.proto.http"


@asynccontextmanager
async def traced(models: Mapping[str, ModelSpec], notify: Callable[[str], None]) -> AsyncIterator[list[Observer]]:
    """Yield the observers to add to the run. A failure of tracing gives a notice or a warning, and is never raised."""
    observers: list[Observer] = []
    cleanup = AsyncExitStack()
    try:
        if _wanted():
            export = await run_sync(_start)
            cleanup.push_async_callback(export.finish)
            from crew.tracing.spans import Spans

            capture = _setting("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
            spans = Spans(export.tracer, models, with_text=capture in ("span_only", "span_and_event", "true"))
            cleanup.callback(spans.close)
            observers.append(spans.observe)
    except Exception as error:  # noqa: BLE001 - such as a broken installation of OpenTelemetry
        notify(f"This run is not traced. {error if isinstance(error, CrewError) else repr(error)}")
    try:
        yield observers
    finally:
        try:
            await cleanup.aclose()
        except Exception as error:  # noqa: BLE001 - the run has ended, and its result must still be returned
            logging.getLogger(__name__).warning("This run's trace may be incomplete: %r", error)


def _setting(name: str) -> str:
    """Read from the process's environment only: a `.env` may belong to the project, or be written by an agent."""
    return os.environ.get(f"OTEL_{name}", "").strip().lower()


def _otlp(name: str) -> str:
    return _setting(f"EXPORTER_OTLP_TRACES_{name}") or _setting(f"EXPORTER_OTLP_{name}")


def _wanted() -> bool:
    switched_off = _setting("SDK_DISABLED") == "true" or "otlp" not in (_setting("TRACES_EXPORTER") or "otlp")
    return bool(_otlp("ENDPOINT")) and not switched_off


def _start() -> "Export":
    packages = accumulate(_EXPORTER.split("."), "{}.{}".format)  # looking for one fails if its parent is missing
    if fault := missing_extra("otel", *packages, "opentelemetry.sdk"):
        raise CrewError(fault)
    if _otlp("PROTOCOL") not in ("", "http/protobuf") or not _otlp("ENDPOINT").startswith(("http://", "https://")):
        raise CrewError(
            "Crew sends OTLP over HTTP. Set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf, and "
            "OTEL_EXPORTER_OTLP_ENDPOINT to an address such as http://localhost:4318."
        )
    from crew.tracing.export import Export

    try:
        return Export()
    except (ValueError, OSError) as error:
        raise CrewError(f"One of the OTEL_ variables is wrong: {error}") from error
