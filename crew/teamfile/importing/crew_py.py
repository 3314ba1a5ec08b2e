"""Reads a CrewAI project's crew.py, and lays what it sets over the entries of agents.yaml and tasks.yaml."""

import ast
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crew.protocols.errors import CrewError
from crew.protocols.text import plain_name
from crew.teamfile.importing.draft import Draft, listed, unique_name, words
from crew.teamfile.importing.source import Instance, Source, Unknown, as_list

Entries = dict[str, dict[str, Any]]
_PROCESSES = ("sequential", "hierarchical")
_MODEL_CLASSES = {"LLM": "", "ChatOpenAI": "", "ChatAnthropic": "anthropic/", "ChatGroq": "groq/"}


@dataclass
class Definition:
    """A crew's agents, and its tasks in their order, with the keys of CrewAI's YAML files."""

    agents: Entries
    tasks: Entries
    manager: dict[str, Any] | None = None  # in a hierarchical crew


class Script:
    """A Python file that makes a `Crew(...)`."""

    def __init__(self, path: Path, draft: Draft) -> None:
        self.path, self._draft = path, draft
        self._source = source = Source(_parse(path))
        calls = [
            node
            for node in ast.walk(source.tree)
            if isinstance(node, ast.Call) and source.name(node.func) == "Crew" and not isinstance(node.func, ast.Call)
        ]
        if not calls:
            raise CrewError(f"{path} has no Crew(...). Give the file that has, or the folder of agents.yaml.")
        self._call = min(calls, key=lambda call: call.lineno)
        if len(calls) > 1:
            draft.notes.append(f"{path.name} makes {len(calls)} crews. The one at line {self._call.lineno} was read.")
        self._class = next((s for s in source.scopes(self._call) if isinstance(s, ast.ClassDef)), source.tree)
        self._yaml: dict[str, Entries] = {}
        self._keys: dict[Instance, str] = {}

    def config_file(self, kind: str) -> Path:
        """Where @CrewBase looks for the YAML file of the `agents` or `tasks`."""
        for node in ast.iter_child_nodes(self._class):
            match node:
                case ast.Assign([ast.Name(name)], ast.Constant(str(path))) | ast.AnnAssign(
                    ast.Name(name), _, ast.Constant(str(path))
                ) if name == f"{kind}_config":
                    return self.path.parent / path
        return self.path.parent / "config" / f"{kind}.yaml"

    def define(self, agents: Entries, tasks: Entries) -> Definition:
        self._yaml = {"Agent": agents, "Task": tasks}
        self._source.given = {"agents_config": agents, "tasks_config": tasks} | {name: name for name in _PROCESSES}
        marked = {f"{kind}s": list(self._marked(kind).values()) for kind in ("agent", "task")}
        self._source.inherited = {name: members for name, members in marked.items() if members}
        settings = dict(self._source.value(self._call).arguments)

        steps = self._members("Task", settings.pop("tasks", Unknown("tasks", self._call.lineno)))
        members = self._members("Agent", settings.pop("agents", Unknown("agents", self._call.lineno)))
        leader = settings.get("manager_agent")
        manager = self._manager(settings)
        named = [self._find("Agent", self._merged(step).get("agent"), members) for step in steps]
        members = [
            each for each in dict.fromkeys([*members, *named]) if each and (manager is None or each is not leader)
        ]
        definition = Definition(self._entries(members), self._entries(steps), manager)
        for step, agent in zip(steps, named, strict=True):
            self._link(definition.tasks[self._keys[step]], agent, steps)
        for key, entry in (*definition.agents.items(), *definition.tasks.items()):
            self._settle(f"'{key}'", entry)

        used = {self._config_key(each) for each in (*members, *steps, leader) if isinstance(each, Instance)}
        unused = [key for key in (*agents, *tasks) if key not in used | set(self._keys.values())]
        self._draft.drop(f"the YAML files, as the crew in {self.path.name} is not seen to use them", unused)
        hooks = [
            name for mark in ("before_kickoff", "after_kickoff") for name in self._source.marked(self._class, mark)
        ]
        self._draft.drop(f"the crew in {self.path.name}", [*(key for key in settings if key != "verbose"), *hooks])
        self._note_later_changes()
        return definition

    def _note_later_changes(self) -> None:
        for node in ast.walk(self._source.tree):
            match node:
                case ast.Attribute(owner, "context" | "tools" | "agent" | "process" as key, ast.Store()):
                    if self._source.name(owner) != "self":
                        self._unknown(f"The effect of setting `{key}`", Unknown(key, node.lineno), "It is left out.")

    def _marked(self, decorator: str) -> dict[str, Any]:
        values = {name: self._source.value(node) for name, node in self._source.marked(self._class, decorator).items()}
        for name, value in values.items():
            if isinstance(value, Instance):
                value.label = name
        return values

    def _unknown(self, what: str, value: Any, outcome: str) -> None:
        line = value.line if isinstance(value, Unknown | Instance) else self._call.lineno
        self._draft.notes.append(f"{self.path.name}:{line}: {what} cannot be known without running it. {outcome}")

    def _members(self, kind: str, given: Any) -> list[Instance]:
        """The crew's agents or tasks. If none can be read, all that the project defines."""
        known = [each for each in as_list(given) if _is(kind, each)]
        others = [each for each in as_list(given) if each not in known]
        if known or not others:
            for other in others:
                self._unknown(f"A part of the crew's {kind.lower()}s", other, "It is left out: add it by hand.")
            return list(dict.fromkeys(known))
        self._unknown(f"The list of {kind.lower()}s", others[0], "All that are defined were taken, in their order.")
        marked = [each for each in self._marked(kind.lower()).values() if _is(kind, each)]
        return marked or [Instance(kind, 0, {"config": entry}, key) for key, entry in self._yaml[kind].items()]

    def _manager(self, settings: dict[str, Any]) -> dict[str, Any] | None:
        process = settings.pop("process", "sequential")
        if process not in _PROCESSES:
            self._unknown("The process", process, "It is taken as sequential. Add a `manager` if it is hierarchical.")
        if process != "hierarchical":
            return None
        agent, llm = settings.pop("manager_agent", None), settings.pop("manager_llm", None)
        if agent and not _is("Agent", agent):
            self._unknown("The manager_agent", agent, "Crew's own manager stands in.")
        entry = self._merged(agent) if _is("Agent", agent) else {"llm": llm}
        entry.pop("allow_delegation", None)
        self._settle("the manager", entry)
        return entry

    def _config_key(self, made: Instance) -> str:
        config = made.arguments.get("config")
        return next((key for key, entry in self._yaml.get(made.name, {}).items() if entry is config), "")

    def _merged(self, made: Instance) -> dict[str, Any]:
        """Its keys. As in CrewAI, an argument overrides the YAML file's, unless it is None."""
        arguments = {key: value for key, value in made.arguments.items() if value is not None}
        if not isinstance(config := arguments.pop("config", {}), dict):
            self._unknown(f"The config of '{made.label}'", config, "The YAML entry of that name, if any, was used.")
            config = self._yaml[made.name].get(made.label, {})
        return {**config, **arguments}

    def _entries(self, members: list[Instance]) -> Entries:
        entries: Entries = {}
        for made in members:
            entry = self._merged(made)
            names = (self._config_key(made), made.label, entry.get("role"))
            free = next((name for name in names if name and isinstance(name, str) and name not in entries), "")
            self._keys[made] = key = free or unique_name("", entries, made.name.lower())
            entries[key] = entry
        return entries

    def _find(self, kind: str, reference: Any, members: list[Instance]) -> Instance | None:
        """The agent or task that is meant. A YAML file names one by its method."""
        if not isinstance(reference, str):
            return reference if _is(kind, reference) else None
        known = [each for each in (*self._marked(kind.lower()).values(), *members) if _is(kind, each)]
        names = {self._config_key(each): each for each in known} | {each.label: each for each in known}
        return next((each for name, each in names.items() if name and plain_name(name) == plain_name(reference)), None)

    def _link(self, task: dict[str, Any], agent: Instance | None, steps: list[Instance]) -> None:
        """Puts the keys of a task's agent and context in their places."""
        if agent:
            task["agent"] = self._keys.get(agent)  # none if it is the manager, who hands the task on
        if task.get("context") is not None:
            found = [(self._find("Task", each, steps), each) for each in as_list(task["context"])]
            task["context"] = [self._keys.get(step, step.label) if step else each for step, each in found]

    def _settle(self, owner: str, entry: dict[str, Any]) -> None:
        """Leaves only plain data in an entry, but for the classes of its tools."""
        entry.pop("verbose", None)
        if "tools" in entry:
            entry["tools"] = self._tools(owner, entry["tools"])
        if "llm" in entry:
            entry["llm"] = self._model(entry["llm"])
        for key, value in list(entry.items()):
            if key != "tools" and (unknown := _unknown_in(value)):
                del entry[key]
                if key in ("output_pydantic", "output_json"):
                    self._draft.notes.append(
                        f"The {key} of {owner} is left out. Give it a .json output and a `schema`."
                    )
                else:
                    self._unknown(f"The {key} of {owner}", unknown, "It is left out.")

    def _tools(self, owner: str, given: Any) -> list[Any]:
        methods = self._marked("tool")
        tools: list[Any] = []
        for item in as_list(given):
            for tool in as_list(methods.get(item, item) if isinstance(item, str) else item):
                if isinstance(tool, Unknown) and not tool.name:
                    self._unknown(f"A part of the tools of {owner}", tool, "Add what it needs to its `commands`.")
                else:
                    tools += [tool] if isinstance(tool, Instance | Unknown) else listed(tool)
        return tools

    def _model(self, llm: Any) -> Any:
        if isinstance(llm, str):
            llm = self._marked("llm").get(llm, llm)
        if not isinstance(llm, Instance) or llm.name not in _MODEL_CLASSES:
            return llm
        settings = dict(llm.arguments)
        name = settings.pop("model", None) or settings.pop("model_name", None) or settings.pop("0", None)
        if not isinstance(name, str):
            return llm
        plain = {key: None if _unknown_in(value) else value for key, value in settings.items()}
        return plain | {"model": _MODEL_CLASSES[llm.name] + words(name)}


def _parse(path: Path) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):  # such as for a stray backslash in a prompt
            return ast.parse(path.read_bytes())
    except SyntaxError as error:
        raise CrewError(f"{path}:{error.lineno or 1}: This is not valid Python: {error.msg}.") from None
    except (OSError, ValueError, RecursionError, MemoryError) as error:
        raise CrewError(f"{path} cannot be read: {error}.") from None


def _is(kind: str, value: Any) -> bool:
    return isinstance(value, Instance) and value.name == kind


def _unknown_in(value: Any) -> Instance | Unknown | None:
    if isinstance(value, list | dict):
        return next(filter(None, map(_unknown_in, value.values() if isinstance(value, dict) else value)), None)
    return value if isinstance(value, Instance | Unknown) else None
