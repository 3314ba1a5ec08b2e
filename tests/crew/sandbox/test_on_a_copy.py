"""`execute_on_copy`, under each kind of sandbox."""

import os
import subprocess
import sys
from pathlib import Path

import anyio
import pytest

from crew.workspace import scratch_copy
from tests.support.workspace import Bench

pytestmark = pytest.mark.anyio


@pytest.fixture
def bench(run, tmp_path):
    (folder := tmp_path / "bench").mkdir()
    bench = Bench(folder, sandbox=run.choice, hidden=(folder / "work/.env",))
    yield bench
    bench.versions.close()


async def output_of(bench, command):
    ran = await bench.shared.executor.execute_on_copy(command, 60)
    assert ran.exit_code == 0, ran.output
    return ran.output


async def test_nothing_is_kept(bench):
    for path in ("edited", "removed", "build/old.o", "node_modules/a/index.js"):
        bench.put(path, "old\n")
    bench.put(".gitignore", "build/\n")
    (bench.root / "link").symlink_to(bench.root / "edited")
    before = bench.files()
    command = "echo new | tee link build/old.o node_modules/a/index.js made; rm removed; mkdir __pycache__; cat edited"
    assert await output_of(bench, command) == "new\nnew\n"
    assert bench.files() == before and not bench.changes and not (bench.root / "__pycache__").exists()


async def test_files_keep_their_modes_and_times_and_paths_read_as_the_workspace(bench):
    bench.put("go", "#!/bin/sh\npwd; test go -ot newer\n")
    bench.put("newer", "")
    (bench.root / "go").chmod(0o755)
    os.utime(bench.root / "go", (1, 1))
    os.mkfifo(bench.root / "pipe")
    assert await output_of(bench, "./go") == f"{bench.root}\n"


async def test_what_is_large_is_shared_and_not_copied(bench, monkeypatch):
    monkeypatch.setattr(scratch_copy, "_MAX_ENTRIES", 3)
    monkeypatch.setattr(scratch_copy, "KEEP_LIMIT", 10_000)
    for path in ("a/index.js", "b/index.js", ".cache/entry"):
        bench.put(f"node_modules/{path}", "module\n")
    for name in ("CACHEDIR.TAG", "a", "b", "c"):
        bench.put(f"target/{name}", "")
    bench.put("data", "x" * 10_001)
    before = bench.files()
    await output_of(bench, "test -L data -a -s data -a -L node_modules/a -a -s node_modules/a/index.js -a ! -e target")
    await output_of(bench, "echo new > node_modules/.cache/entry && mkdir node_modules/.vite")
    if bench.rules.sandbox != "none":
        await output_of(bench, f"! touch node_modules/a/made && ! rm {bench.root}/data")
    assert bench.files() == before


async def test_a_hidden_file_stays_hidden(bench):
    bench.put(".env", "top-secret")
    original = "" if bench.rules.sandbox == "none" else bench.root / ".env"
    assert "top-secret" not in await output_of(bench, f"cat .env {original}; true")


@pytest.mark.parametrize("max_entries", [3, 1000])
async def test_git_and_a_virtual_environment_work(bench, monkeypatch, max_entries):
    if bench.rules.sandbox.startswith("container"):
        pytest.skip("a container has its own tools")
    monkeypatch.setattr(scratch_copy, "_MAX_ENTRIES", max_entries)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", bench.root / ".venv"], check=True)
    (next(bench.root.glob(".venv/lib/*/site-packages")) / "installed.py").write_text("print(42)")
    subprocess.run(["git", "init", "-qb", "harbour", bench.root], check=True)
    assert await output_of(bench, "python -m installed; git branch --show-current") == "42\nharbour\n"


async def test_the_copy_is_removed_when_the_command_is_cancelled(bench, tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    async with anyio.create_task_group() as group:
        group.start_soon(bench.shared.executor.execute_on_copy, "touch begun; sleep 60", 60)
        with anyio.fail_after(30):
            while not any(Path(temporary).glob("*/copy/work/begun")):
                await anyio.sleep(0.02)
        group.cancel_scope.cancel()
    assert not any(temporary.iterdir()) and not bench.files()
