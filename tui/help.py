"""The help screen, which lists the keys."""

from collections.abc import Iterator
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from crew.tui.dialogs import Dialog
from crew.tui.pager import Pager

_KEYS = {
    "Speak": {
        "@name text": "Write to an agent, a task or all. Tab completes",
        "text": "Write to the one selected, else to the manager",
        "@name": "Show only that conversation; @all shows everyone",
        "Ctrl+T": "Send, and cut short a call or command in flight",
        "Ctrl+J": "Start a new line",
        "Ctrl+G": "Answer a question, or review a guarded command",
    },
    "Steer": {
        "Ctrl+R": "Pause, or resume",
        "Ctrl+S": "Stop the run; it can be resumed",
        "Ctrl+L": "Change the budget",
        "x": "Cancel the task under the cursor",
        "Ctrl+N": "Rate the run or the selected task; leave a lesson",
    },
    "Back": {
        "Enter f s": "In Calls: see the request, fork from it, sort",
        "u": "After the run, undo the selected file or task",
    },
    "Look": {
        "F2 to F6": "Conversation, plan, changed files, memory, calls",
        "Tab": "Go to the next pane",
        "PgUp PgDn": "Scroll the conversation; in it, Home and End too",
        "↑ ↓ Enter c": "Pick an entry, unfold it (or click), copy it",
        "Ctrl+F": "Find in the conversation",
        "Esc": "Back to the input; again, to the whole team",
        "Ctrl+O": "Open another run",
        "Ctrl+P": "All commands, and light or dark",
        "Ctrl+Q": "Leave",
    },
    "Marks": {"● ▶ ◌ ○ ?": "Thinking, running, waiting, idle, needs you"},
}


class Help(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("f1,q", "dismiss")]

    def compose(self) -> ComposeResult:
        with self.frame("Keys", "↑ ↓ scroll · Esc closes"):
            yield Pager(lambda _: _lines())


def _lines() -> Iterator[Text]:
    for group, keys in _KEYS.items():
        for index, (key, effect) in enumerate(keys.items()):
            yield Text.assemble((f"{group * (not index):7}", "accent"), (f"{key:13}", "primary"), effect)
