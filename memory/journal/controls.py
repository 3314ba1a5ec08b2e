"""Steering a run from any process, by posting events to its journal for the run's process to pick up."""

import os
import time
from contextlib import closing
from pathlib import Path

from crew.memory.env_file import find_env_files, read_variables, secrets_in_file
from crew.memory.journal.runs import RunFolder
from crew.protocols import events as ev
from crew.protocols.addresses import find_address
from crew.protocols.errors import CrewError
from crew.protocols.records import HUMAN
from crew.protocols.secrets import Secrets
from crew.protocols.state import State
from crew.protocols.text import approves, suggest

MAX_MESSAGE = 100_000  # characters
_STOP_SECONDS = 10


def post(run: RunFolder, event: ev.Posted) -> None:
    with closing(run.journal()) as journal:
        journal.post(event)


def say(run: RunFolder, to: str, text: str, interrupt: bool = False, state: State | None = None) -> ev.Message:
    """Post a message. A caller that has the run's `state` can pass it, to save reading the journal."""
    state = state or run.state(only=(ev.RunStarted, ev.ModelsChanged, ev.AgentJoined, ev.AgentLeft, ev.Planned))
    post(run, message := ev.Message(HUMAN, addressee(state, to), _checked_and_masked(text, state), interrupt))
    return message


def addressee(state: State, given: str) -> str:
    """The agent, task or `all` that a person means."""
    try:
        return find_address(given, state.agents, state.tasks)
    except LookupError as error:
        raise CrewError(str(error)) from None


def answer(run: RunFolder, id: str, text: str, state: State | None = None) -> bool | None:
    """Post an answer. Returns whether it approved, or None if it answered a question."""
    state = state or run.state()
    if id in state.answers:
        raise CrewError(f"'{id}' has been answered already.")
    if id not in state.questions:
        raise CrewError(f"Nothing called '{id}' is waiting for an answer. {suggest(id, state.questions)}")
    approved = approves(text) if state.questions[id].kind == "approval" else None
    post(run, ev.Answered(id, "yes" if approved else _checked_and_masked(text, state)))
    return approved


def ask_to_stop(run: RunFolder) -> None:
    post(run, ev.StopAsked())


def stop(run: RunFolder) -> None:
    """Ask the run to stop, and wait a while for its process to end."""
    ask_to_stop(run)
    deadline = time.monotonic() + _STOP_SECONDS
    while run.live and time.monotonic() < deadline:
        time.sleep(0.05)


def _checked_and_masked(text: str, state: State) -> str:
    if not 0 < len(text.strip()) <= MAX_MESSAGE:
        raise CrewError(f"A message takes 1 to {MAX_MESSAGE:,} characters. Put a longer text in a workspace file.")
    beside_team_file = Path(state.started.setup.get("file") or "").parent / ".env"
    sources = os.environ, read_variables(beside_team_file)
    known = Secrets(source.get(name, "") for source in sources for name in state.started.secret_names)
    for file in (beside_team_file, *find_env_files(Path(state.started.workspace))):
        known.add(secrets_in_file(file))
    return known.scrub(text.encode(errors="replace").decode())
