"""A scrolling pane for text of any length. Long lines are wrapped, never truncated."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from rich.text import Text
from textual import work
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from crew.tui.painter import painter_of

Source = Callable[[int], Iterable[Text]]  # from a width to paragraphs; any that is wider is broken between words
_SLICE = 300  # lines that are laid out between two chances to handle a key


class Pager(ScrollView, can_focus=True):
    ALLOW_SELECT = False

    def __init__(self, source: Source = lambda _: ()) -> None:
        super().__init__()
        self._source, self._width = source, 0
        self.lines: list[Text] = []

    def show(self, source: Source) -> None:
        self._source, self._width = source, self.scrollable_content_region.width
        if self._width:
            painter, width = painter_of(self.app), self._width
            rest = (line for text in source(width) for line in painter.wrap(text, width))
            self.workers.cancel_node(self)
            self.lines = []
            if self._lay_out(rest, self.scroll_offset.y + _SLICE):
                self._lay_out_the_rest(rest)
            self.refresh()

    def _lay_out(self, rest: Iterator[Text], count: int) -> bool:
        """Add up to `count` lines, and return whether there may be more."""
        self.lines += (added := list(islice(rest, count)))
        self.virtual_size = Size(self._width, len(self.lines))
        return len(added) == count

    @work
    async def _lay_out_the_rest(self, rest: Iterator[Text]) -> None:
        while self._lay_out(rest, _SLICE):
            await asyncio.sleep(0.002)

    def on_resize(self) -> None:
        if self._width != self.scrollable_content_region.width:
            self.show(self._source)

    def render_line(self, y: int) -> Strip:
        index = y + self.scroll_offset.y
        line = self.lines[index] if index < len(self.lines) else Text()
        return painter_of(self.app).line(line, self._width).apply_style(self.rich_style)
