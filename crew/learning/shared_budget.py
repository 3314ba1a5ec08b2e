"""One budget for many runs."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import fields

import anyio

from crew.models.ledger import Ledger, shortfall
from crew.protocols.bus import Bus
from crew.protocols.errors import Halt
from crew.protocols.events import Event
from crew.protocols.records import Budget, Cost
from crew.protocols.spending import Accounts, Reservation, Spend
from crew.protocols.state import State

_RAISE_OWN = {
    "usd": "Give a higher --usd-each, or the model a lower `max_output_tokens`.",
    "tokens": "Raise the team's `budget.tokens`.",
}


class SharedBudget:
    """Keeps a running total of what many runs spend and reserve, and holds it under one limit."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.ran_out = False  # whether a call was turned away
        self._accounts = Accounts()
        self.total = self._accounts.total
        self._settled: anyio.Event | None = None  # while a call waits for room

    def add_earlier(self, spent: Spend) -> None:
        for field in fields(spent):
            setattr(self.total, field.name, getattr(self.total, field.name) + getattr(spent, field.name))

    def shortfall(self, worst: Cost) -> tuple[str, str] | None:
        usd = self.total.usd + self._accounts.reserved_usd
        return shortfall(usd, self.total.budget_tokens + self._accounts.reserved_tokens, worst, self.budget)

    async def wait_for_room(self, worst: Cost) -> None:
        """Wait until the cost fits. Raises `Halt` if it does not, and no call is left in flight in any run."""
        while short := self.shortfall(worst):
            if not self._accounts.in_flight:
                raise self.refuse(*short)
            self._settled = self._settled or anyio.Event()
            await self._settled.wait()

    def refuse(self, limit: str, amounts: str) -> Halt:
        self.ran_out = True
        return Halt(f"The budget ran out: {amounts}. Give a higher --{limit}.", limit)

    def reserve(self, worst: Cost) -> int:
        self._accounts.reserve(call := self._accounts.calls_started, "", worst)
        return call

    def settle(self, call: int, cost: Cost | None) -> None:
        self._accounts.settle(call, cost)
        if settled := self._settled:
            self._settled = None
            settled.set()


class SharedLedger(Ledger):
    """A run's ledger that admits a call only if it fits both the run's budget and the shared one."""

    def __init__(self, spending: SharedBudget, state: State, bus: Bus, note: Callable[[Event], None]) -> None:
        super().__init__(state, bus, note)
        self._spending = spending

    @asynccontextmanager
    async def reserve(self, waiter: str, thread: str, model: str, worst: Cost) -> AsyncIterator[Reservation]:
        waited = False
        while not self.fits(worst) or self._spending.shortfall(worst):
            waited, self._refused = True, worst
            await self._bus.wait(waiter, "budget", lambda: self.fits(worst))
            await self._spending.wait_for_room(worst)
        # It fits both now, so nothing waits from here on, and no other call can slip in.
        call, reservation = self._spending.reserve(worst), Reservation()
        try:
            async with super().reserve(waiter, thread, model, worst) as reservation:
                reservation.waited = waited
                yield reservation
        finally:
            self._spending.settle(call, reservation.cost)

    def exhausted(self) -> Halt:
        limit, amounts = self._shortfall()
        if getattr(self._state.budget, limit) >= getattr(self._spending.budget, limit):  # it was given the whole
            return self._spending.refuse(*self._spending.shortfall(self._refused) or (limit, amounts))
        return Halt(f"The row's own budget ran out: {amounts}. {_RAISE_OWN[limit]}", limit)
