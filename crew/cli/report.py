"""A run as Markdown for a pull request. What users and models wrote is quoted as text, never as markup."""

import re

from crew.cli.summary import spend_lines
from crew.protocols.result import CheckResult, Result, TaskResult, proof_line, result_of
from crew.protocols.state import State
from crew.protocols.text import clip, fenced, one_line, printable

_MAX_ITEMS = 100
_MAX_TEXT = 8000  # characters
_OUTCOMES = {True: "passed", False: "failed", None: "not run"}


def markdown(state: State) -> str:
    result, goal = result_of(state), state.started.goal
    sections = {
        "Goal": _block(goal),
        "What changed and why": _block(result.summary),
        "Tasks": _items([_task(task, result) for task in result.tasks]),
        "Files": _items([f"{_code(file.path)} {file.change}" for file in result.files]) or "No file changed.",
        "Checks": _items([_check(check) for check in _checks(result)]) or "No check ran.",
        "What is proved": _proof(state),
        "Warnings": _items([_code(warning) for warning in result.warnings]),
        "Cost": f"{spend_lines(state)}{'' if result.spend.usd else ' No cost was recorded ($0).'}",
    }
    branch = f", on the branch {_code(result.branch)}" if result.branch else ""
    opening = [
        f"Crew run {_code(result.run)}: **{result.status}**{branch}.",
        "**Its changes have since been undone.**" * result.undone,
        _block(result.reason),
    ]
    body = (f"## {heading}\n\n{text}" for heading, text in sections.items() if text)
    return "\n\n".join([*filter(None, opening), *body])


def _task(task: TaskResult, result: Result) -> str:
    summary = "" if task.summary == result.summary else task.summary
    return f"{_code(task.id)} ({_code(task.agent)}): {task.status}. {_code(summary)}".rstrip()


def _checks(result: Result) -> list[CheckResult]:
    """The team's first, so that a long list does not cut it off."""
    return sorted(result.checks, key=lambda check: check.task is not None)


def _check(check: CheckResult) -> str:
    whose = f"task {_code(check.task)}" if check.task else "the team's check"
    before = "" if check.before is None else f"{_OUTCOMES[check.before]} before the work, "
    return f"{_code(check.command)} ({whose}): {before}{_OUTCOMES[check.passed]} when last run"


def _proof(state: State) -> str:
    unchecked = [_code(id) for id, task in state.tasks.items() if task.status == "done" and not task.task.check]
    lines = [proof_line(state) or "Nothing: there was no team check, or the run is not done."]
    if state.baseline and "" not in state.checks:
        before = _OUTCOMES[state.baseline.passed]
        lines.append(f"{_code(state.baseline.command)} {before} before the work, and was not run after it.")
    if unchecked:
        lines.append(f"These tasks had no check of their own:\n\n{_items(unchecked)}")
    return "\n\n".join(lines)


def _items(lines: list[str]) -> str:
    more = [f"…and {len(lines) - _MAX_ITEMS} more"] if len(lines) > _MAX_ITEMS else []
    return "\n".join(f"- {line}" for line in lines[:_MAX_ITEMS] + more)


def _block(text: str) -> str:
    return fenced(clip(printable(text), _MAX_TEXT)) if text.strip() else ""


def _code(text: str) -> str:
    """A code span that nothing in it can close. Escapes would not do: hosts still find mentions and links in them."""
    line = one_line(text, 600)
    ticks = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    gap = " " * ("`" in line)
    return line and f"{ticks}{gap}{line}{gap}{ticks}"
