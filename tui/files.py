"""The Files view: the files that the run has changed, and their diffs."""

from collections.abc import Callable
from typing import ClassVar

from anyio import to_thread
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from crew.protocols.text import one_line
from crew.tui.diffs import diff_counts, diff_lines
from crew.tui.feed import Feed
from crew.tui.pager import Pager
from crew.tui.painter import label, painter_of
from crew.tui.rows import Rows


class FileList(Rows[str]):
    EMPTY = "No file has changed."
    BINDINGS: ClassVar[list[BindingType]] = [Binding("u", "screen.undo", "Undo file")]

    def __init__(self, feed: Feed, moved: Callable[[], None]) -> None:
        super().__init__()
        self._files, self._moved = feed.state.files, moved

    def describe(self, item: str, line: int) -> tuple[Text, Text]:
        file = self._files[item]
        mark = ("+ ", "good") if file.original is None else ("- ", "bad") if file.latest is None else ("~ ", "warn")
        folder, _, name = one_line(item, 1000).rpartition("/")
        return Text.assemble(mark, name, (f" {folder}" * bool(folder), "muted")), Text()

    def moved_to(self, item: str) -> None:
        self._moved()

    def action_enter(self) -> None:
        self.screen.focus_next()


class Files(Container):
    def __init__(self, feed: Feed) -> None:
        super().__init__(id="files")
        self._feed, self._list, self._diff = feed, FileList(feed, self.sync), Pager()
        self._shown: tuple[str, str | None] | None = None

    def compose(self) -> ComposeResult:
        yield self._list
        yield self._diff

    @property
    def selected(self) -> str | None:
        return self._list.current

    def sync(self) -> None:
        paths = list(files := self._feed.state.changed_files)
        self._list.set_items(paths)
        label(self._list, f"Changed files {len(paths)}")
        if self._list.current not in paths:
            self._list.point_at(paths[0] if paths else None)
        if (path := self._list.current) is None:
            self._shown = None
            label(self._diff, "")
            self._diff.show(lambda _: ())
        elif self._shown != (path, files[path].latest):
            if self._shown and self._shown[0] != path:
                self._diff.scroll_home(animate=False)
            self._shown = path, files[path].latest
            change = path, files[path].original, files[path].latest
            if (body := self._feed.quick_diff(*change)) is None:
                self._compare(*change)
            self._show(path, "Comparing…" if body is None else body)

    @work(exclusive=True)
    async def _compare(self, path: str, before: str | None, after: str | None) -> None:
        body = await to_thread.run_sync(self._feed.diff, path, before, after, abandon_on_cancel=True)
        if self._shown == (path, after):
            self._show(path, body)

    def _show(self, path: str, body: str) -> None:
        label(self._diff, one_line(path, 200), diff_counts(body).plain.strip())
        self._diff.show(lambda width: diff_lines(painter_of(self.app), body, width))
