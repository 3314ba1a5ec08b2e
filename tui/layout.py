"""A block of the transcript as lines of a given width, folded or open."""

import re
import time
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, chop_cells
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.strip import Strip

from crew.protocols.records import HUMAN
from crew.protocols.text import one_line
from crew.tui.blocks import Block, Part
from crew.tui.diffs import diff_lines
from crew.tui.painter import Painter, literal
from crew.tui.theme import hue_of

_INKS = {"prose": "", "thought": "thought", "output": "muted", "warning": "warn"}
_FILLER = re.compile(r"^ *([-=*_]{4,})? *\n", re.MULTILINE)  # blank lines and rules


def heading(painter: Painter, block: Block, width: int) -> Strip:
    name = {HUMAN: "you", "": "crew"}.get(block.speaker, block.speaker)
    who = Text.assemble((one_line(name), "bold"), style=hue_of(block.speaker))
    who.append(f" · {one_line(block.task)}" * bool(block.task), "muted")
    clock = time.strftime(" %H:%M:%S", time.localtime(block.time)) if block.time else ""
    return painter.line(who, width, Text(clock, "muted"))


def body(painter: Painter, block: Block, width: int, opened: bool, receipt: Text | None = None) -> list[Strip]:
    width = max(width - 4, 8)  # less the left bar and the fold arrow
    indent = Strip.blank(2 if block.title else 0, Style())  # fits, as the arrow is on the title's line
    lines: list[Strip] = []
    folded = False
    for part in block.parts:
        shown, more = _part(painter, part, width, opened)
        folded |= more
        if more and shown and part.kind != "thought":
            note = painter.line(Text("⋯ more", "muted"), 6)
            shown = [note, *shown] if part.preview < 0 else [*shown, note]
        lines += [Strip.join([indent, line]) for line in shown]
    if block.title:
        title = block.title + receipt if receipt else block.title
        lines[:0] = painter.wrapped(title, width) if opened else [painter.line(title, width)]
        folded |= title.cell_len > width
    if lines and (folded or opened):
        handle = Strip([Segment(" ▾" if opened else " ▸", painter.style("muted"))])
        lines[0] = Strip.join([lines[0].adjust_cell_length(width, Style()), handle])
    edge = Strip([Segment("▎ ", painter.style(hue_of(block.speaker) if block.speaker else "faint"))])
    return [Strip.join([edge, line]) for line in lines]


def brief_lines(painter: Painter, blocks: Sequence[Block], width: int) -> Iterator[Strip]:
    """One line for each: who, and their command or latest words."""
    column = min(max(cell_len(one_line(block.speaker)) for block in blocks) + 3, width // 3)
    for block in blocks:
        who = Text(f"▎ {one_line(block.speaker)}", hue_of(block.speaker))
        who.stylize("bold")
        words = block.title or _last_words(block.parts[0], width - column)
        yield Strip.join([painter.line(who, column), painter.line(words, width - column)])


def _last_words(part: Part, width: int) -> Text:
    words = one_line(part.text[-2 * width :], 2 * width)
    if cell_len(words) > width:
        tail = chop_cells(words[::-1], max(width - 1, 2))[0][::-1]
        words = "…" + re.sub(r"^\S{,12} ", "", tail)  # from the start of a word
    return Text(words, _INKS[part.kind])


def highlight(line: Strip, query: str, style: Style) -> Strip:
    text = line.text
    for match in re.finditer(re.escape(query), text, re.IGNORECASE):
        start, end = cell_len(text[: match.start()]), cell_len(text[: match.end()])
        line = Strip.join([line.crop(0, start), Strip([Segment(match[0], style)]), line.crop(end)])
    return line


def _part(painter: Painter, part: Part, width: int, opened: bool) -> tuple[list[Strip], bool]:
    """Its lines, and whether there are more. Of a folded part, only about as much as shows is laid out."""
    text, count = part.text.strip("\n"), abs(part.preview)
    if opened:
        return _lines(painter, part.kind, text, width), False
    if not count:
        return [], True
    room = (count + 2) * width
    if part.preview < 0:
        tail = _FILLER.sub("", text[-2 * room :]) if part.kind == "output" and text.count("\n") >= count else text
        lines = _lines(painter, part.kind, excerpt := "\n".join(tail[-room:].split("\n")[-count:]), width)
    else:
        lines = _lines(painter, part.kind, excerpt := "\n".join(text[:room].split("\n")[: count + 2]), width)
    if excerpt == text and len(lines) <= count + 1:
        return lines, False
    return lines[-count:] if part.preview < 0 else lines[:count], True


def _lines(painter: Painter, kind: str, text: str, width: int) -> list[Strip]:
    if kind == "markdown":
        return painter.markdown(text, width)
    if kind == "diff":
        return [painter.line(line, width) for line in diff_lines(painter, text, width)]
    return [strip for line in text.split("\n") for strip in painter.wrapped(literal(line, _INKS[kind]), width)]
