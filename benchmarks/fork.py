"""The CPU that forking a run of 10,000 events takes: python -m benchmarks.fork

It makes a real run on the scripted server, and forks it at its last call: first alone, and then three times as
`crew fork`, from the process's start to the fork's end. It fails if the median of those reaches 2 s.
"""

import os
import resource
import sys
import tempfile
import time
from pathlib import Path

from crew.launch.forks.fork import new_fork
from crew.memory.journal.runs import find_run
from tests.support.model_server import ModelServer, call
from tests.support.teams import DONE, Project, task, write

EVENTS, MOST_SECONDS = 10_000, 2.0
TASKS, STEPS = 50, 32


def children_cpu() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ModelServer() as server:
        os.environ["CREW_HOME"] = f"{folder}/home"
        project = Project(Path(folder), server)
        project.team("coder", plan=[task(f"t{number}") for number in range(TASKS)])
        for id in (f"t{number}" for number in range(TASKS)):
            writes = [write(f"{id}/{step}.txt", f"{id} {step}\n" * 50) for step in range(STEPS)]
            server.scripts[f"coder/{id}"] = [call("shell", command="ls"), *writes, DONE]
        first = project.run(usd=1000, tokens=10**9, minutes=10)
        events = find_run("r").last_seq()
        assert first.status == "done" and events >= EVENTS, (first.reason, events)

        began = time.process_time()
        with new_fork(find_run("r"), first.spend.calls, workspace=Path(folder, "alone")):
            print(f"{events:,} events, {len(first.files):,} files. The fork alone: {time.process_time() - began:.2f} s")

        times = []
        for _ in range(3):
            before = children_cpu()
            forked = project.crew("fork", "r", "--call", first.spend.calls, "--json")
            times.append(children_cpu() - before)
            assert forked.returncode == 0, forked.stderr
        print(f"The whole command: {', '.join(f'{t:.2f}' for t in times)} s of CPU")
    sys.exit(sorted(times)[1] >= MOST_SECONDS)


if __name__ == "__main__":
    main()
