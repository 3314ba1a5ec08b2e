"""Each numbered folder is a Crew home as a release wrote it. They never change, and must always open whole."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from crew.memory.home import crew_home
from crew.memory.journal.runs import find_run
from crew.teamfile.setup import Setup
from tests.support.workspace import Bench


@pytest.mark.parametrize("home", sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda path: path.name)
def test_a_released_home_opens_whole(home, project):
    shutil.copytree(home, crew_home(), dirs_exist_ok=True)
    project.team("manager coder", memory="kept")

    shown = json.loads(project.crew("show", "r", "--json").stdout)
    assert (shown["status"], shown["spend"]["calls"], shown["tasks"][0]["summary"]) == ("done", 6, "Finished.")
    assert Setup.model_validate(find_run("r").state().started.setup).team.approve == ["delete_file"]
    assert "Use metres." in project.crew("log", "r").stdout
    assert all(line in project.crew("diff", "r").stdout for line in ("+print(6 * 7)", "-old"))
    assert "physician" in project.crew("memory", "search", "doctor", "-k", "1").stdout
    assert "Give sizes in metres." in project.crew("lessons", "list").stdout
    assert "print(6 * 7)" in project.crew("export", "--format", "sft").stdout


@pytest.mark.anyio
async def test_a_released_store_of_files_is_resumed_and_undone(tmp_path):
    bench = Bench(tmp_path)
    shutil.copytree(Path(__file__).parent / "1/runs/r", bench.store)
    with closing(sqlite3.connect(bench.store / "files.db")) as db:
        released = dict(db.execute("SELECT * FROM contents"))
    bench.restart()
    assert released and bench.versions.baseline()
    for digest in released:
        bench.put(digest, bench.versions.get(f"{digest}-100644").data)
    await bench.shell("rm *")
    assert bench.undo().restored == sorted(released)
    assert {path.name: path.read_bytes() for path in bench.root.iterdir()} == released
