"""Follows plans and their reports, to find one failure that is planned again and again."""

import re
from collections import deque
from typing import NamedTuple

from crew.protocols.lenient import as_list
from crew.protocols.records import Step
from crew.roles.supervision.loop_steps import EDGE, FAILED, alike, digest, flat, next_item, steady, words

TASKS = 200  # open tasks that are followed
FAILURES = 24  # failures that are remembered

_OUTCOME = re.compile(r"^- (.+?) \([^)\n]*\) (done|failed): ?(.*)", re.MULTILINE)
_FAILED_CHECK = re.compile(rf"{FAILED}Not finished\. The check ")
_ATTEMPT = re.compile(r"\b(?:attempt|try|retry|round)\W{0,2}\d+")


class _Failure(NamedTuple):
    job: int  # a hash of the task's description
    reason: str
    plans: int  # how many had been made when it was reported
    times: int


class Replans:
    def __init__(self) -> None:
        self._plans = 0
        self._open: dict[str, tuple[int, int]] = {}  # by task id: its job, and the plan that it is in
        self._failures: deque[_Failure] = deque(maxlen=FAILURES)
        self._last_success = 0  # the latest plan with a task that was done
        self._final_check = _Failure(0, "", 0, 0)

    def see(self, step: Step) -> tuple[int, str]:
        """Of the failures that a plan or report tells of, the one that ended the most plans: how many, and why."""
        if step.tool == "finish":
            return self._see_finish(step.result)
        if step.tool == "plan" and not refused(step):
            self._plans += 1
            planned = {name: (digest(_gist(text, name)), self._plans) for name, text in _tasks(step)[:TASKS]}
            self._open = dict(list((self._open | planned).items())[-TASKS:])
        worst = 0, ""
        for name, status, text in _OUTCOME.findall(step.result):
            if name not in self._open:  # old news
                continue
            job, plan = self._open.pop(name)
            if status == "done":
                self._last_success = max(self._last_success, plan)
                continue
            reason = _gist(text, name)
            # Only a task that was planned after a failure was known is another try at it.
            chain = (old.times + (plan > old.plans) for old in self._failures if self._same(old, job, reason))
            self._failures.append(_Failure(job, reason, self._plans, times := max(chain, default=1)))
            worst = max(worst, (times, text))
        return worst

    def _see_finish(self, result: str) -> tuple[int, str]:
        """Tasks may all be done, plan after plan, and the final check fail in the very same way."""
        if not _FAILED_CHECK.match(result) or self._plans == self._final_check.plans:
            return 0, ""
        reason = steady(result[:EDGE]) + steady(result[-EDGE:])
        times = self._final_check.times + 1 if reason == self._final_check.reason else 1
        self._final_check = _Failure(0, reason, self._plans, times)
        return times, result.removeprefix(FAILED)

    def _same(self, old: _Failure, job: int, reason: str) -> bool:
        if old.job != job and self._last_success >= old.plans:  # other work, in a run that is getting on
            return False
        counts_agree = re.findall(r"\d+", old.reason) == re.findall(r"\d+", reason)
        return old.reason == reason or (
            counts_agree and alike(old.reason, reason) and not next_item(old.reason, reason)
        )


def refused(step: Step) -> bool:
    return step.tool == "plan" and step.result.startswith(FAILED) and not _OUTCOME.search(step.result)


def refusal(step: Step) -> Step:
    """A refused plan as its reasons alone, so that new task ids do not make it new."""
    names = {name for name, _ in _tasks(step)}
    return Step(step.tool, None, re.sub(r"[\w-]+", lambda word: "" if word[0] in names else word[0], step.result))


def _tasks(step: Step) -> list[tuple[str, str]]:
    """The ids and descriptions in a plan, which may be malformed."""
    tasks = step.args.get("tasks") if isinstance(step.args, dict) else None
    return [(flat(task.get("id")), flat(task.get("description"))) for task in as_list(tasks) if isinstance(task, dict)]


def _gist(text: str, task_id: str) -> str:
    own = set(words(task_id))
    return " ".join(word for word in words(_ATTEMPT.sub("", steady(text[:EDGE]))) if word not in own)
