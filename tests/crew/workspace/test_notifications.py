"""What a command costs where the system reports changes, and the changes that it does not report by itself."""

import errno
import os
import subprocess
import sys

import pytest

from crew.workspace import notifications, tracker
from crew.workspace.history import objects
from crew.workspace.scan import Scan
from crew.workspace.tree import Tree
from tests.support.git import PRELUDE, sh
from tests.support.workspace import Bench

pytestmark = [pytest.mark.anyio, pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")]

FILES = {f"{top}/{n // 3}/{n}.py": f"{top} {n}" for top in ("src", "tests") for n in range(9)}


@pytest.fixture(autouse=True)
def notified(monkeypatch):
    monkeypatch.setattr(tracker, "FEW", -1)
    monkeypatch.setattr(objects, "FEW", -1)


@pytest.fixture(params=["middling", "large"])
def size(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(tracker, "LARGE", -1)


@pytest.fixture
def seen(monkeypatch):
    """The paths that scans look at, and the folders of git objects that are listed."""
    paths, consider, list_objects = set(), Scan._consider, objects.Objects._list
    monkeypatch.setattr(Scan, "_consider", lambda scan, path, *rest: (paths.add(path), consider(scan, path, *rest))[1])
    monkeypatch.setattr(
        objects.Objects, "_list", lambda it, path: (paths.add(f".git/{path}"), list_objects(it, path))[1]
    )
    return paths


async def command(bench, line=""):
    async with bench.view().watching():
        if line:
            subprocess.run(PRELUDE + line, shell=True, cwd=bench.root, check=True)


async def warmed_up(tmp_path, protect="tests/**", git=False):
    bench = Bench(tmp_path, FILES, protect=(protect,))
    if git:
        sh(bench.root, "git init -q; git add .; git commit -qm Start")
    for _ in range(2):
        await command(bench)
    return bench


@pytest.mark.parametrize("protect", ["tests/**", "[1-8].py"])
async def test_a_command_costs_a_look_at_only_what_it_changed(tmp_path, size, seen, protect):
    bench = await warmed_up(tmp_path, protect, git=True)
    seen.clear()
    await command(bench)
    assert seen == set()
    await command(bench, "echo more >> src/0/0.py")
    assert seen == {"src/0/0.py"} == set(bench.state.files)


@pytest.mark.parametrize("lacking", ["", "watches", "a local file system"])
async def test_a_protected_file_is_put_back_after_a_write_through_a_hard_link(tmp_path, monkeypatch, size, lacking):
    if lacking == "watches":
        monkeypatch.setattr(notifications, "_most_watches", lambda: 4)
    elif lacking:
        monkeypatch.setattr(notifications, "_LOCAL", set())
    bench = await warmed_up(tmp_path)
    for _ in range(2):  # the file that is put back is a new one
        await command(bench, "ln tests/2/8.py ../link; echo other > ../link; rm ../link")
        assert bench.files() == FILES
        await command(bench)


async def test_any_write_through_a_hard_link_is_undone_unless_the_workspace_is_large(tmp_path):
    bench = await warmed_up(tmp_path)
    await command(bench, "ln src/0/0.py ../link; echo other > ../link; rm ../link")
    assert bench.undo().restored == ["src/0/0.py"] and bench.files() == FILES


@pytest.mark.parametrize(("large", "start"), [(10**9, ""), (-1, "tests/")])
async def test_what_another_machine_could_change_is_still_looked_at(tmp_path, monkeypatch, seen, large, start):
    monkeypatch.setattr(notifications, "_LOCAL", set())
    monkeypatch.setattr(tracker, "LARGE", large)
    bench = await warmed_up(tmp_path)
    seen.clear()
    await command(bench)
    assert seen & FILES.keys() == {path for path in FILES if path.startswith(start)}


async def test_a_restore_that_fails_beside_a_running_command_is_tried_again(tmp_path, monkeypatch, size):
    def busy(*args):
        raise OSError(errno.EBUSY, os.strerror(errno.EBUSY))

    bench = await warmed_up(tmp_path)
    async with bench.view("b").watching():
        with monkeypatch.context() as patch:
            patch.setattr(Tree, "clear", busy)
            await command(bench, "touch tests/new.py")
        assert "tests/new.py" in bench.files()
    assert bench.files() == FILES


async def test_the_sandbox_is_told_of_protected_files_that_come_and_go(tmp_path, size):
    bench = await warmed_up(tmp_path, "*.lock")
    for made, removed in ((["a.lock", "b.lock"], []), ([], ["a.lock"])):
        for path in made:
            bench.put(path, "")
        for path in removed:
            (bench.root / path).unlink()
        async with bench.shared.watching("a") as watch:
            assert watch.read_only == tuple(sorted(bench.root.glob("*.lock"))) != ()


@pytest.mark.parametrize(
    "damage",
    [
        "rm -rf .git/objects/*",
        "ln $(find .git/objects -type f | head -1) ../link; chmod u+w ../link; echo junk > ../link",
        "mv .git ../moved; cp -a ../moved .git; rm -rf .git/objects/??",
    ],
)
async def test_damage_to_git_objects_is_still_repaired(tmp_path, damage):
    bench = await warmed_up(tmp_path, git=True)
    await command(bench, damage)
    assert "put back" in " ".join(bench.state.warnings.values())
    await command(bench, "git fsck --strict")
