"""Web search, through a SearXNG server or, with no key, through ddgs."""

import anyio
import msgspec
from anyio.to_thread import run_sync

from crew.protocols.errors import CommandError
from crew.protocols.text import one_line
from crew.roles.extras import require

SECONDS = 30
MAX_RESULTS = 8


class Hit(msgspec.Struct):
    url: str | None = None
    title: str | None = None
    content: str | None = None


class _Answer(msgspec.Struct):
    results: list[Hit]
    unresponsive_engines: list[object] = []


async def search(query: str, server: str) -> list[Hit]:
    hits = await (_searxng(query, server) if server else _ddgs(query))
    return list({hit.url: hit for hit in hits if hit.url and hit.url.startswith("http")}.values())[:MAX_RESULTS]


async def _searxng(query: str, server: str) -> list[Hit]:
    from yarl import URL

    from crew.roles.commands.web_client.fetching import fetch

    try:
        url = URL(server.strip() if "://" in server else f"http://{server.strip()}")
        path = url.path.rstrip("/").removesuffix("/search") + "/search"
        url = url.with_path(path, keep_query=True).update_query(q=query, format="json")
        # The user chose this server, so it may be private. That opens it to no other command.
        answer = msgspec.json.decode((await fetch(url, [str(url.origin())])).data, type=_Answer)
    except (CommandError, ValueError) as error:
        raise CommandError(
            f"The search failed: {error} web.search_url must be a SearXNG server with `json` in its search.formats."
        ) from None
    if answer.unresponsive_engines and not answer.results:
        raise CommandError("No results, and some of the server's search engines did not answer. Try again later.")
    return answer.results


async def _ddgs(query: str) -> list[Hit]:
    require("web", "ddgs")
    with anyio.move_on_after(SECONDS):
        return await run_sync(_ask_ddgs, query, abandon_on_cancel=True)
    raise CommandError(f"The search gave no answer within {SECONDS} seconds.")


def _ask_ddgs(query: str) -> list[Hit]:
    from ddgs import DDGS
    from ddgs.exceptions import DDGSException

    try:
        found = DDGS().text(query, max_results=MAX_RESULTS)
    except DDGSException as error:
        if str(error).startswith("No results"):
            return []
        raise CommandError(f"The search failed: {one_line(str(error), 200)} Try later, or browse a page.") from None
    return [Hit(hit.get("href"), hit.get("title"), hit.get("body")) for hit in found]
