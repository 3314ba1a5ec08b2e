"""Downloads one page from an allowed address, within limits on time and size. Importing this loads aiohttp."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass

import aiohttp
import anyio
from aiohttp.abc import AbstractResolver, ResolveResult
from anyio.to_thread import run_sync
from yarl import URL

from crew.protocols.errors import CommandError
from crew.protocols.text import one_line
from crew.roles.certificates import tls_context
from crew.roles.commands.web_client.addresses import parse, resolve

SECONDS = 30
MAX_BYTES = 20_000_000  # after decompression
MAX_REDIRECTS = 10
_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; Crew)", "Accept-Encoding": "gzip, deflate"}


@dataclass(frozen=True)
class Download:
    trail: list[str]  # each address on the way, the final one last
    content_type: str
    data: bytes


@dataclass
class _Pinned(AbstractResolver):
    """Makes aiohttp connect to the addresses that were checked."""

    addresses: list[str]

    async def resolve(self, host: str, port: int = 0, family: int = 0) -> list[ResolveResult]:
        families = {address: socket.AF_INET6 if ":" in address else socket.AF_INET for address in self.addresses}
        return [
            ResolveResult(hostname=host, host=address, port=port, family=kind, proto=0, flags=socket.AI_NUMERICHOST)
            for address, kind in families.items()
        ]

    async def close(self) -> None:
        """It holds nothing."""


async def fetch(url: URL, allow_hosts: Sequence[str]) -> Download:
    try:
        with anyio.fail_after(SECONDS):
            return await _follow(url, allow_hosts)
    except TimeoutError:
        raise CommandError(f"{url.host} did not send the page within {SECONDS} seconds.") from None
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
        raise CommandError(f"Could not fetch from {url.host}: {one_line(str(error) or repr(error), 200)}") from None


async def _follow(url: URL, allow_hosts: Sequence[str]) -> Download:
    trail = []
    for _ in range(MAX_REDIRECTS + 1):
        trail.append(str(url.with_user(None)))
        trusted = await run_sync(tls_context) if url.scheme == "https" else True
        connector = aiohttp.TCPConnector(resolver=_Pinned(await resolve(url, allow_hosts)), ssl=trusted)
        # A session for each hop, so no cookie is kept. By default it reads no proxy setting and no .netrc.
        async with (
            aiohttp.ClientSession(connector=connector, headers=_HEADERS) as session,
            session.get(url, allow_redirects=False) as response,
        ):
            if response.status in (301, 302, 303, 307, 308) and "Location" in response.headers:
                url = parse(response.headers["Location"], url)
            elif response.status >= 300:
                raise CommandError(f"{one_line(trail[-1], 200)} answered with HTTP {response.status}.")
            else:
                content_type = response.headers.get("Content-Type", "").encode("ascii", "ignore").decode()
                return Download(trail, content_type, await _body(response))
    raise CommandError(f"The address redirects more than {MAX_REDIRECTS} times. Look for another one.")


async def _body(response: aiohttp.ClientResponse) -> bytes:
    data = bytearray()
    async for chunk in response.content.iter_chunked(65_536):
        data += chunk
        if max(len(data), response.content_length or 0) > MAX_BYTES:
            raise CommandError(f"The page is too large: it has more than {MAX_BYTES:,} bytes. Look for a smaller page.")
    return bytes(data)
