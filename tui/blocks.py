"""Turns each event into a block of the transcript: a title and foldable parts."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from rich.text import Text

from crew.protocols import events as ev
from crew.protocols.records import HUMAN, Call, Image, Task
from crew.protocols.result import proof_line
from crew.protocols.text import one_line
from crew.protocols.threads import Thread
from crew.roles.catalog import group_of
from crew.tui.diffs import diff_counts
from crew.tui.feed import Feed
from crew.tui.theme import TASK_MARKS

_MAX_DIFF = 30_000  # characters; unfolding more would delay key handling
_MAIN_ARGUMENTS = ("command", "pattern", "path", "query", "url", "question")
_OPENINGS = {
    "lead": "takes up the goal",
    "review": "reviews",
    "reflection": "looks over the work",
    "answer": "is asked",
}
_FINDINGS = {
    "on_track": "finds the work on track",
    "looping": "finds a loop",
    "drifting": "finds a drift",
    "replan": "finds the plan at fault",
}
_NOTES = {
    "report": "gets a report",
    "advice": "is advised",
    "reminder": "is reminded",
    "instructions": "gets the instructions for",
    "board": "hears of the other tasks",
}


class Part(NamedTuple):
    """A foldable piece of a block's text."""

    text: str
    kind: Literal["markdown", "prose", "thought", "output", "warning", "diff"]
    preview: int  # how many lines show while it is folded; if negative, the last ones


@dataclass(slots=True)
class Block:
    """One entry of the transcript, before layout."""

    speaker: str  # "" for Crew itself
    task: str
    time: float
    title: Text | None
    parts: Sequence[Part]
    message: str = ""  # the id of a message that is queued, then read

    @property
    def plain(self) -> str:
        return "\n".join(filter(None, [str(self.title or ""), *(part.text for part in self.parts)]))


TitleAndParts = tuple[Text | None, *tuple[Part, ...]]


def block_of(feed: Feed, entry: int) -> Block:
    event = feed.event(entry)
    thread = feed.state.threads.get(event.thread)
    speaker, task = (thread.agent, thread.task_id) if thread else ("", "")
    title, *parts = _title_and_parts(feed, entry, event, thread)
    message = ""
    if isinstance(event, ev.Message):
        speaker, message = event.sender, "" if event.to == HUMAN else event.id
    elif isinstance(event, ev.Posted):
        speaker = HUMAN
    return Block(speaker, task, event.time, title, [part for part in parts if part.text.strip()], message)


def call_title(call: Call, mark: str, style: str) -> Text:
    main = next((call.args[name] for name in (*_MAIN_ARGUMENTS, *call.args) if name in call.args), "")
    return _title(mark, style, call.name or "reply", main if isinstance(main, str) else "", ink="")


def _title(mark: str, style: str, words: str, detail: str = "", ink: str | None = None) -> Text:
    return Text.assemble(
        (f"{mark} ", style), (one_line(words), style if ink is None else ink), (f" {one_line(detail, 400)}", "muted")
    )


def _verdict(ok: bool, good: str, bad: str, detail: str = "") -> Text:
    return _title("✓", "good", good, detail) if ok else _title("✗", "bad", bad, detail)


def _title_and_parts(feed: Feed, entry: int, event: ev.Event, thread: Thread | None) -> TitleAndParts:
    def unless_just_said(text: str) -> Part:
        return Part("" if text.strip() == feed.reply_before(entry).text.strip() else text, "markdown", 8)

    match event:
        case ev.Replied():
            return None, Part(event.reasoning, "thought", 2), Part(event.text, "markdown", 40)
        case ev.CommandFinished():
            calls = feed.reply_before(entry).calls
            return _command(next((call for call in calls if call.id == event.call), Call("", "")), event)
        case ev.FileChanged():
            return _change(event, feed.quick_diff(event.path, event.before, event.after))
        case ev.Checked():
            title = _verdict(event.passed, "check passed", "check failed", event.command)
            return title, Part(event.output, "output", 0 if event.passed else -10)
        case ev.ProbeStarted():
            return (_title("▶", "primary", f"trying the check on a copy, {event.purpose}", event.command),)
        case ev.BaselineStarted():
            return (_title("▶", "primary", "running the check before any work", event.command),)
        case ev.BaselineEnded():
            title = _verdict(event.passed, "check passes before any work", "check fails before any work", event.command)
            return title, Part(event.output, "output", 0 if event.passed else -10)
        case ev.Message():
            to = "you" if event.to == HUMAN else event.to
            title = _title("→", "warn" if HUMAN in (event.sender, event.to) else "accent", f"to {to}")
            return title + Text("interrupting " * event.interrupt, "muted"), Part(event.text, "prose", 20)
        case ev.ThreadOpened(kind="task") if thread and thread.task:
            title = _title("▶", "primary", f"started {event.task}")
            return title, Part(thread.task.description, "prose", 2), Part(event.brief, "output", 0)
        case ev.ThreadOpened():
            return _title("▶", "primary", f"{_OPENINGS[event.kind]} {event.task}"), Part(event.brief, "output", 0)
        case ev.ThreadClosed() if thread and thread.kind == "reflection" and event.outcome.text in _FINDINGS:
            return (_title("·", "muted", _FINDINGS[event.outcome.text]),)
        case ev.ThreadClosed():
            words = ("approved", "rejected") if thread and thread.kind == "review" else ("concluded", "gave up")
            return _verdict(event.outcome.ok, *words), unless_just_said(event.outcome.text)
        case ev.TaskEnded():
            return _title(*TASK_MARKS[event.status], f"{event.task} {event.status}"), unless_just_said(event.summary)
        case ev.Retried():
            return _title("↩", "warn", f"{event.task} failed, and starts again"), Part(event.reason, "prose", 4)
        case ev.Decided():
            return _title("◆", "accent", "decided"), Part(event.text, "prose", 8)
        case ev.Planned():
            title = _title("◆", "accent", f"planned {len(event.tasks)} task{'s' * (len(event.tasks) != 1)}")
            return title, Part("\n".join(map(_task_line, event.tasks)), "output", 8)
        case ev.Alert():
            return _title("▲", "warn", event.kind, event.task and f"in {event.task}"), Part(event.text, "prose", 8)
        case ev.Warned():
            return _title("▲", "warn", "warning"), Part(event.text, "prose", 8)
        case ev.Forked():
            title = _title("↳", "accent", f"forked from run {event.run}, before its call {event.call}")
            return title, Part("What is above was copied. Spending starts here.", "output", 2)
        case ev.Branched():
            return (_title("◆", "accent", "committed the work to the branch", event.name),)
        case ev.Undone():
            undone = f"{'some of ' * event.partial}the run's changes were undone"
            title = _title("↩", "warn", undone, "except for" * bool(event.left))
            return title, Part("\n".join(event.left), "output", 8)
        case ev.Asked(kind="approval"):
            return _title("?", "warn", "asks for approval", event.id), Part(feed.asked[event.id], "output", 6)
        case ev.Asked():
            return _title("?", "warn", "asks you", event.id), Part(event.text, "prose", 20)
        case ev.Answered():
            return _title("→", "warn", "answered", event.id), Part(event.text, "prose", 20)
        case ev.Noted():
            return _title("·", "muted", _NOTES[event.kind], event.folder), Part(event.text, "output", 0)
        case ev.Compacted():
            return _title("·", "muted", "summarised its earlier steps"), Part(event.summary, "markdown", 0)
        case ev.Dropped():
            return (_title("·", "muted", "dropped its older results to save tokens"),)
        case ev.ImagesDropped():
            return (_title("·", "muted", "dropped its older images to save tokens"),)
        case ev.Shortened():
            return (_title("·", "muted", f"cut its long texts to {event.width:,} characters"),)
        case ev.CallEnded():
            return _title("✗", "bad", "model call failed"), Part(event.error, "output", 2)
        case ev.RunStarted():
            attached = "\n".join(f"attached: {one_line(file.name)}" for file in event.attachments)
            return _title("◆", "accent", "goal"), Part(event.goal, "prose", 12), Part(attached, "output", 4)
        case ev.RunEnded():
            return (
                _title(*TASK_MARKS[event.status], f"run {event.status}"),
                Part(event.reason, "prose", 12),
                Part(event.summary, "markdown", 60),
                Part("" if event.output is None else json.dumps(event.output, ensure_ascii=False), "output", 20),
                Part(proof_line(feed.state) if event.status == "done" else "", "prose", 4),
                Part("\n".join(f"▲ {text}" for text in feed.state.warnings.values()), "warning", 20),
            )
    return (_title("·", "muted", _minor_event(event)),)


def _minor_event(event: ev.Event) -> str:
    match event:
        case ev.AgentJoined():
            return f"{event.agent.name} joined the team"
        case ev.AgentLeft():
            return f"{event.name} left the team"
        case ev.ContextSwitched():
            return f"switched to the context {event.name}" if event.name else "left its context"
        case ev.ModelsChanged():
            return "goes on with other settings for its models"
        case ev.BudgetSet(budget=budget):
            return f"set the budget to ${budget.usd:g}, {budget.tokens:,} tokens, {budget.minutes:g} minutes"
        case ev.PauseSet(paused=True):
            return "paused"
    return "resumed"


def _change(event: ev.FileChanged, diff: str | None) -> TitleAndParts:
    verb = "created" if event.before is None else "deleted" if event.after is None else "edited"
    title = _title("±", "accent", verb, event.path, ink="")
    if diff is None:
        return title, Part("A large file. F4 shows its changes.", "output", 1)
    rest = "\nCut short here. F4 shows the file's changes." * (len(diff) > _MAX_DIFF)
    return title + diff_counts(diff), Part(diff[:_MAX_DIFF] + rest, "diff", 8)


def _image_line(image: Image) -> str:
    return f"▣ {image.media_type}, {image.width}×{image.height} pixels"


def _command(call: Call, result: ev.CommandFinished) -> TitleAndParts:
    if result.setback:
        return _title("↩", "warn", "sent back"), Part(result.text, "output", 3)
    title = call_title(call, *(("•", "good") if result.ok else ("✗", "bad")))
    arguments = "\n".join(f"{name}: {_value(value)}" for name, value in call.args.items())
    in_title = len(call.args) == 1 and len(arguments) < 40 and "\n" not in arguments
    preview = -3 if group_of(call.name) == "executing" else 0 if result.ok else 3
    images = Part("\n".join(map(_image_line, result.images)), "output", 4)
    return title, Part("" if in_title else arguments, "thought", 0), Part(result.text, "output", preview), images


def _value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _task_line(task: Task) -> str:
    return f"{task.id} ({task.agent}){' ← ' * bool(task.needs)}{', '.join(task.needs)}"
