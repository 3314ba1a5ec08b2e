"""`crew rate` and `crew export`."""

import json
from enum import StrEnum
from typing import Annotated

from typer import Argument, Option, echo

from crew.cli.console import tell
from crew.cli.lessons import lesson_saved
from crew.cli.options import RunId


class Verdict(StrEnum):
    good = "good"
    bad = "bad"


class Format(StrEnum):
    sft = "sft"
    dpo = "dpo"


def rate(
    run: RunId,
    verdict: Annotated[Verdict, Argument(case_sensitive=False)],
    task: Annotated[str | None, Option(metavar="ID", help="Rate this task, instead of the whole run.")] = None,
    note: Annotated[str | None, Option(help="A lesson for the task's agent, or for the whole team.")] = None,
) -> None:
    """Rate a run or a task. A note becomes a lesson for later runs."""
    from crew.learning import feedback
    from crew.memory.journal.runs import find_run

    lesson = feedback.rate(find_run(run), verdict is Verdict.good, task, note)
    subject = f"task {task} of run {run}" if task else f"run {run}"
    tell(f"Rated {subject} {verdict}. {lesson_saved(lesson) if lesson else ''}".strip())


def export(
    format: Annotated[Format, Option(case_sensitive=False, help="sft: good work. dpo: good and bad pairs.")],
) -> None:
    """Print rated work as JSON Lines, for fine-tuning with TRL."""
    from crew.learning.rated import dpo_rows, rated_work, sft_rows

    rows = list((sft_rows if format is Format.sft else dpo_rows)(rated_work()))
    for row in rows:
        echo(json.dumps(row))
    if rows:
        tell(f"Exported {len(rows)} example(s).")
    elif format is Format.sft:
        tell("Nothing to export: sft needs work that is rated good. See `crew rate`.")
    else:
        tell("Nothing to export: dpo needs a task that is rated good in one run, bad in another. See `crew rate`.")
