"""A user's function as a command."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

import anyio
from pydantic import PydanticUserError
from pydantic_core import to_json

from crew.protocols.errors import CommandError, CrewError, first_cause
from crew.protocols.ports import AgentContext, Workspace
from crew.protocols.records import Result
from crew.roles.command import Recovery, Signature
from crew.roles.user_commands import UserFunction
from crew.tools.printing import prints_to_stderr


class FunctionCommand:
    recovery: Recovery = "never"
    needs_team = True  # the function lives in the run's process

    def __init__(self, marked: UserFunction) -> None:
        self._function, self._seconds, self.name = marked.function, marked.timeout_seconds, marked.function.__name__
        try:
            self._signature = Signature(self._function)
        except (PydanticUserError, NameError, TypeError) as error:
            cause = str(error).partition("\n")[0].partition(". ")[0]
            hint = "Use types that JSON can hold, enums, dataclasses or pydantic models, imported at the top."
            raise CrewError(f"Cannot describe the parameters of '{self.name}' to a model: {cause}. {hint}") from error
        self.tool = self._signature.tool

    def check(self, args: dict[str, Any]) -> dict[str, Any]:
        try:
            return self._signature.check(args)
        except CommandError:
            raise
        except (Exception, SystemExit) as error:  # from a validator of the user's
            raise CommandError(f"Wrong arguments for {self.name}. {describe(error)}") from error

    async def run(self, ctx: AgentContext, args: dict[str, Any]) -> Result:
        call = self._bind(args, ctx.workspace)
        async with ctx.workspace.watching():
            with anyio.move_on_after(self._seconds), prints_to_stderr():
                outcome = await _in_thread(call)
                return outcome if isinstance(outcome, Result) else await _in_task(outcome)
        raise CommandError(f"{self.name} timed out after {self._seconds:g} seconds. It may have done part of its work.")

    def _bind(self, args: dict[str, Any], workspace: Workspace) -> Callable[[], Any]:
        """`Path` arguments are resolved in the workspace, since the function has no other way to find it."""
        call = partial(self._function)
        for parameter in self._signature.parameters:
            if isinstance(value := args[parameter.name], Path):
                value = workspace.root / (value if value == parameter.default else workspace.locate(str(value)))
            by_position = parameter.kind is parameter.POSITIONAL_ONLY
            call = partial(call, value) if by_position else partial(call, **{parameter.name: value})
        return call


async def _in_thread(call: Callable[[], Any]) -> Result | Awaitable[Any]:
    """Run in a daemon thread, so that a stuck function holds up neither the run nor the process's exit."""
    future: Future[Result | Awaitable[Any]] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            value = call()
            future.set_result(value if inspect.isawaitable(value) else _success(value))
        except BaseException as error:  # noqa: BLE001 - whatever the user's code raises is the command's result
            future.set_result(Result(describe(error), ok=False))

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return await asyncio.wrap_future(future)


async def _in_task(awaitable: Awaitable[Any]) -> Result:
    """Run in a separate task, so that a function that raises or swallows a cancellation affects nothing else."""

    async def work() -> Result:
        try:
            return _success(await awaitable)
        except BaseException as error:  # noqa: BLE001 - as above
            return Result(describe(error), ok=False)

    task = asyncio.create_task(work())
    try:
        return await asyncio.shield(task)
    finally:
        task.cancel()


def _success(value: Any) -> Result:
    if value is None:
        return Result("Done, with no result.")
    try:
        text = value if isinstance(value, str) else to_json(value, fallback=str).decode()
    except ValueError:  # binary data, or a structure that holds itself
        text = str(value)
    return Result(text or "Done, with no result.")


def describe(error: BaseException) -> str:
    error = first_cause(error)
    words = str(error).strip()
    if len(words) > 500:  # at a space, since half of a secret would not be masked
        words = words[:500].rpartition(" ")[0] + " …"
    return f"{type(error).__name__}: {words}".removesuffix(": ")
