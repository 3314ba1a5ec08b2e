"""Chooses the events that a fork inherits: those before a call, and the results of what was under way then."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from crew.protocols import events as ev
from crew.protocols.errors import CrewError
from crew.protocols.records import ALL, Call
from crew.protocols.state import State
from crew.protocols.threads import Thread
from crew.roles.catalog import BUILTINS

_Change = tuple[str, str | None, str | None]  # a path, and its versions before and after


@dataclass(frozen=True)
class Cut:
    at: int  # the call's place among the events
    kept: list[int]  # the places of those that the fork inherits
    started: ev.RunStarted  # with the models of that time
    working: list[str]  # the open conversations, except a manager's that waits for its tasks
    addressee: str  # the address of the conversation that made the call
    commands: list[set[str]]  # the words of each inherited command that ran a program
    interrupted: list[str]  # the tasks or agents whose running command has no result that can be inherited


def cut_before(events: Sequence[ev.Event], call: int, run: str) -> Cut:
    calls = {event.call: at for at, event in enumerate(events) if isinstance(event, ev.CallStarted)}
    if call not in calls:
        choice = f"Its calls are 1 to {max(calls)}: see crew inspect {run}" if calls else "It has made none."
        raise CrewError(f"Run '{run}' has no call {call}. {choice}")
    at, state, commands, starts = calls[call], State(), [], {}
    for place, event in enumerate(events[:at]):
        if isinstance(event, ev.CommandStarted):
            starts[event.thread] = place
        elif isinstance(event, ev.CommandFinished) and _runs_a_program(thread := state.threads[event.thread]):
            commands.append(_words(thread.pending[0]))
        state.apply(event)

    caller = state.threads.get(events[at].thread)
    # A command that makes the call itself, as one that draws a picture does, starts again.
    again = starts[caller.id] if caller and _runs_a_program(caller) else None
    others = [thread for thread in state.threads.values() if not thread.outcome and thread is not caller]
    running = {t.id: (t.task_id or t.agent, _words(t.pending[0])) for t in others if _runs_a_program(t)}
    later = _later_by_thread(events, at)
    replies = [place for t in others if not t.pending for place in _reply(events, later[t.id])]
    results = {t.id: _result(events, later[t.id]) for t in others if t.started and _recovery(t) in ("never", "files")}
    costs = [p for places in later.values() for p in places if _ends_call_before(events[p], call)]
    started, addressee = state.started, _address(caller, state)
    working = [id for id, thread in state.threads.items() if not (thread.outcome or thread.resting)]
    results = _separable(events, at, state, {id: places for id, places in results.items() if places})

    carried = sorted({*replies, *costs, *(place for places in results.values() for place in places)})
    kept = [place for place in range(at) if place != again and not isinstance(events[place], ev.Branched)]
    commands += [words for id, (_, words) in running.items() if id in results]
    interrupted = [who for id, (who, _) in running.items() if id not in results]
    return Cut(at, kept + carried, started, working, addressee, commands, interrupted)


def _address(thread: Thread | None, state: State) -> str:
    if thread is None:
        return ALL
    return thread.task_id if thread.kind == "task" and thread.task_id not in state.agents else thread.agent


def _recovery(thread: Thread) -> str:
    """How the thread's current command recovers from a crash. A team's own commands never run twice."""
    call = thread.pending[0]
    if not call.id:  # it hands the task in
        return "journal"
    return BUILTINS[call.name].recovery if call.name in BUILTINS else "never"


def _runs_a_program(thread: Thread) -> bool:
    return thread.started and _recovery(thread) == "never"


def _words(call: Call) -> set[str]:
    texts = (value if isinstance(value, str) else json.dumps(value) for value in call.args.values())
    return set(re.findall(r"[\w.-]+", " ".join(texts)))


def _ends_call_before(event: ev.Event, call: int) -> bool:
    return isinstance(event, ev.CallEnded) and event.call < call


def _later_by_thread(events: Sequence[ev.Event], at: int) -> defaultdict[str, list[int]]:
    """The places of the events from `at` until the run's process ended."""
    later = defaultdict(list)
    for place in range(at, len(events)):
        if isinstance(events[place], ev.RunEnded | ev.RunResumed | ev.Forked):
            break
        later[events[place].thread].append(place)
    return later


def _reply(events: Sequence[ev.Event], later: list[int]) -> list[int]:
    """The answer to a request that had been sent. Nothing that came later can have had a part in it."""
    for place in later:
        if isinstance(events[place], ev.Replied | ev.Compacted):
            return [place]
        if not isinstance(events[place], ev.CallEnded | ev.FileChanged):  # a background job may change files
            break
    return []


def _result(events: Sequence[ev.Event], later: list[int]) -> list[int]:
    """The rest of what a running command recorded. Empty if it never finished, or had to do with later events."""
    found: list[int] = []
    finished = False
    for place in later:
        match events[place]:
            case ev.Noted(kind="instructions") if finished:
                found.append(place)
            case _ if finished:
                break
            case ev.CallStarted() | ev.CallEnded() | ev.Waiting():
                pass
            case ev.CommandFinished():
                found.append(place)
                finished = True
            case ev.FileChanged() | ev.Warned() | ev.LinksSeen() | ev.ContextSwitched():
                found.append(place)
            case _:
                break
    return found if finished else []


def _separable(
    events: Sequence[ev.Event], at: int, state: State, results: dict[str, list[int]]
) -> dict[str, list[int]]:
    """The results whose file changes can be told from those of later commands, without those. It advances `state`.

    A change made while several commands run is recorded for each, so it goes to the one that claims the file.
    """
    versions = {path: file.latest for path, file in state.files.items()}
    inherited = {place for places in results.values() for place in places}
    earlier_claims, later_claims = defaultdict[_Change, int](int), dict[_Change, int]()
    changes: list[tuple[int, str, _Change]] = []
    for place in range(at, max(inherited, default=0)):
        if isinstance(event := events[place], ev.FileChanged):
            change, thread = (event.path, event.before, event.after), state.threads.get(event.thread)
            versions.setdefault(event.path, event.before)
            if thread and place in inherited:
                changes.append((place, thread.id, change))
                earlier_claims[change] = max(earlier_claims[change], _claim(thread, event.path))
            elif thread and event.overlap and _runs_a_program(thread):
                later_claims[change] = max(later_claims.get(change, 0), _claim(thread, event.path))
        state.apply(event)

    foreign = {place for place, _, change in changes if later_claims.get(change, -1) > earlier_claims[change]}
    unsound = {id for _, id, change in changes if later_claims.get(change) == earlier_claims[change]}
    while True:
        now, count = dict(versions), len(unsound)
        for place, id, (path, before, after) in changes:
            if place not in foreign and id not in unsound:
                if now[path] not in (before, after):  # it builds on a later change
                    unsound.add(id)
                now[path] = after
        if len(unsound) == count:
            return {id: [p for p in places if p not in foreign] for id, places in results.items() if id not in unsound}


def _claim(thread: Thread, path: str) -> int:
    """2 if the file is an output of the thread's task, 1 if its command names it, else 0."""
    if thread.task and path in thread.task.outputs:
        return 2
    return int(posixpath.basename(path) in _words(thread.pending[0]))
