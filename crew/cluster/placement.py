"""Tracks which Dask workers can take tasks, and assigns each task to one."""

import itertools
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import anyio
from anyio.abc import TaskGroup

from crew.cluster.connection import Connection, Disconnected
from crew.cluster.local_cluster import local_cluster
from crew.cluster.messages import Request, WorkerStatus
from crew.cluster.scheduler_client import SchedulerClient, UnusableWorker, connected
from crew.cluster.task_server import TaskServer, hello
from crew.protocols import events as ev
from crew.protocols.errors import CrewError
from crew.protocols.records import Outcome
from crew.protocols.state import State
from crew.protocols.text import one_line
from crew.runtime.context import LocalContext
from crew.runtime.run import Run

_POLL_SECONDS = 1
_MAX_LOSSES = 3  # at one step of one task


@dataclass(frozen=True)
class _Worker:
    address: str
    threads: int
    connection: Connection[Request]


@asynccontextmanager
async def open_cluster(run: Run, scheduler: str) -> AsyncIterator["Cluster"]:
    async with AsyncExitStack() as stack:
        if scheduler:
            client = await stack.enter_async_context(connected(scheduler))
        else:
            address, security = await stack.enter_async_context(local_cluster(run.environment.secret_names))
            client = await stack.enter_async_context(connected(address, security))
        group = await stack.enter_async_context(anyio.create_task_group())
        cluster = Cluster(run, client, group)
        await cluster.wait_for_first_worker()
        yield cluster
        group.cancel_scope.cancel()


class Cluster:
    """Places tasks on workers itself. They are not Dask futures, so Dask never reruns one."""

    def __init__(self, run: Run, client: SchedulerClient, group: TaskGroup) -> None:
        self._run, self._client, self._group = run, client, group
        self._workers: dict[str, _Worker] = {}
        self._unusable: dict[str, str] = {}  # why, by address
        self._poll_error = ""  # why the scheduler did not answer the last poll
        self._polled = anyio.Event()
        self._servers: dict[str, TaskServer] = {}  # by thread
        self._channels = itertools.count(1)
        run.journal.subscribe(self._forward_interrupt)
        group.start_soon(self._poll_workers)

    async def converse(self, ctx: LocalContext) -> Outcome:
        thread = ctx.own
        losses = Counter[tuple[int, int]]()
        while thread.outcome is None:
            worker = await self._least_loaded()
            try:
                with worker.connection.channel(next(self._channels)) as channel:
                    server = self._servers[thread.id] = TaskServer(ctx, channel)
                    await server.serve()
            except Disconnected:
                losses[step := (thread.steps, len(thread.pending))] += 1
                if losses[step] == _MAX_LOSSES:
                    raise CrewError(
                        f"Task '{thread.task_id}' lost {_MAX_LOSSES} workers at one step. See their logs, then resume."
                    ) from None
            finally:
                self._servers.pop(thread.id, None)
        return thread.outcome

    async def wait_for_first_worker(self) -> None:
        """Wait for a usable worker, but fail at once if workers are present and none is usable."""
        await self._polled.wait()
        if not self._ready():
            if self._unusable:
                raise self._no_worker_error()
            self._run.journal.notify(f"Waiting for a worker to join the Dask cluster at {self._client.address}.")
            await self._least_loaded()

    async def _least_loaded(self) -> _Worker:
        """The least loaded worker. Waits for one as long as Dask waits for a connection."""
        deadline = anyio.current_time() + self._client.timeout
        while not (ready := self._ready()):
            if anyio.current_time() > deadline:
                raise self._no_worker_error()
            await self._polled.wait()
        return min(ready, key=lambda worker: (worker.connection.load + 1) / worker.threads)

    def _no_worker_error(self) -> CrewError:
        cluster = f"The Dask cluster at {self._client.address}"
        for address, fault in self._unusable.items():
            return CrewError(f"{cluster} has no worker that can take tasks. {address}: {fault}")
        return CrewError(self._poll_error or f"{cluster} has no workers. Start one, then resume.")

    def _ready(self) -> list[_Worker]:
        return [worker for worker in self._workers.values() if worker.connection.open]

    async def _poll_workers(self) -> None:
        while True:
            try:
                present, self._poll_error = await self._client.workers(), ""
            except CrewError as error:
                present, self._poll_error = {}, str(error)
            for address in self._workers.keys() - present.keys():  # one that hangs keeps its connection
                self._workers[address].connection.close()
            self._unusable = {address: fault for address, fault in self._unusable.items() if address in present}
            joined: list[_Worker] = []
            async with anyio.create_task_group() as joining:
                for address in present.keys() - self._workers.keys() - self._unusable.keys():
                    joining.start_soon(self._join, address, present[address], joined)
            for worker in joined:  # all at once, or the first would get every task that waits
                self._workers[worker.address] = worker
                self._group.start_soon(self._serve, worker)
            self._polled.set()
            self._polled = anyio.Event()
            await anyio.sleep(_POLL_SECONDS)

    async def _join(self, address: str, threads: int, joined: list[_Worker]) -> None:
        try:
            if connection := await self._client.connect_worker(address, hello(self._run)):
                joined.append(_Worker(address, threads, connection))
        except UnusableWorker as fault:
            self._exclude(address, str(fault))

    async def _serve(self, worker: _Worker) -> None:
        def receive(channel: int, request: Request) -> None:
            if isinstance(request, WorkerStatus):
                self._exclude(worker.address, request.fault)
                worker.connection.close()
            else:
                worker.connection.deliver(channel, request)

        await worker.connection.serve(receive)
        del self._workers[worker.address]
        self._run.journal.notify(f"The worker {worker.address} is lost. Its tasks continue from their last step.")

    def _exclude(self, address: str, fault: str) -> None:
        self._unusable[address] = one_line(fault, 600)
        self._run.journal.notify(f"The worker {address} gets no tasks. {self._unusable[address]}")

    def _forward_interrupt(self, event: ev.Event, state: State) -> None:
        if isinstance(event, ev.Message) and event.interrupt:
            for thread in state.mail.listeners(event.to):
                if server := self._servers.get(thread.id):
                    server.interrupt()
