"""A conversation's turn at the model: compose the request, keep it inside the window, record the reply."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from crew.models.gateway import Model, Order
from crew.models.provider import Listener, Overflow, Refused
from memory import window
from memory.tokens import start_loading
from protocols.conversation import Completion, Request
from protocols.events import Compacted, MessagesRead, Noted, Replied
from protocols.records import Cost
from protocols.threads import Thread
from roles.catalog import prompt_text
from roles.commands.base import Need
from roles.toolbox import Offer

if TYPE_CHECKING:
    from crew.run import Run

_MAX_UNUSABLE = 4
_SMALLEST_GUESSED_WINDOW = 4096
_CUT_OFF = (
    "Your reply was cut off at the output limit, so none of it was run. "
    "Think less at length, and write a long file in several parts."
)
_EMPTY = "Your reply was empty. Go on with a command."


@dataclass(frozen=True, slots=True)
class _Sent:
    """The last request that a server counted. The next one only adds to it."""

    model: Model
    system: str
    turns: int
    size: int
    tokens: int


class Thinker:
    def __init__(self, run: "Run", thread: Thread) -> None:
        self.run, self.thread = run, thread
        self.waiter, self.thread_id = run.outermost(thread).id, thread.id
        self.transcript = run.transcripts[thread.id]
        self.agent = run.state.agents[thread.agent]
        self.headers = run.headers(thread)
        self._memo: dict[object, object] = {}
        self._counted: _Sent | None = None
        self._last: tuple[Model, Request, int] | None = None

    async def think(self) -> None:
        """Record a usable reply. Raises `Refused` if this conversation cannot get one."""
        unusable = 0
        while unusable < _MAX_UNUSABLE:
            try:
                model, completion = await self.run.gateway.complete(self.agent.model, self)
            except Overflow as overflow:
                await self._recover(overflow)
                continue
            finally:
                self.run.drafts.discard(self.thread_id)
            self._remember_count(completion)
            if not completion.cut_off and (completion.calls or completion.text.strip()):
                said = completion.text, completion.reasoning, completion.calls, completion.extra
                self.run.note(Replied(*said, model.endpoint.entry, thread=self.thread_id))
                return
            unusable += 1
            if completion.cut_off:
                model.allow_longer_replies()
            self.run.note(Noted("reminder", _CUT_OFF if completion.cut_off else _EMPTY, thread=self.thread_id))
        fault = "were cut off. Raise `max_output_tokens`" if completion.cut_off else "were empty. Try another model"
        raise Refused(f"{_MAX_UNUSABLE} replies in a row {fault}.", Cost())

    async def compose(self, model: Model) -> Order:
        await self.run.unpaused(self.thread)
        if due := self.run.state.mail.due(self.thread):
            self.run.note(MessagesRead(tuple(message.id for message in due), thread=self.thread_id))
        order = self._order(model)
        if order.worst.input_tokens > model.room // 2:
            start_loading()
        if order.worst.input_tokens > model.room * 0.9 and self._estimate() > model.room * 0.9:
            upto = window.cut_point(self.transcript, model.room)
            dropped = self.transcript.exchanges[self.transcript.start : upto]
            if window.tokens_in(turn for exchange in dropped for turn in exchange.turns("")) > model.room // 10:
                await self._compact(upto)
                return self._order(model)
        return order

    def outdated(self) -> bool:
        self.run.collect_mail()
        return self.run.state.paused or bool(self.run.state.mail.due(self.thread))

    def listener(self) -> Listener:
        return self.run.drafts.begin(self.thread_id)

    def _order(self, model: Model) -> Order:
        request = Request(
            self.run.briefer.system(self.agent, self.thread),
            self.transcript.turns(model.endpoint.entry),
            self.run.toolbox.tools(self.agent, self.thread.kind, self._offer(model)),
            model.output_limit,
            self.headers,
            self._memo,
            lambda: self.run.briefer.situation(self.thread),
        )
        prepared = model.provider.prepare(request)
        self._last = model, request, prepared.size
        most = prepared.size
        if (before := self._counted) and (before.model is not model or before.system != request.system):
            before = self._counted = None
        if before and prepared.size >= before.size:
            most = min(most, before.tokens + prepared.size - before.size)
        return Order(prepared, model.worst_case(most, request.max_output_tokens))

    def _offer(self, model: Model) -> Offer:
        memory = bool(self.run.memory)
        present: dict[Need, bool] = {
            "teammates": len(self.run.team.agents) > 1 or self.agent.count > 1 < len(self.run.state.tasks),
            "memory": memory,
            "notes": memory or bool(self.transcript.start),
        }
        return Offer(model.endpoint.short, frozenset(need for need, there in present.items() if not there))

    def _remember_count(self, completion: Completion) -> None:
        assert self._last is not None
        model, request, size = self._last
        if completion.usage and completion.usage.input_tokens:
            self._counted = _Sent(model, request.system, len(request.turns), size, completion.usage.input_tokens)

    def _estimate(self) -> int:
        assert self._last is not None
        request = self._last[1]
        if before := self._counted:
            return before.tokens + window.tokens_in(request.turns[before.turns :])
        return window.tokens_in_request(request)

    async def _recover(self, overflow: Overflow) -> None:
        """The server has a smaller window than was thought, or counts in another way."""
        assert self._last is not None
        model, transcript, known = self._last[0], self.transcript, self._last[0].window
        model.shrink(overflow.window or max(self._estimate(), _SMALLEST_GUESSED_WINDOW))
        if model.window < known:
            self.run.notify(
                f"Conversations are now kept under {model.window:,} tokens. To start so, set `context_tokens`."
            )
        replies = [i for i, exchange in enumerate(transcript.exchanges) if exchange.reply and i >= transcript.start]
        if replies:
            at_least_half = replies[(len(replies) - 1) // 2] + 1
            await self._compact(max(window.cut_point(transcript, model.room), at_least_half))
        elif self._last[1].max_output_tokens == model.output_limit:
            raise Refused(f"{overflow} The task alone is too long: shorten it, or use a larger model.", Cost())

    async def _compact(self, upto: int) -> None:
        summariser = _Summariser(self, upto)
        try:
            summary = (await self.run.gateway.complete(self.agent.model, summariser))[1].text
        except (Overflow, Refused):
            summary = ""
        plain = summary.strip() or window.steps_to_summarise(self.transcript, upto, room=500)
        self.run.note(Compacted(plain, upto, thread=self.thread_id))
        self._counted = None


class _Summariser:
    """The housekeeping call of a compaction."""

    def __init__(self, thinker: Thinker, upto: int) -> None:
        self._thinker, self._upto = thinker, upto
        self.waiter, self.thread_id = thinker.waiter, thinker.thread_id

    async def compose(self, model: Model) -> Order:
        steps = window.steps_to_summarise(self._thinker.transcript, self._upto, int(model.room * 0.7))
        limit = min(model.output_limit, model.window // 8)
        prepared = model.provider.prepare(Request(prompt_text("compaction"), [steps], (), limit, self._thinker.headers))
        return Order(prepared, model.worst_case(prepared.size, limit))

    def outdated(self) -> bool:
        return False

    def listener(self) -> Listener:
        return lambda kind, text: None
