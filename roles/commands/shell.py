"""Running programs in the sandbox."""

import shlex

from crew.protocols.errors import CommandError
from crew.protocols.ports import AgentContext
from crew.protocols.records import Result
from crew.roles.command import builtin

TIMEOUT_SECONDS = 120
MAX_COMMAND_BYTES = 100_000  # the system takes no more in one argument


@builtin("never", group="executing")
async def shell(ctx: AgentContext, command: str, timeout_seconds: float = TIMEOUT_SECONDS) -> Result:
    """Run a shell command in the workspace. What it starts in the background ends with it."""
    if not command.strip() or "\0" in command:
        raise CommandError("The command is empty, or holds a NUL character.")
    if len(command.encode(errors="replace")) > MAX_COMMAND_BYTES:
        raise CommandError(f"The command has more than {MAX_COMMAND_BYTES:,} bytes. Write it to a file, and run that.")
    if timeout_seconds <= 0:
        raise CommandError("timeout_seconds must be more than 0.")
    execution = await ctx.workspace.execute(command, timeout_seconds)
    code = execution.exit_code
    ending = f"Timed out after {timeout_seconds:g} seconds, and was stopped." if code is None else f"Exit code {code}."
    return Result(f"{execution.output.rstrip()}\n[{ending}]".lstrip("\n"), ok=code == 0, exit_code=code)


@builtin("never", group="executing")
async def run_python(ctx: AgentContext, path: str) -> Result:
    """Run a Python file."""
    path = ctx.workspace.locate(path)
    ctx.workspace.walk(path)  # explains a missing file
    return await shell.run(ctx, {"command": shlex.join(["python3", f"./{path}"])})
