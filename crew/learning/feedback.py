"""Saves a person's ratings and lessons. Agents have no command that does."""

from crew.memory.journal.controls import addressee
from crew.memory.journal.runs import RunFolder
from crew.memory.lessons import Lesson
from crew.memory.ratings import save_rating
from crew.protocols import events as ev
from crew.protocols.errors import CrewError
from crew.protocols.records import ALL
from crew.protocols.state import State
from crew.protocols.text import one_line, plain_name, suggest
from crew.runtime.stores import lessons_of
from crew.teamfile.environment import Environment
from crew.teamfile.setup import Setup

_TEAM_EVENTS = (ev.RunStarted, ev.AgentJoined, ev.Planned)


def setup_of(state: State) -> Setup:
    return Setup.model_validate(state.started.setup)


def teach(folder: RunFolder, to: str, text: str) -> Lesson:
    """Keep a lesson for the run's team. `to` is an agent, `all`, or a task, which stands for its agent."""
    state = folder.state(only=_TEAM_EVENTS)
    address = addressee(state, to)
    agent = address if address in (ALL, *state.agents) else state.tasks[address].task.agent
    return add_lesson(setup_of(state), agent, text, f"run {folder.id}")


def rate(folder: RunFolder, good: bool, task: str | None = None, note: str | None = None) -> Lesson | None:
    """Rate a task, or the whole run. A note becomes a lesson for the task's agent, or for the team."""
    state = folder.state(only=_TEAM_EVENTS)
    id = next((id for id in state.tasks if task and plain_name(id) == plain_name(task)), "")
    if task and not id:
        raise CrewError(f"Run '{state.started.run}' has no task '{one_line(task)}'. {suggest(task, state.tasks)}")
    lesson = None
    if note and note.strip():
        agent = state.tasks[id].task.agent if id else ALL
        lesson = add_lesson(setup_of(state), agent, note, f"run {folder.id}, rated {'good' if good else 'bad'}")
    save_rating(folder, id, good)
    return lesson


def add_lesson(setup: Setup, agent: str, text: str, source: str) -> Lesson:
    return lessons_of(setup).add(agent, Environment(setup).secrets.scrub(text), source)


def edit_lesson(setup: Setup, id: int, text: str) -> None:
    lessons_of(setup).edit(id, Environment(setup).secrets.scrub(text))


def find_agent(setup: Setup, given: str) -> str:
    if (name := plain_name(given)) not in setup.team.agents:
        raise CrewError(f"The team '{setup.name}' has no agent '{one_line(given)}'. {suggest(name, setup.team.agents)}")
    return name
