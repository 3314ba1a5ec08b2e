"""The owner's side of a Dask cluster: which workers can take tasks, and which one gets each."""

import itertools
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import anyio
from anyio.abc import TaskGroup

from crew.cluster.connection import HungUp, Line
from crew.cluster.local_cluster import local_cluster
from crew.cluster.messages import Fitness, Request
from crew.cluster.scheduler_client import Connection, Unfit, connected
from crew.cluster.task_server import Clerk, hello
from crew.protocols import events as ev
from crew.protocols.errors import CrewError
from crew.protocols.records import Outcome
from crew.protocols.state import State
from crew.protocols.text import one_line
from crew.runtime.context import LocalContext
from crew.runtime.run import Run

_ROLL_CALL_SECONDS = 1
_MAX_LOSSES = 3  # at one step of one task


@dataclass(frozen=True)
class _Worker:
    address: str
    threads: int
    line: Line[Request]


@asynccontextmanager
async def open_cluster(run: Run, scheduler: str) -> AsyncIterator["Cluster"]:
    async with AsyncExitStack() as stack:
        if scheduler:
            connection = await stack.enter_async_context(connected(scheduler))
        else:
            address, security = await stack.enter_async_context(local_cluster(run.environment.secret_names))
            connection = await stack.enter_async_context(connected(address, security))
        group = await stack.enter_async_context(anyio.create_task_group())
        cluster = Cluster(run, connection, group)
        await cluster.muster()
        yield cluster
        group.cancel_scope.cancel()


class Cluster:
    """Dask schedules no task, and so reruns none: the owner places each, and alone decides that one has moved."""

    def __init__(self, run: Run, connection: Connection, group: TaskGroup) -> None:
        self._run, self._connection, self._group = run, connection, group
        self._workers: dict[str, _Worker] = {}
        self._unfit: dict[str, str] = {}  # why, by address
        self._silence = ""  # why the scheduler did not answer the last roll call
        self._called = anyio.Event()
        self._clerks: dict[str, Clerk] = {}  # by thread
        self._channels = itertools.count(1)
        run.journal.subscribe(self._pass_on_interruption)
        group.start_soon(self._keep_roll)

    async def converse(self, ctx: LocalContext) -> Outcome:
        thread = ctx.own
        losses = Counter[tuple[int, int]]()
        while thread.outcome is None:
            worker = await self._idlest()
            try:
                with worker.line.channel(next(self._channels)) as channel:
                    clerk = self._clerks[thread.id] = Clerk(ctx, channel)
                    await clerk.serve()
            except HungUp:
                losses[step := (thread.steps, len(thread.pending))] += 1
                if losses[step] == _MAX_LOSSES:
                    raise CrewError(
                        f"Task '{thread.task_id}' lost {_MAX_LOSSES} workers at one step. See their logs, then resume."
                    ) from None
            finally:
                self._clerks.pop(thread.id, None)
        return thread.outcome

    async def muster(self) -> None:
        """Wait for the first worker. There is no point in that if those that are there are all unfit."""
        await self._called.wait()
        if not self._ready():
            if self._unfit:
                raise self._shortage()
            self._run.journal.notify(f"Waiting for a worker to join the Dask cluster at {self._connection.address}.")
            await self._idlest()

    async def _idlest(self) -> _Worker:
        """Waits for a worker as long as Dask waits for a connection."""
        deadline = anyio.current_time() + self._connection.patience
        while not (ready := self._ready()):
            if anyio.current_time() > deadline:
                raise self._shortage()
            await self._called.wait()
        return min(ready, key=lambda worker: (worker.line.load + 1) / worker.threads)

    def _shortage(self) -> CrewError:
        cluster = f"The Dask cluster at {self._connection.address}"
        for address, fault in self._unfit.items():
            return CrewError(f"{cluster} has no worker that can take tasks. {address}: {fault}")
        return CrewError(self._silence or f"{cluster} has no workers. Start one, then resume.")

    def _ready(self) -> list[_Worker]:
        return [worker for worker in self._workers.values() if worker.line.open]

    async def _keep_roll(self) -> None:
        while True:
            try:
                present, self._silence = await self._connection.workers(), ""
            except CrewError as error:
                present, self._silence = {}, str(error)
            for address in self._workers.keys() - present.keys():  # one that hangs keeps its connection
                self._workers[address].line.close()
            self._unfit = {address: fault for address, fault in self._unfit.items() if address in present}
            joined: list[_Worker] = []
            async with anyio.create_task_group() as joining:
                for address in present.keys() - self._workers.keys() - self._unfit.keys():
                    joining.start_soon(self._join, address, present[address], joined)
            for worker in joined:  # all at once, or the first would get every task that waits
                self._workers[worker.address] = worker
                self._group.start_soon(self._carry, worker)
            self._called.set()
            self._called = anyio.Event()
            await anyio.sleep(_ROLL_CALL_SECONDS)

    async def _join(self, address: str, threads: int, joined: list[_Worker]) -> None:
        try:
            if line := await self._connection.greet(address, hello(self._run)):
                joined.append(_Worker(address, threads, line))
        except Unfit as fault:
            self._leave_out(address, str(fault))

    async def _carry(self, worker: _Worker) -> None:
        def receive(channel: int, request: Request) -> None:
            if isinstance(request, Fitness):
                self._leave_out(worker.address, request.fault)
                worker.line.close()
            else:
                worker.line.deliver(channel, request)

        await worker.line.carry(receive)
        del self._workers[worker.address]
        self._run.journal.notify(
            f"The worker {worker.address} is lost. Any tasks that it had go on from their last step."
        )

    def _leave_out(self, address: str, fault: str) -> None:
        self._unfit[address] = one_line(fault, 600)
        self._run.journal.notify(f"The worker {address} gets no tasks. {self._unfit[address]}")

    def _pass_on_interruption(self, event: ev.Event, state: State) -> None:
        if isinstance(event, ev.Message) and event.interrupt:
            for thread in state.mail.listeners(event.to):
                if clerk := self._clerks.get(thread.id):
                    clerk.interrupt()
