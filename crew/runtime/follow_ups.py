"""Turns a person's unread messages into more work, so that no run ends without reading them."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from crew.protocols.events import Message, MessagesRead, Planned
from crew.protocols.records import ALL, Task
from crew.protocols.state import State
from crew.runtime.live_journal import LiveJournal


def follow_up(journal: LiveJournal) -> bool:
    """Give unread messages to the manager, or make tasks of them. False if there are none."""
    state = journal.state
    if not (unread := state.mail.unread_from_person()):
        return False
    if not state.lead:
        journal.note(Planned(tuple(_tasks_for(state, unread))))
    journal.note(MessagesRead(tuple(message.id for message in unread), thread=state.lead.id if state.lead else ""))
    return True


def _tasks_for(state: State, messages: list[Message]) -> Iterator[Task]:
    """A failed task that a message concerns is tried again with it, since otherwise the run would stay failed."""
    failed = [task for task in state.tasks.values() if task.status == "failed" and not task.task.parent]
    retries, fresh = defaultdict(list), defaultdict(list)
    for message in messages:
        concerned = [task for task in failed if message.to in (task.task.id, task.task.agent, ALL)]
        for task in concerned:
            retries[task.task.id].append(message.text)
        if not concerned:
            fresh[_assignee(state, message)].append(message.text)

    for id, texts in retries.items():
        earlier = state.tasks[id]
        parts = [earlier.task.description, f"An earlier try failed: {earlier.summary}", "The user then wrote:", *texts]
        yield replace(earlier.task, description="\n\n".join(parts), when="")
    ids = (id for n in itertools.count(1) if (id := f"follow-up-{n}") not in state.tasks)
    for agent, texts in fresh.items():
        done = tuple(id for id, task in state.tasks.items() if task.status == "done" and task.task.agent == agent)
        parts = ["The planned work has ended. Act on this message from the user:", *texts]
        yield Task(next(ids), agent, "\n\n".join(parts), needs=done[-5:])


def _assignee(state: State, message: Message) -> str:
    """The addressee, or if that takes no tasks, the agent of the addressed task or of the first one."""
    if (agent := state.agents.get(message.to)) and agent.role not in ("critic", "reflector") and not agent.starter:
        return agent.name
    return (state.tasks.get(message.to) or next(iter(state.tasks.values()))).task.agent
