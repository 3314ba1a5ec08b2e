"""Creates a fork's run folder and workspace, and prepares to go on with it as with any stopped run."""

import re
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from crew.launch.branches import copies
from crew.launch.forks.cut import Cut, cut_before
from crew.launch.forks.files import PastFiles
from crew.launch.forks.moving import Move
from crew.launch.forks.repositories import copy_repositories
from crew.launch.launcher import Launch
from crew.launch.locks import enclosing, hold, lock_workspace
from crew.launch.readiness import Say
from crew.memory.journal import controls
from crew.memory.journal.runs import RunFolder, new_run
from crew.memory.journal.store import Row, row
from crew.memory.journal.stored_rows import Stored, StoredJournal
from crew.memory.versions import Versions
from crew.protocols import events as ev
from crew.protocols.errors import CrewError
from crew.protocols.state import State
from crew.protocols.text import printable
from crew.teamfile.environment import Environment
from crew.teamfile.setup import Setup
from crew.workspace.tree import Tree
from crew.workspace.watch import listed

_VERSION = re.compile(rb'"([0-9a-f]{32,64}-[0-7]{1,6})"')


def fork(
    first: RunFolder,
    call: int,
    resume: Callable[[RunFolder], Launch | None],
    say: Say,
    id: str | None = None,
    workspace: Path | None = None,
    message: str | None = None,
) -> Launch:
    """Make a fork, prepare it with `resume`, and `say` its warnings. If `resume` refuses, nothing is left of it."""
    with new_fork(first, call, id, workspace, message) as folder:
        launch = resume(folder)
    with closing(folder.journal()) as journal:
        *_, (seq, _) = journal.read(only=[ev.Forked])
        for _, event in journal.read(seq):
            if isinstance(event, ev.Warned):
                say(printable(event.text))
    assert launch is not None  # a run has not ended just before a call
    return launch


@contextmanager
def new_fork(
    first: RunFolder, call: int, id: str | None = None, workspace: Path | None = None, message: str | None = None
) -> Iterator[RunFolder]:
    """A run that is ready to resume, as `first` was just before a call. It is removed again if the block raises.

    The `message` goes to the conversation that made the call. What could not be restored is in the run's warnings.
    """
    with closing(StoredJournal(first.journal_path)) as journal:
        stored = journal.stored()
    cut = cut_before([each.event for each in stored], call, first.id)
    folder = new_run(id)
    root = (workspace or Path("crew-work", folder.id)).expanduser().resolve()
    with ExitStack() as on_failure:
        with ExitStack() as locks:
            if not hold(folder.lock_path, locks) or folder.last_seq():
                raise CrewError(f"There is a run '{folder.id}' already. Choose another --id.")
            on_failure.callback(shutil.rmtree, folder.path, ignore_errors=True)
            try:
                _take_workspace(root, Path(cut.started.workspace), locks, on_failure)
                _fill(first, folder, root, stored, cut, call)
            except OSError as error:
                raise CrewError(f"Cannot fork into {root}: {error}. Fix that, or name another with -w.") from error
            if message is not None:
                controls.say(folder, cut.addressee, message)
        yield folder
        on_failure.pop_all()


def _take_workspace(root: Path, source: Path, locks: ExitStack, on_failure: ExitStack) -> None:
    if root == source or source in enclosing(root):
        raise CrewError(f"A fork cannot work in the first run's workspace, {source}. Name a new folder with -w.")
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise CrewError(f"A fork needs a new or empty folder, and {root} is not one. Name another with -w.")
    missing = [folder for folder in (root, *root.parents) if not folder.exists()]
    lock_workspace(root, locks)
    on_failure.callback(_clear, root, missing)


def _clear(root: Path, made: Sequence[Path]) -> None:
    with suppress(OSError):
        for entry in root.iterdir():
            if entry.is_dir() and not entry.is_symlink():
                copies.remove(entry)
            else:
                entry.unlink()
        for folder in made:
            folder.rmdir()


def _fill(first: RunFolder, folder: RunFolder, root: Path, stored: list[Stored], cut: Cut, call: int) -> None:
    """Write the workspace and the kept versions, and last the journal, without which there is no run."""
    source, branch, began = Path(cut.started.workspace), cut.started.branch, round(time.time(), 3)
    hidden = Environment(Setup.model_validate(cut.started.setup)).rules(source).hidden
    inherited = [stored[place] for place in cut.kept]
    state = State([replace(cut.started, workspace=str(root))])
    with closing(Versions(first.path)) as theirs, closing(Versions(folder.path)) as own:
        files = PastFiles([each.event for each in stored], cut, source, theirs, hidden)
        own.note("made", dict.fromkeys(files.write(root), b""))
        warnings = files.warnings() + copy_repositories(files.repositories, source, theirs, cut, files.time, state, own)
        # The fork holds every version that its events name, so it outlives the first run.
        for version in set(_VERSION.findall(b"".join(each.row[1] for each in inherited))):
            if content := theirs.get(version.decode()):
                own.keep(content)
        own.commit()
    Tree(root).sync_all()
    if cut.interrupted:
        warnings.append(
            f"A command of {listed(cut.interrupted)} was running at the call. It never finished, or its changes are "
            "mixed with later ones, so its agent is told that it was interrupted."
        )
    if branch:
        warnings.append(f"The fork's work stays in {root}. It is not committed to {branch} or another branch.")
    if (first.path / "setup-passed").exists():
        (folder.path / "setup-passed").touch()

    started = {"run": folder.id, "workspace": str(root), "time": began, "branch": "", "checkout": ""}
    move = Move(source, root, files.readable, started)
    rows: list[Row] = [*map(move.row, inherited), row(ev.Forked(first.id, call, time=time.time()))]
    misled = {each.event.thread for each in inherited if move.names_old(each)}
    moved = f"The workspace has moved from {source} to {root}. Work only there."
    rows += [row(ev.Noted("reminder", moved, thread=id)) for id in cut.working if id in misled]
    rows += [row(ev.Warned(text)) for text in warnings]
    with closing(folder.journal()) as journal:
        journal.append(rows)
