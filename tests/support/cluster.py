"""A real `dask scheduler` and real `dask worker` processes, on loopback."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress

import psutil

from tests.support.teams import eventually

BWRAP = shutil.which("bwrap")
_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Worker:
    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    def joined(self):
        return "Registered to" in (self.folder / "log").read_text()

    def runs(self, words):
        """Whether one of its commands holds these words."""
        with suppress(psutil.Error):
            return any(words in " ".join(child.cmdline()) for child in psutil.Process(self.process.pid).children(True))

    def kill(self):
        self.process.kill()
        self.process.wait()


class Cluster:
    """Where there is bubblewrap, the workers see nothing of `hidden` but their own folder."""

    def __init__(self, folder, hidden, variables=None, protocol="tcp"):
        self.folder, self.hidden, self.workers = folder, hidden, []
        self._variables = {name: os.environ[name] for name in ("PATH", "HOME")} | (variables or {})
        self._processes = []
        file = folder / "scheduler.json"
        options = ["--port", "0", "--protocol", protocol, "--scheduler-file", file]
        self.scheduler = self._spawn(folder, [], ["scheduler", *options])
        try:
            self.address = eventually(lambda: _address_in(file))
        except AssertionError:
            self.close()
            raise

    def add_worker(self, *options, mounts=(), wrapper=()):
        (folder := self.folder / f"worker-{len(self.workers)}").mkdir()
        isolation = ["--dev-bind", "/", "/", "--tmpfs", self.hidden, "--bind", folder, folder, *mounts]
        isolation += ["--unshare-pid", "--proc", "/proc", "--die-with-parent", "--chdir", folder]
        words = ["worker", self.address, "--nthreads", "1", "--no-nanny", "--local-directory", folder, *options]
        self.workers.append(
            Worker(self._spawn(folder, [*wrapper, *([BWRAP, *isolation] if BWRAP else [])], words), folder)
        )
        return self.workers[-1]

    def scale_to(self, count):
        """Bring the number of live workers up to `count`."""
        while len(self.live()) < count:
            self.add_worker()
        eventually(lambda: all(worker.joined() for worker in self.live()))
        return self

    def live(self):
        return [worker for worker in self.workers if worker.process.poll() is None]

    def running(self, words):
        return next((worker for worker in self.live() if worker.runs(words)), None)

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()

    def _spawn(self, folder, wrapper, words):
        command = [*wrapper, sys.executable, "-m", "dask", *words, *_LOOPBACK]
        with (folder / "log").open("w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._processes.append(subprocess.Popen(command, cwd=folder, env=self._variables, **streams))
        return self._processes[-1]


def _address_in(file):
    with suppress(OSError, ValueError):
        return json.loads(file.read_text())["address"]
