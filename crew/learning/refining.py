"""Turning a vague goal into one with success criteria."""

import os
import secrets
import shlex
import subprocess
import tempfile
from pathlib import Path

import typer

from crew.launch.launcher import MAX_GOAL
from crew.launch.readiness import Say, endpoints_of
from crew.learning.asking import ask, writer
from crew.learning.run_group import RunGroup
from crew.protocols.errors import CommandError, CrewError, Halt
from crew.roles.files.text import decode
from crew.teamfile.setup import Setup

_INSTRUCTION = (
    "Others will work on this goal. List its success criteria for them: three to six short lines, each starting with a "
    "dash, that someone could verify by looking at the result. Where the goal is vague, choose the simplest reading. "
    "Keep to what was asked for, and to the files and facts that the goal names."
)


def propose(setup: Setup, goal: str, say: Say) -> tuple[Setup, str]:
    """Return the setup with its remaining budget, and the goal with success criteria added."""
    if len(goal) > MAX_GOAL:
        raise CrewError(f"A goal takes up to {MAX_GOAL:,} characters. Put the rest in a file in the workspace.")
    lead = min(setup.team.agents.values(), key=lambda agent: agent.role != "manager")
    team, budget = writer(setup, "refiner", lead.model, _INSTRUCTION), setup.budget()
    group = RunGroup(team, budget, say)
    with tempfile.TemporaryDirectory() as scratch, group.open(f"refine-{secrets.token_hex(5)}", Path(scratch)):
        try:
            criteria = ask(group, "refine", team, goal)
        except Halt as halt:
            raise CrewError(f"The goal could not be refined, and the run has not started. {halt}") from None
    if criteria.strip('"- ') in _INSTRUCTION:  # nothing, or a weak model's echo
        raise CrewError("The model gave no success criteria. Try again, or run without --refine.")
    usd = None
    # With a model that has no price, the default dollars only warn, but dollars that are set refuse the run.
    if group.spending.total.usd and all(
        endpoint.pricing for endpoint in endpoints_of(setup, group.environment, say).values()
    ):
        usd = max(budget.usd - group.spending.total.usd, 0)
    left = setup.override(usd=usd, tokens=max(budget.tokens - group.spending.total.budget_tokens, 1))
    return left, f"{goal}\n\nSuccess criteria:\n{criteria}"


def confirm_goal(given: str, proposed: str, say: Say) -> str:
    """Ask the person at the terminal until they have chosen a goal."""
    while True:
        say(f"\n{proposed}\n")
        match typer.prompt("[a]ccept, [e]dit, use the [o]riginal, or [q]uit", "a", err=True).strip().lower()[:1]:
            case "a" | "y":
                return proposed
            case "o":
                return given
            case "q":
                raise typer.Exit(130)
            case "e":
                try:
                    proposed = _edited(proposed) or proposed
                except (OSError, ValueError, CommandError, subprocess.CalledProcessError) as error:
                    say(f"The editor failed, so the goal is as it was: {error}. Set EDITOR to one that works.")


def _edited(text: str) -> str:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "goal.md")).write_text(f"{text}\n", "utf-8", "replace")
        subprocess.run([*shlex.split(editor), file], stdout=2, check=True)  # stdout may be kept for --json
        return decode(file.read_bytes()).text.strip()
