"""What tokens cost: at a price from the team file, or from the offline list of genai-prices."""

import contextlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from crew.protocols.records import Cost

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo


class CachingCost(Cost, frozen=True):
    """The usage of a call that wrote to the provider's cache, which some bill at a premium."""

    written_tokens: int = 0


@dataclass(frozen=True, slots=True)
class Rates:
    """USD per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    per_call: float = 0.0  # USD

    def charge(self, usage: Cost) -> float:
        if not usage.tokens:
            return 0.0
        read = min(usage.cached_tokens, usage.input_tokens)
        written = min(usage.written_tokens, usage.input_tokens - read) if isinstance(usage, CachingCost) else 0
        prompt = (usage.input_tokens - read - written) * self.input + read * self.cache_read
        return (prompt + written * self.cache_write + usage.output_tokens * self.output) / 1e6 + self.per_call

    def ceiling(self, input_tokens: int, output_tokens: int) -> float:
        """The most USD that so many tokens can cost, whatever is cached."""
        highest = max(self.input, self.cache_read, self.cache_write)
        return (input_tokens * highest + output_tokens * self.output) / 1e6 + self.per_call


FREE = Rates(0, 0, 0, 0)


@dataclass(frozen=True)
class ListPrice:
    """Rates that depend on the prompt's length, the service tier and the time."""

    model: "ModelInfo"
    service_tier: str

    def charge(self, usage: Cost) -> float:
        return self._rates(usage.input_tokens, datetime.now(UTC)).charge(usage)

    def ceiling(self, input_tokens: int, output_tokens: int) -> float:
        now = datetime.now(UTC)
        moments = (now, now + timedelta(hours=1))  # an off-peak rate may end during the call
        return max(self._rates(input_tokens, moment).ceiling(input_tokens, output_tokens) for moment in moments)

    def _rates(self, input_tokens: int, moment: datetime) -> Rates:
        prices = vars(self.model.get_prices(moment, {"service_tier": self.service_tier} if self.service_tier else None))

        def rate(name: str, default: float = 0.0) -> float:
            if (price := prices.get(name)) is None:
                return default
            reached = [tier.price for tier in getattr(price, "tiers", ()) if input_tokens > tier.start]
            return float(reached[-1] if reached else getattr(price, "base", price))

        plain = rate("input_mtok")
        read, write = rate("cache_read_mtok", plain), rate("cache_write_mtok", plain)
        return Rates(plain, rate("output_mtok"), read, write, rate("requests_kcount") / 1000)


Pricing = Rates | ListPrice


def look_up(name: str, base_url: str) -> "ModelInfo | None":
    """Find the model in the price list, under this server or else under its maker."""
    from genai_prices.data_snapshot import get_snapshot

    for url in (base_url, None):
        with contextlib.suppress(LookupError):
            return get_snapshot().find_provider_model(name, None, None, url)[1]
    return None
