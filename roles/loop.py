"""The one loop that serves every role: ask the model, run its commands, until one of them ends the conversation."""

import json

from crew.protocols.errors import CommandError, NoChange
from crew.protocols.events import CommandStarted, FileChanged
from crew.protocols.ports import AgentContext
from crew.protocols.records import Call, Outcome, Result
from crew.protocols.threads import Thread
from crew.roles.catalog import BUILTINS
from crew.roles.command import Builtin, Command, require_approval
from crew.roles.toolbox import Toolbox

_INTERRUPTED = "This command was interrupted, and may have done part of its work. Look before you run it again."
_WHICH = (
    "You have changed nothing, and the check passed before you began, so it shows nothing. Which do you mean? "
    "If the task is done, call task_complete. If you could not do it, call task_failed, which is a good ending too."
)


async def converse(ctx: AgentContext, toolbox: Toolbox) -> Outcome:
    """Carry a conversation to its end, from wherever the journal left it."""
    while (thread := await ctx.thread()).outcome is None:
        if not thread.pending:
            await ctx.ask_model()
            continue
        try:
            result = await _carry_out(ctx, toolbox, thread, thread.pending[0])
        except CommandError as error:
            result = failure(error)
        await ctx.conclude(result)
    return thread.outcome


def failure(error: CommandError) -> Result:
    return Result(str(error), ok=False, no_change=isinstance(error, NoChange))


def as_command(call: Call) -> Call:
    """A reply with no command hands in the task, with its text as the summary."""
    return call if call.id else Call("", "task_complete", {"summary": call.args["text"]})


async def _carry_out(ctx: AgentContext, toolbox: Toolbox, thread: Thread, call: Call) -> Result:
    if not call.id:
        if thread.kind == "lead":
            return Result("You gave no command.", rest=True)
        if thread.kind not in ("task", "answer"):
            raise CommandError("That reply had no command, so it counts for nothing. End with one.")
        if thread.unclear:
            return Result(_WHICH)
        call = as_command(call)
    if call.problem:
        raise CommandError(f"That command was not run: {call.problem}")
    command = toolbox.find(ctx.agent, thread.kind, call.name)
    args = command.check(call.args)

    if not (started := thread.started):
        if ctx.hooks:
            await ctx.hooks.before_command()
        if _is_guarded(ctx, command):
            await require_approval(ctx, f"{call.name} {json.dumps(call.args, ensure_ascii=False, indent=2)}")
        if command.recovery != "read":
            await ctx.record(CommandStarted(thread=thread.id))
    elif command.recovery == "never":
        raise CommandError(_INTERRUPTED)

    try:
        result = await _run(ctx, command, call, args, thread.did(FileChanged) if started else [])
    except CommandError as error:
        result = failure(error)
    return await ctx.hooks.after_command(result) if ctx.hooks else result


async def _run(
    ctx: AgentContext, command: Command, call: Call, args: dict[str, object], changes: list[FileChanged]
) -> Result:
    """`changes` are those that the call had recorded before a crash."""
    if command.recovery == "files" and changes:
        await ctx.workspace.settle(changes)
        return Result(f"Changed {', '.join(dict.fromkeys(change.path for change in changes))}.")

    if command.needs_team:
        return await ctx.forward(call)
    return await run_command(ctx, command, args)


async def run_command(ctx: AgentContext, command: Command, args: dict[str, object]) -> Result:
    try:
        if command.recovery != "never":
            return await command.run(ctx, args)
        with ctx.interruptible():
            return await command.run(ctx, args)
    except OSError as error:
        raise CommandError(f"{command.name} failed: {error.strerror or error}") from error
    raise CommandError(_INTERRUPTED)  # a message cut the block short


def _is_guarded(ctx: AgentContext, command: Command) -> bool:
    builtin = BUILTINS.get(command.name) if isinstance(command, Builtin) else None
    covering = (builtin.variant_of, builtin.approved_with) if builtin else ()
    return any(name in ctx.guarded for name in (command.name, command.name.partition("__")[0], *covering))
