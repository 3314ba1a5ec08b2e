"""Journal reads and writes that the server needs to queue runs and to recover them after a restart."""

from collections.abc import Iterable
from contextlib import closing

from crew.launch.launcher import Launch
from crew.memory.journal.runs import STATUS_EVENTS, RunFolder
from crew.memory.journal.store import row
from crew.protocols import events as ev
from crew.runtime.coordinator import INTERRUPTED


def record(launch: Launch, events: Iterable[ev.Event]) -> None:
    """Append events to a run whose lock this process holds, but which is not executing."""
    with closing(launch.folder.journal()) as journal:
        journal.append([row(launch.environment.secrets.scrub_event(event)) for event in events])


def last_status_event(folder: RunFolder) -> ev.Event | None:
    """The latest start, resumption or end. None for a run that was deleted, or never began."""
    if not folder.journal_path.exists():
        return None
    with closing(folder.journal()) as journal:
        events = list(journal.read(only=STATUS_EVENTS))
    return events[-1][1] if events else None


def is_final_end(event: ev.Event) -> bool:
    """Whether the run ended for any reason but the server shutting down."""
    return isinstance(event, ev.RunEnded) and event.reason != INTERRUPTED


def active_controls(folder: RunFolder) -> list[ev.Event]:
    """A stop or pause in force. Resuming clears these, so the server records them again when it resumes by itself."""
    state = folder.state(only=(ev.RunStarted, ev.RunResumed, ev.StopAsked, ev.PauseSet))
    return [ev.StopAsked()] if state.stop_asked else [ev.PauseSet(True)] if state.paused else []
