"""Runs a launch in this process, with its display, its signal handling and its exit status."""

import signal
from collections.abc import Awaitable, Callable
from contextlib import aclosing, nullcontext, suppress
from functools import partial
from typing import NoReturn

import anyio
import typer

from crew.cli import collector
from crew.cli.console import INTERRUPTED, STOPPED, can_show_tui, tell
from crew.cli.progress import Progress, question_lines
from crew.cli.summary import print_json, summarise
from crew.cli.terminal import redirected, show_tui
from crew.launch.launcher import Launch
from crew.memory.journal import controls
from crew.memory.journal.follow import follow
from crew.memory.journal.runs import RunFolder
from crew.protocols.errors import first_cause
from crew.protocols.events import Asked
from crew.protocols.state import State

_EXIT_STATUS = {"done": 0, "failed": 1, "stopped": STOPPED, "running": STOPPED}


def run_in_foreground(launch: Launch, json: bool, no_tui: bool, unattended: bool = False) -> NoReturn:
    launch.unattended = unattended
    collector.end_loading(100_000)  # a step leaves next to no cycles, and scans cost a large team dearly
    with_tui = can_show_tui() and not (json or no_tui or unattended)  # the TUI waits to be closed
    go = partial(_go_with_tui, launch) if with_tui else partial(launch.go, [Progress(tell)])
    with redirected(1, to=2) if json else nullcontext():  # what a user's tool prints must not get among the JSON
        interrupted = anyio.run(until_signalled, go)
    assert launch.state is not None
    leave(launch.state, json, interrupted)


def leave(state: State, json: bool, interrupted: bool = False) -> NoReturn:
    tell(f"\n{summarise(state)}")
    if json:
        with suppress(OSError):
            print_json(state)
    raise typer.Exit(INTERRUPTED if interrupted and state.status == "stopped" else _EXIT_STATUS[state.status])


async def _go_with_tui(launch: Launch) -> None:
    """Leaves in `launch.state` the latest state, since the run may be resumed from the TUI after its end here."""
    folder, watched, ended_at = launch.folder, True, None

    async def go() -> None:
        nonlocal ended_at
        await launch.go([Progress(lambda text: None if watched else tell(text))])
        ended_at = folder.last_seq()

    try:
        async with anyio.create_task_group() as group:
            group.start_soon(go)
            if not await show_tui(folder):
                tell(f"The TUI failed, which does the run no harm. To open it again: crew watch {folder.id}")
            watched = False
            if (state := launch.state) and state.status == "running":
                for asked in state.questions.values():
                    tell("\n".join(question_lines(asked, state)))
        if folder.live:
            await _follow(folder)
    finally:
        if ended_at is not None and folder.last_seq() > ended_at:
            launch.state = folder.state()


async def _follow(folder: RunFolder) -> None:
    """Plain progress of a run that was resumed in another process. A signal stops it, as if it were here."""
    state, progress = State(), Progress(tell)
    known, waiting = folder.last_seq(), folder.state().questions
    try:
        async with aclosing(follow(folder)) as batches:
            async for batch in batches:
                for seq, event in batch:
                    state.apply(event)
                    if seq > known or (isinstance(event, Asked) and event.id in waiting):
                        progress(event, state)
    except anyio.get_cancelled_exc_class():
        controls.stop(folder)
        raise


async def until_signalled(go: Callable[[], Awaitable[object]]) -> bool:
    interrupted = False

    async def listen() -> None:
        nonlocal interrupted
        # A signal that the caller chose to ignore, as nohup does, stays ignored.
        wanted = [s for s in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(s) != signal.SIG_IGN]
        with anyio.open_signal_receiver(*wanted) as signals:
            async for _ in signals:
                interrupted = True
                work.cancel()

    work = anyio.CancelScope()
    try:
        async with anyio.create_task_group() as group:
            group.start_soon(listen)
            with work:
                await go()
            group.cancel_scope.cancel()
    except ExceptionGroup as errors:
        raise first_cause(errors) from None
    return interrupted
