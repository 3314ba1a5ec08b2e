"""The fold of each conversation's messages, from which each request is derived."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from crew.protocols import events as ev
from crew.protocols.conversation import ToolResult, Turn
from crew.protocols.records import HUMAN, Step
from crew.protocols.state import State


@dataclass(slots=True)
class Exchange:
    """A reply, its commands' results, and what the agent was told next. The first exchange has no reply."""

    reply: ev.Replied | None = None
    results: list[ev.CommandFinished] = field(default_factory=list)
    told: list[ev.Noted | ev.Message] = field(default_factory=list)

    def turns(self, model: str) -> Iterator[Turn]:
        if reply := self.reply:
            yield reply if reply.model == model else _without_provider_fields(reply)
            texts = [_result_text(result) for result in self.results]
            for index, call in enumerate(reply.calls):
                if index < len(texts):
                    yield ToolResult(call.id, texts[index], self.results[index].ok, self.results[index].no_change)
                else:
                    yield ToolResult(call.id, "Not run: the turn had ended.")
            if not reply.calls:
                yield from texts
        yield from map(_told_text, self.told)

    def step(self, index: int) -> Step:
        assert self.reply is not None
        result = _result_text(self.results[index])
        if not self.reply.calls:
            return Step("reply", {"text": self.reply.text}, result)
        call = self.reply.calls[index]
        return Step(call.name, call.args, result, self.results[index].exit_code)

    def steps(self) -> Iterator[Step]:
        yield from map(self.step, range(len(self.results)))
        yield from map(told_step, self.told)


@dataclass(slots=True)
class Transcript:
    brief: str
    exchanges: list[Exchange] = field(default_factory=lambda: [Exchange()])
    summary: str = ""
    start: int = 0  # the exchanges before this one have been summarised
    _settled: list[Turn] = field(default_factory=list)  # the turns that can no longer change, kept for speed
    _settled_for: tuple[str, int] | None = None  # the model and the start
    _settled_upto: int = 0

    def turns(self, model: str) -> list[Turn]:
        if self._settled_for != (model, self.start):
            self._settled, self._settled_for, self._settled_upto = self._opening(), (model, self.start), self.start
        for exchange in self.exchanges[self._settled_upto : -1]:
            self._settled += exchange.turns(model)
            self._settled_upto += 1
        return [*self._settled, *self.exchanges[-1].turns(model)]

    def _opening(self) -> list[Turn]:
        """The brief and a person's words are never summarised away."""
        if not self.start:
            return [self.brief]
        earlier = (told for exchange in self.exchanges[: self.start] for told in exchange.told)
        said = [_told_text(told) for told in earlier if isinstance(told, ev.Message) and told.sender == HUMAN]
        return [self.brief, *said, f"Your earlier steps, summarised:\n{self.summary}"]


class Transcripts(dict[str, Transcript]):
    """The transcript of each conversation, by thread id."""

    def apply(self, event: ev.Event, state: State) -> None:
        if isinstance(event, ev.ThreadOpened):
            self[event.thread] = Transcript(event.brief)
        elif transcript := self.get(event.thread):
            last = transcript.exchanges[-1]
            match event:
                case ev.Replied():
                    transcript.exchanges.append(Exchange(event))
                case ev.CommandFinished():
                    last.results.append(event)
                case ev.Noted():
                    last.told.append(event)
                case ev.MessagesRead():
                    last.told += [state.mail.messages[id] for id in event.ids]
                case ev.Compacted():
                    # What is told after a compaction must not land among the summarised exchanges.
                    if event.upto == len(transcript.exchanges):
                        transcript.exchanges.append(Exchange())
                    transcript.summary, transcript.start = event.summary, event.upto


def fold_transcripts(events: Iterable[ev.Event]) -> tuple[State, Transcripts]:
    state, transcripts = State(), Transcripts()
    for event in events:
        state.apply(event)
        transcripts.apply(event, state)
    return state, transcripts


def told_step(told: ev.Noted | ev.Message) -> Step:
    if isinstance(told, ev.Message):
        return Step("message", {"from": told.sender}, told.text)
    return Step(told.kind, {}, told.text)


def _result_text(result: ev.CommandFinished) -> str:
    """A program that exits with a failure has still answered: the call itself was right."""
    return (result.text or "(empty)") if result.ok or result.exit_code else f"Error: {result.text}"


def _told_text(told: ev.Noted | ev.Message) -> str:
    if isinstance(told, ev.Noted):
        return f"[Crew] {told.text}"
    sender = "the user" if told.sender == HUMAN else f"your teammate {told.sender}"
    return f"[Message from {sender} to {told.to}]\n{told.text}"


def _without_provider_fields(reply: ev.Replied) -> ev.Replied:
    return replace(reply, extra={}, calls=tuple(replace(call, extra={}) for call in reply.calls))
