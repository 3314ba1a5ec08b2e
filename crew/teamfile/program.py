"""What a Python program gives the runs that it starts. None of it is stored, so a resume is given it again."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crew.models.provider import Provider


@dataclass(frozen=True, eq=False)
class Program:
    tools: tuple[Callable[..., Any], ...] = ()
    hooks: tuple[Callable[..., Any], ...] = ()
    uses_marked: bool = True  # whether a command that `tools` lacks may be any function that the program has marked
    deps: Any = None  # for the tools that take a `Context`
    # Given the run's output as JSON's types once it fits the schema. Raises `ValueError` with what is wrong.
    check_output: Callable[[Any], object] | None = None
    stand_in: "Provider | None" = None  # answers in place of every agent's model, in a test


NO_PROGRAM = Program()
