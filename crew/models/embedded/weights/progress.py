"""Show how far a download or a conversion has come."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator

Say = Callable[[str], None]
SECONDS_BETWEEN_LINES = 5.0


def amount(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


@contextlib.contextmanager
def progress(label: str, total: int, say: Say) -> Iterator[Callable[[float], None]]:
    """Yield a function that counts bytes done. A terminal shows a bar; other output gets a line every few seconds."""
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    console = Console(stderr=True)
    columns = label, BarColumn(), DownloadColumn(), TimeRemainingColumn()
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task = bar.add_task(label, total=total)
    ended = threading.Event()

    def report() -> None:
        while not ended.wait(SECONDS_BETWEEN_LINES):
            say(f"{label}: {bar.tasks[0].percentage:.0f}% of {amount(total)}")

    with contextlib.ExitStack() as stack:
        if console.is_interactive and sys.stderr.isatty():
            stack.enter_context(bar)
        else:
            (reporter := threading.Thread(target=report, daemon=True)).start()
            stack.callback(reporter.join)
            stack.callback(ended.set)
        yield lambda size: bar.advance(task, size)
