"""Long work in a worker thread ends when its task is cancelled, as Ctrl-C does."""

import anyio
import pytest
from anyio.to_thread import run_sync

from crew.learning import trials
from crew.roles.commands import reading
from crew.roles.commands.web_client import cloning
from crew.workspace.history import History
from crew.workspace.tree import Tree
from tests.support.git import sh
from tests.support.workspace import Bench

pytestmark = pytest.mark.anyio


async def ends_early(function, *args):
    returned = []

    def work():
        anyio.from_thread.run_sync(scope.cancel)
        returned.append(function(*args))

    with anyio.CancelScope() as scope:
        await run_sync(work)
    return not returned


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path, {"a.txt": "a", "inner/b.txt": "b"})


async def test_listing_collecting_and_copying(bench, tmp_path):
    assert await ends_early(reading._listing, bench.view(), ".")
    assert await ends_early(cloning._collect, bench.root, "abc")
    assert await ends_early(trials._copy, bench.root, tmp_path / "copy")


async def test_every_repository_is_kept_after_a_cancelled_start(bench):
    for folder in (bench.root / "inner", bench.root):
        sh(folder, "git init -q; git add *.txt; git commit -qm First")
    assert await ends_early(History(Tree(bench.root), bench.versions).catch_up, False)
    bench.restart()
    await bench.shell("rm -rf .git/objects inner/.git/objects")
    assert sh(bench.root, "git show HEAD:a.txt; git -C inner show HEAD:b.txt") == "ab"
