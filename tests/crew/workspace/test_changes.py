import errno
import os
import subprocess

import anyio
import pytest

from crew.memory.versions import KEEP_LIMIT
from crew.protocols.errors import CommandError, Halt
from crew.workspace import scan
from crew.workspace.tree import TEMPORARY, Tree
from tests.support.workspace import Bench

pytestmark = pytest.mark.anyio


class Crash(BaseException):
    pass


def crash(*args):
    raise Crash


def full(descriptor):
    raise OSError(errno.ENOSPC, "No space left on device")


async def test_undo_takes_back_commands_and_leaves_the_users_work(tmp_path):
    files = {"mine.txt": "mine", "old/gone.txt": "keep", "tool.sh": "x", "thing": "file", "dir/a": "a", "both": "1"}
    bench = Bench(tmp_path, files)
    (bench.root / "empty").mkdir()
    mode = (bench.root / "tool.sh").stat().st_mode
    await bench.shell("echo theirs > mine.txt; rm -r old dir thing; mkdir -p new/deep thing; echo x > new/deep/f")
    await bench.shell("chmod +x tool.sh; ln -s mine.txt link; touch empty/f thing/f dir later; echo 2 > both")
    await bench.call("write_file", path="made/by/write.txt", text="w")
    await bench.shell("mkdir made/__pycache__; touch made/__pycache__/x.pyc")
    bench.put("both", "the user's")
    bench.put("between.txt", "the user's")
    await bench.shell("echo 3 >> both")
    bench.put("later", "edited since")

    assert bench.undo().left == ["both", "later"]
    assert bench.files() == files | {"both": "the user's3\n", "between.txt": "the user's", "later": "edited since"}
    assert {path.name for path in bench.root.iterdir() if path.is_dir()} == {"old", "dir", "empty"}
    assert (bench.root / "tool.sh").stat().st_mode == mode
    assert bench.undo().restored == []


async def test_a_run_that_only_reads_stores_nothing(tmp_path):
    bench = Bench(tmp_path, {"a.txt": "a"}, protect=("tests",))
    await bench.shared.recover([])
    await bench.call("read_file", path="a.txt")
    await bench.call("search_files", pattern="a")
    assert bench.undo().restored == []
    assert not bench.store.exists()


async def test_git_is_left_alone(tmp_path):
    bench = Bench(tmp_path, {"staged.txt": "s"})
    subprocess.run("git init -q && git add .", shell=True, cwd=bench.root, check=True)
    before = bench.files()
    await bench.shell("echo more >> staged.txt")
    assert bench.undo().restored == ["staged.txt"]
    assert bench.files() == before


async def test_tool_folders_and_hidden_files_are_not_copied(tmp_path):
    ignored = [".venv/a", "sub/node_modules/a", "env/pyvenv.cfg", ".env"]
    files = {".gitignore": "\ufeffbuild/\r\n*.log\r\n!\r\n", "sub/.gitignore": "*.tmp\n!keep.log", "sub/keep.log": ""}
    files["build/old"] = ""
    bench = Bench(tmp_path, files | dict.fromkeys(ignored, "NOT-COPIED"), hidden=(tmp_path / "work/.env",))
    await bench.call("write_file", path="written.log", text="w")
    await bench.shell(
        f"for f in {' '.join(ignored)} sub/keep.log written.log new.log build/new sub/new.tmp; do echo x >> $f; done",
        "b",
    )
    assert (set(bench.state.files), len(bench.state.warnings)) == ({"sub/keep.log", "written.log"}, 1)
    assert not any(b"NOT-COPIED" in path.read_bytes() for path in tmp_path.glob("*/*.db*"))


async def test_editing_gitignore_hides_nothing_and_invents_nothing(tmp_path):
    bench = Bench(tmp_path, {".gitignore": "data/", "data/mine": "m", "a": "a", "b": "b"})
    await bench.shell("echo '*' > .gitignore; echo x > a; echo x > new")
    await bench.shell("rm .gitignore; echo x > b")
    await bench.shell("true")
    assert {path for _, path in bench.changed()} == {".gitignore", "a", "b", "new"}
    bench.undo()
    assert bench.files() == {".gitignore": "data/", "data/mine": "m", "a": "a", "b": "b"}


async def test_overlapping_commands_share_changes_but_not_those_of_file_commands(tmp_path):
    bench = Bench(tmp_path, {"old": "0"})
    async with bench.view("a").watching():
        bench.put("first", "1")
        async with bench.view("b").watching():
            for path in ("second", "old"):
                bench.put(path, "2")
                await bench.call("append_file", thread="c", path=path, text="3")
            await bench.call("write_file", thread="c", path="written", text="4")
    assert bench.changed() == [
        *[("a", path) for path in ("first", "old", "second")],
        *[("b", path) for path in ("old", "second")],
        *[("c", path) for path in ("old", "second", "written")],
    ]
    assert (bench.undo().left, bench.files()) == ([], {"old": "0"})


async def test_parallel_appends_lose_nothing(tmp_path):
    bench = Bench(tmp_path)
    async with anyio.create_task_group() as group:
        for n in range(20):
            group.start_soon(lambda n=n: bench.call("append_file", thread=f"t{n}", path="log", text=f"{n}\n"))
    assert sorted(map(int, bench.files()["log"].split())) == list(range(20))


async def test_a_file_too_large_to_keep_is_noted_and_never_removed(tmp_path):
    bench = Bench(tmp_path, {"big": ""})
    os.truncate(bench.root / "big", KEEP_LIMIT + 1)
    await bench.call("move_file", path="big", to="moved")
    assert bench.undo().left == ["big", "moved"]
    assert (bench.root / "moved").stat().st_size == KEEP_LIMIT + 1


async def test_recovery_records_a_cut_off_command_and_restores_protected_files(tmp_path):
    bench = Bench(tmp_path, {"tests/t": "t", "a": "a"}, protect=("tests",))
    cut_off = bench.shared.watching("a")
    await cut_off.__aenter__()
    await bench.call("write_file", thread="b", path="written", text="w")
    bench.put("a", "changed")
    bench.put("tests/t", "cheat")
    bench.restart()
    await bench.shared.recover(["a"])
    assert bench.changed() == [("a", "a"), ("b", "written")]
    assert bench.files()["tests/t"] == "t"


async def test_edits_after_an_orderly_stop_are_the_users(tmp_path):
    bench = Bench(tmp_path, {"tests/t": "t"}, protect=("tests",))
    with anyio.CancelScope() as scope:
        async with bench.view().watching():
            bench.put("tests/t", "cheat")
            scope.cancel()
            await anyio.sleep_forever()
    assert bench.files() == {"tests/t": "t"}
    bench.put("tests/t", "the user's")
    bench.restart()
    await bench.shared.recover(["a"])
    assert (bench.files(), bench.changes) == ({"tests/t": "the user's"}, [])


@pytest.mark.parametrize(
    ("command", "args", "meanwhile", "expected"),
    [
        ("append_file", {"text": "+"}, {}, {"a": "a+"}),
        ("append_file", {"text": "+"}, {"a": "the user's"}, {"a": "the user's"}),
        ("move_file", {"to": "b"}, {}, {"b": "a"}),
        ("move_file", {"to": "b"}, {"b": "the user's"}, {"a": "a", "b": "the user's"}),
        ("delete_file", {}, {}, {}),
    ],
)
async def test_a_recorded_change_is_completed_once(tmp_path, monkeypatch, command, args, meanwhile, expected):
    bench = Bench(tmp_path, {"a": "a"})
    with monkeypatch.context() as patch, pytest.raises(Crash):
        for step in ("write", "rename", "remove"):
            patch.setattr(Tree, step, crash)
        await bench.call(command, path="a", **args)
    for path, text in (meanwhile | {TEMPORARY: "half"}).items():
        bench.put(path, text)
    bench.restart()
    for _ in range(2):
        await bench.view().settle(bench.changes)
        assert bench.files() == expected


async def test_a_full_disk_loses_nothing_and_claims_nothing(tmp_path, monkeypatch):
    bench = Bench(tmp_path, {"a": "a"})
    await bench.shared.survey()  # makes the stores, so that only the workspace's disk is full
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(Halt, match="is full"):
        await bench.call("write_file", path="a", text="b")
    assert bench.files() == {"a": "a"}
    assert bench.state.files["a"].latest == bench.state.files["a"].original
    with pytest.raises(CommandError, match="nothing was changed"):
        await bench.view().settle(bench.changes)


async def test_undo_spares_an_unkept_file_that_a_command_renamed(tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "IGNORED_FILES", 0)
    bench = Bench(tmp_path, {".gitignore": "local.cfg", "local.cfg": "only copy", "a": "a", "b": "b"})
    for path in bench.root.iterdir():
        os.utime(path, (0, 0))
    await bench.shell("mv local.cfg app.cfg; mv a moved; cp -p b copy")
    assert bench.undo().left == ["app.cfg"]
    assert bench.files() == {".gitignore": "local.cfg", "app.cfg": "only copy", "a": "a", "b": "b"}


async def test_a_protected_file_that_cannot_be_put_back_stops_the_run_until_it_can(tmp_path, monkeypatch):
    bench = Bench(tmp_path, {"tests/t": "t"}, protect=("tests",))
    await bench.shared.survey()  # makes the stores, so that only the workspace's disk is full
    with monkeypatch.context() as patch, pytest.raises(Halt, match="tests/t"):
        patch.setattr(os, "fsync", full)
        await bench.shell("echo cheat > tests/t")
    bench.restart()
    await bench.shared.recover([])
    assert bench.files() == {"tests/t": "t"}
