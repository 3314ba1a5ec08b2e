"""Run a model's server in a child process, where it can be stopped at once and cannot print over the screen."""

import contextlib
import math
import os
import shutil
import sys
import tempfile
from pathlib import Path

import anyio
import psutil
from anyio.abc import Process

from crew.models.embedded.weights import Weights
from crew.models.provider import Fatal
from crew.protocols.records import Cost
from crew.protocols.text import one_line

SERVERS = Path(__file__).with_name("servers")
_LONGEST_FOLDER = 60  # a socket's whole path may have about 100 bytes


class Engine:
    """The server listens on a Unix socket, in a folder that only this user can open."""

    def __init__(self, weights: Weights, window: int) -> None:
        self._weights, self._window = weights, window
        self._process: Process | None = None
        self.folder = Path()

    @property
    def socket(self) -> Path:
        return self.folder / "engine.sock"

    @property
    def started(self) -> bool:
        return self._process is not None

    async def start(self) -> None:
        """Returns once the model is loaded. Raises `Fatal` if it cannot be."""
        parent = None if len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_FOLDER else "/tmp"
        self.folder = Path(tempfile.mkdtemp(prefix="crew-engine-", dir=parent))
        engine = "mistral_rs" if self._weights.path.is_dir() else "llama_cpp"
        settings = self._weights.path, self.socket, self._window, 1 if self._weights.tiny else threads()
        try:
            with (self.folder / "log").open("wb") as log:
                self._process = await anyio.open_process(
                    [sys.executable, "-P", "-Xutf8", SERVERS, engine, *map(str, settings)],
                    stderr=log,
                    env=os.environ | {"GGML_NO_BACKTRACE": "1"},  # or a crash would start a debugger
                    start_new_session=True,  # Ctrl-C is for Crew to handle
                )
            assert self._process.stdout
            await self._process.stdout.receive()
        except anyio.EndOfStream:
            raise await self.failure() from None
        except BaseException:
            await self.aclose()
            raise

    async def has_died(self) -> bool:
        """Its connections close a moment before the process is seen to have ended."""
        assert self._process
        with anyio.move_on_after(1):
            await self._process.wait()
        return self._process.returncode is not None

    async def failure(self) -> Fatal:
        """Clear up after a server that has died, and say why it did."""
        lines = (self.folder / "log").read_text(errors="replace").splitlines()
        said = next((line for line in lines if " E " in line[:20]), lines[-1] if lines else "")
        await self.aclose()
        cause = one_line(said.partition(" E ")[2] or said, 300) or "it gave no reason, so it may have run out of memory"
        message = f"The embedded engine stopped on {self._weights.path}: {cause}. Try another model with --model."
        return Fatal(message, Cost())

    async def aclose(self) -> None:
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            with anyio.CancelScope(shield=True):
                await process.aclose()
        if self.folder.name:
            shutil.rmtree(self.folder, ignore_errors=True)


def threads() -> int:
    """The physical cores that this process may use. One thread more than that slows all of them."""
    for name in ("CREW_THREADS", "RAYON_NUM_THREADS"):
        if (given := os.environ.get(name, "").strip()).isdecimal() and int(given):
            return int(given)
    limits = [psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if sys.platform == "linux":
        limits.append(len(os.sched_getaffinity(0)))
        with contextlib.suppress(OSError, ValueError):  # only a container with a limit has a number here
            quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
            limits.append(math.ceil(quota / period))
    return min(limits)
