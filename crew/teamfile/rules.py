"""Turns a team's settings into the rules of its workspace and sandbox."""

from pathlib import Path

from crew.teamfile.setup import Setup
from crew.workspace.rules import Rules


def rules_of(setup: Setup, hidden: tuple[Path, ...]) -> Rules:
    team = setup.team
    own_files = tuple(map(Path, filter(None, [setup.file, *team.tools])))
    return Rules(tuple(team.protect), own_files, hidden, team.sandbox.choice, team.sandbox.network)
