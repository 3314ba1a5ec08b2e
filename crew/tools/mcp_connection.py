"""One connection to an MCP server, over stdio, streamable HTTP or SSE, from its start to its end."""

import logging
import math
import os
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TextIO

import anyio
import httpx2
from anyio.streams.memory import MemoryObjectReceiveStream
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from crew.models.proxies import proxy_for
from crew.protocols.secrets import Secrets
from crew.teamfile.schema import McpSpec
from crew.tools.calling import describe
from crew.tools.mcp_listing import Listing
from crew.tools.mcp_results import as_text

START_SECONDS = 30  # at least, however short the time for a call
_CLOSE_SECONDS = 3
_WRAPPER = Path(__file__).with_name("mcp_wrapper.py")

# Without a handler, the SDK's complaints about a server would reach the terminal as tracebacks.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class Connection:
    def __init__(self, spec: McpSpec, folder: Path, secrets: Secrets) -> None:
        self._spec, self._folder, self._secrets = spec, folder, secrets
        self.client: Client | None = None
        self.listing = Listing()
        self.failure = ""
        self.settled = anyio.Event()  # it has started, or failed to
        self.ended = anyio.Event()
        self._closing = anyio.Event()
        self._scope = anyio.CancelScope(shield=True)  # only `close` ends it, so that it shuts down cleanly
        self._replies: object = None
        self._http_status = ""

    @property
    def dead(self) -> bool:
        hung_up = (
            isinstance(self._replies, MemoryObjectReceiveStream) and not self._replies.statistics().open_send_streams
        )
        return self._closing.is_set() or self.ended.is_set() or (hung_up and self.settled.is_set())

    def close(self) -> None:
        if not self._closing.is_set():
            self._closing.set()
            self._scope.deadline = anyio.current_time() + (_CLOSE_SECONDS if self.client else 0)

    async def run(self) -> None:
        """Run this in a task of its own, since the SDK's client must be closed in the task that entered it."""
        cause = ""
        with tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace") as log:
            try:
                with self._scope:
                    cause = await self._serve(self._http() if self._spec.url else self._stdio(log))
            except Exception as error:  # noqa: BLE001 - a server can make the SDK raise almost anything
                cause = describe(error)
            log.seek(max(os.fstat(log.fileno()).st_size - 10_000, 0))
            stderr_tail = self._secrets.scrub(log.read()).strip()[-600:]
        self.failure = "\n".join(filter(None, [cause, self._http_status, stderr_tail]))
        self.ended.set()
        self.settled.set()

    async def _serve(self, transport: Any) -> str:
        seconds = max(self._spec.timeout_seconds, START_SECONDS)
        with anyio.move_on_after(seconds) as starting:
            async with Client(
                transport, cache=None, validate_tool_results=False, middleware=[self.listing.repair, as_text]
            ) as client:
                await self.listing.read(client)
                self.client, starting.deadline = client, math.inf
                self.settled.set()
                await self._closing.wait()
                return ""
        return f"It did not answer within {seconds:g} seconds."

    @asynccontextmanager
    async def _stdio(self, log: TextIO) -> AsyncIterator[Any]:
        """The SDK passes on only HOME, PATH and a few such variables."""
        args = ["-IS", str(_WRAPPER), str(os.getpid()), self._spec.command, *self._spec.args]
        folder = self._spec.cwd or self._folder
        server = StdioServerParameters(command=sys.executable, args=args, env=self._spec.env, cwd=folder)
        async with stdio_client(server, log) as streams:
            self._replies = streams[0]
            yield streams

    @asynccontextmanager
    async def _http(self) -> AsyncIterator[Any]:
        async def note_status(response: httpx2.Response) -> None:  # the SDK's errors leave it out
            if response.request.method == "POST" or self._spec.transport == "sse":
                advice = " Check its `headers`." if response.status_code in (401, 403) else ""
                self._http_status = f"It answered HTTP {response.status_code}.{advice}" if response.is_error else ""

        headers = {name: value.strip() for name, value in self._spec.headers.items()}
        timeout = httpx2.Timeout(START_SECONDS, read=None)
        # Given a transport, the client does not apply its own rules to the proxy variables.
        route = httpx2.AsyncHTTPTransport(proxy=proxy_for(self._spec.url))
        hooks = {"response": [note_status]}
        http = httpx2.AsyncClient(headers=headers, timeout=timeout, transport=route, event_hooks=hooks)
        url, most = self._spec.url, 64_000_000
        if self._spec.transport == "sse":  # the SDK opens and closes the client
            async with sse_client(url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=most) as streams:
                yield streams
        else:
            async with http, streamable_http_client(url, http_client=http, max_sse_event_size=most) as streams:
                yield streams
