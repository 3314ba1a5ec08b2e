"""Takes one schedule to its end as a user would: give the command again after each fault, and at last undo the run."""

from collections import Counter
from functools import partial
from random import Random

import anyio

from crew.launch import launcher
from crew.launch.forks.fork import fork
from crew.launch.undoing import undo_run
from crew.learning.batch import map_rows
from crew.memory.journal.runs import RunFolder
from crew.protocols.errors import CrewError
from tests.simulation import promises
from tests.simulation.clock import CLOCK, Died
from tests.simulation.disk import DISK
from tests.simulation.history import History
from tests.simulation.machine import files_in
from tests.simulation.person import Person
from tests.simulation.promises import require
from tests.simulation.provider import PROVIDER
from tests.simulation.scenarios import SCENARIOS

_PATIENCE = 300  # virtual seconds for one process; a long run of provider faults can take over a minute
_MOST_PROCESSES = 25
_HUNG = "hung"
_ROWS = [{"number": number} for number in range(3)]


class Trial:
    def __init__(self, machine, schedule):
        self.machine, self.schedule, self.scenario = machine, schedule, SCENARIOS[schedule.scenario]
        self.setup = machine.reset(schedule)
        random = Random(f"trial {schedule.seed}")
        PROVIDER.reset(schedule.seed, self.scenario.decide, random.choice([0, 0.1, 0.3]) * schedule.disturbed)
        self.person, self.history = Person(schedule.seed, schedule.disturbed), History(machine.home)
        self.usd = random.uniform(0.002, 0.015) if schedule.disturbed and random.random() < 0.2 else 1.0
        self.run, self.workspace = self._folder("r"), machine.work
        self.original = files_in(machine.work)  # of the workspace, as an undo should leave it
        self.launch = None  # of the latest process
        self.outcomes = []  # of each process
        self.is_undoing = False

    def go(self):
        """Raises `Violation`."""
        if self.scenario.way == "batch":
            finished = self._until(self._map, lambda: self.history.all_done(len(_ROWS)))
        elif self.scenario.way == "fork":
            usd, self.usd = self.usd, 1.0
            self._process(partial(anyio.run, lambda: self._start().go()), counting=False)
            self.usd, self.run = usd, None
            finished = self._until(self._go_on, self._has_ended)
        else:
            finished = self._until(self._go_on, self._has_ended)
        if finished:
            promises.hold_at_the_end(self)
        if self.scenario.after and self.scenario.way != "branch" and self.run in self.history.states:
            self._undo()
        return self

    def counts(self):
        struck = Counter(DISK.struck)
        return {
            "kills": struck["kill"],
            "power cuts": struck["power"],
            "failed writes": struck["fail"],
            "model calls": len(PROVIDER.seen),
            "provider faults": PROVIDER.faults,
            "acts of a person": self.person.acts,
        }

    def account(self):
        """All that has happened, for a person who looks into a violation."""
        faults = self.schedule.faults
        lines = [f"point {n}: {kind} {path} {faults.get(n, '').upper()}" for n, (kind, path) in enumerate(DISK.points)]
        lines += [f"{run.id}: {event!r:.300}" for run, events in self.history.events.items() for event in events]
        lines += [f"process {number}: {outcome!r}" for number, outcome in enumerate(self.outcomes)]
        return "\n".join(lines).replace(f"{self.machine.root.parent}/", "")

    def _until(self, command, has_ended):
        """False if the person gave up."""
        while True:
            self._process(command)
            if has_ended():
                return True
            if self.schedule.gives_up and DISK.struck:
                return False
            if any(state.limit == "usd" for state in self.history.states.values()):
                self.usd *= 2
            elif self.run in self.history.states:
                self.person.between_processes(self.run)

    def _process(self, command, counting=True):
        require(len(self.outcomes) < _MOST_PROCESSES, "progress", f"It never ends: {self.outcomes[-1:]}")
        self.launch, faults, requests = None, len(DISK.struck), len(PROVIDER.seen)
        self.outcomes.append(outcome := self.machine.process(command, counting))
        earlier = self.history.copy()
        if isinstance(outcome, Died):
            before_cut = self.history.read_without_syncing() if DISK.struck[-1] == "power" else None
            self.machine.restart()
            self.history.read(before_cut)
        else:
            self.history.read()
        require(outcome != _HUNG, "progress", "The run hangs.")
        excused = len(DISK.struck) > faults or self.person.stops > 0
        promises.hold_after_a_process(self, outcome, earlier, PROVIDER.seen[requests:], excused)
        return outcome

    def _has_ended(self):
        if not (state := self.history.states.get(self.run)) or state.mail.unread_from_person():
            return False
        return state.status == "failed" or (state.status == "done" and bool(state.branch or not state.started.branch))

    def _go_on(self):
        if self.run in self.history.states:
            self.launch = self._resume(self.run)
        else:
            self.launch = self._fork() if self.scenario.way == "fork" else self._start()
        return self.launch and anyio.run(self._attended, self.launch)

    def _start(self):
        branch = "crew/fix" if self.scenario.way == "branch" else None
        return launcher.start(self.setup.override(usd=self.usd), "Do it.", self.workspace, "r", _ignore, branch=branch)

    def _resume(self, folder):
        return launcher.resume(folder, _ignore, usd=self.usd)

    def _fork(self):
        """A fork that died half made leaves its folder, so the next goes into another."""
        self.run, self.workspace = self._folder("f"), self.machine.root / f"fork-{len(self.outcomes)}"
        return fork(
            self._folder("r"), self.history.second_step(self._folder("r")), self._resume, _ignore, "f", self.workspace
        )

    def _map(self):
        async def rows():
            with anyio.fail_after(_PATIENCE):
                return await map_rows(
                    self.setup, _ROWS, "Row {number}.", id="b", concurrency=2, usd=self.usd, say=_ignore
                )

        return anyio.run(rows)

    async def _attended(self, launch):
        began = CLOCK.now
        async with anyio.create_task_group() as others:
            with anyio.move_on_after(_PATIENCE) as running:
                others.start_soon(self.person.attend, launch)
                others.start_soon(self.person.meddle, launch, running.cancel)
                await launch.go()
            others.cancel_scope.cancel()
        if CLOCK.now - began >= _PATIENCE:
            return _HUNG
        return launch.state.status, launch.state.reason

    def _undo(self):
        self.is_undoing = True
        while True:
            faults = len(DISK.struck)
            outcome = self._process(lambda: undo_run(self.run)[0])
            if not isinstance(outcome, Died | CrewError) and not (outcome.left and len(DISK.struck) > faults):
                break
        DISK.unsynced.lose()  # what Crew has reported as undone must last
        promises.hold_after_undo(self, outcome)

    def _folder(self, id):
        return RunFolder(self.machine.home / "runs" / id)


def _ignore(text):
    pass
