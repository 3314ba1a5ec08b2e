"""Calls a user's function or hook, sync or async, so that nothing that it does can harm the run."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import anyio
from pydantic_core import to_json

from crew.protocols.errors import first_cause
from crew.roles.printing import prints_to_stderr


@dataclass(frozen=True)
class Ended:
    text: str | None = None  # what it returned, unless that was None
    error: BaseException | None = None
    timed_out: bool = False


async def call_safely(call: Callable[[], Any], seconds: float) -> Ended:
    with anyio.move_on_after(seconds), prints_to_stderr():
        ended = await _in_thread(call)
        return ended if isinstance(ended, Ended) else await _in_task(ended)
    return Ended(timed_out=True)


async def _in_thread(call: Callable[[], Any]) -> Ended | Awaitable[Any]:
    """Run in a daemon thread, so that a stuck function holds up neither the run nor the process's exit."""
    future: Future[Ended | Awaitable[Any]] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            value = call()
            future.set_result(value if inspect.isawaitable(value) else Ended(_as_text(value)))
        except BaseException as error:  # noqa: BLE001 - the user's code can raise anything
            future.set_result(Ended(error=first_cause(error)))

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return await asyncio.wrap_future(future)


async def _in_task(awaitable: Awaitable[Any]) -> Ended:
    """Run in a separate task, so that a function that raises or swallows a cancellation affects nothing else."""

    async def work() -> Ended:
        try:
            return Ended(_as_text(await awaitable))
        except BaseException as error:  # noqa: BLE001 - as above
            return Ended(error=first_cause(error))

    task = asyncio.create_task(work())
    try:
        return await asyncio.shield(task)
    finally:
        task.cancel()


def _as_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    try:
        return to_json(value, fallback=str).decode()
    except ValueError:  # binary data, or a structure that holds itself
        return str(value)


def describe(error: BaseException) -> str:
    error = first_cause(error)
    words = str(error).strip()
    if len(words) > 500:  # at a space, since half of a secret would not be masked
        words = words[:500].rpartition(" ")[0] + " …"
    return f"{type(error).__name__}: {words}".removesuffix(": ")
