"""The user's ways back into a run: reading a call's request, forking from it, and undoing a file or a task."""

import asyncio
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from textual import work
from textual.message import Message

from crew.memory.journal.runs import RunFolder
from crew.protocols.calls import ModelCall
from crew.protocols.errors import CrewError
from crew.protocols.text import one_line
from crew.tui.call_dialogs import ForkChoices, ForkDialog, RequestDialog
from crew.tui.steering import Steering

if TYPE_CHECKING:
    from crew.workspace.undo import Undone

_NAMED = 4  # files in a confirmation or a notice


class GoingBack(Steering):
    """Forking and undoing use `asyncio.to_thread`, whose threads are waited for, so quitting cuts neither short."""

    @dataclass
    class Forked(Message):
        folder: RunFolder

    @work
    async def show_request(self, call: ModelCall) -> None:
        if await self.app.push_screen_wait(RequestDialog(call, partial(self.host.request, self.feed.folder, call.n))):
            self.fork(call)

    @work
    async def fork(self, call: ModelCall) -> None:
        """If the fork is refused, the dialog reopens with the reason and with what was typed."""
        choices, problem = ForkChoices(), ""
        while not self.busy and (chosen := await self.app.push_screen_wait(ForkDialog(call, choices, problem))):
            choices, self.busy = chosen, f"Forking from before call {call.n}…"
            try:
                folder = await asyncio.to_thread(self.host.fork, self.feed.folder, call.n, *choices)
            except CrewError as error:
                problem = str(error)
            else:
                self.post_message(self.Forked(folder))
                return
            finally:
                self.busy = ""

    def undo_file(self, path: str) -> None:
        created = self.feed.state.files[path].original is None
        text = "The run created it, so it is removed." if created else "It goes back to how the run found it."
        # In full, since a relative path would be looked for in the current folder first.
        full = str(Path(self.feed.state.started.workspace, path))
        self._undo(f"Undo {one_line(path, 50)}?", f"{text} If it was changed since, it is left alone.", [full], None)

    def undo_task(self, id: str) -> None:
        text = (
            "Its changes to files, and its subtasks', are taken out. "
            "A file is left alone where they cannot be told from other changes."
        )
        if files := self.feed.state.changed_by(self.feed.state.tasks[id]):
            text += f"\n\nIt changed {_listed(files)}."
        self._undo(f"Undo the task {one_line(id, 40)}?", text, [], id)

    @work
    async def _undo(self, title: str, text: str, paths: list[str], task: str | None) -> None:
        if not self.busy and await self._confirmed(title, text, "Undo"):
            self.busy = "Undoing…"
            with self.showing_errors():
                undone = await asyncio.to_thread(self.host.undo, self.feed.folder, paths, task)
                self.notify(_outcome(undone), severity="warning" if undone.left else "information", markup=False)
            self.busy = ""


def _outcome(undone: "Undone") -> str:
    lines = [f"Undid {_listed(undone.restored)}." if undone.restored else "Nothing was undone."]
    if undone.left:
        lines.append(f"Left alone, as changed by someone else too, or too large to keep: {_listed(undone.left)}.")
    if undone.kept_in:
        lines.append(f"What was taken out is in {one_line(str(undone.kept_in), 300)}")
    return "\n".join(lines)


def _listed(paths: list[str]) -> str:
    more = len(paths) - _NAMED
    return ", ".join(one_line(path, 60) for path in paths[:_NAMED]) + f" and {more:,} more" * (more > 0)
