"""Runs the reflector beside the work. It blocks nothing, and the run goes on if it fails."""

import math
import time
from functools import partial

import anyio
from anyio.to_thread import run_sync

from crew.protocols.errors import Halt
from crew.protocols.events import ThreadOpened
from crew.protocols.records import Outcome
from crew.protocols.threads import Thread
from crew.roles.supervision.progress import changes
from crew.runtime.context import LocalContext
from crew.runtime.live_journal import LiveJournal
from crew.runtime.run import Run
from crew.teamfile.schema import LOCAL, AgentSpec
from crew.workspace.diffs import diff_file

_POLL_SECONDS = 0.1
_FEWEST_STEPS = 12  # fewer show no direction


async def reflect_on_schedule(run: Run) -> None:
    journal, state = run.journal, run.journal.state
    if not (reflector := run.judge("reflector")):
        return
    spec = run.setup.team.agents[reflector.name]
    # An embedded model is slow and serves one call at a time, so timed reflections would crowd out the work.
    embedded = run.gateway.serving(reflector.model).endpoint.spec.name.startswith(LOCAL)
    usual_seconds = AgentSpec().every_seconds

    def due() -> bool:
        every_seconds = math.inf if embedded else spec.every_seconds
        fewest = 1 if every_seconds < usual_seconds else _FEWEST_STEPS  # whoever shortens the timer wants it kept
        return journal.reflections.due(spec.every_steps, every_seconds, fewest, time.time()) and _work_goes_on(journal)

    thread = next((t for t in state.threads.values() if t.kind == "reflection" and not t.outcome), None)
    looked_at = journal.reflections.looked_at
    while not thread or await _reflect(run, thread):
        while not due():
            await anyio.sleep(_POLL_SECONDS)
        changed = changes(state, looked_at, partial(diff_file, run.workspace.versions))
        looked_at = state.clock  # the work goes on while the files are read
        brief = f"{run.briefer.reflection()}\n\n{await run_sync(changed)}"
        id = journal.new_thread_id()
        journal.note(ThreadOpened(reflector.name, "reflection", brief, thread=id))
        thread = state.threads[id]


def _work_goes_on(journal: LiveJournal) -> bool:
    """Whether any task has steps to judge, and is not handing its work in already."""
    return any(
        thread.kind == "task"
        and any(exchange.results for exchange in journal.transcripts[thread.id].exchanges)
        and not any(call.name in ("", "task_complete") for call in thread.pending)
        for thread in journal.open_threads()
    )


async def _reflect(run: Run, thread: Thread) -> bool:
    """Run one reflection. False if the reflector's model is unavailable, so that later ones would fail too."""
    try:
        outcome = await LocalContext(run, thread).converse()
    except Halt as halt:
        run.endings.end_thread(thread, Outcome(False, str(halt)))
        run.journal.notify(f"The team goes on without its reflector: {halt}")
        return False
    if not outcome.ok:
        run.journal.notify(f"The reflector gave no verdict. {outcome.text}")
    return True
