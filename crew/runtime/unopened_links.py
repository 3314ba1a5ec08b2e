"""Warns of the links that a task has written and no agent has opened, whichever agent wrote them."""

import re
from contextlib import suppress

from anyio.to_thread import run_sync

from crew.memory.versions import Versions
from crew.protocols.errors import CommandError
from crew.protocols.events import Event, LinksSeen, Warned
from crew.protocols.file_history import FileHistory
from crew.protocols.ports import Workspace
from crew.protocols.state import State
from crew.protocols.text import one_line
from crew.protocols.threads import TaskState
from crew.roles.files.text import decode
from crew.roles.verification.citations import MARKDOWN, citations, given_links, unknown
from crew.workspace.watch import listed

_MOST_FILES = 50
_NO_SOURCE = re.compile(r"https?://(localhost|127\.0\.0\.1|([\w-]+\.)*example\.(com|org|net))([:/?#]|$)", re.I)


async def link_warnings(state: State, task: TaskState, workspace: Workspace, versions: Versions) -> list[Event]:
    """One for each Markdown file with such links. A file that has lost them loses its warning."""
    paths = [path for path in task.originals if path.lower().endswith(MARKDOWN)][:_MOST_FILES]
    if not paths:
        return []
    files = {path: state.files[path] for path in paths}
    added = await run_sync(lambda: {path: _added_links(versions, file) for path, file in files.items()})
    doubtful = unknown([link for links in added.values() for link in links], state.opened_links)
    unopened = set(unknown(doubtful, await given_links(state, workspace, versions))) if doubtful else set()
    # A later task may quote the user's links without reading the files that they came from.
    given = tuple(link for link in doubtful if link not in unopened)
    events: list[Event] = [LinksSeen((), opened=given)] if given else []
    for path, links in added.items():
        found = [one_line(link, 200) for link in links if link in unopened]
        text = f"{one_line(path, 200)} has links that no agent opened, so they are unverified: {listed(found)}"
        if found or f"links:{path}" in state.warnings:
            events.append(Warned(text if found else "", f"links:{path}"))
    return events


def _added_links(versions: Versions, file: FileHistory) -> list[str]:
    def links(version: str | None) -> list[str]:
        content = versions.get(version) if version else None
        with suppress(CommandError):  # it is not text
            return citations(decode(content.data).text) if content and b"://" in content.data else []
        return []

    new = [link for link in links(file.latest) if not _NO_SOURCE.match(link)]
    return unknown(new, links(file.original)) if new else []
