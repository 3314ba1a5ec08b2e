"""The Memory view: the team's newest notes, and a search of them."""

from anyio import to_thread
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.containers import Container
from textual.widgets import Input

from crew.protocols.errors import CrewError
from crew.protocols.text import one_line
from crew.tui.feed import Feed
from crew.tui.pager import Pager
from crew.tui.painter import literal
from crew.tui.steering import Host


class MemorySearch(Container):
    def __init__(self, feed: Feed, host: Host) -> None:
        super().__init__(id="memory")
        self._feed, self._host = feed, host
        self._query, self._notes = Input(placeholder="Search by meaning or keyword, then Enter"), Pager()
        self._query.border_title = "Team memory"

    def compose(self) -> ComposeResult:
        yield self._query
        yield self._notes

    def on_show(self) -> None:
        self._search(self._query.value.strip())

    def on_input_submitted(self) -> None:
        self.on_show()

    @work(exclusive=True)
    async def _search(self, query: str) -> None:
        self._notes.border_title = "Searching…"
        try:
            found = await to_thread.run_sync(self._host.search_memory, self._feed.state, query, abandon_on_cancel=True)
            nothing = "Nothing was found." if query else "The team has no notes yet."
            lines = [] if found else [Text(nothing, "muted")]
            for text, origin in found:
                lines += [Text(f"◆ {one_line(origin, 200)}", "accent"), literal(text.strip()), Text()]
        except CrewError as error:
            lines = [literal(str(error), "warn")]
        self._notes.show(lambda _: lines)
        self._notes.border_title = "Best matches" if query else "Newest notes"
        self._notes.scroll_home(animate=False)
