"""A Dask worker's side of a run. Tasks are coroutines beside Dask's own, so `--nthreads` does not limit them."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio
import msgspec
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync
from distributed import Worker
from distributed.comm import Comm

from crew.cluster import messages as m
from crew.cluster.connection import HungUp, Line
from crew.cluster.content_cache import Shelf
from crew.cluster.relay import SERVE
from crew.cluster.remote_context import RemoteContext
from crew.cluster.worker_copy import Mirror
from crew.memory.home import crew_home
from crew.protocols.errors import CrewError
from crew.sandbox import choose_sandbox
from crew.workspace.shared import Rules

_log = logging.getLogger("distributed.worker")


def install(dask_worker: Worker) -> None:
    async def serve(comm: Comm) -> None:
        """One owner's tasks. They and their files go when its line does."""
        with suppress(OSError):
            hello = msgspec.json.decode(await comm.read(), type=m.Hello)
            try:
                if hello.executes:
                    await run_sync(choose_sandbox, hello.sandbox)
                async with _scratch(Path(dask_worker.local_directory)) as folder, anyio.create_task_group() as group:
                    await comm.write(msgspec.json.encode(m.Fitness("")))
                    await _Host(Line(comm, m.Order), hello, _private_files(dask_worker), folder, group).carry()
            except (CrewError, OSError) as error:
                await comm.write(msgspec.json.encode(m.Fitness(str(error))))

    dask_worker.handlers[SERVE] = serve


def _private_files(worker: Worker) -> list[Path]:
    """A command that could read a TLS key could join the cluster. A certificate's file may hold its key."""
    names = (f"tls_{role}_{part}" for role in ("client", "scheduler", "worker") for part in ("key", "cert"))
    files = (getattr(worker.security, name) for name in names)
    return [crew_home(), *(Path(file) for file in files if file and "\n" not in file)]


@asynccontextmanager
async def _scratch(parent: Path) -> AsyncIterator[Path]:
    folder = TemporaryDirectory(prefix="crew-", dir=parent, ignore_cleanup_errors=True)
    try:
        yield Path(folder.name).resolve()
    finally:
        with anyio.CancelScope(shield=True):
            await run_sync(folder.cleanup)


class _Host:
    def __init__(
        self, line: Line[m.Order], hello: m.Hello, private: list[Path], folder: Path, group: TaskGroup
    ) -> None:
        self._line, self._hello, self._folder, self._group = line, hello, folder, group
        self._shelf, self._private = Shelf(folder), private
        self._scopes: dict[int, anyio.CancelScope] = {}
        self._desks: dict[int, RemoteContext] = {}

    async def carry(self) -> None:
        await self._line.carry(self._receive)
        self._group.cancel_scope.cancel()

    def _receive(self, number: int, order: m.Order) -> None:
        match order:
            case m.Start():
                self._scopes[number] = anyio.CancelScope()
                self._group.start_soon(self._run, number, order)
            case m.Reply():
                self._line.deliver(number, order)
            case m.Interrupt(call) if number in self._desks:
                self._desks[number].interrupt(call)
            case m.Stop() if number in self._scopes:
                self._scopes[number].cancel()
                self._line.close_channel(number)

    async def _run(self, number: int, start: m.Start) -> None:
        assert start.position.thread.task
        outputs = start.position.thread.task.outputs
        try:
            with self._scopes[number], suppress(HungUp), self._line.channel(number) as channel:
                await anyio.lowlevel.checkpoint()  # it may have been stopped before it had a channel to close
                async with _scratch(self._folder) as root:
                    mirror_of = partial(Mirror, root, self._shelf, self._rules(root), outputs)
                    ctx = self._desks[number] = RemoteContext(channel, start, mirror_of)
                    await ctx.converse()
        except Exception as error:  # noqa: BLE001 - the owner must hear of any fault, or it would wait for ever
            _log.exception("A task of Crew's failed on this worker.")
            self._line.send(number, m.Fitness(f"A task failed there: {error!a}"))
        finally:
            del self._scopes[number]
            self._desks.pop(number, None)

    def _rules(self, root: Path) -> Rules:
        hello = self._hello
        own_files = tuple(root / path for path in hello.own_files)
        hidden = (*self._private, *(root / path for path in hello.hidden))
        return Rules(tuple(hello.protect), own_files, hidden, hello.sandbox, hello.network)
