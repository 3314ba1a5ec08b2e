"""A list of any length, which draws only the rows in view."""

from collections.abc import Sequence
from typing import ClassVar, Generic, TypeVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from crew.tui.painter import painter_of

T = TypeVar("T")


class Rows(ScrollView, Generic[T], can_focus=True):
    ALLOW_SELECT = False
    LINES = 1  # for each item
    EMPTY = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", show=False),
        Binding("down,j", "move(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("home", "jump(0)", show=False),
        Binding("end", "jump(-1)", show=False),
        Binding("enter", "enter", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.items: Sequence[T] = ()
        self.current: T | None = None
        self._in_view: dict[int, tuple[Text, Text] | None] = {}  # as last drawn

    def describe(self, item: T, line: int) -> tuple[Text, Text]:
        """The left and the right end of one of an item's lines."""
        raise NotImplementedError

    def moved_to(self, item: T) -> None:
        """Called when the user has moved the cursor."""

    def action_enter(self) -> None:
        """Called when the user has chosen the current item."""

    def set_items(self, items: Sequence[T]) -> None:
        self.items = items
        self.virtual_size = Size(0, max(len(items) * self.LINES, 1))
        in_view = range(self.scroll_offset.y, self.scroll_offset.y + self.size.height)
        self._in_view = {row: self._in_view.get(row) for row in in_view}
        for row, drawn in self._in_view.items():
            if drawn != self._row(row):
                self.refresh_line(row)

    def point_at(self, item: T | None) -> None:
        self.current = item
        if item is not None and item in self.items:
            row = Region(0, self.items.index(item) * self.LINES, 1, self.LINES)
            self.scroll_to_region(row, animate=False, immediate=True)
        self.refresh()

    def render_line(self, y: int) -> Strip:
        painter, width = painter_of(self.app), self.scrollable_content_region.width
        row = y + self.scroll_offset.y
        self._in_view[row] = ends = self._row(row)
        if not ends:
            return painter.line(Text(f" {self.EMPTY}" * (y == 0), "muted"), width).apply_style(self.rich_style)
        (left, right), item = ends, self.items[row // self.LINES]
        tint = "none" if item != self.current else "cursor" if self.has_focus else "chosen"
        strip = painter.line(Text.assemble(" ", left), width, Text.assemble(" ", right, " "))
        return strip.apply_style(self.rich_style + painter.style(tint))

    def _row(self, row: int) -> tuple[Text, Text] | None:
        index, line = divmod(row, self.LINES)
        return self.describe(self.items[index], line) if index < len(self.items) else None

    def action_move(self, step: int) -> None:
        index = self.items.index(self.current) + step if self.current in self.items else 0
        self.action_jump(min(max(index, 0), len(self.items) - 1))

    def action_page(self, step: int) -> None:
        self.action_move(step * (self.size.height // self.LINES))

    def action_jump(self, index: int) -> None:
        if self.items:
            self.point_at(self.items[index])
            self.moved_to(self.items[index])

    def on_click(self, event: events.Click) -> None:
        at = event.get_content_offset(self)
        if at is not None and (index := (at.y + self.scroll_offset.y) // self.LINES) < len(self.items):
            self.action_jump(index)
            if event.chain == 2:
                self.action_enter()
