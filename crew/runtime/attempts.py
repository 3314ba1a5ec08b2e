"""Prepares another attempt at a task that failed: takes its changes back, and writes an account for the next."""

from functools import partial

import anyio
from anyio.to_thread import run_sync

from crew.memory.versions import UNKEPT, Content
from crew.protocols import events as ev
from crew.protocols.errors import CommandError
from crew.protocols.teammates import own_edits, sole_author
from crew.protocols.text import clip, fenced, one_line
from crew.protocols.threads import Edit, TaskState
from crew.runtime.briefing.files import Files
from crew.runtime.compaction import describe
from crew.runtime.live_journal import LiveJournal
from crew.workspace.reverting import Entangled, without_edits
from crew.workspace.shared import SharedWorkspace
from crew.workspace.taken_back import TakenBack
from crew.workspace.tracker import Change
from crew.workspace.tree import parents
from crew.workspace.watch import listed

_STEPS_TOLD, _FILES_TOLD = 6, 20
_REASON_ROOM, _DIFF_ROOM = 1500, 2500  # characters


class Attempts:
    def __init__(self, journal: LiveJournal, workspace: SharedWorkspace, files: Files) -> None:
        self._journal, self._state, self._workspace, self._files = journal, journal.state, workspace, files

    async def start_over(self, task: TaskState) -> None:
        """Make a task whose conversation has failed ready to start again. After a crash, it can be called again."""
        thread = self._state.threads[task.thread]
        assert thread.outcome is not None
        await self._workspace.executor.stop_jobs(thread.id)
        edits = self._edits_of(task)
        tried = await self._what_was_tried(task, edits)
        versions = {path: self._state.files[path].latest for path in edits}
        with anyio.CancelScope(shield=True):  # or a stop could leave files taken back, and the person not told
            left = await self._take_back(task, edits)
            await self._name_taken(task, versions)
        if task.status != "running":  # it was cancelled meanwhile
            return
        self._drop_parts(task)
        if left:
            text = f"Task {task.task.id} starts again, but its changes to {listed(left)} could not be taken back."
            self._journal.note(ev.Warned(f"{text} They are mixed with other changes, or too large to have been kept."))
        reason = clip(thread.outcome.text, _REASON_ROOM)
        self._journal.note(ev.Retried(task.task.id, reason, tried, tuple(left[:_FILES_TOLD]), thread=thread.id))

    def _edits_of(self, task: TaskState) -> dict[str, list[Edit]]:
        """Those of the latest attempt, by file."""
        edits = {path: own_edits(task, self._state.files[path].edits, self._state.tasks) for path in task.originals}
        latest = {path: [edit for edit in own if edit.clock > task.began] for path, own in edits.items()}
        return {path: own for path, own in latest.items() if own}

    async def _what_was_tried(self, task: TaskState, edits: dict[str, list[Edit]]) -> str:
        def diff() -> str:
            changes = list(edits.items())[:_FILES_TOLD]
            return "".join(self._files.diff(path, own[0].before, own[-1].after) for path, own in changes)

        exchanges = self._journal.transcripts[task.thread].exchanges[-_STEPS_TOLD:]
        steps = [step for exchange in exchanges for step in exchange.steps()][-_STEPS_TOLD:]
        told = "".join(f"\n- {one_line(describe(step, 130), 280)}" for step in steps)
        changed = await run_sync(diff)
        return f"Its last steps:{told}" + (f"\nIts changes:\n{fenced(clip(changed, _DIFF_ROOM))}" if changed else "")

    async def _take_back(self, task: TaskState, edits: dict[str, list[Edit]]) -> list[str]:
        """Returns the files that stay as they are."""
        tree, versions, left = self._workspace.tree, self._workspace.versions, set[str]()
        shared = {path for path, own in edits.items() if not all(sole_author(task, e, self._state.tasks) for e in own)}

        def changes(paths: list[str]) -> list[Change]:
            found: list[Change] = []
            for path in paths:
                try:
                    content = tree.load(path)
                    now = versions.keep(content) if isinstance(content, Content) else content
                    if now and now.startswith(UNKEPT):  # it may be the only copy of a file that was moved
                        raise Entangled
                    found.append((path, now, without_edits(versions, now, edits[path])))
                except (Entangled, OSError):
                    left.add(path)
            return found

        # What it created goes first, since that may stand where an older file belongs.
        for created in (True, False):
            paths = [path for path, own in edits.items() if (own[0].before is None) == created and path not in shared]
            try:
                await self._workspace.change("", partial(changes, paths))
            except CommandError:
                left.update(path for path in paths if self._state.files[path].latest != edits[path][0].before)
            await run_sync(self._remove_emptied_folders, paths if created else [])
        return sorted(left | shared)

    async def _name_taken(self, task: TaskState, before: dict[str, str | None]) -> None:
        """Keep the versions that were taken out, and tell the person where they are."""
        store = TakenBack(self._workspace.versions)
        if taken := {path: version for path, version in before.items() if self._state.files[path].latest != version}:
            kept = await run_sync(lambda: [path for path, old in taken.items() if old and store.keep(path, old)])
            text = f"The changes of task {task.task.id} to {listed(taken)} were taken back for its next attempt."
            self._journal.notify(text + store.whereabouts(kept, ()))

    def _remove_emptied_folders(self, removed: list[str]) -> None:
        made = set(self._workspace.versions.facts("made"))
        for folder in sorted(made.intersection(folder for path in removed for folder in parents(path)), reverse=True):
            self._workspace.tree.remove_if_empty(folder)

    def _drop_parts(self, task: TaskState) -> None:
        """The next attempt may plan the same parts again."""
        for part in (self._state.tasks[id] for id in task.parts):
            self._drop_parts(part)
            if part.status == "done":
                self._journal.note(ev.TaskEnded(part.task.id, "cancelled", "Its work was taken back."))
