"""Running a team from Python."""

import logging
from collections.abc import Mapping
from functools import partial
from os import PathLike
from pathlib import Path

import anyio

from crew.launch.launcher import start
from crew.protocols.events import Alert, Asked, Event
from crew.protocols.result import Result
from crew.protocols.state import State
from crew.teamfile.load import load_setup
from crew.teamfile.setup import Setup

_log = logging.getLogger("crew")


class Team:
    """A team of a team file, as `crew.load` returns it."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup

    async def run(
        self,
        goal: str | None = None,
        *,
        workspace: str | PathLike[str] | None = None,
        id: str | None = None,
        inputs: Mapping[str, str] | None = None,
        check: str | None = None,
        usd: float | None = None,
        tokens: int | None = None,
        minutes: float | None = None,
        engine: str | None = None,
        scheduler: str | None = None,
        branch: str | None = None,
        unattended: bool = False,
    ) -> Result:
        """Run to the end. A run that fails or stops is a result; only one that cannot start raises `CrewError`."""
        setup = self._setup.override(inputs=inputs, check=check, usd=usd, tokens=tokens, minutes=minutes)
        folder = None if workspace is None else Path(workspace)
        launch = await anyio.to_thread.run_sync(start, setup, goal, folder, id, _log.warning, engine, scheduler, branch)
        launch.unattended = unattended
        return await launch.go([_log_what_needs_a_person])

    def run_sync(
        self,
        goal: str | None = None,
        *,
        workspace: str | PathLike[str] | None = None,
        id: str | None = None,
        inputs: Mapping[str, str] | None = None,
        check: str | None = None,
        usd: float | None = None,
        tokens: int | None = None,
        minutes: float | None = None,
        engine: str | None = None,
        scheduler: str | None = None,
        branch: str | None = None,
        unattended: bool = False,
    ) -> Result:
        """`run`, for code with no event loop."""
        run = partial(self.run, goal, workspace=workspace, id=id, inputs=inputs, check=check)
        run = partial(run, branch=branch, unattended=unattended)
        return anyio.run(partial(run, usd=usd, tokens=tokens, minutes=minutes, engine=engine, scheduler=scheduler))


def load(file: str | PathLike[str] | None = None, team: str | None = None) -> Team:
    """A team from a file, else from `teams.yaml` in the current folder, else a built-in one. The first by default."""
    return Team(load_setup(None if file is None else Path(file), team))


def _log_what_needs_a_person(event: Event, state: State) -> None:
    if isinstance(event, Alert) and event.kind == "notice":
        _log.warning("%s", event.text)
    elif isinstance(event, Asked):
        _log.warning(
            "%s waits for you: %s\nAnswer with: crew answer %s %s TEXT",
            event.agent,
            state.readable(event).text,
            state.started.run,
            event.id,
        )
