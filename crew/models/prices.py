"""What tokens cost: at a price from the team file, or from the offline list of genai-prices."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from msgspec import structs

from crew.protocols.records import Cost

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo


class CachingCost(Cost, frozen=True):
    """Usage with what else decides the bill: writes to the provider's cache, and the server's own figure."""

    written_tokens: int = 0
    written_for_an_hour: int = 0  # the part of those that is kept longer, at a higher price
    reported: bool = False  # whether `usd` came from the server


@dataclass(frozen=True, slots=True)
class Rates:
    """USD per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    per_call: float = 0.0  # USD
    listed_hour_write: float | None = None

    @property
    def hour_write(self) -> float:
        return 2 * self.input if self.listed_hour_write is None else self.listed_hour_write

    def charge(self, usage: Cost) -> float:
        if not usage.tokens:
            return 0.0
        read = min(usage.cached_tokens, usage.input_tokens)
        written = hour = 0
        if isinstance(usage, CachingCost):
            written = min(usage.written_tokens, usage.input_tokens - read)
            hour = min(usage.written_for_an_hour, written)
        prompt = (usage.input_tokens - read - written) * self.input + read * self.cache_read
        writes = (written - hour) * self.cache_write + hour * self.hour_write
        return (prompt + writes + usage.output_tokens * self.output) / 1e6 + self.per_call

    def ceiling(self, input_tokens: int, output_tokens: int, hour: bool = False) -> float:
        """The most USD that so many tokens can cost, whatever is cached. `hour` allows for the longer cache."""
        highest = max(self.input, self.cache_read, self.cache_write, self.hour_write if hour else 0)
        return (input_tokens * highest + output_tokens * self.output) / 1e6 + self.per_call


FREE = Rates(0, 0, 0, 0)


@dataclass(frozen=True)
class ListPrice:
    """Rates that depend on the prompt's length, the service tier and the time."""

    model: "ModelInfo"
    service_tier: str
    speed: str = ""

    @property
    def discounts_reads(self) -> bool:
        rates = self._rates(0, datetime.now(UTC))
        return rates.cache_read < rates.input

    def charge(self, usage: Cost) -> float:
        return self._rates(usage.input_tokens, datetime.now(UTC)).charge(usage)

    def ceiling(self, input_tokens: int, output_tokens: int, hour: bool = False) -> float:
        now = datetime.now(UTC)
        moments = (now, now + timedelta(hours=1))  # an off-peak rate may end during the call
        return max(self._rates(input_tokens, moment).ceiling(input_tokens, output_tokens, hour) for moment in moments)

    def _rates(self, input_tokens: int, moment: datetime) -> Rates:
        variant = {"service_tier": self.service_tier, "speed": self.speed} if self.service_tier or self.speed else None
        prices = vars(self.model.get_prices(moment, variant))

        def rate(name: str, default: float = 0.0) -> float:
            if (price := prices.get(name)) is None:
                return default
            reached = [tier.price for tier in getattr(price, "tiers", ()) if input_tokens > tier.start]
            return float(reached[-1] if reached else getattr(price, "base", price))

        plain = rate("input_mtok")
        read, write = rate("cache_read_mtok", plain), rate("cache_write_mtok", plain)
        hour = rate("cache_write_1h_mtok", 2 * plain)
        return Rates(plain, rate("output_mtok"), read, write, rate("requests_kcount") / 1000, hour)


Pricing = Rates | ListPrice

_USUAL_SHAPE = Rates(1, 8, 1, 1)  # few models bill output at more than eight times their input


class Meter:
    """Prices one model's calls in a run. When the server reports more than the price, later reservations rise too."""

    def __init__(self, pricing: Pricing | None, params: Mapping[str, Any], claude: bool = False) -> None:
        if isinstance(pricing, ListPrice):
            pricing = replace(pricing, speed=str(params.get("speed") or ""))
        elif pricing and claude:  # a `price` has no rate for cache writes
            pricing = replace(pricing, cache_write=max(pricing.cache_write, pricing.input * 1.25))
        self._pricing = pricing or FREE
        self._hour = isinstance(cache := params.get("cache_control"), dict) and cache.get("ttl") == "1h"
        self._basis = self._pricing if self._pricing.ceiling(1, 1) else _USUAL_SHAPE
        self.markup = 1.0 if self._basis is self._pricing else 0.0  # the highest ratio of a reported cost to the basis

    def ceiling(self, input_tokens: int, output_tokens: int) -> float:
        return self._basis.ceiling(input_tokens, output_tokens, self._hour) * self.markup

    def charge(self, usage: Cost | None) -> Cost | None:
        """The usage with its cost in dollars."""
        if not usage or not usage.tokens:
            return usage
        if isinstance(usage, CachingCost):
            self._hour |= usage.written_for_an_hour > 0  # a gateway may choose that by itself
            if usage.reported:
                expected = self._basis.charge(structs.replace(usage, cached_tokens=0))
                if expected and usage.usd > expected * self.markup * 1.0001:  # more than rounding
                    self.markup = usage.usd / expected
                return usage
        return structs.replace(usage, usd=self._pricing.charge(usage))


def look_up(name: str, base_url: str) -> "ModelInfo | None":
    """Find the model in the price list, under this server or else under its maker."""
    from genai_prices.data_snapshot import get_snapshot

    for url in (base_url, None):
        with contextlib.suppress(LookupError):
            return get_snapshot().find_provider_model(name, None, None, url)[1]
    return None
