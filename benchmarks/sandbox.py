"""What it costs to run `true` in each kind of sandbox, and on a copy: python -m benchmarks.sandbox [IMAGE]

IMAGE is a local image for the kind `container`. Each figure is a median of wall times.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import anyio

from benchmarks.large_checkout import put, unrecorded
from crew.memory.versions import Versions
from crew.protocols.errors import CrewError
from crew.protocols.ports import Execution
from crew.sandbox import Confinement, choose_sandbox
from crew.workspace.rules import Rules
from crew.workspace.shared import SharedWorkspace

CALLS, COPIES, FILES = 51, 5, 10_000
SECONDS = 60


async def report(what: str, command: Callable[[], Awaitable[Execution]], times: int) -> None:
    seconds = []
    for _ in range(times):
        began = time.perf_counter()
        ran = await command()
        seconds.append(time.perf_counter() - began)
        assert ran.exit_code == 0, ran.output
    print(f"{what}: {statistics.median(seconds) * 1000:.0f} ms")


async def in_sandbox(root: Path, kind: str, hosts: tuple[str, ...] = ()) -> None:
    what = f"{kind}, with a list of hosts" if hosts else kind
    try:
        await report(what, partial(choose_sandbox(kind).run, "true", Confinement(root, hosts), SECONDS), CALLS)
    except CrewError as error:
        print(f"{what}: {error}")


async def on_a_copy(root: Path, run_folder: Path) -> None:
    for n in range(FILES):
        put(root / f"src/{n // 20}/{n}.py", b"#" * 3500)
        put(root / f"node_modules/{n // 20}/{n}.js", b"")
    with closing(Versions(run_folder)) as versions:
        executor = SharedWorkspace(root, versions, Rules(), unrecorded).executor
        await report(f"on a copy of {FILES:,} files", partial(executor.execute_on_copy, "true", SECONDS), COPIES)


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        (root := Path(folder, "work")).mkdir()
        for kind in ("none", "bubblewrap", "landlock", *(f"container:{image}" for image in sys.argv[1:])):
            await in_sandbox(root, kind)
        await in_sandbox(root, "bubblewrap", ("example.test",))
        await on_a_copy(root, Path(folder, "runs", "r"))


if __name__ == "__main__":
    anyio.run(main)
