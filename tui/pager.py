"""A scrolling pane for text of any length. Long lines are wrapped, never truncated."""

from collections.abc import Callable, Iterable

from rich.text import Text
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from crew.tui.painter import painter_of

Source = Callable[[int], Iterable[Text]]  # from a width to paragraphs; any that is wider is broken between words


class Pager(ScrollView, can_focus=True):
    ALLOW_SELECT = False

    def __init__(self, source: Source = lambda _: ()) -> None:
        super().__init__()
        self._source, self._width = source, 0
        self.lines: list[Text] = []

    def show(self, source: Source) -> None:
        self._source, self._width = source, self.scrollable_content_region.width
        if self._width:
            painter = painter_of(self.app)
            self.lines = [line for text in source(self._width) for line in painter.wrap(text, self._width)]
            self.virtual_size = Size(self._width, len(self.lines))
            self.refresh()

    def on_resize(self) -> None:
        if self._width != self.scrollable_content_region.width:
            self.show(self._source)

    def render_line(self, y: int) -> Strip:
        index = y + self.scroll_offset.y
        line = self.lines[index] if index < len(self.lines) else Text()
        return painter_of(self.app).line(line, self._width).apply_style(self.rich_style)
