"""A Dask worker's side of a run. Tasks are coroutines beside Dask's own, so `--nthreads` does not limit them."""

import logging
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio
import msgspec
from anyio.to_thread import run_sync
from distributed import Worker
from distributed.comm import Comm

from crew.cluster import messages as m
from crew.cluster.connection import Connection, Disconnected
from crew.cluster.content_cache import ContentCache
from crew.cluster.relay import SERVE
from crew.cluster.remote_context import RemoteContext
from crew.cluster.task_client import TaskClient
from crew.cluster.worker_copy import WorkerCopy
from crew.memory.home import crew_home
from crew.protocols.errors import CrewError
from crew.sandbox import choose_sandbox
from crew.workspace.rules import Rules
from crew.workspace.shared import SharedWorkspace

_log = logging.getLogger("distributed.worker")
_scratch = partial(anyio.TemporaryDirectory, prefix="crew-", ignore_cleanup_errors=True)


def install(dask_worker: Worker) -> None:
    async def serve(comm: Comm) -> None:
        """Run the tasks of one run. They end, and their files are deleted, when the connection closes."""
        with suppress(OSError):
            hello = msgspec.json.decode(await comm.read(), type=m.Hello)
            try:
                if hello.executes:
                    sandbox = await run_sync(choose_sandbox, hello.sandbox)
                    if isinstance(hello.network, list):
                        (await run_sync(sandbox.private_network, hello.network)).close()
                async with _scratch(dir=dask_worker.local_directory) as name:
                    await comm.write(msgspec.json.encode(m.WorkerStatus("")))
                    await _TaskRunner(comm, hello, _private_files(dask_worker), Path(name).resolve()).serve()
            except (CrewError, OSError) as error:
                await comm.write(msgspec.json.encode(m.WorkerStatus(str(error))))

    dask_worker.handlers[SERVE] = serve


def _private_files(worker: Worker) -> list[Path]:
    """Files to hide from commands: a TLS key would let one join the cluster, and a certificate may hold its key."""
    names = (f"tls_{role}_{part}" for role in ("client", "scheduler", "worker") for part in ("key", "cert"))
    files = (getattr(worker.security, name) for name in names)
    return [crew_home(), *(Path(file) for file in files if file and "\n" not in file)]


class _TaskRunner:
    """Starts, interrupts and stops one run's tasks on this worker, as its messages ask."""

    def __init__(self, comm: Comm, hello: m.Hello, private: list[Path], folder: Path) -> None:
        self._connection, self._hello, self._folder = Connection[m.ToWorker](comm, m.ToWorker), hello, folder
        self._cache, self._private = ContentCache(folder), private
        self._scopes: dict[int, anyio.CancelScope] = {}
        self._contexts: dict[int, RemoteContext] = {}

    async def serve(self) -> None:
        async with anyio.create_task_group() as self._group:
            await self._connection.serve(self._receive)
            self._group.cancel_scope.cancel()

    def _receive(self, number: int, message: m.ToWorker) -> None:
        match message:
            case m.Start():
                self._scopes[number] = anyio.CancelScope()
                self._group.start_soon(self._run, number, message)
            case m.Reply():
                self._connection.deliver(number, message)
            case m.Interrupt(call) if number in self._contexts:
                self._contexts[number].interrupt(call)
            case m.Stop() if number in self._scopes:
                self._scopes[number].cancel()
                self._connection.close_channel(number)

    async def _run(self, number: int, start: m.Start) -> None:
        assert start.state.thread.task
        outputs = start.state.thread.task.outputs
        try:
            with self._scopes[number], suppress(Disconnected), self._connection.channel(number) as channel:
                await anyio.lowlevel.checkpoint()  # it may have been stopped before it had a channel to close
                async with _scratch(dir=str(self._folder)) as name:
                    root, client = Path(name), TaskClient(channel, start.state)
                    copy = WorkerCopy(root, self._cache, self._rules(root), outputs, client)
                    ctx = self._contexts[number] = RemoteContext(client, start, copy)
                    # Only a command may call the run's process, so a job's changes are sent with the next one's.
                    async with copy.executor.jobs_of(start.state.thread.id, partial(SharedWorkspace.watching, copy)):
                        await ctx.converse()
        except Exception as error:  # noqa: BLE001 - report any fault, or the run would wait for ever
            _log.exception("A task of Crew's failed on this worker.")
            self._connection.send(number, m.WorkerStatus(f"A task failed there: {error!a}"))
        finally:
            del self._scopes[number]
            self._contexts.pop(number, None)

    def _rules(self, root: Path) -> Rules:
        hello = self._hello
        own_files = tuple(root / path for path in hello.own_files)
        hidden = (*self._private, *(root / path for path in hello.hidden))
        read = tuple(map(Path, hello.read))
        return Rules(
            tuple(hello.protect), own_files, hidden, hello.sandbox, hello.network, read, hello.env, hello.memory_mb
        )
