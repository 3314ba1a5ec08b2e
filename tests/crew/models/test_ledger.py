import anyio
from hypothesis import given
from hypothesis import strategies as st

from crew.models.ledger import Ledger
from crew.protocols.bus import Bus
from crew.protocols.events import RunStarted
from crew.protocols.records import Budget, Cost
from crew.protocols.state import State

# The worst case in tokens, the share of it that is really used, the turns that it takes, and how it ends.
CALLS = st.tuples(
    st.integers(1, 400),
    st.floats(0, 1),
    st.integers(0, 6),
    st.sampled_from(["answered", "free", "unknown", "cancelled"]),
)


@given(st.lists(CALLS, max_size=30), st.integers(1, 3000), st.floats(0.001, 3))
def test_no_interleaving_passes_a_ceiling(calls, tokens, usd):
    state, bus, billed = State([RunStarted("r", "", "", "", Budget(usd, tokens, 1, 1))]), Bus(), []
    waiting = {str(index) for index in range(len(calls))}

    def note(event):
        state.apply(event)
        bus.publish(event)
        accounts = state.accounts
        assert sum(billed) <= accounts.total.tokens + accounts.reserved_tokens <= tokens
        assert accounts.total.usd + accounts.reserved_usd <= usd + 1e-9

    ledger = Ledger(state, bus, note)

    async def make(name, worst, share, turns, ending):
        with anyio.CancelScope() as scope:
            async with ledger.reserve(name, "", "m", Cost(worst / 1000, worst)) as ticket:
                ticket.cost, used = None, 0 if ending == "free" else int(worst * share)
                billed.append(used)
                if ending == "cancelled":
                    scope.cancel()
                for _ in range(turns):
                    await anyio.lowlevel.checkpoint()
                if ending != "unknown":
                    ticket.cost = Cost(used / 1000, used)
        waiting.remove(name)
        bus.wake()

    async def spend():
        async with anyio.create_task_group() as group:
            for index, call in enumerate(calls):
                group.start_soon(make, str(index), *call)
            while waiting and (state.accounts.in_flight or not bus.stalled(waiting)):
                await bus.woken()
                bus.deliver()
            group.cancel_scope.cancel()

    anyio.run(spend)
    bus.close()
    assert not state.accounts.in_flight
    assert not any(ledger.fits(Cost(calls[int(name)][0] / 1000, calls[int(name)][0])) for name in waiting)
