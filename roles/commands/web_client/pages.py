"""Turns a download into the text and links that an agent is shown. Parsing and ranking run in an isolated process."""

import json
import re
from contextlib import suppress
from copy import deepcopy
from typing import TYPE_CHECKING
from urllib.parse import urldefrag, urljoin, urlsplit

from msgspec import Struct

from crew.protocols.errors import CommandError
from crew.protocols.text import one_line, printable
from crew.roles.commands.web_client.layout import is_brief, main_part, remove_navigation, size
from crew.roles.commands.web_client.passages import excerpt, scores
from crew.roles.extras import require
from crew.roles.files.documents import convert, decode_page, kind_of, markdown_of

if TYPE_CHECKING:
    from lxml.html import HtmlElement

LIBRARIES = ("trafilatura", "pypdfium2", "markdownify", "w3lib")
MAX_SHOWN = 12_000  # characters
MAX_LINKS = 15
_MAX_ADDRESS = 500
_MIN_EXTRACT = 300  # characters; for less, trafilatura falls back on a method that loses tables and breaks sentences
_OFFICE_TYPES = {"wordprocessingml": ".docx", "spreadsheet": ".xlsx", "ms-excel": ".xls"}


class Page(Struct):
    text: str
    remark: str = ""  # Crew's own words on what was left out


class _Link(Struct):
    label: str
    in_menu: bool


def read_page(url: str, content_type: str, data: bytes, question: str) -> Page:
    text, title, links = _contents(url, content_type.lower(), data)
    if not (text := printable(text).strip()) and not links:
        raise CommandError("The page has no text. It may need JavaScript, which browse does not run.")
    remark = ""
    if (length := len(text)) > MAX_SHOWN:
        text, matched = excerpt(text, question, MAX_SHOWN)
        shown = "the passages nearest to your question" if matched else "its start, as no passage matched a question"
        remark = f"The page has {length:,} characters. Shown: {shown}. For others, ask in the page's own words."
    listed = "\n".join(f"- {links[address].label}: {address}" for address in _useful(links, text, question))
    return Page("\n\n".join(filter(None, [title and f"Title: {title}", text, listed and f"Links:\n{listed}"])), remark)


def _contents(url: str, content_type: str, data: bytes) -> tuple[str, str, dict[str, _Link]]:
    """The text, the title, and the links by address."""
    name = next((suffix for word, suffix in _OFFICE_TYPES.items() if word in content_type), urlsplit(url).path)
    if kind := kind_of(name, data):
        if kind != "pdf":
            require("documents", "mammoth", "python_calamine")
        return convert(kind, data), "", {}
    if "\0" in (text := decode_page(data, content_type)) and "html" not in content_type:
        raise CommandError(f"That is not a page or a document, but {one_line(content_type) or 'a binary file'}.")
    if "html" in content_type or ("text/plain" not in content_type and re.match(r"(?i)\s*<(!doctype )?html", text)):
        return _html(url, text)
    if "json" in content_type:
        with suppress(ValueError):  # \u escapes hide words from the ranking and from the model
            text = json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace").decode()
    return text, "", {}


def _html(url: str, source: str) -> tuple[str, str, dict[str, _Link]]:
    import trafilatura

    # Without an <html> element, a short page is not taken for one.
    tree = trafilatura.load_html(source if re.search(r"(?i)<html", source) else f"<html><body>{source}</body></html>")
    if tree is None:
        return "", "", {}
    base = next(iter(tree.xpath("//base/@href")), "")
    content = deepcopy(tree)
    remove_navigation(content)
    main = main_part(content)
    own = _links(url, base, main)
    links = {to: _Link(own.get(to, label), to not in own) for to, label in _links(url, base, tree).items()}
    # A page with nothing else may have its text in a menu, or in data for its scripts.
    text = _text(content, is_brief(main)) if size(main) else _text(tree, brief=False)
    return text, one_line(tree.findtext(".//title") or "", 200), links


def _text(tree: "HtmlElement", brief: bool) -> str:
    """The main text as Markdown. A brief page is given whole, since trafilatura would drop an index's links."""
    import trafilatura
    from lxml import etree

    for paragraph in tree.xpath("//p[a and string-length(normalize-space(text())) > 3]"):
        etree.strip_tags(paragraph, "a")  # or a short sentence with a link is taken for a menu
    text = "" if brief else trafilatura.extract(deepcopy(tree), output_format="markdown", favor_recall=True) or ""
    if len(text) >= _MIN_EXTRACT:
        return text
    etree.strip_elements(tree, "head", "template", with_tail=False)
    return markdown_of(etree.tostring(main_part(tree), method="html", encoding="unicode"), without=("a", "img"))


def _links(url: str, base: str, tree: "HtmlElement") -> dict[str, str]:
    links: dict[str, str] = {}
    for anchor in tree.iterfind(".//a[@href]"):
        with suppress(ValueError):
            address = urldefrag(urljoin(urljoin(url, base), anchor.get("href").strip())).url.replace(" ", "%20")
            label = one_line(anchor.text_content(), 80)
            if label and address != url and re.fullmatch(rf"https?://\S{{1,{_MAX_ADDRESS}}}", address):
                links.setdefault(printable(address), label)
    return links


def _useful(links: dict[str, _Link], shown: str, question: str) -> list[str]:
    """Those that match the question first, then the content's before the menus', and those in the shown text."""
    matches = dict(zip(links, scores([f"{link.label} {to}" for to, link in links.items()], question), strict=True))
    return sorted(links, key=lambda to: (-matches[to], links[to].in_menu, links[to].label not in shown))[:MAX_LINKS]
