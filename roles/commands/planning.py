"""Planning, cancelling and finishing."""

from msgspec.structs import replace

from crew.protocols.errors import CommandError
from crew.protocols.events import Checked, MessagesRead, Planned, TaskEnded
from crew.protocols.lenient import Many
from crew.protocols.planning import PlanRefused, idle_schema, resolve_plan
from crew.protocols.ports import TeamContext
from crew.protocols.records import Outcome, Result, Task
from crew.protocols.tasks import TaskSpec
from crew.protocols.text import plain_name, suggest
from crew.protocols.threads import TaskState
from crew.roles.command import builtin, require_approval
from crew.roles.commands.ending import Output
from crew.roles.files.access import exists
from crew.roles.task_reports import can_progress, closing_summary, task_lines
from crew.roles.verification.checks import check_failure, run_check
from crew.roles.verification.run_output import take_output

MAX_DEPTH = 3
_REFUSED = "Those tests are protected, so it has failed. Plan a task that mends this, or finish with `achieved` false."
_WEAKENED = "Plan a task that mends this. If the goal calls for it, finish again and say so: the user will be warned."


@builtin("journal", group="planning", has_event=True, short_options=("after",), short_flags=("then_finish",))
async def plan(ctx: TeamContext, tasks: Many[TaskSpec], then_finish: bool = False) -> Result:
    """Hand out tasks, with then_finish true if they are all that the goal needs.

    They run side by side as far as their dependencies allow. You get their results, unless all are done and
    then_finish ends the run.
    """
    own = ctx.own
    then_finish = then_finish and own.kind == "lead" and len(own.pending) == 1  # later calls must not have to wait
    if earlier := own.did(Planned):
        planned = earlier[0].tasks
    else:
        if len(list(ctx.state.lineage(own.task_id))) > MAX_DEPTH:
            raise CommandError(f"Tasks can be split only {MAX_DEPTH} deep. Do this one yourself.")
        planned = _resolve(ctx, tasks)
        if "shell" in ctx.guarded and (checks := [f"{t.id}: {t.check}" for t in planned if t.check]):
            await require_approval(ctx, "Run these checks in the shell:\n" + "\n".join(checks))
            planned = _resolve(ctx, tasks)  # the tasks may have changed meanwhile
        ctx.note(Planned(_with_final_check(ctx, planned) if then_finish else planned, thread=own.id))
    if own.kind != "lead":
        return await _await_parts(ctx, [ctx.state.tasks[task.id] for task in planned])
    accepted = Result(f"Accepted {len(planned)} task(s).", rest=True)
    return (await _finish_when_done(ctx) if then_finish and not own.owes else None) or accepted


def _with_final_check(ctx: TeamContext, planned: tuple[Task, ...]) -> tuple[Task, ...]:
    """A task that ends after all others gets the team's check, so that its agent is the first to see a failure."""
    awaited = {id for task in planned for id in task.needs + task.behind}
    last = [task for task in planned if task.id not in awaited]
    if len(last) > 1 or last[0].check or any(task.open for task in ctx.state.tasks.values()):
        return planned
    return tuple(replace(task, check=ctx.final_check) if task is last[0] else task for task in planned)


async def _finish_when_done(ctx: TeamContext) -> Result | None:
    """Sleep as after any plan, then finish. None if there is news for the manager instead."""
    state, own = ctx.state, ctx.own
    await ctx.wait("news", lambda: state.unreported_failure or state.mail.due(own))
    tasks = [task for task in state.tasks.values() if not task.task.parent and task.status != "cancelled"]
    ours = [state.tasks[task.id] for task in own.did(Planned)[0].tasks]
    if state.mail.due(own) or any(task.status != "done" for task in tasks + ours):
        return None
    return await finish.run(ctx, {"summary": closing_summary(state, tasks)})


def _resolve(ctx: TeamContext, tasks: list[TaskSpec]) -> tuple[Task, ...]:
    state, workspace = ctx.state, ctx.workspace
    for index, task in enumerate(tasks):
        if idle := idle_schema(task):
            raise PlanRefused([(index, idle)])
        if task.json_schema:
            from crew.roles.verification.json_schema import schema_fault

            if fault := schema_fault(task.json_schema):
                raise PlanRefused([(index, f"Task '{task.id}' has a faulty 'schema'. {fault}")])
    return resolve_plan(tasks, state.agents, state.tasks, lambda path: exists(workspace, path), ctx.own.task_id)


async def _await_parts(ctx: TeamContext, parts: list[TaskState]) -> Result:
    await ctx.wait("parts", lambda: not can_progress(ctx.state, parts))
    for part in parts:
        if part.open:
            ctx.cancel(part.task, "It waited for a task that could not be done first.")
    return Result(task_lines(ctx.state, parts, with_evidence=True), ok=all(part.status == "done" for part in parts))


@builtin("journal", group="planning")
async def cancel_task(ctx: TeamContext, id: str, reason: str = "") -> str:
    """Stop a task that is no longer wanted, or drop one that failed."""
    own = ctx.own
    mine = {plain_name(id): t for id, t in ctx.state.tasks.items() if own.task_id in ("", t.task.parent)}
    if (task := mine.get(plain_name(id))) is None:
        raise CommandError(f"You have no task '{id}'. {suggest(id, (t.task.id for t in mine.values()))}")
    if not own.did(TaskEnded):
        if task.status in ("done", "cancelled"):
            raise CommandError(f"Task '{id}' is {task.status} already.")
        ctx.cancel(task.task, reason)
    return f"Cancelled {task.task.id}."


@builtin("journal", ends=("lead",), short_options=("achieved",))
async def finish(ctx: TeamContext, summary: str, achieved: bool = True, output: Output = None) -> Result:
    """End the run.

    Args:
        summary: For the user: what was done, where it is, and what was not done or not checked.
        achieved: False gives up, and cancels what is open.
    """
    state = ctx.state
    if achieved:
        unsettled = [t for t in state.tasks.values() if t.open or (t.status == "failed" and not t.task.parent)]
        if unsettled:
            advice = "Wait for open tasks, and replace or cancel those that failed."
            return Result(f"Not finished. {advice}\n{task_lines(state, unsettled)}", ok=False, rest=True)
        if refusal := _hand_over_unread(ctx):  # before the check, which would be wasted
            return refusal
        summary, output = take_output(ctx.own, summary, output)
        if ctx.final_check:
            check = next(iter(ctx.own.did(Checked)), None) or await run_check(ctx, ctx.final_check, task="")
            if not check.passed:
                advice = "Plan a task that mends this, or finish with `achieved` false."
                return Result(f"Not finished. {check_failure(check)}\n{advice}", ok=False)
            if (found := await ctx.examine(check)).refused or (found.weakened and not found.again):
                return Result(f"Not finished. {found.weakened}\n{_REFUSED if found.refused else _WEAKENED}", ok=False)
    outcome = Outcome(achieved, summary, output=output if achieved else None)
    return _hand_over_unread(ctx) or Result("Finished.", outcome=outcome)


def _hand_over_unread(ctx: TeamContext) -> Result | None:
    """Give the manager any message from a person that nobody has read, and refuse to finish."""
    ctx.collect_mail()
    if not (unread := ctx.state.mail.unread_from_person()):
        return None
    ctx.note(MessagesRead(tuple(message.id for message in unread), thread=ctx.own.id))
    return Result("Not finished: the user has written, and nobody has acted on it yet. See below.", ok=False)
