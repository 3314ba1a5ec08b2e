"""Shortens data URIs and very long lines, so that they do not crowd out the rest of a page."""

import re

from crew.protocols.secrets import Secrets

LONG_LINE = 5_000  # characters
_SHOWN = 1_000
_DATA = re.compile(r"(?<=;base64,)[A-Za-z0-9+/=]{300,}")


def shorten(text: str, first: int, page: int, secrets: Secrets, whole_first: bool) -> str:
    """The text, which starts at line `first`, with a note for each part that is left out of its first page."""
    crowded = len(text) > page
    if not crowded and ";base64," not in text:
        return text
    lines, size, end = [], 0, 0
    for number, match in enumerate(re.finditer(r".*\n?", text), first):
        if size > page:
            break
        line, end = match[0], match.end()
        if number > first or not whole_first:
            short = _without_data(line, number)
            if crowded and len(short) > LONG_LINE and end < len(text):  # a last line is in nothing's way
                body = line.removesuffix("\n")
                short = secrets.excerpt(body, 0, _SHOWN) + _gap(number, _SHOWN, len(body)) + line[len(body) :]
            line = short if len(short) <= page else line  # a line that needs pages keeps its columns
        lines.append(line)
        size += len(line)
    return "".join(lines) + text[end:]


def _without_data(line: str, number: int) -> str:
    return _DATA.sub(lambda data: _gap(number, *data.span()), line)


def _gap(line: int, start: int, end: int) -> str:
    return f"[… {end - start:,} characters not shown: start_line={line}, column={start + 1} …]"
