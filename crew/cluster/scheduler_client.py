"""Connects the run's process to a Dask scheduler, and through it to the workers."""

import logging
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from typing import Any

import anyio
import cloudpickle
import dask.config
import msgspec
from dask.utils import parse_timedelta
from distributed import Client, Security
from distributed.comm import connect

from crew.cluster import relay, worker
from crew.cluster.connection import Connection
from crew.cluster.messages import Hello, Request, WorkerStatus
from crew.protocols.errors import CrewError
from crew.protocols.text import one_line

_DISTRIBUTION = "crew-teams"
_GREETING_SECONDS = 60  # a worker loads Crew and tries its sandbox
_POLL_TIMEOUT_SECONDS = 30
_CLOSING_SECONDS = 2

cloudpickle.register_pickle_by_value(relay)
# A client that loses its scheduler logs a traceback for each try. The run says once what happened.
logging.getLogger("distributed.client").setLevel(logging.CRITICAL)


class UnusableWorker(Exception):
    """A worker cannot take tasks. The message says why."""


@asynccontextmanager
async def connected(address: str, security: Security | None = None) -> AsyncIterator["SchedulerClient"]:
    """With no `security`, Dask's own configuration decides about TLS."""
    timeout = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    client = None
    try:
        try:
            client = Client(address, asynchronous=True, set_as_default=False, security=security)
            with anyio.fail_after(timeout + _CLOSING_SECONDS):
                await client
                python = (await client.scheduler.versions())["host"]["python"].split(".")[:2]
        except Exception as error:  # Dask's faults of configuration and of TLS have no common type
            cause = one_line(str(error.__cause__ or error).rpartition(">: ")[2], 300)
            raise _unreachable(address, cause or "it does not answer") from error
        if (theirs := ".".join(python)) != (ours := "{}.{}".format(*sys.version_info)):
            raise CrewError(f"The Dask scheduler at {address} runs Python {theirs}, and this is {ours}. Use the same.")
        yield SchedulerClient(client, address, timeout)
    finally:
        if client:
            with anyio.move_on_after(_CLOSING_SECONDS, shield=True), suppress(OSError):
                await client.close()


def _unreachable(address: str, cause: str) -> CrewError:
    return CrewError(
        f"Cannot reach the Dask scheduler at {address} ({cause}). Check that it runs, and Dask's TLS settings. "
        "Then resume, with another --scheduler or with --engine local if you like."
    )


class SchedulerClient:
    def __init__(self, client: Any, address: str, timeout: float) -> None:
        self._client, self.address, self.timeout = client, address, timeout

    async def workers(self) -> dict[str, int]:
        """The threads of each worker, by address."""
        try:
            with anyio.fail_after(max(self.timeout, _POLL_TIMEOUT_SECONDS)):
                threads: dict[str, int] = await self._client.nthreads()
        except Exception as error:  # a client that has given up reconnecting raises a plain `Exception`
            raise _unreachable(self.address, "it no longer answers") from error
        return threads

    async def connect_worker(self, address: str, hello: Hello) -> Connection[Request] | None:
        """Start Crew on a worker and connect to it. None if the worker has gone meanwhile."""
        try:
            with anyio.fail_after(_GREETING_SECONDS):
                await self._prepare(address)
                return await self._open(address, hello)
        except TimeoutError:
            raise UnusableWorker(f"It did not answer in {_GREETING_SECONDS} seconds. Restart it.") from None
        except OSError:
            return None
        except UnusableWorker:
            raise
        except Exception as error:  # whatever was raised over there, such as by a handler that the cluster blocks
            raise UnusableWorker(f"Crew cannot start there: {type(error).__name__}: {error}") from error

    async def _prepare(self, address: str) -> None:
        ours = version(_DISTRIBUTION)
        try:
            theirs = (await self._client.run(version, _DISTRIBUTION, workers=[address]))[address]
        except ModuleNotFoundError:
            raise UnusableWorker(f"It has no Crew. Install Crew {ours} in its Python, and restart it.") from None
        if theirs != ours:
            raise UnusableWorker(f"It has Crew {theirs}, and this is {ours}. Install the same, and restart it.")
        await self._client.run(worker.install, workers=[address])
        await self._client.run_on_scheduler(relay.install)

    async def _open(self, address: str, hello: Hello) -> Connection[Request]:
        comm = await connect(self._client.scheduler.address, **self._client.connection_args)
        try:
            await comm.write({"op": relay.RELAY, "worker": address, "reply": False})
            await comm.write(msgspec.json.encode(hello))
            if fault := msgspec.json.decode(await comm.read(), type=WorkerStatus).fault:
                raise UnusableWorker(fault)
        except BaseException:
            comm.abort()
            raise
        return Connection(comm, Request)
