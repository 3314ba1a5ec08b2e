"""Runs a function on untrusted input in a subprocess, with limits on time and memory."""

import importlib
import math
import os
import resource
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import anyio
import msgspec
from anyio.lowlevel import RunVar

from crew.protocols.errors import CommandError

T = TypeVar("T")
MEMORY_BYTES = 2_000_000_000
_AT_ONCE = max(os.cpu_count() or 1, 4)
_OUT_OF_MEMORY = f"It needs more than {MEMORY_BYTES // 10**9} GB of memory, or is damaged. Try a smaller part of it."
_turns = RunVar[anyio.Semaphore]("isolated")


async def isolated(function: Callable[..., T], *args: object, returns: type[T], seconds: float) -> T:
    """Call a module's function with plain values. A `CommandError` comes through, and a timeout is a `TimeoutError`."""
    if _turns.get(None) is None:
        _turns.set(anyio.Semaphore(_AT_ONCE))
    request = msgspec.msgpack.encode([function.__module__, function.__name__, args, seconds])
    # -P keeps a module that an agent wrote from being imported.
    command, folder = [sys.executable, "-P", "-m", __name__], Path(__file__).parents[2]
    environment = os.environ | {"PYTHONPATH": str(folder)}
    async with _turns.get():
        with anyio.fail_after(seconds):
            ran = await anyio.run_process(
                command, input=request, stderr=subprocess.DEVNULL, check=False, env=environment, start_new_session=True
            )
    if ran.returncode:
        raise CommandError(_OUT_OF_MEMORY)
    fault, answer = msgspec.msgpack.decode(ran.stdout, type=tuple[str, msgspec.Raw])
    if fault:
        raise CommandError(fault)
    return msgspec.msgpack.decode(answer, type=returns)


def _serve() -> None:
    module, name, args, seconds = msgspec.msgpack.decode(sys.stdin.buffer.read())
    # The limit on processor time ends a process whose parent was killed.
    limits = {resource.RLIMIT_AS: MEMORY_BYTES, resource.RLIMIT_CPU: math.ceil(seconds) + 5, resource.RLIMIT_CORE: 0}
    for kind, limit in limits.items():
        with suppress(ValueError, OSError):  # it is lower already, or macOS does not have it
            resource.setrlimit(kind, (limit, limit))
    output, sys.stdout = sys.stdout.buffer, sys.stderr
    try:
        answer = msgspec.msgpack.encode(["", getattr(importlib.import_module(module), name)(*args)])
    except CommandError as error:
        answer = msgspec.msgpack.encode([str(error), None])
    except MemoryError:
        answer = msgspec.msgpack.encode([_OUT_OF_MEMORY, None])
    except Exception as error:  # noqa: BLE001 - a parser may raise anything on a damaged file
        answer = msgspec.msgpack.encode([f"It is damaged, or not what it claims to be: {error!a:.200}", None])
    output.write(answer)
    output.flush()


if __name__ == "__main__":
    _serve()
