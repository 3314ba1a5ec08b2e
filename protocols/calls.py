"""The fold of a run's paid calls: who made each, what it cost, how long it took and how it ended."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from crew.protocols import events as ev
from crew.protocols.records import Cost, ThreadKind
from crew.protocols.state import State

# A step of a conversation; a compaction's summary; a command's own call, as for an image; a call for the team's memory.
Purpose = Literal["step", "summary", "command", "embedding"]
# "unusable" was cut off or empty, "interrupted" never came back, and "withdrawn" was given up before it was sent.
CallStatus = Literal["running", "ok", "failed", "unusable", "interrupted", "withdrawn"]


@dataclass(slots=True)
class ModelCall:
    n: int
    seq: int  # of its `CallStarted`
    started: ev.CallStarted
    model: str  # the model's name; `started.model` is its entry in the team file
    purpose: Purpose
    agent: str = ""
    task: str = ""
    kind: ThreadKind | None = None
    status: CallStatus = "running"
    cost: Cost = Cost()  # noqa: RUF009 - frozen
    estimated: bool = False  # the server reported no usage, so `cost` is what was reserved
    seconds: float = 0.0
    error: str = ""
    prompted: ev.Prompted | None = None  # None in a journal from before prompts were recorded
    answer: ev.Replied | ev.Compacted | None = None
    copied: bool = False  # from the run that this one was forked from, which paid for it

    def as_json(self) -> dict[str, Any]:
        return {
            "n": self.n,
            "seq": self.seq,
            "agent": self.agent,
            "task": self.task,
            "model": self.model,
            **_amounts(self.cost, self.seconds),
            "entry": self.started.model,
            "thread": self.started.thread,
            "kind": self.kind,
            "purpose": self.purpose,
            "status": self.status,
            "estimated": self.estimated,
            "error": self.error,
        }


@dataclass(frozen=True, slots=True)
class Total:
    calls: int
    cost: Cost
    seconds: float

    def as_json(self) -> dict[str, Any]:
        return {"calls": self.calls, **_amounts(self.cost, self.seconds)}


class Calls(dict[int, ModelCall]):
    """Each call by its number."""

    def __init__(self) -> None:
        self.forked: ev.Forked | None = None
        self._prompted: dict[str, ev.Prompted] = {}  # by thread
        self._unanswered: defaultdict[str, list[ModelCall]] = defaultdict(list)  # by thread, since its last reply

    def sent(self, copied: bool = False) -> list[ModelCall]:
        """The calls that this run made, or else those that it copied."""
        return [call for call in self.values() if call.status != "withdrawn" and call.copied == copied]

    def apply(self, seq: int, event: ev.Event, state: State) -> None:
        """`state` has had the event already."""
        match event:
            case ev.Prompted():
                self._prompted[event.thread] = event
            case ev.CallStarted():
                self._start(seq, event, state)
            case ev.CallEnded():
                self._end(self[event.call], event)
            case ev.Replied() | ev.Compacted() if tries := self._unanswered.pop(event.thread, None):
                self._answer(tries, event)
            case ev.RunEnded() | ev.RunResumed():
                self.abandon()
            case ev.Forked():
                self.abandon()
                self.forked = event
                for call in self.values():
                    call.copied = True

    def abandon(self) -> None:
        """Charge each call in flight at its reservation, as the budget does when a run's process ends or dies."""
        for call in self.values():
            if call.status == "running":
                call.status, call.cost, call.estimated = "interrupted", call.started.reserved, True

    def _start(self, seq: int, event: ev.CallStarted, state: State) -> None:
        name = state.started.setup.get("models", {}).get(event.model, {}).get("name") or event.model
        call = self[event.call] = ModelCall(event.call, seq, event, name, "embedding")
        if thread := state.threads.get(event.thread):
            call.agent, call.task, call.kind = thread.agent, thread.task_id, thread.kind
            if thread.pending:
                call.purpose = "command"
            else:
                call.prompted = self._prompted.get(thread.id)
                call.purpose = "summary" if call.prompted and call.prompted.text else "step"
                self._unanswered[thread.id].append(call)

    def _end(self, call: ModelCall, event: ev.CallEnded) -> None:
        call.cost, call.estimated = event.cost or call.started.reserved, event.cost is None
        call.seconds, call.error = max(event.time - call.started.time, 0.0), event.error
        if event.error:
            call.status = "failed"
        elif call.purpose in ("command", "embedding"):
            call.status = "ok"
        elif event.cost == Cost():
            call.status = "withdrawn"
        else:  # until its answer is recorded, which is the next thing that happens
            call.status = "interrupted" if event.cost is None else "unusable"

    def _answer(self, tries: list[ModelCall], answer: ev.Replied | ev.Compacted) -> None:
        last = tries[-1]
        if last.status != "failed":
            last.status, last.answer = "ok", answer
        if isinstance(answer, ev.Compacted) and not last.prompted:
            for call in tries:  # tries of one request reserve the same
                if call.started.reserved == last.started.reserved:
                    call.purpose = "summary"


def total(calls: Iterable[ModelCall]) -> Total:
    made = list(calls)
    costs = [call.cost for call in made]
    cost = Cost(
        sum(each.usd for each in costs),
        sum(each.input_tokens for each in costs),
        sum(each.output_tokens for each in costs),
        sum(each.cached_tokens for each in costs),
    )
    return Total(len(made), cost, sum(call.seconds for call in made))


def totals_by(calls: Iterable[ModelCall], key: Callable[[ModelCall], str]) -> dict[str, Total]:
    """The most expensive first."""
    groups = defaultdict(list)
    for call in calls:
        groups[key(call)].append(call)
    totals = {name: total(group) for name, group in groups.items()}
    return dict(sorted(totals.items(), key=lambda item: (-item[1].cost.usd, -item[1].cost.tokens)))


def fold_calls(entries: Iterable[tuple[int, ev.Event]]) -> tuple[State, Calls]:
    state, calls = State(), Calls()
    for seq, event in entries:
        state.apply(event)
        calls.apply(seq, event, state)
    return state, calls


def _amounts(cost: Cost, seconds: float) -> dict[str, float]:
    return {
        "input_tokens": cost.input_tokens,
        "cached_tokens": cost.cached_tokens,
        "output_tokens": cost.output_tokens,
        "usd": round(cost.usd, 10),
        "seconds": round(seconds, 3),
    }
