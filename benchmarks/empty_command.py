"""What an empty `shell` command costs as the workspace grows: python benchmarks/empty_command.py [SIZE...]

Each figure is from one request to the next in a real run, with the default sandbox and a scripted model: the median
of 15 commands, after two to warm up. CPU includes the command's processes. It prints a Markdown table, and fails if a
command takes more than twice as long as in an empty folder.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from crew import Team
from crew.testing import Reply, Request, Script, call

WARM_UP, COMMANDS = 2, 15
MOST = 2.0
GIT = "git -c user.name=crew -c user.email=crew@example.com -c gc.auto=0"


class Cost(NamedTuple):
    wall: float
    cpu: float


def now() -> Cost:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Cost(time.perf_counter(), time.process_time() + children.ru_utime + children.ru_stime)


def fill(root: Path, files: int, flat: bool) -> None:
    """Twenty files to a folder, and a fifth of them under `tests`."""
    for n in range(files):
        folder = root if flat else root / ("src" if n // 20 % 5 else "tests") / f"{n // 1000}/{n // 20}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{n}.py").write_text(f"value = {n}\n")


def measure(root: Path, protect: str = "") -> Cost:
    times: list[Cost] = []

    def coder(request: Request) -> Reply:
        times.append(now())
        assert len(times) == 1 or "Exit code 0" in request.messages[-1]["content"], request.messages[-1]
        if len(times) > WARM_UP + COMMANDS:
            return call("task_complete", summary="Finished.")
        return call("shell", command=f": {len(times)}")  # each differs, or the loop guard would step in

    team = Team(agents=["coder"], protect=protect.split(), memory=False)
    team.run_sync("Do the job.", workspace=root, model=Script({"coder": coder}))
    assert len(times) > WARM_UP + COMMANDS, "the run left commands out"
    return Cost(*(statistics.median(b - a for a, b in pairwise(each)) for each in zip(*times[WARM_UP:], strict=True)))


def cases(root: Path, files: int, flat: bool) -> Iterator[tuple[str, Cost]]:
    fill(root, files, flat)
    yield "plain", measure(root)
    if not flat:
        yield "`protect: tests/**`", measure(root, "tests/**")
    subprocess.run(f"git init -q && {GIT} add . && {GIT} commit -qm Start", shell=True, cwd=root, check=True)
    time.sleep(2)  # git's index is read again at each look until it is this old
    yield "git" if flat else "git, `protect: tests/**`", measure(root, "" if flat else "tests/**")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="*", default=[2000, 20_000], help="numbers of files")
    parser.add_argument("--flat", action="store_true", help="put all files in one folder")
    options, worst = parser.parse_args(), 0.0
    print("| files | workspace | wall, ms | CPU, ms | wall, beside an empty one |\n" + "| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CREW_HOME"] = f"{folder}/home"
        (nothing := Path(folder, "empty")).mkdir()
        for files in options.sizes:
            empty = measure(nothing)  # again for each size, since the load on a machine changes
            print(f"| 0 | empty | {empty.wall * 1000:.1f} | {empty.cpu * 1000:.1f} | |")
            for name, cost in cases(Path(folder, str(files)), files, options.flat):
                worst = max(worst, ratio := cost.wall / empty.wall)
                print(f"| {files:,} | {name} | {cost.wall * 1000:.1f} | {cost.cpu * 1000:.1f} | ×{ratio:.2f} |")
    if worst > MOST:
        sys.exit(f"A command took {worst:.1f} times as long as in an empty folder.")


if __name__ == "__main__":
    main()
