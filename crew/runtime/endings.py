"""Ends conversations, cancels tasks, and interrupts the calls and commands that they have in flight."""

from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from crew.protocols.events import Event, Message, TaskEnded, ThreadClosed
from crew.protocols.records import Outcome, TaskStatus
from crew.protocols.state import State
from crew.protocols.threads import TaskState, Thread
from crew.runtime.live_journal import LiveJournal


class Endings:
    def __init__(self, journal: LiveJournal, attempts: int) -> None:
        self._journal, self._state, self._attempts = journal, journal.state, attempts
        self._tasks: dict[str, anyio.CancelScope] = {}
        self._steps: dict[str, anyio.CancelScope] = {}  # by thread
        journal.subscribe(self._interrupt)

    def task_scope(self, task: str) -> anyio.CancelScope:
        """The scope in which a task is to work, which `cancel_task` cancels."""
        scope = self._tasks[task] = anyio.CancelScope()
        return scope

    @contextmanager
    def interruptible(self, thread: Thread) -> Iterator[None]:
        """A block that is cancelled by an interrupting message to this conversation."""
        try:
            with anyio.CancelScope() as self._steps[thread.id]:
                yield
        finally:
            del self._steps[thread.id]

    def end_thread(self, thread: Thread, outcome: Outcome) -> None:
        """Close a conversation. A task's open subtasks are cancelled, and it ends too unless it has attempts left."""
        if thread.outcome:
            return
        if thread.kind != "task":
            self._journal.note(ThreadClosed(outcome, thread=thread.id))
            return
        self._cancel_parts(task := self._state.tasks[thread.task_id])
        if not outcome.ok and len(task.failures) + 1 < (task.task.attempts or self._attempts):
            self._journal.note(ThreadClosed(outcome, thread=thread.id))
            return
        self._tasks.pop(thread.task_id, None)
        status: TaskStatus = "done" if outcome.ok else "failed"
        self._journal.note(TaskEnded(thread.task_id, status, outcome.text, outcome.output, thread=thread.id))

    def cancel_task(self, id: str, reason: str, by: str = "") -> None:
        """Also cancels its subtasks, its reviews and its questions. `by` is the conversation that cancels it."""
        task = self._state.tasks[id]
        self._cancel_parts(task)
        if task.status == "running":
            for thread in self._journal.open_threads():
                if thread.parent and self._state.outermost(thread).id == task.thread:
                    self.end_thread(thread, Outcome(False, "Its task was cancelled."))
        self._journal.note(TaskEnded(id, "cancelled", reason, thread=by))
        if scope := self._tasks.pop(id, None):
            scope.cancel()

    def _cancel_parts(self, task: TaskState) -> None:
        for id in task.parts:
            if (part := self._state.tasks[id]).open and part.task.parent == task.task.id:
                self.cancel_task(id, f"It was a part of {task.task.id}, which has ended.")

    def _interrupt(self, event: Event, state: State) -> None:
        if isinstance(event, Message) and event.interrupt:
            for thread in state.mail.listeners(event.to):
                if (scope := self._steps.get(thread.id)) and not thread.awaits:
                    scope.cancel()
