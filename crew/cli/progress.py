"""A run's events as plain lines, for `crew log` and for a run with no TUI."""

import shutil
from collections.abc import Callable

from crew.protocols import events as ev
from crew.protocols.records import Call
from crew.protocols.state import State
from crew.protocols.text import clip, one_line, printable
from crew.roles.catalog import has_event

_LONG = 1000  # characters, for a line that must be read whole
_QUESTION_ROOM = 4000  # characters
_NEVER_CUT = (ev.Asked, ev.RunResumed, ev.RunStarted, ev.Alert, ev.Warned, ev.Branched, ev.Message, ev.CallEnded)


class Progress:
    """An observer that writes a line or two for each event."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._width = max(shutil.get_terminal_size((140, 0)).columns - 26, 40)

    def __call__(self, event: ev.Event, state: State) -> None:
        if lines := _lines(event, state):
            minutes, seconds = divmod(int(state.seconds()), 60)
            start = f"{minutes:2}:{seconds:02} {one_line(_speaker(event, state), 60):<18}"
            if not isinstance(event, _NEVER_CUT):
                lines = [one_line(line, self._width) for line in lines]
            self._write("\n".join(f"{start} {line}" for line in lines))


def _speaker(event: ev.Event, state: State) -> str:
    if isinstance(event, ev.Message):
        return event.sender
    if isinstance(event, ev.TaskEnded):
        return f"{state.tasks[event.task].task.agent}/{event.task}"
    if thread := state.threads.get(event.thread):
        return f"{thread.agent}/{thread.task_id}".rstrip("/")
    return "crew"


def _lines(event: ev.Event, state: State) -> list[str]:
    match event:
        case ev.Replied():
            said = [event.text] if event.text.strip() else []
            return said + [_call(call) for call in event.calls if not has_event(call.name)]
        case ev.CommandFinished():
            return [] if event.ok else [f"✗ {event.text}"]
        case ev.CallEnded():
            return [f"✗ {one_line(event.error, _LONG)}"] if event.error else []
        case ev.CallStarted():  # at every step, so it is not left to the end
            return []
        case ev.ThreadOpened(kind="task"):
            return [f"started: {state.tasks[event.task].task.description}"]
        case ev.ThreadClosed() if state.threads[event.thread].kind == "review":
            return [f"{'✓ approved' if event.outcome.ok else '✗ rejected'} {event.outcome.text}"]
        case ev.TaskEnded():
            mark = "✓" if event.status == "done" else "-" if event.skipped else "✗"
            return [f"{mark} {event.status}: {event.summary}"]
        case ev.Retried():
            return [f"✗ attempt {len(state.tasks[event.task].failures)} failed, and is taken back: {event.reason}"]
        case ev.Decided():
            return [f"decided: {event.text}"]
        case ev.Planned():
            return [f"planned {', '.join(f'{task.id} ({task.agent})' for task in event.tasks)}"]
        case ev.Checked(passed=True):  # a failure is in the result that goes back to the agent
            return [f"✓ check passed: {event.command}"]
        case ev.ProbeStarted():
            return [f"trying the check on a copy, {event.purpose}: {event.command}"]
        case ev.BaselineStarted():
            return [f"running the check before any work: {event.command}"]
        case ev.BaselineEnded(ran=True):  # otherwise a notice says why not
            return [f"before any work, the check {'passes' if event.passed else 'fails'}: {event.command}"]
        case ev.Message() if not _is_advice(event, state):
            return [f"to {event.to}: {one_line(event.text, _LONG)}"]
        case ev.Alert():
            kind = "" if event.kind == "notice" else f"{event.kind} in {event.task or 'the plan'}: "
            return [f"! {kind}{one_line(event.text, _LONG)}"]
        case ev.Warned() if event.text:
            return [f"! {one_line(event.text, _LONG)}"]
        case ev.Branched():
            return [f"committed the work to the branch {event.name}"]
        case ev.Undone():
            left = f", except for {len(event.left)}" if event.left else ""
            return [f"{'some of ' * event.partial}its changes were undone{left}"]
        case ev.Dropped():
            return ["dropped its older results"]
        case ev.Compacted():
            return ["summarised its earlier steps"]
        case ev.Asked():
            return question_lines(state.readable(event), state)
        case ev.Answered():
            return [f"{event.id} answered: {event.text}"]
        case ev.RunStarted():
            return [f"run {event.run}: team {event.team}, in {event.workspace}"]
        case ev.RunResumed():
            return ["resumed", *(line for asked in state.questions.values() for line in question_lines(asked, state))]
        case ev.Forked():
            return [f"forked from run {event.run}, before its call {event.call}"]
        case ev.ModelsChanged():
            return ["goes on with other settings for its models"]
        case ev.PauseSet():
            return ["paused" if event.paused else "no longer paused"]
        case ev.RunEnded():
            return [f"{event.status}. {event.reason}"]
    return []


def _is_advice(message: ev.Message, state: State) -> bool:
    """Its alert has been shown."""
    return message.thread in state.threads and state.threads[message.thread].kind == "reflection"


def question_lines(asked: ev.Asked, state: State, whole: bool = False) -> list[str]:
    """Whatever of the text is not shown, the lines say so, and how to see it."""
    wants, reply = ("needs your approval", "yes") if asked.kind == "approval" else ("asks", '"YOUR ANSWER"')
    run, text = state.started.run, asked.text if whole else clip(asked.text, _QUESTION_ROOM)
    lines = [f"? {asked.agent} {wants}:", *printable(text).splitlines()]
    if text != asked.text:
        lines.append(f"Its middle is cut here. To read it whole: crew show {run}")
    if printable(asked.text) != asked.text:
        lines.append(f"It has control characters, which are left out here. To see them: crew show {run} --json")
    return [*lines, f"To answer: crew answer {run} {asked.id} {reply}"]


def _call(call: Call) -> str:
    first = next(iter(call.args.values()), "")
    return f"{call.name} {call.args.get('path', first)}"
