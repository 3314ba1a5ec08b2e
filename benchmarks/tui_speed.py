"""How quickly `crew watch` opens a long run and answers keys while it streams, and its memory.

    python benchmarks/tui_speed.py

The real command runs on a 200x60 pseudo-terminal. This process stands in for the run's process.
"""

import fcntl
import itertools
import os
import pty
import select
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from crew.memory.journal.runs import RunFolder, new_run
from crew.memory.journal.store import row
from crew.memory.locks import try_lock
from crew.protocols import events as ev
from crew.protocols.records import Agent, Budget, Call, Cost, Task

AGENTS = 580
EVENTS_A_SECOND = 1000
KEYS = 200
CREW = str(Path(sys.executable).with_name("crew"))
PAGE_UP, BACKSPACE = b"\x1b[5~", b"\x7f"


def history(id: str) -> Iterator[ev.Event]:
    yield ev.RunStarted(id, "Keep busy.", "work", "large", Budget(1000, 10**10, 600, 10**6))
    yield from (ev.AgentJoined(Agent(f"agent{n}", "coder", "", ())) for n in range(AGENTS))
    yield ev.Planned(tuple(Task(f"task{n}", f"agent{n}", "Work.") for n in range(AGENTS)))
    yield from (ev.ThreadOpened(f"agent{n}", "task", "Work. " * 200, f"task{n}", thread=f"c{n}") for n in range(AGENTS))
    for step in itertools.count():
        thread, said = f"c{step % AGENTS}", f"Step {step}: I will **run** the tests of `module{step}` again. " * 3
        yield ev.CallStarted(step, "default", Cost(0.01, 2000, 500), thread=thread)
        yield ev.CallEnded(step, Cost(0.001, 1500, 80), thread=thread)
        yield ev.Replied(said, "", (Call("k", "shell", {"command": f"pytest module{step}"}),), thread=thread)
        yield ev.CommandStarted(thread=thread)
        yield ev.CommandFinished("k", f"module{step}/test_it.py ........ [100%]\n" * 20, thread=thread)


def written(events: int) -> tuple[RunFolder, Iterator[ev.Event]]:
    folder, source = new_run(f"r{events}"), history(f"r{events}")
    with closing(folder.journal()) as journal:
        journal.append([row(event) for event in itertools.islice(source, events)])
    return folder, source


@contextmanager
def streaming(folder: RunFolder, source: Iterator[ev.Event]) -> Iterator[None]:
    done = threading.Event()

    def write() -> None:
        with closing(folder.journal()) as journal:
            for tick in itertools.count():
                drafts = {f"c{n}": ("", "Some more words. " * (tick % 40 + 1)) for n in range(0, AGENTS, 2)}
                journal.append([row(event) for event in itertools.islice(source, EVENTS_A_SECOND // 10)], drafts)
                if done.wait(0.1):
                    return

    (writer := threading.Thread(target=write)).start()
    try:
        yield
    finally:
        done.set()
        writer.join()


class Watcher:
    def __init__(self, folder: RunFolder) -> None:
        self._terminal, far_end = pty.openpty()
        fcntl.ioctl(far_end, termios.TIOCSWINSZ, struct.pack("4H", 60, 200, 0, 0))
        env = os.environ | {"TERM": "xterm-256color", "COLUMNS": "200", "LINES": "60"}
        began = time.perf_counter()
        self._process = psutil.Popen([CREW, "watch", folder.id], stdin=far_end, stdout=far_end, stderr=far_end, env=env)
        os.close(far_end)
        self._await(b"test_it.py")
        self.opened_in, self.cpu_to_open = time.perf_counter() - began, self.cpu

    @property
    def cpu(self) -> float:
        return float(sum(self._process.cpu_times()[:2]))

    @property
    def megabytes(self) -> float:
        return float(self._process.memory_info().rss / 1e6)

    def latencies(self, before: bytes = b"") -> list[float]:
        """From a key to its letter on the screen, in ms. Each letter is new, and follows the keys `before`."""
        times = []
        for index in range(KEYS):
            self.idle(0.03 + index * 0.037 % 0.1)  # so that keys fall at every point of the polling cycle
            letter, began = chr(0x4E00 + index).encode(), time.perf_counter()
            os.write(self._terminal, before + letter)
            self._await(letter)
            times.append((time.perf_counter() - began) * 1000)
            os.write(self._terminal, BACKSPACE)
        return times

    def idle(self, seconds: float) -> None:
        end = time.perf_counter() + seconds
        while (left := end - time.perf_counter()) > 0:
            if select.select([self._terminal], [], [], left)[0]:
                os.read(self._terminal, 1 << 16)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        os.close(self._terminal)

    def _await(self, wanted: bytes) -> None:
        seen = b""
        while wanted not in seen:
            seen = seen[-len(wanted) :] + os.read(self._terminal, 1 << 16)


def timed(*command: str) -> tuple[float, float]:
    """Medians of the wall and CPU seconds."""
    samples = []
    for _ in range(7):
        began, cpu = time.perf_counter(), sum(os.times()[2:4])
        subprocess.run(command, check=True, capture_output=True)
        samples.append((time.perf_counter() - began, sum(os.times()[2:4]) - cpu))
    wall, cpu = map(statistics.median, zip(*samples, strict=True))
    return wall, cpu


def opening(folder: RunFolder) -> None:
    samples = []
    for _ in range(5):
        with closing(Watcher(folder)) as watcher:
            watcher.idle(0.5)
            samples.append((watcher.opened_in, watcher.cpu_to_open, watcher.megabytes))
    wall, cpu, megabytes = map(statistics.median, zip(*samples, strict=True))
    size = folder.journal_path.stat().st_size / 1e6
    print(f"{int(folder.id[1:]):,} events ({size:.0f} MB): opens in {wall:.2f} s ({cpu:.2f} s CPU), {megabytes:.0f} MB")


def main() -> None:
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    opening(written(10_000)[0])
    folder, source = written(100_000)
    with closing(try_lock(folder.lock_path)):  # type: ignore[type-var]
        opening(folder)
        said, imported = timed(CREW, "say", folder.id, "agent1", "Hello."), timed(sys.executable, "-c", "import openai")
        print("crew say: {:.2f} s ({:.2f} s CPU); import openai: {:.2f} s ({:.2f} s CPU)".format(*said, *imported))
        with closing(Watcher(folder)) as watcher, streaming(folder, source):
            for name, keys in (("typing", b""), ("typing", b""), ("paging back", PAGE_UP)):
                began, cpu = time.perf_counter(), watcher.cpu
                times = watcher.latencies(keys)
                share = (watcher.cpu - cpu) / (time.perf_counter() - began)
                print(
                    f"{name}: median {statistics.median(times):.0f} ms, p95 {statistics.quantiles(times, n=20)[-1]:.0f}"
                    f" ms, {share:.0%} of a core, then {watcher.megabytes:.0f} MB"
                )
    print(f"load {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["CREW_HOME"] = home
        main()
