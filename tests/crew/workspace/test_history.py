import random
import shutil

import pytest

from crew.memory.versions import Versions
from crew.protocols.errors import CommandError
from crew.workspace.history import History
from crew.workspace.tree import Tree
from tests.support.git import PRELUDE, git_state, live_in, sh
from tests.support.workspace import Bench

pytestmark = pytest.mark.anyio

PRUNE = "git reflog expire --expire=now --all; git gc -q --prune=now"
DAMAGE = [
    "rm -rf .git",
    "rm -rf .git; git init -q; git add notes; git commit -qm Fresh",
    "rm -rf .git/objects/*",
    "rm -rf .git/refs/*",
    "rm .git/refs/heads/harbour",
    "rm -rf .git/modules lib/.git",
    "echo junk > .git/HEAD",
    "echo junk >> .git/index",
    "git commit -qm More; chmod -R u+w .git; find .git -type f -exec truncate -s0 {} +",
    "chmod -R u+w .git; for f in .git/objects/pack/*.pack; do echo junk | dd of=$f seek=40 bs=1 conv=notrunc; done",
    "rm -rf .git; ln -s ../library/.git .git",
]
CHANGES = {
    f"git reset -q --hard HEAD~2; {PRUNE}": "The branch harbour was moved back by 2 commits",
    "git commit -qm More": "The branch harbour gained one commit",
    "git commit -q --amend -m Other": "harbour lost one commit and gained one commit",
    "git branch -D spike; git branch spike/two": "The branch spike was deleted",
    "git tag -d v1; git tag v2; git pack-refs --all": "The tag v2 was made",
    "git stash drop -q stash@{1}": 'The stash entry "On harbour: older"',
    "git stash -q; git stash clear; git switch -q --detach spike": "HEAD was moved, from harbour to",
    "git stash -q; git rebase spike": "A rebase was left unfinished",
    "git -C lib reset -q --hard HEAD~1": "The branch main of the submodule lib was moved back by one commit",
}
FILE_COMMANDS = [
    *("git clean -fdxq", "git checkout -q .", "git add -A", "git rm -rqf src", "git stash -qu", "git stash pop -q"),
    *("git merge spike", "git -C lib stash -q", "git -C lib commit -qam Part", "git submodule update -qf", PRUNE),
    *("rm -rf src", "rm -rf lib", "rm -rf ./* .[!.]*", "mv src moved", "echo x > .env", "chmod +x notes"),
]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    (root := tmp_path_factory.mktemp("original") / "work").mkdir()
    live_in(root)
    return root, git_state(root)


@pytest.fixture
def bench(tmp_path, original):
    bench = Bench(tmp_path)
    shutil.copytree(original[0], bench.root, dirs_exist_ok=True)
    bench.before = original[1]
    return bench


def warnings(bench):
    return "\n".join(bench.state.warnings.values())


def tree(bench):
    files = {path: text for path, text in bench.files().items() if not path.startswith(".git/")}
    return {path: (text, (bench.root / path).stat().st_mode) for path, text in files.items()}


@pytest.mark.parametrize("command", DAMAGE)
async def test_damage_is_repaired_at_once(bench, command):
    assert "put back" in await bench.shell(PRELUDE + command)
    assert git_state(bench.root) == bench.before and "put back" in warnings(bench)
    assert await bench.shell("true") == "[Exit code 0.]"


@pytest.mark.parametrize("command", CHANGES)
async def test_a_change_is_named_and_undone(bench, command):
    assert "removed or damaged" not in await bench.shell(PRELUDE + command)
    assert CHANGES[command] in warnings(bench)
    undone = bench.undo()
    assert undone.history and not undone.left and git_state(bench.root) == bench.before
    assert not bench.undo().history


async def test_only_the_net_effect_is_named(bench):
    for command in ("git status; git gc -q; git branch brief", "git branch -D brief; git status"):
        assert "put back" not in await bench.shell(PRELUDE + command)
    assert not warnings(bench) and not bench.undo().history


async def test_what_the_user_does_is_theirs(bench):
    await bench.shell(PRELUDE + "git commit -qm Agent; git branch -D spike; git stash drop -q")
    sh(bench.root, "git tag mine")
    await bench.shell("true")
    sh(bench.root, "git commit -qam User; echo c > notes; git stash -qm mine; git prune")
    assert "mine" not in warnings(bench)
    assert bench.undo().left == ["the branch harbour"]
    shown = sh(bench.root, "git log -1 --format=%s; git log -1 --format=%s spike; git tag; git stash list --format=%gs")
    assert shown.replace("On harbour: ", "").split() == ["User", "Ferry", "mine", "v1", "mine", "newer", "older"]


async def test_a_status_by_the_user_does_not_stop_undo(bench):
    await bench.shell("git add -u")
    sh(bench.root, "touch -d yesterday notes; git status")
    assert bench.undo().history == ["the index"] and git_state(bench.root) == bench.before


async def test_a_crash_during_a_command(bench):
    await (watching := bench.shared.watching("a")).__aenter__()
    sh(bench.root, "rm -rf .git")
    bench.view("a")
    bench.restart()
    await bench.shared.recover(["a"])
    assert git_state(bench.root) == bench.before and "put back" in warnings(bench)
    await watching.__aexit__(None, None, None)


async def test_a_worktree_that_the_command_cannot_see_is_not_pruned(bench, tmp_path):
    sh(bench.root, "git worktree add -q ../other spike")
    await bench.shell("mv ../other ../unseen; git worktree prune; mv ../unseen ../other")
    assert sh(tmp_path / "other", "git status -sb") == "## spike"


@pytest.mark.parametrize("folder", [".git/modules/lib", "nested/.git"])
async def test_the_settings_and_hooks_of_inner_repositories_are_protected(bench, folder):
    sh(bench.root, "git init -q nested")
    config = (bench.root / folder / "config").read_text()
    with pytest.raises(CommandError, match="protected"):
        await bench.call("write_file", path=f"{folder}/hooks/pre-commit", text="")
    await bench.shell(f"git config -f {folder}/config core.fsmonitor x; touch {folder}/hooks/pre-commit")
    await bench.shell("git -C lib branch config; git -C lib branch hooks/new")
    assert (bench.root / folder / "config").read_text() == config
    assert not (bench.root / folder / "hooks/pre-commit").exists()
    assert sh(bench.root, "git -C lib branch --format='%(refname:short)'").split() == ["config", "hooks/new", "main"]


def test_runs_share_their_copies_and_leave_the_repository_alone(bench, tmp_path):
    before = bench.files()
    for run in ("r1", "r2"):
        History(Tree(bench.root), versions := Versions(tmp_path / run)).catch_up(busy=False)
        versions.close()
    assert {path.stat().st_nlink for path in tmp_path.glob("r2/git/*/pack/*.pack")} == {2}
    assert {path.stat().st_nlink for path in bench.root.glob(".git/objects/pack/*")} == {1}
    assert bench.files() == before


@pytest.mark.parametrize("seed", range(8))
async def test_random_destruction_is_undone_or_named(bench, seed):
    before = tree(bench)
    commands = random.Random(seed).choices([*DAMAGE, *CHANGES, *FILE_COMMANDS], k=6)
    for command in commands:
        await bench.shell(f"export GIT_CEILING_DIRECTORIES={bench.root.parent}; {PRELUDE}{command}")
    undone, after = bench.undo(), tree(bench)
    assert git_state(bench.root) == bench.before, commands
    paths = before.keys() | {path for path in after if not path.endswith(".db")}  # a new ignored file stays
    different = {path for path in paths if before.get(path) != after.get(path)}
    assert {path for path in different if path not in undone.left and path not in warnings(bench)} == set(), commands
