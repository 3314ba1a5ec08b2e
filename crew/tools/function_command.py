"""A user's function as a command."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, cast

from crew.protocols.errors import CommandError
from crew.protocols.ports import AgentContext, TeamContext
from crew.protocols.records import Result
from crew.roles.callables import Function, name_of
from crew.roles.command import Recovery
from crew.roles.user_commands import CommandMark, mark_of
from crew.roles.user_hooks import Context, Refuse
from crew.tools.calling import call_safely, describe
from crew.tools.parameters import parameters_of


class FunctionCommand:
    recovery: Recovery = "never"
    needs_team = True  # the function lives in the run's process

    def __init__(self, function: Function, deps: Any = None) -> None:
        self._function, self._deps, self.name = function, deps, name_of(function)
        self._seconds = (mark_of(function, CommandMark) or CommandMark()).timeout_seconds
        self._parameters = parameters_of(function)
        self.tool = self._parameters.signature.tool

    def check(self, args: dict[str, Any]) -> dict[str, Any]:
        try:
            return self._parameters.signature.check(args)
        except CommandError:
            raise
        except (Exception, SystemExit) as error:  # from a validator of the user's
            raise CommandError(f"Wrong arguments for {self.name}. {describe(error)}") from error

    async def run(self, ctx: AgentContext, args: dict[str, Any]) -> Result:
        call = self._bind(args, cast(TeamContext, ctx))
        async with ctx.workspace.watching():
            ended = await call_safely(call, self._seconds)
        if ended.timed_out:
            raise CommandError(
                f"{self.name} timed out after {self._seconds:g} seconds. It may have done part of its work."
            )
        if (error := ended.error) is not None:
            return Result((isinstance(error, Refuse) and str(error)) or describe(error), ok=False)
        return Result(ended.text or "Done, with no result.")

    def _bind(self, args: dict[str, Any], ctx: TeamContext) -> Callable[[], Any]:
        """`Path` arguments are resolved in the workspace, which is not the current folder."""
        workspace, by_position, by_name = ctx.workspace, [], {}
        for parameter in self._parameters.all:
            value: object
            if parameter.name in self._parameters.contexts:
                value = Context(self._deps, ctx.state.started.run, ctx.agent.name, ctx.own.task_id, workspace.root)
            elif isinstance(value := args[parameter.name], Path):
                value = workspace.root / (value if value == parameter.default else workspace.locate(str(value)))
            if parameter.kind is parameter.POSITIONAL_ONLY:
                by_position.append(value)
            else:
                by_name[parameter.name] = value
        return partial(self._function, *by_position, **by_name)
