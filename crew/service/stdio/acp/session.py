"""One conversation in an editor, which is one run. The run is live only during a turn."""

from collections.abc import Callable, Iterable
from contextlib import aclosing, closing, suppress
from functools import partial
from pathlib import Path

import anyio
from acp import Client, RequestError, schema
from anyio.to_thread import run_sync
from pydantic import ValidationError

from crew.launch import launcher
from crew.launch.handle import RunHandle
from crew.launch.readiness import Say
from crew.memory.journal import controls
from crew.memory.journal.runs import RunFolder, new_run
from crew.memory.journal.store import Draft, Journal
from crew.memory.versions import Versions
from crew.protocols.errors import CrewError
from crew.protocols.events import Asked
from crew.protocols.records import ALL
from crew.service.stdio.acp.view import Update, View
from crew.service.stdio.dialogs import Dialogs
from crew.teamfile.setup import Setup

_OPTIONS = [
    schema.PermissionOption(option_id="yes", name="Allow", kind="allow_once"),
    schema.PermissionOption(option_id="no", name="Refuse", kind="reject_once"),
]


class Session:
    def __init__(self, editor: Client, workspace: Path, load_team: Callable[[], Setup], log: Say) -> None:
        self.workspace, self.folder = workspace, new_run(None)
        self._editor, self._load_team, self._log = editor, load_team, log
        self._versions = Versions(self.folder.path)
        self._view = View(self._versions)
        self._question: Asked | None = None  # the one that ended the last turn
        self._cancelled: anyio.Event | None = None  # None between turns

    def cancel(self) -> None:
        if self._cancelled:
            self._cancelled.set()

    async def turn(self, text: str) -> schema.StopReason:
        """Run until the end, a cancel, or a question that holds up all the work."""
        if self._cancelled:
            raise CrewError("The team is still working on the last message. Wait for it, or cancel it.")
        self._cancelled = cancelled = anyio.Event()
        try:
            async with RunHandle(partial(self._prepare, text)) as handle:
                self._question, self._view.commands.mask = None, handle.masked
                self._view.speech.begin_turn()
                await self._follow(handle, cancelled)
            if cancelled.is_set() or handle.state.status != "stopped":
                self._question = None
            await self._send(
                [self._view.question(self._question) if self._question else self._view.ending(handle.state)]
            )
            return "cancelled" if cancelled.is_set() else "end_turn"
        finally:
            self._cancelled = None
            self._versions.close()

    def _prepare(self, text: str) -> launcher.Launch | RunFolder:
        """The first message is the goal. A later one answers the open question, or else goes to the whole team."""
        folder = self.folder
        if not (folder.journal_path.exists() and folder.last_seq()):
            return launcher.start(self._load_team(), text, self.workspace, folder.id, self._log)
        if self._question and self._question.id in (state := folder.state()).questions:
            controls.answer(folder, self._question.id, text, state)
        else:
            controls.say(folder, ALL, text)
        return launcher.resume(folder, self._log) or folder

    async def _follow(self, handle: RunHandle, cancelled: anyio.Event) -> None:
        view, state = self._view, self._view.state

        async def stop_when_cancelled() -> None:
            await cancelled.wait()
            await handle.interrupt()

        with closing(await run_sync(self.folder.journal)) as journal:
            async with anyio.create_task_group() as group, aclosing(handle.follow(view.seq)) as batches:
                group.start_soon(stop_when_cancelled)
                dialogs = Dialogs(group, partial(self._request_permission, handle))
                async for batch in batches:
                    if batch:
                        await self._send(await run_sync(view.updates, batch))
                    elif state.status == "running" and not cancelled.is_set():
                        await self._send(view.speech.drafts(await run_sync(self._drafts, journal), state.threads))
                        dialogs.update({id: asked for id, asked in state.questions.items() if asked.kind == "approval"})
                        if question := self._blocking_question():
                            self._question = question
                            await handle.interrupt()
                group.cancel_scope.cancel()

    def _drafts(self, journal: Journal) -> dict[str, Draft]:
        """Empty while there are newer events, since a draft may belong after them."""
        drafts = journal.drafts()
        return drafts if journal.last_seq() == self._view.seq else {}

    def _blocking_question(self) -> Asked | None:
        """A person can write only between turns. So the turn ends for a question, once that interrupts nobody."""
        state = self._view.state
        waiting = state.questions.values()
        if state.busy or any(asked.kind == "approval" for asked in waiting):
            return None
        return next((asked for asked in waiting if state.threads[asked.thread].awaits == "person"), None)

    async def _request_permission(self, handle: RunHandle, asked: Asked) -> None:
        call = self._view.commands.to_approve(asked)
        try:
            response = await self._editor.request_permission(self.folder.id, tool_call=call, options=_OPTIONS)
        except (RequestError, ValidationError):
            advice = f"The editor could not ask for an approval. To see it and answer: `crew show {self.folder.id}`"
            await self._send([self._view.speech.notice(advice)])
            return
        if isinstance(response.outcome, schema.AllowedOutcome):
            with suppress(CrewError):  # it was answered elsewhere just now
                await handle.answer(asked.id, "yes" if response.outcome.option_id == "yes" else "No.")
        else:
            self.cancel()

    async def _send(self, updates: Iterable[Update]) -> None:
        for update in updates:
            await self._editor.session_update(self.folder.id, update)
