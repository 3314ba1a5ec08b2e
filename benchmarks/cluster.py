"""Throughput of one and of two Dask workers on command-heavy tasks: python -m benchmarks.cluster [TASKS]

A real scheduler and real workers run on loopback, against a scripted model that answers at once. On Linux each worker
is held to one core of its own, as if it were a small machine. The local engine on one such core is the baseline.
"""

import os
import shutil
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from crew.protocols.events import TaskEnded, ThreadOpened
from tests.support.cluster import Cluster
from tests.support.model_server import ModelServer, call
from tests.support.teams import DONE, Project, task

COMMANDS = 3  # in each task
WORKLOADS = {
    "computing": "python3 -S -c 'print(sum(n * n for n in range(2_000_000)))'",
    "trivial": "echo 1",
}


def on_core(number: int) -> list[str]:
    if not shutil.which("taskset"):
        return []
    cores = sorted(os.sched_getaffinity(0))
    return ["taskset", "-c", str(cores[number % len(cores)])]


def commands_a_second(home: Path, command: str, tasks: int, flags: list[str]) -> float:
    """From the first task's start to the last one's end, by the journal."""
    folder = Path(tempfile.mkdtemp(dir=home))
    os.environ["CREW_HOME"] = str(folder / "home")
    with ModelServer() as server:
        project = Project(folder, server)
        project.team({"coder": {"count": tasks}}, plan=[task(f"t{number}") for number in range(tasks)])
        steps = [lambda seen: call("shell", command=f"{command} > {seen.task}-{seen.turn}.txt")] * COMMANDS
        server.scripts["coder"] = [*steps, DONE]
        own_core = {min(os.sched_getaffinity(0))} if on_core(0) and not flags else None
        pin = (lambda: os.sched_setaffinity(0, own_core)) if own_core else None
        ran = project.crew("run", "Work.", "--id", "r", "-w", "work", *flags, preexec_fn=pin)
        assert ran.returncode == 0 and len(list(project.work.iterdir())) == tasks * COMMANDS, ran.stderr
        times = [event.time for event in project.events() if isinstance(event, ThreadOpened | TaskEnded)]
    return tasks * COMMANDS / (times[-1] - times[0])


def main(tasks: int) -> None:
    print(f"{tasks} tasks at once, {COMMANDS} shell commands each; commands a second")
    print(f"{'':18}" + "".join(f"{name:>12}" for name in WORKLOADS))
    with tempfile.TemporaryDirectory() as name:
        (home := Path(name, "runs")).mkdir()

        def report(label: str, *flags: str) -> None:
            rates = [commands_a_second(home, command, tasks, list(flags)) for command in WORKLOADS.values()]
            print(f"{label:18}" + "".join(f"{rate:12.1f}" for rate in rates), flush=True)

        report("local, one core")
        with closing(Cluster(Path(name), hidden=home)) as cluster:
            for count, label in enumerate(["one worker", "two workers"], 1):
                cluster.add_worker(wrapper=on_core(count - 1))
                report(label, "--scheduler", cluster.scale_to(count).address)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 16)
