"""The TUI's model of a run: its state, and an index from transcript entries to journal events."""

import re
import time
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from crew.memory.journal.follow import Follower
from crew.memory.journal.runs import RunFolder
from crew.memory.journal.store import Draft
from crew.memory.versions import Versions
from crew.protocols import events as ev
from crew.protocols.errors import CrewError
from crew.protocols.records import ALL, HUMAN
from crew.protocols.state import State
from crew.protocols.threads import TaskState, Thread
from crew.roles.catalog import group_of, has_event
from crew.workspace.diffs import diff_file

_BOOKKEEPING = {
    ev.CallStarted, ev.CommandStarted, ev.MessagesRead, ev.Waiting, ev.LinksSeen, ev.StopAsked, ev.CancelAsked,
    ev.EngineChosen, ev.GitSeen, ev.Prompted,
}  # fmt: skip
_QUICK_DIFF_BYTES = 300_000


class Scope(NamedTuple):
    """Whose conversation is shown: the whole team's, an agent's or a task's."""

    kind: Literal["team", "agent", "task"]
    name: str


TEAM = Scope("team", "")


def _concerns_the_team(event: ev.Event, thread: Thread) -> bool:
    """Whether the team's view shows an event. Of the reflector's work, it shows only alerts, questions and failures."""
    if thread.kind != "reflection":
        return True
    match event:
        case ev.Message():
            return not thread.did(ev.Alert)
        case ev.ThreadClosed():
            return not event.outcome.ok
    return isinstance(event, (ev.Alert, ev.CallEnded, ev.Asked, ev.Answered))


class Feed:
    """Follows a run. It keeps only sequence numbers for each entry, and reads the text from the journal on demand."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.state = folder, State()
        self.drafts: dict[str, Draft] = {}
        self.asked: dict[str, str] = {}  # each question's text as it is shown, by id
        self.forked_from, self._just_forked = "", False
        self._follower = Follower(folder)
        self._journal, self._versions = self._follower.journal, Versions(folder.path)
        self._seqs, self._reply_seqs = array("I"), array("I")  # by entry
        self._entries: defaultdict[tuple[str, str], array[int]] = defaultdict(lambda: array("I"))
        self._last_reply: dict[str, int] = {}  # by thread
        self._held: dict[str, list[tuple[int, ev.Event]]] = {}  # changes to files, shown after their command
        self.poll()
        if not hasattr(self.state, "started"):
            self.close()
            raise CrewError(f"Run '{folder.id}' has recorded nothing yet. If it is not starting now, start it again.")

    def close(self) -> None:
        self._follower.close()
        self._versions.close()

    def poll(self, limit: int | None = None) -> bool:
        """Read up to `limit` new events, and return whether anything changed."""
        before = self._follower.seq, self.state.status, self.drafts
        for seq, event in self._follower.read(limit):
            self._apply(seq, event)
        if self._follower.ended:
            self.state.mark_dead()
        self.drafts = self._journal.drafts() if self.running else {}
        return before != (self._follower.seq, self.state.status, self.drafts)

    @property
    def running(self) -> bool:
        return self.state.status == "running"

    @property
    def seconds(self) -> float:
        return self.state.seconds(time.time())

    def status_of(self, task: TaskState) -> str:
        """A task that was under way at the run's end stays `running` in the journal, to be resumed."""
        return "stopped" if task.status == "running" and not self.running else task.status

    def entries(self, scope: Scope) -> Sequence[int]:
        return self._entries[scope]

    def event(self, entry: int) -> ev.Event:
        return self._journal.at(self._seqs[entry])

    def reply_before(self, entry: int) -> ev.Replied:
        """The latest reply in the entry's conversation, which holds the call that a result is for."""
        reply = self._journal.at(seq) if (seq := self._reply_seqs[entry]) else None
        return reply if isinstance(reply, ev.Replied) else ev.Replied()

    def quick_diff(self, path: str, before: str | None, after: str | None) -> str | None:
        """None for a file so large that its `diff` belongs in a thread."""
        contents = (self._versions.get(version) for version in (before, after) if version)
        large = any(content and len(content.data) > _QUICK_DIFF_BYTES for content in contents)
        return None if large else self.diff(path, before, after)

    def diff(self, path: str, before: str | None, after: str | None) -> str:
        """Without the two lines that name the file."""
        diff = diff_file(self._versions, path, before, after)
        return re.sub(r"^--- .*\n\+\+\+ .*\n", "", diff, count=1, flags=re.MULTILINE).rstrip("\n")

    def active(self, scope: Scope = TEAM) -> list[Thread]:
        threads = (thread for thread in self.state.threads.values() if thread.activity != "idle")
        return [thread for thread in threads if scope in (TEAM, ("agent", thread.agent), ("task", thread.task_id))]

    def _apply(self, seq: int, event: ev.Event) -> None:
        if type(event) in _BOOKKEEPING:
            return self.state.apply(event)
        thread = self.state.threads.get(event.thread)
        shown = True
        match event:
            case ev.CallEnded():
                shown = bool(event.error)
            case ev.Warned():
                shown = bool(event.text) and event.text != self.state.warnings.get(event.key or event.text)
            case ev.Asked():
                self.asked[event.id] = self.state.readable(event).text
            case ev.Forked():
                self.forked_from, self._just_forked = event.run, True
            case ev.RunResumed():
                shown, self._just_forked = not self._just_forked, False  # a fork starts by being resumed
            case ev.Probed():
                shown = False  # a warning says what is wrong
            case ev.BaselineEnded():
                shown = event.ran  # else a notice says why not
            case ev.Replied():
                self._last_reply[event.thread] = seq
                shown = bool(event.text.strip() or event.reasoning.strip())
            case ev.CommandFinished(ok=True) if thread and thread.pending:
                call = thread.pending[0]
                diffed = group_of(call.name) == "editing" and event.thread in self._held
                shown = not (diffed or not call.name or has_event(call.name) or call.args.get("to") == HUMAN)
            case ev.CommandFinished() if thread:
                shown = all(check.passed for check in thread.did(ev.Checked))  # else the check has said why
            case ev.Message() if thread:
                shown = not any((alert.task, alert.text) == (event.to, event.text) for alert in thread.did(ev.Alert))
            case ev.FileChanged() if thread and thread.pending:
                self._held.setdefault(event.thread, []).append((seq, event))
                shown = False
            case ev.AgentJoined():
                shown = bool(event.agent.starter)
            case ev.ThreadClosed():
                shown = not (thread and thread.kind in ("lead", "task"))
            case ev.Answered() if asked := self.state.questions.get(event.id):
                thread = self.state.threads.get(asked.thread)
        self.state.apply(event)
        if shown:
            self._add(seq, event, thread or self.state.threads.get(event.thread))
        if isinstance(event, ev.CommandFinished):
            self._release(event.thread)
        elif isinstance(event, (ev.TaskEnded, ev.Retried)):
            self._release(self.state.tasks[event.task].thread)
        return None

    def _release(self, thread: str) -> None:
        for seq, change in self._held.pop(thread, ()):
            self._add(seq, change, self.state.threads[thread])

    def _add(self, seq: int, event: ev.Event, thread: Thread | None) -> None:
        scopes: set[tuple[str, str]] = {("agent", thread.agent), ("task", thread.task_id)} if thread else set()
        if not thread or _concerns_the_team(event, thread):
            scopes.add(TEAM)
        if isinstance(event, ev.Message):
            scopes.update(self._reached_by(event.to))
        elif isinstance(event, (ev.Alert, ev.TaskEnded)):
            scopes.update(self._reached_by(event.task))
        for scope in scopes:
            self._entries[scope].append(len(self._seqs))
        self._seqs.append(seq)
        self._reply_seqs.append(self._last_reply.get(event.thread, 0))

    def _reached_by(self, address: str) -> Iterator[tuple[str, str]]:
        if address == ALL:
            yield from (("agent", name) for name in self.state.agents)
            yield from (("task", id) for id, task in self.state.tasks.items() if task.status == "running")
        if address in self.state.agents:
            yield "agent", address
        if task := self.state.tasks.get(address):
            yield from (("task", address), ("agent", task.task.agent))
