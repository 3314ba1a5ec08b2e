"""A run's state: a pure fold over its events, shared by the live run and everything that looks at one."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from crew.protocols import events as ev
from crew.protocols.file_history import FileHistories, FileHistory
from crew.protocols.findings import Findings
from crew.protocols.mail import Mail
from crew.protocols.plan_text import plan_text
from crew.protocols.records import ALL, Agent, Awaited, Budget, Call, Outcome, RunStatus, Task
from crew.protocols.spending import Accounts
from crew.protocols.teammates import suspect
from crew.protocols.threads import Activity, TaskState, Thread


class State:
    started: ev.RunStarted
    budget: Budget

    def __init__(self, events: Iterable[ev.Event] = ()) -> None:
        self.status: RunStatus = "running"
        self.reason = self.summary = self.limit = ""  # as in `RunEnded`
        self.output: Any = None
        self.paused = False
        self.stop_asked = False
        self.agents: dict[str, Agent] = {}
        self.tasks: dict[str, TaskState] = {}
        self.threads: dict[str, Thread] = {}
        self.lead: Thread | None = None
        self.mail = Mail()
        self.accounts = Accounts()
        self.questions: dict[str, ev.Asked] = {}  # those with no answer yet
        self.answers: dict[str, str] = {}
        self.asked = 0
        self.asked_by_id: dict[str, ev.Asked] = {}
        self.to_cancel: set[str] = set()
        self.unreported: list[str] = []  # tasks that ended since the manager last heard
        self.unreported_failure = False
        self.files = FileHistories()
        self.decisions: list[ev.Decided] = []
        self.links: set[str] = set()
        self.opened_links: set[str] = set()
        self.alerts: list[ev.Alert] = []
        self.warnings: dict[str, str] = {}  # by key
        self.branch: str | None = None
        self.undone: ev.Undone | None = None
        self.checks: dict[str, ev.Checked] = {}  # the last result of each, by task
        self.team_check: ev.Checked | None = None
        self.git: ev.GitSeen | None = None
        self.baseline: ev.BaselineEnded | None = None
        self.baseline_running = False
        self.findings = Findings()
        self.work_began = 0.0  # when the first conversation opened, in Unix time
        self.busy: set[str] = set()  # threads that are thinking or running a command
        self._waiting_for_person: set[str] = set()
        self.clock = 0  # counts events other than posts, to tell which came first
        self._seconds = 0.0
        self._last_time = 0.0
        for event in events:
            self.apply(event)

    @property
    def clock_runs(self) -> bool:
        probing = self.findings.probing
        only_proving = self.baseline_running or bool(probing and self.busy <= probing)
        return self.status == "running" and not only_proving and bool(self.busy or not self._waiting_for_person)

    def seconds(self, now: float = 0.0) -> float:
        """Time charged to the budget, up to `now` or else to the last event."""
        return self._seconds + (max(now - self._last_time, 0.0) if self.clock_runs else 0.0)

    @property
    def changed_files(self) -> dict[str, FileHistory]:
        """Those that differ from how the run found them, in order of path."""
        return {path: file for path, file in sorted(self.files.items()) if file.original != file.latest}

    def changed_by(self, task: TaskState) -> list[str]:
        """The files that a task has changed, and that are not back as it found them."""
        return [path for path, before in task.originals.items() if self.files[path].latest != before]

    def agent_in(self, role: str) -> Agent | None:
        return next((agent for agent in self.agents.values() if agent.role == role), None)

    def lineage(self, task_id: str) -> Iterator[TaskState]:
        """A task, then the tasks that it is a part of."""
        while task_id:
            yield self.tasks[task_id]
            task_id = self.tasks[task_id].task.parent

    def chain(self, thread: Thread) -> Iterator[Thread]:
        """A conversation, then those that wait for it."""
        yield thread
        if thread.parent:
            yield from self.chain(self.threads[thread.parent])

    def outermost(self, thread: Thread) -> Thread:
        return list(self.chain(thread))[-1]

    def readable(self, asked: ev.Asked) -> ev.Asked:
        """A question that has just been asked, as it is shown: a plan as a list of tasks."""
        thread = self.threads.get(asked.thread)
        if asked.kind == "approval" and thread and thread.pending and not thread.started:
            return replace(asked, text=plan_text(thread.pending[0]) or asked.text)
        return asked

    def abandon(self) -> None:
        """End the calls and activity in flight, because the run's process has ended or died."""
        self.accounts.abandon_calls()
        self.baseline_running = False
        self.findings.probing.clear()
        for thread in self.threads.values():
            self._set_activity(thread, "idle")

    def mark_dead(self) -> None:
        """Show the run as stopped: its journal says that it is running, but its process is gone."""
        if self.status == "running":
            self.status, self.reason = "stopped", "Its process ended without warning."
            self.abandon()

    def apply(self, event: ev.Event) -> None:
        if isinstance(event, ev.Posted):  # it may have come while no process ran, so it moves no clock
            self._apply_posted(event)
        else:
            if not isinstance(event, (ev.RunStarted, ev.RunResumed, ev.Undone)):
                self._seconds = self.seconds(event.time)
            self._last_time = event.time
            self.clock += 1
        thread = self.threads.get(event.thread)
        if thread is None or not self._apply_to_thread(thread, event):
            self._apply_to_run(event)
            if thread and thread.pending:
                thread.effects.append(event)

    def _apply_posted(self, event: ev.Posted) -> None:
        match event:
            case ev.Message():
                self.mail.post(event)
                if (task := self.tasks.get(event.to)) and not task.open:
                    self._forward_mail(task.task)
            case ev.Answered():
                self.answers.setdefault(event.id, event.text)
                self.questions.pop(event.id, None)
            case ev.BudgetSet():
                self.budget = event.budget
            case ev.PauseSet():
                self.paused = event.paused
            case ev.StopAsked():
                self.stop_asked = True
            case ev.CancelAsked() if (task := self.tasks.get(event.task)) and event.replans in (None, task.replans):
                self.to_cancel.add(event.task)

    def _apply_to_thread(self, thread: Thread, event: ev.Event) -> bool:
        """Apply an event that concerns one conversation. False if it is not of that kind."""
        match event:
            case ev.CallStarted():
                self.accounts.reserve(event.call, thread.agent, event.reserved)
                if not thread.pending:
                    self._set_activity(thread, "thinking")
            case ev.CallEnded():
                self.accounts.settle(event.call, event.cost)
            case ev.Replied():
                # A reply with no command is a nameless call: what it means depends on the kind of conversation.
                thread.pending = list(event.calls) or [Call("", "", {"text": event.text})]
                thread.steps += 1
                thread.remark = event.text.strip() or thread.remark
                empty_handed = not event.calls and self._has_nothing_to_show(thread)
                thread.empty_handed += empty_handed
                thread.unclear = empty_handed and thread.empty_handed == 1
                self.mail.mark_answered(thread)
                self._set_activity(thread, "running")
            case ev.CommandStarted():
                thread.started, thread.started_at = True, self.clock
                self._set_activity(thread, "running")
            case ev.CommandFinished():
                del thread.pending[:1]
                thread.started, thread.effects = False, []
                thread.setbacks += event.setback
                thread.resting |= event.rest
                thread.note_read(event.seen, event.part)
                thread.unfinished, thread.suspects, thread.waited_for = [], [], []
                if event.seen and thread.kind == "task":
                    self.tasks[thread.task_id].read |= dict.fromkeys(event.seen, self.clock)
            case ev.Waiting():
                working: Activity = "running" if thread.pending else "thinking"
                self._set_activity(thread, "waiting" if event.on else working, event.on)
            case ev.MessagesRead():
                self.mail.mark_read(event.ids, thread)
                if thread.resting:  # the limit on steps is for one stretch of the manager's work
                    thread.resting, thread.steps = False, 0
                if thread is self.lead and thread.outcome:  # a follow-up goes on with the same conversation
                    thread.outcome, thread.steps, self.team_check = None, 0, None
                    self.mail.listen(thread, (thread.agent, ALL))
            case ev.Noted(kind="instructions"):
                thread.instructed.add(event.folder)
                if thread.kind == "task":
                    self.tasks[thread.task_id].instructions[event.folder] = event.text
            case ev.Compacted() | ev.Dropped() | ev.Shortened():
                # Their versions stay, so that a teammate's change since is still noticed.
                thread.parts_read |= {path: [(0, 0)] for path in event.unread}
            case ev.Noted():
                thread.resting &= event.kind == "advice"
                if event.kind == "report":
                    self.unreported, self.unreported_failure, thread.steps = [], False, 0
            case ev.ContextSwitched():
                thread.context = event.name
            case ev.ThreadClosed():
                self._close(thread, event.outcome)
                if thread.kind == "review":
                    self.tasks[thread.task_id].review = event.outcome
            case _:
                return False
        return True

    def _has_nothing_to_show(self, thread: Thread) -> bool:
        passed_anyway = thread.kind == "task" and self.baseline is not None and self.baseline.passed
        return passed_anyway and not self.changed_by(self.tasks[thread.task_id])

    def _apply_to_run(self, event: ev.Event) -> None:
        match event:
            case ev.ThreadOpened():
                self._open(event)
            case ev.TaskEnded():
                self._end_task(event)
            case ev.Retried():
                self._retry(event)
            case ev.Decided():
                self.decisions.append(event)
            case ev.FileChanged():
                thread = self.threads.get(event.thread)
                self.files.apply(event, thread, self.lineage(thread.task_id if thread else ""), self.clock)
            case ev.Planned():
                self.team_check = None
                for task in event.tasks:
                    self._add_task(task)
            case ev.Checked(task=""):
                self.team_check = self.checks[""] = event
            case ev.Checked():
                self.tasks[event.task].check_passed, self.checks[event.task] = event.passed, event
                if (thread := self.threads.get(event.thread)) and thread.task:
                    thread.suspects = []
                    if not event.passed:
                        suspect(thread, event.output, self.tasks)
            case ev.ProbeStarted():
                self.findings.probing.add(event.thread)
            case ev.Probed():
                self.findings.add(event)
                if event.task:
                    self.tasks[event.task].weakened = event.weakened
            case ev.Warned(text=""):
                self.warnings.pop(event.key, None)
            case ev.Warned():
                self.warnings[event.key or event.text] = event.text
            case ev.Branched():
                self.branch = event.name
            case ev.Undone():
                self.undone = None if event.partial else event
                self.mark_dead()  # only a run that has no process can be undone
            case ev.GitSeen():
                self.git = event
            case ev.BaselineStarted():
                self.baseline_running = True
            case ev.BaselineEnded():
                self.baseline_running, self.baseline = False, event if event.ran else None
            case ev.Asked():
                self.questions[event.id] = self.readable(event)
                self.asked_by_id[event.id] = event
                self.asked += 1
            case ev.MessagesRead():  # written into a follow-up task
                self.mail.mark_read(event.ids)
            case ev.LinksSeen():
                self.links.update(event.urls)
                self.opened_links.update(event.opened)
            case ev.Alert():
                self.alerts.append(event)
            case ev.CallStarted():  # made for the whole team, such as an embedding
                self.accounts.reserve(event.call, "", event.reserved)
            case ev.CallEnded():
                self.accounts.settle(event.call, event.cost)
            case ev.AgentJoined():
                self.agents[event.agent.name] = event.agent
            case ev.AgentLeft():
                del self.agents[event.name]
            case ev.RunStarted():
                self.started, self.budget = event, event.budget
            case ev.ModelsChanged():
                self.started = replace(self.started, setup=event.setup, secret_names=event.secret_names)
            case ev.RunResumed():
                self._resume()
            case ev.Forked():
                self._fork(event)
            case ev.RunEnded():
                self.status, self.reason, self.summary = event.status, event.reason, event.summary
                self.limit, self.output = event.limit, event.output
                self.abandon()

    def _resume(self) -> None:
        self.status, self.reason, self.summary, self.limit = "running", "", "", ""
        self.output = None
        self.paused = self.stop_asked = False
        self.undone = None
        self.abandon()

    def _fork(self, event: ev.Forked) -> None:
        self.abandon()
        self.accounts.start_afresh()
        self._seconds = 0.0
        self.work_began = self.work_began and event.time  # every file in the new workspace has just been written

    def _add_task(self, task: Task) -> None:
        above = self.tasks[task.parent] if task.parent else None
        if old := self.tasks.get(task.id):  # what the earlier try changed is still to be reviewed
            self.tasks[task.id] = TaskState(task, old.position, originals=old.originals, replans=old.replans + 1)
            self.mail.reclaim(task.id, old.task.agent)
        else:
            self.tasks[task.id] = TaskState(task, (*(above.position if above else ()), len(self.tasks)))
        self.to_cancel.discard(task.id)
        if above and not (old and task.id in above.parts):
            above.parts.append(task.id)

    def _open(self, event: ev.ThreadOpened) -> None:
        self.work_began = self.work_began or event.time
        task = self.tasks.get(event.task)
        thread = Thread(event.thread, event.agent, event.kind, task.task if task else None, event.parent, event.model)
        self.threads[thread.id], thread.seen, thread.briefed = thread, dict(event.seen), tuple(event.seen)
        thread.owes = event.owes
        if task and event.kind in ("task", "review"):  # its brief has them
            thread.instructed = set(task.instructions)
        if task and event.kind == "task":
            task.status, task.thread, task.began, task.began_at = "running", thread.id, self.clock, event.time
            task.read = dict.fromkeys(event.seen, self.clock)
            self.files.claim_outputs(task, thread)
            own_address = () if event.task in self.agents else (event.task,)
            self.mail.listen(thread, (event.agent, ALL, *own_address))
        elif event.kind == "lead":
            self.lead = thread
            self.mail.listen(thread, (event.agent, ALL))
        elif event.kind != "answer" or self.agents[event.agent].starter:  # a side question takes no task's mail
            self.mail.listen(thread, (event.agent,))
        if parent := self.threads.get(event.parent):
            parent.effects.append(event)
            self._set_activity(parent, "waiting", "agent")

    def _close(self, thread: Thread, outcome: Outcome) -> None:
        thread.outcome = outcome
        self.findings.probing.discard(thread.id)
        thread.pending, thread.effects, thread.started, thread.seen, thread.remark = [], [], False, {}, ""
        self._set_activity(thread, "idle")
        if parent := self.threads.get(thread.parent):
            self._set_activity(parent, "running")
        self.mail.stop_listening(thread)
        self.questions = {id: asked for id, asked in self.questions.items() if asked.thread != thread.id}

    def _end_task(self, event: ev.TaskEnded) -> None:
        task = self.tasks[event.task]
        if task.status == "running":
            self._close(self.threads[task.thread], Outcome(event.status == "done", event.summary))
            self._stop_working(task)
        task.status, task.summary = event.status, event.summary
        task.output, task.skipped = event.output, event.skipped
        self.to_cancel.discard(event.task)
        if event.status == "cancelled" and task.thread:
            self.mail.take_back(self.threads[task.thread].unanswered)
            self.threads[task.thread].unanswered = []
        self._forward_mail(task.task)
        if not task.task.parent and not (self.lead and event.thread == self.lead.id):
            self.unreported.append(event.task)
            self.unreported_failure |= event.status == "failed"

    def _retry(self, event: ev.Retried) -> None:
        task = self.tasks[event.task]
        self._stop_working(task)
        task.status, task.check_passed, task.review, task.weakened = "pending", False, None, ""
        task.originals = {path: task.originals[path] for path in self.changed_by(task)}
        task.failures.append(event)
        self.checks.pop(event.task, None)
        for key in self.findings.forget(event.task):
            self.warnings.pop(key, None)

    def _stop_working(self, task: TaskState) -> None:
        task.ended = self.clock
        self.files.release_outputs(task)

    def _forward_mail(self, ended: Task) -> None:
        """Pass an ended task's unread messages to its agent, except the reflector's advice on that task."""
        if ended.id not in self.agents:
            reflector = self.agent_in("reflector")
            self.mail.forward(ended.id, ended.agent, except_from=reflector.name if reflector else "")

    def _set_activity(self, thread: Thread, activity: Activity, awaits: Awaited | None = None) -> None:
        if thread.outcome:  # a cancelled conversation's last events come after its end
            activity, awaits = "idle", None
        thread.activity, thread.awaits = activity, awaits
        (self.busy.add if activity in ("thinking", "running") else self.busy.discard)(thread.id)
        (self._waiting_for_person.add if awaits == "person" else self._waiting_for_person.discard)(thread.id)
