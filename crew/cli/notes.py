"""`crew memory`: the notes that a team shares."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer, echo

from crew.cli.options import TeamFile, TeamName
from crew.protocols.errors import CommandError, CrewError
from crew.protocols.text import one_line

if TYPE_CHECKING:
    from crew.memory.notes.memory import Hit, Memory, Note

app = Typer(help="Add to, search and prune a team's memory.", no_args_is_help=True)
Store = Annotated[str | None, Option(help="A store's name, instead of the team's own.")]


@app.command()
def add(
    items: Annotated[list[str], Argument(metavar="TEXT|PATH...", help="Texts, files or folders.")],
    file: TeamFile = None,
    team: TeamName = None,
    store: Store = None,
) -> None:
    """Add texts, files or folders. Long ones are split into notes, and a file replaces its earlier notes."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from crew.memory.notes.splitting import split_notes

    notes: list[tuple[str, str]] = []
    replacing: set[str] = set()
    stored = False
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    line = bar.add_task("Reading", total=None)

    def embedded(done: int, total: int) -> None:
        nonlocal stored
        stored = True
        bar.update(line, description="Embedding", completed=done, total=total)

    try:
        with _open(file, team, store) as memory, bar:
            for path, text in _texts(items):
                source = str(path.resolve()) if path else "the user"
                notes += [(note, source) for note in split_notes(text)]
                if path:
                    replacing |= {source, str(path)}  # Crew 0.1 stored a path as it was typed
                bar.update(line, completed=len(notes))
            ids = memory.update(notes, replacing, embedded)
    except KeyboardInterrupt:
        rest = "All the notes are stored. Run this again to embed the rest, or the next search will."
        echo(f"Stopped. {rest if stored else 'Nothing is half-stored. Run this again to add the notes.'}", err=True)
        raise
    echo(f"Stored {len(set(ids))} note(s).")


@app.command()
def search(
    query: str,
    k: Annotated[int, Option("-k", min=1, help="How many notes.")] = 10,
    file: TeamFile = None,
    team: TeamName = None,
    store: Store = None,
) -> None:
    """Find notes by meaning and by keyword, best first."""
    from crew.memory.notes.search import MAX_QUERY_CHARS, QUERY_CUT

    if len(query) > MAX_QUERY_CHARS:
        echo(QUERY_CUT, err=True)
    with _open(file, team, store) as memory:
        echo("\n".join(map(_line, memory.search(query, k))) or "Nothing was found.")


@app.command("list")
def list_(file: TeamFile = None, team: TeamName = None, store: Store = None) -> None:
    """List the notes, newest first."""
    with _open(file, team, store) as memory:
        echo("\n".join(map(_line, memory.list())) or "There are no notes.")


@app.command()
def forget(
    ids: Annotated[list[int], Argument(metavar="ID...", help="As `list` and `search` show them.")],
    file: TeamFile = None,
    team: TeamName = None,
    store: Store = None,
) -> None:
    """Delete notes."""
    with _open(file, team, store) as memory:
        if missing := set(ids) - {note.id for note in memory.list()}:
            raise CrewError(f"There is no note {min(missing)}, so none was deleted. See `crew memory list`.")
        echo(f"Forgot {memory.forget(ids)} note(s).")


def _open(file: Path | None, team: str | None, store: str | None) -> "Memory":
    from crew.runtime.stores import open_memory
    from crew.teamfile.load import load_setup

    return open_memory(load_setup(file, team), store)


def _line(note: "Note | Hit") -> str:
    source = one_line(note.source.removeprefix(f"{Path.cwd()}{os.sep}"), 200)
    origin = ", ".join(filter(None, [source, note.date.astimezone().date().isoformat()]))
    return f"{note.id:>4}  {one_line(note.text, 2000)}  [{origin}]"


def _texts(items: list[str]) -> Iterator[tuple[Path | None, str]]:
    """Each text with its file. In a folder, files that are hidden, git-ignored or unreadable are skipped."""
    from crew.runtime.stores import files_under, read_text

    for item in items:
        try:
            path = Path(item).expanduser()
            is_file, is_folder = path.is_file(), bool(item) and path.is_dir()
        except (OSError, RuntimeError):  # too long for a path, or it starts with a tilde
            is_file = is_folder = False
        if not (is_file or is_folder):
            if " " not in item.strip() and "://" not in item and "/" in item:
                raise CrewError(f"There is no file or folder {item}. Check the path; a text needs more than one word.")
            yield None, item
            continue
        for found in files_under(path) if is_folder else [path]:
            try:
                yield found, read_text(found)
            except (CommandError, OSError) as error:
                if is_file:
                    raise CrewError(f"Cannot add {found}: {error}") from error
                echo(f"Passed over {one_line(str(found), 200)}: {error}", err=True)
