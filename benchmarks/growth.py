"""What the `crew` command costs at a usual size and at ten times that: python -m benchmarks.growth [NAME...]

It prints a Markdown table, and fails if anything grew more than 12-fold.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from tests.support.model_server import ModelServer, Say, Seen, call

MOST_GROWTH = 12
# A child's peak memory starts at its parent's, so a small process starts the command and reports what it used.
METER = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, child.returncode, used = os.wait4(child.pid, 0)
print(used.ru_utime + used.ru_stime, used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)
sys.exit(child.returncode)
"""


class Cost(NamedTuple):
    seconds: float
    memory_mb: float
    disk_mb: float


Rows = Iterator[tuple[str, Cost]]


class Bench:
    """A new Crew home and workspace, with a coder and a critic on a scripted server."""

    def __init__(self, folder: Path, server: ModelServer) -> None:
        self.folder, self.home, self.work, self._server = folder, folder / "home", folder / "work", server
        self.work.mkdir()
        team = {
            "agents": ["coder", "critic"],
            "plan": [{"id": "a", "agent": "coder", "description": "Do the job."}],
            "budget": {"usd": 10_000, "tokens": 10**10, "steps_per_task": 10_000},
            "memory": False,
        }
        (folder / "teams.yaml").write_text(json.dumps({"models": {"default": server.model}, "teams": {"t": team}}))

    def put(self, path: str, text: str) -> None:
        (self.work / path).parent.mkdir(parents=True, exist_ok=True)
        (self.work / path).write_text(text)

    def crew(self, *words: str) -> Cost:
        command = [sys.executable, "-S", "-c", METER, sys.executable, "-m", "crew", *words]
        environment = os.environ | {"CREW_HOME": str(self.home)}
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        if done.returncode or "without the embedder" in done.stderr:
            sys.exit(f"crew {' '.join(words)} failed:\n{done.stderr[-2000:]}")
        seconds, memory = map(float, done.stdout.split())
        return Cost(seconds, memory, sum(path.stat().st_size for path in self.home.rglob("*") if path.is_file()) / 1e6)

    def run(self, steps: list[Say], id: str = "r") -> Cost:
        left = [call("task_complete", summary="Finished."), *reversed(steps)]

        def coder(seen: Seen) -> Say:
            self._server.requests.clear()  # together they would take gigabytes
            return left.pop()

        self._server.scripts = {"coder": coder, "critic": call("review", approved=True)}
        self._server.housekeeping = "The files so far are written and read."
        cost = self.crew("run", "Do the job.", "-w", "work", "--id", id, "--json")
        assert not left, "the run left steps out"
        return cost


def shell(command: str) -> Say:
    return call("shell", command=command)


def module(number: int) -> str:
    return "".join(f"value_{number}_{line} = compute({line})\n" for line in range(35))  # about 1 kB


def table(rows: int) -> str:
    return "".join(f"{row},{'N/A' if row % 2 else 'ok'}\n" for row in range(rows))


def steps(bench: Bench, count: int) -> Rows:
    """One conversation reads a file and writes another, in turn."""
    script = []
    for n in range(count // 2):
        bench.put(f"in/{n}.py", module(n))
        script += [call("read_file", path=f"in/{n}.py"), call("write_file", path=f"out/{n}.py", text=module(-n))]
    yield "run", bench.run(script)
    yield "show", bench.crew("show", "r")


def files(bench: Bench, count: int) -> Rows:
    """A command changes a tenth of the workspace's files."""
    for n in range(count):
        bench.put(f"src/{n // 20}/{n}.py", module(n))
    yield "run", bench.run([shell("perl -pi -e s/compute/work/ src/*/*0.py"), call("search_files", pattern="work")])
    yield "diff", bench.crew("diff", "r")
    yield "undo", bench.crew("undo", "r")


def file_size(bench: Bench, megabytes: int) -> Rows:
    """Ten commands each put a row at the top of a table."""
    bench.put("data.csv", table(megabytes * 100_000)[: megabytes * 1_000_000])
    yield "run", bench.run([shell(f"(echo row {n}; cat data.csv) >t; mv t data.csv; echo {n}") for n in range(10)])


def changed_lines(bench: Bench, count: int) -> Rows:
    """A command changes every other row of a table."""
    bench.put("data.csv", table(2 * count))
    yield "run", bench.run([shell("perl -pi -e s,N/A,, data.csv")])
    yield "diff", bench.crew("diff", "r")


def past_runs(bench: Bench, count: int) -> Rows:
    """The past runs are copies of one that wrote ten files."""
    bench.run([call("write_file", path=f"{n}.py", text=module(n)) for n in range(10)])
    for n in range(count - 1):
        shutil.copytree(bench.home / "runs/r", bench.home / f"runs/r{n}")
    yield "runs", bench.crew("runs")
    yield "show", bench.crew("show")
    yield "run", bench.run([call("write_file", path="new.py", text=module(0))], "new")


def notes(bench: Bench, count: int) -> Rows:
    """Files of one full note each, through the default embedder."""
    words = "the parcel depot returns invoice customer order is was sent late early to from Lisbon paid within days"
    choose = random.Random(0).choices
    for n in range(count):
        bench.put(f"{n}.md", " ".join(choose(words.split(), k=140)))
    yield "memory add", bench.crew("memory", "add", "work", "--store", "s")
    yield "memory add, again", bench.crew("memory", "add", "work", "--store", "s")
    yield "memory search", bench.crew("memory", "search", "late parcel", "--store", "s")


USUAL: dict[Callable[[Bench, int], Rows], int] = {
    steps: 100,
    files: 2000,
    file_size: 2,
    changed_lines: 15_000,
    past_runs: 100,
    notes: 200,
}


def measure(job: Callable[[Bench, int], Rows], size: int) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as folder, ModelServer() as server:
        return dict(job(Bench(Path(folder), server), size))


def main() -> None:
    jobs = {job.__name__: job for job in USUAL}
    if unknown := set(sys.argv[1:]) - set(jobs):
        sys.exit(f"There is no {min(unknown)}. Choose from: {', '.join(jobs)}")
    print("| what grows | `crew` | CPU, s | peak memory, MB | disk, MB |\n" + "| --- " * 5 + "|")
    worst = 0.0
    for name in sys.argv[1:] or jobs:
        size = USUAL[jobs[name]]
        usual, large = measure(jobs[name], size), measure(jobs[name], 10 * size)
        label = f"{name.replace('_', ' ')}: {size:,} → {10 * size:,}{' MB' * (name == 'file_size')}"
        for command in usual:
            pairs = list(zip(usual[command], large[command], strict=True))
            worst = max(worst, *(after / before for before, after in pairs))
            cells = (f"{before:.3g} → {after:.3g} (×{after / before:.1f})" for before, after in pairs)
            print("|", " | ".join([label, command, *cells]), "|", flush=True)
            label = ""
    if worst > MOST_GROWTH:
        sys.exit(f"Something grew {worst:.1f}-fold.")


if __name__ == "__main__":
    main()
