"""Starts and resumes a run."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio
from msgspec.structs import replace

from crew.cluster import IN_PROCESS, choose_engine, open_engine
from crew.launch import empty_workspace
from crew.launch.branches import copies
from crew.launch.dead_runs import mark_live, take_over
from crew.launch.locks import hold, lock_workspace
from crew.launch.models import change_of_models, pinned, with_models_of
from crew.launch.readiness import Say, endpoints_of, price_warnings, start_warnings
from crew.launch.unattended import answer_for_nobody
from crew.memory.journal.runs import RunFolder, new_run
from crew.memory.journal.store import SCHEMA as JOURNAL
from crew.memory.journal.store import row
from crew.models.endpoint import Endpoint
from crew.protocols import events as ev
from crew.protocols.errors import CrewError
from crew.protocols.planning import PlanRefused, idle_schema, resolve_plan
from crew.protocols.records import Budget, Task
from crew.protocols.result import Result, result_of
from crew.protocols.state import State
from crew.protocols.tasks import TEAM_CHECK
from crew.runtime.coordinator import Coordinator
from crew.runtime.live_journal import LiveJournal, Observer
from crew.runtime.run import Run, Shared
from crew.teamfile.environment import Environment
from crew.teamfile.program import NO_PROGRAM, Program
from crew.teamfile.setup import Setup
from crew.teamfile.team import implied_plan
from crew.tracing import traced
from crew.workspace.protection import Globs

MAX_GOAL = 200_000  # characters


@dataclass
class Launch:
    """A run that is ready to start, with its locks held by this process."""

    folder: RunFolder
    setup: Setup
    root: Path
    environment: Environment
    endpoints: dict[str, Endpoint]
    opening: list[ev.Event]
    locks: ExitStack
    engine: ev.EngineChosen
    unattended: bool = False
    shared: Shared | None = None  # for one of a group of runs
    keeps_empty_workspace: bool = True
    on_commit: Callable[[], None] | None = None  # called whenever events have reached the disk
    state: State | None = None  # set by `go`
    journal: LiveJournal | None = None  # set by `go`

    async def go(self, observers: Sequence[Observer] = ()) -> Result:
        """Run to the end, and release the locks."""
        models = self.setup.models | {entry: endpoint.spec for entry, endpoint in self.endpoints.items()}
        with self.locks:
            if not self.keeps_empty_workspace:
                self.locks.callback(empty_workspace.remove_if_empty, self.folder, self.root)
            async with traced(models, lambda text: self.opening.append(ev.Alert("notice", "", text))) as tracers:
                with anyio.CancelScope(shield=True):  # even a run that is interrupted at once records that
                    limiter = self.shared.starting if self.shared else None
                    run = await anyio.to_thread.run_sync(self._assemble, limiter=limiter)
                self.journal, run.journal.recorder.on_commit = run.journal, self.on_commit
                for observer in (*observers, *tracers):
                    run.journal.add_observer(observer)
                if self.unattended:
                    answer_for_nobody(run.journal)
                self.state = state = run.journal.state
                await Coordinator(run, partial(open_engine, self.engine)).drive(self.opening)
            if state.started.branch and state.status == "done":
                with anyio.CancelScope(shield=True):
                    await self._commit_to_branch(state)
            return result_of(state)

    def _assemble(self) -> Run:
        """Too slow for the event loop: it creates stores, imports a provider and replays the journal."""
        if not self.shared:  # a group's run has a new folder, in which no other run works
            take_over(self.folder, self.root)
            mark_live(self.folder, self.root, self.locks)
        if not self.keeps_empty_workspace:
            empty_workspace.forget_removal(self.folder)
        return Run(self.folder, self.setup, self.root, self.environment, self.endpoints, self.shared)

    async def _commit_to_branch(self, state: State) -> None:
        from crew.launch.branches.commit import commit_to_branch

        secrets = self.environment.secrets
        outcome = await anyio.to_thread.run_sync(commit_to_branch, self.folder, state, secrets)
        events = [secrets.scrub_event(event) for event in outcome]
        with closing(self.folder.journal()) as journal:
            journal.append([row(event) for event in events])
        for event in events:
            state.apply(event)


def start(
    setup: Setup,
    goal: str | None,
    workspace: Path | None,
    id: str | None,
    say: Say,
    engine: str | None = None,
    scheduler: str | None = None,
    branch: str | None = None,
) -> Launch:
    """With a `branch`, the run works on a private copy of the workspace, which is the current folder by default."""
    if len(goal := setup.goal(goal)) > MAX_GOAL:
        raise CrewError(f"A goal takes up to {MAX_GOAL:,} characters. Put the rest in a file in the workspace.")
    chosen = choose_engine(engine, scheduler)
    folder = new_run(id)
    if branch is not None:
        return _start_on_copy(folder, setup, goal, workspace, branch, say, chosen)
    root = (workspace or Path("crew-work", folder.id)).expanduser().resolve()
    return _start_in(root, folder, setup, goal, say, chosen, claimed=False)


def _start_on_copy(
    folder: RunFolder, setup: Setup, goal: str, workspace: Path | None, branch: str, say: Say, chosen: ev.EngineChosen
) -> Launch:
    from crew.launch.branches.private_copy import make_copy, source_for

    source = source_for(branch, workspace)
    with ExitStack() as locks, ExitStack() as on_failure:
        _claim(folder, locks)  # first, since the copy goes by the run's id
        on_failure.callback(copies.remove, copies.place_of(folder))
        say(f"Copying HEAD of {source.top}, with its environments.")
        copy = make_copy(source, folder, setup)
        launch = _start_in(copy.root, folder, copy.setup, goal, say, chosen, claimed=True)
        started, *rest = launch.opening
        notices = (ev.Alert("notice", "", text) for text in copy.notices)
        launch.opening = [replace(started, branch=branch, checkout=str(source.checkout)), *rest, *notices]
        on_failure.pop_all()
        launch.locks.enter_context(locks.pop_all())
    return launch


def _claim(folder: RunFolder, locks: ExitStack) -> None:
    # A run that died before its first event leaves its id free.
    if not hold(folder.lock_path, locks) or (folder.journal_path.exists() and folder.last_seq()):
        raise CrewError(f"There is a run '{folder.id}' already. Choose another --id, or: crew resume {folder.id}")
    JOURNAL.create(folder.journal_path)  # from here on, other commands find the run


def _start_in(
    root: Path, folder: RunFolder, setup: Setup, goal: str, say: Say, chosen: ev.EngineChosen, claimed: bool
) -> Launch:
    environment = Environment(setup)
    Globs(root, setup.team.protect)  # refuses a bad pattern
    tasks = fixed_tasks(setup, root)
    warnings = start_warnings(setup, environment, root, checked=any(task.check or task.when for task in tasks))
    endpoints = endpoints_of(setup, environment, say)
    warnings += price_warnings(endpoints, usd_was_set=setup.team.budget.usd is not None)

    kept = pinned(setup, endpoints).model_copy(update={"team": setup.team.model_copy(update={"plan": []})})
    with ExitStack() as locks:
        lock_workspace(root, locks, private=claimed)
        if not claimed:
            _claim(folder, locks)
        opening = [
            *first_events(folder.id, goal, root, kept, environment, tasks, setup.budget()),
            *([] if chosen is IN_PROCESS else [chosen]),
            *(ev.Alert("notice", "", warning) for warning in warnings),
            *(ev.Warned(text) for spec in setup.plan() if (text := idle_schema(spec))),
        ]
        return Launch(folder, kept, root, environment, endpoints, opening, locks.pop_all(), chosen)


def resume(
    folder: RunFolder,
    say: Say,
    usd: float | None = None,
    tokens: int | None = None,
    minutes: float | None = None,
    engine: str | None = None,
    scheduler: str | None = None,
    file: Path | None = None,
    model: str | None = None,
    program: Program = NO_PROGRAM,
) -> Launch | None:
    """Prepare to continue a run. None if it has ended and nobody has written to it since.

    The models of a team `file`, and then a `model` for the default one, replace the run's own from here on.
    """
    with ExitStack() as locks:
        if not hold(folder.lock_path, locks):
            raise CrewError(f"Run '{folder.id}' is live in another process. To see it: crew watch {folder.id}")
        state = folder.state()
        owes_branch = state.started.branch and state.status == "done" and not copies.is_committed(folder)
        if state.status in ("done", "failed") and not state.mail.unread_from_person() and not owes_branch:
            return None
        chosen = choose_engine(engine, scheduler, so_far := _engine_of(folder))
        stored = stored_setup(state, program)
        setup = with_models_of(stored, file).override(model=model, usd=usd, tokens=tokens, minutes=minutes)
        was_empty = empty_workspace.was_removed(folder)
        if not (root := Path(state.started.workspace)).is_dir() and not was_empty:
            if state.branch:
                raise CrewError(f"The private copy of run '{folder.id}' is gone. Start a new run from {state.branch}.")
            raise CrewError(f"The workspace of run '{folder.id}' is gone. Put it back at {root}, or start a new run.")
        lock_workspace(root, locks, private=bool(state.started.branch))
        environment = Environment(setup)
        to_do = [task.task for task in state.tasks.values() if task.open]
        start_warnings(setup, environment, root, checked=any(task.check or task.when for task in to_do))
        endpoints = endpoints_of(setup, environment, say)
        other_models = setup.models != stored.models
        usd_was_set = usd is not None or (other_models and stored.team.budget.usd is not None)
        warnings = price_warnings(endpoints, usd_was_set)
        opening: list[ev.Event] = [ev.RunResumed(), *([] if chosen is so_far else [chosen])]
        if other_models:
            setup = pinned(setup, endpoints)
            opening += [change_of_models(stored, setup, environment), *(ev.Alert("notice", "", w) for w in warnings)]
        flags: dict[str, float | None] = {"usd": usd, "tokens": tokens, "minutes": minutes}
        if totals := {name: total for name, total in flags.items() if total is not None}:
            opening.append(ev.BudgetSet(replace(state.budget, **totals)))
        launch = Launch(folder, setup, root, environment, endpoints, opening, locks.pop_all(), chosen)
        launch.keeps_empty_workspace = not was_empty
        return launch


def stored_setup(state: State, program: Program) -> Setup:
    """A run's own setup, to go on with in this `program`."""
    setup = Setup.model_validate(state.started.setup | {"program": program})
    if setup.has_program_hooks and not program.hooks:
        raise CrewError(
            "This run is guarded by the hooks of the program that started it. "
            "Go on with it there, on a team with those hooks: `team.resume`, `team.fork` or `team.map`."
        )
    return setup


def first_events(
    id: str, goal: str, root: Path, setup: Setup, environment: Environment, tasks: tuple[Task, ...], budget: Budget
) -> list[ev.Event]:
    copy = setup.model_dump(mode="json", exclude_defaults=True)
    if setup.program.hooks:
        copy["has_program_hooks"] = True
    return [
        ev.RunStarted(id, goal, str(root), setup.name, budget, copy, environment.secret_names),
        *map(ev.AgentJoined, setup.agents()),
        *([ev.Planned(tasks)] if tasks else []),
    ]


def fixed_tasks(setup: Setup, root: Path) -> tuple[Task, ...]:
    if not (plan := setup.plan() or implied_plan(setup)):
        return ()
    plan = [task.model_copy(update={"check": setup.check()}) if task.check == TEAM_CHECK else task for task in plan]
    agents = {agent.name: agent for agent in setup.agents()}
    try:
        tasks = resolve_plan(plan, agents, {}, lambda path: os.path.lexists(root / path))
    except PlanRefused as refusal:
        reasons = "\n".join(text for _, text in refusal.reasons)
        raise CrewError(f"The plan of team '{setup.name}' cannot run in {root}:\n{reasons}") from None
    pairs = zip(tasks, plan, strict=True)
    return tuple(replace(task, attempts=spec.attempts or 0, when=spec.when.strip()) for task, spec in pairs)


def _engine_of(folder: RunFolder) -> ev.EngineChosen:
    with closing(folder.journal()) as journal:
        choices = [event for _, event in journal.read(only=[ev.EngineChosen]) if isinstance(event, ev.EngineChosen)]
    return choices[-1] if choices else IN_PROCESS
