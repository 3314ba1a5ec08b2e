"""Puts a conversation's next request together: its system prompt, its turns and the commands on offer."""

from typing import Any
from urllib.parse import quote

import msgspec

from crew.models.gateway import Model
from crew.protocols.conversation import Request, Situation
from crew.protocols.records import Agent
from crew.protocols.shortening import shorten_markdown
from crew.protocols.state import State
from crew.protocols.threads import Thread
from crew.protocols.transcript import Transcript
from crew.roles.command import Need
from crew.roles.commands.contexts import card_path
from crew.roles.toolbox import Offer, Toolbox
from crew.runtime.briefing.files import Files
from crew.runtime.briefing.recalled import Recalled
from crew.runtime.briefing.situation import situation
from crew.runtime.briefing.system_prompt import system_prompt
from crew.runtime.live_journal import LiveJournal
from crew.teamfile.setup import Setup

_SYSTEM_EXTRA = 6000  # characters that a system prompt gets beyond other texts, so that a usual one is never cut


class Requests:
    def __init__(self, setup: Setup, journal: LiveJournal, toolbox: Toolbox, files: Files, recalled: Recalled) -> None:
        self._setup, self._toolbox, self._files, self._recalled = setup, toolbox, files, recalled
        self._state, self._transcripts = journal.state, journal.transcripts
        self._scrub, self.attached = journal.secrets.scrub, files.attached
        self._systems: dict[tuple[Agent, str, bool], str] = {}

    def next(self, thread: Thread, model: Model, headers: dict[str, str], memo: dict[Any, Any]) -> Request:
        agent = self._state.agents[thread.agent]
        short, transcript = model.endpoint.short, self._transcripts[thread.id]
        system = self.system(thread, short)
        if transcript.width:
            system = shorten_markdown(self._scrub(system), transcript.width + _SYSTEM_EXTRA, "system")
        turns = transcript.turns(model.endpoint.entry)
        turns, images = self.attached.with_images(turns, memo) if transcript.has_images else (turns, {})
        return Request(
            system,
            turns,
            self._toolbox.tools(agent, thread.kind, offer(self._setup, self._state, thread, short)),
            model.output_limit,
            headers,
            memo,
            lambda: self._situation(thread),
            len(self._state.tasks[thread.task_id].failures) if thread.kind == "task" else 0,
            images,
        )

    def headers(self, thread: Thread) -> dict[str, str]:
        """For each paid request, so that a gateway can attribute its cost."""
        names = {"X-Crew-Run": self._state.started.run, "X-Crew-Agent": thread.agent, "X-Crew-Task": thread.task_id}
        return {header: quote(name, safe="") for header, name in names.items() if name}

    def system(self, thread: Thread, short: bool) -> str:
        """The same in every request, so that prompt caches hit, but for the card of the thread's context."""
        agent = self._state.agents[thread.agent]
        if (key := (agent, thread.kind, short)) not in self._systems:
            self._systems[key] = system_prompt(self._setup, self._state, self._toolbox, agent, thread.kind, short)
        if not thread.context:
            return self._systems[key]
        card = self._files.text(card_path(thread.context))
        return f"{self._systems[key]}\n\n# Your current context: {thread.context}\n{card}"

    def _situation(self, thread: Thread) -> Situation:
        lessons = self._recalled.lessons(thread.agent, thread.task.description if thread.task else "")
        transcript = self._transcripts[thread.id]
        return situation(self._state, thread, transcript, self._setup.check(), lessons, self._files.exists)


def system_width(system: str, transcript: Transcript) -> int:
    """The width below which a request's system prompt would be cut further."""
    width = len(system) - _SYSTEM_EXTRA
    return min(width, transcript.width or width)


def offer(setup: Setup, state: State, thread: Thread, short: bool = False) -> Offer:
    """Which of the things that commands need this conversation lacks, and the output that it owes."""
    present: dict[Need, object] = {
        "teammates": len(setup.team.agents) > 1 or state.agents[thread.agent].count > 1 < len(state.tasks),
        "memory": setup.team.memory,
        "python": thread.briefed and all(path.endswith(".py") for path in thread.briefed),
    }
    lacking = frozenset(need for need, there in present.items() if not there)
    schema, required = (msgspec.json.encode(thread.owes.schema), thread.owes.required) if thread.owes else (b"", False)
    return Offer(short, lacking, bool(setup.team.knowledge), schema, required)
