"""A run's journal as server-sent events."""

import json
from collections.abc import AsyncIterator
from contextlib import aclosing

import anyio
import msgspec

from crew.memory.journal.follow import follow
from crew.memory.journal.runs import RunFolder
from crew.protocols.errors import CrewError
from crew.protocols.events import Event

KEEP_ALIVE_SECONDS = 10


async def event_stream(folder: RunFolder, after: int) -> AsyncIterator[str]:
    """Yield SSE frames. FastAPI's own SSE support logs a traceback when a client disconnects midway."""
    last_sent = anyio.current_time()
    try:
        async with aclosing(follow(folder, after)) as batches:
            async for batch in batches:
                if batch or anyio.current_time() - last_sent >= KEEP_ALIVE_SECONDS:
                    yield "".join(_frame(seq, event) for seq, event in batch) or ": keep-alive\n\n"
                    last_sent = anyio.current_time()
    except CrewError as error:  # the HTTP status has been sent already
        yield f"event: error\ndata: {json.dumps({'detail': str(error)})}\n\n"


def _frame(seq: int, event: Event) -> str:
    return f"id: {seq}\ndata: {json.dumps({'seq': seq, **msgspec.to_builtins(event)})}\n\n"
