"""Ignored files, the store that runs share, and scans that follow the system's notifications."""

import os
import random
import shutil
import stat
import subprocess

import pytest

from crew.memory.journal.runs import RunFolder
from crew.memory.versions import KEEP_LIMIT, Content, Versions
from crew.workspace import scan, tracker
from crew.workspace.diffs import diff_file
from crew.workspace.tree import Tree
from tests.support.workspace import Bench

pytestmark = pytest.mark.anyio

IGNORED = {".gitignore": ".env\ndata/\n*.log\n", ".env": "A=1", "data/deep/local.db": "rows"}
SIZES = {"small": (10**9, 10**9), "middling": (-1, 10**9), "large": (-1, -1)}


def count_as(size, monkeypatch):
    monkeypatch.setattr(tracker, "FEW", SIZES[size][0])
    monkeypatch.setattr(tracker, "LARGE", SIZES[size][1])


@pytest.fixture(params=SIZES)
def scans(request, monkeypatch):
    count_as(request.param, monkeypatch)


@pytest.fixture
def settled(monkeypatch):
    monkeypatch.setattr(scan, "_CLOCK_TICK_NS", 0)


async def command(bench, line):
    async with bench.view().watching():
        subprocess.run(line, shell=True, cwd=bench.root, capture_output=True, check=False)


def warnings(bench):
    return " ".join(bench.state.warnings.values())


def next_run(bench, name):
    bench.store = bench.store.with_name(name)
    bench.restart()


def stored(folder):
    return sum(path.stat().st_size for path in (folder / ".contents").iterdir())


async def test_ignored_files_come_back_and_new_ones_are_not_tracked(tmp_path, scans):
    bench = Bench(tmp_path, IGNORED)
    await command(bench, "echo B=2 >> .env; rm -r data; touch new.log")
    await command(bench, "mkdir -p data/deep; touch data/new")
    await command(bench, "echo other > data/deep/local.db")
    assert set(bench.state.files) == {".env", "data/deep/local.db"}
    assert set(await bench.shared.survey()) == {".gitignore"}
    assert set(await bench.shared.survey([".env"])) == {".gitignore", ".env"}
    assert (bench.undo().left, warnings(bench)) == ([], "")
    assert bench.files() == IGNORED | {"new.log": "", "data/new": ""}


async def test_a_reviewer_is_not_shown_what_an_ignored_file_held(tmp_path):
    bench = Bench(tmp_path, IGNORED)
    await command(bench, "rm .env")
    assert diff_file(bench.versions, ".env", bench.state.files[".env"].original, None) == "Ignored file .env deleted\n"


async def test_only_the_users_large_file_is_missed(tmp_path, scans):
    bench = Bench(tmp_path, {"theirs": ""})
    os.truncate(bench.root / "theirs", KEEP_LIMIT + 1)
    await command(bench, "cp theirs copied")
    await command(bench, "rm theirs copied")
    assert warnings(bench).endswith(": theirs.")


async def test_losses_are_found_after_a_crash(tmp_path, scans):
    bench = Bench(tmp_path, IGNORED | {"node_modules/pad/index.js": ""})
    cut_off = bench.shared.watching("a")
    await cut_off.__aenter__()
    subprocess.run("rm -r .env data node_modules", shell=True, cwd=bench.root, check=True)
    bench.restart()
    bench.view("a")
    await bench.shared.recover(["a"])
    bench.undo()
    assert bench.files() == IGNORED and "node_modules" in warnings(bench)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("rm -r node_modules/*", "emptied ignored folders"),
        ("rm -r node_modules/a", "node_modules"),
        ("rm -r env", ": env."),
        ("echo x >> big.log", "changed files"),
        ("rm -r data", "data/deep/local.db"),
        ("rm keys", "keys"),
        ("mkdir node_modules/c; rm __pycache__/a; cat big.log", ""),
    ],
)
async def test_the_loss_of_what_is_not_kept_is_named(tmp_path, monkeypatch, scans, line, named):
    monkeypatch.setattr(scan, "IGNORED_FILES", 1)
    unkept = ["node_modules/a/x", "node_modules/b/x", "env/pyvenv.cfg", "__pycache__/a", "__pycache__/b", "keys"]
    bench = Bench(tmp_path, IGNORED | dict.fromkeys([*unkept, "big.log"], "x"), hidden=(tmp_path / "work/keys",))
    os.truncate(bench.root / "big.log", KEEP_LIMIT + 1)
    await command(bench, f"{line}; rm .env")
    assert named in warnings(bench) and len(bench.state.warnings) == bool(named)
    assert bench.undo().restored == list(bench.state.files) == [".env"]


async def test_a_later_run_reads_only_what_changed_and_outlives_the_first(tmp_path, monkeypatch, settled):
    files = IGNORED | {"src/a": "a", "src/b.tmp": "b", "src/c": "c"}
    bench = Bench(tmp_path, files)
    await command(bench, "echo changed > src/c; echo '*.tmp' >> .gitignore")
    files, read, load = bench.files(), [], Tree.load
    monkeypatch.setattr(Tree, "load", lambda tree, path, *limit: (read.append(path), load(tree, path, *limit))[1])
    next_run(bench, "second")
    bench.state.files.clear()
    assert "src/b.tmp" not in await bench.shared.survey()
    assert sorted(read) == [".gitignore", "src/c"]
    RunFolder(tmp_path / "run").delete()
    await command(bench, "rm -r src data .env")
    bench.undo()
    assert bench.files() == files


def test_versions_share_contents_until_their_last_run_is_deleted(tmp_path):
    data = random.Random(0).randbytes(3_000_000)
    edits = [Content(b"top" * n + data + b"end" * n, 0o100644) for n in range(10)]
    first, live = Versions(tmp_path / "first"), Versions(tmp_path / "live")
    versions = [first.keep(content) for content in edits]
    first.commit()
    live.keep(edits[0])
    first.close()
    assert stored(tmp_path) < 1.3 * len(data)
    RunFolder(tmp_path / "first").delete()
    live.commit()
    assert [live.get(version) for version in versions[:2]] == [edits[0], None]
    kept = [path for path in tmp_path.rglob("*") if path.name != "owner.lock"]
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in kept)
    live.close()
    RunFolder(tmp_path / "live").delete()
    assert stored(tmp_path) < 100_000


@pytest.mark.parametrize("seed", range(4))
async def test_notifications_find_what_a_whole_scan_finds(tmp_path, monkeypatch, seed):
    names = ["a", "b", "a/a", "a/b", "b/a", "a/a/a", "data", "data/deep", "data/deep/local.db", "x.log", "tests/t"]
    steps = ["rm -r {0}", "mkdir -p {0}", "echo {2} >> {0}", "mv {0} {1}", "cp -r {0} {1}", "chmod +x {0}"]
    steps += ["echo {2} > {0}/f", "echo b > {0}/.gitignore", "echo a > .gitignore", "touch {0}/CACHEDIR.TAG"]
    choose = random.Random(seed)
    lines = [";".join(choose.choice(steps).format(*choose.sample(names, 2), n) for _ in range(4)) for n in range(15)]
    outcomes = []
    for size in SIZES:
        count_as(size, monkeypatch)
        (tmp_path / "each").mkdir()
        bench = Bench(tmp_path / "each", IGNORED | {"a/a/a": "1", "b/a": "2", "tests/t": "t"}, protect=("tests",))
        for line in lines:
            await command(bench, line)
        changes = [(event.path, event.before, event.after) for event in bench.changes if hasattr(event, "path")]
        outcomes.append((changes, warnings(bench), await bench.shared.survey(), bench.files()))
        bench.versions.close()
        shutil.rmtree(tmp_path / "each")
    assert outcomes[0] == outcomes[1] == outcomes[2]
