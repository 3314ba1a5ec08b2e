"""Checks for and reads one text file of the workspace."""

import os

from crew.protocols.errors import CommandError
from crew.protocols.ports import Workspace
from crew.roles.files.text import decode


def exists(workspace: Workspace, path: str) -> bool:
    try:
        return os.access(f"{workspace.root}/{workspace.locate(path)}", os.F_OK)
    except (CommandError, OSError):
        return False


def read_text(workspace: Workspace, path: str) -> str:
    return decode(workspace.read(path)[0]).text
