"""Migrations that exist only here, run on copies of the released stores."""

import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from subprocess import PIPE

import pytest

from crew.memory import lessons, ratings, versions
from crew.memory.home import crew_home
from crew.memory.journal import store as journal
from crew.memory.journal.runs import find_run
from crew.memory.notes import store as notes
from crew.protocols.errors import CrewError
from crew.service import store as service

RELEASED = Path(__file__).parent / "1"
STORES = {
    "runs/r/journal.db": journal,
    "runs/r/files.db": versions,
    "runs/r/ratings.db": ratings,
    "memory/kept/notes.db": notes,
    "memory/kept/lessons.db": lessons,
    "service/team.db": service,
}
each_store = pytest.mark.parametrize("file", STORES)


@pytest.fixture(autouse=True)
def released_home():
    shutil.copytree(RELEASED, crew_home(), dirs_exist_ok=True)
    with service.SCHEMA.opened(crew_home() / "service/team.db") as db:  # the released home has no server's store
        db.execute("INSERT INTO runs (id) VALUES ('r')")


def add_table(db):
    db.execute("CREATE TABLE added (n)")


def add_row(db):
    db.execute("INSERT INTO added VALUES (1)")


def extended(file, *migrations):
    schema = STORES[file].SCHEMA
    return replace(schema, migrations=(*schema.migrations, *migrations)), crew_home() / file


def contents(path):
    """Every row, by table, and the version."""
    with closing(sqlite3.connect(path)) as db:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        rows = {name: db.execute(f"SELECT * FROM {name}").fetchall() for name in tables}
        return rows | {"version": db.execute("PRAGMA user_version").fetchone()[0]}


@each_store
def test_migrations_run_once_in_order_and_keep_the_data(file):
    schema, path = extended(file, add_table, add_row)
    before, now = contents(path), STORES[file].SCHEMA.version
    if STORES[file] is notes:  # format 2 lists each note's sources
        before["sources"] = sorted((source, id) for id, _, source, *_ in before["notes"])
    for _ in range(2):
        schema.open(path).close()
        assert contents(path) == before | {"added": [(1,)], "version": now + 2}
    with pytest.raises(CrewError, match=rf"has format {now + 2}; this Crew reads {now}\. Upgrade Crew"):
        STORES[file].SCHEMA.open(path)
    extended(file, add_table, add_row, add_row)[0].open(path).close()
    assert contents(path) == before | {"added": [(1,), (1,)], "version": now + 3}


@each_store
def test_a_new_store_has_the_same_definitions_as_a_migrated_one(file, tmp_path):
    schema, path = extended(file, add_table)
    query = "SELECT name, sql FROM sqlite_master ORDER BY name"
    with schema.opened(path) as old, schema.opened(tmp_path / "new.db") as new:
        assert old.execute(query).fetchall() == new.execute(query).fetchall()


@each_store
@pytest.mark.parametrize(
    "faulty",
    [lambda db: db.execute("DROP TABLE missing"), lambda db: 1 / 0, lambda db: db.executescript("DROP TABLE added")],
    ids=["bad SQL", "bad Python", "commits"],
)
def test_a_failed_migration_leaves_the_store_as_it_was(file, faulty):
    schema, path = extended(file, add_table, faulty)
    before = path.read_bytes()
    with pytest.raises(CrewError, match=f"could not be migrated from format 1 to {schema.version}"):
        schema.open(path)
    assert path.read_bytes() == before


def test_a_process_that_waited_neither_repeats_a_migration_nor_sees_half_of_a_crashed_one():
    script = """
import dataclasses, os, pathlib, sys
from crew.memory.journal.store import SCHEMA

def migration(db):
    db.execute("PRAGMA cache_size = 1")  # so that uncommitted pages reach the disk
    db.execute("CREATE TABLE added (n)")
    db.executemany("INSERT INTO added VALUES (?)", [("other" * 100,)] * 1000)
    print(flush=True)
    if input() == "crash":
        os._exit(1)

dataclasses.replace(SCHEMA, migrations=[migration]).open(pathlib.Path(sys.argv[1])).close()
"""
    for ending, rows in [("finish", 1001), ("crash", 1)]:
        schema, path = extended("runs/r/journal.db", add_table, add_row)
        shutil.copy(RELEASED / "runs/r/journal.db", path)
        events = contents(path)["events"]
        command = [sys.executable, "-c", script, path]
        with ThreadPoolExecutor() as threads, subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True) as other:
            other.stdout.readline()
            opening = threads.submit(schema.open, path)
            time.sleep(0.2)
            assert not opening.done()
            other.communicate(ending)
            opening.result().close()
        after = contents(path)
        assert (after["version"], len(after["added"]), after["events"]) == (3, rows, events)


def test_a_run_is_migrated_by_reading_it(monkeypatch):
    schema, path = extended("runs/r/journal.db", lambda db: db.execute("ALTER TABLE events ADD COLUMN extra"))
    monkeypatch.setattr(journal, "SCHEMA", schema)
    assert find_run("r").state().status == "done" and contents(path)["version"] == 2
