"""Checks that a report links only to what the team fetched or found, or was given."""

import html
import re
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import parse_qsl, unquote, urlsplit

from anyio.to_thread import run_sync

from crew.memory.versions import KEEP_LIMIT, Versions
from crew.protocols.errors import CommandError
from crew.protocols.patterns import compile_later
from crew.protocols.ports import Workspace
from crew.protocols.records import HUMAN
from crew.protocols.state import State
from crew.roles.files.documents import document_text, kind_of
from crew.roles.files.text import decode

MARKDOWN = (".md", ".markdown")
# Chinese and Korean prose goes on straight after a link, so their punctuation ends one.
_LINK = compile_later(
    r"https?://(?:\[[\da-f:]+\])?[^\s<>\"`|\[\]\\\u2014\u2018-\u201f\u3000-\u303f\uff00-\uff20]*", re.I
)
_TRAILING = ".,;:!?'*_~…"


def links_in(text: str) -> list[str]:
    """The addresses in any text, without the punctuation that follows them."""
    return list(dict.fromkeys(link for found in _LINK.findall(text) if not (link := _trim(found)).endswith("//")))


def _trim(link: str) -> str:
    depth = 0
    for bracket in re.finditer(r"[()]", link):
        depth += 1 if bracket[0] == "(" else -1
        if depth < 0:
            return link[: bracket.start()].rstrip(_TRAILING)
    return link.rstrip(_TRAILING)


def citations(markdown: str) -> list[str]:
    """The links that a reader would follow: not those in code."""
    from markdown_it import MarkdownIt

    found: list[str] = []
    # Without the rule for references, `[1]: address` stays text, and counts even if nothing refers to it.
    # Emphasis would split an address that holds `__init__`.
    for block in MarkdownIt().disable(["reference", "emphasis"]).parse(markdown):
        in_link = False
        for token in block.children or [block]:
            if token.type in ("link_open", "image"):
                target = str(token.attrGet("href") or token.attrGet("src"))
                found += [target] if _LINK.match(target) else []
            elif token.type in ("html_block", "html_inline"):
                found += links_in(html.unescape(token.content))
            elif token.type == "text" and not in_link:
                found += links_in(token.content)
            in_link = token.type == "link_open" or (in_link and token.type != "link_close")
    return list(dict.fromkeys(found))


def unknown(links: Iterable[str], known: Iterable[str]) -> list[str]:
    pages = set(map(_page, known))
    return [link for link in links if _page(link) not in pages]


def _page(link: str) -> object:
    """A key that is equal for two spellings of one address."""
    try:
        parts = urlsplit(link.rstrip(_TRAILING))
        host = (parts.hostname or "").removeprefix("www.").encode("idna")
        query = sorted(pair for pair in parse_qsl(parts.query, keep_blank_values=True) if pair[0][:4] != "utm_")
        return host, None if parts.port in (80, 443) else parts.port, unquote(parts.path).rstrip("/"), *query
    except ValueError:
        return link


async def given_links(state: State, workspace: Workspace, versions: Versions) -> set[str]:
    """The links in the user's words, and in the files that agents have read, as these were before the run."""
    texts = [state.started.goal, *state.answers.values(), *_strings(state.started.setup)]
    texts += [message.text for message in state.mail.messages.values() if message.sender == HUMAN]
    for path in {path for thread in state.threads.values() for path in thread.seen}:
        with suppress(CommandError):  # gone, too large or not text
            if history := state.files.get(path):
                original = await run_sync(versions.get, history.original) if history.original else None
                data = original.data if original else b""
            else:
                data, _ = await run_sync(workspace.read, path, KEEP_LIMIT)
            kind = kind_of(path, data)
            texts.append(await document_text(kind, data) if kind else (await run_sync(decode, data)).text)
    return set(await run_sync(links_in, "\n".join(texts).replace("&amp;", "&")))


def _strings(value: object) -> list[str]:
    if isinstance(value, dict | list | tuple):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in _strings(item)]
    return [value] if isinstance(value, str) else []
