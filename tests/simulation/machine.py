"""The folders of the simulated machine, and how its processes start and die."""

import itertools
import json
import os
import random
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from crew.protocols.errors import CrewError, first_cause
from crew.roles import extras
from crew.teamfile.load import load_setup
from tests.simulation import clock, disk, locks, provider, shell
from tests.simulation.clock import CLOCK, Died
from tests.simulation.disk import DISK
from tests.simulation.scenarios import KEY, KEY_NAME, PRIVATE, SCENARIOS

_NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}
_SIGNATURE = {"NAME": "test", "EMAIL": "test@example.com", "DATE": "2020-01-01T00:00:00Z"}
_AUTHOR = {f"GIT_{who}_{part}": value for who in ("AUTHOR", "COMMITTER") for part, value in _SIGNATURE.items()}


class Machine:
    """Takes this process over: its time, threads, files, sandbox and models are simulated from here on."""

    def __init__(self, folder):
        self._templates, self.root = Path(folder, "templates").resolve(), Path(folder, "machine").resolve()
        self.work, self.home = self.root / "work", self.root / "home"
        self.root.mkdir()
        os.chdir(self.root)
        os.environ.update({"CREW_HOME": str(self.home), KEY_NAME: KEY}, **_NO_SETTINGS, **_AUTHOR)
        tempfile.tempdir = str(self.root / "tmp")
        tempfile.TemporaryDirectory._cleanup = lambda *_, **__: None  # a dead process leaves its folders
        extras.find_spec = cache(extras.find_spec)
        for part in (clock, disk, locks, provider, shell):
            part.install()
        self._prepared = cache(self._prepare)

    def reset(self, schedule):
        """Lay out the scenario's files, and return its team."""
        CLOCK.reset(schedule.seed)
        DISK.reset(self.root, schedule.faults)
        shell.SHELL.reset()
        random.seed(schedule.seed)  # Crew's own jitter
        tempfile._name_sequence = (f"{number:08}" for number in itertools.count())
        setup = self._prepared(schedule.scenario)
        for entry in self.root.iterdir():
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        shutil.copytree(self._templates / schedule.scenario / "work", self.work, copy_function=shutil.copyfile)
        (self.root / "diary.txt").write_text(PRIVATE)
        (self.root / "tmp").mkdir()
        self._cuts = random.Random(schedule.seed) if schedule.disturbed else None
        return setup

    def process(self, work, counting=True):
        """Run `work` as one process. Returns what it returned, or its `CrewError`, or `Died`."""
        try:
            with DISK.acting(counting=counting):
                return work()
        except BaseException as error:
            if CLOCK.dead:
                return Died()
            if isinstance(cause := first_cause(error), CrewError):
                return cause
            raise
        finally:
            DISK.close_connections()
            locks.HELD.clear()

    def restart(self):
        if DISK.struck[-1] == "power":
            DISK.unsynced.lose(self._cuts)
        CLOCK.dead = False

    def _prepare(self, name):
        scenario, folder = SCENARIOS[name], self._templates / name
        (work := folder / "work").mkdir(parents=True)
        for path, text in scenario.before.items():
            (work / path).parent.mkdir(exist_ok=True)
            (work / path).write_text(text)
        for words in ("init -qb main --template=", "add .", "commit -qm First", "branch old") if scenario.git else ():
            git(work, words)
        model = {"name": "scripted", "base_url": "http://model.invalid", "api_key_env": KEY_NAME, "profile": "full"}
        model |= {"price": provider.PRICE, "context_tokens": scenario.window, "max_output_tokens": 200}
        file = {"models": {"default": model}, "teams": {"t": {"memory": False} | scenario.team}}
        (folder / "teams.yaml").write_text(json.dumps(file))
        return load_setup(folder / "teams.yaml", None)


def git(folder, words):
    return subprocess.check_output(["git", *words.split()], cwd=folder, text=True)


def files_in(folder):
    """The text of each file, but for git's logs."""
    found = {}
    for above, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != "logs"]
        found |= {os.path.relpath(path := Path(above, name), folder): path.read_text("latin-1") for name in names}
    return found
