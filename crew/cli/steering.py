"""`crew say`, `answer` and `stop`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, echo

from crew.cli.lessons import lesson_saved
from crew.cli.options import RunId, flag

if TYPE_CHECKING:
    from crew.memory.journal.runs import RunFolder


def say(
    run: RunId,
    to: Annotated[str, Argument(help="An agent, a task's id, or `all`.")],
    text: Annotated[str, Argument(help="The message.")],
    interrupt: Annotated[bool, flag("--interrupt", "Cut short a call or command in flight.")] = False,
    remember: Annotated[bool, flag("--remember", "Also keep it as a lesson for later runs.")] = False,
) -> None:
    """Send a message to an agent."""
    from crew.memory.journal import controls
    from crew.memory.journal.runs import find_run

    folder = find_run(run)
    if remember:  # first, so that a text too long for a lesson is not sent either
        from crew.learning.feedback import teach

        echo(lesson_saved(teach(folder, to, text)), err=True)
    message = controls.say(folder, to, text, interrupt)
    echo(f"Sent to {message.to}.{_not_live_note(folder)}", err=True)


def answer(
    run: RunId,
    id: Annotated[str, Argument(help="What `crew show` lists as waiting, such as w1.")],
    text: Annotated[
        str, Argument(help="`yes`, `y`, `ok` or `approve` approves; anything else refuses, with that reason.")
    ],
) -> None:
    """Answer an agent's question, or approve or refuse its command."""
    from crew.memory.journal import controls
    from crew.memory.journal.runs import find_run

    folder = find_run(run)
    verb = {True: "Approved", False: "Refused", None: "Answered"}[controls.answer(folder, id, text)]
    echo(f"{verb} {id}.{_not_live_note(folder)}", err=True)


def stop(run: RunId) -> None:
    """Stop a live run, so that it can be resumed."""
    from crew.memory.journal import controls
    from crew.memory.journal.runs import find_run

    if not (folder := find_run(run)).live:
        echo(f"Run {run} is not running.", err=True)
        return
    controls.stop(folder)
    echo(f"Run {run} {'is stopping' if folder.live else 'has stopped'}. To go on: crew resume {run}", err=True)


def _not_live_note(folder: "RunFolder") -> str:
    """A run that has recorded its end reads nothing more, though its process may still be closing."""
    from crew.memory.journal.runs import STATUS_EVENTS

    if folder.state(only=STATUS_EVENTS).status == "running":
        return ""
    return f" The run is not live, so it will be read after: crew resume {folder.id}"
