"""The commands that end a task, a review or a reflection."""

from typing import Any, Literal

from pydantic.json_schema import SkipJsonSchema

from crew.protocols.errors import CommandError
from crew.protocols.events import Alert
from crew.protocols.ports import AgentContext, TeamContext
from crew.protocols.records import Outcome, Result
from crew.protocols.text import plain_name, suggest
from crew.roles.command import builtin
from crew.roles.supervision.reflector import consequences
from crew.roles.verification.checks import find_fault
from crew.roles.verification.run_output import take_output

MAX_SETBACKS = 3
Output = SkipJsonSchema[Any]  # the toolbox offers it, with the run's schema, to the conversation that owes it


@builtin("journal", ends=("task", "answer"), short_options=("summary",))
async def task_complete(ctx: AgentContext, summary: str = "", output: Output = None) -> Result:
    """Hand in your work, which Crew then checks.

    Args:
        summary: What you did and found. It is all that the team and the user hear from you.
    """
    thread = await ctx.thread()
    summary, output = take_output(thread, summary or thread.remark, output)
    if thread.kind != "task" or not (fault := await find_fault(ctx, thread, summary)):
        return Result("Done.", outcome=Outcome(True, summary, output=output))
    if (tries_left := MAX_SETBACKS - thread.setbacks - 1) <= 0:
        return Result(fault, ok=False, outcome=Outcome(False, f"Sent back {MAX_SETBACKS} times. Last: {fault}"))
    return Result(f"Not done yet. {fault}\nMend this and hand it in again ({tries_left} left).", ok=False, setback=True)


@builtin("read", ends=("task",))
async def task_failed(ctx: AgentContext, reason: str) -> Result:
    """Give up, saying what you tried and what stands in the way."""
    return Result("Noted.", outcome=Outcome(False, reason))


@builtin("read", ends=("review",), short_options=("comments",))
async def review(ctx: AgentContext, approved: bool, comments: str = "") -> Result:
    """Accept the work, or send it back with comments on what to mend."""
    if not approved and not comments.strip():
        raise CommandError("A rejection needs comments that say what to mend.")
    return Result("Noted.", outcome=Outcome(approved, comments))


@builtin("journal", ends=("reflection",), short_options=("task", "advice"))
async def verdict(
    ctx: TeamContext, status: Literal["on_track", "looping", "drifting", "replan"], task: str = "", advice: str = ""
) -> Result:
    """Give your judgement. `looping` and `drifting` need the task's id, and all but `on_track` need advice."""
    tasks = {plain_name(id): id for id in ctx.state.tasks}
    if status != "on_track" and not ctx.own.did(Alert):
        if not advice.strip():
            raise CommandError(f"'{status}' needs advice.")
        if status != "replan" and plain_name(task) not in tasks:
            raise CommandError(f"There is no task '{task}'. {suggest(task, tasks.values())}")
        for event in consequences(ctx.state, ctx.own, status, tasks.get(plain_name(task), ""), advice):
            ctx.note(event)
    return Result("Noted.", outcome=Outcome(True, status))
