"""The search box for the transcript."""

from typing import ClassVar

from textual import work
from textual.binding import Binding, BindingType
from textual.widgets import Input

from crew.tui.transcript import Transcript


class Finder(Input):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter,up", "find(-1)", show=False),
        Binding("down", "find(1)", show=False),
    ]

    def __init__(self, transcript: Transcript) -> None:
        super().__init__(placeholder="Text to find, from the end back")
        self._transcript = transcript
        self.border_title = "Find"
        self.display = False

    def open(self) -> None:
        self.display = True
        self.border_subtitle = "Esc closes"
        self.screen.set_focus(self)

    def close(self) -> None:
        self.workers.cancel_node(self)
        self.display = False
        self._transcript.search_text = ""
        self._transcript.sync()

    def action_find(self, step: int) -> None:
        if self.value:
            self._find(self.value, step)

    @work(exclusive=True)
    async def _find(self, query: str, step: int) -> None:
        self.border_subtitle = "Searching…"
        found = await self._transcript.find(query, step)
        self.border_subtitle = "↑ older · ↓ newer · Esc closes" if found else "Not found"
