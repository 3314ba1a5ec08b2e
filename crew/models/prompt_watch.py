"""Compares a server's token counts from step to step, to notice prompts that are cut short or never cached."""

from crew.models.diagnosis import label
from crew.models.endpoint import Endpoint
from crew.models.prices import ListPrice
from crew.models.windows import RAISE_WINDOW
from crew.protocols.events import Warned
from crew.protocols.records import Cost

CACHED_FROM = 4096  # tokens; some models keep no shorter prefix
CACHE_ADVICE = "A gateway may be dropping the cache's marks or counts: set `provider`, or use the maker's own address."
_CACHING = ("openai", "anthropic", "gemini", "deepseek", "azure")
_MISSES = 4  # automatic caches miss now and then


def should_cache(endpoint: Endpoint) -> bool:
    pricing = endpoint.pricing
    return endpoint.spec.provider in _CACHING or (isinstance(pricing, ListPrice) and pricing.discounts_reads)


class PromptWatch:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._marks: dict[str, tuple[int, int]] = {}  # by conversation: bytes and tokens when its count last grew
        self._misses, self._has_cached = 0, False

    def see(self, conversation: str, size: int, usage: Cost, reasoning: int) -> Warned | None:
        """Take in one call. `reasoning` is its length in bytes, which goes back but may not be counted."""
        endpoint, tokens = self._endpoint, usage.input_tokens
        marked_size, marked_tokens = self._marks.get(conversation, (0, 0))
        extends = size > marked_size > 0
        stalled = extends and marked_tokens * 0.5 < tokens <= marked_tokens * 1.05
        self._marks[conversation] = (marked_size + reasoning, marked_tokens) if stalled else (size + reasoning, tokens)
        # Other APIs refuse a prompt that is too long, and carry sealed reasoning whose bytes say nothing of its tokens.
        if stalled and tokens >= 1024 and size > marked_size * 1.2 and self._may_cut():
            text = (
                f"{label(endpoint)} seems to drop part of each prompt: a conversation grew, and its count stayed near "
                f"{tokens:,} tokens. {RAISE_WINDOW}, and set `context_tokens` to match."
            )
            return Warned(text, f"prompt cut:{endpoint.entry}")
        self._has_cached |= usage.cached_tokens > 0
        if extends and marked_tokens >= CACHED_FROM and not self._has_cached:
            self._misses += 1
            if self._misses == _MISSES and should_cache(endpoint):
                text = f"{label(endpoint)} read nothing from its prompt cache, so each step costs the full price."
                return Warned(f"{text} {CACHE_ADVICE}", f"no cache:{endpoint.entry}")
        return None

    def _may_cut(self) -> bool:
        return self._endpoint.spec.api == "chat" and self._endpoint.spec.provider not in _CACHING
