"""A task's copy of the workspace against the real one, with no network between them."""

import os
import stat

import pytest

from crew.cluster import messages as m
from crew.cluster.content_cache import ContentCache
from crew.cluster.file_sync import FileSync
from crew.cluster.worker_copy import WorkerCopy
from crew.memory.versions import KEEP_LIMIT, Content, Versions
from crew.protocols.errors import CommandError
from crew.workspace.rules import Rules
from crew.workspace.shared import SharedWorkspace

pytestmark = pytest.mark.anyio


class DirectClient:
    """A `TaskClient` that calls a `FileSync` directly."""

    def __init__(self, sync, fetched):
        self.sync, self.fetched, self.named = sync, fetched, []

    async def call(self, request, returns=None):
        match request:
            case m.Pull():
                return await self.sync.pull(self.named)
            case m.Fetch(versions):
                contents = await self.sync.fetch(versions)
                self.fetched += contents
                return contents
            case m.Upload(contents):
                return await self.sync.upload(contents)
            case m.Write(changes):
                return await self.sync.write(changes, None)
            case m.Push(changes):
                return await self.sync.push(changes)


class Origin:
    def __init__(self, folder):
        self.folder, self.root, self.events, self.fetched = folder, folder / "work", [], []
        self.root.mkdir()
        self.versions, self.cache = Versions(folder), ContentCache(folder)
        rules = Rules(protect=("tests/**",), hidden=(self.root / ".env",))
        self.shared = SharedWorkspace(self.root, self.versions, rules, self._record)

    async def _record(self, events):
        self.events += events

    def put(self, files):
        for path, text in files.items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_text(text)

    async def copy(self, name="c1", inputs=(), outputs=()):
        """Its own rules allow everything, as a worker's might."""
        (root := self.folder / name).mkdir()
        self.client = DirectClient(FileSync(self.shared, name, [*inputs, *outputs]), self.fetched)
        copy = WorkerCopy(root, self.cache, Rules(sandbox="none"), outputs, self.client)
        await copy.refresh()
        return copy


@pytest.fixture
def origin(tmp_path):
    origin = Origin(tmp_path)
    yield origin
    origin.versions.close()


def contents(root):
    def of(path):
        return path.readlink() if path.is_symlink() else path.is_dir() or (path.read_text(), path.stat().st_mode)

    return {str(path.relative_to(root)): of(path) for path in root.rglob("*")}


async def run(copy, command):
    await copy.refresh()
    return (await copy.executor.execute("c1", command, 30)).output


async def test_every_kind_of_change_reaches_the_run_and_another_copy(origin):
    origin.put({"file": "1", "folder/deep/x": "2", "keep": "3"})
    mine, other = await origin.copy(), await origin.copy("c2")
    for command in [
        "rm file; mkdir -p file/empty; echo a > file/in",
        "rm -r folder; echo b > folder",
        "chmod 755 keep; ln -s keep link; touch 'é -n'",
        "mv file moved; rm link; mkdir link",
        "rm -r ./*",
    ]:
        assert await run(mine, command) == ""
        await other.refresh()
        assert contents(origin.root) == contents(mine.tree.root) == contents(other.tree.root), command
    assert {event.thread for event in origin.events} == {"c1"}


async def test_a_worker_fetches_each_version_once(origin):
    origin.put({"a": "same", "b": "same", "c": "other"})
    await origin.copy(), await origin.copy("c2")
    assert sorted(origin.fetched) == [b"other", b"same"]


async def test_a_plain_file_can_go_out_alone(origin):
    origin.put({"a/b": "1", "a/c": "2", "d": "3"})
    (origin.root / "link").symlink_to("a")
    sync = FileSync(origin.shared, "c1", [])
    assert set(await sync.pull(["a/b", "new"], alone=True)) == {"a", "a/b"}
    assert set(await sync.pull(["link/c"], alone=True)) == {"link", "a/c", "d"}


async def test_ignored_files_travel_only_if_they_are_named(origin):
    ignored = ["data/in.csv", "data/other.csv", "build.log", ".venv/x", ".git/config", ".env"]
    origin.put({".gitignore": "data/\ndist/\n*.log\n"} | dict.fromkeys(ignored, "text"))
    copy = await origin.copy(inputs=["data/in.csv", ".env"], outputs=["dist"])
    assert set(contents(copy.tree.root)) == {".gitignore", "data", "data/in.csv"}
    origin.client.named += ["build.log", ".env", ".git/config", ".venv"]
    await run(copy, "mkdir dist node_modules; cp build.log dist/app; touch node_modules/x own.log")
    assert set(contents(copy.tree.root)).isdisjoint([".env", ".git", ".venv"])
    assert [event.path for event in origin.events] == ["dist/app"] and not (origin.root / "node_modules").exists()
    await copy.view("c1", None).update("own.log", lambda data, _: data + b"more")
    assert (origin.root / "own.log").read_text() == "more"


async def test_a_move_onto_a_conflict_loses_nothing(origin):
    origin.put({"a": "mine"})
    copy = await origin.copy()
    origin.put({"b": "theirs"})
    assert "Conflict" in (await copy.executor.execute("c1", "mv a b", 30)).output
    assert await run(copy, "cat a b") == "minetheirs"


async def test_the_run_keeps_to_its_own_rules_whatever_a_worker_sends(origin):
    origin.put({"tests/t.py": "test", ".env": "key"})
    (origin.root / "out").symlink_to(origin.folder)
    sync, before = FileSync(origin.shared, "c1", []), contents(origin.root)
    await sync.upload([b"x"])
    version = Content(b"x", stat.S_IFREG | 0o644).version
    paths = ["../a", str(origin.folder / "a"), "out/a", "tests/new", "./tests/new", ".env", ".git/hooks/a", "", "a\0"]
    wrong = [(path, None, version) for path in paths]
    wrong += [("a", None, version.replace("-100", "-104")), ("b", None, f"{'0' * 32}-100644"), ("c", None, "nonsense")]
    for change in wrong:
        assert "dropped" in await sync.push([change]), change
        await sync.push([(change[0], None, "folder")] if change[0] in paths else [])
        with pytest.raises(CommandError):
            await sync.write([change], None)
    with pytest.raises(CommandError, match="may not change"):
        await sync.write([("a.py", None, version)], ["*.md"])
    assert contents(origin.root) == before and not origin.events and not (origin.folder / "a").exists()


async def test_large_files_stay_where_they_are_and_the_agent_is_told(origin):
    origin.put({"big": ""})
    os.truncate(origin.root / "big", KEEP_LIMIT + 1)
    copy = await origin.copy(outputs=["made"])
    assert "big" in copy.large_files_note() and not copy.large_files_note()
    await run(copy, f"echo small > big; head -c {KEEP_LIMIT + 1} /dev/zero > made")
    assert "made" in copy.large_files_note() and "made" in copy.undelivered_outputs()
    assert (origin.root / "big").stat().st_size > KEEP_LIMIT and not (origin.root / "made").exists()
    await run(copy, "echo small > made")
    assert not copy.undelivered_outputs() and (origin.root / "made").exists()
