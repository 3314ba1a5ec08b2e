"""Chooses where tasks run: in the run's process, or on Dask workers. Dask is imported only when it is used."""

import importlib
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from anyio.to_thread import run_sync

from crew.protocols.errors import CrewError
from crew.protocols.events import EngineChosen
from crew.protocols.text import one_line, plain_name, suggest
from crew.roles.extras import require_at_start
from crew.runtime.coordinator import Engine, in_this_process
from crew.runtime.run import Run

IN_PROCESS = EngineChosen("local")

_ADDRESS = re.compile(r"((tcp|tls)://)?([\w.-]+|\[[\da-f:.]+\]):(?P<port>[0-9]{1,5})", re.IGNORECASE)


def choose_engine(engine: str | None, scheduler: str | None, current: EngineChosen = IN_PROCESS) -> EngineChosen:
    """The engine that the flags ask for. Returns `current` itself if they change nothing."""
    name = plain_name(engine) if engine is not None else "dask" if scheduler else current.engine
    if name == "local":
        if scheduler:
            raise CrewError("--scheduler names a Dask cluster, which --engine local does not use. Leave one out.")
        return current if current.engine == name else EngineChosen("local")
    if name != "dask":
        raise CrewError(f"There is no engine '{one_line(name)}'. {suggest(name, ('local', 'dask'))}")
    address = current.scheduler if scheduler is None else scheduler.strip().rstrip("/")
    if address and not ((parts := _ADDRESS.fullmatch(address)) and 0 < int(parts["port"]) < 1 << 16):
        raise CrewError(f"'{one_line(address)}' is not a scheduler address. Use tcp://HOST:PORT or tls://HOST:PORT.")
    require_at_start("dask", "distributed", "cryptography")
    return current if (current.engine, current.scheduler) == (name, address) else EngineChosen("dask", address)


@asynccontextmanager
async def open_engine(choice: EngineChosen, run: Run) -> AsyncIterator[Engine]:
    """Start the engine. Raises `CrewError`, before anything is spent, if the cluster cannot take tasks."""
    if choice.engine == "local":
        async with in_this_process(run) as engine:
            yield engine
        return
    await run_sync(importlib.import_module, "crew.cluster.placement")  # too slow for the event loop
    from crew.cluster.placement import open_cluster

    async with open_cluster(run, choice.scheduler) as cluster:
        yield cluster.converse
