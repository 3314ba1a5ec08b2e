"""Turns a team's settings into the rules of its workspace and sandbox."""

import os
from pathlib import Path

from crew.memory.env_file import read_variables
from crew.teamfile.setup import Setup
from crew.teamfile.variables import expand
from crew.workspace.rules import Rules


def rules_of(setup: Setup, workspace: Path, hidden: tuple[Path, ...]) -> Rules:
    team, sandbox = setup.team, setup.team.sandbox
    variables = read_variables(setup.folder / ".env") | dict(os.environ) if sandbox.env else {}
    return Rules(
        tuple(team.protect),
        setup.own_files,
        hidden,
        sandbox.choice,
        sandbox.network,
        read=(*map(Path, sandbox.read), *skill_folders_outside(setup, workspace)),
        env=expand(sandbox.env, variables, "`sandbox.env`"),
        memory_mb=sandbox.memory_mb,
    )


def skill_folders_outside(setup: Setup, workspace: Path) -> list[Path]:
    """A path through the workspace does not count, wherever it leads: a link there is not the user's word."""
    return [
        path
        for path in map(Path, setup.team.skills)
        if not any(Path(os.path.realpath(step)).is_relative_to(workspace.resolve()) for step in (path, *path.parents))
    ]
