"""The reflector: when it is due, what it is shown, and what its verdicts do."""

from collections import deque

import msgspec

from crew.protocols import events as ev
from crew.protocols.records import Step
from crew.protocols.state import State
from crew.protocols.text import clip, one_line
from crew.protocols.threads import TaskState, Thread
from crew.protocols.transcript import Transcript, Transcripts
from crew.roles.supervision.progress import check_runs, ends, team_check
from crew.roles.task_reports import tally

_TASKS_SHOWN = 25
_THREADS_SHOWN = 8
_STEPS_SHOWN = 32
_CHECKS_SHOWN = 16
_ALERT_KINDS = {"looping": "loop", "drifting": "drift", "replan": "replan"}


class Schedule:
    """Counts the steps of tasks since the last reflection. The critic's and the manager's replies are not work."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.looked_at = 0  # when the last reflection began, by the state's `clock`
        self._steps = 0
        self._since = 0.0
        self._alerted = False

    def observe(self, event: ev.Event) -> None:
        thread = self._state.threads.get(event.thread)
        if thread and thread.kind == "reflection":
            if isinstance(event, ev.ThreadOpened):
                self._steps, self._since, self._alerted = 0, self._state.seconds(), False
                self.looked_at = self._state.clock
        elif isinstance(event, ev.Replied) and thread and thread.kind == "task":
            self._steps += 1
        elif isinstance(event, ev.Alert) and event.kind == "loop":
            self._alerted = True

    def due(self, every_steps: int, every_seconds: float, fewest_steps: int, now: float) -> bool:
        """Time alone is no reason to look: `fewest_steps` must have been taken too."""
        late = self._state.seconds(now) - self._since >= every_seconds and self._steps >= fewest_steps
        return self._steps > 0 and (self._alerted or late or self._steps >= every_steps)


def digest(state: State, transcripts: Transcripts, cards: dict[str, str], now: float) -> dict[str, str]:
    """The reflector's view of the team, in sections of bounded size. `cards` holds the contexts in use, by name."""
    spent, budget = state.accounts.total, state.budget
    tasks = sorted(state.tasks.values(), key=lambda task: (task.status != "running", not task.open))
    alerts = [alert for alert in state.alerts if alert.kind != "notice"]
    threads = _threads_to_show(state, transcripts)
    return {
        "Goal": clip(state.started.goal, 2000),
        "The user has since said": "\n".join(
            f"- to {message.to}: {one_line(message.text, 400)}" for message in state.mail.said_by_person()[-8:]
        ),
        **{f"Context {name}, which its tasks must serve": clip(card, 1500) for name, card in list(cards.items())[:3]},
        "Progress": f"Tasks: {tally(state)}. Spent: ${spent.usd:.2f} of ${budget.usd:g}, {spent.budget_tokens:,} of "
        f"{budget.tokens:,} tokens, {state.seconds(now) / 60:.0f} of {budget.minutes:g} minutes.",
        "Plan": "\n".join(map(_task_line, tasks[:_TASKS_SHOWN])),
        "The team's check": team_check(state),
        "Earlier alerts": "\n".join(_alert_line(state, alert) for alert in alerts[-5:]),
        **{
            heading: text
            for thread in threads
            for heading, text in _work_of(state, thread, transcripts[thread.id], len(threads)).items()
        },
    }


def _work_of(state: State, thread: Thread, transcript: Transcript, threads_shown: int) -> dict[str, str]:
    checks = state.tasks[thread.task_id].task.check, state.baseline.command if state.baseline else ""
    runs = check_runs([check for check in checks if check], transcript)
    room = min(6, _CHECKS_SHOWN // threads_shown)
    if len(runs) > room:  # the first run shows how far the result has moved
        runs = [f"{runs[0]} (then {len(runs) - room} not shown)", *runs[1 - room :]]
    count = min(12, _STEPS_SHOWN // threads_shown)
    return {
        f"Checks of {thread.task_id}, oldest first": "\n".join(runs),
        f"Latest steps of {thread.task_id} ({thread.steps} in all)": _latest_steps(transcript, count),
    }


def _threads_to_show(state: State, transcripts: Transcripts) -> list[Thread]:
    """In a large team, each reflection moves on to other tasks."""
    threads = (state.threads[id] for id in transcripts)
    working = [thread for thread in threads if thread.kind == "task" and thread.steps and not thread.outcome]
    rotation = deque(working)
    rotation.rotate(-_THREADS_SHOWN * sum(thread.kind == "reflection" for thread in state.threads.values()))
    return list(rotation)[:_THREADS_SHOWN]


def _task_line(task: TaskState) -> str:
    line = f"- {task.task.id} ({task.task.agent}) {task.status}: "
    line += one_line(task.task.description, 500 if task.status == "running" else 120)
    if task.failures and task.open:
        line += f" [attempt {len(task.failures) + 1}; the last one failed: {one_line(task.failures[-1].reason, 120)}]"
    return f"{line} → {one_line(task.summary, 120)}" if task.summary else line


def _alert_line(state: State, alert: ev.Alert) -> str:
    since = f" The task is now {state.tasks[alert.task].status}." if alert.task else ""
    return f"- {alert.kind} in {alert.task or 'the plan'}: {one_line(alert.text, 240)}{since}"


def _latest_steps(transcript: Transcript, count: int) -> str:
    """Advice appears among the steps, so that what followed it shows whether it helped."""
    steps = [step for exchange in transcript.exchanges[-count:] for step in exchange.steps()]
    steps = [step for step in steps if step.tool not in ("board", "instructions")]
    return "\n".join(map(_step_line, steps[-count:]))


def _step_line(step: Step) -> str:
    return f"- {step.tool} {one_line(msgspec.json.encode(step.args).decode(), 150)} → {ends(step.result, 60, 70)}"


def consequences(state: State, reflection: Thread, status: str, task: str, advice: str) -> list[ev.Event]:
    """Advice goes to its task. It goes to the manager too when the task has had it before, or the plan is at fault."""
    kind, manager = _ALERT_KINDS[status], state.agent_in("manager")
    again = any(
        a.task == task and a.kind == kind and state.threads[a.thread].kind == "reflection" for a in state.alerts
    )
    events: list[ev.Event] = [ev.Alert(kind, task, advice, thread=reflection.id)]
    running = bool(task) and state.tasks[task].status == "running"
    if running and (status != "replan" or not manager):
        events.append(ev.Message(reflection.agent, task, advice, thread=reflection.id))
    if manager and status == "replan":
        events.append(ev.Message(reflection.agent, manager.name, f"Rethink the plan: {advice}", thread=reflection.id))
    elif manager and running and again:
        text = f"Task {task} is still {status} after advice. Consider cancelling or replacing it. {advice}"
        events.append(ev.Message(reflection.agent, manager.name, text, thread=reflection.id))
    return events
