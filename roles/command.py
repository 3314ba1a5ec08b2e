"""A command is a typed function: its schema comes from its signature and its docstring."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Literal, Protocol, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.fields import FieldInfo

from crew.protocols.conversation import Tool
from crew.protocols.errors import CommandError
from crew.protocols.ports import AgentContext
from crew.protocols.records import Result, ThreadKind
from crew.protocols.text import approves
from crew.roles.schemas import plain_schema

Action = Callable[..., Awaitable[str | Result]]

# What to do with a call that a crash cut off.
#   read: it has no effect, so run it again.
#   journal: its effects are events, and it skips those that it has recorded; run it again.
#   files: complete the file changes that it recorded, or run it again if there are none.
#   never: tell the agent that it was interrupted.
Recovery = Literal["read", "journal", "files", "never"]
# What a command is useless without. `notes` are texts of the conversation that were cut, dropped or summarised,
# and `python` is a task whose files are all Python.
Need = Literal["", "teammates", "memory", "notes", "python"]
# Roles are given commands by group. A command with none is only for the agents that a team file gives it to.
Group = Literal["", "planning", "reading", "editing", "executing", "web", "teamwork"]

USE_SKILL = "use_skill"


class Command(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def tool(self) -> Tool: ...

    @property
    def recovery(self) -> Recovery: ...

    @property
    def needs_team(self) -> bool: ...

    def check(self, args: dict[str, Any]) -> dict[str, Any]:
        """The arguments as `run` takes them. Raises `CommandError` for bad ones."""

    async def run(self, ctx: AgentContext, args: dict[str, Any]) -> Result: ...


class SharedCommand:
    """Marks a command that every agent has without naming it, unless it has another of that name."""

    tool: Tool
    short_tool: Tool


class Signature:
    """A function's parameters, as a schema for the model and a validator of what it sends."""

    def __init__(self, function: Any, skip: int = 0, parameters: Sequence[inspect.Parameter] | None = None) -> None:
        """Given `parameters`, with their annotations evaluated, it reads only the function's name and docstring."""
        docstring = docstring_parser.parse(inspect.getdoc(function) or "")
        described = {param.arg_name: param.description for param in docstring.params}
        if parameters is None:
            hints = get_type_hints(function, include_extras=True)
            listed = list(inspect.signature(function).parameters.values())[skip:]
            parameters = [p.replace(annotation=hints.get(p.name, Any)) for p in listed]
        self.parameters = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        fields: dict[str, Any] = {
            f"field_{p.name}": _field(p, p.annotation, described.get(p.name)) for p in self.parameters
        }
        config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)
        self._model: type[BaseModel] = create_model(function.__name__, __config__=config, **fields)
        self._optional = {field.alias for field in self._model.model_fields.values() if not field.is_required()}
        self._usage = f"{function.__name__}({', '.join(p.name for p in self.parameters)})"
        description = " ".join((docstring.description or "").split())
        self.tool = Tool(function.__name__, description, plain_schema(self._model.model_json_schema()))

    def check(self, args: dict[str, Any]) -> dict[str, Any]:
        given = {name: value for name, value in args.items() if value is not None or name not in self._optional}
        try:
            fields = vars(self._model.model_validate(given))
            return {name.removeprefix("field_"): value for name, value in fields.items()}
        except ValidationError as error:
            faults = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:20])
            raise CommandError(f"Wrong arguments for {self._usage}. {faults}.") from None


def _field(parameter: inspect.Parameter, hint: Any, description: str | None) -> tuple[Any, Any]:
    """It goes by alias, so that a parameter may be called `schema` or `json`."""
    options: dict[str, Any] = {"description": description} if description else {}
    if isinstance(parameter.default, FieldInfo):
        hint = Annotated[hint, parameter.default]
    elif parameter.default is not parameter.empty:
        options["default"] = parameter.default
    return hint, Field(alias=parameter.name, **options)


@dataclass(frozen=True)
class Builtin:
    """A command that ships with Crew, with all that the rest of Crew needs to know of it."""

    action: Action
    recovery: Recovery
    group: Group = ""
    ends: tuple[ThreadKind, ...] = ()  # the kinds of conversation that it ends; every agent has it in just those
    has_event: bool = False  # it records an event of its own, which screens show in place of the call
    needs: Need = ""
    variant_of: str = ""  # it is granted and approved with that command; the short profile offers it instead
    comes_with: str = ""  # it is granted with that command, and offered beside it in the full profile
    in_reviews: bool = False  # a critic with its role's usual commands has it in a review, in the full profile
    approved_with: str = ""  # `approve` covers it when it lists that command
    short_options: tuple[str, ...] = ()  # the optional arguments that the short profile keeps
    short_flags: tuple[str, ...] = ()  # the flags that the short profile offers only as true
    blocks: Mapping[str, str] = field(default_factory=dict)  # as in `Tool`

    @property
    def name(self) -> str:
        return self.action.__name__

    @cached_property
    def needs_team(self) -> bool:
        return next(iter(get_type_hints(self.action).values())) is not AgentContext

    @cached_property
    def _signature(self) -> Signature:
        return Signature(self.action, skip=1)

    @cached_property
    def tool(self) -> Tool:
        return replace(self._signature.tool, blocks=self.blocks)

    @cached_property
    def short_tool(self) -> Tool:
        first_sentence = self.tool.description.split(". ")[0].rstrip(".")
        parameters = _shortened(self.tool.parameters, self.short_options + self.short_flags)
        for flag in self.short_flags:
            parameters["properties"][flag]["enum"] = [True]
        return replace(self.tool, description=f"{first_sentence}.", parameters=parameters)

    def check(self, args: dict[str, Any]) -> dict[str, Any]:
        return self._signature.check(args)

    async def run(self, ctx: AgentContext, args: dict[str, Any]) -> Result:
        result = await self.action(ctx, **args)
        return Result(result) if isinstance(result, str) else result


def _shortened(schema: dict[str, Any], options: tuple[str, ...]) -> dict[str, Any]:
    """Without descriptions or other optional fields. A flag becomes required, or a small model would not weigh it."""
    short = {key: value for key, value in schema.items() if key not in ("description", "default")}
    if "items" in short:
        short["items"] = _shortened(short["items"], options)
    if "properties" in short:
        required = short.get("required", ())
        kept = {name: value for name, value in short["properties"].items() if name in required or name in options}
        short["properties"] = {name: _shortened(value, options) for name, value in kept.items()}
        short["required"] = [name for name, value in kept.items() if name in required or value.get("type") == "boolean"]
    return short


def builtin(recovery: Recovery, **properties: Any) -> Callable[[Action], Builtin]:
    """Make a command of a function that takes an `AgentContext` or a `TeamContext` first. See `Builtin`."""
    return lambda action: Builtin(action, recovery, **properties)


async def require_approval(ctx: AgentContext, what: str) -> None:
    answer = await ctx.ask_person("approval", what)
    if not approves(answer):
        raise CommandError(f"The user refused this, so it was not done. They said: {answer}")
