"""A run's events as what an editor shows: the conversation, the plan, the commands and the end of a turn."""

from collections.abc import Iterable, Iterator

import msgspec
from acp import schema

from crew.memory.journal.follow import Entry
from crew.memory.versions import Versions
from crew.protocols import events as ev
from crew.protocols.records import HUMAN
from crew.protocols.result import proof_line
from crew.protocols.state import State
from crew.protocols.text import fenced, one_line
from crew.protocols.threads import TaskState
from crew.service.stdio.acp.commands import Commands, Report
from crew.service.stdio.acp.speech import Chunk, Speech

Update = Chunk | Report | schema.AgentPlanUpdate

# A plan's entry cannot fail. A task that did is still to do, and its text says why.
_STATUSES: dict[str, schema.PlanEntryStatus] = {"running": "in_progress", "done": "completed", "cancelled": "completed"}


class View:
    """Folds the journal as far as the editor has been told of it."""

    def __init__(self, versions: Versions) -> None:
        self.state, self.seq = State(), 0
        self.speech, self.commands = Speech(), Commands(self.state, versions)

    def updates(self, batch: Iterable[Entry]) -> list[Update]:
        updates: list[Update] = []
        replanned = False
        for self.seq, event in batch:
            self.state.apply(event)
            updates += [*self._words(event), *self.commands.observe(event)]
            replanned |= isinstance(event, ev.Planned | ev.ThreadOpened | ev.TaskEnded | ev.Retried | ev.RunResumed)
        if replanned and self.state.tasks:
            updates.append(schema.AgentPlanUpdate(entries=[_entry(task) for task in self.state.tasks.values()]))
        return updates

    def _words(self, event: ev.Event) -> Iterator[Chunk]:
        match event:
            case ev.Replied():
                yield from self.speech.reply(self.state.threads[event.thread], (event.reasoning, event.text))
            case ev.Message() if event.to == HUMAN:
                yield self.speech.notice(f"**{event.sender}**, to you:\n\n{event.text}")
            case ev.Alert():
                yield self.speech.notice(f"Note: {one_line(event.text, 1000)}")
            case ev.CallEnded() if event.error:
                yield self.speech.notice(f"A model call failed: {one_line(event.error, 1000)}")

    def question(self, asked: ev.Asked) -> Chunk:
        return self.speech.notice(f"**{asked.agent}** asks:\n\n{asked.text}\n\nYour next message is the answer.")

    def ending(self, state: State) -> Chunk:
        """The summary, and then Crew's own account: the status and why, the proof, the warnings and the cost."""
        run, spent = state.started.run, state.accounts.total
        dollars = f"${spent.usd:.4f} of ${state.budget.usd:g}, " if spent.usd else ""
        account = [
            f"Run {run}: {state.status}. {state.reason}".strip(),
            proof_line(state) or ("The result as a whole was not checked." if state.status == "done" else ""),
            *(f"Warning: {one_line(text, 1000)}" for text in state.warnings.values()),
            f"Spent: {dollars}{spent.tokens:,} tokens, {spent.calls:,} call{'s' * (spent.calls != 1)}.",
        ]
        if state.limit:
            account.append(f"To go on, start a new conversation, or in a terminal: crew resume {run} --{state.limit} N")
        elif state.status != "done":
            account.append("To go on, send another message.")
        parts = [
            "" if state.summary.strip() == self.speech.last_reply else state.summary,
            "" if state.output is None else fenced(msgspec.json.encode(state.output).decode()),
            fenced("\n".join(filter(None, account))),
        ]
        return self.speech.notice("\n\n".join(filter(None, parts)))


def _entry(task: TaskState) -> schema.PlanEntry:
    text = f"{task.task.id} ({task.task.agent}): {one_line(task.task.description, 200)}"
    if task.status in ("failed", "cancelled"):
        text += f" [{task.status}: {one_line(task.summary, 200)}]"
    return schema.PlanEntry(content=text, priority="medium", status=_STATUSES.get(task.status, "pending"))
