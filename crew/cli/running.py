"""`crew run` and `crew resume`."""

import os
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from crew.cli.console import can_ask, can_show_tui, tell
from crew.cli.options import (
    Engine,
    Json,
    ModelName,
    NoTui,
    Print,
    RunId,
    Scheduler,
    TeamFile,
    TeamName,
    Unattended,
    flag,
)
from crew.protocols.errors import CrewError

if TYPE_CHECKING:
    from crew.teamfile.setup import Setup

Usd = Annotated[float | None, Option(help="The run's total budget in dollars.")]
Tokens = Annotated[int | None, Option(help="The run's total budget in tokens.")]
Minutes = Annotated[float | None, Option(help="The run's total budget in minutes.")]


def run(
    goal: Annotated[
        str | None, Argument(help="What the team is to achieve, or - to read stdin. By default, the team's own goal.")
    ] = None,
    goal_file: Annotated[Path | None, Option(metavar="FILE", help="A text file that holds the goal.")] = None,
    attach: Annotated[
        list[Path] | None, Option(metavar="FILE", help="An image or a document that goes with the goal. Repeatable.")
    ] = None,
    file: TeamFile = None,
    team: TeamName = None,
    workspace: Annotated[
        Path | None, Option("--workspace", "-w", help="The folder to work in. By default ./crew-work/RUN.")
    ] = None,
    branch: Annotated[
        str | None, Option(metavar="NAME", help="Work on a private copy of HEAD, and commit to this new branch.")
    ] = None,
    id: Annotated[str | None, Option("--id", metavar="RUN", help="A name for the run.")] = None,
    model: ModelName = None,
    inputs: Annotated[list[str] | None, Option("--input", metavar="K=V", help="A value for a {placeholder}.")] = None,
    check: Annotated[str | None, Option(metavar="CMD", help="A command that must pass before the run is done.")] = None,
    protect: Annotated[list[str] | None, Option(metavar="GLOB", help="Files that no command may change.")] = None,
    usd: Usd = None,
    tokens: Tokens = None,
    minutes: Minutes = None,
    attempts: Annotated[int | None, Option(help="How often a task that fails is tried, each time afresh.")] = None,
    output_schema: Annotated[
        Path | None, Option(metavar="FILE", help="A JSON Schema. The run ends with an output that fits it.")
    ] = None,
    refine: Annotated[bool, flag("--refine", "First have the model add success criteria to the goal.")] = False,
    engine: Engine = None,
    scheduler: Scheduler = None,
    unattended: Unattended = False,
    no_tui: NoTui = False,
    json: Json = False,
    print_answer: Print = False,
) -> None:
    """Run a team on a goal."""
    from crew.cli.answer import only_the_answer, read_schema
    from crew.cli.foreground import run_in_foreground
    from crew.cli.goals import ask_for_goal, lacks_goal, read_goal
    from crew.launch.launcher import start
    from crew.protocols.events import Alert
    from crew.teamfile.load import load_setup

    _refuse_both(json, print_answer)
    if wrong := [pair for pair in inputs or () if "=" not in pair]:
        raise CrewError(f"--input takes NAME=VALUE, and '{wrong[0]}' has no '='.")
    setup = load_setup(file, team).override(
        model=model,
        inputs=dict(pair.split("=", 1) for pair in inputs or ()),
        check=check,
        protect=protect or (),
        usd=usd,
        tokens=tokens,
        minutes=minutes,
        attempts=attempts,
        output=read_schema(output_schema) if output_schema else None,
    )
    goal = read_goal(goal, goal_file)
    if attach:
        from crew.launch import attachments

        attached = attachments.read_attachments(attach)
    if can_show_tui() and not (json or no_tui or print_answer or unattended) and lacks_goal(setup, goal):
        goal = ask_for_goal(setup, workspace, id, branch)
    if refine:
        if branch is not None:
            from crew.launch.branches.private_copy import source_for

            source_for(branch, workspace)  # refining costs money
        setup, goal = refined(setup, goal, unattended)
    launch = start(setup, goal, workspace, id, tell, engine, scheduler, branch)
    if attach:
        attachments.attach(launch, attached)
    if workspace is None and branch is None and _in_a_repository():
        notice = f"This run works in an empty folder, {launch.root}. To work on this repository, run with `-w .`"
        launch.opening.append(Alert("notice", "", notice))
    with only_the_answer(lambda: launch.state) if print_answer else nullcontext():
        run_in_foreground(launch, json, no_tui or print_answer, unattended)


def _refuse_both(json: bool, print_answer: bool) -> None:
    if json and print_answer:
        raise CrewError("--json and --print both take stdout. Choose one: --json has `output` and `summary` too.")


def _in_a_repository() -> bool:
    return any(os.path.lexists(folder / ".git") for folder in (Path.cwd(), *Path.cwd().parents))


def refined(setup: "Setup", goal: str | None, unattended: bool = False) -> tuple["Setup", str]:
    """For --refine: the setup with what is left of its budget, and the goal that the user accepts."""
    from crew.learning.refining import confirm_goal, propose

    given = setup.goal(goal)
    tell("Asking the model for success criteria.")
    setup, proposed = propose(setup, given, tell)
    if can_ask() and not unattended:
        return setup, confirm_goal(given, proposed, tell)
    lacking = "nobody to ask" if unattended else "no terminal to ask on"
    tell(f"\n{proposed}\n\nThere is {lacking}, so the run takes this as its goal.")
    return setup, proposed


def resume(
    run: RunId,
    file: Annotated[Path | None, Option("--file", "-f", help="Go on with this team file's `models`.")] = None,
    model: ModelName = None,
    usd: Usd = None,
    tokens: Tokens = None,
    minutes: Minutes = None,
    engine: Engine = None,
    scheduler: Scheduler = None,
    unattended: Unattended = False,
    no_tui: NoTui = False,
    json: Json = False,
    print_answer: Print = False,
) -> None:
    """Continue after a crash, a stop or a spent budget, or with a new message after the end."""
    from crew.cli import demo
    from crew.cli.answer import only_the_answer
    from crew.cli.foreground import leave, run_in_foreground
    from crew.launch import launcher
    from crew.memory.journal.runs import find_run

    _refuse_both(json, print_answer)
    folder = find_run(run)
    prepare = partial(launcher.resume, folder, tell, usd, tokens, minutes, engine, scheduler, file, model)
    with only_the_answer(folder.state) if print_answer else nullcontext():
        if resumed := demo.resume(folder, prepare):
            run_in_foreground(resumed, json, no_tui or print_answer, unattended)
        tell(f"This run has ended. To give it more to do, first write to it: crew say {run} all TEXT")
        leave(folder.state(), json)
