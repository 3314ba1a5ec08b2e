"""The tools that `crew mcp` offers. Their docstrings are what the calling model reads. None answers an approval."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from anyio.to_thread import run_sync
from mcp.types import CallToolRequestParams, CallToolResult, InputRequiredResult, TextContent

from crew.launch import launcher
from crew.launch.handle import RunHandle
from crew.launch.readiness import Say
from crew.memory.journal import controls
from crew.memory.journal.runs import find_run
from crew.protocols.errors import CrewError
from crew.protocols.result import result_of
from crew.protocols.state import State
from crew.service.stdio.mcp.team_call import Narrator, Request, TeamCall
from crew.teamfile.load import load_setup


class Invocation(NamedTuple):
    request: Request
    params: CallToolRequestParams


class Tools:
    def __init__(self, file: Path | None, narrator: Narrator, log: Say) -> None:
        self._file, self._narrator, self._log = file, narrator, log
        self._between_requests: dict[str, TeamCall] = {}  # by run: the calls whose forms the client is showing

    async def close(self) -> None:
        """Stop the runs that no request is following."""
        for call in list(self._between_requests.values()):
            await call.handle.interrupt()

    async def run_team(
        self, invocation: Invocation, goal: str = "", team: str = "", workspace: str = ""
    ) -> CallToolResult | InputRequiredResult:
        """Have a team of agents work on a goal, and wait for the end, which may take many minutes. Returns the run:
        its status (done, failed or stopped), reason, summary, changed files, checks, proof, warnings and spend.
        Approvals and questions go to the user. Cancelling stops the run, and the user can resume it.

        Args:
            goal: What to achieve, in full: the team sees nothing of your conversation. By default, the team's own.
            team: The team's name. By default, the first.
            workspace: The absolute path of the folder to work in. By default, a new empty one.
        """

        def prepare() -> launcher.Launch:
            setup = load_setup(self._file, team or None)
            return launcher.start(setup, goal, Path(workspace) if workspace else None, None, self._log)

        if (run := invocation.params.request_state) is None:
            call = TeamCall(RunHandle(prepare), self._narrator, self._log)
            await call.handle.start()
        elif run in self._between_requests:
            call = self._between_requests.pop(run)
        else:
            raise CrewError("No run of this server waits for these answers. To find the run: crew runs")
        try:
            if forms := await call.attend(invocation.request, invocation.params.input_responses or {}):
                self._between_requests[call.handle.folder.id] = call
                return forms
            await call.handle.result()
        except BaseException:
            await call.handle.interrupt()
            raise
        return _run_object(call.handle.state)

    async def show_run(self, _: Invocation, run: str) -> CallToolResult:
        """Return a run as it stands, with its status, tasks and spend, and what it is waiting for.

        Args:
            run: The run's id.
        """
        return _run_object(await run_sync(lambda: find_run(run).state()))

    async def say(self, _: Invocation, run: str, text: str, to: str = "all") -> CallToolResult:
        """Send a message to a run's agents. It does not answer an approval or a question: only the user can.

        Args:
            run: The run's id.
            text: The message.
            to: An agent, a task's id, or `all`.
        """
        folder = await run_sync(find_run, run)
        message = await run_sync(controls.say, folder, to, text)
        later = f"The run is not live. The message is read when the user runs: crew resume {folder.id}"
        return _result({"run": folder.id, "to": message.to, "live": (live := folder.live)}, "" if live else later)

    async def stop_run(self, _: Invocation, run: str) -> CallToolResult:
        """Stop a run, and return it. Nothing is lost, and the user can resume it.

        Args:
            run: The run's id.
        """
        if (folder := await run_sync(find_run, run)).live:
            await run_sync(controls.stop, folder)
        return _run_object(await run_sync(folder.state))


def _run_object(state: State) -> CallToolResult:
    run, advice = state.started.run, ""
    if state.status == "stopped":
        advice = f"To go on, the user runs: crew resume {run}"
    elif state.questions:
        advice = f"The run waits for the user, who alone may answer. Tell them that `crew show {run}` says how."
    return _result(msgspec.to_builtins(result_of(state)), advice)


def _result(value: Mapping[str, Any], advice: str) -> CallToolResult:
    texts = filter(None, (json.dumps(value, ensure_ascii=False), advice))
    return CallToolResult(content=[TextContent(text=text) for text in texts], structured_content=dict(value))
