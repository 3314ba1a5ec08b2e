"""The commands that end a task, a review or a reflection."""

from typing import Literal

from protocols.errors import CommandError
from protocols.events import Alert
from protocols.ports import Desk, Office
from protocols.records import Outcome, Result
from protocols.text import plain_name, suggest
from roles.commands.base import builtin
from roles.reflector import consequences
from roles.verification import find_fault

MAX_SETBACKS = 3


@builtin("journal", short_options=("summary",))
async def task_complete(desk: Desk, summary: str = "") -> Result:
    """Hand in your work, which Crew then checks.

    Args:
        summary: What you did and found. It is all that the team and the user hear from you.
    """
    thread = await desk.thread()
    summary = summary or thread.remark
    if thread.kind != "task" or not (fault := await find_fault(desk, thread, summary)):
        return Result("Done.", outcome=Outcome(True, summary))
    if (tries_left := MAX_SETBACKS - thread.setbacks - 1) <= 0:
        return Result(fault, ok=False, outcome=Outcome(False, f"Sent back {MAX_SETBACKS} times. Last: {fault}"))
    return Result(f"Not done yet. {fault}\nMend this and hand it in again ({tries_left} left).", ok=False, setback=True)


@builtin("read")
async def task_failed(desk: Desk, reason: str) -> Result:
    """Give up, saying what you tried and what stands in the way."""
    return Result("Noted.", outcome=Outcome(False, reason))


@builtin("read", short_options=("comments",))
async def review(desk: Desk, approved: bool, comments: str = "") -> Result:
    """Accept the work, or send it back with comments on what to mend."""
    if not approved and not comments.strip():
        raise CommandError("A rejection needs comments that say what to mend.")
    return Result("Noted.", outcome=Outcome(approved, comments))


@builtin("journal", short_options=("task", "advice"))
async def verdict(
    office: Office, status: Literal["on_track", "looping", "drifting", "replan"], task: str = "", advice: str = ""
) -> Result:
    """Give your judgement. `looping` and `drifting` need the task's id, and all but `on_track` need advice."""
    tasks = {plain_name(id): id for id in office.state.tasks}
    if status != "on_track" and not office.own.did(Alert):
        if not advice.strip():
            raise CommandError(f"'{status}' needs advice.")
        if status != "replan" and plain_name(task) not in tasks:
            raise CommandError(f"There is no task '{task}'. {suggest(task, tasks.values())}")
        for event in consequences(office.state, office.own, status, tasks.get(plain_name(task), ""), advice):
            office.note(event)
    return Result("Noted.", outcome=Outcome(True, status))


COMMANDS = (task_complete, task_failed, review, verdict)
