"""`crew watch`."""

import os
import sys
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from crew.cli.console import STOPPED, can_show_tui
from crew.cli.options import LatestRun
from crew.protocols.errors import CrewError

if TYPE_CHECKING:
    from crew.memory.journal.runs import RunFolder


def watch(run: LatestRun = None, owned: Annotated[bool, Option("--owned", hidden=True)] = False) -> None:
    """Watch a live or past run, and message its agents."""
    from crew.memory.journal.runs import find_run

    folder = find_run(run)
    if not can_show_tui():
        raise CrewError(f"`crew watch` needs a terminal. For plain lines: crew log {folder.id} --follow")
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())  # where Textual draws
    _show(folder, owned)
    if not owned and folder.live:
        echo(f"Run {folder.id} goes on. To stop it: crew stop {folder.id}")


def _show(folder: "RunFolder", owned: bool) -> None:
    import asyncio
    import gc
    import signal

    gc.disable()  # all that loads now is kept, so collecting would only slow the start
    from crew.cli.tui_host import rate, resume_detached, search_memory
    from crew.tui.app import CrewApp
    from crew.tui.feed import Feed
    from crew.tui.host import Host

    parent = os.getppid()
    app = CrewApp(Feed(folder), Host(resume_detached, search_memory, rate), owned)
    gc.freeze()
    gc.enable()

    async def leave_with_parent() -> None:
        """Quit if the `crew run` that opened the TUI has died, since its shell now has the terminal."""
        while not owned or os.getppid() == parent:
            await asyncio.sleep(0.2)
        app.exit()

    async def run() -> None:
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, app.exit)
        watcher = asyncio.create_task(leave_with_parent())
        await app.run_async()
        watcher.cancel()

    asyncio.run(run())
    if app.return_code:
        sys.exit(STOPPED)
