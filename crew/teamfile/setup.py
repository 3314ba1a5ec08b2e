"""One team with its models. Runs store it, so it holds no secret and its field names must not change."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import Field, InstanceOf, ValidationError

from crew.memory.env_file import read_env_file
from crew.protocols.errors import CrewError
from crew.protocols.lenient import Spec
from crew.protocols.records import Agent, Budget
from crew.protocols.tasks import MAX_ATTEMPTS, FixedTaskSpec
from crew.protocols.text import plain_name, suggest
from crew.roles.catalog import make_agent
from crew.teamfile.placeholders import fill, fill_command
from crew.teamfile.program import NO_PROGRAM, Program
from crew.teamfile.providers import PROVIDERS, split_name
from crew.teamfile.schema import LOCAL, BudgetSpec, McpSpec, ModelSpec, TeamSpec
from crew.teamfile.variables import SECRET_NAME, VARIABLE, expand, map_text, secret_parts, texts, with_defaults

DEFAULT_USD = 2.0
X_KEYS = ("X_API_KEY", "X_API_SECRET", "X_ACCESS_TOKEN", "X_ACCESS_TOKEN_SECRET")


class Setup(Spec):
    name: str
    file: Path | None = None  # None for a built-in team, or one in code
    mcp_file: Path | None = None  # the .mcp.json that the team's servers were taken from
    in_code: bool = False
    has_program_hooks: bool = False  # so that a resume cannot drop them unnoticed
    models: dict[str, ModelSpec]
    team: TeamSpec
    program: InstanceOf[Program] = Field(default_factory=lambda: NO_PROGRAM, exclude=True, repr=False)

    @property
    def folder(self) -> Path:
        return self.file.parent if self.file else Path.cwd()

    @property
    def own_files(self) -> tuple[Path, ...]:
        """The files that define the team, which its agents may not change."""
        return tuple(Path(file) for file in (self.file, self.mcp_file, *self.team.tools) if file)

    def override(
        self,
        *,
        model: str | None = None,
        inputs: Mapping[str, object] | None = None,
        check: str | None = None,
        protect: Sequence[str] = (),
        usd: float | None = None,
        tokens: int | None = None,
        minutes: float | None = None,
        attempts: int | None = None,
        output: dict[str, Any] | None = None,
    ) -> Self:
        """A copy with the command line's flags applied."""
        changes: dict[str, object] = {
            "inputs": self.team.inputs | {self._input(name): _text(value) for name, value in (inputs or {}).items()},
            "check": self.team.check if check is None else check,
            "output": self.team.output if output is None else output,
            "protect": list(dict.fromkeys([*self.team.protect, *protect])),
            "budget": self._budget_with(usd=usd, tokens=tokens, minutes=minutes),
        }
        if attempts is not None:
            if not 1 <= attempts <= MAX_ATTEMPTS:
                raise CrewError(f"{self._flag('attempts')} takes a number from 1 to {MAX_ATTEMPTS}.")
            plan = [task.model_copy(update={"attempts": None}) for task in self.team.plan]
            changes |= {"attempts": attempts, "plan": plan}
        models = self._models_with(model.strip()) if model else self.models
        return self.model_copy(update={"models": models, "team": self.team.model_copy(update=changes)})

    def _flag(self, name: str | int) -> str:
        """As the caller wrote it: on the command line, or as a keyword."""
        return f"--{name}" if self.program is NO_PROGRAM else f"`{name}`"

    def _input(self, name: str) -> str:
        declared = {plain_name(key): key for key in self.team.inputs}
        if plain_name(name) not in declared:
            where = f'in crew.Team(inputs={{"{name}": None}})' if self.in_code else "under 'inputs' in a team file"
            advice = suggest(name, self.team.inputs) if declared else f"Declare it {where}."
            raise CrewError(f"The team '{self.name}' has no input '{name}'. {advice}")
        return declared[plain_name(name)]

    def _budget_with(self, **flags: float | None) -> BudgetSpec:
        given = {name: value for name, value in flags.items() if value is not None}
        try:
            return BudgetSpec.model_validate(self.team.budget.model_dump() | given)
        except ValidationError as error:
            faults = [f"{self._flag(it['loc'][0])} {it['msg'].removeprefix('Input ')}." for it in error.errors()]
            raise CrewError(" ".join(faults)) from None

    def _models_with(self, model: str) -> dict[str, ModelSpec]:
        default = self.models["default"]
        by_name = (key for key, spec in self.models.items() if model in (spec.name, f"{spec.provider}:{spec.name}"))
        entry = plain_name(model) if plain_name(model) in self.models else next(by_name, None)
        if entry == "default":
            return self.models
        if entry:  # a fallback to `default` would now lead back to where it began
            models = {
                key: spec.model_copy(update={"fallback": ""}) if spec.fallback == "default" else spec
                for key, spec in self.models.items()
            }
            return models | {"default": models[entry]}
        if model.startswith(LOCAL) or default.name.startswith(LOCAL):
            return self.models | {"default": ModelSpec(name=locate_model(model, Path.cwd()))}
        return self.models | {"default": self._renamed(default, model)}

    def _renamed(self, spec: ModelSpec, model: str) -> ModelSpec:
        """The entry for another model: on the same server, unless the name starts with another provider's."""
        stale = {"price", "context_tokens"} if spec.name else set()  # said of the old model
        provider = spec.provider
        if not spec.base_url and (provider not in (None, "openai") or not self._has_openai_address()):
            provider = provider or split_name(spec.name)[0] or ("anthropic" if spec.api == "messages" else None)
            if (named := split_name(model)[0]) and named != (provider or "openai"):
                stale |= {"api_key_env", "api", *(("params", "rpm", "tpm") if spec.name or provider else ())}
            provider = named or provider
        return ModelSpec.model_validate(spec.model_dump(exclude=stale) | {"name": model, "provider": provider})

    def _has_openai_address(self) -> bool:
        variables = read_env_file(self.folder / ".env").variables | dict(os.environ)
        return bool(variables.get(PROVIDERS["openai"].url_variable, "").strip())

    def fill(self, text: str) -> str:
        return fill(text, self.team.inputs)

    def goal(self, given: str | None) -> str:
        if goal := (given or "").strip() or self.team.goal.strip():
            return self.fill(goal)
        if self.team.plan and (self.file or self.in_code):
            return "Complete the planned tasks."
        example = 'crew run "{}"' if self.program is NO_PROGRAM else 'team.run("{}")'
        advice = f"Give one, as in: {example.format('Write a haiku to haiku.md')}"
        raise CrewError(f"The team '{self.name}' needs a goal. {advice}")

    def check(self) -> str:
        """The team's check, with its inputs filled in."""
        return fill_command(self.team.check, self.team.inputs)

    def setup_command(self) -> str:
        """The sandbox's `setup`, with its inputs filled in."""
        return fill_command(self.team.sandbox.setup, self.team.inputs).strip()

    def agents(self) -> list[Agent]:
        return [
            make_agent(
                name,
                role=spec.role,
                prompt=self.fill(spec.prompt),
                instructions=self.fill(spec.instructions),
                commands=spec.commands,
                model=spec.model,
                count=spec.count,
                writable=spec.writable,
            )
            for name, spec in self.team.agents.items()
        ]

    def plan(self) -> list[FixedTaskSpec]:
        return [self._task(task) for task in self.team.plan] if self.team.inputs else list(self.team.plan)

    def _task(self, task: FixedTaskSpec) -> FixedTaskSpec:
        filled = map_text(task.model_dump(exclude={"check", "when", "json_schema"}), self.fill)
        commands = {key: fill_command(getattr(task, key), self.team.inputs) for key in ("check", "when")}
        return task.model_copy(update=filled | commands)

    def budget(self) -> Budget:
        spec = self.team.budget
        return Budget(DEFAULT_USD if spec.usd is None else spec.usd, spec.tokens, spec.minutes, spec.steps_per_task)

    def model(self, entry: str, environ: Mapping[str, str]) -> ModelSpec:
        return ModelSpec.model_validate(expand(self.models[entry].model_dump(), environ, f"The model '{entry}'"))

    def server(self, name: str, environ: Mapping[str, str]) -> McpSpec:
        return McpSpec.model_validate(expand(self._server(name, environ), environ, self.server_label(name)))

    def _server(self, name: str, environ: Mapping[str, str]) -> Any:
        """Only a .mcp.json has defaults: in a team file, ${VAR:-default} may be meant for a shell."""
        spec = self.team.mcp[name].model_dump()
        return map_text(spec, lambda text: with_defaults(text, environ)) if self.mcp_file else spec

    def server_label(self, name: str) -> str:
        """How an error about a server starts."""
        return f"The MCP server '{name}'" + (f" of {self.mcp_file}" if self.mcp_file else "")

    def granted(self) -> set[str]:
        """The commands that the file gives to some agent by name."""
        return {name for agent in self.team.agents.values() for name in agent.commands or ()}

    def secret_names(self, environ: Mapping[str, str]) -> tuple[str, ...]:
        """The environment variables whose values are secrets."""
        names = {"CREW_TOKEN", *filter(SECRET_NAME.search, environ)}
        names.update(entry.key_variable for entry in PROVIDERS.values() if entry.key_variable)
        names.update(X_KEYS if "post_tweet" in self.granted() else ())
        names.update(spec.api_key_env for spec in self.models.values() if spec.api_key_env)
        specs = [spec.model_dump() for spec in self.models.values()]
        specs += [self._server(name, environ) for name in self.team.mcp]
        for _, label, text in texts([*specs, self.team.sandbox.env]):
            names.update(VARIABLE.findall(" ".join(secret_parts(label, text))))
            names.update(name for name in VARIABLE.findall(text) if secret_parts(name, environ.get(name, "")))
        return tuple(sorted(names))


def _text(value: object) -> str | None:
    """An input's value. None stays an input with no value."""
    if isinstance(value, bool | dict | list | tuple):
        return json.dumps(value, ensure_ascii=False, default=str)
    return None if value is None else str(value)


def locate(text: str, folder: Path) -> str:
    """Make a path absolute. Anything else, such as a hub repo, is returned unchanged."""
    path = beside(text, folder)
    return str(path) if text.startswith((".", "~")) or (text and os.path.exists(path)) else text  # noqa: PTH110


def locate_model(name: str, folder: Path) -> str:
    return LOCAL + locate(name.removeprefix(LOCAL).strip(), folder) if name.startswith(LOCAL) else name


def beside(text: str, folder: Path) -> Path:
    # os.path, since pathlib raises for an unknown ~user or a name that is too long.
    return Path(os.path.normpath(folder / os.path.expanduser(text.strip().replace("\\", "/"))))  # noqa: PTH111
