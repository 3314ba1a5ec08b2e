"""What tracking adds to runs in a large checkout. Usage: large_checkout.py [FILES], by default 100,000.

For each 100,000 files, 5 GB more are ignored: sparse data files, and a `node_modules` of 20,000 files.
"""

import os
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import anyio

from crew.memory.versions import Versions
from crew.protocols.events import Event
from crew.workspace.rules import Rules
from crew.workspace.shared import SharedWorkspace

COMMANDS = 10


def put(path: Path, data: bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def make_checkout(root: Path, files: int) -> None:
    rules = ["data/", ".env", *(f"*.made{n}" for n in range(98))]
    put(root / ".gitignore", "\n".join(rules).encode())
    put(root / ".env", b"COLOUR=teal\n")
    for n in range(files):
        put(root / f"src/{n // 1000}/{n // 20}/{n}.py", b"value = %d\n" % n * 80)
    for n in range(files // 5):
        put(root / f"node_modules/{n // 20}/{n}.js", b"")
    for n in range(files // 200):
        os.truncate(put(root / f"data/{n}.bin", b"%d" % n), 10_000_000)
    time.sleep(2)  # a file that is newer than this is read again by the next scan


@contextmanager
def timed(what: str, times: int = 1) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    print(f"  {what}: {(time.perf_counter() - wall) / times:.3f} s, {(time.process_time() - cpu) / times:.3f} s of CPU")


async def unrecorded(events: Sequence[Event]) -> None:
    pass


async def run(root: Path, folder: Path) -> None:
    with closing(Versions(folder)) as versions:
        workspace = SharedWorkspace(root, versions, Rules(sandbox="none"), unrecorded)
        with timed("the start, with the first command"):
            async with workspace.watching("task"):
                pass
        with timed("each later command, which changes a file", COMMANDS):
            for n in range(COMMANDS):
                async with workspace.watching("task"):
                    put(root / f"src/0/0/{n}.py", f"{folder.name} {n}\n".encode())


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        root, runs = Path(folder, "checkout"), Path(folder, "runs")
        make_checkout(root, int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
        for name in ("first", "second", "third"):
            print(f"{name} run")
            before = megabytes(runs)
            anyio.run(run, root, runs / name)
            print(f"  Crew's home grew by {megabytes(runs) - before:.2f} MB")


if __name__ == "__main__":
    main()
