"""One model's rate limits, shared by the whole team."""

from time import monotonic

from anyio import Lock, sleep
from anyio.lowlevel import checkpoint_if_cancelled


class _Rate:
    """Spreads units evenly over time, allowing a burst of one second's worth."""

    def __init__(self, per_minute: float) -> None:
        self._seconds_each = 60 / per_minute
        self._paid_until = 0.0

    def free_at(self, units: float) -> float:
        return self._paid_until - max(1 - units * self._seconds_each, 0)

    def take(self, units: float) -> None:
        self._paid_until = max(self._paid_until, monotonic()) + units * self._seconds_each


class Pacer:
    """Delays requests to keep within `rpm` and `tpm`, and pauses them all after a rate-limit error."""

    def __init__(self, rpm: float | None, tpm: float | None) -> None:
        self._requests = _Rate(rpm) if rpm else None
        self._tokens = _Rate(tpm) if tpm else None
        self._paused_until = 0.0
        self._queue = Lock(fast_acquire=True)

    def pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, monotonic() + seconds)

    async def admit(self, tokens: int) -> None:
        if not (self._requests or self._tokens or self._paused_until):
            await checkpoint_if_cancelled()
            return
        takes = [(rate, units) for rate, units in ((self._requests, 1), (self._tokens, tokens)) if rate]
        async with self._queue:
            while (delay := max([self._paused_until, *(r.free_at(n) for r, n in takes)]) - monotonic()) > 0:
                await sleep(delay)
            for rate, units in takes:
                rate.take(units)

    def correct(self, estimated: int, used: int) -> None:
        """Count tokens used beyond the estimate. None are given back, as providers count their own estimate."""
        if self._tokens and used > estimated:
            self._tokens.take(used - estimated)
