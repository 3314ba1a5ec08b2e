"""Sends a POST, and reads the response as JSON events, whether it is streamed or not."""

import asyncio
import base64
import errno
from collections.abc import Callable
from pathlib import Path
from typing import Any

import aiohttp
import anyio
from yarl import URL

from crew.models.diagnosis import ServerError, label, redact, retry_after
from crew.models.endpoint import Endpoint
from crew.models.loose_json import decode
from crew.models.provider import Fatal, Fault, Transient
from crew.models.proxies import proxy_for
from crew.protocols.records import Cost
from crew.roles.certificates import tls_context

MAX_ANSWER_BYTES = 128 * 2**20

OnEvent = Callable[[Any], None]


class Transport:
    def __init__(self, endpoint: Endpoint, path: str, headers: dict[str, str], socket: Path | None = None) -> None:
        base = URL(endpoint.spec.base_url)
        self._endpoint, self._socket = endpoint, socket
        self._url = (base.with_user(None) / path).with_query(base.query)
        # Looked up once: aiohttp's `trust_env` would do it in a thread for each request, and read .netrc.
        self._proxy = proxy_for(str(self._url))
        self._headers = {"Content-Type": "application/json", "User-Agent": "crew-teams"} | headers
        if not endpoint.key and (base.user or base.password):
            login = f"{base.user or ''}:{base.password or ''}"
            self._headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        self._session: aiohttp.ClientSession | None = None

    async def post(self, body: bytes, headers: dict[str, str], on_event: OnEvent) -> bool:
        """Pass each event to `on_event`. True if the response ended properly. Raises `ServerError` or `Fault`."""
        session = self._session or self._open()
        try:
            async with asyncio.timeout(self._endpoint.spec.timeout_seconds):  # `sock_read` starts once all is sent
                response = await session.post(
                    self._url, data=body, headers=self._headers | headers, proxy=self._proxy, allow_redirects=False
                )
            async with response:
                if response.status >= 300:
                    raise ServerError(
                        await _error_body(response), response.status, retry_after(response.headers), Cost()
                    )
                return await _read(response.content, on_event)
        except (aiohttp.ClientError, OSError) as error:
            raise self._fault(error) from None

    async def get(self) -> Any:
        """The JSON at this address. Raises aiohttp's own errors, or `ValueError`."""
        session = self._session or self._open()
        with anyio.fail_after(10):
            async with session.get(self._url, headers=self._headers, proxy=self._proxy, allow_redirects=False) as page:
                return decode(await page.read())

    async def aclose(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    def _open(self) -> aiohttp.ClientSession:
        seconds = self._endpoint.spec.timeout_seconds
        tls = tls_context() if self._url.scheme == "https" else True
        connector = aiohttp.UnixConnector(str(self._socket)) if self._socket else aiohttp.TCPConnector(limit=0, ssl=tls)
        self._session = aiohttp.ClientSession(
            connector=connector,
            timeout=aiohttp.ClientTimeout(sock_read=seconds, sock_connect=min(seconds * 0.9, 30)),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        return self._session

    def _fault(self, error: Exception) -> Fault:
        who, why = label(self._endpoint), redact(str(getattr(error, "os_error", error)), self._endpoint)
        if isinstance(error, aiohttp.ClientSSLError):
            advice = "Check the scheme of `base_url`, or name a private authority's certificate in SSL_CERT_FILE."
            return Fatal(f"{who} failed the TLS handshake ({redact(str(error), self._endpoint)}). {advice}", Cost())
        if isinstance(error, aiohttp.InvalidURL | aiohttp.NonHttpUrlClientError):
            return Fatal(f"{who} has an unusable address. Check `base_url` and the proxy variables.", Cost())
        unreachable = f"{who} cannot be reached"
        if isinstance(error, aiohttp.ClientHttpProxyError | aiohttp.ClientProxyConnectionError):
            return Transient(f"{unreachable} through the proxy ({why}). Check HTTPS_PROXY and NO_PROXY.", Cost())
        if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
            return Transient(f"{unreachable}: too many open files. Raise `ulimit -n`.", Cost())
        if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
            return Transient(f"{unreachable} ({why}). Check `base_url`, and that the server is running.", Cost())
        if isinstance(error, TimeoutError):
            seconds = self._endpoint.spec.timeout_seconds
            advice = "If it is just slow, raise `timeout_seconds`."
            return Transient(f"{who} timed out: it sent nothing for {seconds:g} s. {advice}", None)
        return Transient(f"{who} hung up ({why}). Check the server and the network.", None)


async def _read(content: aiohttp.StreamReader, on_event: OnEvent) -> bool:
    """Servers mislabel their answers, so one is a stream if it has `data:` lines."""
    other: list[bytes] = []
    unfinished: list[bytes] = []
    streamed, size, more = False, 0, True
    while more:
        block = await content.readany()
        more = not content.at_eof()
        if (size := size + len(block)) > MAX_ANSWER_BYTES:
            raise Transient(f"The answer is over {MAX_ANSWER_BYTES >> 20} MiB. Check the server and its address.", None)
        unfinished.append(block)
        if more and b"\n" not in block:
            continue
        lines = b"".join(unfinished).split(b"\n")
        unfinished = [lines.pop()] if more else []
        for line in lines:
            if line.startswith(b"data:"):
                streamed, data = True, line[5:].strip()
                if data == b"[DONE]":
                    if not content.is_eof():  # reach the body's end, so that the connection can be used again
                        with anyio.move_on_after(1):
                            await content.wait_eof()
                    return True
                if data:
                    on_event(decode(data))
            elif line.startswith(b"error:"):  # llama.cpp
                on_event({"error": decode(line[6:])})
            elif not streamed and not line.startswith(b":"):
                other.append(line)
    if not streamed:
        on_event(decode(b"\n".join(other)))
    return not streamed


async def _error_body(response: aiohttp.ClientResponse) -> Any:
    data = b""
    try:
        while len(data) < 2**20 and (block := await response.content.readany()):
            data += block
        return decode(data)
    except (aiohttp.ClientError, OSError, ValueError):  # the status is still worth reporting
        return data.decode(errors="replace")
