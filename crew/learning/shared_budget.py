"""One budget for many runs."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio

from crew.models.ledger import Ledger, shortfall
from crew.protocols.bus import Bus
from crew.protocols.errors import Halt
from crew.protocols.events import Event
from crew.protocols.records import Budget, Cost
from crew.protocols.spending import Accounts, Reservation
from crew.protocols.state import State

_POLL_SECONDS = 0.02


class SharedBudget:
    """Adds up the spending of many runs, from their journals, and holds it under one limit."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.accounts: dict[str, Accounts] = {}  # by run

    @property
    def usd(self) -> float:
        return sum(run.total.usd + run.reserved_usd for run in self.accounts.values())

    @property
    def tokens(self) -> int:
        return sum(run.total.tokens + run.reserved_tokens for run in self.accounts.values())

    @property
    def budget_tokens(self) -> int:
        return sum(run.total.budget_tokens + run.reserved_tokens for run in self.accounts.values())

    @property
    def calls(self) -> int:
        return sum(run.total.calls for run in self.accounts.values())

    async def wait_for_room(self, worst: Cost) -> None:
        """Wait until the cost fits. Raises `Halt` if it does not, and no call is left in flight in any run."""
        while short := shortfall(self.usd, self.budget_tokens, worst, self.budget):
            if not any(run.in_flight for run in self.accounts.values()):
                raise Halt(f"The budget ran out: {short[1]}. Give a higher --{short[0]}.", short[0])
            await anyio.sleep(_POLL_SECONDS)


class SharedLedger(Ledger):
    """A run's ledger that checks the shared budget first. The run's own budget is the whole shared one."""

    def __init__(self, spending: SharedBudget, state: State, bus: Bus, note: Callable[[Event], None]) -> None:
        super().__init__(state, bus, note)
        self._spending = spending

    @asynccontextmanager
    async def reserve(self, waiter: str, thread: str, model: str, worst: Cost) -> AsyncIterator[Reservation]:
        await self._spending.wait_for_room(worst)
        # What fits the shared budget fits the run's, so this never waits and no other call can slip in.
        async with super().reserve(waiter, thread, model, worst) as reservation:
            yield reservation
