"""Request and response bodies, other than a run's `Result`. Unknown keys are rejected."""

from typing import Annotated, Any, cast

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from crew.launch.launcher import MAX_GOAL
from crew.memory.journal.controls import MAX_MESSAGE
from crew.service.catalog import Totals

Name = Annotated[str, Field(max_length=200)]
Text = Annotated[str, Field(min_length=1, max_length=MAX_MESSAGE)]
InputValue = Annotated[Text, BeforeValidator(lambda given: str(given) if type(given) in (int, float) else given)]
# To JSON, 1e6 is an integer.
Count = Annotated[int, Field(gt=0), BeforeValidator(lambda n: int(n) if isinstance(n, float) and n.is_integer() else n)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class Limits(Body):
    """The run's totals. None can be above the team's budget."""

    usd: float | None = Field(default=None, ge=0)
    tokens: Count | None = None
    minutes: float | None = Field(default=None, gt=0)

    def totals(self) -> Totals:
        return cast(Totals, self.model_dump(include=set(Limits.model_fields), exclude_none=True))


class NewRun(Limits):
    """A goal for one of the server's teams."""

    goal: str | None = Field(default=None, max_length=MAX_GOAL, description="By default, the team's own goal.")
    team: Name | None = Field(default=None, description="By default, the first.")
    inputs: dict[str, InputValue] = Field(default={}, description="Only those that `GET /teams` lists.")
    output: dict[str, Any] | None = Field(default=None, description="A JSON Schema for the run's `output`.")

    @field_validator("output")
    @classmethod
    def _is_a_schema(cls, schema: dict[str, Any] | None) -> dict[str, Any] | None:
        from crew.roles.verification.json_schema import schema_fault

        if schema is not None and (fault := schema_fault(schema)):
            raise ValueError(fault)
        return schema


class Message(Body):
    to: Name = Field(default="all", description="An agent, a task's id, or `all`.")
    text: Text
    interrupt: bool = Field(default=False, description="Cut short a call or command in flight.")


class Answer(Body):
    id: Name = Field(description="From the run's `waiting`.")
    text: Text = Field(description="`yes`, `y`, `ok` or `approve` approves; anything else refuses, with that reason.")


class Team(BaseModel):
    name: str
    goal: str
    agents: list[str]
    inputs: dict[str, str | None]
    budget: Limits


class Problem(BaseModel):
    detail: str
