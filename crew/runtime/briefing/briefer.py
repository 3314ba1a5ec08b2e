"""The brief: the first message of each kind of conversation."""

import time
from collections.abc import Mapping
from itertools import islice
from pathlib import PurePath

import msgspec
from msgspec.structs import replace

from crew.models.gateway import Gateway
from crew.protocols.events import Retried
from crew.protocols.records import Agent, OwedOutput, Task
from crew.protocols.tasks import WHOLE_GOAL
from crew.protocols.text import clip, one_line, some_of
from crew.protocols.threads import Thread
from crew.roles.commands.contexts import card_path
from crew.roles.supervision.reflector import digest
from crew.roles.task_reports import task_lines
from crew.roles.verification.templates import template_path
from crew.runtime.briefing.evidence import evidence
from crew.runtime.briefing.files import Files
from crew.runtime.briefing.project import baseline_result, workspace_facts
from crew.runtime.briefing.recalled import Recalled
from crew.runtime.briefing.said import said_for
from crew.runtime.live_journal import LiveJournal
from crew.teamfile.setup import Setup

_MOST_ROOM = 120_000
_MOST_BASELINE = 4000
_MOST_PATHS = 200
# With the short profile, each token of a prompt may take a twentieth of a second.
_SHORT_BASELINE, _SHORT_NOTES = 900, 1
_LESSONS = "The user has taught these lessons. Follow them. In a conflict, the higher number is newer and wins"
_SAID = "The user has also said"
_OUTPUT = "The run's output"
_MANAGERS_OUTPUT = "A program reads the answer. Give it as the `output` of `finish`, which you must call yourself."
_TASKS_OUTPUT = "A program reads the answer to the goal. Give it as the `output` of `task_complete`."
_MAYBE_LAST = "The tasks after yours may be skipped. If you can answer the goal, give `task_complete` its `output`."


class Briefer:
    def __init__(self, setup: Setup, journal: LiveJournal, gateway: Gateway, files: Files, recalled: Recalled) -> None:
        self._team, self._check = setup.team, setup.check()
        self._journal, self._state = journal, journal.state
        self._gateway, self._files, self._recalled = gateway, files, recalled
        self._listed = -1, ""

    async def lead(self, manager: Agent) -> str:
        state, short = self._state, self._short(manager)
        budget = (
            f"${state.budget.usd:g}, {state.budget.tokens:,} tokens, {state.budget.minutes:g} minutes, "
            f"and {state.budget.steps_per_task} steps a task."
        )
        return _sections(
            {
                "Goal": state.started.goal,
                **self._documents(manager),
                _LESSONS: self._recalled.lessons(manager.name),
                "Tasks that the user has fixed, which are planned already": "\n".join(
                    f"- {t.task.id} ({t.task.agent}): {one_line(t.task.description, 300)}"
                    for t in islice(state.tasks.values(), 100)
                ),
                **self._files.instructions(self._room(manager) // 4),
                "Check": self._checks("", _SHORT_BASELINE // 2 if short else _MOST_BASELINE, short),
                _OUTPUT: "" if self._team.output is None else _MANAGERS_OUTPUT,
                "Knowledge": self._knowledge(manager),
                "Budget": "" if short else budget,
                "Workspace": workspace_facts(self._team, state.git),
                "Files in the workspace": self._listing(),
                "Notes from memory": await self._recalled.notes(state.started.goal, _SHORT_NOTES if short else None),
            }
        )

    async def task(self, task: Task, model: str = "", owes: OwedOutput | None = None) -> tuple[str, dict[str, str]]:
        """The brief, and the versions of the files that it shows. `model` replaces the agent's."""
        state, agent = self._state, self._state.agents[task.agent]
        agent = replace(agent, model=model) if model else agent
        short, room = self._short(agent), self._room(agent)
        earlier = [state.tasks[id] for id in dict.fromkeys(task.needs + task.behind)]
        notes = await self._recalled.notes(
            f"{task.description}\n{state.started.goal}", _SHORT_NOTES if short else None, known=earlier
        )
        # In a run of several tasks, the goal names files that this one may have nothing to do with.
        named = self._files.named_in(task.description + (f"\n{state.started.goal}" if len(state.tasks) == 1 else ""))
        needed = [*task.inputs, *task.outputs, *named] if "read_file" in agent.commands else []
        files, seen = self._files.small_ones(needed, room // 2)
        sections = self._assignment(task, "Your task", agent) | {
            "Results of earlier tasks": task_lines(state, earlier, room),
            "Workspace": workspace_facts(self._team, state.git),
            "Files in the workspace": self._listing(),
            "Knowledge": self._knowledge(agent),
            "Notes from memory": notes,
            _OUTPUT: (_TASKS_OUTPUT if owes.required else _MAYBE_LAST) if owes else "",
            "Earlier attempts at this task": _earlier_attempts(state.tasks[task.id].failures, short),
            "Check": self._checks(task.check, _SHORT_BASELINE if short else _MOST_BASELINE, short),
            "The text of the files that the task names": files,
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
        steps = [step for exchange in self._journal.transcripts[author.id].exchanges for step in exchange.steps()]
        shown = await evidence(self._state, self._files, author, steps, summary, self._check, room, short)
        if author.owes and "output" in (handed_in := author.pending[0].args):
            for heading, value in (("Schema of the run's output", author.owes.schema), (_OUTPUT, handed_in["output"])):
                shown[heading] = clip(msgspec.json.encode(value).decode(), room // 2)
        return _sections(assignment | shown)

    def question(self, asker: Thread, agent: Agent, question: str) -> str:
        own = [task for task in self._state.tasks.values() if task.task.agent == agent.name or agent.role == "manager"]
        return _sections(
            {
                "Goal": self._state.started.goal,
                **self._documents(agent),
                _LESSONS: self._recalled.lessons(agent.name, question),
                _SAID: "\n".join(said_for(self._state, agent.name)),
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
        contexts = {thread.context for thread in self._journal.open_threads()} - {""}
        cards = {name: self._files.text(card_path(name)) for name in sorted(contexts)}
        reflector = self._state.agent_in("reflector")
        lessons = {_LESSONS: self._recalled.lessons(reflector.name)} if reflector else {}
        return _sections({**digest(self._state, self._journal.transcripts, cards, time.time()), **lessons})

    def _assignment(self, task: Task, heading: str, reader: Agent) -> dict[str, str]:
        template = task.template and self._files.text(template_path(task.template))
        instructions = self._files.instructions(self._room(reader) // 4)
        # What all tasks have in common comes first, so that a provider's cache serves it to the next one too.
        common = {} if self._short(reader) else instructions
        return {
            "Goal": self._state.started.goal,
            **self._documents(reader),
            **common,
            heading: "" if task.description == WHOLE_GOAL else task.description,
            _LESSONS: self._recalled.lessons(reader.name, task.description, about=task.agent),
            _SAID: "\n".join(said_for(self._state, task.agent, task)),
            **instructions,
            "Instructions for subfolders": "\n\n".join(self._state.tasks[task.id].instructions.values()),
            "Inputs": some_of(task.inputs, _MOST_PATHS),
            "Outputs": some_of(task.outputs, _MOST_PATHS),
            "Template that Markdown outputs must follow": template,
            "Schema that JSON outputs must fit": msgspec.json.encode(task.schema).decode() if task.schema else "",
        }

    def _documents(self, reader: Agent) -> dict[str, str]:
        return self._files.attached.section(self._state.started.attachments, self._room(reader) // 2)

    def _checks(self, own: str, room: int, short: bool) -> str:
        """What will be run on the work, and how the team's check went before it."""
        team, baseline = self._check, self._state.baseline
        due = f"Once all tasks are done, Crew runs this, and it must pass: {team}" if team else ""
        due = f"When you hand in, Crew runs: {own}" if own else due
        if short and baseline and own in ("", team):
            return baseline_result(baseline, room)
        return "\n".join(filter(None, [due, baseline_result(baseline, room, named=own or team)]))

    def _knowledge(self, agent: Agent) -> str:
        if not self._team.knowledge or "recall" not in agent.commands:
            return ""
        names = some_of([PurePath(path).name for path in self._team.knowledge])
        return f"`recall` searches the user's reference documents, from: {names}."

    def _short(self, agent: Agent) -> bool:
        return self._gateway.serving(agent.model).endpoint.short

    def _room(self, agent: Agent) -> int:
        """In characters, at one to a token: about a quarter of the agent's window."""
        return min(self._gateway.serving(agent.model).room, _MOST_ROOM)

    def _listing(self) -> str:
        if self._listed[0] != (changed := len(self._state.files)):
            self._listed = changed, self._files.listing()
        return self._listed[1]


def _earlier_attempts(failures: list[Retried], short: bool) -> str:
    """A small model is not shown what was tried, since it would copy that."""
    if not failures:
        return ""
    last, number = failures[-1], len(failures)
    kept = f", but for those to {', '.join(last.left)}" if last.left else ""
    advice = f"Its changes have been taken back{kept}. Look afresh, and take another approach."
    if short:
        return f"Attempt {number} failed: {one_line(last.reason, 200)}\n{advice}"
    older = [f"Attempt {n} failed: {one_line(each.reason, 300)}" for n, each in enumerate(failures[:-1], 1)]
    return "\n".join([*older[-3:], f"Attempt {number} failed: {last.reason}", last.tried, advice])


def _sections(sections: Mapping[str, str]) -> str:
    return "\n\n".join(f"# {heading}\n{text}" for heading, text in sections.items() if text)
