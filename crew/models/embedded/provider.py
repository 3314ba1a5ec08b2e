"""An embedded model as a `Provider`: it starts the engine, and calls it like any Chat Completions server."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import anyio

from crew.models import vision
from crew.models.embedded import rules, text_calls
from crew.models.embedded.engine import Engine
from crew.models.embedded.generation import Generation
from crew.models.embedded.prompt_cache import PromptCache
from crew.models.embedded.weights import Weights, find
from crew.models.endpoint import Endpoint
from crew.models.provider import Fault, Listener, Overflow, Provider
from crew.models.remote import Remote
from crew.protocols.conversation import Completion, Request
from crew.protocols.errors import CrewError
from crew.protocols.records import Cost
from crew.protocols.text import suggest
from crew.teamfile.schema import LOCAL

TEMPLATE_BYTES = 500  # for what a chat template adds
SAMPLING = ("temperature", "top_p", "top_k", "min_p", "presence_penalty", "frequency_penalty", "repetition_penalty")
_NO_TIMEOUT = 7 * 24 * 3600


def connect(endpoint: Endpoint) -> Provider:
    """The model that `obtain` named. It loads on the first call."""
    for name, value in endpoint.spec.params.items():
        if name not in SAMPLING:
            raise CrewError(f"An embedded model takes no `{name}` under `params`. {suggest(name, SAMPLING)}")
        if not isinstance(value, int | float):
            raise CrewError(f"`{name}` under `params` must be a number.")
    if (weights := find(endpoint.spec.name.removeprefix(LOCAL))) is None:
        raise CrewError(f"The model {endpoint.spec.name} is not on this machine. Start the run again to download it.")
    return Embedded(endpoint, weights)


class Embedded:
    """Calls take turns, since each uses all of the engine's threads."""

    def __init__(self, endpoint: Endpoint, weights: Weights) -> None:
        params = {name.replace("repetition", "repeat"): value for name, value in endpoint.spec.params.items()}
        served = {"base_url": "http://localhost/v1", "api": "chat", "tool_calls": "native", "stream": True}
        spec = endpoint.spec.model_copy(update=served | {"timeout_seconds": _NO_TIMEOUT, "params": params})
        self._endpoint = replace(endpoint, spec=spec)
        self._weights = weights
        self._engine = Engine(weights, endpoint.context_tokens)
        self._turn = anyio.Lock()
        self._server: Remote | None = None
        self._cache: PromptCache | None = None

    def prepare(self, request: Request) -> "Job":
        shape: Callable[[Request], Generation] = rules.generation if self._weights.tiny else text_calls.generation
        return Job(self, shape(vision.in_words(request)))

    async def generate(self, generation: Generation, listener: Listener) -> Completion:
        """The model's reply as plain text."""
        assert generation.request is not None
        async with self._turn:
            if not self._engine.started:
                listener("status", "Loading the model")
                await self._start()
            try:
                await self._switch_to(generation.request, listener)
                return await self._post(generation.request, generation.options, listener)
            except Overflow:
                raise
            except Fault:
                if await self._engine.has_died():
                    raise await self._engine.failure() from None
                raise

    async def aclose(self) -> None:
        await self._engine.aclose()
        if self._server:
            await self._server.aclose()

    async def _start(self) -> None:
        await self.aclose()
        await self._engine.start()
        self._server = Remote(self._endpoint, socket=self._engine.socket)
        if self._weights.path.is_file() and not self._weights.tiny:  # mistral.rs has a cache of its own
            self._cache = PromptCache(self._engine.socket, self._weights.path)

    async def _switch_to(self, request: Request, listener: Listener) -> None:
        async def read_system() -> None:
            alone = replace(request, turns=["."], max_output_tokens=1, memo={})
            await self._post(alone, {}, lambda kind, text: listener(kind, text) if kind == "status" else None)

        if self._cache:
            await self._cache.switch_to(request.system, str(request.turns[0]), read_system)

    async def _post(self, request: Request, options: dict[str, Any], listener: Listener) -> Completion:
        assert self._server is not None
        return await self._server.prepare(request, options | {"return_progress": True}).send(listener)


@dataclass(frozen=True)
class Job:
    model: Embedded
    generation: Generation
    image_tokens = 0

    @property
    def size(self) -> int:
        if (request := self.generation.request) is None:
            return 0
        texts = [request.system, *(turn if isinstance(turn, str) else turn.text for turn in request.turns)]
        return sum(len(json.dumps(text)) + 30 for text in texts) + TEMPLATE_BYTES

    async def send(self, listener: Listener) -> Completion:
        if self.generation.request is None:
            return replace(self.generation.read(""), usage=Cost())
        reply = await self.model.generate(self.generation, listener)
        return reply if reply.cut_off else replace(self.generation.read(reply.text), usage=reply.usage)
