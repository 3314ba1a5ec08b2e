"""Reads a run's goal from the command line, a file or stdin, or asks for it in the TUI."""

import signal
import sys
from contextlib import ExitStack
from pathlib import Path

import typer

from crew.cli.console import INTERRUPTED, tell
from crew.cli.terminal import redirected
from crew.launch.launcher import MAX_GOAL
from crew.protocols.errors import CommandError, CrewError
from crew.roles.files.text import decode
from crew.teamfile.setup import Setup

_MAX_BYTES = 8 * MAX_GOAL  # more than the longest goal takes in any encoding


def read_goal(argument: str | None, file: Path | None) -> str | None:
    if argument is not None and file is not None:
        raise CrewError("Give the goal as an argument or with --goal-file, not both.")
    if file is None and argument != "-":
        return argument
    file = None if str(file) == "-" else file
    source = f"the goal file {file}" if file else "stdin"
    try:
        data = _read(file)
        if len(data) > _MAX_BYTES:
            raise CrewError(f"A goal takes up to {MAX_GOAL:,} characters. Put the rest in a file in the workspace.")
        goal = decode(data).text.strip()
    except OSError as error:
        raise CrewError(f"Cannot read {source}: {error.strerror}. Name a text file that holds the goal.") from error
    except CommandError as error:
        raise CrewError(f"Cannot take a goal from {source}. {error} Save the goal as plain text.") from error
    if not goal:
        raise CrewError(f"There is no goal: {source} is empty. Write there what the team is to achieve.")
    return goal


def _read(file: Path | None) -> bytes:
    if file:
        with file.expanduser().open("rb") as opened:
            return opened.read(_MAX_BYTES + 1)
    if sys.stdin and sys.stdin.isatty():
        tell("Type the goal, then Ctrl-D on a line of its own.")
    return sys.stdin.buffer.read(_MAX_BYTES + 1) if sys.stdin else b""


def lacks_goal(setup: Setup, given: str | None) -> bool:
    if (given or "").strip() or setup.team.goal.strip():
        return False
    try:
        setup.goal(None)  # a plan may stand in for one
    except CrewError:
        return True
    return False


def ask_for_goal(setup: Setup, workspace: Path | None, id: str | None, branch: str | None) -> str:
    """Ask in the TUI. If the user leaves it, the command ends."""
    from crew.tui.goal import GoalApp

    app = GoalApp(_facts(setup, workspace, id, branch))
    with redirected(2, to=1), ExitStack() as restore:  # Textual draws on stderr
        for number in (signal.SIGTSTP, signal.SIGCONT):  # it leaves its handlers, which would take the screen again
            restore.callback(signal.signal, number, signal.getsignal(number))
        goal = app.run()
    if not goal:
        tell("No goal was given, so nothing was started.")
        raise typer.Exit(INTERRUPTED)
    tell(f"Goal: {goal}")  # so that it is not lost if the run cannot start
    return goal


def _facts(setup: Setup, workspace: Path | None, id: str | None, branch: str | None) -> dict[str, str]:
    agents, budget = setup.agents(), setup.budget()
    folder = str((workspace or Path()).expanduser().resolve())
    if branch is not None:
        folder = f"a private copy of {folder}, for the branch {branch}"
    elif workspace is None:
        folder = f"./crew-work/{id}" if id else "a new folder under ./crew-work (-w names another)"
    names = (setup.models[agent.model].name or "the provider's default" for agent in agents)
    facts = {
        "Team": f"{setup.name}: {', '.join(agent.name for agent in agents)}",
        "Workspace": folder,
        "Model": ", ".join(dict.fromkeys(names)),
        "Budget": f"${budget.usd:g}, {budget.tokens:,} tokens, {budget.minutes:g} minutes",
    }
    return facts | ({"Check": setup.team.check} if setup.team.check else {})
