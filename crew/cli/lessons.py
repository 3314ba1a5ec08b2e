"""`crew lessons`, `rate` and `export`: what the user teaches a team."""

import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, Typer, echo

from crew.cli.console import tell
from crew.cli.options import RunId, TeamFile, TeamName
from crew.protocols.errors import CrewError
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


def rate(
    run: RunId,
    verdict: Annotated[Literal["good", "bad"], Argument(case_sensitive=False)],
    task: Annotated[str | None, Option(metavar="ID", help="Rate this task, instead of the whole run.")] = None,
    note: Annotated[str | None, Option(help="A lesson for the task's agent, or for the whole team.")] = None,
) -> None:
    """Rate a run or a task. A note becomes a lesson for later runs."""
    from crew.learning import feedback
    from crew.memory.journal.runs import find_run

    lesson = feedback.rate(find_run(run), verdict == "good", task, note)
    subject = f"task {task} of run {run}" if task else f"run {run}"
    tell(f"Rated {subject} {verdict}. {lesson_saved(lesson) if lesson else ''}".strip())


def export(
    format: Annotated[
        Literal["sft", "dpo", "atif"],
        Option(case_sensitive=False, help="sft: good work. dpo: good and bad pairs. atif: one run's trajectory."),
    ],
    run: Annotated[str | None, Argument(metavar="[RUN]", help="For atif: a run's id. The latest by default.")] = None,
) -> None:
    """Print rated work as JSON Lines, for fine-tuning with TRL, or a run as an ATIF trajectory."""
    if format == "atif":
        from crew.memory.journal.runs import find_run
        from crew.runtime.inspection.atif import trajectory

        echo(json.dumps(trajectory(find_run(run))))
        return
    if run is not None:
        raise CrewError(f"{format} is made from all rated runs. Leave the run out, or use --format atif.")

    from crew.learning.rated import dpo_rows, rated_work, sft_rows

    rows = list((sft_rows if format == "sft" else dpo_rows)(rated_work()))
    for row in rows:
        echo(json.dumps(row))
    if rows:
        tell(f"Exported {len(rows)} example(s).")
    elif format == "sft":
        tell("Nothing to export: sft needs work that is rated good. See `crew rate`.")
    else:
        tell("Nothing to export: dpo needs a task that is rated good in one run, bad in another. See `crew rate`.")


def lesson_saved(lesson: "Lesson") -> str:
    return f"Kept as lesson {lesson.id}, for {'the whole team' if lesson.agent == ALL else lesson.agent}."


def _setup(file: Path | None, team: str | None) -> "Setup":
    from crew.teamfile.load import load_setup

    return load_setup(file, team)
