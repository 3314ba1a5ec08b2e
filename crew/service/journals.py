"""Reading and writing a run's journal from outside the run."""

from collections.abc import Iterable
from contextlib import closing

from crew.launch.launcher import Launch
from crew.memory.journal.runs import STATUS_EVENTS, RunFolder
from crew.memory.journal.store import row
from crew.protocols import events as ev
from crew.runtime.coordinator import INTERRUPTED


def record(launch: Launch, events: Iterable[ev.Event]) -> None:
    """For a run that this process owns and that is not going."""
    with closing(launch.folder.journal()) as journal:
        journal.append([row(launch.environment.secrets.scrub_event(event)) for event in events])


def last_turn(folder: RunFolder) -> ev.Event | None:
    """The latest start, resumption or end. None for a run that was deleted, or never began."""
    if not folder.journal_path.exists():
        return None
    with closing(folder.journal()) as journal:
        turns = list(journal.read(only=STATUS_EVENTS))
    return turns[-1][1] if turns else None


def is_real_end(event: ev.Event) -> bool:
    """As opposed to one that only came of the server going down."""
    return isinstance(event, ev.RunEnded) and event.reason != INTERRUPTED


def standing_orders(folder: RunFolder) -> list[ev.Event]:
    """What resuming clears, and must be said again when it is the server that resumes and not a person."""
    state = folder.state(only=(ev.RunStarted, ev.RunResumed, ev.StopAsked, ev.PauseSet))
    return [ev.StopAsked()] if state.stop_asked else [ev.PauseSet(True)] if state.paused else []
