"""One call of `run_team`: it reports the run's progress, and puts what the run waits for to the client's person."""

from collections.abc import Callable
from contextlib import aclosing
from functools import partial
from typing import Any

import anyio
from mcp import MCPError
from mcp.server import ServerRequestContext
from mcp.types import ElicitRequest, ElicitResult, InputRequiredResult, InputResponses
from pydantic import ValidationError

from crew.launch.handle import RunHandle
from crew.launch.readiness import Say
from crew.protocols.errors import CrewError
from crew.protocols.events import Asked
from crew.protocols.state import State
from crew.runtime.live_journal import Observer
from crew.service.stdio.dialogs import Dialogs
from crew.service.stdio.mcp.forms import answer_in, form_for, shows_forms

Request = ServerRequestContext[Any, Any]
Narrator = Callable[[Say], Observer]  # makes an observer that puts events into words

_MAX_ROUNDS = 10  # the official clients give up on a call that asks for input more often


class TeamCall:
    """Up to MCP 2025-11-25, a server sends a form in the middle of a request. Since 2026-07-28 it returns the form,
    and the client repeats the request with the answer. So one call can span several requests.
    """

    def __init__(self, handle: RunHandle, narrator: Narrator, log: Say) -> None:
        self.handle, self._log = handle, log
        self._state, self._seq = State(), 0
        self._lines: list[str] = []
        self._narrate = narrator(self._lines.append)
        self._reported = self._rounds = 0
        self._returned: dict[str, Asked] = {}  # those whose form has been returned

    async def attend(self, request: Request, answers: InputResponses) -> InputRequiredResult | None:
        """Follow the run to its end, or until there are forms to return."""
        for id, result in answers.items():
            if id in self._returned and isinstance(result, ElicitResult):
                await self._answer(self._returned[id], result)
        forms, has_forms = None, shows_forms(request.session.client_capabilities)
        async with anyio.create_task_group() as group, aclosing(self.handle.follow(self._seq)) as batches:
            dialogs = Dialogs(group, partial(self._send_form, request))
            async for batch in batches:
                for self._seq, event in batch:
                    self._state.apply(event)
                    self._narrate(event, self._state)
                    if isinstance(event, Asked):  # also for a client that shows no progress
                        self._log(self._lines[-1])
                await self._report(request)
                if batch or not has_forms:
                    continue
                if request.session.can_send_request:
                    dialogs.update(self._state.questions)
                elif forms := self._forms_to_return():
                    break
            group.cancel_scope.cancel()
        return forms

    async def _report(self, request: Request) -> None:
        while self._lines:
            self._reported += 1
            await request.session.report_progress(self._reported, message=self._lines.pop(0))

    def _forms_to_return(self) -> InputRequiredResult | None:
        new = {id: asked for id, asked in self._state.questions.items() if id not in self._returned}
        if not new or self._rounds == _MAX_ROUNDS:
            return None
        self._returned |= new
        self._rounds += 1
        run = self.handle.folder.id
        return InputRequiredResult(
            input_requests={id: ElicitRequest(params=form_for(asked, run)) for id, asked in new.items()},
            request_state=run,
        )

    async def _send_form(self, request: Request, asked: Asked) -> None:
        form = form_for(asked, self.handle.folder.id)
        try:
            result = await request.session.elicit_form(form.message, form.requested_schema, request.request_id)
        except (MCPError, ValidationError) as error:
            self._lines.append(f"The client could not ask about {asked.id}, which waits for `crew answer`: {error}")
        else:
            await self._answer(asked, result)

    async def _answer(self, asked: Asked, result: ElicitResult) -> None:
        if (text := answer_in(result, asked)) is None:
            self._lines.append(f"{asked.id} still waits. To answer: crew answer {self.handle.folder.id} {asked.id} …")
            return
        try:
            await self.handle.answer(asked.id, text)
        except CrewError as error:
            self._lines.append(f"The answer to {asked.id} was not taken. {error}")
