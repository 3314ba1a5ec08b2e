"""Finds a failure that is planned again and again, from the events of a planner's tasks and final checks."""

import re
from collections import deque
from typing import NamedTuple

from crew.protocols.events import Checked, Event, Planned, TaskEnded
from crew.protocols.lenient import as_list
from crew.protocols.records import Step
from crew.roles.supervision.loop_steps import EDGE, alike, digest, flat, next_item, normalized, words

TASKS = 200  # open tasks that are followed
FAILURES = 24  # failures that are remembered

_ATTEMPT = re.compile(r"\b(?:attempt|try|retry|round)\W{0,2}\d+")  # as a model numbers its tries


class _Failure(NamedTuple):
    job: int  # a hash of the task's description
    reason: str
    plans: int  # how many had been made when it was reported
    times: int


class Replans:
    """Counts how many of one conversation's plans have ended in the same failure."""

    def __init__(self) -> None:
        self._plans = 0
        self._open: dict[str, tuple[int, int]] = {}  # by task id: its job, and the plan that it is in
        self._failures: deque[_Failure] = deque(maxlen=FAILURES)
        self._last_success = 0  # the latest plan with a task that was done
        self._final_check = _Failure(0, "", 0, 0)

    def see(self, event: Event) -> tuple[int, str]:
        """If the event is a failure: the number of plans that have ended in it, and its reason."""
        match event:
            case Planned():
                self._plans += 1
                planned = {t.id: (digest(_gist(t.description, t.id)), self._plans) for t in event.tasks[:TASKS]}
                self._open = dict(list((self._open | planned).items())[-TASKS:])
            case TaskEnded(status="done") if event.task in self._open:
                self._last_success = max(self._last_success, self._open.pop(event.task)[1])
            case TaskEnded(status="failed") if event.task in self._open:
                return self._task_failed(event.task, event.summary.partition("\n")[0])
            case Checked(passed=False) if self._plans != self._final_check.plans:
                return self._final_check_failed(event)
        return 0, ""

    def _task_failed(self, id: str, text: str) -> tuple[int, str]:
        job, plan = self._open.pop(id)
        reason = _gist(text, id)
        # Only a task that was planned after a failure was known is another try at it.
        chain = (old.times + (plan > old.plans) for old in self._failures if self._same(old, job, reason))
        self._failures.append(_Failure(job, reason, self._plans, times := max(chain, default=1)))
        return times, text

    def _final_check_failed(self, check: Checked) -> tuple[int, str]:
        """Every task may succeed, plan after plan, while the final check keeps failing in the same way."""
        reason = normalized(check.output[:EDGE]) + normalized(check.output[-EDGE:])
        times = self._final_check.times + 1 if reason == self._final_check.reason else 1
        self._final_check = _Failure(0, reason, self._plans, times)
        return times, f"The check `{check.command}` failed: {check.output}"

    def _same(self, old: _Failure, job: int, reason: str) -> bool:
        if old.job != job and self._last_success >= old.plans:  # other work, in a run that is making progress
            return False
        counts_agree = re.findall(r"\d+", old.reason) == re.findall(r"\d+", reason)
        return old.reason == reason or (
            counts_agree and alike(old.reason, reason) and not next_item(old.reason, reason)
        )


def without_task_ids(step: Step) -> Step:
    """A refused plan reduced to its reasons, so that new task ids do not make it look new."""
    tasks = step.args.get("tasks") if isinstance(step.args, dict) else None  # the arguments may be malformed
    ids = {flat(task.get("id")) for task in as_list(tasks) if isinstance(task, dict)}
    return Step(step.tool, None, re.sub(r"[\w-]+", lambda word: "" if word[0] in ids else word[0], step.result))


def _gist(text: str, task_id: str) -> str:
    own = set(words(task_id))
    return " ".join(word for word in words(_ATTEMPT.sub("", normalized(text[:EDGE]))) if word not in own)
