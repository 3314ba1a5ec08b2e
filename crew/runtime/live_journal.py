"""The journal of a run in progress, with the state that is folded from it as each event is added."""

import copy
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path

from crew.memory.journal.recorder import Recorder
from crew.memory.journal.store import Journal
from crew.protocols import events as ev
from crew.protocols.bus import Bus
from crew.protocols.prompts import Prompts
from crew.protocols.secrets import Secrets
from crew.protocols.state import State
from crew.protocols.text import one_line
from crew.protocols.threads import Thread
from crew.protocols.transcript import Transcripts
from crew.roles.supervision.reflector import Schedule
from crew.roles.supervision.supervisor import Supervisor

Observer = Callable[[ev.Event, State], None]


class LiveJournal:
    """Replays what the journal holds already, so a resumed run starts from the state in which it stopped."""

    def __init__(self, path: Path, secrets: Secrets, before_replay: Callable[[Journal], None] | None = None) -> None:
        self.state, self.transcripts, self.bus = State(), Transcripts(), Bus()
        self.secrets, self.prompts = secrets, Prompts()
        self.shown = self.state  # what observers see: a masked copy, once a command, check or path holds a secret
        self.supervisor = Supervisor(self.state, self.transcripts)
        self.reflections = Schedule(self.state)
        self._subscribers: list[Observer] = []
        self._observers: list[Observer] = []
        self.on_fault: Callable[[Exception], None] | None = None  # stops the run
        self.recorder = Recorder(path, secrets, self._fold, self._fold)
        self.note, self.collect_mail = self.recorder.note, self.recorder.collect
        self.recorder.replay(before_replay)
        self._thread_numbers = itertools.count(1 + max((int(id[1:]) for id in self.state.threads), default=0))

    def subscribe(self, subscriber: Observer) -> None:
        """Pass each new event to a part of the run. If it raises, the error goes to `on_fault`."""
        self._subscribers.append(subscriber)

    def add_observer(self, observer: Observer) -> None:
        """Pass each new event to something that only watches. If it raises, it is dropped and the run goes on."""
        self._observers.append(observer)

    async def record(self, events: Sequence[ev.Event]) -> None:
        """Add events, and wait until they are on disk."""
        for event in events:
            self.note(event)
        await self.recorder.flush()

    def notify(self, text: str) -> None:
        """Tell the user something."""
        self.note(ev.Alert("notice", "", text))

    def new_thread_id(self) -> str:
        return f"c{next(self._thread_numbers)}"

    def open_threads(self) -> list[Thread]:
        return [thread for id in self.transcripts if not (thread := self.state.threads[id]).outcome]

    def close(self) -> None:
        self.recorder.close()
        self.bus.close()

    def _fold(self, event: ev.Event, view: ev.Event | None = None) -> None:
        if view is None:
            view = event
        elif self.shown is self.state:
            self.shown = copy.deepcopy(self.state)
        self.state.apply(event)
        if self.shown is not self.state:
            self.shown.apply(view)
        self.transcripts.apply(view, self.state)
        self.prompts.apply(view)
        try:
            self.supervisor.observe(event)
            self.reflections.observe(event)
            self.bus.publish(event)
            for subscriber in self._subscribers:
                subscriber(event, self.state)
        except Exception as error:  # raising here would split events that must be recorded together
            if not self.on_fault:
                raise
            self.on_fault(error)
        self._tell_observers(view)
        if isinstance(event, (ev.TaskEnded, ev.Retried)):
            self._forget(self.state.tasks[event.task].thread)
        elif isinstance(event, ev.ThreadClosed) and self.state.threads[event.thread].kind != "task":
            self._forget(event.thread)

    def _tell_observers(self, event: ev.Event) -> None:
        errors = []
        for observer in list(self._observers):
            try:
                observer(event, self.shown)
            except Exception as error:  # noqa: BLE001 - an observer must never stop the run
                self._observers.remove(observer)
                errors.append(repr(error))
        for text in errors:  # afterwards, so that the other observers get events in order
            self.notify(f"The run goes on without an observer, which failed: {one_line(self.secrets.scrub(text), 300)}")

    def _forget(self, thread: str) -> None:
        """Free the memory of a conversation that has ended. The manager's may go on after a person's message."""
        self.supervisor.forget(thread)
        if not (self.state.lead and self.state.lead.id == thread):
            self.transcripts.pop(thread, None)
