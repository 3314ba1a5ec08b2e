"""A conversation's seat in the run that this process owns: the `Office` behind the agent loop."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Literal

import anyio

from crew.briefing.instructions import subfolder_instructions
from crew.endings import cancel_task, end_thread
from crew.models.provider import Refused
from crew.run import Run
from crew.thinking import Thinker
from memory.window import search_summarised
from protocols import events as ev
from protocols.errors import CommandError, CrewError
from protocols.records import Agent, Awaited, Call, Outcome, Result, Task, ThreadKind, WebAccess
from protocols.text import clip
from protocols.threads import Thread
from roles.agent import converse, run_command
from roles.board import report, tally
from roles.web.citations import given_links

_MAX_ASK_DEPTH = 3
_UNREAD = "Not ended yet: the user has written to you. Act on the message, then end again."
_NOTHING_RUNS = "Nothing is running or can start. Plan more work, cancel what is blocked, or finish."


class Seat:
    def __init__(self, run: Run, thread: Thread) -> None:
        self.run, self.own, self.state, self.agent = run, thread, run.state, run.state.agents[thread.agent]
        self.guarded: Sequence[str] = (*run.team.approve, "post_tweet")
        self.web = WebAccess(tuple(run.team.web.allow_hosts), run.team.web.search_url)
        self.final_check = run.check
        self.workspace = run.workspace.view(thread.id, self.agent.writable)
        self._thinker = Thinker(run, thread)

    async def converse(self) -> Outcome:
        return await converse(self, self.run.toolbox)

    async def thread(self) -> Thread:
        return self.own

    def note(self, event: ev.Event) -> None:
        self.run.note(event)

    def collect_mail(self) -> None:
        self.run.collect_mail()

    async def record(self, event: ev.Event) -> None:
        if isinstance(event, ev.CommandStarted):
            await self.run.unpaused(self.own)
        await self.run.record([event])

    async def ask_model(self) -> None:
        if self.own.kind == "lead":
            await self._hear_news()
        if self._person_has_written():
            reason = ""
        else:
            events, reason = self.run.supervisor.intervene(self.own)
            for event in events:
                self.note(event)
        if not reason:
            try:
                async with self.interruptible():
                    await self._thinker.think()
            except Refused as refusal:
                reason = f"The model gave no usable reply: {refusal}"
        if reason:
            end_thread(self.run, self.own, Outcome(False, reason, imposed=True))
        await self.run.queue_up()

    async def _hear_news(self) -> None:
        state, stalled = self.state, False
        if self.own.resting:
            stalled = not await self.wait("news", lambda: state.unreported_failure or state.mail.due(self.own))
        if state.unreported:
            self.note(ev.Noted("report", report(state), thread=self.own.id))
        elif stalled:
            self.note(ev.Noted("reminder", f"Tasks: {tally(state)}. {_NOTHING_RUNS}", thread=self.own.id))

    def _person_has_written(self) -> bool:
        self.collect_mail()
        return self.state.mail.due_from_person(self.own)

    async def forward(self, call: Call) -> Result:
        command = self.run.toolbox.find(self.agent, self.own.kind, call.name)
        return await run_command(self, command, command.check(call.args))

    async def conclude(self, result: Result) -> None:
        if result.outcome and self._person_has_written():
            result = Result(_UNREAD if result.ok else f"{result.text}\n{_UNREAD}", ok=False)
        if self.own.outcome:  # cancelled while the command ran
            return
        # A character for each token of room: about a quarter of the window.
        text = clip(result.text, room := self.run.gateway.serving(self.agent.model).room)
        paths = [*result.seen, *(change.path for change in self.own.did(ev.FileChanged))]
        marks = result.ok, result.setback, result.rest, result.seen, result.exit_code
        self.note(ev.CommandFinished(self.own.pending[0].id, text, *marks, thread=self.own.id))
        if result.outcome:
            end_thread(self.run, self.own, result.outcome)
        else:
            for instructions in subfolder_instructions(self.workspace, self.own, paths, room):
                self.note(instructions)

    @asynccontextmanager
    async def interruptible(self) -> AsyncIterator[None]:
        scope = self.run.interruptible[self.own.id] = anyio.CancelScope()
        try:
            with scope:
                yield
        finally:
            del self.run.interruptible[self.own.id]

    async def wait(self, on: Awaited, until: Callable[[], object]) -> bool:
        return await self.run.wait(self.own, on, until)

    async def ask_person(self, kind: Literal["approval", "question"], text: str) -> str:
        if not (earlier := [asked for asked in self.own.did(ev.Asked) if (asked.kind, asked.text) == (kind, text)]):
            earlier = [ev.Asked(f"w{self.state.asked + 1}", kind, self.agent.name, text, thread=self.own.id)]
            self.note(earlier[0])
        await self.wait("person", lambda: earlier[0].id in self.state.answers)
        return self.state.answers[earlier[0].id]

    async def known_links(self) -> set[str]:
        return self.state.links | await given_links(self.state, self.workspace, self.run.workspace.versions)

    def cancel(self, task: Task, reason: str) -> None:
        cancel_task(self.run, task.id, reason, by=self.own.id)

    async def review(self, summary: str) -> Outcome | None:
        # With a message unread the task cannot end now, so a review would be wasted.
        if not (critic := self.run.judge("critic")) or (not self._side() and self._person_has_written()):
            return None
        slots = self.run.review_slots
        try:
            await self.run.bus.wait(self.own.id, "slot", lambda: slots.claim(self.own.id))
            if not (side := self._side()):
                side = self._open_side(critic, "review", await self.run.briefer.review(self.own, critic, summary))
            judgement = side.outcome or await Seat(self.run, side).converse()
        finally:
            slots.release(self.own.id)
            self.run.bus.ring()
        lead_in = "The critic could not review it." if judgement.imposed else "The critic sent it back:"
        return Outcome(judgement.ok, f"{lead_in} {judgement.text}")

    async def consult(self, agent: Agent, question: str) -> Outcome:
        if sum(thread.kind == "answer" for thread in self.run.chain(self.own)) >= _MAX_ASK_DEPTH:
            raise CommandError(f"A question can be passed on only {_MAX_ASK_DEPTH} times. Answer it yourself.")
        side = self._side() or self._open_side(agent, "answer", self.run.briefer.question(self.own, agent, question))
        async with self.run.without_slot(self.own):
            return side.outcome or await Seat(self.run, side).converse()

    def _side(self) -> Thread | None:
        """The conversation that the current call has opened."""
        return next((self.state.threads[opened.thread] for opened in self.own.did(ev.ThreadOpened)), None)

    def _open_side(self, agent: Agent, kind: ThreadKind, brief: str) -> Thread:
        id = self.run.new_thread_id()
        self.note(ev.ThreadOpened(agent.name, kind, brief, self.own.task_id, parent=self.own.id, thread=id))
        return self.state.threads[id]

    async def remember(self, text: str) -> None:
        if not self.run.memory:
            raise CommandError("This team keeps no memory. Put it in your summary or in a file instead.")
        try:
            await self.run.memory.remember(text, f"{self.agent.name}, run {self.run.id}")
        except CrewError as error:
            raise CommandError(str(error)) from error

    async def recall(self, query: str) -> list[str]:
        try:
            notes = await self.run.memory.recall(query) if self.run.memory else []
        except CrewError as error:
            raise CommandError(str(error)) from error
        return notes + search_summarised(self._thinker.transcript, query)
