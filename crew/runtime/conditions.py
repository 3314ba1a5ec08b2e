"""Runs a fixed task's `when`, and skips the task unless that exits 0."""

import anyio

from crew.protocols.errors import CommandError
from crew.protocols.events import TaskEnded, Warned
from crew.protocols.text import one_line
from crew.protocols.threads import TaskState
from crew.roles.verification.checks import CHECK_SECONDS, check_output
from crew.runtime.live_journal import LiveJournal
from crew.workspace.shared import SharedWorkspace

_NO_VERDICT = (None, 126, 127)  # it timed out, or the shell could not find or start it


class Conditions:
    def __init__(self, journal: LiveJournal, workspace: SharedWorkspace) -> None:
        self._journal, self._workspace = journal, workspace
        self._running: set[anyio.Event] = set()

    async def decide(self, task: TaskState) -> None:
        """The task is still pending afterwards if it is to run. A later attempt is not decided again."""
        if not task.task.when or task.failures:
            return
        self._running.add(decided := anyio.Event())
        try:
            await self._run(task)
        finally:
            self._running.remove(decided)
            decided.set()

    async def settled(self) -> None:
        """Wait for the conditions that are running now."""
        for decided in list(self._running):
            await decided.wait()

    async def _run(self, task: TaskState) -> None:
        view, id = self._workspace.view("", None), task.task.id
        await self._journal.recorder.flush()
        try:
            ran = await view.execute(task.task.when, CHECK_SECONDS)
            exit_code, output = ran.exit_code, check_output(ran, view.root)
        except CommandError as error:
            exit_code, output = None, str(error)
        if exit_code == 0 or task.status != "pending":
            return
        output = one_line(" ".join(output.splitlines()[-4:]), 300)
        if exit_code in _NO_VERDICT:
            self._journal.note(Warned(f"Task {id} was skipped because its `when` could not be run: {output}"))
        reason = f"Skipped, since `{one_line(task.task.when, 200)}` did not pass: {output}"
        self._journal.note(TaskEnded(id, "cancelled", reason, skipped=True))
