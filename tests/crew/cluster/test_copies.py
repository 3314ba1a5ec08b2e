"""A task's copy of the workspace against the real one, with no network between them."""

import os
import stat
from functools import partial

import pytest

from crew.cluster.content_cache import Shelf
from crew.cluster.file_sync import Exchange
from crew.cluster.worker_copy import Mirror
from crew.memory.versions import KEEP_LIMIT, Content, Versions
from crew.protocols.errors import CommandError
from crew.workspace.shared import Rules, SharedWorkspace

pytestmark = pytest.mark.anyio


class Wire:
    def __init__(self, exchange, fetched):
        self.exchange, self.fetched, self.named = exchange, fetched, []
        self.upload, self.hand_in = exchange.upload, exchange.hand_in
        self.news, self.write = partial(exchange.news, self.named), partial(exchange.write, writable=None)

    async def fetch(self, versions):
        contents = await self.exchange.fetch(versions)
        self.fetched += contents
        return contents


class Home:
    def __init__(self, folder):
        self.folder, self.root, self.events, self.fetched = folder, folder / "work", [], []
        self.root.mkdir()
        self.versions, self.shelf = Versions(folder), Shelf(folder)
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
        self.wire = Wire(Exchange(self.shared, name, [*inputs, *outputs]), self.fetched)
        mirror = Mirror(root, self.shelf, Rules(sandbox="none"), outputs, self.wire)
        await mirror.refresh()
        return mirror


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path)
    yield home
    home.versions.close()


def contents(root):
    def of(path):
        return path.readlink() if path.is_symlink() else path.is_dir() or (path.read_text(), path.stat().st_mode)

    return {str(path.relative_to(root)): of(path) for path in root.rglob("*")}


async def run(mirror, command):
    await mirror.refresh()
    return (await mirror.execute("c1", command, 30)).output


async def test_every_kind_of_change_reaches_the_owner_and_another_copy(home):
    home.put({"file": "1", "folder/deep/x": "2", "keep": "3"})
    mine, other = await home.copy(), await home.copy("c2")
    for command in [
        "rm file; mkdir -p file/empty; echo a > file/in",
        "rm -r folder; echo b > folder",
        "chmod 755 keep; ln -s keep link; touch 'é -n'",
        "mv file moved; rm link; mkdir link",
        "rm -r ./*",
    ]:
        assert await run(mine, command) == ""
        await other.refresh()
        assert contents(home.root) == contents(mine.tree.root) == contents(other.tree.root), command
    assert {event.thread for event in home.events} == {"c1"}


async def test_a_worker_fetches_each_version_once(home):
    home.put({"a": "same", "b": "same", "c": "other"})
    await home.copy(), await home.copy("c2")
    assert sorted(home.fetched) == [b"other", b"same"]


async def test_a_plain_file_can_go_out_alone(home):
    home.put({"a/b": "1", "a/c": "2", "d": "3"})
    (home.root / "link").symlink_to("a")
    exchange = Exchange(home.shared, "c1", [])
    assert set(await exchange.news(["a/b", "new"], alone=True)) == {"a", "a/b"}
    assert set(await exchange.news(["link/c"], alone=True)) == {"link", "a/c", "d"}


async def test_ignored_files_travel_only_if_they_are_named(home):
    ignored = ["data/in.csv", "data/other.csv", "build.log", ".venv/x", ".git/config", ".env"]
    home.put({".gitignore": "data/\ndist/\n*.log\n"} | dict.fromkeys(ignored, "text"))
    mirror = await home.copy(inputs=["data/in.csv", ".env"], outputs=["dist"])
    assert set(contents(mirror.tree.root)) == {".gitignore", "data", "data/in.csv"}
    home.wire.named += ["build.log", ".env", ".git/config", ".venv"]
    await run(mirror, "mkdir dist node_modules; cp build.log dist/app; touch node_modules/x own.log")
    assert set(contents(mirror.tree.root)).isdisjoint([".env", ".git", ".venv"])
    assert [event.path for event in home.events] == ["dist/app"] and not (home.root / "node_modules").exists()
    await mirror.view("c1", None).update("own.log", lambda data, _: data + b"more")
    assert (home.root / "own.log").read_text() == "more"


async def test_a_move_onto_a_conflict_loses_nothing(home):
    home.put({"a": "mine"})
    mirror = await home.copy()
    home.put({"b": "theirs"})
    assert "Conflict" in (await mirror.execute("c1", "mv a b", 30)).output
    assert await run(mirror, "cat a b") == "minetheirs"


async def test_the_owner_keeps_to_its_own_rules_whatever_a_worker_sends(home):
    home.put({"tests/t.py": "test", ".env": "key"})
    (home.root / "out").symlink_to(home.folder)
    exchange, before = Exchange(home.shared, "c1", []), contents(home.root)
    await exchange.upload([b"x"])
    version = Content(b"x", stat.S_IFREG | 0o644).version
    paths = ["../a", str(home.folder / "a"), "out/a", "tests/new", "./tests/new", ".env", ".git/hooks/a", "", "a\0"]
    wrong = [(path, None, version) for path in paths]
    wrong += [("a", None, version.replace("-100", "-104")), ("b", None, f"{'0' * 32}-100644"), ("c", None, "nonsense")]
    for change in wrong:
        assert "dropped" in await exchange.hand_in([change]), change
        await exchange.hand_in([(change[0], None, "folder")] if change[0] in paths else [])
        with pytest.raises(CommandError):
            await exchange.write([change], None)
    with pytest.raises(CommandError, match="may not change"):
        await exchange.write([("a.py", None, version)], ["*.md"])
    assert contents(home.root) == before and not home.events and not (home.folder / "a").exists()


async def test_large_files_stay_where_they_are_and_the_agent_is_told(home):
    home.put({"big": ""})
    os.truncate(home.root / "big", KEEP_LIMIT + 1)
    mirror = await home.copy(outputs=["made"])
    assert "big" in mirror.untold() and not mirror.untold()
    await run(mirror, f"echo small > big; head -c {KEEP_LIMIT + 1} /dev/zero > made")
    assert "made" in mirror.untold() and "made" in mirror.stranded()
    assert (home.root / "big").stat().st_size > KEEP_LIMIT and not (home.root / "made").exists()
    await run(mirror, "echo small > made")
    assert not mirror.stranded() and (home.root / "made").exists()
