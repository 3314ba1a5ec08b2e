"""Tells a page's own content from the menus, footers and banners around it."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lxml.html import HtmlElement

_TAGS = ("nav", "footer", "dialog")
_ROLES = ("navigation", "menu", "menubar", "contentinfo", "search", "dialog", "alertdialog")
_MENU_NAME = re.compile(r"(?i)side-?bar|nav|menu|breadcrumb|footer|masthead|\btoc\b")
_BANNER_NAME = re.compile(r"(?i)(cookie|consent|gdpr)s?[-_]?(banner|bar|consent|notice|popup|modal)|(^|\s)footer(\s|$)")
_UNDER_HEADING = "preceding-sibling::*[1][self::h1 or self::h2 or self::h3 or self::h4]"
_MAX_BANNER = 2000  # characters
_MAX_INTRODUCTION = 600  # characters outside links; a page with no more is a short note or an index
_MIN_LINKS = 10  # in a list that nothing marks as a menu


def main_part(tree: "HtmlElement") -> "HtmlElement":
    """The element that the page marks as its content, or the whole page."""
    marked = tree.xpath("//main | //*[@role='main']") or tree.xpath("//article[count(//article) = 1]")
    return next((part for part in marked if size(part)), tree)


def size(element: "HtmlElement") -> int:
    return int(element.xpath("string-length(normalize-space())"))


def is_brief(element: "HtmlElement") -> bool:
    """Whether it has little text besides its links."""
    return size(element) - _linked(element) <= _MAX_INTRODUCTION


def remove_navigation(tree: "HtmlElement") -> None:
    """Leaves the page's own text, and the lists of links that are part of it."""
    for element in tree.xpath("//head | //script | //style | //template | //svg | //select"):
        element.drop_tree()
    main = main_part(tree)
    headings = main.xpath(".//h1[not(ancestor::nav or ancestor::footer or ancestor::a)]")
    heading = next((each for each in headings if _is_titled(each)), None)
    order = {element: number for number, element in enumerate(tree.iter("*"))}
    start = 0 if heading is None else order[heading]
    inside = set() if main is tree else set(main.iter("*"))
    kept = {main, *main.iterancestors(), *tree.iter("body"), *_with_ancestors(heading)}

    # From the inside out, so that a wrapper named after its sidebar is judged by what else it holds.
    for element in reversed(order):
        if element in kept:
            if _MENU_NAME.search(element.get("class", "")):
                del element.attrib["class"]  # or trafilatura takes it for a menu
        elif element.tag == "nav" and element in inside and order[element] > start > 0 and is_brief(main):
            element.tag = "div"  # an index, under its heading
        elif _is_marked(element, element in inside, order[element] < start):
            element.drop_tree()

    prose = next(
        iter(main.xpath(".//*[text()[string-length(normalize-space()) > 30]][not(ancestor-or-self::a)]")), None
    )
    kept |= _with_ancestors(prose)
    for block in [child for parent in order if parent in kept for child in parent.iterchildren("*")]:
        if block in kept or len(block.findall(".//a")) < _MIN_LINKS or not _is_mostly_links(block):
            continue
        if order[block] < start or (inside and block not in inside and main.tag != "article"):
            block.drop_tree()
        elif prose is not None and order[block] < order[prose] and not block.xpath(_UNDER_HEADING):
            # A menu or an index: either way it is kept, after the text.
            block.drop_tree()
            block.tail = None
            next(main.iter("body"), main).append(block)

    if main is tree and (body := tree.find("body")) is not None:
        # What is left is content. Unless it is marked so, trafilatura loses headings and lists.
        body.tag = "main"
        tree.append(wrapper := tree.makeelement("body"))
        wrapper.append(body)


def _is_titled(heading: "HtmlElement") -> bool:
    """False for a site's logo: a heading that is empty, or only a link to another page."""
    return size(heading) > sum(map(size, heading.xpath(".//a[@href and not(starts-with(@href, '#'))]")))


def _with_ancestors(element: "HtmlElement | None") -> set["HtmlElement"]:
    return set() if element is None else {element, *element.iterancestors()}


def _is_marked(element: "HtmlElement", in_main: bool, above_heading: bool) -> bool:
    """Whether its tag, role or name says that it is not content. A name can mislead, so it is not enough alone."""
    if element.tag in _TAGS or element.get("role") in _ROLES:
        return True
    names = f"{element.get('id', '')} {element.get('class', '')}"
    if _BANNER_NAME.search(names) and (element.tag == "div" or not in_main) and size(element) < _MAX_BANNER:
        return True
    if element.tag in ("header", "aside") or (_MENU_NAME.search(names) and not in_main):
        return (above_heading and not in_main) or _is_mostly_links(element)
    return False


def _linked(element: "HtmlElement") -> int:
    return sum(size(link) + 1 for link in element.iterfind(".//a[@href]"))


def _is_mostly_links(element: "HtmlElement") -> bool:
    return _linked(element) > 0.7 * size(element)
