"""The simulated user, who posts to a run as another process would."""

from contextlib import suppress
from random import Random

import anyio

from crew.memory.journal import controls
from crew.protocols import events as ev
from crew.protocols.errors import CrewError
from tests.simulation.disk import DISK
from tests.simulation.scenarios import KEY

_ACTS = ("say",) * 6 + ("interrupt", "interrupt", "pause", "stop", "ctrl-c", "cancel")


class Person:
    def __init__(self, seed, meddles):
        self._random = Random(f"person {seed}")
        self._acts_left = self._random.choice([0, 1, 1, 2, 3]) if meddles else 0
        self.said, self.acts, self.stops, self.has_cancelled = [], 0, 0, False

    async def attend(self, launch):
        """Approve what waits, and end pauses."""
        while True:
            await anyio.sleep(self._random.random() / 5)
            if state := launch.state:
                with DISK.acting(counting=False), suppress(CrewError):  # the question may not be on disk yet
                    if state.paused:
                        controls.post(launch.folder, ev.PauseSet(False))
                    for id in list(state.questions):
                        controls.answer(launch.folder, id, "yes")

    async def meddle(self, launch, interrupt):
        """Act at any moment, and often just when the run is between two steps or about to end."""
        moment = anyio.Event()
        launch.on_commit = lambda: moment.set() if self._random.random() < 0.15 else None
        while self._acts_left:
            with anyio.move_on_after(self._random.expovariate(3)):
                await moment.wait()
            moment = anyio.Event()
            await anyio.sleep(self._random.random() ** 4 / 20)
            self._act(self._random.choice(_ACTS), launch.folder, interrupt)

    def between_processes(self, folder):
        if self._acts_left and self._random.random() < 0.3:
            self._act("say", folder, None)

    def _act(self, act, folder, interrupt):
        with DISK.acting(counting=False), suppress(CrewError):  # the run may have recorded nothing yet
            state = folder.state(only=(ev.RunStarted, ev.AgentJoined, ev.Planned))
            self._acts_left, self.acts = self._acts_left - 1, self.acts + 1
            match act:
                case "say" | "interrupt":
                    to, text = self._random.choice(["all", *state.agents, *state.tasks]), f"Remark {len(self.said)}."
                    controls.say(folder, to, f"{text} My key is {KEY}", act == "interrupt", state)
                    self.said.append(text)
                case "pause":
                    controls.post(folder, ev.PauseSet(True))
                case "cancel" if state.tasks:
                    controls.post(folder, ev.CancelAsked(self._random.choice(list(state.tasks))))
                    self.has_cancelled = True
                case "stop" | "ctrl-c":
                    controls.ask_to_stop(folder) if act == "stop" else interrupt()
                    self.stops += 1
