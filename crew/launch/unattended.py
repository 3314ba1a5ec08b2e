"""Answers for the person who is not there, so that an unattended run never waits."""

import asyncio

from crew.protocols import events as ev
from crew.protocols.state import State
from crew.protocols.text import one_line
from crew.runtime.live_journal import LiveJournal

_ANSWERS = {
    "question": "Nobody is there: this run is unattended. Decide for yourself, and report what you assumed.",
    "approval": "No. Nobody is there to approve it: this run is unattended.",
}
_WARNINGS = {
    "question": "Nobody was there to answer {agent}, who asked: {text}",
    "approval": "Nobody was there to approve this, so {agent} was refused: {text}",
}


def answer_for_nobody(journal: LiveJournal) -> None:
    """Answer each new question or approval, and those that were waiting when the run is resumed."""

    def answer() -> None:
        for asked in list(journal.state.questions.values()):
            journal.note(ev.Warned(_WARNINGS[asked.kind].format(agent=asked.agent, text=one_line(asked.text, 500))))
            journal.note(ev.Answered(asked.id, _ANSWERS[asked.kind]))

    def observe(event: ev.Event, state: State) -> None:
        if isinstance(event, ev.Asked | ev.RunResumed):
            asyncio.get_running_loop().call_soon(answer)  # later, so that observers see the question first

    journal.subscribe(observe)
