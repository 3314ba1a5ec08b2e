"""Executes many runs in one process, up to a limit, and queues the rest. One run's fault does not affect another."""

from collections.abc import Callable, Iterable
from contextlib import closing, suppress

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from crew.launch.launcher import Launch
from crew.launch.readiness import Say
from crew.memory.journal.follow import POLL_SECONDS, Follower
from crew.memory.journal.runs import STATUS_EVENTS, RunFolder
from crew.memory.journal.store import row
from crew.protocols import events as ev
from crew.protocols.errors import CrewError, first_cause
from crew.runtime.coordinator import INTERRUPTED
from crew.runtime.faults import report_fault
from crew.service.store import Store

_QUEUED = "It is queued, and starts when the server has room."


class RunPool:
    """The running and queued runs. A queued run has its lock and journal, so every `crew` command works on it."""

    def __init__(self, group: TaskGroup, store: Store, max_runs: int, say: Say) -> None:
        self._group, self._store, self._max_runs, self._say = group, store, max_runs, say
        self.runs: list[str] = []  # the first `max_runs` are running, and the rest are queued
        self.on_added: list[Callable[[str], None]] = []  # called with the id of each run that is added

    def place_in_queue(self, run: str) -> int:
        """0 for a run that is not queued."""
        return max(self.runs.index(run) + 1 - self._max_runs, 0) if run in self.runs else 0

    async def add(self, launch: Launch) -> None:
        """Start or queue a run. Once this returns, the run survives a restart. Calls must not overlap."""
        queued = len(self.runs) >= self._max_runs
        notice = [ev.Alert("notice", "", _QUEUED)] if queued else []
        try:
            self._store.mark(launch.folder.id, unfinished=True)
            await run_sync(_record, launch, [*launch.opening, *notice])
        except BaseException:
            launch.locks.close()
            raise
        launch.opening = []
        self.runs.append(launch.folder.id)
        self._group.start_soon(self._execute, launch, queued)
        for callback in self.on_added:
            callback(launch.folder.id)

    async def _execute(self, launch: Launch, queued: bool) -> None:
        run = launch.folder.id
        with launch.locks.pop_all():  # held until the pool and the store agree with the journal
            try:
                if queued:
                    await self._wait_for_turn(launch)
                    # Resuming keeps the wait out of the budget's minutes.
                    _record(launch, [ev.RunResumed(), *active_controls(launch.folder)])
                self._say(f"Run {run}: {(await launch.go()).status}.")
            except Exception as fault:  # noqa: BLE001 - whatever it is, the other runs go on
                self._record_fault(launch, fault)
            finally:
                self.runs.remove(run)
            with suppress(CrewError):  # the next start would see from the journal that it has ended
                if (last := last_status_event(launch.folder)) and is_final_end(last):
                    self._store.mark(run, unfinished=False)

    async def _wait_for_turn(self, launch: Launch) -> None:
        """Wait for a free place. A run that is asked to stop skips the queue, since it will only record its end."""
        with closing(Follower(launch.folder, after=launch.folder.last_seq())) as follower:
            events = active_controls(launch.folder)
            while self.place_in_queue(launch.folder.id) and not any(isinstance(e, ev.StopAsked) for e in events):
                await anyio.sleep(POLL_SECONDS)
                events = [event for _, event in follower.read()]

    def _record_fault(self, launch: Launch, fault: BaseException) -> None:
        cause, secrets = first_cause(fault), launch.environment.secrets
        reason = str(cause) if isinstance(cause, CrewError) else report_fault(fault, launch.folder.path, secrets)
        self._say(secrets.scrub(f"Run {launch.folder.id}: stopped. {reason}"))
        with suppress(CrewError):
            _record(launch, [ev.RunEnded("stopped", reason)])


def _record(launch: Launch, events: Iterable[ev.Event]) -> None:
    """Append events to a run whose lock this process holds, but which is not executing."""
    with closing(launch.folder.journal()) as journal:
        journal.append([row(launch.environment.secrets.scrub_event(event)) for event in events])


def last_status_event(folder: RunFolder) -> ev.Event | None:
    """The latest start, resumption or end. None for a run that was deleted, or never began."""
    if not folder.journal_path.exists():
        return None
    with closing(folder.journal()) as journal:
        events = list(journal.read(only=STATUS_EVENTS))
    return events[-1][1] if events else None


def is_final_end(event: ev.Event) -> bool:
    """Whether the run ended for any reason but the server shutting down."""
    return isinstance(event, ev.RunEnded) and event.reason != INTERRUPTED


def active_controls(folder: RunFolder) -> list[ev.Event]:
    """A stop or pause in force. Resuming clears these, so the server records them again when it resumes by itself."""
    state = folder.state(only=(ev.RunStarted, ev.RunResumed, ev.StopAsked, ev.PauseSet))
    return [ev.StopAsked()] if state.stop_asked else [ev.PauseSet(True)] if state.paused else []
