"""Running programs in the sandbox."""

import shlex

from crew.protocols.errors import CommandError
from crew.protocols.events import Warned
from crew.protocols.ports import AgentContext, Execution, JobState
from crew.protocols.records import Result
from crew.roles.command import builtin

TIMEOUT_SECONDS = 120
MAX_COMMAND_BYTES = 100_000  # the system takes no more in one argument


@builtin("never", group="executing")
async def shell(
    ctx: AgentContext, command: str, timeout_seconds: float = TIMEOUT_SECONDS, background: bool = False
) -> Result:
    """Run a shell command in the workspace. All that it starts ends with it, so give a server `background`."""
    _require_runnable(command)
    if background:
        return await _report(ctx, await ctx.workspace.start_job(command))
    if timeout_seconds <= 0:
        raise CommandError("timeout_seconds must be more than 0.")
    return await _result(ctx, await ctx.workspace.execute(command, timeout_seconds), timeout_seconds)


@builtin("never", in_reviews=True, approved_with="shell")
async def try_command(ctx: AgentContext, command: str) -> Result:
    """Run a shell command on a fresh copy of the workspace, with the change in it. Nothing that it writes is kept."""
    _require_runnable(command)
    return await _result(ctx, await ctx.workspace.execute_on_copy(command, TIMEOUT_SECONDS), TIMEOUT_SECONDS)


@builtin("read", comes_with="shell")
async def read_job(ctx: AgentContext, id: str) -> Result:
    """Show a background job's output."""
    return await _report(ctx, await ctx.workspace.job(id))


@builtin("never", comes_with="shell")
async def stop_job(ctx: AgentContext, id: str) -> Result:
    """Stop a background job."""
    return await _report(ctx, await ctx.workspace.job(id, stop=True))


@builtin("never", group="executing")
async def run_python(ctx: AgentContext, path: str) -> Result:
    """Run a Python file."""
    path = ctx.workspace.locate(path)
    ctx.workspace.walk(path)  # explains a missing file
    return await shell.run(ctx, {"command": shlex.join(["python3", f"./{path}"])})


def describe(execution: Execution, timeout_seconds: float) -> str:
    code = execution.exit_code
    ending = f"Timed out after {timeout_seconds:g} seconds, and was stopped." if code is None else f"Exit code {code}."
    return f"{execution.output.rstrip()}\n[{ending}]".lstrip("\n")


def warnings_of(execution: Execution, thread: str = "") -> list[Warned]:
    return [Warned(refusal.text, f"sandbox {refusal.key}", thread=thread) for refusal in execution.refusals]


def _require_runnable(command: str) -> None:
    if not command.strip() or "\0" in command:
        raise CommandError("The command is empty, or holds a NUL character.")
    if len(command.encode(errors="replace")) > MAX_COMMAND_BYTES:
        raise CommandError(f"The command has more than {MAX_COMMAND_BYTES:,} bytes. Write it to a file, and run that.")


async def _result(ctx: AgentContext, execution: Execution, timeout_seconds: float) -> Result:
    await _warn(ctx, execution)
    return Result(describe(execution, timeout_seconds), ok=execution.exit_code == 0, exit_code=execution.exit_code)


async def _warn(ctx: AgentContext, execution: Execution) -> None:
    for warning in warnings_of(execution, (await ctx.thread()).id) if execution.refusals else ():
        await ctx.record(warning)


async def _report(ctx: AgentContext, job: JobState) -> Result:
    await _warn(ctx, job.execution)
    code = job.execution.exit_code
    status = "is running" if job.running else "has stopped" if code is None else f"has ended with exit code {code}"
    return Result(f"Job {job.id} {status}.\n{job.execution.output}".rstrip(), ok=not code)
