"""Enforces the budget: every paid call first reserves the most that it can cost."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from crew.protocols.bus import Bus
from crew.protocols.errors import Halt
from crew.protocols.events import CallEnded, CallStarted, Event, Warned
from crew.protocols.records import Budget, Cost
from crew.protocols.spending import Reservation
from crew.protocols.state import State


class Ledger:
    def __init__(self, state: State, bus: Bus, note: Callable[[Event], None]) -> None:
        self._state, self._bus, self._note = state, bus, note
        self._refused = Cost()

    def fits(self, cost: Cost) -> bool:
        accounts, budget = self._state.accounts, self._state.budget
        return (
            accounts.total.usd + accounts.reserved_usd + cost.usd <= budget.usd
            and accounts.total.budget_tokens + accounts.reserved_tokens + cost.tokens <= budget.tokens
        )

    def could_fit(self, cost: Cost) -> bool:
        """Whether it would fit if no other call were in flight."""
        spent = self._state.accounts.total
        return not shortfall(spent.usd, spent.budget_tokens, cost, self._state.budget)

    @asynccontextmanager
    async def reserve(self, waiter: str, thread: str, model: str, worst: Cost) -> AsyncIterator[Reservation]:
        """Wait until the worst case fits, and settle on the way out."""
        reservation = Reservation()

        def admit() -> bool:
            if not self.fits(worst):
                reservation.waited, self._refused = True, worst
                return False
            reservation.call = self._state.accounts.calls_started + 1
            self._note(CallStarted(reservation.call, model, worst, thread=thread))
            return True

        try:
            await self._bus.wait(waiter, "budget", admit)
            yield reservation
        finally:
            if reservation.call is not None:
                self._note(CallEnded(reservation.call, reservation.cost, reservation.error, thread=thread))

    def warn(self, warning: Warned) -> None:
        """Record what the calls' usage has shown, once in a run."""
        if warning.key not in self._state.warnings:
            self._note(warning)

    def exhausted(self) -> Halt:
        """Why a run whose waiting calls do not fit the budget has to stop."""
        limit, amounts = self._shortfall()
        return Halt(f"The budget ran out: {amounts}. Resume with a higher --{limit}.", limit)

    def _shortfall(self) -> tuple[str, str]:
        spent, budget = self._state.accounts.total, self._state.budget
        return shortfall(spent.usd, spent.budget_tokens, self._refused, budget) or ("tokens", "too little is left")


def shortfall(usd: float, tokens: int, worst: Cost, budget: Budget) -> tuple[str, str] | None:
    """The limit that a call could pass when so much is spent, and the amounts in words. None if it fits."""
    if usd + worst.usd > budget.usd:
        return "usd", f"${usd:.4f} of ${budget.usd:g} is spent, and the next call could take ${worst.usd:.4f}"
    if tokens + worst.tokens > budget.tokens:
        return (
            "tokens",
            f"{tokens:,} of {budget.tokens:,} tokens are spent, and the next call could take {worst.tokens:,}",
        )
    return None
