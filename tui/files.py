"""The Files view: the files that the run has changed, and their diffs."""

from collections.abc import Callable

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container

from crew.protocols.text import one_line
from crew.tui.diffs import diff_counts, diff_lines
from crew.tui.feed import Feed
from crew.tui.pager import Pager
from crew.tui.painter import label, painter_of
from crew.tui.rows import Rows


class FileList(Rows[str]):
    EMPTY = "No file has changed."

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
            body = self._feed.diff(path, files[path].original, files[path].latest)
            label(self._diff, one_line(path, 200), diff_counts(body).plain.strip())
            self._diff.show(lambda width: diff_lines(painter_of(self.app), body, width))
