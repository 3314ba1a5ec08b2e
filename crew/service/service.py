"""What a client can do with the server's runs, whether it comes over HTTP or from Slack."""

import dataclasses
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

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
from crew.service.journals import is_real_end, last_turn, standing_orders
from crew.service.offer import Offer, Totals, require_within
from crew.service.refusals import Busy, Unknown
from crew.service.run_pool import Carrier
from crew.service.store import Store

_PATIENCE = 10  # seconds for a run that is ending to be let go of


@dataclass(frozen=True)
class Settings:
    workspaces: Path
    max_runs: int
    max_queued: int
    engine: ev.EngineChosen


@dataclass
class Service:
    offer: Offer
    store: Store
    secrets: Secrets
    settings: Settings
    log: Say

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Leaving interrupts the runs, which go on at the next start."""
        self._door, self._answering, self._closed = anyio.Lock(), anyio.Lock(), False
        self._stranded: dict[str, str] = {}  # why a run could not go on after the restart
        async with anyio.create_task_group() as group:
            self.carrier = Carrier(group, self.store, self.settings.max_runs, self.log)
            for run in self.store.unfinished():
                await self._recover(new_run(run))
            yield
            async with self._door:
                self._closed = True
            group.cancel_scope.cancel()

    async def _recover(self, folder: RunFolder) -> None:
        try:
            if (turn := last_turn(folder)) is None:
                self.store.forget(folder.id)
            elif is_real_end(turn) or folder.live:  # in the second case, a person has taken it over
                self.store.mark(folder.id, unfinished=False)
            else:
                orders = standing_orders(folder)
                if resumed := await self._launch_again(folder, {}):
                    resumed.opening += orders
                    await self.carrier.take_on(resumed)
        except Exception as fault:  # noqa: BLE001 - whatever it is, the server starts and the other runs go on
            self._stranded[folder.id] = why = self.secrets.scrub(f"It could not go on after a restart. {fault}")
            self.log(f"Run {folder.id}: {why}")

    async def _launch_again(self, folder: RunFolder, totals: Totals) -> launcher.Launch | None:
        on = self.settings.engine
        return await run_sync(
            partial(launcher.resume, folder, self.log, **totals, engine=on.engine, scheduler=on.scheduler)
        )

    @asynccontextmanager
    async def _room_for_one(self) -> AsyncIterator[None]:
        async with self._door:
            if self._closed:
                raise Busy("The server is shutting down. Try again when it is back.")
            if (held := len(self.carrier.line)) >= self.settings.max_runs + self.settings.max_queued:
                raise Busy(f"The server is full, with {held} runs going or queued. Try again later.")
            yield

    async def submit(
        self, goal: str | None, team: str | None, inputs: Mapping[str, str], totals: Totals, id: str | None = None
    ) -> RunFolder:
        setup, folder = self.offer.choose(team, inputs, totals), new_run(id)
        root, on = self.settings.workspaces / folder.id, self.settings.engine
        async with self._room_for_one():
            started = await run_sync(launcher.start, setup, goal, root, folder.id, self.log, on.engine, on.scheduler)
            self.store.forget(folder.id)  # a deleted run's id may come again
            await self.carrier.take_on(started)
        return folder

    async def resume(self, folder: RunFolder, totals: Totals) -> None:
        state = await run_sync(folder.state)
        if state.status == "running":
            raise CrewError(f"Run '{folder.id}' is running. Only one that has stopped or ended can be resumed.")
        team = self.offer.teams.get(state.started.team)
        require_within(totals, team.budget() if team else state.budget)
        await self.settled(folder)
        async with self._room_for_one():
            if not (resumed := await self._launch_again(folder, totals)):
                raise CrewError(f"Run '{folder.id}' has ended. To give it more to do, first send it a message.")
            await self.carrier.take_on(resumed)
        self._stranded.pop(folder.id, None)

    def stop(self, folder: RunFolder) -> None:
        # On the event loop, so that it cannot fall between a queued run's last look and its start.
        if folder.live or folder.id in self._stranded:
            controls.post(folder, ev.StopAsked())

    async def settled(self, folder: RunFolder) -> None:
        with anyio.move_on_after(_PATIENCE):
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
            raise Unknown(f"This server has no run '{one_line(run)}'.")
        return new_run(run)

    async def show(self, folder: RunFolder) -> Result:
        return self.describe(await run_sync(folder.state))

    def describe(self, state: State) -> Result:
        result = result_of(state)
        if result.status == "running" and (place := self.carrier.place_in_queue(result.run)):
            return dataclasses.replace(result, reason=f"It is queued, at place {place}.")
        if result.status == "stopped" and (why := self._stranded.get(result.run)):
            return dataclasses.replace(result, reason=why)
        return result

    async def latest(self, limit: int, before: str | None) -> list[Result]:
        if before is not None and not self.store.has(before):
            raise Unknown(f"This server has no run '{one_line(before)}'.")
        results: list[Result] = []
        for run in self.store.newest_first(before):
            with suppress(CrewError):  # deleted or damaged; asking for it by its id says which
                results.append(await self.show(self.find(run)))
            if len(results) == limit:
                break
        return results
