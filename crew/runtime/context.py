"""Connects one conversation to the run in this process: the `TeamContext` that the agent loop and commands use."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractContextManager, asynccontextmanager
from typing import TYPE_CHECKING, Literal

from crew.models.provider import Refused
from crew.protocols import events as ev
from crew.protocols.errors import CommandError, CrewError
from crew.protocols.records import Agent, Awaited, Call, Cost, Image, Outcome, Result, Task, ThreadKind, WebAccess
from crew.protocols.spending import Reservation
from crew.protocols.text import plain_name
from crew.protocols.threads import Thread
from crew.roles.loop import converse, run_command
from crew.roles.task_reports import report, tally
from crew.roles.verification.citations import given_links
from crew.roles.verification.run_output import accepted_by
from crew.runtime import images, rereading, results
from crew.runtime.briefing.board import Board
from crew.runtime.briefing.instructions import subfolder_instructions
from crew.runtime.model_turn import ModelTurn
from crew.runtime.review import Review
from crew.runtime.run import Run

if TYPE_CHECKING:
    from crew.runtime.hooks import LocalHooks

_MAX_ASK_DEPTH = 3
_PAGE = 20_000  # characters
_UNREAD = "Not ended yet: the user has written to you. Act on the message, then end again."
_NOTHING_RUNS = "Nothing is running or can start. Plan more work, cancel what is blocked, or finish."


class LocalContext:
    """The `TeamContext` of a conversation in the run's own process. Its methods are described in `ports.py`."""

    def __init__(self, run: Run, thread: Thread) -> None:
        self.run, self._journal, self.own = run, run.journal, thread
        self.state, self.agent = run.journal.state, run.journal.state.agents[thread.agent]
        team = run.setup.team
        self.guarded: Sequence[str] = (*team.approve, "post_tweet")
        self.web = WebAccess(tuple(team.web.allow_hosts), team.web.search_url)
        self.workspace = run.workspace.view(thread.id, self.agent.writable)
        self.secrets = run.environment.secrets
        self.hooks: LocalHooks | None = None
        if team.tools or run.setup.program.hooks:
            from crew.runtime.hooks import hooks_for

            self.hooks = hooks_for(run, thread)
        self._uninstructed: set[str] = set()
        self._review = Review(self)
        self._board = Board(self.state, thread.task_id)
        self._turn = self._new_turn()

    def _new_turn(self) -> ModelTurn:
        run = self.run
        return ModelTurn(self.own, run.journal, run.gateway, run.requests, run.waits, run.drafts)

    @property
    def final_check(self) -> str:
        return self.run.setup.check()

    @property
    def headers(self) -> dict[str, str]:
        return self._turn.headers

    async def converse(self) -> Outcome:
        return await converse(self, self.run.toolbox)

    async def thread(self) -> Thread:
        return self.own

    def note(self, event: ev.Event) -> None:
        self._journal.note(event)

    def collect_mail(self) -> None:
        self._journal.collect_mail()

    async def record(self, event: ev.Event) -> None:
        if isinstance(event, ev.CommandStarted):
            await self.run.waits.until_allowed(self.own)
        await self._journal.record([event])

    async def ask_model(self) -> None:
        if self.own.kind == "lead":
            await self._report_to_manager()
        events, reason = self._journal.supervisor.intervene(self.own)
        if (events or reason) and self.person_has_written():
            events, reason = [], ""
        for event in events:
            self.note(event)
        if not reason:
            self._tell_of_teammates()
            if self._turn.transcript.has_images:
                self._drop_old_images()
            try:
                with self.interruptible():
                    await self._turn.take()
            except Refused as refusal:
                reason = f"The model gave no usable reply: {refusal}"
        if reason:
            self.run.endings.end_thread(self.own, Outcome(False, reason, imposed=True))
        await self.run.waits.take_turn()

    async def _report_to_manager(self) -> None:
        state, stalled = self.state, False
        if self.own.resting:
            stalled = not await self.wait("news", lambda: state.unreported_failure or state.mail.due(self.own))
        if state.unreported:
            self.note(ev.Noted("report", report(state), thread=self.own.id))
        elif stalled:
            self.note(ev.Noted("reminder", f"Tasks: {tally(state)}. {_NOTHING_RUNS}", thread=self.own.id))

    def _tell_of_teammates(self) -> None:
        if self.own.kind != "task" or self.run.gateway.serving(self._turn.entry).endpoint.short:
            return
        if news := self._board.news(self._turn.transcript.start):
            self.note(ev.Noted("board", news, thread=self.own.id))

    def _drop_old_images(self) -> None:
        if upto := images.drop_point(self._turn.transcript, self.run.gateway.serving(self._turn.entry).room):
            self.note(ev.ImagesDropped(upto, thread=self.own.id))
            self._turn = self._new_turn()  # the next request does not extend the last, so it is priced afresh

    def person_has_written(self) -> bool:
        self.collect_mail()
        return self.state.mail.due_from_person(self.own)

    async def forward(self, call: Call) -> Result:
        command = self.run.toolbox.find(self.agent, self.own.kind, call.name)
        return await run_command(self, command, command.check(call.args))

    async def conclude(self, result: Result) -> None:
        room = self.run.gateway.serving(self._turn.entry).room
        shown: tuple[Image, ...] = ()
        if result.images:
            result, shown = await images.take_images(result, self.run.workspace.versions, self._turn.transcript, room)
        result = accepted_by(self.run.setup.program.check_output, self.own, result)
        if result.outcome and self.person_has_written():
            result = Result(_UNREAD if result.ok else f"{result.text}\n{_UNREAD}", ok=False)
        if self.own.outcome:  # cancelled while the command ran
            return
        paths = [*result.seen, *(change.path for change in self.own.did(ev.FileChanged))]
        self.run.env_files.refresh(paths, everything=result.exit_code is not None)
        text = self.secrets.scrub(result.text)
        finished = results.finished(result, text, self.own, self._turn.transcript, room, shown)
        if finished.whole and any(len(self.state.answers.get(each.id, "")) > room for each in self.own.did(ev.Asked)):
            self._turn.warn_of_cut()
        self.note(finished)
        if result.outcome:
            self.run.endings.end_thread(self.own, result.outcome)
        else:
            for instructions in subfolder_instructions(self.workspace, self.own, paths, room, self._uninstructed):
                self.note(instructions)

    def interruptible(self) -> AbstractContextManager[None]:
        return self.run.endings.interruptible(self.own)

    @asynccontextmanager
    async def paid_call(self, model: str, worst: Cost) -> AsyncIterator[Reservation]:
        async with self.run.gateway.ledger.reserve(self._turn.waiter, self.own.id, model, worst) as reservation:
            await self._journal.recorder.flush()
            reservation.cost = None
            yield reservation

    async def wait(self, on: Awaited, until: Callable[[], object]) -> bool:
        return await self.run.waits.until(self.own, on, until)

    async def ask_person(self, kind: Literal["approval", "question"], text: str) -> str:
        text = self.secrets.scrub(text)  # as an earlier question was recorded
        if not (earlier := [asked for asked in self.own.did(ev.Asked) if (asked.kind, asked.text) == (kind, text)]):
            earlier = [ev.Asked(f"w{self.state.asked + 1}", kind, self.agent.name, text, thread=self.own.id)]
            self.note(earlier[0])
        await self.wait("person", lambda: earlier[0].id in self.state.answers)
        return self.state.answers[earlier[0].id]

    async def known_links(self) -> set[str]:
        return self.state.links | await given_links(self.state, self.workspace, self.run.workspace.versions)

    def cancel(self, task: Task, reason: str) -> None:
        self.run.endings.cancel_task(task.id, reason, by=self.own.id)

    async def examine(self, check: ev.Checked) -> ev.Probed:
        return await self.run.prover.examine(check)

    async def review(self, summary: str) -> Outcome | None:
        return await self._review.judge(summary)

    async def consult(self, agent: Agent, question: str) -> Outcome:
        if sum(thread.kind == "answer" for thread in self.state.chain(self.own)) >= _MAX_ASK_DEPTH:
            raise CommandError(f"A question can be passed on only {_MAX_ASK_DEPTH} times. Answer it yourself.")
        child = self.child() or self.open_child(agent, "answer", self.run.briefer.question(self.own, agent, question))
        async with self.run.waits.without_slot(self.own):
            return await self.outcome_of(child)

    async def outcome_of(self, child: Thread) -> Outcome:
        return child.outcome or await LocalContext(self.run, child).converse()

    def child(self) -> Thread | None:
        """The conversation that the current call has opened."""
        return next((self.state.threads[opened.thread] for opened in self.own.did(ev.ThreadOpened)), None)

    def open_child(self, agent: Agent, kind: ThreadKind, brief: str) -> Thread:
        id = self._journal.new_thread_id()
        self.note(ev.ThreadOpened(agent.name, kind, brief, self.own.task_id, parent=self.own.id, thread=id))
        return self.state.threads[id]

    async def remember(self, text: str) -> None:
        if not self.run.memory:
            raise CommandError("This team keeps no memory. Put it in your summary or in a file instead.")
        try:
            await self.run.memory.remember(text, f"{self.agent.name}, run {self.state.started.run}")
        except CrewError as error:
            raise CommandError(str(error)) from error

    async def recall(self, query: str) -> list[str]:
        try:
            notes = await self.run.memory.recall(query) if self.run.memory else []
        except CrewError as error:
            raise CommandError(str(error)) from error
        return notes + rereading.search(dict(rereading.earlier_texts(self._turn.transcript, hidden_only=True)), query)

    def reread(self, what: str, start: int) -> str:
        model, transcript = self.run.gateway.serving(self._turn.entry), self._turn.transcript
        texts = dict(rereading.earlier_texts(transcript))
        texts["system"] = self.secrets.scrub(self.run.requests.system(self.own, model.endpoint.short))
        for key, (_, text) in self.run.requests.attached.texts(transcript.attachments).items():
            texts[key] = text
        if (name := plain_name(what)) in texts:
            return rereading.page(name, texts[name], start, min(model.room * 3 // 4, _PAGE))
        found = rereading.search(dict(rereading.earlier_texts(transcript, hidden_only=True)), what)
        return "\n".join(f"- {passage}" for passage in found) or "Nothing was found."
