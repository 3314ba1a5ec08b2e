"""A conversation as typed facts, for the fixed rules that drive a tiny model."""

from collections.abc import Callable

from crew.protocols.conversation import Situation
from crew.protocols.events import CommandFinished, Message
from crew.protocols.records import Call
from crew.protocols.state import State
from crew.protocols.tasks import WHOLE_GOAL
from crew.protocols.threads import Thread
from crew.protocols.transcript import Transcript


def situation(
    state: State, thread: Thread, transcript: Transcript, check: str, lessons: str, exists: Callable[[str], bool]
) -> Situation:
    task = thread.task if thread.kind == "task" else None
    steps: list[tuple[Call, CommandFinished]] = []
    said = [message.text for message in state.mail.said_by_person(thread.agent, thread.task_id)]
    this_try = 0
    for exchange in transcript.exchanges:
        steps += zip(exchange.reply.calls if exchange.reply else (), exchange.results, strict=False)
        messages = [told.text for told in exchange.told if isinstance(told, Message)]
        said += messages
        if messages or any(result.setback for result in exchange.results):
            this_try = len(steps)
    originals = state.tasks[task.id].originals if task else {}
    return Situation(
        kind=thread.kind,
        job=_job(state, thread, transcript),
        wishes=[*lessons.splitlines(), *dict.fromkeys(said)],
        outputs=task.outputs if task else (),
        check=(task and task.check) or check,
        steps=steps,
        this_try=this_try,
        tasks=[each for each in state.tasks.values() if not each.task.parent],
        writers=[agent.name for agent in state.agents.values() if "write_file" in agent.commands],
        existed=lambda path: originals[path] is not None if path in originals else exists(path),
    )


def _job(state: State, thread: Thread, transcript: Transcript) -> str:
    if thread.kind == "answer":
        return transcript.brief
    goal, task = state.started.goal, thread.task.description if thread.task else ""
    return goal if task in ("", goal, WHOLE_GOAL) else f"{goal}\n{task}"
