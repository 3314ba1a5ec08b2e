"""A team, written in code or loaded from a file, and the ways to run it."""

import logging
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self, Unpack

from anyio.to_thread import run_sync
from typing_extensions import TypeForm, TypeVar

from crew.api.options import CommonOptions, ForkOptions, MapOptions, ResumeOptions, RunOptions, checked
from crew.api.output import OutputType
from crew.api.run import Run
from crew.launch import launcher
from crew.launch.background import Background, wait_for
from crew.launch.handle import RunHandle
from crew.memory.journal.runs import RunFolder, find_run
from crew.protocols.errors import CrewError
from crew.protocols.events import Alert, Asked, Event, RunStarted
from crew.protocols.result import Result
from crew.protocols.state import State
from crew.runtime.live_journal import Observer
from crew.teamfile.load import load_setup, setup_in_code
from crew.teamfile.program import Program
from crew.teamfile.setup import Setup
from crew.teamfile.team import store_name

T = TypeVar("T", default=Any)
Function = Callable[..., Any]
_TEAMS_OWN: Any = None  # as `output`. With `| None` in that annotation, mypy would not read `A | B` as a type.

_log = logging.getLogger("crew")


class Team:
    """Takes the keys of a team in a team file, plus `models` and `hooks`. `tools` may hold functions as well as files.

    A team holds nothing of its runs, so one can serve many at once. A run that fails or stops is a result; only one
    that cannot start raises `CrewError`.
    """

    def __init__(
        self,
        *,
        tools: Iterable[Function | str | PathLike[str]] = (),
        hooks: Iterable[Function] = (),
        models: Mapping[str, Mapping[str, Any]] | None = None,
        output: object = None,
        **keys: Any,
    ) -> None:
        tools = _listed(tools)
        program = Program(tuple(filter(callable, tools)), _functions("hooks", hooks), uses_marked=False)
        files = [None if callable(tool) else tool for tool in tools]  # None keeps each at its place, for a message
        is_schema = isinstance(output, Mapping)
        self._output = OutputType(None if is_schema else output)
        self._setup = setup_in_code(keys | {"tools": files, "output": output if is_schema else None}, models, program)

    @classmethod
    def _of(cls, setup: Setup) -> Self:
        team = cls.__new__(cls)
        team._setup, team._output = setup, OutputType(None)
        return team

    def __repr__(self) -> str:
        return f"<crew.Team {self._setup.name!r}>"

    async def run(
        self, goal: str | None = None, *, output: TypeForm[T] = _TEAMS_OWN, **options: Unpack[RunOptions]
    ) -> Result[T]:
        """Run to the end. Cancelling this stops the run resumably."""
        observers = [_log_notices, _log_questions]
        async with self._start(goal, output, checked("run", RunOptions, options), observers) as run:
            return await run.result()

    def run_sync(
        self, goal: str | None = None, *, output: TypeForm[T] = _TEAMS_OWN, **options: Unpack[RunOptions]
    ) -> Result[T]:
        """`run`, for code that is not async. Ctrl-C stops the run resumably."""
        result: Result[T] = wait_for(self.run(goal, output=output, **checked("run_sync", RunOptions, options)))
        return result

    def start(
        self, goal: str | None = None, *, output: TypeForm[T] = _TEAMS_OWN, **options: Unpack[RunOptions]
    ) -> AbstractAsyncContextManager[Run[T]]:
        """For `async with`: a run to follow and steer. Leaving the block before its end stops it resumably."""
        return self._start(goal, output, checked("start", RunOptions, options), [_log_notices])

    async def resume(self, id: str, *, output: TypeForm[T] = _TEAMS_OWN, **options: Unpack[ResumeOptions]) -> Result[T]:
        """Go on with a run, as it was defined when it started, but with this team's functions and these `deps`."""
        options, wanted = checked("resume", ResumeOptions, options), self._wanted(output)
        if not isinstance(id, str):
            raise CrewError("Team.resume() takes the id of a run, such as `result.run`.")
        async with RunHandle(partial(self._relaunch, id, wanted, options), [_log_notices, _log_questions]) as handle:
            return wanted.typed(await handle.result())

    async def fork(
        self, run: str, *, call: int, output: TypeForm[T] = _TEAMS_OWN, **options: Unpack[ForkOptions]
    ) -> Result[T]:
        """A new run, in a new workspace, from just before a run's model call. It goes on as with `resume`."""
        options, wanted = checked("fork", ForkOptions, options), self._wanted(output)
        if not isinstance(run, str) or type(call) is not int:
            raise CrewError("Team.fork() takes the id of a run and the number of a call: fork(result.run, call=3).")
        async with RunHandle(partial(self._fork, run, call, wanted, options), [_log_notices, _log_questions]) as handle:
            return wanted.typed(await handle.result())

    async def map(
        self,
        rows: Iterable[Mapping[str, object]],
        goal: str | None = None,
        *,
        output: TypeForm[T] = _TEAMS_OWN,
        **options: Unpack[MapOptions],
    ) -> list[Result[T]]:
        """One unattended run for each row, whose values are its `inputs`. Results are in order; `usd` is for all."""
        from crew.learning.batch import map_rows

        options, wanted = checked("map", MapOptions, options), self._wanted(output)
        setup = await run_sync(self._setup_for, goal, wanted, options)
        batch = {name: options.get(name) for name in ("id", "concurrency", "usd", "usd_each")}
        work = Background(partial(map_rows, setup, rows, goal, **batch, say=_log.warning))
        try:
            results = await work.result() or []
        finally:
            await work.cancel()
        return await run_sync(lambda: [wanted.typed(result) for result in results])

    @asynccontextmanager
    async def _start(
        self, goal: str | None, output: object, options: RunOptions, observers: Sequence[Observer]
    ) -> AsyncIterator[Run[Any]]:
        wanted = self._wanted(output)
        async with RunHandle(partial(self._launch, goal, wanted, options), observers) as handle:
            yield Run(handle, wanted)

    def _wanted(self, output: object) -> OutputType:
        return self._output if output is None else OutputType(output)

    def _launch(self, goal: str | None, output: OutputType, options: RunOptions) -> launcher.Launch:
        setup, workspace, branch = (
            self._setup_for(goal, output, options),
            options.get("workspace"),
            options.get("branch"),
        )
        folder = None if workspace is None else Path(workspace)
        engine, scheduler = options.get("engine"), options.get("scheduler")
        if files := _listed(options.get("attach")):
            from crew.launch import attachments

            attached = attachments.read_attachments(files)
        launch = launcher.start(setup, goal, folder, options.get("id"), _log.warning, engine, scheduler, branch)
        if files:
            attachments.attach(launch, attached)
        launch.unattended = options.get("unattended", False)
        launch.keeps_empty_workspace = workspace is not None or branch is not None
        return launch

    def _relaunch(self, id: str, output: OutputType, options: ResumeOptions) -> launcher.Launch | RunFolder:
        folder = _run_giving(output, id)
        return self._resumed(output, options, folder) or folder

    def _fork(self, run: str, call: int, output: OutputType, options: ForkOptions) -> launcher.Launch:
        from crew.launch.forks.fork import fork

        root = None if (workspace := options.get("workspace")) is None else Path(workspace)
        first, resume = _run_giving(output, run), partial(self._resumed, output, options)
        launch = fork(first, call, resume, _log.warning, options.get("id"), root, options.get("say"))
        launch.keeps_empty_workspace = root is not None
        return launch

    def _resumed(self, output: OutputType, options: ResumeOptions, folder: RunFolder) -> launcher.Launch | None:
        launch = launcher.resume(
            folder,
            _log.warning,
            options.get("usd"),
            options.get("tokens"),
            options.get("minutes"),
            options.get("engine"),
            options.get("scheduler"),
            model=_model_name(options),
            program=self._program(output, options),
        )
        if launch:
            launch.unattended = options.get("unattended", False)
        return launch

    def _setup_for(self, goal: object, output: OutputType, options: RunOptions | MapOptions) -> Setup:
        if not isinstance(goal, str | None):
            raise CrewError(f"A goal is a string, and this is of type {type(goal).__name__}.")
        return self._setup.model_copy(update={"program": self._program(output, options)}).override(
            model=_model_name(options),
            inputs=options.get("inputs"),
            check=options.get("check"),
            protect=_listed(options.get("protect")),
            usd=options.get("usd"),
            tokens=options.get("tokens"),
            minutes=options.get("minutes"),
            attempts=options.get("attempts"),
            output=output.schema,
        )

    def _program(self, output: OutputType, options: CommonOptions) -> Program:
        script = None if isinstance(model := options.get("model"), str) else model
        return replace(self._setup.program, deps=options.get("deps"), check_output=output.check, stand_in=script)


def load(
    file: str | PathLike[str] | None = None,
    team: str | None = None,
    *,
    tools: Iterable[Function] = (),
    hooks: Iterable[Function] = (),
    memory: bool | str = True,
) -> Team:
    """A team from a file, else from `teams.yaml` in the current folder, else a built-in one. The first by default.

    `tools` and `hooks` add to the file's. `memory` is True to leave it to the file, False for none, or a store's name.
    """
    program = Program(_functions("tools", tools), _functions("hooks", hooks))
    setup = load_setup(None if file is None else Path(file), team, program)
    if memory is not True:
        setup.team.memory = store_name(str(memory)) if memory else False
    return Team._of(setup)


def _run_giving(output: OutputType, id: str) -> RunFolder:
    folder = find_run(id)
    if output.schema is not None and "output" not in folder.state(only=[RunStarted]).started.setup["team"]:
        raise CrewError(f"Run '{id}' was started with no `output`, so it gives none. Resume it without.")
    return folder


def _listed(given: Any) -> list[Any]:
    """One item will do for a list of one."""
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping):
        return list(given)
    return [] if given is None else [given]


def _functions(keyword: str, given: Iterable[Function]) -> tuple[Function, ...]:
    functions = tuple(_listed(given))
    for index, function in enumerate(functions):
        if not callable(function):
            kind = type(function).__name__
            raise CrewError(f"{keyword}[{index}] is of type {kind}. Give the function itself, not its name or result.")
    return functions


def _model_name(options: CommonOptions) -> str | None:
    return model if isinstance(model := options.get("model"), str) else None


def _log_notices(event: Event, state: State) -> None:
    if isinstance(event, Alert) and event.kind == "notice":
        _log.warning("%s", event.text)


def _log_questions(event: Event, state: State) -> None:
    if isinstance(event, Asked):
        text, run = state.readable(event).text, state.started.run
        _log.warning("%s waits for you: %s\nAnswer with: crew answer %s %s TEXT", event.agent, text, run, event.id)
