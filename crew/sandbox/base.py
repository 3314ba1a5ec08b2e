"""What every kind of sandbox has in common."""

import errno
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from crew.protocols.errors import CommandError, CrewError
from crew.protocols.full_disk import disk_full, is_full
from crew.protocols.ports import Execution, Refusal
from crew.sandbox.output import Output
from crew.sandbox.paths import SCRATCH_PREFIX, real

if TYPE_CHECKING:
    from crew.sandbox.network import PrivateNetwork

_MOST_HOSTS_NAMED = 5


@dataclass(frozen=True)
class Confinement:
    """What one command may read, write and reach."""

    root: Path  # the workspace: the working folder, and writable
    network: bool | Sequence[str] = False  # all of it, none, or these hosts
    read_only: tuple[Path, ...] = ()  # protected files or folders inside the root; enforced where the sandbox can
    hidden: tuple[Path, ...] = ()  # unreadable, even inside the root or a toolchain
    original: Path | None = None  # the workspace that the root is a copy of, which is readable
    read: tuple[Path, ...] = ()  # more that is readable, but for what is hidden in it
    env: Mapping[str, str] = field(default_factory=dict)
    memory_mb: int | None = None
    private_network: "PrivateNetwork | None" = None  # to run in, beside the other commands that do

    @property
    def online(self) -> bool:
        return self.network is True

    @property
    def hosts(self) -> Sequence[str]:
        return () if isinstance(self.network, bool) else self.network


class Sandbox(ABC):
    name: str
    confines = True
    joins_networks = False  # whether its commands can run in a `PrivateNetwork`

    def private_network(self, hosts: Sequence[str]) -> "PrivateNetwork":
        """A new one, which the caller must close. Raises `CrewError` where there can be none."""
        try:
            if not self.joins_networks:
                raise CrewError(f"the sandbox '{self.name}' cannot limit it to some")
            from crew.sandbox.network import PrivateNetwork

            return PrivateNetwork(hosts)
        except CrewError as error:
            advice = "That needs bubblewrap or Landlock, with user namespaces. Otherwise set it to true or false."
            raise CrewError(f"`sandbox.network` lists hosts, but {error}. {advice}") from error

    async def run(
        self, command: str, confinement: Confinement, timeout_seconds: float, output: Output | None = None
    ) -> Execution:
        """Run a shell command, and end all that it started. `output` fills while it runs.

        Raises `CommandError` if the command cannot start, and `CrewError` if the confinement cannot be enforced.
        """
        async with scratch_for(command) as scratch:
            return await self.run_with(scratch, command, confinement, timeout_seconds, output)

    async def run_with(
        self, scratch: Path, command: str, confinement: Confinement, seconds: float, output: Output | None = None
    ) -> Execution:
        """Like `run`, with a folder from `scratch_for`. That is removed even if Crew is killed during the command."""
        with ExitStack() as stack:
            if confinement.hosts and not confinement.private_network:
                with anyio.CancelScope(shield=True):
                    network = await anyio.to_thread.run_sync(self.private_network, confinement.hosts)
                confinement = replace(confinement, private_network=stack.enter_context(closing(network)))
            refused = confinement.private_network.proxy.refused if confinement.private_network else []
            earlier = len(refused)
            ran = await self._run(scratch, command, confinement, seconds, output or Output())
        unlisted = [
            Refusal(
                str(host), f"The sandbox refused a connection to {host}. List it under `sandbox.network` to allow it."
            )
            for host in list(dict.fromkeys(refused[earlier:]))[:_MOST_HOSTS_NAMED]
        ]
        return Execution(ran.exit_code, ran.output, (*ran.refusals, *unlisted))

    @abstractmethod
    async def _run(
        self, scratch: Path, command: str, confinement: Confinement, seconds: float, output: Output
    ) -> Execution: ...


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
        if is_full(error):
            raise disk_full("temporary files") from error
        if error.errno == errno.E2BIG:
            raise CommandError("The command is too long to start. Write it to a file, and run that.") from error
        raise CommandError(f"The command could not start: {error}") from error
