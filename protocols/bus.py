"""Lets agents wait for a condition on the run's state, and wakes them when an event makes it true."""

from collections.abc import Callable, Collection

import anyio
from msgspec import Struct, field

from crew.protocols import events as ev
from crew.protocols.records import Awaited

# Only these can end a wait, so the far more common events of a conversation wake nobody.
_WAKING = (ev.Posted, ev.Planned, ev.TaskEnded, ev.Retried, ev.ThreadClosed)
# When everyone waits, the first of these that anyone waits for is given up.
_GIVE_UP_ORDER: tuple[Awaited, ...] = ("message", "parts", "news")


class _Wait(Struct):
    on: Awaited
    until: Callable[[], object]
    over: anyio.Event = field(default_factory=anyio.Event)
    fulfilled: bool = True


class Bus:
    """The waits in a run. A waiter is named by its outermost conversation, and waits for one thing at a time."""

    def __init__(self) -> None:
        self._waits: dict[str, _Wait] = {}
        self._send, self._receive = anyio.create_memory_object_stream[None](1)

    def publish(self, event: ev.Event) -> None:
        if isinstance(event, _WAKING) or (self._waits and isinstance(event, ev.CallEnded)):
            self.wake()

    def wake(self) -> None:
        """Wake the caller of `woken`, which then checks the waits with `deliver`."""
        if not self._send.statistics().current_buffer_used:
            self._send.send_nowait(None)

    async def woken(self) -> None:
        await self._receive.receive()

    async def wait(self, waiter: str, on: Awaited, until: Callable[[], object]) -> bool:
        """False if the wait was given up. `until` is never called again once it was true, so it may claim a thing."""
        if until():
            return True
        wait = self._waits[waiter] = _Wait(on, until)
        self.wake()
        try:
            await wait.over.wait()
            await anyio.lowlevel.checkpoint_if_cancelled()
        finally:
            self._waits.pop(waiter, None)
        return wait.fulfilled

    def deliver(self) -> None:
        for waiter, wait in list(self._waits.items()):
            if wait.until():
                self._waits.pop(waiter).over.set()

    def stalled(self, waiters: Collection[str]) -> set[Awaited]:
        """What they wait for, if every one of them waits."""
        if len(self._waits) < len(waiters) or not all(waiter in self._waits for waiter in waiters):
            return set()
        return {self._waits[waiter].on for waiter in waiters}

    def give_up_one(self, waiters: Collection[str]) -> None:
        for on in _GIVE_UP_ORDER:
            for waiter, wait in reversed(self._waits.items()):
                if wait.on == on and waiter in waiters:
                    wait.fulfilled = False
                    self._waits.pop(waiter).over.set()
                    return

    def close(self) -> None:
        self._send.close()
        self._receive.close()
