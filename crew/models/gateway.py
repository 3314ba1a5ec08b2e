"""Every model call of a run goes through here, for rate limits, budget reservations, retries and fallbacks."""

import random
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

import anyio
from msgspec.structs import replace

from crew.models.endpoint import Endpoint
from crew.models.ledger import Ledger
from crew.models.pacing import Pacer
from crew.models.provider import Adapted, Fatal, Fault, Listener, Prepared, Transient
from crew.models.resolve import connect
from crew.protocols.conversation import Completion
from crew.protocols.errors import Halt
from crew.protocols.records import Cost

_LONGEST_BACKOFF = 30
_FALLBACK_SECONDS = 300  # how long a fallback serves before the first choice is tried again


class Model:
    """One model entry during a run: its provider, its rate limiter and its current limits."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.provider = connect(endpoint)
        self.pacer = Pacer(endpoint.spec.rpm, endpoint.spec.tpm)
        self.window = endpoint.context_tokens
        self.output_limit = endpoint.max_output_tokens
        self.down_until = 0.0

    @property
    def room(self) -> int:
        """Tokens for a request's input."""
        return self.window - self.output_limit

    def shrink(self, window: int) -> None:
        if window < self.window:
            self.window, self.output_limit = window, min(self.output_limit, window // 4)

    def allow_longer_replies(self) -> None:
        """Double the output limit, up to a cap, unless the user set it."""
        if self.endpoint.spec.max_output_tokens is None:
            self.output_limit = max(self.output_limit, min(self.output_limit * 2, 16_384, self.window // 4))

    def worst_case(self, input_tokens: int, output_tokens: int) -> Cost:
        pricing = self.endpoint.pricing
        return Cost(pricing.ceiling(input_tokens, output_tokens) if pricing else 0.0, input_tokens, output_tokens)

    def priced(self, usage: Cost | None) -> Cost | None:
        pricing = self.endpoint.pricing
        return replace(usage, usd=pricing.charge(usage)) if pricing and usage and usage.tokens else usage


@dataclass(frozen=True, slots=True)
class PricedRequest:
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
    ) -> None:
        self.models = {entry: Model(endpoint) for entry, endpoint in endpoints.items()}
        self.ledger, self._flush, self._notify = ledger, flush, notify

    async def aclose(self) -> None:
        for model in self.models.values():
            await model.provider.aclose()

    def serving(self, entry: str) -> Model:
        """The entry's model, or its fallback while it is down."""
        model = self.models[entry]
        return self.serving(model.endpoint.spec.fallback) if model.down_until > time.monotonic() else model

    async def complete(self, entry: str, caller: Caller) -> tuple[Model, Completion]:
        """Call the model, with retries. Raises `Halt` if they cannot help, or else `Overflow` or `Refused`."""
        model, failures, deadline = self.serving(entry), 0, 0.0
        while True:
            if model is not (serving := self.serving(entry)):
                model, failures = serving, 0
            try:
                return model, await self._try(model, caller)
            except Adapted:
                continue
            except Fatal as fault:
                raise Halt(str(fault)) from fault
            except Transient as fault:
                if not failures:
                    deadline = time.monotonic() + model.endpoint.spec.retry_seconds
                failures += 1
                await self._back_off(model, fault, failures, deadline - time.monotonic())

    async def _back_off(self, model: Model, fault: Transient, failures: int, seconds_left: float) -> None:
        name, fallback = model.endpoint.spec.name, model.endpoint.spec.fallback
        if seconds_left <= fault.retry_after:
            if not fallback:
                raise Halt(f"{name} is not answering: {fault} Resume when it is back, or set `fallback`.") from fault
            model.down_until = time.monotonic() + _FALLBACK_SECONDS
            self._notify(f"{name} is not answering, so the entry '{fallback}' takes over.")
            return
        backoff = min(0.25 * 2 ** min(failures, 10), _LONGEST_BACKOFF) * random.uniform(0.5, 1)
        if fault.shared:
            model.pacer.pause(fault.retry_after or min(backoff, seconds_left))
        await anyio.sleep(min(fault.retry_after + backoff, seconds_left))

    async def _try(self, model: Model, caller: Caller) -> Completion:
        priced = await caller.compose(model)
        estimate = priced.prepared.size // 4 + priced.worst.output_tokens
        await model.pacer.admit(estimate)
        while True:
            async with self.ledger.reserve(
                caller.waiter, caller.thread_id, model.endpoint.entry, priced.worst
            ) as reservation:
                if reservation.waited:  # or calls that the budget held back would go out in a burst
                    await model.pacer.admit(estimate)
                await self._flush()
                if not caller.outdated():
                    reservation.cost = None
                    try:
                        completion = await priced.prepared.send(caller.listener())
                    except Fault as fault:
                        reservation.cost, reservation.error = model.priced(fault.usage), str(fault)
                        raise
                    reservation.cost = model.priced(completion.usage)
                    model.pacer.correct(estimate, (reservation.cost or priced.worst).tokens)
                    return completion
            priced = await caller.compose(model)
