"""Embeds the memory's notes through an embeddings API."""

import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

import anyio

from crew.memory.notes.embedder import EmbedderUnavailable
from crew.models.diagnosis import redact
from crew.models.endpoint import Endpoint
from crew.models.ledger import Ledger
from crew.models.prices import Meter
from crew.models.reader import read_usage
from crew.models.sdk import sdk_client
from crew.protocols.records import Cost
from crew.protocols.spending import Reservation

if TYPE_CHECKING:
    from crew.memory.notes.embedder import Vectors

_RETRY_SECONDS = 60  # after a failure, searches go by keyword for this long


class EndpointEmbedder:
    def __init__(self, endpoint: Endpoint) -> None:
        self.name = f"endpoint:{endpoint.spec.name}:{endpoint.spec.params.get('dimensions', '')}"
        self._endpoint = endpoint
        self._meter = Meter(endpoint.pricing, endpoint.spec.params)
        self._failure, self._failed_at = "", 0.0

    def embed(self, texts: Sequence[str]) -> "Vectors":
        return anyio.run(self._request, texts, Reservation())

    async def _request(self, texts: Sequence[str], reservation: Reservation) -> "Vectors":
        import numpy as np
        import openai

        if self._failure and time.monotonic() < self._failed_at + _RETRY_SECONDS:
            raise EmbedderUnavailable(self._failure)
        spec, reservation.cost = self._endpoint.spec, None
        try:
            async with sdk_client(self._endpoint) as client:
                answer = await client.embeddings.create(
                    model=spec.name,
                    input=[text[:6000] for text in texts],
                    encoding_format="float",
                    extra_body=spec.params,
                )
            reservation.cost = self._meter.charge(read_usage(dict(answer.usage or {})))
            return np.array([item.embedding for item in answer.data], dtype=np.float32).reshape(len(texts), -1)
        except (openai.OpenAIError, ValueError, AttributeError, TypeError) as error:  # or an answer of another shape
            if isinstance(error, openai.APIStatusError):
                reservation.cost = Cost()
            self._failure, self._failed_at = redact(str(error), self._endpoint), time.monotonic()
            raise EmbedderUnavailable(self._failure) from error


class ChargedEmbedder(EndpointEmbedder):
    """Charges each call to a run's budget. Call it from a worker thread."""

    def __init__(self, endpoint: Endpoint, ledger: Ledger, flush: Callable[[], Awaitable[None]]) -> None:
        super().__init__(endpoint)
        self._ledger, self._flush = ledger, flush

    def embed(self, texts: Sequence[str]) -> "Vectors":
        import openai  # noqa: F401 - its slow import belongs in this thread, not on the event loop

        return anyio.from_thread.run(self._charged, texts)

    async def _charged(self, texts: Sequence[str]) -> "Vectors":
        tokens = sum(len(text.encode()) + 2 for text in texts)
        worst = Cost(self._meter.ceiling(tokens, 0), tokens)
        if not self._ledger.fits(worst):
            raise EmbedderUnavailable("the budget has no room for it")
        async with self._ledger.reserve("", "", self._endpoint.entry, worst) as reservation:
            await self._flush()
            return await self._request(texts, reservation)
