"""Finds the changes that take a teammate's change back, and names them to both tasks and to the user."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from crew.memory.versions import Versions
from crew.protocols.events import Event, Message, Warned
from crew.protocols.state import State
from crew.protocols.teammates import unread_edits
from crew.protocols.text import one_line
from crew.protocols.threads import Edit
from crew.workspace.tracker import Change
from crew.workspace.watch import Watch, listed

_MOST_ADVICE = 10  # lines for one task, about one command


@dataclass(frozen=True)
class Overwrite:
    change: Change
    by: tuple[str, ...]  # tasks; several if their commands ran at once
    edit: Edit
    of: tuple[str, ...]  # the tasks that made the edit

    @property
    def warning(self) -> Warned:
        path = self.change[0]
        verb = "overwrote" if len(self.by) == len(self.edit.authors) == 1 else "may have overwritten"
        text = f"Task {listed(self.by)} {verb} a change that task {listed(self.of)} made to {one_line(path, 200)}."
        return Warned(text, f"overwrite:{listed(self.of)}:{path}")

    @property
    def advice(self) -> str:
        return f"{self.warning.text} Read the file, and see that it has what both tasks need"


def at_risk(state: State, threads: Sequence[str], changes: Sequence[Change]) -> list[Overwrite]:
    """Each change, with each edit of a teammate's that its author had not read. No contents are compared yet."""
    ids = [state.threads[thread].task_id for thread in threads if thread in state.threads]
    found: list[Overwrite] = []
    for change in changes:
        if history := state.files.get(path := change[0]):
            by = tuple(id for id in ids if id and not state.files.belongs_to_another(path, id, len(threads) > 1))
            unread = {
                edit.clock: Overwrite(change, by, edit, tuple(others))
                for id in by
                for edit, others in unread_edits(state.tasks[id], path, history.edits, state.tasks)
                if not set(by) >= set(edit.authors)  # commands that run side by side may each write several times
            }
            found += unread.values()
    return found


def confirmed(versions: Versions, risks: Sequence[Overwrite]) -> list[Overwrite]:
    """Those that drop a line that the edit added, or bring back one that it removed. It blocks."""

    @lru_cache(8)
    def lines(version: str | None) -> frozenset[bytes]:
        content = versions.get(version) if version else None
        if content and b"\0" not in content.data:
            return frozenset(filter(None, map(bytes.strip, content.data.splitlines())))
        return frozenset([version.encode()] if version else [])  # binary, or too large: all or nothing

    def losses() -> Iterator[Overwrite]:
        for risk in risks:
            _, before, after = risk.change
            dropped, added = lines(before) - lines(after), lines(after) - lines(before)
            old, new = lines(risk.edit.before), lines(risk.edit.after)
            if dropped & (new - old) or added & (old - new):
                yield risk

    return list({loss.warning.key: loss for loss in losses()}.values())


def tell_of(found: Sequence[Overwrite], state: State, watches: Sequence[Watch]) -> list[Event]:
    """The warnings and messages to record. A task whose command is running gets notes in its result instead."""
    notices: list[Event] = [overwrite.warning for overwrite in found]
    advice: dict[str, list[str]] = {}
    for overwrite in found:
        for id in sorted({*overwrite.by, *overwrite.of}):
            advice.setdefault(id, []).append(overwrite.advice)
    running = {watch.thread: watch for watch in watches}
    for id, lines in advice.items():
        if watch := running.get(state.tasks[id].thread):
            watch.notes += lines[:_MOST_ADVICE]
        elif state.tasks[id].status == "running":
            notices.append(Message("crew", id, "\n".join(lines[:_MOST_ADVICE])))
    return notices
