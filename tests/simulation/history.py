"""The journals on the simulated machine, as they stood when its last process ended."""

import copy
import sqlite3
from contextlib import closing

import msgspec

from crew.memory.journal.runs import RunFolder
from crew.protocols import events as ev
from crew.protocols.state import State

_decode = msgspec.json.Decoder(ev.AnyEvent).decode


class History:
    def __init__(self, home):
        self._home = home
        self.events, self.states, self.stored = {}, {}, b""  # the first two by run
        self.committed, self.lost = {}, []  # the events before the last process's power cut, and those that it took
        self.lost_usd = 0.0  # reserved for all the calls that power cuts have taken

    def copy(self):
        return copy.copy(self)

    def read_without_syncing(self):
        return {run: [_decode(body) for body in rows] for run, rows in self._rows().items()}

    def read(self, before_cut=None):
        rows = self._rows()
        self.stored = b"".join(body for bodies in rows.values() for body in bodies)
        self.events = {run: [_decode(body) for body in bodies] for run, bodies in rows.items()}
        self.states = {run: State(events) for run, events in self.events.items()}
        for state in self.states.values():
            state.mark_dead()
        self.committed = before_cut or self.events
        self.lost = [event for run, had in self.committed.items() for event in had[len(self.events.get(run, ())) :]]
        self.lost_usd += sum(event.reserved.usd for event in self.lost if isinstance(event, ev.CallStarted))

    def _rows(self):
        found = {}
        for path in sorted([*self._home.glob("runs/*/journal.db"), *self._home.glob("batches/b/runs/*/journal.db")]):
            with closing(sqlite3.connect(path)) as db:
                if bodies := [body for (body,) in db.execute("SELECT body FROM events ORDER BY seq")]:
                    found[RunFolder(path.parent)] = bodies
        return found

    def all_done(self, count):
        return sum(state.status == "done" for state in self.states.values()) >= count

    def second_step(self, run):
        """The number of the call that follows a run's first reply."""
        events = self.events[run]
        first = next(place for place, event in enumerate(events) if isinstance(event, ev.Replied))
        return next(event.call for event in events[first:] if isinstance(event, ev.CallStarted))
