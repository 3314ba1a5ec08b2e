"""A Chat Completions server on loopback that streams the script's replies at a pace that can be watched."""

import json
import re
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from aiohttp import web

from crew.cli.demo.script import WAIT, Reply, Script
from crew.protocols.state import State

_WORD_SECONDS = 0.16
_CALL_SECONDS = 1.0
_POLL_SECONDS = 0.05
_BYTES_PER_TOKEN = 4


@asynccontextmanager
async def serving(
    listener: socket.socket, script: Script, state_of: Callable[[], State | None], speed: float
) -> AsyncIterator[None]:
    async def complete(request: web.Request) -> web.StreamResponse:
        body, state = await request.read(), state_of()
        assert state is not None
        agent, task = request.headers["X-Crew-Agent"], request.headers.get("X-Crew-Task", "")
        reply = script.reply(agent, task, json.loads(body)["messages"], state)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        with suppress(ConnectionError):  # the call was interrupted
            await response.prepare(request)
            async for chunk in _chunks(reply, state, speed, len(body)):
                await response.write(f"data: {json.dumps(chunk)}\n\n".encode())
            await response.write_eof(b"data: [DONE]\n\n")
        return response

    app = web.Application(client_max_size=2**28)
    app.router.add_post("/v1/chat/completions", complete)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield
    finally:
        with anyio.CancelScope(shield=True):
            await runner.cleanup()


async def _chunks(reply: Reply, state: State, speed: float, request_bytes: int) -> AsyncIterator[dict[str, Any]]:
    for word in re.findall(r"\S+\s*", reply.text):
        await anyio.sleep(_WORD_SECONDS / speed)
        yield {"choices": [{"delta": {"content": word}}]}
    await anyio.sleep(_CALL_SECONDS / speed)
    while reply.is_held(state):
        if state.paused:  # a call in flight would keep the run's clock going
            reply = WAIT
        await anyio.sleep(_POLL_SECONDS)
    calls = [
        {"index": index, "id": reply.call_id(), "function": {"name": name, "arguments": json.dumps(arguments)}}
        for index, (name, arguments) in enumerate(reply.calls.items())
    ]
    yield {
        "choices": [{"delta": {"tool_calls": calls}, "finish_reason": "tool_calls"}],
        "usage": {
            "prompt_tokens": request_bytes // _BYTES_PER_TOKEN,
            "completion_tokens": len(reply.text + json.dumps(reply.calls)) // _BYTES_PER_TOKEN,
        },
    }
