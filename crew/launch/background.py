"""Runs async work apart from its caller, so that however the caller is interrupted, the work ends in good order."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, Generic, TypeVar

import anyio

from crew.protocols.errors import first_cause

T = TypeVar("T")

_POLL_SECONDS = 0.1


class Background(Generic[T]):
    """Work in a task of its own. asyncio's own cancelling would cut through the shields around a run's last writes."""

    def __init__(self, work: Callable[[], Awaitable[T]]) -> None:
        self._scope = anyio.CancelScope()
        self.task = asyncio.create_task(self._run(work))

    async def _run(self, work: Callable[[], Awaitable[T]]) -> T | None:
        try:
            with self._scope:
                return await work()
        except ExceptionGroup as errors:
            raise first_cause(errors) from None
        return None

    async def result(self) -> T | None:
        """Wait for the end. None if the work was cancelled. A caller that gives up waiting does not cancel it."""
        await asyncio.wait([self.task])
        return self.task.result()

    async def cancel(self) -> None:
        """Cancel the work, and wait until it has cleaned up."""
        self._scope.cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.wait([self.task])


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on a loop and a thread of its own, which leaves the caller's loop and signal handlers alone.

    Ctrl-C cancels it, and is raised once it has ended.
    """
    loop, ended = asyncio.new_event_loop(), threading.Event()
    task = loop.create_task(work)  # here, so that it has the caller's context variables

    def run() -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(asyncio.wait([task]))
        finally:
            ended.set()

    # Under `asyncio.run`, the first Ctrl-C raises nothing. It only asks to cancel the task that is blocked here.
    cancels = _cancel_requests()
    threading.Thread(target=run, name="crew", daemon=True).start()
    try:
        while not ended.wait(_POLL_SECONDS):
            if _cancel_requests() > cancels:
                raise asyncio.CancelledError
    except BaseException:
        with suppress(RuntimeError):  # it has just ended
            loop.call_soon_threadsafe(task.cancel)
        ended.wait()
        raise
    return task.result()


def _cancel_requests() -> int:
    try:
        task = asyncio.current_task()
    except RuntimeError:  # no loop is running
        return 0
    return task.cancelling() if task else 0
