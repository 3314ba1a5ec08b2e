"""Turns the type that a caller wants into a schema for the agent, and the agent's answer into that type."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from crew.protocols.errors import CrewError
from crew.protocols.result import Result
from crew.protocols.text import one_line

_MOST_FAULTS = 20


class _Schemas(GenerateJsonSchema):
    """JSON Schema's formats for times demand a zone, which a model would have to make up. These types do not."""

    def datetime_schema(self, schema: core_schema.DatetimeSchema) -> JsonSchemaValue:
        if schema.get("tz_constraint") == "aware":
            return super().datetime_schema(schema)
        return {"type": "string", "examples": ["2031-05-06T14:30:00"]}

    def time_schema(self, schema: core_schema.TimeSchema) -> JsonSchemaValue:
        return {"type": "string", "examples": ["14:30:00"]}


class OutputType:
    """`wanted` is a type, a JSON Schema, or None for whatever the team's own `output` says."""

    def __init__(self, wanted: Any) -> None:
        self._adapter: TypeAdapter[Any] | None = None
        self.schema: dict[str, Any] | None = None
        if isinstance(wanted, Mapping):
            from crew.roles.verification.json_schema import schema_fault

            self.schema = dict(wanted)
            if fault := schema_fault(self.schema):
                raise CrewError(f"`output` cannot be used as a schema. {fault}")
        elif wanted is not None:
            try:
                self._adapter = TypeAdapter(wanted)
                self.schema = self._adapter.json_schema(schema_generator=_Schemas)
            except (PydanticUserError, PydanticUndefinedAnnotation, SyntaxError, TypeError) as error:
                cause = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
                raise CrewError(
                    f"`output` cannot be {one_line(repr(wanted))}: {cause}. "
                    "Give a type that pydantic can read from JSON, such as a model, a dataclass or list[str]."
                ) from error

    def check(self, value: Any) -> Any:
        """The value as the wanted type. Raises `ValueError` with each fault, for the agent to mend."""
        if self._adapter is None:
            return value
        try:
            return self._adapter.validate_json(json.dumps(value))  # as JSON, so that a strict model takes a date
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, ['output', *it['loc']]))}: {it['msg']}" for it in error.errors())
            raise ValueError("\n".join(list(faults)[:_MOST_FAULTS])) from None
        except Exception as error:  # pydantic lets a validator's other errors through
            raise ValueError(f"output: its validator raised {error!r}") from error

    def typed(self, result: Result[Any]) -> Result[Any]:
        if self._adapter is None:
            return result
        if result.status != "done":
            return replace(result, output=None)
        try:
            return replace(result, output=self.check(result.output))
        except ValueError as error:  # it ended earlier with another type, or a validator has changed its mind
            reason = f"The run is done, but its output does not fit the type. `crew show {result.run}` has it.\n{error}"
            return replace(result, status="failed", reason=reason, output=None)
