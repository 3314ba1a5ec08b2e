"""The model of the Calls view: a run's calls and their totals, read from its journal only once they are wanted."""

from contextlib import closing
from dataclasses import dataclass, field
from operator import attrgetter

from crew.memory.journal.runs import RunFolder
from crew.protocols.calls import Calls, ModelCall, Total, total, totals_by
from crew.protocols.state import State


@dataclass(frozen=True)
class Costs:
    calls: dict[int, ModelCall] = field(default_factory=dict)  # with those that a fork copied
    whole: Total = field(default_factory=lambda: total(()))  # the totals are of the run's own calls
    groups: dict[str, dict[str, Total]] = field(default_factory=dict)  # by agent, by task and by model
    forked_from: str = ""


class CostReader:
    def __init__(self, folder: RunFolder) -> None:
        self._folder, self._state, self._calls, self._seq = folder, State(), Calls(), 0

    def read(self, live: bool) -> Costs:
        """Fold the new events. The first time, that is the whole journal, so call it in a thread."""
        with closing(self._folder.journal()) as journal:
            for seq, event in journal.read(self._seq):
                self._state.apply(event)
                self._calls.apply(seq, event, self._state)
                self._seq = seq
        if not live:
            self._calls.abandon()
        own, forked = self._calls.sent(), self._calls.forked
        groups = {group: totals_by(own, attrgetter(group)) for group in ("agent", "task", "model")}
        calls = {call.n: call for call in (*self._calls.sent(copied=True), *own)}
        return Costs(calls, total(own), groups, forked.run if forked else "")
