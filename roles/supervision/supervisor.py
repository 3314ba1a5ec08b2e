"""Feeds each conversation's steps to its loop guard, and says when one must be advised or ended."""

from collections import defaultdict
from collections.abc import Sequence

from crew.protocols import events as ev
from crew.protocols.records import HUMAN, Step
from crew.protocols.state import State
from crew.protocols.threads import Thread
from crew.protocols.transcript import Transcripts, told_step
from crew.roles.supervision.loop_guard import Finding, LoopGuard

_REFLECTION_STEPS = 4
_ADVICE_LASTS = 24  # replies
_UNWATCHED = (ev.CallStarted, ev.CallEnded, ev.Replied)  # most events, so they are ruled out first


class Supervisor:
    """Its state is folded from the events, so a resumed run is guarded as if it had never stopped."""

    def __init__(self, state: State, transcripts: Transcripts) -> None:
        self._state, self._transcripts = state, transcripts
        self._guards: defaultdict[str, LoopGuard] = defaultdict(LoopGuard)
        self._findings: dict[str, Finding] = {}
        self._advised_at: dict[str, int] = {}  # the thread's number of exchanges at its last advice
        self._caused: defaultdict[str, list[ev.Event]] = defaultdict(list)  # by each thread's current command
        self._unreported: list[ev.Event] = []  # the endings that the manager's next report tells of

    def observe(self, event: ev.Event) -> None:
        if isinstance(event, _UNWATCHED) or event.thread not in self._transcripts:
            return
        match event:
            case ev.Planned() | ev.FileChanged() | ev.Checked(task=""):
                self._caused[event.thread].append(event)
            case ev.TaskEnded(status="done" | "failed"):
                if parent := self._state.tasks[event.task].task.parent:  # its `plan` command waits for its subtasks
                    self._caused[self._state.tasks[parent].thread].append(event)
                elif self._state.lead:
                    self._unreported.append(event)
            case ev.CommandFinished():
                events = [*self._caused.pop(event.thread, ()), event]
                exchange = self._transcripts[event.thread].exchanges[-1]
                step = exchange.step(len(exchange.results) - 1)
                # A manager who is woken again and again, and rightly has nothing to add, is not looping.
                if not (event.rest and step.tool != "plan" and self._work_goes_on()):
                    self._see(event.thread, step, events)
            case ev.Noted(kind="report"):
                self._see(event.thread, told_step(event), self._unreported)
                self._unreported = []
            case ev.MessagesRead():
                for message in (self._state.mail.messages[id] for id in event.ids):
                    self._see(event.thread, told_step(message))
                    if message.sender == HUMAN:
                        self._findings.pop(event.thread, None)
            case ev.Noted(kind="advice"):
                self._findings.pop(event.thread, None)
                self._advised_at[event.thread] = self._length(event.thread)

    def forget(self, thread: str) -> None:
        self._guards.pop(thread, None)
        self._findings.pop(thread, None)
        self._advised_at.pop(thread, None)
        self._caused.pop(thread, None)

    def _work_goes_on(self) -> bool:
        return any(task.status == "running" for task in self._state.tasks.values())

    def _length(self, thread: str) -> int:
        return len(self._transcripts[thread].exchanges)

    def _see(self, thread: str, step: Step, events: Sequence[ev.Event] = ()) -> None:
        if finding := self._guards[thread].see(step, events):
            self._findings[thread] = finding

    def intervene(self, thread: Thread) -> tuple[list[ev.Event], str]:
        """What to record before the thread's next request, and the reason if it must end instead."""
        events: list[ev.Event] = []
        if finding := self._findings.get(thread.id):
            events.append(ev.Alert("loop", thread.task_id, finding.evidence, thread=thread.id))
            # A reply with many calls can reach a fatal finding at once, but the agent must get advice first.
            advised = self._length(thread.id) - self._advised_at.get(thread.id, -_ADVICE_LASTS) < _ADVICE_LASTS
            if finding.fatal and advised:
                return events, f"Stopped by the loop guard: {finding.evidence}"
            events.append(ev.Noted("advice", finding.advice, thread=thread.id))
        limit = _REFLECTION_STEPS if thread.kind == "reflection" else self._state.budget.steps_per_task
        if thread.steps >= limit:
            return events, f"Not finished after {limit} steps (`budget.steps_per_task`). Split the work, or raise that."
        return events, ""
