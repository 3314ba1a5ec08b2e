"""Seeded random runs, written to a real journal while a person posts to it through a second connection."""

import itertools
import tempfile
from contextlib import closing
from pathlib import Path
from random import Random

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from crew.memory.journal.recorder import Recorder
from crew.memory.journal.store import Journal
from crew.protocols import events as ev
from crew.protocols.records import ALL, HUMAN, Agent, Budget, Call, Cost, Task
from crew.protocols.secrets import Secrets
from crew.protocols.state import State
from crew.protocols.transcript import Transcripts, fold_transcripts

SECRET = "hunter2hunter2"
TEXTS = ["", "plain", "줄\n\x00", f"the key is {SECRET}", "stray \udcff byte"]
TASKS = {"a": "coder", "b": "coder", "c": "writer"}
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=30)


class RandomRun:
    """Chooses events that a run could record in its present state, and folds them as the live run does."""

    def __init__(self, random):
        self.pick, self.ticks = random.choice, itertools.count(1)
        self.state, self.transcripts, self.applied = State(), Transcripts(), []

    def apply(self, event):
        self.applied.append(event)
        self.state.apply(event)
        self.transcripts.apply(event, self.state)
        for transcript in self.transcripts.values():
            transcript.turns("m")  # fills the cache, which a replay starts without

    def opening(self):
        yield ev.RunStarted("r", "goal", "/w", "team", Budget(1.0, 1000, 1.0, 10))
        yield from (ev.AgentJoined(Agent(name, name, "", ())) for name in ("manager", "coder", "writer"))
        yield ev.ThreadOpened("manager", "lead", "goal", thread="lead")
        yield ev.Planned(tuple(Task(id, agent, "work") for id, agent in TASKS.items()))

    def own_event(self):
        state, n = self.state, next(self.ticks)
        choices = [ev.CallEnded(call, self.pick([None, Cost(0.1, 5, 2)])) for call in state.accounts.in_flight]
        for id, task in state.tasks.items():
            if task.status == "pending":
                choices += [ev.ThreadOpened(task.task.agent, "task", "work", id, thread=f"c{n}")] * 3
            if task.open:
                choices.append(ev.TaskEnded(id, self.pick(["done", "failed", "cancelled"]), self.pick(TEXTS)))
            elif task.status != "done":
                choices.append(ev.Planned((task.task,)))
        thread = self.pick([thread for thread in state.threads.values() if not thread.outcome])
        return self.pick(choices + [replace(event, thread=thread.id) for event in self.steps(thread, n)])

    def steps(self, thread, n):
        text = self.pick(TEXTS)
        if thread.pending:
            yield ev.CommandStarted()
            yield from [ev.CommandFinished(thread.pending[0].id, text, ok=self.pick([True, False]))] * 2
            yield ev.FileChanged("f", self.pick([None, "v1"]), f"v{n}")
            yield ev.Asked(f"q{n}", "question", thread.agent, text)
            yield ev.Message(thread.agent, self.pick([ALL, HUMAN, "coder", *TASKS]), text, id=f"m{n}")
            yield ev.Waiting(self.pick(["person", None]))
        else:
            yield ev.CallStarted(n, "m", Cost(0.2, 10, 10))
            yield from [ev.Replied(text, calls=self.pick([(), (Call(f"k{n}", "shell", {"x": text}),)]), model="m")] * 2
            upto = len(self.transcripts[thread.id].exchanges)
            yield self.pick([ev.Noted("advice", text), ev.Compacted(text, upto), ev.Dropped(upto), ev.Shortened(5)])
        if due := self.state.mail.due(thread):
            yield from [ev.MessagesRead(tuple(message.id for message in due))] * 6

    def post(self):
        n = next(self.ticks)
        choices = [ev.Message(HUMAN, to, f"text {n}", id=f"m{n}") for to in (ALL, "manager", "coder", *TASKS)]
        choices += [ev.PauseSet(self.pick([True, False])), ev.BudgetSet(Budget(float(n), 1000, 1.0, 10))]
        choices += [ev.CancelAsked(id := self.pick(list(TASKS)), self.state.tasks[id].replans), ev.StopAsked()]
        return self.pick(choices + [ev.Answered(id, f"answer {n}") for id in self.state.questions])

    def stamped(self, event):
        return replace(event, time=float(next(self.ticks)))

    async def play(self, path):
        with closing(Recorder(path, Secrets([SECRET]), self.apply)) as recorder, closing(Journal(path)) as person:
            async with recorder.writing():
                for event in self.opening():
                    recorder.note(self.stamped(event))
                await recorder.flush()
                for _ in range(80):
                    match self.pick(["note"] * 6 + ["post", "post", "collect", "flush"]):
                        case "note":
                            recorder.note(self.stamped(self.own_event()))
                        case "post":
                            if isinstance(post := self.post(), ev.Answered | ev.CancelAsked):
                                await recorder.flush()  # a person sees a question or a task only once it is on disk
                            person.post(self.stamped(post))
                        case "collect":
                            recorder.collect()
                        case "flush":
                            await recorder.flush()
                recorder.collect()
            return [event for _, event in person.read()]


def played(random):
    run = RandomRun(random)
    with tempfile.TemporaryDirectory() as folder:
        return run, anyio.run(run.play, Path(folder, "journal.db"))


def meaning(state, transcripts):
    """All that the rest of Crew can learn from the folds."""
    mail = state.mail
    return vars(state) | {
        "accounts": vars(state.accounts),
        "to_cancel": {id for id in state.to_cancel if state.tasks[id].open},
        "mail": (mail.messages, mail.read, {message.id for message in mail.unread_from_person()}),
        "said": {address: mail.said_by_person(address) for address in ("manager", "coder", "writer", *TASKS)},
        "due": {id: mail.due(thread) for id, thread in state.threads.items()},
        "turns": {id: transcript.turns("m") for id, transcript in transcripts.items()},
    }


@seeded
@given(st.randoms(use_true_random=True))
def test_replaying_the_journal_gives_the_live_state(random):
    run, journal = played(random)
    assert meaning(*fold_transcripts(journal)) == meaning(run.state, run.transcripts)


@seeded
@given(st.randoms(use_true_random=True))
def test_a_post_means_the_same_wherever_it_lands(random):
    """A post is on disk before the run picks it up, so it may precede any number of events that the run saw first."""
    run, _ = played(random)
    events, earliest = [], 0
    for event in run.applied:
        if isinstance(event, ev.Posted) and not event.thread:
            if isinstance(event, ev.Answered):
                asked = next(i for i, e in enumerate(events) if isinstance(e, ev.Asked) and e.id == event.id)
                earliest = max(earliest, asked + 1)
            place = random.randint(earliest, len(events))
            events.insert(place, event)
            earliest = place + 1  # posts keep their own order
        else:
            events.append(event)
            if isinstance(event, ev.Planned):
                earliest = len(events)
    assert meaning(*fold_transcripts(events)) == meaning(run.state, run.transcripts)


@pytest.mark.parametrize("post", [ev.Message(HUMAN, "a", "text"), ev.CancelAsked("a", 0)], ids=["message", "cancel"])
def test_a_post_means_the_same_before_and_after_its_task_is_planned_again(post):
    ended = [*RandomRun(Random(0)).opening(), ev.TaskEnded("a", "failed", "")]
    again = ev.Planned((Task("a", "coder", "work"),))
    other = ev.ThreadOpened("coder", "task", "work", "b", thread="c1")
    before, after = (meaning(*fold_transcripts([*ended, *order, other])) for order in ([post, again], [again, post]))
    assert (before["due"], before["to_cancel"]) == (after["due"], after["to_cancel"])
