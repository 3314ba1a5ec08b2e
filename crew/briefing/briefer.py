"""The brief: the first message of each kind of conversation."""

import time
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING

import msgspec

from crew.briefing.evidence import evidence
from crew.briefing.files import Files
from crew.briefing.project import baseline_result, workspace_facts
from crew.briefing.situation import WHOLE_GOAL, situation
from crew.briefing.system import system_prompt
from crew.learning.feedback import lessons_of
from memory.lessons import Lessons
from protocols.conversation import Situation
from protocols.errors import CrewError
from protocols.records import Agent, Task
from protocols.text import clip, one_line
from protocols.threads import TaskState, Thread
from roles.board import task_lines
from roles.commands.contexts import card_path
from roles.reflector import digest
from roles.templates import template_path

if TYPE_CHECKING:
    from crew.run import Run

_MOST_ROOM = 120_000
_MOST_BASELINE = 4000
# With the short profile, each token of a prompt may take a twentieth of a second.
_SHORT_BASELINE, _SHORT_NOTES = 900, 1
_LESSONS = "The user has taught these lessons. Follow them. In a conflict, the higher number is newer and wins"


class Briefer:
    def __init__(self, run: "Run") -> None:
        self._run, self._state = run, run.state
        self._files = Files(run.workspace.view("", None), run.environment.secrets)
        self._systems: dict[tuple[Agent, str, bool], str] = {}
        self._listed = -1, ""
        self._memory_failed = False
        self.lessons: Lessons | None = lessons_of(run.setup)

    def system(self, agent: Agent, thread: Thread) -> str:
        """The same in every request, so that prompt caches hit, but for the card of the thread's context."""
        run, short = self._run, self._short(agent)
        if (key := (agent, thread.kind, short)) not in self._systems:
            self._systems[key] = system_prompt(run.setup, self._state, run.toolbox, agent, thread.kind, short)
        if not thread.context:
            return self._systems[key]
        card = self._files.text(card_path(thread.context))
        return f"{self._systems[key]}\n\n# Your current context: {thread.context}\n{card}"

    def situation(self, thread: Thread) -> Situation:
        lessons = self._lessons(thread.agent, thread.task.description if thread.task else "")
        transcript = self._run.transcripts[thread.id]
        return situation(self._state, thread, transcript, self._run.check, lessons, self._files.exists)

    async def lead(self, manager: Agent) -> str:
        state, short = self._state, self._short(manager)
        budget = (
            f"${state.budget.usd:g}, {state.budget.tokens:,} tokens, {state.budget.minutes:g} minutes, "
            f"and {state.budget.steps_per_task} steps a task."
        )
        return _sections(
            {
                "Goal": state.started.goal,
                _LESSONS: self._lessons(manager.name),
                "Tasks that the user has fixed, which are planned already": "\n".join(
                    f"- {t.task.id} ({t.task.agent}): {one_line(t.task.description, 300)}"
                    for t in islice(state.tasks.values(), 100)
                ),
                **self._files.instructions(self._room(manager) // 4),
                "Check": self._checks("", _SHORT_BASELINE // 3 if short else _MOST_BASELINE, short),
                "Budget": "" if short else budget,
                "Workspace": workspace_facts(self._run.team, state.git),
                "Files in the workspace": self._listing(),
                "Notes from memory": await self._notes(state.started.goal, short),
            }
        )

    async def task(self, task: Task) -> tuple[str, dict[str, str]]:
        """The brief, and the versions of the files that it shows."""
        state, agent = self._state, self._state.agents[task.agent]
        short, room = self._short(agent), self._room(agent)
        earlier = [state.tasks[id] for id in dict.fromkeys(task.needs + task.behind)]
        notes = await self._notes(f"{task.description}\n{state.started.goal}", short, known=earlier)
        # In a run of several tasks, the goal names files that this one may have nothing to do with.
        named = self._files.named_in(task.description + (f"\n{state.started.goal}" if len(state.tasks) == 1 else ""))
        needed = [*task.inputs, *task.outputs, *named] if "read_file" in agent.commands else []
        files, seen = self._files.small_ones(needed, room // 2)
        sections = self._assignment(task, "Your task", agent) | {
            "Results of earlier tasks": task_lines(state, earlier, room),
            "Workspace": workspace_facts(self._run.team, state.git),
            "Files in the workspace": self._listing(),
            "Notes from memory": notes,
            "Check": self._checks(task.check, _SHORT_BASELINE if short else _MOST_BASELINE, short),
            "Files that you need not read again": files,
        }
        if short:  # a small model acts on what it read last
            for heading in ("Goal", "Your task"):
                sections[heading] = sections.pop(heading)
        return _sections(sections), seen

    async def review(self, author: Thread, critic: Agent, summary: str) -> str:
        assert author.task is not None
        assignment = self._assignment(author.task, f"The task under review, done by {author.agent}", critic)
        room, short = self._room(critic), self._short(critic)
        only_read = [path for path in author.task.inputs if path not in author.task.outputs and not short]
        assignment["The text of the small inputs"] = self._files.small_ones(only_read, room // 4)[0]
        return _sections(assignment | await evidence(self._run, self._files, author, summary, room, short))

    def question(self, asker: Thread, agent: Agent, question: str) -> str:
        own = [task for task in self._state.tasks.values() if task.task.agent == agent.name or agent.role == "manager"]
        return _sections(
            {
                "Goal": self._state.started.goal,
                _LESSONS: self._lessons(agent.name, question),
                "Your tasks": "\n".join(
                    f"- {t.task.id}, {t.status}: {one_line(t.task.description, 400)} {one_line(t.summary, 600)}"
                    for t in own[-10:]
                ),
                "Your earlier answers": "\n".join(
                    f"- {clip(thread.outcome.text, 600)}"
                    for thread in list(self._state.threads.values())[-200:]
                    if thread.kind == "answer" and thread.agent == agent.name and thread.outcome
                )[-3000:],
                f"Question from {asker.agent}": question,
            }
        )

    def reflection(self) -> str:
        contexts = {thread.context for thread in self._run.open_threads()} - {""}
        cards = {name: self._files.text(card_path(name)) for name in sorted(contexts)}
        reflector = self._state.agent_in("reflector")
        lessons = {_LESSONS: self._lessons(reflector.name)} if reflector else {}
        return _sections({**digest(self._state, self._run.transcripts, cards, time.time()), **lessons})

    def _assignment(self, task: Task, heading: str, reader: Agent) -> dict[str, str]:
        said = self._state.mail.said_by_person(task.agent, task.id)
        template = task.template and self._files.text(template_path(task.template))
        return {
            "Goal": self._state.started.goal,
            heading: "" if task.description == WHOLE_GOAL else task.description,
            _LESSONS: self._lessons(reader.name, task.description, about=task.agent),
            "The user has also said": "\n".join(f"- {m.text}" for m in said if m.text not in task.description),
            **self._files.instructions(self._room(reader) // 4),
            "Inputs": ", ".join(task.inputs),
            "Outputs": ", ".join(task.outputs),
            "Template that Markdown outputs must follow": template,
            "Schema that JSON outputs must fit": msgspec.json.encode(task.schema).decode() if task.schema else "",
        }

    def _checks(self, own: str, room: int, short: bool) -> str:
        """What will be run on the work, and how the team's check went before it."""
        team, baseline = self._run.check, self._state.baseline
        due = f"Once all tasks are done, Crew runs this, and it must pass: {team}" if team else ""
        due = f"When you hand in, Crew runs: {own}" if own else due
        said_twice = short and baseline and own in ("", team)
        return "\n".join(filter(None, ["" if said_twice else due, baseline_result(baseline, room)]))

    def _short(self, agent: Agent) -> bool:
        return self._run.gateway.serving(agent.model).endpoint.short

    def _room(self, agent: Agent) -> int:
        """In characters, at one to a token: about a quarter of the agent's window."""
        return min(self._run.gateway.serving(agent.model).room, _MOST_ROOM)

    def _listing(self) -> str:
        if self._listed[0] != (changed := len(self._state.files)):
            self._listed = changed, self._files.listing()
        return self._listed[1]

    def _lessons(self, reader: str, topic: str = "", about: str = "") -> str:
        try:
            query = f"{topic[:2000]}\n{self._state.started.goal[:2000]}"
            return self.lessons.brief(query, reader, about) if self.lessons else ""
        except CrewError as error:
            self.lessons = None
            self._run.notify(f"The team works without its lessons. {error}")
            return ""

    async def _notes(self, query: str, short: bool, known: Sequence[TaskState] = ()) -> str:
        if not self._run.memory or self._memory_failed:
            return ""
        try:
            notes = await self._run.memory.relevant(query)
        except CrewError as error:
            self._memory_failed = True
            self._run.notify(f"The team works without its memory. {error}")
            return ""
        told = tuple(f"[task {task.task.id}, run {self._run.id}," for task in known)
        notes = [note for note in notes if not note.startswith(told)][: _SHORT_NOTES if short else None]
        return "\n".join(["These may be out of date.", *(f"- {note}" for note in notes)]) if notes else ""


def _sections(sections: Mapping[str, str]) -> str:
    return "\n\n".join(f"# {heading}\n{text}" for heading, text in sections.items() if text)
