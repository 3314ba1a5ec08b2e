"""Replays a journal with all that a request is made of."""

from collections.abc import Iterable
from contextlib import closing

import msgspec

from crew.memory.journal.runs import RunFolder
from crew.protocols.events import Event, ModelsChanged, RunStarted
from crew.protocols.prompts import Prompt, Prompts, schemas
from crew.protocols.state import State
from crew.protocols.threads import Thread
from crew.protocols.transcript import Transcripts
from crew.roles.toolbox import Toolbox
from crew.runtime.briefing.requests import offer
from crew.runtime.briefing.system_prompt import system_prompt
from crew.teamfile.environment import Environment
from crew.teamfile.setup import Setup

REBUILT_PROMPT = (
    "The system prompt and the commands were not recorded. They are rebuilt from the run's team with this version's "
    "wording, without your own tools, MCP tools and context cards."
)


class Replay:
    """A run as it stood after the events so far."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.state, self.transcripts, self.prompts = State(), Transcripts(), Prompts()
        for event in events:
            self.apply(event)

    def apply(self, event: Event) -> None:
        self.state.apply(event)
        self.transcripts.apply(event, self.state)
        self.prompts.apply(event)

    def rebuilt_prompt(self, thread: Thread) -> Prompt:
        """For a conversation whose prompt was not recorded."""
        state, toolbox = self.state, Toolbox()
        setup, agent = Setup.model_validate(state.started.setup), state.agents[thread.agent]
        tools = toolbox.tools(agent, thread.kind, offer(setup, state, thread))
        return Prompt(system_prompt(setup, state, toolbox, agent, thread.kind), schemas(tools))


def masked_entries(run: RunFolder) -> list[tuple[int, Event]]:
    """A run's events with their sequence numbers, without the secrets that have become known since they were stored."""
    started = run.state(only=[RunStarted, ModelsChanged]).started
    secrets = Environment(Setup.model_validate(started.setup)).secrets
    with closing(run.journal()) as journal:
        return [
            (seq, secrets.scrub_event(event) if secrets.occur_in(msgspec.json.encode(event)) else event)
            for seq, event in journal.read()
        ]
