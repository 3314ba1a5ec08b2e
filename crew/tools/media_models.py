"""The `image` and `transcription` entries of `models`, and the most that a call to each can cost."""

import contextlib
import io
import math
import wave
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from crew.models.endpoint import Endpoint
from crew.models.prices import look_up
from crew.models.resolve import resolve
from crew.protocols.errors import CrewError
from crew.protocols.records import Cost
from crew.teamfile.schema import LOCAL, ModelSpec, Price
from crew.teamfile.setup import Setup

# The API has no output limit for images, so the request is pinned to a kind that stays well below this many tokens.
_IMAGE_TOKENS = 8192
_USUAL_IMAGE = {"size": "1024x1024", "quality": "medium"}
_FREE_PARAMS = {"background", "moderation", "output_compression", "response_format", "safety_identifier", "user"}
_LEAST_BYTES_A_SECOND = 750  # Opus at its lowest rate, 6 kbit/s


def _endpoint(entry: str, default: str, setup: Setup, variables: Mapping[str, str]) -> Endpoint:
    spec = setup.model(entry, variables) if entry in setup.models else ModelSpec()
    if spec.name.startswith(LOCAL):
        raise CrewError(f"Model '{entry}' cannot be an embedded one. Give it a server's `base_url` and `name`.")
    endpoint = resolve(entry, spec.model_copy(update={"name": spec.name or default}), variables)
    if endpoint.provider.free and not spec.price:
        return replace(endpoint, spec=endpoint.spec.model_copy(update={"price": Price(per_image=0, per_minute=0)}))
    return endpoint


def _listed(endpoint: Endpoint, *units: str) -> float | None:
    """The highest of the model's list prices in these units."""
    model = look_up(endpoint.spec.name, endpoint.spec.base_url)
    prices = vars(model.get_prices(datetime.now(UTC))) if model else {}
    return max((float(prices[unit]) for unit in units if prices.get(unit)), default=None)


def _unpriced(endpoint: Endpoint, example: str) -> CrewError:
    return CrewError(
        f"No price is known for the model '{endpoint.spec.name}', so the budget could not hold. "
        f"Set {example} under models.{endpoint.entry} in the team file."
    )


class ImageModel:
    def __init__(self, setup: Setup, variables: Mapping[str, str]) -> None:
        self.endpoint = _endpoint("image", "gpt-image-2.5-flare", setup, variables)
        spec = self.endpoint.spec
        self._flat = spec.price.per_image if spec.price else None
        self._most_tokens = spec.max_output_tokens or _IMAGE_TOKENS
        self.params: dict[str, Any] = {} if "gpt-image" in spec.name else {"response_format": "b64_json"}
        self.params |= (_USUAL_IMAGE if self._flat is None else {}) | spec.params
        if spec.price:
            self._rates = spec.price.input, spec.price.output
        elif output := _listed(self.endpoint, "output_mtok", "output_image_mtok"):
            self._rates = _listed(self.endpoint, "input_mtok") or 0, output
        else:
            raise _unpriced(self.endpoint, "`price: {per_image: …}` (USD), or `price: {input: …, output: …}`")
        costlier = [
            name
            for name, value in spec.params.items()
            if name not in _FREE_PARAMS and value not in (_USUAL_IMAGE.get(name), "low")
        ]
        if costlier and self._flat is None and not spec.max_output_tokens:
            raise CrewError(
                f"Model 'image': with `{costlier[0]}` among its `params`, what an image costs is unknown. Set "
                "`price: {per_image: …}`, or `max_output_tokens` to the most tokens that such an image takes."
            )

    def cost(self, input_tokens: int, output_tokens: int) -> Cost:
        usd = (input_tokens * self._rates[0] + output_tokens * self._rates[1]) / 1e6
        return Cost(usd + (self._flat or 0), input_tokens, output_tokens)

    def worst(self, prompt: str) -> Cost:
        return self.cost(len(prompt.encode(errors="replace")) + 100, self._most_tokens)

    def settle(self, usage: Any) -> Cost | None:
        tokens = getattr(usage, "input_tokens", 0) or 0, getattr(usage, "output_tokens", 0) or 0
        return self.cost(*tokens) if tokens[1] or not any(self._rates) else None


class TranscriptionModel:
    def __init__(self, setup: Setup, variables: Mapping[str, str]) -> None:
        self.endpoint = _endpoint("transcription", "gpt-transcribe", setup, variables)
        if (price := self.endpoint.spec.price) and price.per_minute is not None:
            self._per_second = price.per_minute / 60
        elif hourly := _listed(self.endpoint, "audio_hours", "input_audio_hours"):
            self._per_second = hourly / 3600
        else:
            raise _unpriced(self.endpoint, "`price: {per_minute: …}` (USD)")

    def worst(self, audio: bytes) -> Cost:
        """The most that it can cost. Goes by the file's size, since the length that a header gives can be wrong."""
        rate = _LEAST_BYTES_A_SECOND
        with contextlib.suppress(wave.Error, EOFError, RuntimeError), wave.open(io.BytesIO(audio)) as plain:
            rate = plain.getframerate() * plain.getnchannels() * plain.getsampwidth() or rate
        return Cost(math.ceil(len(audio) / rate / 60) * 60 * self._per_second)

    def settle(self, usage: Any) -> Cost | None:
        seconds = getattr(usage, "seconds", None)
        return Cost(seconds * self._per_second) if seconds else None
