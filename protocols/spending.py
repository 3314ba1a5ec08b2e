"""The fold of money: what is spent, and what is reserved by calls in flight."""

from collections import defaultdict
from dataclasses import dataclass

from msgspec import Struct

from crew.protocols.records import Cost


@dataclass(slots=True)
class Spend:
    usd: float = 0.0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    calls: int = 0
    unconfirmed_calls: int = 0
    unconfirmed_usd: float = 0.0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def budget_tokens(self) -> int:
        """What counts against `budget.tokens`: a token read from a cache is a tenth of one."""
        return self.tokens - self.cached_tokens * 9 // 10

    def add(self, cost: Cost, confirmed: bool) -> None:
        self.usd += cost.usd
        self.input_tokens += cost.input_tokens
        self.output_tokens += cost.output_tokens
        self.cached_tokens += cost.cached_tokens
        self.calls += 1
        if not confirmed:
            self.unconfirmed_calls += 1
            self.unconfirmed_usd += cost.usd


class Accounts:
    """A run's spending, in total and by agent, and its open reservations."""

    def __init__(self) -> None:
        self.total = Spend()
        self.by_agent: defaultdict[str, Spend] = defaultdict(Spend)
        self.in_flight: dict[int, tuple[str, Cost]] = {}
        self.reserved_usd = 0.0
        self.reserved_tokens = 0
        self.calls_started = 0

    def reserve(self, call: int, agent: str, reserved: Cost) -> None:
        self.in_flight[call] = agent, reserved
        self.reserved_usd += reserved.usd
        self.reserved_tokens += reserved.tokens
        self.calls_started += 1

    def settle(self, call: int, cost: Cost | None) -> None:
        agent, reserved = self.in_flight.pop(call)
        # Resetting keeps rounding errors from adding up.
        self.reserved_usd = self.reserved_usd - reserved.usd if self.in_flight else 0.0
        self.reserved_tokens -= reserved.tokens
        if cost != Cost():
            for spend in (self.total, self.by_agent[agent]):
                spend.add(reserved if cost is None else cost, confirmed=cost is not None)

    def abandon_calls(self) -> None:
        """Charge each call in flight at its reservation, since its real cost will never be known."""
        for call in list(self.in_flight):
            self.settle(call, None)

    def start_afresh(self) -> None:
        """Forget what was spent, as a fork does. Calls go on being numbered from where they were."""
        self.total, self.by_agent = Spend(), defaultdict(Spend)


class Reservation(Struct):
    """Money set aside for one paid call. `cost` is None from when the call is sent until its real cost is known."""

    call: int | None = None
    waited: bool = False
    cost: Cost | None = Cost()
    error: str = ""
