"""Builds the parts of a run, hands each what it needs, and closes them afterwards."""

from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import Executor
from contextlib import asynccontextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from msgspec import Struct

from crew.memory.journal.runs import RunFolder
from crew.memory.lessons import Lessons
from crew.memory.versions import Versions
from crew.models.endpoint import Endpoint
from crew.models.gateway import Gateway
from crew.models.ledger import Ledger
from crew.models.model import Model
from crew.protocols.bus import Bus
from crew.protocols.errors import CrewError
from crew.protocols.events import Event, Planned, RunStarted
from crew.protocols.records import Agent
from crew.protocols.secrets import MASK
from crew.protocols.state import State
from crew.roles.toolbox import Toolbox
from crew.runtime.attempts import Attempts
from crew.runtime.briefing import Briefer, Requests
from crew.runtime.briefing.files import Files
from crew.runtime.briefing.recalled import Recalled
from crew.runtime.drafts import Drafts
from crew.runtime.endings import Endings
from crew.runtime.live_journal import LiveJournal
from crew.runtime.scheduler import Scheduler
from crew.runtime.stores import lessons_of, store_folder
from crew.runtime.waits import Waits
from crew.runtime.workspace_secrets import WorkspaceSecrets
from crew.teamfile.environment import Environment
from crew.teamfile.setup import Setup
from crew.workspace.shared import SharedWorkspace

if TYPE_CHECKING:
    from crew.runtime.proof.prover import Prover
    from crew.runtime.run_memory import RunMemory

MakeLedger = Callable[[State, Bus, Callable[[Event], None]], Ledger]


class Shared(Struct, frozen=True):
    """What the runs of a batch or an evaluation have in common."""

    make_ledger: MakeLedger
    models: Mapping[str, Model]  # with their connections and rate limits
    lessons: Lessons
    # Few threads serve them all, since each costs CPU to start, and keeps memory after it ends.
    starting: anyio.CapacityLimiter
    writers: Executor  # of the journals


class Run:
    """Only the `Coordinator` and each conversation's `LocalContext` use the whole of it."""

    def __init__(
        self,
        folder: RunFolder,
        setup: Setup,
        root: Path,
        environment: Environment,
        endpoints: Mapping[str, Endpoint],
        shared: Shared | None = None,
    ) -> None:
        self.folder, self.environment = folder, environment
        versions = Versions(folder.path)
        self.env_files = WorkspaceSecrets(root, environment.secrets)
        recall = partial(self.env_files.recall, versions=versions)
        self.journal = journal = LiveJournal(folder.journal_path, environment.secrets, before_replay=recall)
        self._writers = shared.writers if shared else None
        self.setup = setup = _with_secrets(setup, journal)
        self.scheduler = Scheduler(journal.state)
        journal.subscribe(lambda event, _: self.scheduler.observe(event))
        reviews_at_once = next((agent.count for agent in setup.agents() if agent.role == "critic"), 0)
        self.waits = Waits(journal, self.scheduler, reviews_at_once)
        self.endings = Endings(journal, setup.team.attempts)

        ledger = (shared.make_ledger if shared else Ledger)(journal.state, journal.bus, journal.note)
        models = shared.models if shared else None
        self.gateway = Gateway(endpoints, ledger, journal.recorder.flush, journal.notify, models)
        self.drafts = Drafts(environment.secrets)
        self.workspace = SharedWorkspace(root, versions, environment.rules(root), journal.record, journal.state)
        self.toolbox = Toolbox()
        has_notes = setup.team.memory or setup.team.knowledge
        self.memory = _open_memory(setup, endpoints, ledger, journal) if has_notes else None

        files = Files(self.workspace.view("", None), self.workspace.versions, environment.secrets)
        recalled = Recalled(journal, shared.lessons if shared else lessons_of(setup), self.memory)
        self.briefer = Briefer(setup, journal, self.gateway, files, recalled)
        self.attempts = Attempts(journal, self.workspace, files)
        self.requests = Requests(setup, journal, self.toolbox, files, recalled)

    @cached_property
    def prover(self) -> "Prover":
        from crew.runtime.proof.prover import Prover  # a run with no check never loads it

        return Prover(self.journal, self.workspace, self.setup.team.tests)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        try:
            async with self.journal.recorder.writing(self._writers):
                yield
        finally:
            with anyio.CancelScope(shield=True):
                await self.gateway.aclose()
                if self.memory:
                    await self.memory.aclose()
                self.workspace.presence.close()
                self.workspace.versions.close()
                self.journal.bus.close()
                await self.journal.recorder.aclose(self._writers)

    def judge(self, role: str) -> Agent | None:
        """The team's critic or reflector, unless its model is too small for a judgement to mean anything."""
        agent = self.journal.state.agent_in(role)
        return agent if agent and not self.gateway.serving(agent.model).endpoint.tiny else None


def _with_secrets(setup: Setup, journal: LiveJournal) -> Setup:
    """A resumed run's team, with the secrets back in its checks. Refuses to go on with a check or path that changed."""
    state = journal.state
    to_do = [task.task for task in state.tasks.values() if task.open]
    for event in journal.recorder.incomplete:
        tasks = [task for task in event.tasks if task in to_do] if isinstance(event, Planned) else []
        used = [(task.check, task.inputs, task.outputs) for task in tasks]
        if MASK in str([used, setup.check() if isinstance(event, RunStarted) else ""]):
            journal.close()
            raise CrewError(
                "A check or a path of this run holds a secret that is not set any more. "
                "Give its variable or .env file the value that it had, or start a new run."
            )
    if journal.shown is state or MASK not in setup.model_dump_json():
        return setup
    return Setup.model_validate(state.started.setup | {"program": setup.program})


def _open_memory(setup: Setup, endpoints: Mapping[str, Endpoint], ledger: Ledger, journal: LiveJournal) -> "RunMemory":
    from crew.models.embeddings import ChargedEmbedder
    from crew.runtime.run_memory import RunMemory

    name = setup.team.embedder
    embedder = ChargedEmbedder(endpoints[name], ledger, journal.recorder.flush) if name in endpoints else name
    folder = store_folder(setup) if setup.team.memory else None
    return RunMemory(folder, embedder or None, journal.notify, journal.secrets, setup.team.knowledge)
