"""One model call of a conversation: builds the request, fits it into the context window, and records the reply."""

from dataclasses import replace

from msgspec import Struct

from crew.models.gateway import Gateway, Model, PricedRequest
from crew.models.provider import Listener, Overflow, Refused
from crew.protocols.conversation import Completion, Request, Tool
from crew.protocols.events import Compacted, Dropped, MessagesRead, Noted, Replied, Shortened, Warned
from crew.protocols.records import Cost
from crew.protocols.threads import Thread
from crew.roles.catalog import prompt_text
from crew.runtime import compaction
from crew.runtime.briefing import Requests
from crew.runtime.briefing.requests import system_width
from crew.runtime.drafts import Drafts
from crew.runtime.dropping import LEAST_DROPPED, Stale
from crew.runtime.live_journal import LiveJournal
from crew.runtime.tokens import start_loading
from crew.runtime.waits import Waits

_MAX_UNUSABLE = 4
_SMALLEST_GUESSED_WINDOW = 4096
_NARROWEST = 1000  # characters that a text keeps, however little room there is
_SHORTENED = (
    "A text was too long for the context window of {agent}, who was shown its start and end and told how to read the "
    "rest. To have such texts shown whole, use a model with a larger window."
)
_CUT_OFF = (
    "Your reply was cut off at the output limit, so none of it was run. "
    "Think less at length, and write a long file in several parts."
)
_EMPTY = "Your reply was empty. Go on with a command."


class _Sent(Struct, frozen=True):
    """The last request whose tokens the server counted. The next request extends it."""

    model: Model
    system: str
    turns: int
    size: int
    tokens: int


class ModelTurn:
    def __init__(
        self, thread: Thread, journal: LiveJournal, gateway: Gateway, requests: Requests, waits: Waits, drafts: Drafts
    ) -> None:
        self._thread, self._journal, self._gateway = thread, journal, gateway
        self._requests, self._waits, self._drafts = requests, waits, drafts
        self.entry = thread.model or journal.state.agents[thread.agent].model
        self.waiter, self.thread_id = journal.state.outermost(thread).id, thread.id
        self.transcript = journal.transcripts[thread.id]
        self.headers = requests.headers(thread)
        self._memo: dict[object, object] = {}
        self._system = self._masked_system = ""
        self._stale = Stale(self.transcript)
        self._counted: _Sent | None = None
        self._last: tuple[Model, Request, int] | None = None
        self._prompted: tuple[str, tuple[Tool, ...], str] | None = None

    async def take(self) -> None:
        """Record a usable reply. Raises `Refused` if this conversation cannot get one."""
        unusable = 0
        while unusable < _MAX_UNUSABLE:
            try:
                model, completion = await self._gateway.complete(self.entry, self)
            except Overflow as overflow:
                await self._recover(overflow)
                continue
            finally:
                self._drafts.discard(self.thread_id)
            self._remember_count(completion)
            if not completion.cut_off and (completion.calls or completion.text.strip()):
                said = completion.text, completion.reasoning, completion.calls, completion.extra
                self._journal.note(Replied(*said, model.endpoint.entry, thread=self.thread_id))
                return
            unusable += 1
            if completion.cut_off:
                model.allow_longer_replies()
            self._journal.note(Noted("reminder", _CUT_OFF if completion.cut_off else _EMPTY, thread=self.thread_id))
        fault = "were cut off. Raise `max_output_tokens`" if completion.cut_off else "were empty. Try another model"
        raise Refused(f"{_MAX_UNUSABLE} replies in a row {fault}.", Cost())

    async def compose(self, model: Model) -> PricedRequest:
        await self._waits.until_allowed(self._thread)
        if due := self._journal.state.mail.due(self._thread):
            self._journal.note(MessagesRead(tuple(message.id for message in due), thread=self.thread_id))
        priced = self._price(model)
        if priced.prepared.size > LEAST_DROPPED:
            self._stale.count()
            if self._stale.worth_dropping(priced.prepared.size):
                self._drop()
                priced = self._price(model)
        if priced.worst.input_tokens > model.room // 2:
            start_loading()
        if priced.worst.input_tokens > model.room * 0.9 and self._estimate() > model.room * 0.9:
            await self._make_room(model)
            priced = self._price(model)
        assert self._last is not None
        self.record_prompt(self._last[1])
        return priced

    def record_prompt(self, request: Request, steps: str = "") -> None:
        """Record the parts of a request that are not made of events, if they have changed. `steps` are a summary's."""
        if (prompted := (request.system, request.tools, steps)) != self._prompted:
            self._prompted, journal = prompted, self._journal
            journal.note(journal.prompts.event_for(self.thread_id, request, journal.secrets, steps))

    async def _make_room(self, model: Model) -> None:
        """Take the steps that cost least first, until the request fits."""
        transcript, room = self.transcript, model.room

        def over(share: float) -> bool:
            self._price(model)
            return self._estimate() > room * share

        if self._shorten_outsized(model) and not over(0.9):
            return
        self._stale.count()
        if self._stale.size >= max(LEAST_DROPPED, room):  # less would free too little to put a summary off for long
            self._drop()
            if not over(0.9):
                return
        upto = compaction.cut_point(transcript, room)
        older = (turn for index in range(transcript.start, upto) for turn in transcript.turns_of(index))
        if compaction.tokens_in(older) > room // 10:
            await self._compact(upto, model)
        # A very long text must leave room for some steps, or each would need a summary. Others yield only if they must.
        while (longest := self._longest()) > _NARROWEST and over(0.75 if longest > room else 1):
            self._shorten(max(longest * 2 // 3, _NARROWEST))

    def _longest(self) -> int:
        return max(self.transcript.longest(), system_width(self._system, self.transcript))

    def _shorten_outsized(self, model: Model) -> bool:
        """Cut any text that would take over half of the window alone. False if there is none."""
        if outsized := self._longest() > max(model.room * 2, _NARROWEST):
            self._shorten(max(model.room, _NARROWEST))
        return outsized

    def _shorten(self, width: int) -> None:
        thread, transcript = self._thread, self.transcript
        unread = set(thread.briefed if len(transcript.brief) > width else ())
        for exchange in transcript.exchanges[transcript.start :]:
            unread |= exchange.files_read(exchange.cut_results(width))
        self._abridge(Shortened(width, tuple(sorted(unread)), thread=thread.id))
        self.warn_of_cut()

    def warn_of_cut(self) -> None:
        """Tell the person, once in a run, that an agent was not shown a text whole."""
        if "shortened" not in self._journal.state.warnings:
            self._journal.note(Warned(_SHORTENED.format(agent=self._thread.agent), "shortened"))

    def _drop(self) -> None:
        transcript, upto = self.transcript, self._stale.upto
        older = transcript.exchanges[max(transcript.start, transcript.dropped) : upto]
        unread = compaction.no_longer_read(transcript, (path for each in older for path in each.files_dropped()), upto)
        self._abridge(Dropped(upto, unread, thread=self.thread_id))

    def _abridge(self, event: Compacted | Dropped | Shortened) -> None:
        self._journal.note(event)
        self._counted = None  # the next request does not extend the last

    def outdated(self) -> bool:
        self._journal.collect_mail()
        return self._journal.state.paused or bool(self._journal.state.mail.due(self._thread))

    def listener(self) -> Listener:
        return self._drafts.begin(self.thread_id)

    def _price(self, model: Model) -> PricedRequest:
        request = self._requests.next(self._thread, model, self.headers, self._memo)
        if request.system != self._system:  # it is the one part of a request that is not made of events
            self._system, self._masked_system = request.system, self._journal.secrets.scrub(request.system)
        if self._masked_system != self._system:
            request = replace(request, system=self._masked_system)
        prepared = model.provider.prepare(request)
        self._last = model, request, prepared.size
        most = prepared.size
        if (before := self._counted) and (before.model is not model or before.system != request.system):
            before = self._counted = None
        if before and prepared.size >= before.size:
            most = min(most, before.tokens + prepared.size - before.size)
        return PricedRequest(prepared, model.worst_case(most, request.max_output_tokens))

    def _remember_count(self, completion: Completion) -> None:
        assert self._last is not None
        model, request, size = self._last
        if completion.usage and completion.usage.input_tokens:
            self._counted = _Sent(model, request.system, len(request.turns), size, completion.usage.input_tokens)

    def _estimate(self) -> int:
        assert self._last is not None
        request = self._last[1]
        if before := self._counted:
            return before.tokens + compaction.tokens_in(request.turns[before.turns :])
        return compaction.tokens_in_request(request)

    async def _recover(self, overflow: Overflow) -> None:
        """Make room after an overflow: the server's window is smaller than assumed, or it counts tokens differently."""
        assert self._last is not None
        model, transcript, known = self._last[0], self.transcript, self._last[0].window
        model.shrink(overflow.window or max(self._estimate(), _SMALLEST_GUESSED_WINDOW))
        if model.window < known:
            self._journal.notify(
                f"Conversations are now kept under {model.window:,} tokens. To start so, set `context_tokens`."
            )
        if self._shorten_outsized(model):
            return
        last = len(transcript.exchanges) - 1
        if seen := [index for index in range(transcript.start, last) if transcript.exchanges[index].reply]:
            at_least_half = seen[len(seen) // 2] + 1
            await self._compact(max(compaction.cut_point(transcript, model.room), at_least_half), model)
        elif model.window < known or self._last[1].max_output_tokens != model.output_limit:
            return  # the next request is fitted to the new limits
        elif (longest := self._longest()) > _NARROWEST:
            self._shorten(max(longest // 2, _NARROWEST))
        elif transcript.exchanges[last].reply:  # too large even when cut, as with hundreds of calls
            await self._compact(last + 1, model)
        else:
            advice = "The agent's commands and prompt are too long for it: give it fewer, or use a larger model."
            raise Refused(f"{overflow} {advice}", Cost())

    async def _compact(self, upto: int, model: Model) -> None:
        summariser = _Summariser(self, upto)
        try:
            summary = (await self._gateway.complete(self.entry, summariser))[1].text
        except (Overflow, Refused):
            summary = ""
        plain = summary.strip() or compaction.steps_to_summarise(self.transcript, upto, room=500)
        read = (path for each in self.transcript.exchanges[self.transcript.start : upto] for path in each.files_read())
        unread = compaction.no_longer_read(self.transcript, read, upto)
        self._abridge(Compacted(plain, upto, unread, thread=self.thread_id))
        self._shorten_outsized(model)


class _Summariser:
    """The model call that writes a compaction's summary."""

    def __init__(self, turn: ModelTurn, upto: int) -> None:
        self._turn, self._upto = turn, upto
        self.waiter, self.thread_id = turn.waiter, turn.thread_id

    async def compose(self, model: Model) -> PricedRequest:
        steps = compaction.steps_to_summarise(self._turn.transcript, self._upto, int(model.room * 0.7))
        limit = min(model.output_limit, model.window // 8)
        request = Request(prompt_text("compaction"), [steps], (), limit, self._turn.headers)
        self._turn.record_prompt(request, steps)  # how far they were cut depends on the window and the tokenizer
        prepared = model.provider.prepare(request)
        return PricedRequest(prepared, model.worst_case(prepared.size, limit))

    def outdated(self) -> bool:
        return False

    def listener(self) -> Listener:
        return lambda kind, text: None
