"""Runs on the scheduler, and relays connections to workers, so the run's process connects only to the scheduler.

It is sent there by value, and so imports nothing of Crew's.
"""

import asyncio
from contextlib import suppress

from distributed import Scheduler
from distributed.comm import Comm, connect

RELAY = "crew-relay-1"
SERVE = "crew-serve"


def install(dask_scheduler: Scheduler) -> None:
    async def relay(comm: Comm, worker: str) -> None:
        with suppress(OSError, KeyError):  # it has just gone
            far = await connect(dask_scheduler.workers[worker].address, **dask_scheduler.connection_args)
            await far.write({"op": SERVE, "reply": False})
            await asyncio.gather(_copy(comm, far), _copy(far, comm))
        comm.abort()

    dask_scheduler.handlers[RELAY] = relay


async def _copy(source: Comm, target: Comm) -> None:
    try:
        with suppress(OSError):
            while True:
                await target.write(await source.read())
    finally:
        source.abort()
        target.abort()
