"""A run's summary: the outcome, what was and was not verified, changed files, spend, and what to do next."""

import json
import math
import shutil
import sys
import textwrap
import time

import msgspec

from crew.cli.progress import question_lines
from crew.protocols.file_history import FileHistory
from crew.protocols.findings import spoiled_key
from crew.protocols.result import proof_line, result_of
from crew.protocols.state import State
from crew.protocols.text import clip, one_line, printable
from crew.protocols.threads import TaskState

_MAX_LINES = 20
_MARKS = {"done": "✓", "failed": "✗", "cancelled": "-", "running": "…", "pending": " "}


def print_json(state: State) -> None:
    print(json.dumps(msgspec.to_builtins(result_of(state))), flush=True)


def summarise(state: State) -> str:
    changed = state.changed_files
    tasks = sorted(state.tasks.values(), key=lambda task: task.status == "done" and len(state.tasks) > _MAX_LINES)
    parts = [
        _wrapped(f"Run {state.started.run}: {state.status}. {clip(state.reason, 2000)}"),
        _undone(state),
        _wrapped(_summary(state)),
        "" if state.output is None else f"Output: {msgspec.json.encode(state.output).decode()}",
        _listed("Tasks", [_task_line(task, state) for task in tasks]),
        f"{_team_check(state)}\n{proof_line(state)}".strip(),
        _listed(f"Files changed in {state.started.workspace}", [_file_line(*item) for item in changed.items()]),
        f"The work is on the branch {state.branch} of {state.started.checkout}." if state.branch else "",
        _listed("Warnings", [f"! {one_line(text, 1000)}" for text in state.warnings.values()]),
        spend_lines(state),
        *("\n".join(question_lines(asked, state, whole=True)) for asked in state.questions.values()),
        _listed("Next", _next_commands(state)),
    ]
    return printable("\n\n".join(filter(None, parts)))


def _summary(state: State) -> str:
    """Whole, unless it is long because the run has many tasks."""
    if len(state.tasks) <= _MAX_LINES or (short := clip(state.summary, 4000)) == state.summary:
        return state.summary
    return f"{short}\nFor all of it: crew show {state.started.run} --json"


def _wrapped(text: str) -> str:
    """Wrap at the terminal's width, between words."""
    width = shutil.get_terminal_size((sys.maxsize, 0)).columns
    lines = printable(text).splitlines()
    return "\n".join(textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False) for line in lines)


def _listed(heading: str, lines: list[str]) -> str:
    more = [f"…and {len(lines) - _MAX_LINES} more"] if len(lines) > _MAX_LINES else []
    return "\n  ".join([f"{heading}:", *lines[:_MAX_LINES], *more]) if lines else ""


def _undone(state: State) -> str:
    if not state.undone:
        return ""
    left = [one_line(path, 200) for path in state.undone.left]
    return _listed("Its changes have been undone, except for", left) or "Its changes have been undone."


def _task_line(task: TaskState, state: State) -> str:
    line = f"{_MARKS[task.status]} {task.task.id} ({task.task.agent}) {task.status}"
    if task.status != "done":
        return f"{line}: {one_line(task.summary, 120)}" if task.summary else line
    if spoiled_key(task.task.id) in state.warnings:
        return f"!{line[1:]}, but spoiled since: see the warnings"
    return f"{line}: {task.verified}"


def _team_check(state: State) -> str:
    if check := state.team_check:
        return f"Final check {'passed' if check.passed else 'FAILED'}: {one_line(check.command)}"
    if command := state.started.setup.get("team", {}).get("check"):
        return f"Final check not run: {one_line(command)}"
    return "The result as a whole was not checked. To have it checked, give --check." if state.status == "done" else ""


def _file_line(path: str, file: FileHistory) -> str:
    return f"{'+' if file.original is None else '-' if file.latest is None else '~'} {one_line(path, 200)}"


def spend_lines(state: State) -> str:
    spent, budget = state.accounts.total, state.budget
    minutes, seconds = divmod(round(state.seconds(time.time())), 60)
    dollars = f"${spent.usd:.4f} of ${budget.usd:g}, " if spent.usd else ""
    line = f"Spent: {dollars}{spent.tokens:,} tokens, {_calls(spent.calls)}, {minutes}:{seconds:02}."
    if spent.unconfirmed_calls:
        share = f" (${spent.unconfirmed_usd:.4f})" if spent.usd else ""
        line += f"\nUnconfirmed: {_calls(spent.unconfirmed_calls)} of unknown size, counted at the worst case{share}."
    return line


def _calls(count: int) -> str:
    return f"{count:,} call{'s' * (count != 1)}"


def _next_commands(state: State) -> list[str]:
    run, budget = state.started.run, state.budget
    if state.status == "running":
        return [f"crew watch {run}"]
    commands = {}
    if state.status == "stopped":
        doubled = {
            "usd": f"{budget.usd * 2 or 1:g}",
            "tokens": budget.tokens * 2,
            "minutes": math.ceil(budget.minutes * 2),
        }
        flag = f" --{state.limit} {doubled[state.limit]}" if state.limit else ""
        commands[f"crew resume {run}{flag}"] = "go on"
    if state.changed_files:
        commands[f"crew diff {run}"] = "see the changes"
        if state.branch:
            commands[f"crew report {run}"] = "get a pull request's text"
        elif not (state.undone or state.started.branch):
            commands[f"crew undo {run}"] = "take them back"
    if state.status == "failed":
        commands[f"crew log {run}"] = "see what happened"
        commands[f'crew say {run} all "ADVICE" && crew resume {run}'] = "try again"
    commands = commands or {f"crew log {run}": "see what happened"}
    width = max(map(len, commands))
    return [f"{command:<{width}}  # {purpose}" for command, purpose in commands.items()]
