"""CrewAI's agents.yaml and tasks.yaml, as a team with a fixed plan."""

import re
from datetime import date
from pathlib import Path
from typing import Any

from crew.protocols.errors import CrewError
from crew.protocols.records import ALL, HUMAN
from crew.protocols.text import plain_name
from crew.roles.catalog import NAMEABLE, in_groups, make_agent
from crew.teamfile.importing.draft import RESERVED, Draft, listed, paragraphs, unique_name, words
from crew.teamfile.importing.llm import add_model
from crew.teamfile.variables import map_text, texts

_PLACEHOLDER = re.compile(r"\{([^\W\d](?:[\w -]{0,60}\w)?)\}")
_TOOLS = {  # a pattern on a tool's name, and the commands that do its job
    r"serper|tavily|brave|duckduckgo|exa_?search|google_?search|web_?search|^search(_?tool)?$": ("web_search",),
    r"scrape|crawl|website|browser": ("browse",),
    r"code_?interpreter": in_groups("executing"),
    r"(file|directory)_?(read|writ)": (),  # every agent has these
}
_RESULT_INSTRUCTIONS = (
    "Write your result to the task's output file. If it has none, give the whole result as your summary."
)
_LOOK_BACK = 20  # how many earlier tasks one with no `context` waits for, and gets the results of


def from_crewai(agents: Path, tasks: Path | None) -> Draft:
    draft = Draft("imported")
    crew = _Crew(draft)
    for key, agent in _entries(agents, "agents", draft).items():
        crew.add_agent(key, agent)
    if not crew.agents:
        raise CrewError(f"{agents} has no agents. Each is a name, with its role, goal and backstory under it.")
    entries = _entries(tasks, "tasks", draft) if tasks else {}
    for key, task in entries.items():
        crew.add_task(key, task, len(entries))
    if not crew.plan:
        crew.agents["manager"] = {}
        draft.notes.append("There are no tasks, so the team has a manager. Give `crew run` a goal for it to plan.")
    crew.share_model()
    goal = "Complete the planned tasks." if crew.plan else "Reach the goals of the team's agents."
    draft.team = {"goal": goal} | _with_inputs({"agents": crew.agents, "plan": crew.plan}, draft)
    draft.notes.append(
        "Python is not read: tools, models, agents and task order that crew.py sets are not carried over."
    )
    return draft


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

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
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

    def _add_tools(self, agent: str, tools: Any) -> None:
        for tool in listed(tools):
            commands = next((names for pattern, names in _TOOLS.items() if re.search(pattern, tool.lower())), None)
            if commands is None or not set(NAMEABLE) >= set(commands):
                self.draft.drop(f"the tools of '{agent}'", [tool.partition("\n")[0]])
            else:
                self._grant(agent, commands)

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
