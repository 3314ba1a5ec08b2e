"""`crew lessons`: what the user has taught a team."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Typer, echo

from crew.cli.options import TeamFile, TeamName
from crew.protocols.records import ALL
from crew.protocols.text import one_line, plain_name, printable

if TYPE_CHECKING:
    from crew.memory.lessons import Lesson
    from crew.teamfile.setup import Setup

app = Typer(help="List, add, edit and forget what you have taught a team.", no_args_is_help=True)


@app.command("list")
def list_(file: TeamFile = None, team: TeamName = None) -> None:
    """List the lessons, newest first."""
    from crew.runtime.stores import lessons_of

    found = lessons_of(setup := _setup(file, team)).newest_first()
    for lesson in found:
        origin = f"{lesson.source}, {time.strftime('%Y-%m-%d', time.localtime(lesson.time))}"
        echo(f"{lesson.id:>4}  {one_line(lesson.agent)}: {one_line(lesson.text, 2000)}  [{origin}]")
    if not found:
        echo(f"The team '{setup.name}' has no lessons. To look at another, give -t or -f.")


@app.command()
def add(
    to: Annotated[str, Argument(help="An agent, or `all`.")], text: str, file: TeamFile = None, team: TeamName = None
) -> None:
    """Teach a lesson, without a run to rate."""
    from crew.learning.feedback import add_lesson, find_agent

    setup = _setup(file, team)
    agent = ALL if plain_name(to) == ALL else find_agent(setup, to)
    echo(printable(lesson_saved(add_lesson(setup, agent, text, "added"))))


@app.command()
def edit(id: int, text: str, file: TeamFile = None, team: TeamName = None) -> None:
    """Replace a lesson's text. It then counts as the newest."""
    from crew.learning.feedback import edit_lesson

    edit_lesson(_setup(file, team), id, text)
    echo(f"Changed lesson {id}.")


@app.command()
def forget(
    ids: Annotated[list[int], Argument(metavar="ID...", help="As `list` shows them.")],
    file: TeamFile = None,
    team: TeamName = None,
) -> None:
    """Delete lessons."""
    from crew.runtime.stores import lessons_of

    lessons_of(_setup(file, team)).forget(ids)
    echo(f"Forgot {len(set(ids))} lesson(s).")


def lesson_saved(lesson: "Lesson") -> str:
    return f"Kept as lesson {lesson.id}, for {'the whole team' if lesson.agent == ALL else lesson.agent}."


def _setup(file: Path | None, team: str | None) -> "Setup":
    from crew.teamfile.load import load_setup

    return load_setup(file, team)
