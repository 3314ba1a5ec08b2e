"""Carrying many runs in one process: so many at once, the rest in line, and none harmed by another."""

from collections.abc import Callable
from contextlib import closing, suppress

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from crew.launch.launcher import Launch
from crew.launch.readiness import Say
from crew.memory.journal.follow import POLL_SECONDS, Follower
from crew.protocols import events as ev
from crew.protocols.errors import CrewError, first_cause
from crew.service.journals import is_real_end, last_turn, record, standing_orders
from crew.service.store import Store

_QUEUED = "It is queued, and starts when the server has room."


class Carrier:
    """A queued run is owned and journalled like any other, so every `crew` command works on it."""

    def __init__(self, group: TaskGroup, store: Store, max_runs: int, say: Say) -> None:
        self._group, self._store, self._max_runs, self._say = group, store, max_runs, say
        self.line: list[str] = []  # the first `max_runs` are going
        self.watchers: list[Callable[[str], None]] = []  # told of each run that is taken on

    def place_in_queue(self, run: str) -> int:
        """0 for a run that is not queued."""
        return max(self.line.index(run) + 1 - self._max_runs, 0) if run in self.line else 0

    async def take_on(self, launch: Launch) -> None:
        """Once this returns, the run outlives the process. Only one call at a time."""
        queued = len(self.line) >= self._max_runs
        notice = [ev.Alert("notice", "", _QUEUED)] if queued else []
        try:
            self._store.mark(launch.folder.id, unfinished=True)
            await run_sync(record, launch, [*launch.opening, *notice])
        except BaseException:
            launch.locks.close()
            raise
        launch.opening = []
        self.line.append(launch.folder.id)
        self._group.start_soon(self._carry, launch, queued)
        for watcher in self.watchers:
            watcher(launch.folder.id)

    async def _carry(self, launch: Launch, queued: bool) -> None:
        run = launch.folder.id
        with launch.locks.pop_all():  # kept until the line and the store agree with the journal
            try:
                if queued:
                    await self._wait_for_turn(launch)
                    # Resuming keeps the wait out of the budget's minutes.
                    record(launch, [ev.RunResumed(), *standing_orders(launch.folder)])
                self._say(f"Run {run}: {(await launch.go()).status}.")
            except Exception as fault:  # noqa: BLE001 - whatever it is, the other runs go on
                self._note_fault(launch, first_cause(fault))
            finally:
                self.line.remove(run)
            with suppress(CrewError):  # the next start would see from the journal that it has ended
                if (turn := last_turn(launch.folder)) and is_real_end(turn):
                    self._store.mark(run, unfinished=False)

    async def _wait_for_turn(self, launch: Launch) -> None:
        """A run that is asked to stop skips the line, since all it will do is record its end."""
        with closing(Follower(launch.folder, after=launch.folder.last_seq())) as follower:
            events = standing_orders(launch.folder)
            while self.place_in_queue(launch.folder.id) and not any(isinstance(e, ev.StopAsked) for e in events):
                await anyio.sleep(POLL_SECONDS)
                events = [event for _, event in follower.read()]

    def _note_fault(self, launch: Launch, fault: BaseException) -> None:
        reason = str(fault) if isinstance(fault, CrewError) else f"Crew met a fault of its own: {fault!r}"
        self._say(launch.environment.secrets.scrub(f"Run {launch.folder.id}: stopped. {reason}"))
        with suppress(CrewError):
            record(launch, [ev.RunEnded("stopped", reason)])
