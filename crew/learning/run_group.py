"""Runs many unattended runs under one budget, apart from the user's own runs. A finished one is never repeated."""

import hashlib
import json
import secrets
import tempfile
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path

import anyio

from crew.cluster import IN_PROCESS
from crew.launch.empty_workspace import make_folder
from crew.launch.launcher import Launch, first_events, fixed_tasks, stored_setup
from crew.launch.locks import hold
from crew.launch.models import change_of_models, pinned
from crew.launch.readiness import Say, endpoints_of, price_warnings
from crew.learning.shared_budget import SharedBudget, SharedLedger
from crew.memory.home import crew_home
from crew.memory.journal.runs import SPENDING_EVENTS, RunFolder
from crew.models.model import Model
from crew.models.pacing import Pacer
from crew.protocols import events as ev
from crew.protocols.errors import CrewError, Halt
from crew.protocols.records import Budget
from crew.protocols.state import State
from crew.runtime.run import Shared
from crew.runtime.stores import lessons_of
from crew.teamfile.environment import Environment
from crew.teamfile.schema import LOCAL
from crew.teamfile.setup import Setup
from crew.tools import preflight

Populate = Callable[[Path], None]  # lays out a new workspace
_WRITERS = 4  # threads, for all journals


class RunGroup:
    """Runs that share a budget, rate limits and connections. They are started inside `connected`."""

    home: Path  # laid out as a Crew home, so `crew log` can read it
    workspaces: Path
    starting: anyio.CapacityLimiter  # these two while it is connected
    writers: ThreadPoolExecutor

    def __init__(self, setup: Setup, budget: Budget, say: Say, secret_file: Path | None = None) -> None:
        self.setup, self.spending, self.lessons = setup, SharedBudget(budget), lessons_of(setup)
        # A cases file may be installed among the packages that commands can read.
        self.environment = Environment(setup, also_hidden=secret_file)
        self.endpoints = endpoints_of(setup, self.environment, say)
        self.models: dict[str, Model] = {}  # while it is connected
        self.pacers: dict[tuple[object, ...], Pacer] = {}
        self._pinned = pinned(setup, self.endpoints).models
        for warning in price_warnings(self.endpoints, setup.team.budget.usd is not None):
            say(warning)
        for warning in preflight(setup, self.environment):
            say(warning)

    @property
    def model(self) -> str:
        used = (self.endpoints[agent.model].spec.name for agent in self.setup.team.agents.values())
        return ", ".join(dict.fromkeys(used))

    @property
    def embedded(self) -> bool:
        return any(endpoint.spec.name.startswith(LOCAL) for endpoint in self.endpoints.values())

    def identity(self) -> object:
        """Everything that affects the results, except the budget totals, which may be raised between tries."""
        return [
            self.setup.model_dump(mode="json", exclude={"team": {"budget": {"usd", "tokens", "minutes"}}}),
            self.spending.budget.minutes,
            [agent.prompt for agent in self.setup.agents()],
            {entry: [endpoint.spec.name, endpoint.spec.base_url] for entry, endpoint in self.endpoints.items()},
            [(lesson.agent, lesson.text) for lesson in self.lessons.newest_first()],
            [Path(file).read_bytes().hex() for file in self.setup.team.tools],
        ]

    @contextmanager
    def open(self, name: str, workspaces: Path, fresh: bool = False) -> Iterator[None]:
        """Lock a folder for the group, and load its earlier spending. With `fresh`, earlier runs are moved aside."""
        self.home, self.workspaces = crew_home() / "benches" / name, workspaces
        with owning(self.home):
            if fresh and (self.home / "runs").exists():
                (self.home / "runs").rename(self.home / f"earlier-{secrets.token_hex(4)}")
            for journal in list(self.home.glob("runs/*/journal.db")):
                if (folder := RunFolder(journal.parent)).last_seq():
                    self.spending.add_earlier(folder.state(only=SPENDING_EVENTS).accounts.total)
            yield

    def folder(self, name: str) -> RunFolder:
        return RunFolder(self.home / "runs" / name)

    def stored(self, name: str) -> State | None:
        """A run as its journal has it. None if it has not started."""
        folder = self.folder(name)
        return folder.state() if folder.journal_path.exists() and folder.last_seq() else None

    async def finish(self, name: str, setup: Setup, goal: str, populate: Populate | None = None) -> State:
        """Start or resume a run, and return its final state. Raises `Halt` if it stops without a result."""
        state, total = self.stored(name), self.spending.budget
        if state and not Path(state.started.workspace).is_dir():  # start again; what it spent still counts
            (path := self.folder(name).path).rename(f"{path}.lost-{secrets.token_hex(2)}")
            state = None
        if not (state and _has_result(state)):
            budget = Budget(total.usd, total.tokens, total.minutes, setup.team.budget.steps_per_task)
            launch = self.launch(name, setup, goal, budget, state, populate)
            await launch.go()
            state = launch.state
        assert state is not None
        if not _has_result(state):
            raise Halt(state.reason)
        return state

    def launch(
        self, name: str, setup: Setup, goal: str, budget: Budget, stored: State | None, populate: Populate | None = None
    ) -> Launch:
        """Prepare a new run, or else the `stored` one, which keeps its team and moves to the group's models."""
        folder = self.folder(name)
        with ExitStack() as locks:
            if not hold(folder.lock_path, locks):
                raise CrewError(f"Run '{name}' is live in another process. Wait for it, or stop it.")
            if stored:
                root, before = Path(stored.started.workspace), stored_setup(stored, setup.program)
                with _making_workspace_in(root.parent):  # an empty one was removed
                    make_folder(root)
                setup = before.model_copy(update={"models": before.models | self._pinned})
                opening: list[ev.Event] = [ev.RunResumed(), ev.BudgetSet(budget)]
                if setup.models != before.models:
                    opening.append(change_of_models(before, setup, self.environment))
            else:
                # A path in place of a store's name gives the run a memory of its own.
                team = setup.team.model_copy(update={"memory": setup.team.memory and str(folder.path / "memory")})
                setup = setup.model_copy(update={"team": team, "models": self._pinned})
                root = self._workspace(name, populate)
                opening = first_events(name, goal, root, setup, self.environment, fixed_tasks(setup, root), budget)
            shared = Shared(
                partial(SharedLedger, self.spending), self.models, self.lessons, self.starting, self.writers
            )
            parts = folder, setup, root, self.environment, self.endpoints, opening, locks.pop_all(), IN_PROCESS
            return Launch(*parts, unattended=True, shared=shared)

    def _workspace(self, name: str, populate: Populate | None) -> Path:
        if (parent := self.workspaces.resolve()).is_relative_to(crew_home()):
            raise CrewError(f"Workspaces cannot be inside Crew's own folder, {crew_home()}. Go to another folder.")
        with _making_workspace_in(parent):
            make_folder(parent)
            root = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=parent))
            if populate:
                populate(root)
        return root


@contextmanager
def _making_workspace_in(parent: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CrewError(f"Cannot make a workspace in {parent}: {error.strerror}.") from error


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:10]


@contextmanager
def owning(home: Path) -> Iterator[None]:
    with ExitStack() as locks:
        if not hold(home / "owner.lock", locks):
            raise CrewError("The same command is running in another process. Wait for it, or stop it.")
        yield


@asynccontextmanager
async def connected(groups: Iterable[RunGroup]) -> AsyncIterator[None]:
    """Keep the groups' models open. A model's rate limit holds for all their runs together, also in a later block."""
    models: list[Model] = []
    pacers: dict[tuple[object, ...], Pacer] = {}
    starting, writers = anyio.CapacityLimiter(1), ThreadPoolExecutor(_WRITERS, "journal")
    try:
        for group in groups:
            pacers.update(group.pacers)
            group.pacers, group.starting, group.writers = pacers, starting, writers
            for entry, endpoint in group.endpoints.items():
                models.append(model := Model(endpoint))
                spec = endpoint.spec
                model.pacer = pacers.setdefault((spec.base_url, spec.name, spec.rpm, spec.tpm), model.pacer)
                group.models[entry] = model
        yield
    finally:
        writers.shutdown()
        with anyio.CancelScope(shield=True):
            for model in models:
                await model.provider.aclose()


def _has_result(state: State) -> bool:
    """Running out of time is a result. Running out of money, or losing the server, is not."""
    return state.status in ("done", "failed") or state.seconds() >= state.budget.minutes * 60
