"""Virtual time, and an event loop and threads whose order follows from a seed.

A thread's work runs in one piece, between two turns of the loop, and its result arrives some turns later.
"""

import asyncio
import concurrent.futures
import contextvars
import secrets
import time
from contextlib import nullcontext, suppress
from random import Random

from anyio._backends import _asyncio as backend

from crew.learning import run_group
from crew.memory.journal import recorder
from crew.models import pacing

EPOCH = 1_700_000_000


class Died(BaseException):
    """The simulated process is gone. All that it tries from here on raises this too."""


class Clock:
    def __init__(self):
        self.reset(0)

    def reset(self, seed):
        self.random, self.now, self.dead = Random(f"clock {seed}"), 0.0, False
        self._slowest = 10 ** self.random.uniform(-3.5, -1.5)  # a machine's threads and disk, in seconds

    def delay(self):
        return self._slowest * self.random.random() ** 3

    def select(self, timeout):
        """Stands for the loop's selector: instead of waiting, it moves the time on."""
        if self.dead:
            raise Died
        assert timeout is not None, "Every task waits, and nothing can wake one."
        self.now += timeout + self.random.random() / 10_000
        return []


CLOCK = Clock()


class Loop(asyncio.BaseEventLoop):
    def __init__(self):
        super().__init__()
        self._selector = CLOCK

    def time(self):
        return CLOCK.now

    def _process_events(self, events):
        pass

    def _write_to_self(self):
        pass

    def call_exception_handler(self, context):
        assert CLOCK.dead or "never retrieved" in context["message"] or "destroyed" in context["message"], context

    def close(self):
        """End what a dead process left unfinished now, or its `finally` blocks would run in the next process."""
        for task in asyncio.all_tasks(self):
            with suppress(BaseException):
                while True:
                    task.get_coro().throw(Died())
            backend._task_states.pop(task, None)
        super().close()


class _Job(concurrent.futures.Future):
    def __init__(self, work, *args):
        super().__init__()
        self._work, self._args, self._loop, self._report = work, args, asyncio.get_running_loop(), None
        self.set_running_or_notify_cancel()
        self._loop.call_later(CLOCK.delay(), self._run_and_report)

    def run(self):
        if not self._report:
            try:
                self._report = self.set_result, self._work(*self._args)
            except BaseException as error:  # noqa: BLE001 - it goes to whoever waits
                self._report = self.set_exception, error

    def _run_and_report(self):
        self.run()
        self._loop.call_later(CLOCK.delay(), *self._report)


class _Threads(concurrent.futures.Executor):
    def __init__(self, *_):
        pass

    def submit(self, work, /, *args):
        return _Job(work, *args)


async def _in_worker_thread(work, args, abandon_on_cancel=False, limiter=None):
    def run():
        with backend.claim_worker_thread(backend.AsyncIOBackend, loop):
            backend.threadlocals.current_cancel_scope = scope if abandon_on_cancel else scope._parent_scope
            return work(*args)

    loop = asyncio.get_running_loop()
    await backend.AsyncIOBackend.checkpoint()
    async with limiter or nullcontext():
        with backend.CancelScope(shield=not abandon_on_cancel) as scope:
            return await asyncio.wrap_future(_Job(contextvars.copy_context().run, run))


class _OrderedSet(dict):
    add = dict.setdefault

    def remove(self, item):
        del self[item]

    def discard(self, item):
        self.pop(item, None)


def install():
    """For good, so only in a process of its own."""
    new_scope = backend.CancelScope.__init__

    def ordered_scope(self, *args, **keywords):  # anyio cancels in the order of sets, which goes by addresses
        new_scope(self, *args, **keywords)
        self._tasks, self._child_scopes = _OrderedSet(), _OrderedSet()

    backend.CancelScope.__init__ = ordered_scope
    backend.AsyncIOBackend.run_sync_in_worker_thread = staticmethod(_in_worker_thread)
    asyncio.events.new_event_loop = Loop
    recorder.ThreadPoolExecutor = run_group.ThreadPoolExecutor = _Threads
    recorder.wait = lambda jobs: [job.run() for job in jobs]
    time.monotonic = pacing.monotonic = lambda: CLOCK.now
    time.time = lambda: EPOCH + CLOCK.now
    time.time_ns = lambda: 0  # so no file's real time is trusted, and each scan reads the files
    secrets.token_hex = lambda size: CLOCK.random.randbytes(size).hex()
