"""The input box where the user writes to the team, with completion of @names."""

import re
from dataclasses import dataclass

from textual import events
from textual.message import Message
from textual.widgets import TextArea

from crew.protocols.records import ALL
from crew.protocols.text import one_line, printable
from crew.tui.feed import TEAM, Feed
from crew.tui.painter import label

_HALF_TYPED = re.compile(r"@\S*")


class Composer(TextArea):
    @dataclass
    class Sent(Message):
        to: str
        text: str
        interrupt: bool
        typed: str

    def __init__(self, feed: Feed) -> None:
        super().__init__(highlight_cursor_line=False)
        self._feed, self.scope = feed, TEAM
        self._completions: list[str] = []

    def sync(self) -> None:
        state, (to, _) = self._feed.state, self._addressed()
        queued = len(state.mail.unread_from_person())
        if self._completions:
            hint = f"Tab: {one_line(' · '.join(self._completions[:12]), max(self.size.width - 20, 20))}"
        elif self.text:
            hint = "Enter sends" + " · Ctrl+T interrupts" * self._feed.running
        else:
            hint = f"{queued} queued" * bool(queued)
        label(self, f"To {one_line(to or '…', 40)}", hint)
        ended = state.status in ("done", "failed")
        self.placeholder = (
            f"{'Send a follow-up, and the run goes on' if ended else 'Write a message'}. @ picks who gets it."
        )

    def on_text_area_changed(self) -> None:
        if not _HALF_TYPED.fullmatch(self.text):
            self._completions = []
        elif self.text[1:] not in self._completions:
            start = self.text[1:].casefold()
            self._completions = [name for name in self._names() if name.casefold().startswith(start)]
        self.sync()

    async def _on_key(self, event: events.Key) -> None:
        """These keys are not bindings, because a binding could run before letters that were typed just ahead of it."""
        match event.key:
            case "enter" | "ctrl+t":
                self._send(interrupt=event.key == "ctrl+t")
            case "ctrl+j" | "shift+enter":
                self.insert("\n")
            case "tab":
                self._complete()
            case _:
                return
        event.stop().prevent_default()

    async def _on_paste(self, event: events.Paste) -> None:
        event.text = printable(event.text.replace("\r\n", "\n").replace("\r", "\n"))

    def _complete(self) -> None:
        """Complete the name, or cycle to the next match."""
        self.on_text_area_changed()
        if not (matches := self._completions):
            self.screen.focus_next()
            return
        name = matches[(matches.index(self.text[1:]) + 1) % len(matches) if self.text[1:] in matches else 0]
        self.put(f"@{printable(name)}{' ' * (len(matches) == 1)}")

    def _send(self, interrupt: bool) -> None:
        if self.text.strip():
            self.post_message(self.Sent(*self._addressed(), interrupt, self.text))
            self.clear()

    def put(self, text: str) -> None:
        self.text = text
        self.move_cursor(self.document.end)

    def _names(self) -> list[str]:
        return list(dict.fromkeys([*self._feed.state.agents, ALL, *self._feed.state.tasks]))

    def _addressed(self) -> tuple[str, str]:
        """The recipient and the text of the message."""
        text = self.text.strip()
        if not text.startswith(("@", "＠")):
            manager = self._feed.state.agent_in("manager")
            return self.scope.name or (manager.name if manager else ALL), text
        # A known name may hold a space. Any other ends at one, or at a comma or a colon.
        spaced = "".join(f"{re.escape(name)}|" for name in self._names() if " " in name)
        match = re.match(rf"(?is).({spaced}[^\s,:，：]*)(?![^\s,:，：])[,:，：]?\s*(.*)", text)
        assert match
        return match[1], match[2]
