"""Checks a text against a Markdown template: every fixed heading is present, and no placeholder is left."""

import re
from collections.abc import Iterator

from crew.protocols.errors import CommandError

_PLACEHOLDER = re.compile(r"\{\{[^{}\n]+\}\}|\{[^\W\d][\w -]*\}")


def folder_name(name: str) -> str:
    """A template's or a context's name, which is one part of a path."""
    name = name.strip().removesuffix(".md")
    if not re.fullmatch(r"\w[\w .-]{0,79}", name):
        raise CommandError(f"'{name}' cannot be a name. Use up to 80 letters, digits, spaces, dashes or underscores.")
    return name


def template_path(name: str) -> str:
    return f"templates/{name.strip().removeprefix('templates/').removesuffix('.md')}.md"


def template_faults(template: str, text: str) -> Iterator[str]:
    """The ways in which a text does not follow the template."""
    wanted, wanted_prose = _parse(template)
    present, prose = _parse(text)
    have = {_plain(heading) for heading in present}
    for heading in wanted:
        if not _PLACEHOLDER.search(heading) and _plain(heading) not in have:
            yield f"the heading '{heading}' is missing."
    for placeholder in dict.fromkeys(_PLACEHOLDER.findall(wanted_prose)):
        if placeholder in prose:
            yield f"the placeholder {placeholder} is not filled in."


def _parse(markdown: str) -> tuple[list[str], str]:
    """Its headings, and all its text outside code."""
    from markdown_it import MarkdownIt

    headings, prose, in_heading = [], [], False
    for token in MarkdownIt().parse(markdown):
        if token.type == "inline":
            prose.append("".join(child.content or " " for child in token.children or () if child.type != "code_inline"))
            if in_heading:
                headings.append(token.content)
        in_heading = token.type == "heading_open"
    return headings, "\n".join(prose)


def _plain(heading: str) -> str:
    """Letter case, numbering, emphasis and punctuation do not make another heading."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"^\W*\d+[.)][\d.]*\s", "", heading).casefold()))
