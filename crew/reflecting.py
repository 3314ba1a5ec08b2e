"""Runs the reflector beside the work. It blocks nothing, and its own failure fails nothing."""

import math
import time

import anyio

from crew.endings import end_thread
from crew.run import Run
from crew.seat import Seat
from crew.teamfile.schema import LOCAL
from protocols.errors import Halt
from protocols.events import ThreadOpened
from protocols.records import Outcome
from protocols.threads import Thread

_POLL_SECONDS = 0.1


async def reflect_on_schedule(run: Run) -> None:
    state = run.state
    if not (reflector := run.judge("reflector")):
        return
    spec = run.team.agents[reflector.name]
    # An embedded model is slow and serves one call at a time, so looks by the clock would crowd out the work.
    embedded = run.gateway.serving(reflector.model).endpoint.spec.name.startswith(LOCAL)
    every_seconds = math.inf if embedded else spec.every_seconds
    thread = next((t for t in state.threads.values() if t.kind == "reflection" and not t.outcome), None)
    while not thread or await _reflect(run, thread):
        while not (run.reflections.due(spec.every_steps, every_seconds, time.time()) and _work_goes_on(run)):
            await anyio.sleep(_POLL_SECONDS)
        run.note(
            ThreadOpened(reflector.name, "reflection", run.briefer.reflection(), thread=(id := run.new_thread_id()))
        )
        thread = state.threads[id]


def _work_goes_on(run: Run) -> bool:
    """Whether any task has steps to judge, and is not handing its work in already."""
    return any(
        thread.kind == "task"
        and any(exchange.results for exchange in run.transcripts[thread.id].exchanges)
        and not any(call.name in ("", "task_complete") for call in thread.pending)
        for thread in run.open_threads()
    )


async def _reflect(run: Run, thread: Thread) -> bool:
    """Whether it is worth trying again later."""
    try:
        outcome = await Seat(run, thread).converse()
    except Halt as halt:
        end_thread(run, thread, Outcome(False, str(halt)))
        run.notify(f"The team goes on without its reflector: {halt}")
        return False
    if not outcome.ok:
        run.notify(f"The reflector gave no verdict. {outcome.text}")
    return True
