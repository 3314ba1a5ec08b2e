"""A live run: its journal and folds, and the services that its conversations share."""

import itertools
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import quote

import anyio

from crew.briefing import Briefer
from crew.drafts import Drafts
from crew.environment import Environment
from crew.ledger import Ledger
from crew.models.embeddings import ChargedEmbedder
from crew.models.endpoint import Endpoint
from crew.models.gateway import Gateway
from crew.recollection import Recollection
from crew.scheduler import Scheduler, Slots
from crew.stores import store_folder
from crew.teamfile.setup import Setup
from crew.workspace.shared import SharedWorkspace
from memory.recorder import Recorder
from memory.runs import RunFolder
from memory.versions import Versions
from protocols import events as ev
from protocols.bus import Bus
from protocols.records import Agent, Awaited
from protocols.state import State
from protocols.threads import Thread
from protocols.transcript import Transcripts
from roles.reflector import Schedule
from roles.supervisor import Supervisor
from roles.toolbox import Toolbox

Observer = Callable[[ev.Event, State], None]
_CROWD = 16


class Run:
    def __init__(
        self, folder: RunFolder, setup: Setup, root: Path, environment: Environment, endpoints: Mapping[str, Endpoint]
    ) -> None:
        self.id, self.folder, self.setup, self.team = folder.id, folder, setup, setup.team
        self.environment, self.check = environment, setup.check()
        self.state, self.transcripts, self.bus = State(), Transcripts(), Bus()
        self.supervisor = Supervisor(self.state, self.transcripts)
        self.reflections = Schedule(self.state)
        self.observers: list[Observer] = []
        self.interruptible: dict[str, anyio.CancelScope] = {}  # by thread
        self.scopes: dict[str, anyio.CancelScope] = {}  # by task
        self._turnstile = anyio.Semaphore(_CROWD, fast_acquire=True)

        self.recorder = Recorder(folder.journal_path, environment.secrets, self._fold)
        self.note, self.collect_mail = self.recorder.note, self.recorder.collect
        self.recorder.replay()
        self.scheduler = Scheduler(self.state)
        self.observers.append(lambda event, _: self.scheduler.observe(event))
        self._thread_numbers = itertools.count(1 + max((int(id[1:]) for id in self.state.threads), default=0))

        self.ledger = Ledger(self.state, self.bus, self.note)
        self.gateway = Gateway(endpoints, self.ledger, self.recorder.flush, self.notify)
        self.drafts = Drafts()
        self.versions = Versions(folder.path)
        self.workspace = SharedWorkspace(root, self.versions, environment.rules(root), self.record)
        self.review_slots = Slots(next((agent.count for agent in setup.agents() if agent.role == "critic"), 0))
        self.toolbox = Toolbox()
        self.briefer = Briefer(self)
        self.memory = self._memory(endpoints)

    def _memory(self, endpoints: Mapping[str, Endpoint]) -> Recollection | None:
        if not self.team.memory:
            return None
        name = self.team.embedder
        embedder = ChargedEmbedder(endpoints[name], self.ledger, self.recorder.flush) if name in endpoints else name
        return Recollection(store_folder(self.setup), embedder or None, self.notify)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        try:
            async with self.recorder.writing():
                yield
        finally:
            with anyio.CancelScope(shield=True):
                await self.gateway.aclose()
                if self.memory:
                    await self.memory.aclose()
            for store in (self.versions, self.recorder, self.bus):
                store.close()

    def _fold(self, event: ev.Event) -> None:
        self.state.apply(event)
        self.transcripts.apply(event, self.state)
        self.supervisor.observe(event)
        self.reflections.observe(event)
        self.bus.publish(event)
        for observer in self.observers:
            observer(event, self.state)
        match event:
            case ev.TaskEnded():
                self._forget(self.state.tasks[event.task].thread)
            case ev.ThreadClosed():
                self._forget(event.thread)
            case ev.Message(interrupt=True):
                for thread in self.state.mail.listeners(event.to):
                    if (scope := self.interruptible.get(thread.id)) and not thread.awaits:
                        scope.cancel()

    def _forget(self, thread: str) -> None:
        self.supervisor.forget(thread)
        if not (self.state.lead and self.state.lead.id == thread):  # a follow-up takes the manager's up again
            self.transcripts.pop(thread, None)

    async def record(self, events: Sequence[ev.Event]) -> None:
        for event in events:
            self.note(event)
        await self.recorder.flush()

    def notify(self, text: str) -> None:
        self.note(ev.Alert("notice", "", text))

    def judge(self, role: str) -> Agent | None:
        """The team's critic or reflector, unless its model is too small for a judgement to mean anything."""
        agent = self.state.agent_in(role)
        return agent if agent and not self.gateway.serving(agent.model).endpoint.tiny else None

    def new_thread_id(self) -> str:
        return f"c{next(self._thread_numbers)}"

    def headers(self, thread: Thread) -> dict[str, str]:
        """For each paid request, so that a gateway can attribute its cost."""
        names = {"X-Crew-Run": self.id, "X-Crew-Agent": thread.agent, "X-Crew-Task": thread.task_id}
        return {header: quote(name, safe="") for header, name in names.items() if name}

    def chain(self, thread: Thread) -> Iterator[Thread]:
        """A conversation, then those that wait for it."""
        yield thread
        if thread.parent:
            yield from self.chain(self.state.threads[thread.parent])

    def outermost(self, thread: Thread) -> Thread:
        return list(self.chain(thread))[-1]

    def open_threads(self) -> list[Thread]:
        return [thread for id in self.transcripts if not (thread := self.state.threads[id]).outcome]

    async def wait(self, thread: Thread, on: Awaited, until: Callable[[], object]) -> bool:
        """Wait without a slot. False if nothing could have ended the wait."""
        if until():
            return True
        self.note(ev.Waiting(on, thread=thread.id))
        async with self.without_slot(thread):
            fulfilled = await self.bus.wait(self.outermost(thread).id, on, until)
        self.note(ev.Waiting(None, thread=thread.id))
        return fulfilled

    @asynccontextmanager
    async def without_slot(self, thread: Thread) -> AsyncIterator[None]:
        *_, outer = chain = list(self.chain(thread))
        # A task under review keeps its slot, or the next could take it and wait for this very review to end.
        may_lend = outer.kind == "task" and all(link.kind != "review" for link in chain)
        if not (may_lend and self.scheduler.slots(outer.agent).release(outer.id)):
            yield
            return
        self.bus.ring()
        yield
        await self.take_slot(outer)

    async def take_slot(self, thread: Thread) -> None:
        await self.bus.wait(thread.id, "slot", lambda: self.scheduler.slots(thread.agent).claim(thread.id))

    async def queue_up(self) -> None:
        """Lets a crowd of conversations through a few at a time.

        The event loop takes all that are ready through each stage together, so the first of 500 replies would
        otherwise wait for the last to be dealt with before its next request went out.
        """
        if len(self.state.busy) > _CROWD:
            async with self._turnstile:
                await anyio.lowlevel.checkpoint()

    async def unpaused(self, thread: Thread) -> None:
        self.collect_mail()
        await self.wait(thread, "person", lambda: not self.state.paused)
