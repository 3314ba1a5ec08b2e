"""The keywords of a team's methods, and the check that a caller's fit them."""

from collections.abc import Mapping, Sequence
from functools import cache
from os import PathLike
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict  # pydantic cannot read Python 3.11's

from crew.protocols.errors import CrewError
from crew.protocols.text import suggest
from crew.testing import Script


@with_config(ConfigDict(arbitrary_types_allowed=True))
class CommonOptions(TypedDict, total=False):
    deps: Any
    model: str | Script | None
    usd: float | None
    tokens: int | None
    minutes: float | None


class _NewWork(CommonOptions, total=False):
    id: str | None
    inputs: Mapping[str, object] | None
    check: str | None
    protect: str | Sequence[str] | None
    attempts: int | None


class ResumeOptions(CommonOptions, total=False):
    engine: str | None
    scheduler: str | None
    unattended: bool


class ForkOptions(ResumeOptions, total=False):
    id: str | None
    workspace: str | PathLike[str] | None
    say: str | None


class RunOptions(_NewWork, ResumeOptions, total=False):
    workspace: str | PathLike[str] | None
    branch: str | None
    attach: str | PathLike[str] | Sequence[str | PathLike[str]] | None


class MapOptions(_NewWork, total=False):
    concurrency: int
    usd_each: float | None


def checked(method: str, kind: type, given: Mapping[str, object]) -> Any:
    """The keywords that are not None. An unknown one is a `TypeError`, as for any function."""
    for name in given.keys() - kind.__annotations__.keys():
        raise TypeError(f"Team.{method}() has no keyword '{name}'. {suggest(name, ['output', *kind.__annotations__])}")
    try:
        return _adapter(kind).validate_python({name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        key, problem = fault["loc"][0], fault["msg"].removeprefix("Input ")
        value = type(fault["input"]).__name__
        raise CrewError(f"Team.{method}(): `{key}` {problem}. It was given a value of type {value}.") from None


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
