"""What Crew takes out of a workspace is named and kept, and a first scan can be cut short."""

import anyio
import pytest

from crew.memory.journal.runs import find_run
from crew.memory.versions import Content, Versions
from crew.workspace.taken_back import TakenBack
from tests.support.model_server import call
from tests.support.teams import DONE, write
from tests.support.workspace import Bench


@pytest.mark.anyio
async def test_a_persons_work_on_protected_files_during_a_command_is_named_and_kept(tmp_path):
    bench = Bench(tmp_path, {"tests/old.py": "old"}, protect=("tests/**",))
    for text in ("first", "second"):
        async with bench.shared.watching("a"):
            bench.put("tests/old.py", "edited")
            bench.put("tests/mine.py", text)
    restored, removed = bench.state.warnings.values()
    kept = bench.store / "taken-back"
    assert "put back: tests/old.py" in restored and "new: tests/mine.py" in removed and str(kept) in removed
    assert {file.name: file.read_text() for file in (kept / "tests").iterdir()} == {
        "old.py": "edited", "mine.py": "first", "mine.py.~2~": "second"
    }  # fmt: skip


def test_a_file_and_a_folder_of_one_name_are_both_kept(tmp_path):
    store = TakenBack(versions := Versions(tmp_path / "run"))
    for path in ("a", "a/b", "c/d", "c"):
        assert store.keep(path, versions.keep(Content(path.encode(), 0o100644)))
    versions.close()
    assert sorted(file.read_text() for file in store.folder.rglob("*") if file.is_file()) == ["a", "a/b", "c", "c/d"]


def test_the_files_of_a_failed_attempt_are_named_and_kept(project):
    project.solo([write("draft.txt", "idea\n"), call("task_failed", reason="No."), DONE], attempts=2)
    assert project.run().status == "done" and not (project.work / "draft.txt").exists()
    assert "to draft.txt were taken back" in project.state().alerts[-1].text
    assert (find_run("r").path / "taken-back/draft.txt").read_text() == "idea\n"


@pytest.mark.anyio
async def test_a_first_scan_ends_when_it_is_cancelled_and_can_be_made_again(tmp_path, monkeypatch):
    bench, read = Bench(tmp_path, {f"{n}.txt": str(n) for n in range(20)}), []
    load = bench.shared.tree.load

    def cancel_on_load(path, *limit):
        read.append(path)
        anyio.from_thread.run_sync(scope.cancel)
        return load(path, *limit)

    monkeypatch.setattr(bench.shared.tree, "load", cancel_on_load)
    with anyio.CancelScope() as scope:
        await bench.shell("touch never")
    assert len(read) == 1 and "never" not in bench.files()
    monkeypatch.undo()
    await bench.shell("rm 7.txt")
    assert bench.undo().restored == ["7.txt"]
