"""The instructions that a project keeps for agents, in AGENTS.md or CLAUDE.md."""

import posixpath
from collections.abc import Iterator, Sequence

from crew.protocols.errors import CommandError
from crew.protocols.events import Noted, Warned
from crew.protocols.folders import TOOL_FOLDERS
from crew.protocols.ports import Workspace
from crew.protocols.threads import Thread
from crew.roles.files.access import exists, read_text
from crew.workspace.tree import parents

_NAMES = ("AGENTS.md", "CLAUDE.md")
_MOST_SHOWN = 8000  # characters


def project_instructions(workspace: Workspace, folder: str = ".", limit: int = _MOST_SHOWN) -> tuple[str, str] | None:
    """The path and the text of a folder's AGENTS.md, else of its CLAUDE.md. A text over `limit` says that it is cut."""
    return _look_in(workspace, folder, limit)[0]


def instruction_warnings(workspace: Workspace) -> list[Warned]:
    """Names the instructions at the top of the workspace that cannot be read."""
    return _look_in(workspace, ".", _MOST_SHOWN)[1]


def _look_in(workspace: Workspace, folder: str, limit: int) -> tuple[tuple[str, str] | None, list[Warned]]:
    warnings: list[Warned] = []
    for name in _NAMES:
        path = posixpath.normpath(posixpath.join(folder, name))
        try:
            if exists(workspace, path) and (text := read_text(workspace, path).strip()):
                cut = f"\n[Cut after {limit:,} characters. The rest is in {path}.]" if len(text) > limit else ""
                return (path, text[:limit] + cut), warnings
        except CommandError as error:
            advice = "Make it a UTF-8 text file that you can read, or remove it."
            warnings.append(Warned(f"Agents were not given {path}. {error} {advice}", f"instructions {path}"))
    return None, warnings


def subfolder_instructions(
    workspace: Workspace, thread: Thread, paths: Sequence[str], room: int, bare: set[str]
) -> Iterator[Noted | Warned]:
    """The instructions above these files that a conversation has not had yet, outermost first.

    Those that come after `room` characters wait for the next file below them. `bare` collects the folders that have
    none, so that each is looked at once. A file that cannot be read gives a warning.
    """
    bare -= {posixpath.dirname(path) for path in paths if posixpath.basename(path) in _NAMES}
    folders = {folder for path in paths for folder in parents(path)} - thread.instructed - bare
    limit = min(room, _MOST_SHOWN)
    for folder in sorted(folders):
        # What a dependency tells its own contributors is not the project's word.
        is_own = TOOL_FOLDERS.isdisjoint(folder.split("/"))
        found, warnings = _look_in(workspace, folder, limit) if is_own else (None, [])
        yield from warnings
        if found:
            path, text = found
            yield Noted("instructions", f"For files in {folder}/, follow {path}:\n{text}", folder, thread=thread.id)
            if (room := room - len(text)) <= 0:
                return
        else:
            bare.add(folder)
