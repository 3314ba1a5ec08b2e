"""A CrewAI project's agents.yaml, tasks.yaml and crew.py, as a team."""

import re
from datetime import date
from pathlib import Path
from typing import Any

from crew.protocols.errors import CrewError
from crew.protocols.records import ALL, HUMAN
from crew.protocols.text import plain_name
from crew.roles.catalog import in_groups, make_agent
from crew.teamfile.importing.crew_py import Definition, Script
from crew.teamfile.importing.draft import RESERVED, Draft, listed, paragraphs, unique_name, words
from crew.teamfile.importing.llm import add_model
from crew.teamfile.importing.source import Instance, Unknown, as_list
from crew.teamfile.importing.tools import advice, commands_of_class, commands_of_name
from crew.teamfile.variables import map_text, texts

_PLACEHOLDER = re.compile(r"\{([^\W\d](?:[\w -]{0,60}\w)?)\}")
_RESULT_INSTRUCTIONS = (
    "Write your result to the task's output file. If it has none, give the whole result as your summary."
)
_LOOK_BACK = 20  # how many earlier tasks one with no `context` waits for, and gets the results of


def from_crewai(agents: Path | None, tasks: Path | None, script: Path | None) -> Draft:
    draft = Draft("imported")
    definition = _define(agents, tasks, script, draft)
    crew = _Crew(draft, managed=definition.manager is not None)
    for key, agent in definition.agents.items():
        crew.add_agent(key, agent)
    if not crew.agents and not agents:
        raise CrewError(f"The agents of {script} cannot be known without running it, and it has no agents.yaml.")
    if not crew.agents:
        raise CrewError(f"{agents} has no agents. Each is a name, with its role, goal and backstory under it.")
    for key, task in definition.tasks.items():
        crew.add_task(key, task, len(definition.tasks))
    goal = "Complete the planned tasks." if crew.plan else "Reach the goals of the team's agents."
    if not crew.plan:
        draft.notes.append("There are no tasks, so the team has a manager. Give `crew run` a goal for it to plan.")
    if definition.manager is not None or not crew.plan:
        crew.add_manager(definition.manager or {})
    crew.share_model()
    draft.team = {"goal": goal} | _with_inputs({"agents": crew.agents, "plan": crew.plan}, draft)
    return draft


def _define(agents: Path | None, tasks: Path | None, path: Path | None, draft: Draft) -> Definition:
    """The crew as crew.py makes it, or as the YAML files alone describe it if that cannot be read."""
    script, cause = None, "No crew.py was found."
    try:
        script = Script(path, draft) if path else None
    except CrewError as error:
        if not agents:
            raise
        cause = str(error)
    entries = []
    for kind, file in (("agents", agents), ("tasks", tasks)):
        if script and script.config_file(kind).is_file():
            file = script.config_file(kind)
        entries.append(_entries(file, kind, draft) if file else {})
    if script:
        try:
            return script.define(*entries)
        except RecursionError:
            raise CrewError(f"{path} is nested too deeply to be read. Import a copy of its YAML files alone.") from None
    draft.notes.append(f"{cause} The process, tools, agents and task order that Python sets are not carried over.")
    return Definition(entries[0], entries[1])


def _entries(path: Path, kind: str, draft: Draft) -> dict[str, dict[str, Any]]:
    """A file's agents or tasks by name, even if they are nested under a heading or in a list."""
    root = draft.read(path) or {}
    if isinstance(root, dict) and isinstance(root.get(kind), dict | list) and not _is_entry(root[kind]):
        draft.drop(path.name, [key for key in root if key != kind])
        root = root[kind]
    if isinstance(root, list):
        items, root = root, {}
        for number, item in enumerate(items, 1):
            named = words(item.get("id") or item.get("name")) if isinstance(item, dict) else ""
            alone = isinstance(item, dict) and len(item) == 1 and not _is_entry(item)
            root |= item if alone else {named if named and named not in root else f"{kind[:-1]}_{number}": item}
    if not isinstance(root, dict):
        raise CrewError(f"{path}:1: This should hold {kind} by name, each with its keys under it.")
    draft.drop(path.name, [key for key, entry in root.items() if not _is_entry(entry)])
    return {key: {plain_name(k): v for k, v in entry.items()} for key, entry in root.items() if _is_entry(entry)}


def _is_entry(value: Any) -> bool:
    keys = ("role", "goal", "backstory", "description", "expected_output")
    return isinstance(value, dict) and any(plain_name(key) in keys and words(value[key]) for key in value)


def _is_on(value: Any) -> bool:
    return words(value).lower() in ("true", "yes", "on")


def _stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"[^\W\d_]{4,}", text.casefold())} - {"agent", "task"}


class _Crew:
    """Builds the team. Each `add_` method pops the keys that it converts, and notes the rest as dropped."""

    def __init__(self, draft: Draft, managed: bool) -> None:
        self.draft = draft
        self._managed = managed
        self.agents: dict[str, dict[str, Any]] = {}
        self.plan: list[dict[str, Any]] = []
        self._names: dict[str, str] = {}  # of agents, by key or role
        self._tasks: dict[str, dict[str, Any]] = {}  # by key
        self._descriptions: set[tuple[str, ...]] = set()
        self._sequential = 0  # how many tasks come before the present group of async ones

    def add_agent(self, key: str, entry: dict[str, Any]) -> None:
        name = self._names[plain_name(key)] = unique_name(key, (*RESERVED, *self.agents), "agent")
        if name != plain_name(key):
            self.draft.notes.append(f"The agent '{key}' is now '{name}'.")
        self._names.setdefault(plain_name(words(entry.get("role"))) or name, name)
        parts = [(f"Your {part}: ", entry.pop(part, None)) for part in ("role", "goal", "backstory", "description")]
        self.agents[name] = {"prompt": paragraphs(*parts) or f"Your role: {key}", "instructions": _RESULT_INSTRUCTIONS}
        if llm := entry.pop("llm", None) or entry.pop("model", None):
            self.agents[name]["model"] = add_model(llm, self.draft)
        if _is_on(entry.pop("allow_code_execution", None)):
            self._grant(name, in_groups("executing"))
        self._add_tools(name, entry.pop("tools", None))
        self.draft.drop(f"the agent '{key}'", entry)

    def add_manager(self, entry: dict[str, Any]) -> None:
        """Crew's manager, with the persona and model of CrewAI's. It plans the tasks if one of them has no agent."""
        parts = [(f"Your {part}: ", entry.pop(part, None)) for part in ("role", "goal", "backstory")]
        if any("agent" not in task for task in self.plan):
            parts.append(("Plan these tasks, and choose an agent for each that has none:\n\n", _outline(self.plan)))
            self.draft.notes.append("The manager chooses who does a task, so the tasks are in its `instructions`.")
            self.plan = []
        manager = self.agents["manager"] = {"instructions": text} if (text := paragraphs(*parts)) else {}
        if llm := entry.pop("llm", None):
            manager["model"] = add_model(llm, self.draft)
        self.draft.drop("the manager", entry)

    def _add_tools(self, agent: str, tools: Any) -> None:
        for tool in as_list(tools):
            in_python = isinstance(tool, Instance | Unknown)
            if not (name := tool.name if in_python else words(tool).partition("\n")[0]):
                continue
            if (commands := commands_of_class(name) if in_python else commands_of_name(name)) is None:
                owner = f" of '{agent}'" if agent else ""
                cause = ", as what it is cannot be known without running the code" if isinstance(tool, Unknown) else ""
                self.draft.notes.append(f"The tool {name}{owner} is not carried over{cause}. {advice(name)}")
                continue
            for each in [agent] if agent else self.agents:  # any of them may be given a task that names none
                self._grant(each, commands)
            if isinstance(tool, Instance) and tool.arguments:
                self.draft.notes.append(f"The arguments of {name} are left out. Name any file or site in the task.")

    def _grant(self, agent: str, commands: tuple[str, ...]) -> None:
        had = self.agents[agent].get("commands") or make_agent(agent).commands
        self.agents[agent]["commands"] = list(dict.fromkeys([*had, *commands]))

    def add_task(self, key: str, entry: dict[str, Any], total: int) -> None:
        id = unique_name(key, (HUMAN, ALL, *(task["id"] for task in self.plan)), "task")
        text = paragraphs(
            ("", entry.pop("description", None)), ("Expected output: ", entry.pop("expected_output", None))
        )
        gist = tuple(word for word in re.findall(r"\w+", text.casefold()) if word not in ("the", "please"))
        if gist in self._descriptions or not text:  # a plan cannot hold the same task twice
            text = f"{text}\n\nThis is the step '{id}'.".lstrip()
        self._descriptions.add(gist)
        agent = self._agent_for(key, words(entry.pop("agent", None)), text, total)
        self._add_tools(agent, entry.pop("tools", None))
        earlier = self._earlier(key, entry)
        task = self._tasks[plain_name(key)] = {
            "id": id,
            "agent": agent,
            "description": text,
            "after": [task["id"] for task in earlier],
            "inputs": list(dict.fromkeys(path for task in earlier for path in task.get("outputs", ()))),
            "outputs": [self._output(path) for path in listed(entry.pop("output_file", None))],
        }
        self.plan.append({name: value for name, value in task.items() if value})
        self.draft.drop(f"the task '{key}'", entry)

    def _agent_for(self, key: str, named: str, text: str, total: int) -> str:
        if plain_name(named) in self._names:
            return self._names[plain_name(named)]
        if self._managed:
            return ""

        def likeness(name: str) -> int:
            shared = _stems(text) & _stems(self.agents[name]["prompt"])
            return 5 * len(_stems(f"{key} {named}") & _stems(name)) + len(shared)

        in_order = total == len(self.agents) and not named
        guess = list(self.agents)[len(self.plan)] if in_order else max(self.agents, key=likeness)
        cause = f"names the unknown agent '{named}'" if named else "names no agent"
        self.draft.notes.append(f"The task '{key}' {cause}. It went to '{guess}', which is a guess.")
        return guess

    def _earlier(self, key: str, entry: dict[str, Any]) -> list[dict[str, Any]]:
        if not (side_by_side := _is_on(entry.pop("async_execution", None))):
            self._sequential = len(self.plan)
        earlier = self.plan[: self._sequential][-_LOOK_BACK:]
        self._sequential += not side_by_side
        if (context := entry.pop("context", None)) is None:
            return earlier
        names = list(dict.fromkeys(plain_name(name) for text in listed(context) for name in text.split(",")))
        unknown = [name for name in names if name not in self._tasks]
        self.draft.drop(f"the context of '{key}', which can name only earlier tasks", unknown)
        return [self._tasks[name] for name in names if name in self._tasks] or (earlier if unknown else [])

    def _output(self, path: str) -> str:
        parts = re.sub(r"^[A-Za-z]:", "", path).replace("\\", "/").replace("*", "_").split("/")
        inside = "/".join(part for part in parts if part not in ("", ".", "..", "~")) or "output.md"
        if inside != path.removeprefix("./"):
            self.draft.notes.append(f"The output_file {path} is now {inside}, inside the workspace.")
        return inside

    def share_model(self) -> None:
        """A model that every agent names becomes the default, which --model can replace."""
        used = {agent.get("model", "default") for agent in self.agents.values()}
        if len(used) == 1 and "default" not in used:
            self.draft.models = {"default": self.draft.models[used.pop()]}
            for agent in self.agents.values():
                del agent["model"]


def _outline(plan: list[dict[str, Any]]) -> str:
    """The tasks as text, for a manager to plan."""
    return "\n\n".join("\n".join(f"{key}: {', '.join(listed(value))}" for key, value in task.items()) for task in plan)


def _with_inputs(team: dict[str, Any], draft: Draft) -> dict[str, Any]:
    """Declare each placeholder as an input. Its value was set in Python, so it gets a dummy one."""
    spellings: dict[str, str] = {}

    def respell(match: re.Match[str]) -> str:
        return f"{{{spellings.setdefault(plain_name(match[1]), match[1])}}}"

    team = dict(map_text(team, lambda text: _PLACEHOLDER.sub(respell, text)))
    in_paths = {name for at, _, text in texts(team) if at[2:3] == ("outputs",) for name in _PLACEHOLDER.findall(text)}
    inputs = {name: _stand_in(name, name in in_paths) for name in spellings.values()}
    if not inputs:
        return team
    draft.notes.append(f"These inputs have stand-in values: {', '.join(inputs)}. Edit them, or use --input NAME=VALUE.")
    return {"inputs": inputs} | team


def _stand_in(name: str, in_path: bool) -> str:
    phrase = re.sub(r"[_-]", " ", name)
    if phrase.lower() == "current year":
        return str(date.today().year)
    return name.replace(" ", "_") if in_path else f"(your choice of {phrase})"
