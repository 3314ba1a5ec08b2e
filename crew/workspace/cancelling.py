"""Lets long blocking work end on Ctrl-C, whether or not it runs in a worker thread."""

from contextlib import suppress

from anyio import NoEventLoopError, from_thread


def check_cancelled() -> None:
    """Raise the cancellation of the task that waits for this thread, if there is one."""
    with suppress(NoEventLoopError):  # outside a worker thread, Ctrl-C interrupts Python itself
        from_thread.check_cancelled()
