"""Runs many unattended runs under one budget, apart from the user's own runs. A finished one is never repeated."""

import hashlib
import json
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path

from crew.launch.launcher import first_events, fixed_tasks
from crew.launch.locks import hold
from crew.launch.readiness import Say, endpoints_of, price_warnings
from crew.learning.shared_budget import SharedBudget, SharedLedger
from crew.memory.home import crew_home
from crew.memory.journal.runs import SPENDING_EVENTS, RunFolder
from crew.models.pacing import Pacer
from crew.protocols import events as ev
from crew.protocols.errors import CrewError, Halt
from crew.protocols.records import Budget
from crew.protocols.state import State
from crew.runtime.coordinator import Coordinator
from crew.runtime.run import Run
from crew.runtime.stores import lessons_of
from crew.teamfile.environment import Environment
from crew.teamfile.schema import LOCAL
from crew.teamfile.setup import Setup
from crew.tools import preflight

_UNATTENDED_ANSWERS = {
    "question": "Nobody is there to answer. Decide for yourself, and go on.",
    "approval": "Nobody is there to approve it.",
}


class RunGroup:
    """A set of runs that share a budget and rate limits. Its folder is a Crew home, so `crew log` can read it."""

    def __init__(self, setup: Setup, budget: Budget, say: Say, secret_file: Path | None = None) -> None:
        self.setup, self.spending, self.lessons = setup, SharedBudget(budget), lessons_of(setup)
        # A cases file may be installed among the packages that commands can read.
        self.environment = Environment(setup, also_hidden=secret_file)
        self.endpoints = endpoints_of(setup, self.environment, say)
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
        """Lock the group's folder and load its earlier spending. With `fresh`, earlier runs are moved aside."""
        self.home, self._workspaces = crew_home() / "benches" / name, workspaces
        with ExitStack() as locks:
            if not hold(self.home / "owner.lock", locks):
                raise CrewError("The same command is running in another process. Wait for it, or stop it.")
            if fresh and (self.home / "runs").exists():
                (self.home / "runs").rename(self.home / f"earlier-{secrets.token_hex(4)}")
            for journal in list(self.home.glob("runs/*/journal.db")):
                if (folder := RunFolder(journal.parent)).last_seq():
                    self.spending.accounts[folder.id] = folder.state(only=SPENDING_EVENTS).accounts
            yield

    def folder(self, name: str) -> RunFolder:
        return RunFolder(self.home / "runs" / name)

    async def run(self, name: str, setup: Setup, goal: str, populate: Callable[[Path], None]) -> State:
        """Start or resume a run, and return its final state. Raises `Halt` if it stops without a result."""
        folder, total = self.folder(name), self.spending.budget
        budget = Budget(total.usd, total.tokens, total.minutes, setup.team.budget.steps_per_task)
        state = folder.state() if folder.last_seq() else None
        if state and not Path(state.started.workspace).is_dir():  # start again; what it spent still counts
            lost = folder.path.rename(f"{folder.path}.lost-{secrets.token_hex(2)}")
            self.spending.accounts[lost.name], state = self.spending.accounts.pop(name), None
        if state and _has_result(state):
            return state
        # A path in place of a store's name gives the run a memory of its own.
        team = setup.team.model_copy(update={"memory": setup.team.memory and str(folder.path / "memory")})
        setup = setup.model_copy(update={"team": team})
        opening: list[ev.Event] = [ev.RunResumed(), ev.BudgetSet(budget)]
        root = Path(state.started.workspace) if state else self._workspace(name, populate)
        if not state:
            opening = first_events(name, goal, root, setup, self.environment, fixed_tasks(setup, root), budget)
        with ExitStack() as locks:
            hold(folder.lock_path, locks)
            run = self._assemble(folder, setup, root)
            await Coordinator(run).drive(opening)
        if run.journal.recorder.failure or not _has_result(run.journal.state):
            raise Halt(run.journal.state.reason)
        return run.journal.state

    def _assemble(self, folder: RunFolder, setup: Setup, root: Path) -> Run:
        """Build a run that shares the group's budget, rate limits and lessons, and never waits for a person."""
        run = Run(
            folder, setup, root, self.environment, self.endpoints, partial(SharedLedger, self.spending), self.lessons
        )
        self.spending.accounts[folder.id] = run.journal.state.accounts
        for model in run.gateway.models.values():
            spec = model.endpoint.spec
            model.pacer = _pacer(spec.base_url, spec.name, spec.rpm, spec.tpm)

        def answer(event: ev.Event, _: State) -> None:
            if isinstance(event, ev.Asked):
                run.journal.note(ev.Answered(event.id, _UNATTENDED_ANSWERS[event.kind]))

        run.journal.subscribe(answer)
        return run

    def _workspace(self, name: str, populate: Callable[[Path], None]) -> Path:
        if (parent := self._workspaces.resolve()).is_relative_to(crew_home()):
            raise CrewError(f"Workspaces cannot be inside Crew's own folder, {crew_home()}. Go to another folder.")
        try:
            parent.mkdir(parents=True, exist_ok=True)
            populate(root := Path(tempfile.mkdtemp(prefix=f"{name}-", dir=parent)))
        except OSError as error:
            raise CrewError(f"Cannot make a workspace in {parent}: {error.strerror}.") from error
        return root


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:10]


@cache
def _pacer(url: str, model: str, rpm: float | None, tpm: float | None) -> Pacer:
    """A rate limit holds for all the runs together."""
    return Pacer(rpm, tpm)


def _has_result(state: State) -> bool:
    """Running out of time is a result. Running out of money, or losing the server, is not."""
    return state.status in ("done", "failed") or state.seconds() >= state.budget.minutes * 60
