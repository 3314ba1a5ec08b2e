"""The agents' commands as an editor's tool calls, with their results and diffs."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from acp import schema

from crew.memory.versions import Content, Versions
from crew.protocols import events as ev
from crew.protocols.errors import CommandError
from crew.protocols.records import Call
from crew.protocols.state import State
from crew.protocols.text import clip, fenced, one_line, printable
from crew.protocols.threads import Thread
from crew.roles.catalog import group_of
from crew.roles.files.text import decode
from crew.service.stdio.acp.speech import name_of

Report = schema.ToolCallStart | schema.ToolCallProgress
Part = schema.ContentToolCallContent | schema.FileEditToolCallContent
Change = tuple[str | None, str | None]  # a file's versions, before and after

_KINDS: dict[str, schema.ToolKind] = {
    "reading": "read",
    "editing": "edit",
    "executing": "execute",
    "web": "fetch",
    "planning": "think",
}
_MAX_RESULT = 10_000  # characters
_MAX_DIFFS = 50  # for one command
_MAX_FILE = 500_000  # bytes: a diff carries both versions whole


@dataclass
class _Open:
    id: str
    changes: dict[str, Change] = field(default_factory=dict)


class Commands:
    """Follows the command that each conversation is at. It reads file versions, so call it off the event loop."""

    def __init__(self, state: State, versions: Versions) -> None:
        self._state, self._versions = state, versions
        self._open: dict[str, _Open] = {}  # by thread
        self._ids = (f"call-{number}" for number in itertools.count(1))  # a model's own ids may repeat
        self.mask: Callable[[str], str] = str

    def observe(self, event: ev.Event) -> Iterator[Report]:
        """Call it after the state has taken the event."""
        command = self._open.get(event.thread)
        match event:
            case ev.CommandStarted() if command:
                yield schema.ToolCallProgress(tool_call_id=command.id, status="in_progress")
            case ev.FileChanged() if command:
                before, _ = command.changes.get(event.path, (event.before, None))
                command.changes[event.path] = before, event.after
            case ev.CommandFinished() if command:
                yield self._finish(event.thread, event.ok, event.text)
            case ev.TaskEnded() | ev.ThreadClosed() | ev.RunEnded():
                asking = {asked.thread for asked in self._state.questions.values() if asked.kind == "question"}
                for id in list(self._open):
                    if self._state.threads[id].outcome or isinstance(event, ev.RunEnded):
                        yield self._finish(id, id in asking, "" if id in asking else "It was interrupted.")
            case ev.RunResumed():
                for thread in self._state.threads.values():
                    yield from self._begin(thread)
            case ev.BaselineEnded(ran=True):
                yield self._check("Check before any work", event)
            case ev.Checked():
                yield self._check(f"Check of {event.task}" if event.task else "Final check", event)
        if isinstance(event, ev.Replied | ev.CommandFinished):
            yield from self._begin(self._state.threads[event.thread])

    def to_approve(self, asked: ev.Asked) -> schema.ToolCallUpdate:
        """The tool call that waits, with the whole of what is to be approved."""
        command = self._open.get(asked.thread)
        return schema.ToolCallUpdate(
            tool_call_id=command.id if command else next(self._ids),
            title=f"{asked.agent}: {one_line(asked.text, 200)}",
            content=[_literal(asked.text)],
        )

    def _begin(self, thread: Thread) -> Iterator[Report]:
        if thread.pending and (call := thread.pending[0]).id and thread.id not in self._open:
            self._open[thread.id] = command = _Open(next(self._ids))
            path = call.args.get("path")
            yield schema.ToolCallStart(
                tool_call_id=command.id,
                title=f"{name_of(thread)}: {_title(call)}",
                kind=_KINDS.get(group_of(call.name), "other"),
                status="pending",
                locations=[schema.ToolCallLocation(path=self._absolute(path))] if isinstance(path, str) else None,
                raw_input=call.args,
            )

    def _finish(self, thread: str, ok: bool, text: str) -> Report:
        command = self._open.pop(thread)
        changed = [(path, change) for path, change in command.changes.items() if change[0] != change[1]]
        parts = [self._diff(path, change) for path, change in changed[:_MAX_DIFFS]]
        if len(changed) > _MAX_DIFFS:
            parts.append(_literal(f"For {len(changed) - _MAX_DIFFS:,} more files: crew diff {self._state.started.run}"))
        if text.strip():
            parts.append(_literal(clip(text, _MAX_RESULT)))
        return schema.ToolCallProgress(
            tool_call_id=command.id, status="completed" if ok else "failed", content=[*parts]
        )

    def _check(self, what: str, check: ev.BaselineEnded | ev.Checked) -> Report:
        return schema.ToolCallStart(
            tool_call_id=next(self._ids),
            title=f"{what}: {one_line(check.command, 200)}",
            kind="execute",
            status="completed" if check.passed else "failed",
            content=[_literal(clip(check.output, _MAX_RESULT))] if check.output.strip() else None,
        )

    def _diff(self, path: str, change: Change) -> Part:
        # An ignored file may hold secrets, and no agent need have read it.
        old, new = (None, None) if self._versions.is_ignored(path) else map(self._text, change)
        if old is None or new is None:
            return _literal(f"{path} changed. It is ignored, large or not text, so it has no diff here.")
        return schema.FileEditToolCallContent(
            path=self._absolute(path), old_text=old if change[0] else None, new_text=new
        )

    def _text(self, version: str | None) -> str | None:
        content = self._versions.get(version) if version else Content(b"", 0)
        if content is None or content.is_link or len(content.data) > _MAX_FILE:
            return None
        try:
            return self.mask(decode(content.data).text)
        except CommandError:
            return None

    def _absolute(self, path: str) -> str:
        return str(Path(self._state.started.workspace, path))


def _title(call: Call) -> str:
    subject = call.args.get("path", next(iter(call.args.values()), ""))
    return one_line(f"{call.name} {subject if isinstance(subject, str) else ''}", 200)


def _literal(text: str) -> schema.ContentToolCallContent:
    """An editor renders text as Markdown, which could hide a part of it."""
    return schema.ContentToolCallContent(content=schema.TextContentBlock(text=fenced(printable(text))))
