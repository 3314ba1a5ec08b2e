"""The user's actions on a run. They post events to its journal, which the run's process acts on."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from anyio import to_thread
from textual import work
from textual.screen import Screen

from crew.memory.journal import controls
from crew.memory.journal.runs import RunFolder
from crew.memory.lessons import Lesson
from crew.protocols import events as ev
from crew.protocols.errors import CrewError
from crew.protocols.records import Task
from crew.protocols.state import State
from crew.protocols.text import one_line, printable
from crew.tui.dialogs import BudgetDialog, Confirmation, RatingDialog
from crew.tui.feed import Feed
from crew.tui.questions import Approval, Question

if TYPE_CHECKING:
    from crew.workspace.undo import Undone


@dataclass(frozen=True)
class Host:
    """Each callback runs in a thread, may block, and raises `CrewError` with a message for the user."""

    resume: Callable[[RunFolder], None]
    search_memory: Callable[[State, str], Sequence[tuple[str, str]]]  # texts and origins; with no query, the newest
    rate: Callable[[RunFolder, bool, str | None, str | None], Lesson | None]  # run, good, task, note
    request: Callable[[RunFolder, int], str]  # a call's cost, request and reply
    fork: Callable[[RunFolder, int, str, str, str], RunFolder]  # run, call, note, model, workspace; the new run
    undo: Callable[[RunFolder, Sequence[str], str | None], "Undone"]  # run, paths, task


class Steering(Screen[None]):
    """The part of `RunScreen` that changes the run, as opposed to showing it."""

    def __init__(self, feed: Feed, host: Host) -> None:
        super().__init__()
        self.feed, self.host = feed, host
        self.busy = ""  # what the host is doing to the run, for the banner

    @contextmanager
    def showing_errors(self) -> Iterator[None]:
        try:
            yield
        except CrewError as error:
            self.notify(printable(str(error)), severity="error", timeout=12, markup=False)

    def post(self, event: ev.Posted) -> None:
        with self.showing_errors():
            controls.post(self.feed.folder, event)

    def say(self, to: str, text: str, interrupt: bool) -> bool:
        with self.showing_errors():
            controls.say(self.feed.folder, to, text, interrupt, self.feed.state)
            if self.feed.state.status in ("done", "failed"):
                self.action_resume()
            return True
        return False

    def action_pause(self) -> None:
        self.post(ev.PauseSet(True))

    def action_resume(self) -> None:
        if self.feed.running:
            self.post(ev.PauseSet(False))
        elif not self.busy:
            self.busy = "Resuming…"
            self._resume()

    @work
    async def _resume(self) -> None:
        with self.showing_errors():
            await to_thread.run_sync(self.host.resume, self.feed.folder, abandon_on_cancel=True)
        self.busy = ""

    @work
    async def action_stop(self) -> None:
        text = "Calls and commands in flight are cut short. Finished work is kept, and the run can be resumed."
        if await self._confirmed("Stop the run?", text, "Stop"):
            self.post(ev.StopAsked())

    @work
    async def cancel(self, task: str) -> None:
        replans = self.feed.state.tasks[task].replans
        text = "Its work stops, and the tasks that wait for it stay pending until it is replaced."
        if await self._confirmed(f"Cancel the task {one_line(task, 40)}?", text, "Cancel the task"):
            self.post(ev.CancelAsked(task, replans))

    @work
    async def action_budget(self) -> None:
        if budget := await self.app.push_screen_wait(BudgetDialog(self.feed.state)):
            self.post(ev.BudgetSet(budget))

    @work
    async def action_answer(self) -> None:
        """Open the oldest question. If the user closes it unanswered, it moves to the back of the queue."""
        questions = self.feed.state.questions
        if not (asked := next(iter(questions.values()), None)):
            return
        if text := await self.app.push_screen_wait((Approval if asked.kind == "approval" else Question)(asked)):
            with self.showing_errors():
                controls.answer(self.feed.folder, asked.id, text, self.feed.state)
        elif asked.id in (questions := self.feed.state.questions):
            questions[asked.id] = questions.pop(asked.id)

    @work
    async def rate(self, task: Task | None) -> None:
        """Ask for a rating. If its note is refused, the dialog reopens with the note, to be fixed."""
        note = ""
        while verdict := await self.app.push_screen_wait(RatingDialog(task, note)):
            good, note = verdict
            with self.showing_errors():
                id = task.id if task else None
                lesson = await to_thread.run_sync(self.host.rate, self.feed.folder, good, id, note or None)
                self.notify(f"Rated {'good' if good else 'bad'}." + " The note is kept as a lesson." * bool(lesson))
                return

    async def _confirmed(self, title: str, text: str, label: str) -> bool:
        return await self.app.push_screen_wait(Confirmation(title, text, label)) == "confirm"
