"""The runs on this machine, each a folder in Crew's home."""

import re
import secrets
import shutil
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from msgspec import Struct

from crew.memory.home import crew_home
from crew.memory.journal.store import Journal
from crew.memory.locks import is_locked, try_lock
from crew.protocols.errors import CrewError
from crew.protocols.events import CallEnded, CallStarted, Event, Forked, RunEnded, RunResumed, RunStarted
from crew.protocols.state import State
from crew.protocols.text import one_line, suggest

# For `RunFolder.state`: the events that give a run's status, and what it has spent.
STATUS_EVENTS = (RunStarted, RunResumed, RunEnded)
SPENDING_EVENTS = (*STATUS_EVENTS, Forked, CallStarted, CallEnded)
_VALID_ID = re.compile(r"\w[\w.-]{0,63}")


class RunFolder(Struct, frozen=True):
    path: Path

    @property
    def id(self) -> str:
        return self.path.name

    @property
    def journal_path(self) -> Path:
        return self.path / "journal.db"

    @property
    def lock_path(self) -> Path:
        return self.path / "owner.lock"

    @property
    def live(self) -> bool:
        return is_locked(self.lock_path)

    @property
    def touched(self) -> float:
        """When its journal was last written to."""
        log = self.path / "journal.db-wal"  # a reader leaves it empty
        with suppress(FileNotFoundError):
            if (stat := log.stat()).st_size:
                return stat.st_mtime
        return self.journal_path.stat().st_mtime

    def journal(self) -> Journal:
        return Journal(self.journal_path)

    def last_seq(self) -> int:
        """0 until the run has recorded something."""
        with closing(self.journal()) as journal:
            return journal.last_seq()

    def state(self, only: Iterable[type[Event]] = ()) -> State:
        """The run as it stands. `only` folds just those types, for a quick look at a long run."""
        live = self.live  # asked first, so that a run that ends meanwhile is not taken for dead
        with closing(self.journal()) as journal:
            state = State(event for _, event in journal.read(only=only))
        if not hasattr(state, "started"):
            raise CrewError(f"Run '{self.id}' has recorded nothing yet. If it is not starting now, start it again.")
        if not live and not self.live:
            state.mark_dead()
        return state

    def delete(self) -> None:
        delete_runs([self])

    def _remove(self) -> None:
        if (lock := try_lock(self.lock_path)) is None:
            raise CrewError(f"Run '{self.id}' is live. Stop it first: crew stop {self.id}")
        with closing(lock):
            shutil.rmtree(self.path)


def delete_runs(runs: Iterable[RunFolder]) -> None:
    """Delete runs, and free the file contents that only they needed."""
    from crew.memory.versions import free_contents

    folders = set()
    try:
        for run in runs:
            run._remove()
            folders.add(run.path.parent)
    finally:
        for folder in folders:
            free_contents(folder)


def batches_folder() -> Path:
    """Each batch keeps its rows' runs, named BATCH.ROW, in a folder here, so that they slow no list of the others."""
    return crew_home() / "batches"


def all_runs() -> list[RunFolder]:
    """The most recently active first."""
    journals = (crew_home() / "runs").glob("*/journal.db")
    return sorted((RunFolder(path.parent) for path in journals), key=lambda run: run.touched, reverse=True)


def find_run(id: str | None) -> RunFolder:
    """With no id, the latest run."""
    if id and _VALID_ID.fullmatch(id):
        for run in (new_run(id), RunFolder(batches_folder() / id.rpartition(".")[0] / "runs" / id)):
            if run.journal_path.exists():
                return run
        if (batches_folder() / id).is_dir():
            raise CrewError(f"'{id}' is a batch. To list the runs of its rows: crew runs --batch {id}")
    if not (runs := all_runs()):
        raise CrewError(f"There are no runs in {crew_home()} yet. Start one with `crew run`.")
    if id is None:
        return runs[0]
    raise CrewError(f"There is no run '{one_line(id)}'. {suggest(id, (run.id for run in runs))}")


def new_run(id: str | None) -> RunFolder:
    """The folder for a run with this id, or with a random one. Nothing is created yet."""
    if id is None:
        id = "".join(secrets.choice("bcdfghjkmnpqrstvwxz23456789") for _ in range(6))
    if not _VALID_ID.fullmatch(id):
        raise CrewError(
            f"'{one_line(id)}' cannot name a run. Use up to 64 letters, digits, dots, dashes or underscores."
        )
    return RunFolder(crew_home() / "runs" / id)
