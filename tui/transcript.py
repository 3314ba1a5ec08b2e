"""The scrolling conversation pane. It tracks its top line, so it never has to lay out the whole conversation."""

from typing import ClassVar

from rich.segment import Segment
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.strip import Strip
from textual.widget import Widget

from crew.protocols.text import one_line, printable
from crew.tui.feed import TEAM, Feed, Scope
from crew.tui.layout import highlight
from crew.tui.pages import Pages
from crew.tui.painter import label, painter_of

_EMPTY = Text("Nothing has been said here yet.", "muted")
Place = tuple[int, int]  # an entry's position, and a line of it


class Transcript(Widget, can_focus=True):
    ALLOW_SELECT = FOCUS_ON_CLICK = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "step(-1)", show=False),
        Binding("down,j", "step(1)", show=False),
        Binding("home,g", "start", show=False),
        Binding("end,G", "follow", show=False),
        Binding("enter,space", "fold", "Unfold"),
        Binding("c", "copy", show=False),
        Binding("slash", "screen.find", show=False),
    ]

    def __init__(self, feed: Feed) -> None:
        super().__init__()
        self.pages = Pages(feed, TEAM)
        self.cursor: int | None = None
        self.search_text = ""
        self._top: Place | None = None  # None follows the end
        self._view: list[tuple[Place, Strip]] | None = None
        self._live: list[Strip] | None = None  # the lines of the live activity
        self._thumb_drawn = range(0)

    @property
    def following(self) -> bool:
        return self._top is None

    def show(self, scope: Scope) -> None:
        self.pages = Pages(self.pages.feed, scope)
        self.action_follow()

    def sync(self) -> None:
        kind, name = self.pages.scope
        title = f"{kind.capitalize()} {one_line(name)}" if name else "Whole team"
        label(self, title, "Esc follows the end" * bool(self._top))
        self._view = self._live = None
        self.refresh()

    def show_new_events(self) -> None:
        """Redraw after new events. When scrolled back, do so only if a read receipt or the scrollbar has changed."""
        drawn = self._view, self._thumb_drawn
        self._view = self._live = None
        if self.following or drawn != (self._visible(), self._thumb()):
            self.sync()

    def on_resize(self) -> None:
        self.sync()

    def on_focus(self) -> None:
        if self.cursor is None:
            self.action_step(-1)

    def on_blur(self) -> None:
        if not self.search_text:
            self.cursor = None
        self.sync()

    def render_line(self, y: int) -> Strip:
        painter, view, width = painter_of(self.app), self._visible(), self.size.width - 2
        (position, _), line = view[y] if y < len(view) else ((-1, 0), Strip.blank(0))
        if self.search_text:
            line = highlight(line, self.search_text, painter.style("found"))
        chosen = position == self.cursor and line.cell_length
        ground = self.rich_style + painter.style("chosen" if chosen else "none")
        self._thumb_drawn = self._thumb()
        ink = self.rich_style + painter.style("faint" if self.following else "primary")
        bar = Segment(" ▐" if y in self._thumb_drawn else "  ", ink)
        return Strip([*Segment.apply_style(line.adjust_cell_length(width), ground), bar], width + 2)

    def scroll_lines(self, count: int) -> None:
        if view := self._visible():
            self._go(self._moved(view[0][0], count))

    def action_start(self) -> None:
        self.cursor = None
        self._go((0, 0))

    def action_follow(self) -> None:
        self.cursor = self._top = None
        self.sync()

    def action_step(self, step: int) -> None:
        """Move the cursor by an entry, after scrolling through what is hidden of this one."""
        places = [place for place, _ in self._visible() if place[0] < self.pages.end]
        if not places:
            return self.scroll_lines(step)
        if self.cursor is None or not places[0][0] <= self.cursor <= places[-1][0]:
            self.cursor = places[-1 if step < 0 or self.following else 0][0]
            return self.sync()
        if self._edge(self.cursor, step) in places:
            self.cursor = min(max(self.cursor + step, 0), self.pages.end - 1)
        if self._edge(self.cursor, step) in places:
            return self._go(places[0])
        hidden = len(self._lines(self.cursor)) - sum(position == self.cursor for position, _ in places)
        return self.scroll_lines(step * min(hidden, self.size.height // 2))

    def action_fold(self) -> None:
        if self.cursor is not None:
            self._toggle(self.cursor)

    def _toggle(self, position: int) -> None:
        top = self._visible()[0][0]
        self.pages.opened ^= {position}
        self._go(min(top, (position, 0)))

    def action_copy(self) -> None:
        if self.cursor is not None:
            self.app.copy_to_clipboard(printable(self.pages.block(self.cursor).plain))
            self.notify("Copied.")

    async def find(self, query: str, step: int) -> bool:
        """Go to the next entry that holds the text: an older one if `step` is -1."""
        again = self.cursor is not None and query == self.search_text
        start = self.pages.end - 1 if self.cursor is None else self.cursor + step * again
        self.search_text, pages = query, self.pages
        if (position := await pages.find(query, start, step)) is None or pages is not self.pages:
            self.sync()
            return False
        if self._line_with(query, position) is None:
            pages.opened.add(position)
        self.cursor = position
        self._go(self._moved((position, self._line_with(query, position) or 0), -self.size.height // 3))
        return True

    def on_mouse_scroll_up(self) -> None:
        self.scroll_lines(-3)

    def on_mouse_scroll_down(self) -> None:
        self.scroll_lines(3)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if (at := event.get_content_offset(self)) is None:
            return
        if at.x >= self.size.width - 2:
            self.capture_mouse()
            self._drag(at.y)
        elif at.y < len(view := self._visible()) and view[at.y][0][0] < self.pages.end:
            self._toggle(view[at.y][0][0])

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self.app.mouse_captured is self:
            self._drag(event.get_content_offset_capture(self).y)

    def on_mouse_up(self) -> None:
        self.release_mouse()

    def _drag(self, y: int) -> None:
        share = min(max(y / max(self.size.height - 1, 1), 0), 1)
        self._go((round(share * self.pages.end), 0))

    def _go(self, top: Place) -> None:
        near_end = top[0] + self.size.height >= self.pages.end
        self._top = None if near_end and top >= self._last_top() else top
        self.sync()

    def _lines(self, position: int) -> list[Strip]:
        painter, (width, height) = painter_of(self.app), self.size
        if position < self.pages.end:
            return self.pages.lines(position, painter, width - 2)
        if self._live is None:
            self._live = self.pages.live_lines(painter, width - 2, height)
        return self._live

    def _edge(self, position: int, step: int) -> Place:
        return position, 0 if step < 0 else len(self._lines(position)) - 1

    def _line_with(self, query: str, position: int) -> int | None:
        lines = enumerate(self._lines(position))
        return next((index for index, line in lines if query.casefold() in line.text.casefold()), None)

    def _moved(self, place: Place, count: int) -> Place:
        position, line = place[0], place[1] + count
        while line < 0 < position:
            position -= 1
            line += len(self._lines(position))
        while position < self.pages.end and line >= (length := len(self._lines(position))):
            position, line = position + 1, line - length
        return position, max(line, 0)

    def _last_top(self) -> Place:
        return self._moved((self.pages.end, 0), len(self._lines(self.pages.end)) - self.size.height)

    def _visible(self) -> list[tuple[Place, Strip]]:
        if self._view is None:
            first, skipped = self._moved(self._top, 0) if self._top else self._last_top()
            view: list[tuple[Place, Strip]] = []
            for position in range(first, self.pages.end + 1):
                lines = self._lines(position)[skipped : skipped + self.size.height - len(view)]
                view += [((position, index), line) for index, line in enumerate(lines, skipped)]
                skipped = 0
                if len(view) == self.size.height:
                    break
            self._view = view or [((0, 0), line) for line in painter_of(self.app).wrapped(_EMPTY, self.size.width - 2)]
        return self._view

    def _thumb(self) -> range:
        view, height, total = self._visible(), self.size.height, self.pages.end + 1
        if self.following and view[0][0] == (0, 0):
            return range(0)
        first, last = view[0][0][0], view[-1][0][0]
        length = min(max(height * (last - first + 1) // total, 1), height - 1)
        start = height - length if self.following else min(height * first // total, height - length)
        return range(start, start + length)
