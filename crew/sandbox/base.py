"""What every kind of sandbox has in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from crew.protocols.ports import Execution
from crew.sandbox.scratch import scratch_for


@dataclass(frozen=True)
class Confinement:
    root: Path  # the workspace: the working folder, and writable
    network: bool = False
    read_only: tuple[Path, ...] = ()  # protected files or folders inside the root; enforced where the sandbox can
    hidden: tuple[Path, ...] = ()  # unreadable, even inside the root or a toolchain
    original: Path | None = None  # the workspace that the root is a copy of, which is readable


class Sandbox(ABC):
    name: str

    async def run(self, command: str, confinement: Confinement, timeout_seconds: float) -> Execution:
        """Run a shell command, and end all that it started.

        Raises `CommandError` for a command that cannot start, and `CrewError` for a confinement that cannot be held.
        """
        async with scratch_for(command) as scratch:
            return await self.run_with(scratch, command, confinement, timeout_seconds)

    @abstractmethod
    async def run_with(self, scratch: Path, command: str, confinement: Confinement, seconds: float) -> Execution:
        """Like `run`, with a folder from `scratch_for`. That is removed even if Crew is killed during the command."""
