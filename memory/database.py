"""Creating, opening and migrating Crew's SQLite stores."""

import sqlite3
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from crew.protocols.errors import CrewError

# Takes a store from one version to the next. It may not commit, so it uses `execute`, never `executescript`.
Migration = Callable[[sqlite3.Connection], object]


@dataclass(frozen=True)
class Schema:
    """The format of one kind of store. To change it, append a migration: new stores go through them too."""

    name: str  # as error messages call the store
    tables: str  # the SQL that creates version 1, which is released and must not change
    migrations: Sequence[Migration] = ()

    @property
    def version(self) -> int:
        return 1 + len(self.migrations)

    def open(self, path: Path) -> sqlite3.Connection:
        """Connect in autocommit mode, creating or migrating the store. A newer or damaged one is refused, untouched."""
        with self.errors(path):
            if not path.exists():
                self._create(path)
            db = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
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

    def _create(self, path: Path) -> None:
        """Build it aside and link it into place, since another process may open or create it at the same moment."""
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            with closing(sqlite3.connect(draft := Path(folder, path.name))) as db:
                db.executescript(f"BEGIN; {self.tables}; PRAGMA user_version = 1; COMMIT; PRAGMA journal_mode = WAL")
            with suppress(FileExistsError):
                path.hardlink_to(draft)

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


@contextmanager
def explained(path: Path, what: str) -> Iterator[None]:
    """Turn SQLite's errors into ones that say what to do."""
    try:
        yield
    except (sqlite3.OperationalError, OSError) as error:
        raise CrewError(f"Cannot use the {what} at {path}: {error}. Check the free space and permissions.") from error
    except sqlite3.DatabaseError as error:
        raise CrewError(
            f"The {what} at {path} is damaged ({error}) and was left untouched. Restore a copy, or move it away."
        ) from error
