"""Describes what agents are doing right now: thinking, running a command or waiting."""

from rich.text import Text

from crew.protocols.threads import Thread
from crew.tui.blocks import Block, Part, call_title
from crew.tui.feed import Feed

_AWAITED = {
    "message": "waits for a message",
    "parts": "waits for other tasks",
    "agent": "waits for a teammate",
    "news": "waits for news",
    "budget": "waits for budget",
    "slot": "waits its turn",
}


def activity_label(feed: Feed, thread: Thread) -> tuple[str, str, str]:
    """The symbol, label and style for what a thread is doing."""
    if thread.awaits == "person":
        asks = any(asked.thread == thread.id for asked in feed.state.questions.values())
        return ("?", "needs you", "warn") if asks else ("‖", "paused", "warn")
    if thread.activity == "waiting":
        return "◌", "waiting", "muted"
    return ("●", "thinking", "accent") if thread.activity == "thinking" else ("▶", "running", "good")


def live_block(feed: Feed, thread: Thread, room: int) -> Block:
    """A command as it runs, or the last `room` lines of a reply as it streams."""
    reasoning, text = feed.drafts.get(thread.id, ("", ""))
    mark, word, style = activity_label(feed, thread)
    if thread.activity == "running" and thread.pending:
        return Block(thread.agent, thread.task_id, 0, call_title(thread.pending[0], mark, style), [])
    if text.strip() or reasoning.strip():
        part = Part(f"{text}▌", "prose", -room) if text.strip() else Part(f"{reasoning}▌", "thought", -room)
        return Block(thread.agent, thread.task_id, 0, None, [part])
    return Block(thread.agent, thread.task_id, 0, Text(f"{mark} {_AWAITED.get(thread.awaits or '', word)}…", style), [])
