"""The instructions that a project keeps for agents, in AGENTS.md or CLAUDE.md."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress

from crew.protocols.errors import CommandError
from crew.protocols.events import Noted
from crew.protocols.folders import TOOL_FOLDERS
from crew.protocols.ports import Workspace
from crew.protocols.threads import Thread
from crew.roles.files.access import exists, read_text
from crew.workspace.tree import parents

_NAMES = ("AGENTS.md", "CLAUDE.md")
_MOST_SHOWN = 8000  # characters


def project_instructions(workspace: Workspace, folder: str = ".", limit: int = _MOST_SHOWN) -> tuple[str, str] | None:
    """The path and the text of a folder's AGENTS.md, else of its CLAUDE.md. A text over `limit` says that it is cut."""
    for name in _NAMES:
        path = posixpath.normpath(posixpath.join(folder, name))
        with suppress(CommandError):
            if exists(workspace, path) and (text := read_text(workspace, path).strip()):
                cut = f"\n[Cut after {limit:,} characters. The rest is in {path}.]" if len(text) > limit else ""
                return path, text[:limit] + cut
    return None


def subfolder_instructions(
    workspace: Workspace, thread: Thread, paths: Sequence[str], room: int, bare: set[str]
) -> Iterator[Noted]:
    """The instructions above these files that a conversation has not had yet, outermost first.

    Those that come after `room` characters wait for the next file below them. `bare` collects the folders that have
    none, so that each is looked at once.
    """
    bare -= {posixpath.dirname(path) for path in paths if posixpath.basename(path) in _NAMES}
    folders = {folder for path in paths for folder in parents(path)} - thread.instructed - bare
    limit = min(room, _MOST_SHOWN)
    for folder in sorted(folders):
        # What a dependency tells its own contributors is not the project's word.
        if TOOL_FOLDERS.isdisjoint(folder.split("/")) and (found := project_instructions(workspace, folder, limit)):
            path, text = found
            yield Noted("instructions", f"For files in {folder}/, follow {path}:\n{text}", folder, thread=thread.id)
            if (room := room - len(text)) <= 0:
                return
        else:
            bare.add(folder)
