"""Drives a run: starts what can start, wakes what waits, and decides when it is over."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from crew.protocols import events as ev
from crew.protocols.errors import CommandError, CrewError, Halt, first_cause
from crew.protocols.records import Outcome
from crew.protocols.text import clip, one_line
from crew.protocols.threads import TaskState, Thread
from crew.roles.task_reports import closing_summary, task_lines
from crew.roles.verification.checks import check_failure, execute_check
from crew.runtime.baseline import record_starting_point
from crew.runtime.briefing.instructions import instruction_warnings
from crew.runtime.briefing.recalled import task_source
from crew.runtime.conditions import Conditions
from crew.runtime.context import LocalContext
from crew.runtime.faults import report_fault
from crew.runtime.final_verification import verify_again
from crew.runtime.follow_ups import follow_up
from crew.runtime.output_owner import OutputOwner
from crew.runtime.reflection import reflect_on_schedule
from crew.runtime.run import Run
from crew.tools import open_tools

_TICK_SECONDS = 0.1
INTERRUPTED = "It was interrupted."

Engine = Callable[[LocalContext], Awaitable[Outcome]]  # runs a task's conversation to its end
OpenEngine = Callable[[Run], AbstractAsyncContextManager[Engine]]


@asynccontextmanager
async def in_this_process(run: Run) -> AsyncIterator[Engine]:
    yield LocalContext.converse


class Coordinator:
    """Runs the manager and the tasks, and records how the run ends."""

    _group: TaskGroup
    _engine: Engine

    def __init__(self, run: Run, open_engine: OpenEngine = in_this_process) -> None:
        self._run, self._journal, self._state, self._open_engine = run, run.journal, run.journal.state, open_engine
        self._workers: set[str] = set()  # the outermost conversations that are running
        self._ending: ev.RunEnded | None = None
        self._scope: anyio.CancelScope | None = None  # of all the work
        self._fault = ""
        self._conditions = Conditions(run.journal, run.workspace)
        self._output_owner = OutputOwner(self._state, run.setup.team.output)
        self._journal.on_fault = self._stop_for_fault

    async def drive(self, opening: Sequence[ev.Event]) -> None:
        """Record the opening events and work until the run ends. However it ends, that is recorded."""
        try:
            await self._drive(opening)
        finally:
            # The journal could not be written, so only the state can say so.
            if failure := self._journal.recorder.failure:
                self._state.apply(ev.RunEnded("stopped", failure))

    async def _drive(self, opening: Sequence[ev.Event]) -> None:
        async with self._run.open():
            interrupted_threads = [thread.id for thread in self._state.threads.values() if thread.started]
            for event in opening:
                self._journal.note(event)
            with suppress(Halt):  # the journal could not be written
                await self._work_and_end(interrupted_threads)
                while self._has_late_message():  # it came while the end was being stored, and its sender saw a live run
                    self._ending = None
                    self._journal.note(ev.RunResumed())
                    await self._work_and_end([])

    async def _work_and_end(self, interrupted_threads: list[str]) -> None:
        try:
            if not self._ending:
                await self._work(interrupted_threads)
            while self._has_late_message():
                self._ending = None
                await self._work([])
        except Exception as error:  # noqa: BLE001 - a bug of Crew's must not cost the work done so far
            self._stop_for_fault(error)
        finally:
            self._journal.recorder.show_drafts({})
            self._journal.note(self._ending or ev.RunEnded("stopped", INTERRUPTED))
        if self._ending and self._ending.status != "stopped":
            await self._journal.recorder.flush()

    def _has_late_message(self) -> bool:
        """Whether a person has written since the end was decided, while servers and clusters were closing."""
        if not self._ending or self._ending.status == "stopped":
            return False
        self._journal.collect_mail()
        return bool(self._state.mail.unread_from_person())

    async def _work(self, interrupted_threads: list[str]) -> None:
        async def with_tools() -> None:
            run = self._run
            tools = open_tools(run.setup, run.environment, run.workspace.tree.root, run.folder.path, run.journal.notify)
            async with tools as commands, self._open_engine(run) as self._engine:
                run.toolbox.add(commands)
                await self._coordinate(interrupted_threads)

        async with anyio.create_task_group() as self._group:
            self._scope = self._group.cancel_scope
            self._group.start_soon(self._guard, self._tick)
            self._group.start_soon(self._guard, with_tools)

    async def _guard(self, work: Callable[[], Awaitable[None]]) -> None:
        """Decide the ending where the error occurs, or the coordinator could take a dead worker for a finished one."""
        try:
            await work()
        except* (Halt, CrewError) as halts:
            cause = first_cause(halts)
            self._end(ev.RunEnded("stopped", str(cause), limit=cause.limit if isinstance(cause, Halt) else ""))
        except* Exception as faults:  # noqa: BLE001
            self._stop_for_fault(faults)

    def _stop_for_fault(self, error: Exception) -> None:
        """Only the first fault is reported, since later ones usually follow from it."""
        self._fault = self._fault or report_fault(error, self._run.folder.path, self._run.environment.secrets)
        self._end(ev.RunEnded("stopped", self._fault))

    def _end(self, ending: ev.RunEnded) -> None:
        self._ending = self._ending or ending
        if self._scope:
            self._scope.cancel()

    async def _tick(self) -> None:
        run, state = self._run, self._state
        while True:
            self._journal.collect_mail()
            if self._journal.recorder.failure:
                raise Halt(self._journal.recorder.failure)
            run.workspace.presence.require()
            if state.stop_asked:
                raise Halt("It was asked to stop.")
            if state.seconds(time.time()) >= state.budget.minutes * 60:
                spent = f"The time ran out after {state.budget.minutes:g} minutes."
                raise Halt(f"{spent} Resume with a higher --minutes.", "minutes")
            if (drafts := run.drafts.changed()) is not None:
                self._journal.recorder.show_drafts(drafts)
            await anyio.sleep(_TICK_SECONDS)

    async def _coordinate(self, interrupted_threads: list[str]) -> None:
        run, state = self._run, self._state
        self._output_owner.require_usable_schema()
        await run.workspace.finish_changes()
        await run.workspace.recover(interrupted_threads)
        if run.memory:
            await run.memory.update_knowledge()
        if not state.threads:
            for event in (*run.env_files.notices, *instruction_warnings(run.workspace.view("", None))):
                self._journal.note(event)
        await record_starting_point(run.setup, self._journal, run.workspace, run.folder.path)
        for task in state.tasks.values():
            if task.status == "running":
                self._start_task(task, task.thread)
        self._start_manager()
        self._group.start_soon(reflect_on_schedule, run)
        while True:
            for id in list(state.to_cancel):
                state.to_cancel.discard(id)
                if state.tasks[id].open:
                    run.endings.cancel_task(id, "The user cancelled it.")
            if state.lead and state.lead.outcome:
                self._cancel_open_tasks()
            self._journal.bus.deliver()
            for task in () if state.paused else run.scheduler.startable():
                run.scheduler.slots(task.task.agent).claim(thread_id := self._journal.new_thread_id())
                self._start_task(task, thread_id)
            if self._workers or state.paused:
                self._break_stall()
                await self._journal.bus.woken()
            elif ending := await self._conclusion():
                return self._end(ending)

    def _break_stall(self) -> None:
        """If every worker is waiting: stop the run for lack of budget, or make one of them give up its wait."""
        awaited = self._journal.bus.stalled(self._workers)
        if self._state.paused or not awaited:
            return
        if "budget" in awaited:
            if not self._state.accounts.in_flight:
                raise self._run.gateway.ledger.exhausted()
        elif "person" not in awaited:
            self._journal.bus.give_up_one(self._workers)

    def _start(self, thread_id: str, work: Callable[[], Awaitable[None]]) -> None:
        async def worker() -> None:
            try:
                async with self._run.workspace.executor.jobs_of(thread_id):
                    await self._guard(work)
            finally:
                self._workers.discard(thread_id)
                self._journal.bus.wake()

        self._workers.add(thread_id)
        self._group.start_soon(worker)

    def _start_manager(self) -> None:
        run, lead = self._run, self._state.lead
        if not (manager := self._state.agent_in("manager")) or (lead and lead.outcome):
            return
        thread_id = lead.id if lead else self._journal.new_thread_id()

        async def manage() -> None:
            if not lead:
                brief, owes = await run.briefer.lead(manager), self._output_owner.of_manager()
                self._journal.note(ev.ThreadOpened(manager.name, "lead", brief, owes=owes, thread=thread_id))
            await LocalContext(run, self._state.threads[thread_id]).converse()

        self._start(thread_id, manage)

    def _start_task(self, task: TaskState, thread_id: str) -> None:
        run, agent = self._run, task.task.agent
        scope = run.endings.task_scope(task.task.id)

        async def work() -> None:
            try:
                with scope:
                    if task.status == "pending":
                        await self._conditions.decide(task)
                    if task.status == "pending":
                        await self._open_task(task, thread_id)
                    if task.status == "running" and not (thread := self._state.threads[thread_id]).outcome:
                        await run.waits.take_slot(thread)
                        await self._keep_summary(thread, await self._engine(LocalContext(run, thread)))
                    if task.status == "running":  # its conversation has failed, and it has attempts left
                        await run.attempts.start_over(task)
            finally:
                run.scheduler.slots(agent).release(thread_id)
                run.scheduler.retire(task)

        self._start(thread_id, work)

    async def _open_task(self, task: TaskState, thread_id: str) -> None:
        model = self._run.setup.team.escalate if task.failures else ""
        if self._run.setup.team.output is not None:  # they may show that this task is the last to run
            await self._conditions.settled()
        owes = self._output_owner.of_task(task)
        brief, seen = await self._run.briefer.task(task.task, model, owes)
        if task.status == "pending":  # unless it was cancelled meanwhile
            agent, id = task.task.agent, task.task.id
            self._journal.note(ev.ThreadOpened(agent, "task", brief, id, "", seen, model, owes, thread=thread_id))

    async def _keep_summary(self, thread: Thread, outcome: Outcome) -> None:
        if self._run.memory and thread.task and outcome.ok and outcome.text.strip():
            note = f"{clip(outcome.text, 2000)} (Goal: {one_line(self._state.started.goal, 120)})"
            with suppress(CommandError, CrewError):  # the task is done, even if its note cannot be saved
                await self._run.memory.remember(note, task_source(thread.task.id, self._state.started.run))

    def _cancel_open_tasks(self) -> None:
        for id, task in self._state.tasks.items():
            if task.open:
                self._run.endings.cancel_task(id, "The run ended.", by=self._state.lead.id if self._state.lead else "")

    async def _conclusion(self) -> ev.RunEnded | None:
        """How the run ends, now that nobody is working. None if the run turns out to have more to do."""
        lead = self._state.lead
        self._journal.collect_mail()
        if follow_up(self._journal):
            self._start_manager()
            return None
        if last := self._output_owner.task_for_missing_output():
            self._journal.note(ev.Planned((last,)))
            return None
        ending = _managers_verdict(lead.outcome) if lead and lead.outcome else await self._plans_verdict()
        self._run.workspace.presence.require()
        if ending.status == "done":
            await verify_again(self._journal, self._run.workspace, self._run.folder)
        return replace(ending, time=round(time.time(), 3))

    async def _plans_verdict(self) -> ev.RunEnded:
        run, state = self._run, self._state
        tasks = [task for task in state.tasks.values() if not task.task.parent]
        if undone := [task for task in tasks if not task.settled]:
            return ev.RunEnded("failed", f"Not every task is done.\n{task_lines(state, undone)}")
        summary = closing_summary(state, tasks)
        if command := run.setup.check():
            self._journal.note(check := await execute_check(run.workspace.view("", None), command))
            if not check.passed:
                return ev.RunEnded("failed", check_failure(check), summary)
            if (found := await run.prover.examine(check)).refused:
                return ev.RunEnded("failed", f"{found.weakened} Those tests are protected.", summary)
        return ev.RunEnded("done", "", summary, output=self._output_owner.output())


def _managers_verdict(outcome: Outcome) -> ev.RunEnded:
    if outcome.ok:
        return ev.RunEnded("done", "", outcome.text, output=outcome.output)
    if outcome.imposed:
        return ev.RunEnded("failed", f"The manager could not go on. {outcome.text}")
    return ev.RunEnded("failed", "The manager did not reach the goal.", outcome.text)
