"""The base class for reading an HTTP API's replies, and the parsing of token counts."""

from abc import ABC, abstractmethod
from typing import Any

from crew.models.diagnosis import ServerError
from crew.models.loose_json import well_formed
from crew.models.prices import CachingCost
from crew.models.provider import Listener
from crew.models.thinking import ThinkingStream
from crew.protocols.conversation import Completion
from crew.protocols.records import Cost


class ReplyReader(ABC):
    """Assembles one reply from its events."""

    def __init__(self, listener: Listener) -> None:
        self.usage: Cost | None = None
        self.finished = False  # the model said why it stopped
        self._listener = listener
        self._begun = False
        self._stream = ThinkingStream()

    @abstractmethod
    def feed(self, event: Any) -> None:
        """Read one streamed event, or the whole body of a reply that was not streamed."""

    @abstractmethod
    def completion(self) -> Completion:
        """The answer as the server gave it. Raises a `ServerError`."""

    def emit(self, piece: str, reasoning: bool = False) -> None:
        """Pass a streamed piece to the listener. Marked thinking before the answer counts as reasoning."""
        self._begun = True
        for thinking, text in [(True, piece)] if reasoning else self._stream.feed(piece):
            self._show(thinking, text)

    def emit_rest(self) -> None:
        """Pass on what was held back as the possible start of a mark."""
        self._show(*self._stream.rest())

    def _show(self, thinking: bool, text: str) -> None:
        if text:
            self._listener("reasoning" if thinking else "text", well_formed(text))

    def error_in_reply(self, error: Any) -> ServerError:
        """An error inside an HTTP 200. The call counts as free only if the model had not begun."""
        return ServerError(error, usage=self.usage or (None if self._begun else Cost()))

    def refusal(self, words: str = "") -> ServerError:
        return ServerError({"code": "content_filter", "message": words or "content_filter"}, usage=self.usage)


def is_thinking(part: dict[str, Any]) -> bool:
    """Whether a part of a message's content holds thinking."""
    kind = str(part.get("type"))
    return part.get("thought") is True or any(word in kind for word in ("think", "thought", "reasoning"))


def read_usage(usage: Any) -> Cost | None:
    """Read token counts under any API's names. None if the prompt was not counted, as no call is free."""
    if not isinstance(usage, dict):
        return None
    prompt = _count(usage, "prompt_tokens", "input_tokens")
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
    cached = _count(details, "cached_tokens") or _count(usage, "prompt_cache_hit_tokens", "cache_read_input_tokens")
    written = _count(details, "cache_write_tokens") or _count(usage, "cache_creation_input_tokens")
    if cached + written > prompt:  # this server counts them apart
        prompt += cached + written
    if not prompt:
        return None
    # Gemini and xAI leave reasoning out of the completion's count, but not out of the total.
    output = _count(usage, "completion_tokens", "output_tokens")
    reasoning = _count(usage.get("completion_tokens_details") or usage.get("output_tokens_details"), "reasoning_tokens")
    output = max(output + reasoning if reasoning > output else output, _count(usage, "total_tokens") - prompt)
    if (usd := _reported_usd(usage)) is None and not written:
        return Cost(0.0, prompt, output, cached)
    hour = _count(usage.get("cache_creation"), "ephemeral_1h_input_tokens")
    return CachingCost(usd or 0.0, prompt, output, cached, written, hour, reported=usd is not None)


def _count(source: Any, *names: str) -> int:
    for name in names if isinstance(source, dict) else ():
        if (value := source.get(name)) and isinstance(value, int | float) and 0 < value < 2**53:
            return int(value)
    return 0


def _reported_usd(usage: dict[str, Any]) -> float | None:
    def dollars(value: Any) -> float | None:
        return float(value) if type(value) in (int, float) and 0 <= value < 2**53 else None

    usd = dollars(usage.get("cost"))
    # With the user's own key for the model's maker, OpenRouter's `cost` is only its fee.
    if usd is not None and usage.get("is_byok") and isinstance(details := usage.get("cost_details"), dict):
        usd += dollars(details.get("upstream_inference_cost")) or 0
    return usd
