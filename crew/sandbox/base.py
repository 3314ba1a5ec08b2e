"""What every kind of sandbox has in common."""

import errno
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from crew.protocols.errors import CommandError
from crew.protocols.ports import Execution
from crew.sandbox.paths import SCRATCH_PREFIX, real


@dataclass(frozen=True)
class Confinement:
    """What one command may read, write and reach."""

    root: Path  # the workspace: the working folder, and writable
    network: bool = False
    read_only: tuple[Path, ...] = ()  # protected files or folders inside the root; enforced where the sandbox can
    hidden: tuple[Path, ...] = ()  # unreadable, even inside the root or a toolchain
    original: Path | None = None  # the workspace that the root is a copy of, which is readable
    read: tuple[Path, ...] = ()  # more that is readable, but for what is hidden in it
    env: Mapping[str, str] = field(default_factory=dict)
    memory_mb: int | None = None


class Sandbox(ABC):
    name: str

    async def run(self, command: str, confinement: Confinement, timeout_seconds: float) -> Execution:
        """Run a shell command, and end all that it started.

        Raises `CommandError` if the command cannot start, and `CrewError` if the confinement cannot be enforced.
        """
        async with scratch_for(command) as scratch:
            return await self.run_with(scratch, command, confinement, timeout_seconds)

    @abstractmethod
    async def run_with(self, scratch: Path, command: str, confinement: Confinement, seconds: float) -> Execution:
        """Like `run`, with a folder from `scratch_for`. That is removed even if Crew is killed during the command."""


@asynccontextmanager
async def scratch_for(command: str) -> AsyncIterator[Path]:
    """A private folder for one command. Turns a failure to start the command into a `CommandError`."""
    if "\0" in command:
        raise CommandError("The command holds a NUL character. Write it as an escape, as in printf '\\0'.")
    try:
        async with anyio.TemporaryDirectory(prefix=SCRATCH_PREFIX, ignore_cleanup_errors=True) as folder:
            yield real(folder)
    except UnicodeEncodeError as error:
        raise CommandError(f"The command is not valid text ({error.reason}). Write it again.") from error
    except OSError as error:
        if error.errno == errno.E2BIG:
            raise CommandError("The command is too long to start. Write it to a file, and run that.") from error
        raise CommandError(f"The command could not start: {error}") from error
