"""Calls a team's hooks for one conversation. Only a team that has `tools` files or hooks loads this."""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
from pydantic_core import to_jsonable_python

from crew.protocols.errors import CommandError
from crew.protocols.records import Call, Result
from crew.protocols.threads import Thread
from crew.roles import user_hooks
from crew.roles.loop import as_command
from crew.roles.user_hooks import Hook, Moment, Refuse
from crew.runtime.run import Run
from crew.tools.calling import call_safely, describe
from crew.tools.team_code import team_hooks

# Found once, so that a file that is edited meanwhile does not change a live run.
_found: WeakKeyDictionary[Run, list[Hook]] = WeakKeyDictionary()


def hooks_for(run: Run, thread: Thread) -> "LocalHooks | None":
    if run not in _found:
        _found[run] = team_hooks(run.setup)
    return LocalHooks(_found[run], run, thread) if _found[run] else None


class LocalHooks:
    """The `Hooks` of a conversation, in the run's own process. Each method is about its current call."""

    def __init__(self, hooks: list[Hook], run: Run, thread: Thread) -> None:
        self._hooks, self._run, self._thread = hooks, run, thread

    async def before_command(self) -> None:
        await self._call_all("before_command")

    async def after_command(self, result: Result) -> Result:
        try:
            text, ok = await self._call_all("after_command", result.text, result.ok), result.ok
        except CommandError as refusal:
            text, ok = str(refusal), False
        # The agent has not seen all of a file whose text was changed, and must not overwrite it as if it had.
        part = (0, 0) if result.seen and result.text not in text else result.part
        images = result.images if result.text in text else ()  # they go with the text that a hook has replaced
        return msgspec.structs.replace(result, text=text, ok=ok, part=part, images=images)

    async def before_done(self, summary: str) -> str:
        """Why the task is not done, or nothing."""
        try:
            await self._call_all("before_done", summary)
        except CommandError as refusal:
            return str(refusal)
        return ""

    async def _call_all(self, moment: Moment, text: str = "", ok: bool = True) -> str:
        """Returns the text as the hooks have left it. The first refusal is raised as a `CommandError`."""
        hooks, thread, run = [hook for hook in self._hooks if moment in hook.moments], self._thread, self._run
        if not hooks or not thread.pending:  # it has none once it is cancelled
            return text
        call = as_command(thread.pending[0])
        told = user_hooks.Call(call.name, self._arguments(call), thread.agent, thread.task_id, text, ok)
        told = replace(told, run=run.folder.id, deps=run.setup.program.deps)
        for hook in hooks:
            own = replace(told, arguments=deepcopy(told.arguments), result=text)
            ended = await call_safely(partial(hook.function, own), hook.timeout_seconds)
            if isinstance(ended.error, Refuse):
                raise CommandError(str(ended.error).strip() or f"The hook '{hook.name}' refused this.")
            if ended.timed_out or ended.error is not None:
                raise CommandError(self._report(hook, moment, ended.error))
            if moment == "after_command" and ended.text is not None:
                text = ended.text or "Done, with no result."
        return text

    def _arguments(self, call: Call) -> dict[str, Any]:
        """Those that the model gave, as the command reads them: "900" for an integer is 900."""
        agent = self._run.journal.state.agents[self._thread.agent]
        checked = self._run.toolbox.find(agent, self._thread.kind, call.name).check(call.args)
        return {name: to_jsonable_python(checked[name], fallback=str) for name in call.args if name in checked}

    def _report(self, hook: Hook, moment: Moment, error: BaseException | None) -> str:
        """Tell the user of a broken hook. Returns what to tell the agent."""
        if error is None:
            cause = f"it took more than {hook.timeout_seconds:g} seconds"
        else:  # after a command, the error's message could quote the result
            cause = type(error).__name__ if moment == "after_command" else describe(error)
        effect = "The command ran, but its result is withheld" if moment == "after_command" else "This is refused"
        text = f"{effect}, because the hook '{hook.name}' failed: {cause}"
        self._run.journal.notify(text)
        return text
