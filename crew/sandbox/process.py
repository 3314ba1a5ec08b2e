"""Run a command line under the supervisor, with a time limit and bounded output."""

import os
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import anyio

from crew.protocols.ports import Execution, Refusal
from crew.sandbox.output import Output

MOST_PROCESSES = 2048
PYTHON = Path(sys.executable).resolve()  # past the links of a virtual environment, which may be in the workspace
_CHUNK_BYTES = 1 << 20
_SECONDS_TO_DIE = 10


def script(name: str) -> list[str]:
    """The command line for one of this package's scripts, which no file or variable of a project can influence."""
    return [str(PYTHON), "-I", "-S", str(Path(__file__).with_name(name))]


async def run_process(
    line: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    scratch: Path,
    timeout_seconds: float,
    output: Output,
    memory_mb: int | None,
    namespaces: Sequence[int],
) -> Execution:
    """Run a command line, and end all its processes before returning. If Crew dies, `scratch` is still removed."""
    memory_mb = memory_mb or _default_memory_mb()
    settings = [str(scratch), str(memory_mb), str(MOST_PROCESSES), ",".join(map(str, namespaces))]
    control, far_end = socket.socketpair()
    with control:
        with far_end:
            # Not anyio's processes: their start can be cancelled half-way, and their end waits for the pipe to close.
            process = subprocess.Popen(
                [*script("supervisor.py"), *settings, *line],
                cwd=folder,
                env=environment,
                stdin=far_end.fileno(),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                pass_fds=namespaces,
            )
        assert process.stdout
        with process.stdout:
            pipe = process.stdout.fileno()
            os.set_blocking(pipe, False)
            try:
                with anyio.move_on_after(timeout_seconds) as limit:
                    async with anyio.create_task_group() as tasks:
                        tasks.start_soon(_collect, pipe, output)
                        await anyio.wait_readable(control)
                        tasks.cancel_scope.cancel()
            finally:
                await _stop(process, control)
            _read(pipe, output)
    limits = {
        "memory": f"A command was stopped at {memory_mb:,} MB of memory. A higher `sandbox.memory_mb` allows more.",
        "processes": f"A command was stopped at {MOST_PROCESSES:,} processes, which no setting allows.",
    }
    refusals = tuple(Refusal(name, text) for name, text in limits.items() if (scratch / name).exists())
    return Execution(None if limit.cancelled_caught else process.returncode, output.text(), refusals)


def _default_memory_mb() -> int:
    """Three quarters of the machine's."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 3 // 4 >> 20


async def _collect(pipe: int, output: Output) -> None:
    while _read(pipe, output):
        await anyio.wait_readable(pipe)


def _read(pipe: int, output: Output) -> bool:
    """Read what the pipe holds. False at end of file."""
    try:
        chunk = os.read(pipe, _CHUNK_BYTES)
    except BlockingIOError:
        return True
    output.add(chunk)
    return bool(chunk)


async def _stop(process: subprocess.Popen[bytes], control: socket.socket) -> None:
    with suppress(OSError):  # macOS objects when the other end has closed
        control.shutdown(socket.SHUT_WR)
    with anyio.move_on_after(_SECONDS_TO_DIE, shield=True):
        await anyio.wait_readable(control)
        while process.poll() is None:
            await anyio.sleep(0.001)
