"""A unified diff as numbered, tinted lines."""

import re
from collections.abc import Iterator

from rich.text import Text

from crew.tui.painter import Painter, literal, paragraphs

_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
_LOOKS = {"+": ("added", "good"), "-": ("removed", "bad"), " ": ("", "")}
_GUTTER = 6  # cells


def diff_lines(painter: Painter, body: str, width: int) -> Iterator[Text]:
    old = new = 0
    for index, line in enumerate(body.split("\n")):
        if hunk := _HUNK.match(line):
            old, new = map(int, hunk.groups())
            if index:
                yield Text("  ⋮", "muted")
        elif (sign := line[:1]) in _LOOKS:
            tint, ink = _LOOKS[sign]
            gutter = f"{old if sign == '-' else new:{_GUTTER - 3}} {sign} "
            room = width - len(gutter)
            for piece in (piece for part in paragraphs(line[1:]) for piece in painter.wrap(literal(part), room)):
                yield Text.assemble((gutter, ink or "muted"), piece, style=tint)
                gutter = " " * len(gutter)
            old, new = old + (sign != "+"), new + (sign != "-")
        else:
            yield from painter.wrap(literal(line, "muted"), width)


def diff_counts(body: str) -> Text:
    added, removed = body.count("\n+"), body.count("\n-")
    return Text.assemble((f" +{added}" * bool(added), "good"), (f" -{removed}" * bool(removed), "bad"))
