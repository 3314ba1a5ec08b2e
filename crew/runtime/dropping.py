"""Decides when dropping a conversation's stale results and call arguments saves more than it costs."""

from crew.protocols.transcript import Transcript

LATEST_STEPS = 8  # these stay whole
LEAST_DROPPED = 64_000  # characters
# After a drop the provider's cache misses, and what is left costs up to 1.25 times the input price instead of 0.1.
_MISS_IN_READS = 12


class Stale:
    """Counts what a conversation could drop, as each step ceases to be one of the latest."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._since = self.upto = 0
        self.size = 0  # in characters
        self._carried = 0  # the size, summed over the requests that have sent it

    def count(self) -> None:
        transcript = self._transcript
        if (since := max(transcript.start, transcript.dropped)) != self._since:
            self._since, self.upto, self.size, self._carried = since, since, 0, 0
        while self.upto < len(transcript.exchanges) - LATEST_STEPS:
            bulk = transcript.exchanges[self.upto].bulk()
            self.size += min(bulk, transcript.widths.get(self.upto, bulk))
            self._carried += self.size
            self.upto += 1

    def worth_dropping(self, request_size: int) -> bool:
        """True once reading it from the cache, step after step, has cost as much as the miss that a drop causes."""
        return self.size >= LEAST_DROPPED and self._carried >= _MISS_IN_READS * (request_size - self.size)
