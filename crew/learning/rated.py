"""The conversations that a person has rated, and their export in TRL's conversational form."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from crew.learning.feedback import setup_of
from crew.memory.journal.runs import RunFolder, all_runs
from crew.memory.ratings import Rating, ratings_of
from crew.protocols.conversation import ToolResult
from crew.protocols.events import AgentLeft, Replied
from crew.protocols.prompts import Prompt
from crew.protocols.state import State
from crew.protocols.threads import Thread
from crew.protocols.transcript import Transcript
from crew.runtime.inspection.replay import Replay, masked_entries
from crew.teamfile.setup import Setup

Row = dict[str, Any]


@dataclass(frozen=True)
class RatedWork:
    """One conversation that a person has rated."""

    rating: Rating
    setup: Setup
    prompt: Prompt
    state: State
    thread: Thread
    transcript: Transcript

    @property
    def job(self) -> tuple[str, ...]:
        """The goal, agent and task description, which identify two tries at the same task."""
        texts = self.state.started.goal, self.thread.agent, self.thread.task.description if self.thread.task else ""
        return tuple(" ".join(text.split()) for text in texts)

    def messages(self) -> list[Row]:
        """Every step up to the agent's last reply, whatever was summarised on the way."""
        messages: list[Row] = [{"role": "system", "content": self.prompt.system}]
        names: dict[str, str] = {}
        for turn in Transcript(self.transcript.brief, self.transcript.exchanges).turns(""):
            if isinstance(turn, Replied):
                names |= {call.id: call.name for call in turn.calls}
                calls = [{"type": "function", "function": {"name": c.name, "arguments": c.args}} for c in turn.calls]
                messages.append({"role": "assistant", "content": turn.text} | ({"tool_calls": calls} if calls else {}))
            elif isinstance(turn, ToolResult):
                messages.append({"role": "tool", "name": names[turn.call], "content": turn.text})
            elif messages[-1]["role"] == "user":
                messages[-1]["content"] += f"\n\n{turn}"
            else:
                messages.append({"role": "user", "content": turn})
        while messages[-1]["role"] != "assistant":
            messages.pop()
        return messages


def rated_work() -> list[RatedWork]:
    """In the order in which it was rated."""
    return sorted((work for run in all_runs() for work in _work_in(run)), key=lambda work: work.rating.time)


def sft_rows(rated: Iterable[RatedWork]) -> Iterator[Row]:
    for work in rated:
        if work.rating.good:
            yield {"messages": work.messages(), "tools": work.prompt.functions()}


def dpo_rows(rated: Iterable[RatedWork]) -> Iterator[Row]:
    """For each task, its latest good try against its latest bad one."""
    latest = {(work.job, work.rating.good): work for work in rated}
    for (job, good), work in latest.items():
        if good and (bad := latest.get((job, False))):
            chosen, rejected = work.messages(), bad.messages()
            tools = work.prompt.functions()
            yield {"prompt": chosen[:2], "chosen": chosen[2:], "rejected": rejected[2:], "tools": tools}


def _work_in(run: RunFolder) -> Iterable[RatedWork]:
    """A task's own rating wins over the run's."""
    if not (ratings := ratings_of(run)):
        return ()
    entries = masked_entries(run)

    @cache
    def fold(last: int) -> Replay:
        return Replay(event for seq, event in entries if seq <= last and not isinstance(event, AgentLeft))

    found = {}
    for rating in ratings:
        replay = fold(rating.seq)
        setup = setup_of(replay.state)
        for thread in _covered(rating, replay.state):
            transcript = replay.transcripts[thread.id]
            if any(exchange.reply for exchange in transcript.exchanges):
                prompt = replay.prompts.of(thread.id) or replay.rebuilt_prompt(thread)
                found[thread.id] = RatedWork(rating, setup, prompt, replay.state, thread, transcript)
    return found.values()


def _covered(rating: Rating, state: State) -> list[Thread]:
    """The conversations that a rating applies to. A good rating of a run skips its unfinished tasks."""
    if rating.task:
        tasks = [state.tasks[rating.task]]
    else:
        tasks = [task for task in state.tasks.values() if task.status == "done" or not rating.good]
    lead = [state.lead] if state.lead and not rating.task else []
    return lead + [state.threads[task.thread] for task in tasks if task.thread]
