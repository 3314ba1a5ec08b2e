"""Every model call of a run goes through here, for rate limits, budget reservations, retries and fallbacks."""

import random
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Protocol

import anyio
from msgspec import Struct

from crew.models.endpoint import Endpoint
from crew.models.ledger import Ledger
from crew.models.model import Model
from crew.models.prompt_watch import PromptWatch
from crew.models.provider import Adapted, Exhausted, Fatal, Fault, Listener, Prepared, Transient
from crew.models.reasoning import has_reasoned
from crew.models.windows import RAISE_WINDOW, stated_window
from crew.protocols.conversation import Completion
from crew.protocols.errors import Halt
from crew.protocols.records import Cost

__all__ = ["Caller", "Gateway", "Model", "PricedRequest"]

_LONGEST_BACKOFF = 30
_ABOUT_A_MINUTE = 90  # seconds; a rate limit's wait up to this is kept even past `retry_seconds`
_LATE_WAITS = 3  # but only on a call's first few failures
_HOW_TO_RESUME = (
    "`crew resume RUN` goes on; add `-f FILE` for changed model settings, or `--model NAME` for another model."
)
_FALLBACK_SECONDS = 300  # how long a fallback serves before the first choice is tried again


class PricedRequest(Struct, frozen=True):
    prepared: Prepared
    worst: Cost


class Caller(Protocol):
    """What the gateway needs from the conversation that makes a call."""

    @property
    def waiter(self) -> str: ...

    @property
    def thread_id(self) -> str: ...

    async def compose(self, model: Model) -> PricedRequest:
        """Build the request. Called before each try, so that it has the latest messages."""

    def outdated(self) -> bool:
        """Whether a message has arrived since the request was built."""

    def listener(self) -> Listener: ...


class Gateway:
    def __init__(
        self,
        endpoints: Mapping[str, Endpoint],
        ledger: Ledger,
        flush: Callable[[], Awaitable[None]],
        notify: Callable[[str], None],
        shared: Mapping[str, Model] | None = None,
    ) -> None:
        """`shared` models serve other runs too, and are left open."""
        self._own = {} if shared else {entry: Model(endpoint) for entry, endpoint in endpoints.items()}
        self.models = shared or self._own
        self._watches = {model: PromptWatch(model.endpoint) for model in self.models.values()}
        self.ledger, self._flush, self._notify = ledger, flush, notify

    async def aclose(self) -> None:
        for model in self._own.values():
            await model.provider.aclose()

    def serving(self, entry: str) -> Model:
        """The entry's model, or its fallback while it is down."""
        model = self.models[entry]
        return self.serving(model.endpoint.spec.fallback) if model.down_until > time.monotonic() else model

    async def complete(self, entry: str, caller: Caller) -> tuple[Model, Completion]:
        """Call the model, with retries. Raises `Halt` if they cannot help, or else `Overflow` or `Refused`."""
        model, failures, deadline, answers = self.serving(entry), 0, 0.0, 0
        while True:
            if model is not (serving := self.serving(entry)):
                model, failures = serving, 0
            try:
                return model, await self._try(model, caller)
            except Adapted as fault:
                if fault.notice:
                    self._notify(fault.notice)
            except Exhausted as fault:
                self._give_up(model, str(fault), fault)
            except Fatal as fault:
                raise Halt(f"{fault} {_HOW_TO_RESUME}") from fault
            except Transient as fault:
                # A rate limit that lets the team's other calls through is no outage.
                if not failures or (fault.shared and model.answers > answers):
                    deadline, answers = time.monotonic() + model.endpoint.spec.retry_seconds, model.answers
                failures += 1
                await self._back_off(model, fault, failures, deadline - time.monotonic())

    def _give_up(self, model: Model, cause: str, fault: Fault) -> None:
        """Hand over to the model's fallback, or stop the run."""
        if not (fallback := model.endpoint.spec.fallback):
            raise Halt(f"{cause} {_HOW_TO_RESUME}") from fault
        if model.down_until <= time.monotonic():
            self._notify(f"The entry '{fallback}' takes over. {cause}")
        model.down_until = time.monotonic() + _FALLBACK_SECONDS

    async def _back_off(self, model: Model, fault: Transient, failures: int, seconds_left: float) -> None:
        spec = model.endpoint.spec
        if seconds_left <= fault.retry_after:
            brief = fault.shared and 0 < fault.retry_after <= _ABOUT_A_MINUTE and failures <= _LATE_WAITS
            if spec.fallback or not brief:
                self._give_up(model, f"{spec.name} is not answering: {fault}", fault)
                return
            seconds_left = fault.retry_after + 1
        backoff = min(0.25 * 2 ** min(failures, 10), _LONGEST_BACKOFF) * random.uniform(0.5, 1)
        if fault.shared:
            model.pacer.pause(fault.retry_after or min(backoff, seconds_left))
        await anyio.sleep(min(fault.retry_after + backoff, seconds_left))

    async def _try(self, model: Model, caller: Caller) -> Completion:
        priced = await caller.compose(model)
        # A shared model's limit also serves runs that have more left.
        if self._own and not self.ledger.could_fit(priced.worst) and model.economise():
            self._notify(f"To fit the budget, replies are now kept under {model.output_limit:,} tokens.")
            priced = await caller.compose(model)
        window, markup = model.window, model.meter.markup
        estimate = priced.prepared.size // 4 + priced.worst.output_tokens
        await model.pacer.admit(estimate)
        while True:
            async with self.ledger.reserve(
                caller.waiter, caller.thread_id, model.endpoint.entry, priced.worst
            ) as reservation:
                if reservation.waited:  # or calls that the budget held back would go out in a burst
                    await model.pacer.admit(estimate)
                await self._flush()
                if not caller.outdated() and markup == model.meter.markup:
                    reservation.cost = None
                    try:
                        completion = await priced.prepared.send(caller.listener())
                    except Fault as fault:
                        reservation.cost, reservation.error = model.meter.charge(fault.usage), str(fault)
                        if isinstance(fault, Exhausted):
                            self._ask_for_less(model, fault, priced.worst, window)
                        raise
                    reservation.cost = model.meter.charge(completion.usage)
                    model.pacer.correct(estimate, (reservation.cost or priced.worst).tokens)
                    break
            priced = await caller.compose(model)
            window, markup = model.window, model.meter.markup
        text_size = priced.prepared.size - priced.prepared.image_tokens
        await self._learn(model, caller.thread_id, text_size, completion, window)
        return completion

    def _ask_for_less(self, model: Model, fault: Exhausted, asked: Cost, window: int) -> None:
        """Raises `Adapted` if a smaller request will fit."""
        before = model.window, model.output_limit
        if not model.ask_for_less(fault, asked, window):
            return
        if (model.window, model.output_limit) != before:
            shorter = f", and conversations under {model.window:,}" if model.window < before[0] else ""
            name = model.endpoint.spec.name
            self._notify(
                f"To fit what {name} allows, replies are now kept under {model.output_limit:,} tokens{shorter}."
            )
        raise Adapted(str(fault), fault.usage) from fault

    async def _learn(self, model: Model, thread: str, size: int, completion: Completion, window: int) -> None:
        """Take in what an answer shows of its server. Raises `Adapted` if it answers a prompt that was cut."""
        endpoint = model.endpoint
        if endpoint.spec.provider == "ollama":
            # Ollama cuts a long prompt in silence, and tells its window only once a request has loaded the model.
            if not model.answers and (loaded := await stated_window(endpoint)) and loaded < model.window:
                model.shrink(loaded)
                text = f"Ollama runs {endpoint.spec.name} with a context window of {loaded:,} tokens"
                self._notify(f"{text}, so conversations are kept under that. {RAISE_WINDOW} for more.")
            if window > model.window and size // 4 > model.window:
                raise Adapted("The prompt was longer than Ollama's window.", completion.usage)
        model.answers += 1
        if has_reasoned(completion):
            model.allow_reasoning()
        watch = self._watches[model]
        if completion.usage and (found := watch.see(thread, size, completion.usage, len(completion.reasoning))):
            self.ledger.warn(found)
