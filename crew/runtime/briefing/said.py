"""What a person has laid down so far, in messages and answers, for the briefs that it concerns."""

from crew.protocols.records import Task
from crew.protocols.state import State
from crew.protocols.transcript import answer_text


def said_for(state: State, agent: str, task: Task | None = None) -> list[str]:
    """What was said to everyone, to the agent, to the task or those that it is a part of, and in answer to them.

    An answer to the manager's question is about the whole goal, so everyone gets it.
    """
    ids = [each.task.id for each in state.lineage(task.id)] if task else []
    known = task.description if task else ""
    said = [(each.time, each.text) for each in state.mail.said_by_person(agent, *ids) if each.text not in known]
    for asked in state.asked_by_id.values():
        asker = state.threads.get(asked.thread)
        for_all = asker is state.lead and asked.kind == "question"
        due = asker and (for_all or asked.agent == agent or asker.task_id in ids)
        if due and (text := answer_text(asked, state.answers.get(asked.id))):
            said.append((asked.time, text))
    return [f"- {text}" for _, text in sorted(said, key=lambda each: each[0])]
