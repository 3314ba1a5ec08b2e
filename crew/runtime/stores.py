"""Opens a team's notes and lessons, and reads the files that `crew memory add` is given."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from crew.memory.home import crew_home
from crew.memory.lessons import Lessons
from crew.models.resolve import resolve
from crew.protocols.errors import CrewError
from crew.roles.files.documents import document_text, is_html, kind_of
from crew.roles.files.text import TooLarge, decode
from crew.teamfile.environment import Environment
from crew.teamfile.setup import Setup
from crew.teamfile.team import store_name, store_of
from crew.workspace.ignores import walk
from crew.workspace.tree import Tree

if TYPE_CHECKING:  # a run with no memory needs only the lessons
    from crew.memory.notes.embedder import Embedder
    from crew.memory.notes.memory import Memory

_MAX_FILE_BYTES = 25_000_000


def store_folder(setup: Setup, store: str | None = None) -> Path:
    name = store_name(store) if store else setup.team.memory
    if not isinstance(name, str):
        raise CrewError(
            f"The team '{setup.name}' keeps no memory. Remove its `memory: false`, or choose another with -t."
        )
    return crew_home() / "memory" / name


def lessons_of(setup: Setup) -> Lessons:
    """`memory: false` turns off the agents' notes. A person's lessons then go where the team's own store would be."""
    return Lessons(store_folder(setup, None if setup.team.memory else store_of(setup, setup.folder)))


def open_memory(setup: Setup, store: str | None) -> "Memory":
    from crew.memory.notes.memory import Memory

    return Memory(store_folder(setup, store), embedder_of(setup) if setup.team.embedder else None)


def embedder_of(setup: Setup) -> "Embedder":
    """The team's embedder for use outside a run. Waits for a local model's download."""
    from crew.memory.notes.embedder import DEFAULT_EMBEDDER, LocalEmbedder
    from crew.models.embeddings import EndpointEmbedder

    if (name := setup.team.embedder) in setup.models:
        variables = Environment(setup).variables
        return EndpointEmbedder(resolve(name, setup.model(name, variables), variables))
    embedder = LocalEmbedder(name or DEFAULT_EMBEDDER)
    while embedder.files().arriving:
        time.sleep(0.05)
    return embedder


def files_under(folder: Path) -> Iterator[Path]:
    for path in walk(Tree(folder.resolve()), "", lambda path: path.rpartition("/")[2].startswith(".")):
        if (folder / path).is_file():
            yield folder / path


def read_text(path: Path) -> str:
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise TooLarge(f"It has more than {_MAX_FILE_BYTES:,} bytes. Split it.")
    data = path.read_bytes()
    kind = kind_of(path.name, data) or ("html" if is_html(path.name) else "")
    return anyio.run(document_text, kind, data) if kind else decode(data).text
