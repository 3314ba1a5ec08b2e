"""OpenTelemetry traces of a run, for a user who names a collector. Without one, nothing more is imported."""

import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from itertools import accumulate
from typing import TYPE_CHECKING

from anyio.to_thread import run_sync

from crew.protocols.errors import CrewError
from crew.roles.extras import lack
from crew.runtime.live_journal import Observer
from crew.teamfile.schema import ModelSpec

if TYPE_CHECKING:
    from crew.tracing.export import Export

_EXPORTER = "opentelemetry.exporter.otlp.proto.http"


@asynccontextmanager
async def traced(models: Mapping[str, ModelSpec], notify: Callable[[str], None]) -> AsyncIterator[list[Observer]]:
    """The observers to add to the run. Whatever keeps it from being traced is a notice, and never stops it."""
    export = None
    try:
        if _wanted():
            export = await run_sync(_start)
    except CrewError as error:
        notify(f"This run is not traced. {error}")
    if not export:
        yield []
        return
    from crew.tracing.spans import Spans

    with_text = _setting("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT") in ("span_only", "span_and_event", "true")
    spans = Spans(export.tracer, models, with_text)
    try:
        yield [spans.observe]
    finally:
        with suppress(Exception):  # the run has ended, and its result must still be given
            spans.close()
            await export.finish()


def _setting(name: str) -> str:
    """Never from a `.env`, which may be the project's own, or an agent's."""
    return os.environ.get(f"OTEL_{name}", "").strip().lower()


def _otlp(name: str) -> str:
    return _setting(f"EXPORTER_OTLP_TRACES_{name}") or _setting(f"EXPORTER_OTLP_{name}")


def _wanted() -> bool:
    switched_off = _setting("SDK_DISABLED") == "true" or "otlp" not in (_setting("TRACES_EXPORTER") or "otlp")
    return bool(_otlp("ENDPOINT")) and not switched_off


def _start() -> "Export":
    packages = accumulate(_EXPORTER.split("."), "{}.{}".format)  # looking for one fails if its parent is missing
    if fault := lack("otel", *packages, "opentelemetry.sdk"):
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
