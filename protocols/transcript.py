"""The fold of each conversation's messages, from which each request is derived."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from crew.protocols import events as ev
from crew.protocols.conversation import ToolResult, Turn, without_images
from crew.protocols.records import HUMAN, Attachment, Image, Step
from crew.protocols.shortening import BULKY, as_text, shorten, shorten_markdown, shorten_together, stub
from crew.protocols.state import State
from crew.protocols.text import approves, one_line

_IMAGE_DROPPED = "[Crew dropped the image to save room. To see it again, repeat the call.]"


@dataclass(slots=True)
class Exchange:
    """A reply, its commands' results, and what the agent was told next. The first exchange has no reply."""

    reply: ev.Replied | None = None
    results: list[ev.CommandFinished] = field(default_factory=list)
    told: list[ev.Noted | ev.Message] = field(default_factory=list)
    asked: dict[int, list[ev.Asked]] = field(default_factory=dict)  # what its calls asked a person, by call

    def turns(self, model: str, index: int = 0, width: int = 0, dropped: bool = False) -> Iterator[Turn]:
        """`index` is its place in the transcript. The reply, the results and the rest each get `width` characters."""
        if reply := self.reply:
            texts = [_result_text(result) for result in self.results]
            if dropped:
                reply = _with_arguments(reply, BULKY, lambda text: stub(text, "this argument", step_name(index)))
                for number in self._droppable():
                    texts[number] = stub(texts[number], "this result", result_name(index, number))
            if width:
                share = max(width // max(len(reply.calls), 1), BULKY // 2)
                reply = _with_arguments(reply, share, lambda text: shorten(text, share, step_name(index)))
                reply = replace(reply, text=shorten(reply.text, width, step_name(index)))
                for number in self.cut_results(width):
                    texts[number] = shorten(texts[number], share, result_name(index, number))
            yield reply if reply.model == model else _without_provider_fields(reply)
            for number, call in enumerate(reply.calls):
                if number < len(texts):
                    result = self.results[number]
                    yield ToolResult(call.id, texts[number], result.ok, result.no_change, result.images)
                else:
                    yield ToolResult(call.id, "Not run: the turn had ended.")
            if not reply.calls:
                yield from texts
        told = [told_text(each) for each in self.told]
        yield from shorten_together(told, width, step_name(index)) if width else told

    def cut_results(self, width: int) -> list[int]:
        """The results that are over their share, if together they take more than `width` characters."""
        sizes = [len(result.text) for result in self.results]
        return [number for number, size in enumerate(sizes) if size * len(sizes) > width and sum(sizes) > width]

    def bulk(self) -> int:
        """How many characters dropping would take out."""
        results = sum(len(self.results[number].text) for number in self._droppable())
        return results + sum(size for size in self._argument_sizes() if size > BULKY)

    def longest(self) -> int:
        """The size in characters of the longest of the parts that `width` limits."""
        results, told = (sum(len(each.text) for each in part) for part in (self.results, self.told))
        return max(len(self.reply.text) if self.reply else 0, sum(self._argument_sizes()), results, told)

    def images(self) -> list[Image]:
        return [image for result in self.results for image in result.images]

    def files_read(self, numbers: Iterable[int] | None = None) -> set[str]:
        results = self.results if numbers is None else [self.results[number] for number in numbers]
        return {path for result in results for path in result.seen}

    def files_dropped(self) -> set[str]:
        return self.files_read(self._droppable())

    def _droppable(self) -> list[int]:
        """A person's answer and the reason for a setback never go stale."""
        return [
            number
            for number, result in enumerate(self.results)
            if len(result.text) > BULKY and not result.setback and not self._is_answer(number)
        ]

    def _is_answer(self, number: int) -> bool:
        result = self.results[number]
        may_be_refusal = not result.ok and result.exit_code is None
        return any(asked.kind == "question" or may_be_refusal for asked in self.asked.get(number, ()))

    def _argument_sizes(self) -> list[int]:
        return [len(as_text(value)) for call in self.reply.calls for value in call.args.values()] if self.reply else []

    def step(self, index: int) -> Step:
        assert self.reply is not None
        result = _result_text(self.results[index])
        if not self.reply.calls:
            return Step("reply", {"text": self.reply.text}, result)
        call = self.reply.calls[index]
        for image in self.results[index].images:  # or each new screenshot would look like the same result again
            result += f"\n[image {image.version[:8]}]"
        return Step(call.name, call.args, result, self.results[index].exit_code)

    def steps(self) -> Iterator[Step]:
        yield from map(self.step, range(len(self.results)))
        yield from map(told_step, self.told)


@dataclass(slots=True)
class Transcript:
    brief: str
    exchanges: list[Exchange] = field(default_factory=lambda: [Exchange()])
    answers: Mapping[str, str] = field(default_factory=dict)  # the state's own, which grows
    summary: str = ""
    start: int = 0  # the exchanges before this one have been summarised
    dropped: int = 0  # those before this one have stubs for their bulky texts
    width: int = 0  # the characters that the brief, the summary and what was laid down each get; 0 is no limit
    widths: dict[int, int] = field(default_factory=dict)  # the same, for the exchanges that have been cut
    attachments: tuple[Attachment, ...] = ()  # the goal's
    has_images: bool = False  # whether it has ever had one
    images_dropped: int = 0  # the exchanges before this one no longer show their images
    _settled: list[Turn] = field(default_factory=list)  # the turns that can no longer change, kept for speed
    _settled_for: str | None = None  # the model
    _settled_upto: int = 0

    def turns(self, model: str) -> list[Turn]:
        if self._settled_for != model:
            self._settled, self._settled_for, self._settled_upto = self._opening(), model, self.start
        last = len(self.exchanges) - 1
        while self._settled_upto < last:
            self._settled += self.turns_of(self._settled_upto, model)
            self._settled_upto += 1
        return [*self._settled, *self.turns_of(last, model)]

    def turns_of(self, index: int, model: str = "") -> Iterator[Turn]:
        turns = self.exchanges[index].turns(model, index, self.widths.get(index, 0), index < self.dropped)
        if self.has_images and index < max(self.dropped, self.images_dropped):
            return (without_images(turn, _IMAGE_DROPPED) for turn in turns)
        return turns

    def laid_down(self) -> list[str]:
        """What no summary replaces: a person's messages and answers, and the instructions for subfolders."""
        kept: list[str] = []
        for exchange in self.exchanges[: self.start]:
            asked = (each for by_call in exchange.asked.values() for each in by_call)
            kept += (f"[Crew] {text}" for each in asked if (text := answer_text(each, self.answers.get(each.id))))
            kept += (told_text(told) for told in exchange.told if _is_laid_down(told))
        return kept

    def longest(self) -> int:
        """The size in characters of the longest text that a request shows, of those that `Shortened` can cut."""
        opening = max(len(self.brief), len(self.summary), sum(map(len, self.laid_down())))
        sizes = [(opening, self.width)]
        for index in range(self.start, len(self.exchanges)):
            exchange = self.exchanges[index]
            size = exchange.longest() - (exchange.bulk() if index < self.dropped else 0)
            sizes.append((size, self.widths.get(index, 0)))
        return max(min(size, width or size) for size, width in sizes)

    def unsettle(self) -> None:
        """Have the next request derive all its turns again."""
        self._settled_for = None

    def disown(self, entries: tuple[str, ...]) -> None:
        """Treat these entries' replies as another model's, so that their provider's fields are not sent again."""
        self.unsettle()
        for exchange in self.exchanges:
            if exchange.reply and exchange.reply.model in entries:
                exchange.reply = _without_provider_fields(exchange.reply)

    def abridge(self, event: ev.Compacted | ev.Dropped | ev.ImagesDropped | ev.Shortened) -> None:
        self.unsettle()
        if isinstance(event, ev.Dropped):
            self.dropped = event.upto
        elif isinstance(event, ev.ImagesDropped):
            self.images_dropped = event.upto
        elif isinstance(event, ev.Shortened):
            self.width = min(event.width, self.width or event.width)
            for index in range(self.start, len(self.exchanges)):
                if self.widths.get(index, self.exchanges[index].longest()) > event.width:
                    self.widths[index] = event.width
        else:
            # What is told after a compaction must not land among the summarised exchanges.
            if event.upto == len(self.exchanges):
                self.exchanges.append(Exchange())
            self.summary, self.start, self.width = event.summary, event.upto, 0  # the brief may now fit whole again

    def _opening(self) -> list[Turn]:
        brief, kept, summary = self.brief, self.laid_down(), self.summary
        if width := self.width:
            brief, summary = shorten_markdown(brief, width, "brief"), shorten(summary, width, "summary")
            kept = shorten_together(kept, width, "kept")
        given: list[Turn] = [brief, *(_attached(each.name, each.image) for each in self.attachments if each.image)]
        return [*given, *kept, f"Your earlier steps, summarised:\n{summary}"] if self.start else given


class Transcripts(dict[str, Transcript]):
    """The transcript of each conversation, by thread id."""

    _attachments: tuple[Attachment, ...] = ()

    def apply(self, event: ev.Event, state: State) -> None:
        if isinstance(event, (ev.CallStarted, ev.CallEnded)):  # half of all events
            return
        if isinstance(event, ev.ThreadOpened):
            attached = () if event.kind == "reflection" else self._attachments  # it judges the steps, not the work
            seen = any(each.image for each in attached)
            self[event.thread] = Transcript(event.brief, answers=state.answers, attachments=attached, has_images=seen)
        elif isinstance(event, ev.Answered):  # a post, which must mean the same wherever it lands
            if (asked := state.asked_by_id.get(event.id)) and asked.thread in self:
                self[asked.thread].unsettle()
        elif isinstance(event, ev.ModelsChanged):
            for each in self.values():
                each.disown(event.replaced)
        elif transcript := self.get(event.thread):
            last = transcript.exchanges[-1]
            match event:
                case ev.Replied():
                    transcript.exchanges.append(Exchange(event))
                case ev.CommandFinished():
                    last.results.append(event)
                    transcript.has_images |= bool(event.images)
                case ev.Asked():
                    last.asked.setdefault(len(last.results), []).append(event)
                case ev.Noted():
                    last.told.append(event)
                case ev.MessagesRead():
                    last.told += [state.mail.messages[id] for id in event.ids]
                case ev.Compacted() | ev.Dropped() | ev.ImagesDropped() | ev.Shortened():
                    transcript.abridge(event)
        elif isinstance(event, ev.RunStarted):
            self._attachments = event.attachments


def fold_transcripts(events: Iterable[ev.Event]) -> tuple[State, Transcripts]:
    state, transcripts = State(), Transcripts()
    for event in events:
        state.apply(event)
        transcripts.apply(event, state)
    return state, transcripts


def step_name(index: int) -> str:
    return f"step {index}"


def result_name(index: int, number: int) -> str:
    return f"result {index}.{number + 1}"


def answer_text(asked: ev.Asked, answer: str | None) -> str:
    """An answer or a refusal, with what was asked. Empty if there is none yet, or it only approves."""
    if answer is None or (asked.kind == "approval" and approves(answer)):
        return ""
    if asked.kind == "approval":
        return f"The user refused {asked.agent} this: {one_line(asked.text, 300)}\nThey said: {answer}"
    return f"{asked.agent} asked the user: {one_line(asked.text, 600)}\nThey answered: {answer}"


def told_step(told: ev.Noted | ev.Message) -> Step:
    if isinstance(told, ev.Message):
        return Step("message", {"from": told.sender}, told.text)
    return Step(told.kind, {}, told.text)


def _attached(name: str, image: Image) -> ToolResult:
    text = f"[Crew] The user attached the image {name} to the goal. It is not in the workspace."
    return ToolResult("", text, images=(image,))


def _result_text(result: ev.CommandFinished) -> str:
    """A program that exits with a failure has still answered: the call itself was right."""
    return (result.text or "(empty)") if result.ok or result.exit_code else f"Error: {result.text}"


def _is_laid_down(told: ev.Noted | ev.Message) -> bool:
    return told.sender == HUMAN if isinstance(told, ev.Message) else told.kind == "instructions"


def _with_arguments(reply: ev.Replied, most: int, instead: Callable[[str], str]) -> ev.Replied:
    """The reply, with each call argument of more than `most` characters replaced."""

    def shown(value: object) -> object:
        return instead(text) if len(text := as_text(value)) > most else value

    calls = (replace(call, args={key: shown(value) for key, value in call.args.items()}) for call in reply.calls)
    return replace(reply, calls=tuple(calls))


def told_text(told: ev.Noted | ev.Message) -> str:
    if isinstance(told, ev.Noted):
        return f"[Crew] {told.text}"
    sender = "the user" if told.sender == HUMAN else f"your teammate {told.sender}"
    return f"[Message from {sender} to {told.to}]\n{told.text}"


def _without_provider_fields(reply: ev.Replied) -> ev.Replied:
    return replace(reply, extra={}, calls=tuple(replace(call, extra={}) for call in reply.calls))
