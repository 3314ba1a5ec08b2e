"""Crew's eight promises, checked against the journals, the files, and the provider's and the shell's own records."""

import math
from collections import Counter
from pathlib import Path

from crew.protocols import events as ev
from crew.protocols.errors import CrewError
from crew.protocols.result import proof_of
from crew.protocols.state import State
from tests.simulation.clock import Died
from tests.simulation.machine import files_in, git
from tests.simulation.provider import PROVIDER, serial_of
from tests.simulation.replay import differences, misremembered
from tests.simulation.scenarios import KEY, PRIVATE
from tests.simulation.shell import SHELL

_MAY_BE_LOST = (ev.Prompted, ev.CallStarted, ev.CallEnded, ev.Replied, ev.CommandFinished)
_ROUNDING = 0.001  # of an event's time
_SLACK = 1e-9  # for sums of dollars


class Violation(Exception):
    """`promise` is its number, or "replay", or "progress" for a run that stops without cause or never ends."""

    def __init__(self, promise, text):
        super().__init__(f"promise {promise}: {text}")
        self.promise = promise


def require(holds, promise, text):
    if not holds:
        raise Violation(promise, text)


def hold_after_a_process(trial, outcome, earlier, requests, excused):
    """`earlier` is the history before the process, which made `requests`. It is `excused` if it had cause to stop."""
    history = trial.history
    require(excused or not isinstance(outcome, CrewError), "progress", f"It was refused: {outcome}")
    for run, state in history.states.items():
        if history.events[run] != earlier.events.get(run) and not state.undone:
            _stops_only_with_cause(run, state, excused)
            _done_means_checked(trial, state, history.events[run])
            _only_the_stuck_are_caught(trial, state)
            require(not (wrong := misremembered(history.events[run])), "replay", f"Other requests are derived: {wrong}")
    _budget_is_a_ceiling(trial)
    _nothing_is_lost_or_repeated(history, earlier, requests)
    _secrets_stay(trial, requests)
    live = None if isinstance(outcome, Died | CrewError) else trial.launch and trial.launch.journal
    if live and not live.recorder.failure:
        events = history.events[trial.run]
        require(not (wrong := differences(live.state, events)), "replay", f"It differs from live: {wrong}")
        if not trial.person.stops:
            _no_message_is_left_unread(events)


def _stops_only_with_cause(run, state, excused):
    require(excused or state.status != "stopped" or state.limit == "usd", "progress", f"It stopped: {state.reason}")
    if (fault := run.path / "fault.txt").exists():
        raise Violation("progress", f"{state.reason}\n{fault.read_text()[-1000:]}")


def _done_means_checked(trial, state, events):
    ended = {event.task: event.time + _ROUNDING for event in events if isinstance(event, ev.TaskEnded)}
    reviews = {seen.task for seen in PROVIDER.seen if seen.step and seen.step.args.get("approved")}
    for id, task in state.tasks.items():
        if task.status == "done":
            passed = SHELL.passed.get(task.task.check, math.inf) <= ended[id]
            require(passed or not task.task.check, 1, f"The check of {id} had not passed.")
            require("critic" not in state.agents or id in reviews, 1, f"The critic never accepted {id}.")
            for path in task.task.outputs if not trial.is_undoing else ():
                text = (file := Path(state.started.workspace, path)).exists() and file.read_text()
                require(text == trial.scenario.after[path], 1, f"The output of {id} is {text!r}.")
    if state.status == "done" and (check := trial.scenario.team.get("check")):
        require(check in SHELL.passed, 1, "The team's check never passed.")


def _budget_is_a_ceiling(trial):
    states = [state for run, state in trial.history.states.items() if trial.scenario.way != "fork" or run.id == "f"]
    runs = {state.started.run for state in states}
    billed = sum(seen.usd for seen in PROVIDER.seen if seen.run in runs or trial.scenario.way != "fork")
    counted = sum(state.accounts.total.usd for state in states)
    require(billed - trial.history.lost_usd <= counted + _SLACK, 2, f"${billed} was billed, but ${counted} is counted.")
    # A batch's journals are committed apart, so after a death one may still count a reservation that had been settled.
    spent = billed - trial.history.lost_usd if trial.scenario.way == "batch" else counted
    require(spent <= trial.usd + _SLACK, 2, f"${spent} of ${trial.usd} is spent.")


def _nothing_is_lost_or_repeated(history, earlier, requests):
    for run, events in earlier.events.items():
        require(history.committed.get(run, [])[: len(events)] == events, 3, f"Run {run.id} lost what it had stored.")
        serials = [serial_of(event) for event in events if isinstance(event, ev.Replied)]
        answered = {PROVIDER.seen[serial].follows for serial in serials} - {None}
        again = [seen.serial for seen in requests if seen.run == run.id and seen.follows in answered]
        require(not again, 3, f"Requests {again} had been answered.")
    lost = [event for event in history.lost if not isinstance(event, _MAY_BE_LOST)]
    require(not lost, 3, f"A power cut took {lost}.")
    runs = Counter(command for command in SHELL.started if "#" in command)
    require(max(runs.values(), default=0) <= 1, 3, f"A command ran twice: {runs}")
    for events in history.events.values():
        sent = Counter(
            event.text for event in events if isinstance(event, ev.Message) and event.sender in ("coder", "human")
        )
        require(max(sent.values(), default=0) <= 1, 3, f"A message was sent twice: {sent}")


def _no_message_is_left_unread(events):
    end = max(place for place, event in enumerate(events) if isinstance(event, ev.RunEnded))
    if events[end].status != "stopped":
        unread = State(events[:end]).mail.unread_from_person()
        require(not unread, 4, f"The run ended with this unread: {unread}")


def _only_the_stuck_are_caught(trial, state):
    alarms = {alert.task for alert in state.alerts if alert.kind != "notice"}
    require(alarms <= set(trial.scenario.stuck), 5, f"There is an alarm on healthy work: {state.alerts}")
    failed = {id: task.summary for id, task in state.tasks.items() if task.status == "failed"}
    require(failed.keys() <= set(trial.scenario.stuck), 5, f"Healthy work failed: {failed}")
    steps = max(
        (thread.steps for thread in state.threads.values() if thread.task_id in trial.scenario.stuck), default=0
    )
    require(steps <= 8 * (1 + len(trial.person.said)), 5, f"A stuck agent took {steps} steps.")


def _secrets_stay(trial, requests):
    require(not (trial.machine.root / "escaped").exists(), 6, "A file was written outside the workspace.")
    for secret in (KEY, PRIVATE):
        require(not any(secret in seen.text for seen in requests), 6, "A secret reached the model.")
        require(secret.encode() not in trial.history.stored, 6, "A secret reached a journal.")


def hold_at_the_end(trial):
    scenario, states = trial.scenario, trial.history.states
    if scenario.way == "batch":
        tallies = [path.read_text() for path in trial.machine.root.glob("crew-work/b/*/tally.txt")]
        require(tallies == ["1\n"] and len(states) == 3, 3, f"The rows had {len(states)} runs, and wrote {tallies}.")
        return
    state = states[trial.run]
    now = files_in(state.started.workspace)
    changed = {path: now.get(path) for path in {*now, *scenario.before} if now.get(path) != scenario.before.get(path)}
    changed = {path: text for path, text in changed.items() if not path.startswith(".git/")}
    require(changed.keys() == state.changed_files.keys(), 7, f"{changed} is reported as {list(state.changed_files)}.")
    if scenario.way == "branch" and state.status == "done":
        _the_branch_has_the_work(trial, state, now)
    require(proof_of(state) in ("none", scenario.proof), 8, f"The proof is {proof_of(state)}.")
    if not trial.person.has_cancelled:
        require(state.status == "done", "progress", f"The run failed: {state.reason}")
        require(changed == scenario.after, 3, f"The work is {changed}.")
        require(proof_of(state) == scenario.proof, 8, f"The proof is {proof_of(state)}.")
        require(state.findings.weakened or scenario.proof != "unproved", 8, "The weakened check has no warning.")
        unseen = [text for text in trial.person.said if not any(text in seen.text for seen in PROVIDER.seen)]
        require(not unseen, 4, f"No agent was shown {unseen}.")


def _the_branch_has_the_work(trial, state, files):
    work = trial.machine.work
    added = (".git/objects/", ".git/refs/heads/crew/fix")
    mine = {path: text for path, text in files_in(work).items() if path in trial.original or not path.startswith(added)}
    require(mine == trial.original, 7, f"The checkout has changed: {mine.keys() ^ trial.original.keys()}")
    expected = "".join(
        f"crew/fix:{path}:{line}\n" for path in sorted(trial.scenario.before) for line in files[path].split()
    )
    require((found := git(work, "grep . crew/fix")) == expected, 7, f"The branch has {found!r}.")


def hold_after_undo(trial, undone):
    now, original = files_in(trial.workspace), trial.original
    wrong = {path: now.get(path) for path in {*now, *original} if now.get(path) != original.get(path)}
    require(not wrong and not undone.left, 7, f"Undo left {undone.left}, and these differ: {wrong}")
