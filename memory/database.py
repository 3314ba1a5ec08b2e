"""Creating, opening and migrating Crew's SQLite stores."""

import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from crew.protocols.errors import CrewError

# Takes a store from one version to the next. It may not commit, so it uses `execute`, never `executescript`.
Migration = Callable[[sqlite3.Connection], object]

LOG_BYTES = 4_000_000  # a write-ahead log that grows past this is checkpointed, and cut back to it
_STATEMENTS = 16  # kept compiled, each with the values that it last had, which may be hundreds of rows
_WAIT_SECONDS = 30  # for another connection's lock


class WouldWait(Exception):
    """A write that was not to wait met a lock, or a log that is due for a checkpoint. It has written nothing."""


class _Connection(sqlite3.Connection):
    """Checkpoints only while nobody can write, since SQLite before 3.51.3 can lose commits if the two overlap.

    See sqlite.org/wal.html#walresetbug. The checkpoint of the last connection to close has the store to itself.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(
            path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False, cached_statements=_STATEMENTS
        )
        self._path, self._log, self._may_wait = path, Path(f"{path}-wal"), True
        self.executescript(f"PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = {LOG_BYTES}")

    def allow_waiting(self, allowed: bool) -> None:
        """While it is not allowed, a statement that would wait for a lock or a checkpoint raises `WouldWait`."""
        if allowed != self._may_wait:
            self.execute(f"PRAGMA busy_timeout = {_WAIT_SECONDS * 1000 if allowed else 0}")
            self._may_wait = allowed

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        if not self.in_transaction and not sql.startswith(("SELECT", "PRAGMA")):
            with suppress(OSError, sqlite3.OperationalError):  # such as a busy store; the next write tries again
                if self._log.stat().st_size > LOG_BYTES:
                    if not self._may_wait:
                        raise WouldWait
                    self._checkpoint()
        try:
            return super().execute(sql, parameters)
        except sqlite3.OperationalError as error:
            if not self._may_wait and is_busy(error):
                raise WouldWait from error
            raise

    def _checkpoint(self) -> None:
        # A FULL checkpoint will not do: if it cannot get the write lock, it goes on without.
        with closing(sqlite3.connect(self._path, timeout=0)) as lock, closing(sqlite3.connect(self._path)) as other:
            lock.execute("BEGIN IMMEDIATE")
            other.execute("PRAGMA wal_checkpoint(PASSIVE)")


@dataclass(frozen=True)
class Schema:
    """The format of one kind of store. To change it, append a migration: new stores go through them too."""

    name: str  # as error messages call the store
    tables: str  # the SQL that creates version 1, which is released and must not change
    migrations: Sequence[Migration] = ()

    @property
    def version(self) -> int:
        return 1 + len(self.migrations)

    def open(self, path: Path) -> _Connection:
        """Connect in autocommit mode, creating or migrating the store. A newer or damaged one is refused, untouched."""
        self.create(path)
        with self.errors(path):
            db = _Connection(path)
            try:
                if self._stored_version(db, path) < self.version:
                    self._migrate(db, path)
            except BaseException:
                db.close()
                raise
        return db

    @contextmanager
    def opened(self, path: Path) -> Iterator[sqlite3.Connection]:
        """A connection for the length of a block."""
        with closing(self.open(path)) as db, self.errors(path):
            yield db

    def errors(self, path: Path) -> AbstractContextManager[None]:
        return explained(path, self.name)

    def create(self, path: Path) -> None:
        """Make an empty store, unless there is one."""
        with self.errors(path):
            if path.exists():
                return
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            # Written aside and linked into place, since another process may open or create it at the same moment.
            descriptor, draft = tempfile.mkstemp(dir=path.parent)
            try:
                with os.fdopen(descriptor, "wb") as file:  # closing it after the link could drop SQLite's locks
                    file.write(_empty_store(self.tables))
                    file.flush()
                    os.fsync(file)
                with suppress(FileExistsError):
                    path.hardlink_to(draft)
            finally:
                Path(draft).unlink()

    def _stored_version(self, db: sqlite3.Connection, path: Path) -> int:
        found: int = db.execute("PRAGMA user_version").fetchone()[0]
        if found < 1:
            raise sqlite3.DatabaseError("it has no format version")
        if found > self.version:
            raise CrewError(
                f"The {self.name} at {path} has format {found}; this Crew reads {self.version}. Upgrade Crew."
            )
        return found

    def _migrate(self, db: sqlite3.Connection, path: Path) -> None:
        with db:
            db.execute("BEGIN IMMEDIATE")
            found = self._stored_version(db, path)  # another process may have migrated it while this one waited
            db.set_authorizer(lambda action, *_: sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_TRANSACTION else 0)
            try:
                for migration in self.migrations[found - 1 :]:
                    migration(db)
            except Exception as error:
                raise CrewError(
                    f"The {self.name} at {path} could not be migrated from format {found} to {self.version} ({error}) "
                    "and was left as it was. Check the free space, or open it with the Crew that wrote it."
                ) from error
            finally:
                db.set_authorizer(None)
            db.execute(f"PRAGMA user_version = {self.version}")


@cache
def _empty_store(tables: str) -> bytes:
    """The file of a new store. Building it costs more than all else that a short run writes."""
    with tempfile.TemporaryDirectory() as folder:
        with closing(sqlite3.connect(path := Path(folder, "empty.db"))) as db:
            db.execute("PRAGMA synchronous = OFF")
            db.executescript(f"BEGIN; {tables}; PRAGMA user_version = 1; COMMIT; PRAGMA journal_mode = WAL")
        return path.read_bytes()


def is_busy(error: sqlite3.Error) -> bool:
    """Whether another connection holds a lock. The higher bits of the code say which."""
    return bool(getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY)


class explained:
    """Turns SQLite's errors into ones that say what to do. A class costs less than a generator, at every step."""

    def __init__(self, path: Path, what: str) -> None:
        self._path, self._what = path, what

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is None:
            return
        store = f"{self._what} at {self._path}"
        if isinstance(error, sqlite3.OperationalError | OSError):
            raise CrewError(f"Cannot use the {store}: {error}. Check the free space and permissions.") from error
        if isinstance(error, sqlite3.DatabaseError):
            advice = "Restore a copy, or move it away."
            raise CrewError(f"The {store} is damaged ({error}) and was left untouched. {advice}") from error
