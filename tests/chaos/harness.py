"""Kills a full team at random moments, resumes it, and asserts the promises each time."""

import multiprocessing
import os
import signal
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path
from random import Random

from crew.cli import main
from crew.memory.journal import controls
from crew.memory.journal.runs import find_run
from crew.protocols.errors import CrewError
from tests.chaos import promises, scenario
from tests.support.model_server import ModelServer
from tests.support.teams import Project, eventually

# Forking from a process that has done the imports makes a start cheap enough for thousands of them.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(
    ["tests.chaos.harness", "crew.launch.launcher", "crew.cli.foreground", "crew.models.remote"]
)
_SIGNALS = [signal.SIGKILL] * 6 + [signal.SIGINT, signal.SIGHUP]


def _crew(folder, home, words):
    os.chdir(folder)
    os.environ.update(CREW_HOME=home, CHAOS_KEY=scenario.KEY, CREW_DEBUG="1")
    os.dup2(os.open("stderr.txt", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    os.dup2(2, 1)
    for sent in (signal.SIGINT, signal.SIGHUP):
        signal.signal(sent, signal.SIG_DFL)
    sys.argv = ["crew", *map(str, words)]
    main()


class Trial:
    def __init__(self, project, seed):
        self.project, self.random = project, Random(seed)
        self.model = project.server.scripts["*"] = scenario.Model(Random(seed))
        self.usd, self.said, self.kills = self.random.uniform(0.05, 0.5), [], 0

    def go(self):
        scenario.set_up(self.project)
        journal = []
        while not journal or (state := self.project.state()).status != "done" or state.mail.unread_from_person():
            assert not journal or state.status != "failed", state.reason
            if journal and "--usd" in state.reason:
                self.usd *= 1.5
            before = len(self.project.server.requests)
            self._run_one_process(("resume", "r") if journal else ("run", "Do it all.", "-w", "work", "--id", "r"))
            if self._has_begun():
                promises.hold_at_any_time(self.project, self.model, journal, self.project.server.requests[before:])
                journal = self.project.events()
                if self.random.random() < 0.3:
                    self._send_a_message()
        promises.hold_at_the_end(self.project, self.said)
        self._start(("undo", "r")).join()
        files = (path for path in self.project.work.rglob("*") if path.is_file())
        assert {str(path.relative_to(self.project.work)): path.read_text() for path in files} == scenario.ORIGINAL_FILES

    def _start(self, words):
        process = _PROCESSES.Process(target=_crew, args=(self.project.folder, os.environ["CREW_HOME"], words))
        process.start()
        return process

    def _run_one_process(self, words):
        server = self.project.server
        process = self._start((*words, "--usd", self.usd, "--no-tui"))
        fatal_request = len(server.requests) + self.random.randint(0, 35)
        message_at = len(server.requests) + self.random.randint(1, 50)

        def time_is_up():
            nonlocal message_at
            if len(server.requests) >= message_at:
                message_at += 30
                self._send_a_message()
            if not server.in_flight and self._has_begun():
                self._approve()
            return not process.is_alive() or len(server.requests) >= fatal_request

        eventually(time_is_up)
        time.sleep(self.random.random() * 0.15)
        if process.is_alive():
            self.kills += 1
            with suppress(ProcessLookupError):
                os.kill(process.pid, self.random.choice(_SIGNALS))
        process.join(30)
        errors = (self.project.folder / "stderr.txt").read_text() if process.exitcode in (1, 2) else ""
        assert process.exitcode is not None and not errors, errors[-3000:]
        eventually(lambda: not server.in_flight)

    def _has_begun(self):
        with suppress(CrewError):
            return bool(self.project.events())
        return False

    def _approve(self):
        for id in self.project.state().questions:
            controls.answer(find_run("r"), id, "yes")

    def _send_a_message(self):
        if len(self.said) < 3:
            text = f"Remark number {len(self.said)}."
            self.project.say(self.random.choice(["manager", "coder", "tester", "critic", "reflector", "all"]), text)
            self.said.append(text)


def try_seed(seed, folder):
    """Returns the trial, once its run is done."""
    with ModelServer() as server:
        trial = Trial(Project(folder, server), seed)
        trial.go()
    return trial


def try_in_a_fresh_home(seed):
    """The number of kills, and the violation if there was one."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as home:
        os.environ["CREW_HOME"] = home
        try:
            return try_seed(seed, Path(folder).resolve()).kills, ""
        except Exception:  # noqa: BLE001 - each violation is reported, and the other seeds go on
            return 0, f"seed {seed}:\n{traceback.format_exc()}\n{Path(folder, 'stderr.txt').read_text()[-2500:]}"
