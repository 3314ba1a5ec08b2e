"""Turns a team's settings into the rules of its workspace and sandbox."""

import os
from pathlib import Path

from crew.memory.env_file import read_variables
from crew.teamfile.setup import Setup
from crew.teamfile.variables import expand
from crew.workspace.rules import Rules


def rules_of(setup: Setup, hidden: tuple[Path, ...]) -> Rules:
    team, sandbox = setup.team, setup.team.sandbox
    own_files = tuple(map(Path, filter(None, [setup.file, *team.tools])))
    variables = read_variables(setup.folder / ".env") | dict(os.environ) if sandbox.env else {}
    return Rules(
        tuple(team.protect),
        own_files,
        hidden,
        sandbox.choice,
        sandbox.network,
        read=tuple(map(Path, sandbox.read)),
        env=expand(sandbox.env, variables, "`sandbox.env`"),
        memory_mb=sandbox.memory_mb,
    )
