"""What a client can do with the server's runs, whether it comes over HTTP or from Slack."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import anyio
from anyio.to_thread import run_sync

from crew.launch import launcher
from crew.launch.readiness import Say
from crew.memory.journal import controls
from crew.memory.journal.follow import POLL_SECONDS
from crew.memory.journal.runs import RunFolder, new_run
from crew.protocols import events as ev
from crew.protocols.errors import CrewError
from crew.protocols.result import Result, result_of
from crew.protocols.secrets import Secrets
from crew.protocols.state import State
from crew.protocols.text import one_line
from crew.service.catalog import Totals, choose_team, require_within
from crew.service.errors import Busy, NotFound
from crew.service.run_pool import RunPool, active_controls, is_final_end, last_status_event
from crew.service.store import Store
from crew.teamfile.setup import Setup

_RELEASE_TIMEOUT = 10  # seconds to wait for an ending run to release its lock


@dataclass(frozen=True)
class Settings:
    workspaces: Path
    max_runs: int
    max_queued: int
    engine: ev.EngineChosen


@dataclass
class Service:
    """Submits, steers and reports on the server's runs. It works only inside `open`."""

    teams: Mapping[str, Setup]  # by name; the first is the default
    store: Store
    secrets: Secrets
    settings: Settings
    log: Say

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Resume the unfinished runs. Leaving the context interrupts all runs, until the next start."""
        self._admission, self._answering, self._closed = anyio.Lock(), anyio.Lock(), False
        self._recovery_errors: dict[str, str] = {}  # by run: why it could not be resumed after the restart
        async with anyio.create_task_group() as group:
            self.pool = RunPool(group, self.store, self.settings.max_runs, self.log)
            for run in self.store.unfinished():
                await self._recover(new_run(run))
            yield
            async with self._admission:
                self._closed = True
            group.cancel_scope.cancel()

    async def _recover(self, folder: RunFolder) -> None:
        try:
            if (last := last_status_event(folder)) is None:
                self.store.forget(folder.id)
            elif is_final_end(last) or folder.live:  # if it is live, someone resumed it in another process
                self.store.mark(folder.id, unfinished=False)
            else:
                controls_in_force = active_controls(folder)
                if resumed := await self._launch_again(folder, {}):
                    resumed.opening += controls_in_force
                    await self.pool.add(resumed)
        except Exception as fault:  # noqa: BLE001 - whatever it is, the server starts and the other runs go on
            self._recovery_errors[folder.id] = why = self.secrets.scrub(f"It could not go on after a restart. {fault}")
            self.log(f"Run {folder.id}: {why}")

    async def _launch_again(self, folder: RunFolder, totals: Totals) -> launcher.Launch | None:
        on = self.settings.engine
        return await run_sync(
            partial(launcher.resume, folder, self.log, **totals, engine=on.engine, scheduler=on.scheduler)
        )

    @asynccontextmanager
    async def _admit(self) -> AsyncIterator[None]:
        async with self._admission:
            if self._closed:
                raise Busy("The server is shutting down. Try again when it is back.")
            if (held := len(self.pool.runs)) >= self.settings.max_runs + self.settings.max_queued:
                raise Busy(f"The server is full, with {held} runs going or queued. Try again later.")
            yield

    async def submit(
        self,
        goal: str | None,
        team: str | None,
        inputs: Mapping[str, str],
        totals: Totals,
        id: str | None = None,
        output: dict[str, Any] | None = None,
    ) -> RunFolder:
        setup, folder = choose_team(self.teams, team, inputs, totals).override(output=output), new_run(id)
        root, on = self.settings.workspaces / folder.id, self.settings.engine
        async with self._admit():
            started = await run_sync(launcher.start, setup, goal, root, folder.id, self.log, on.engine, on.scheduler)
            self.store.forget(folder.id)  # a deleted run's id may be reused
            await self.pool.add(started)
        return folder

    async def resume(self, folder: RunFolder, totals: Totals) -> None:
        state = await run_sync(folder.state)
        if state.status == "running":
            raise CrewError(f"Run '{folder.id}' is running. Only one that has stopped or ended can be resumed.")
        team = self.teams.get(state.started.team)
        require_within(totals, team.budget() if team else state.budget)
        await self.wait_until_released(folder)
        async with self._admit():
            if not (resumed := await self._launch_again(folder, totals)):
                raise CrewError(f"Run '{folder.id}' has ended. To give it more to do, first send it a message.")
            await self.pool.add(resumed)
        self._recovery_errors.pop(folder.id, None)

    def stop(self, folder: RunFolder) -> None:
        # On the event loop, so that it cannot fall between a queued run's last poll and its start.
        if folder.live or folder.id in self._recovery_errors:
            controls.post(folder, ev.StopAsked())

    async def wait_until_released(self, folder: RunFolder) -> None:
        with anyio.move_on_after(_RELEASE_TIMEOUT):
            while folder.live:
                await anyio.sleep(POLL_SECONDS / 2)

    async def say(self, folder: RunFolder, to: str, text: str, interrupt: bool = False) -> None:
        await run_sync(controls.say, folder, to, self.secrets.scrub(text), interrupt)

    async def answer(self, folder: RunFolder, id: str, text: str) -> None:
        async with self._answering:  # of two answers at once, one is told that it came too late
            await run_sync(controls.answer, folder, id, self.secrets.scrub(text))

    def has(self, run: str) -> bool:
        return self.store.has(run) and new_run(run).journal_path.exists()

    def find(self, run: str) -> RunFolder:
        if not self.has(run):
            raise NotFound(f"This server has no run '{one_line(run)}'.")
        return new_run(run)

    async def show(self, folder: RunFolder) -> Result:
        return self.describe(await run_sync(folder.state))

    def describe(self, state: State) -> Result:
        result = result_of(state)
        if result.status == "running" and (place := self.pool.place_in_queue(result.run)):
            return replace(result, reason=f"It is queued, at place {place}.")
        if result.status == "stopped" and (why := self._recovery_errors.get(result.run)):
            return replace(result, reason=why)
        return result

    async def latest(self, limit: int, before: str | None) -> list[Result]:
        if before is not None and not self.store.has(before):
            raise NotFound(f"This server has no run '{one_line(before)}'.")
        results: list[Result] = []
        for run in self.store.newest_first(before):
            with suppress(CrewError):  # deleted or damaged; asking for it by its id says which
                results.append(await self.show(self.find(run)))
            if len(results) == limit:
                break
        return results
