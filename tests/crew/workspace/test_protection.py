import os

import pytest

from crew.protocols.errors import CommandError
from crew.workspace.tree import Tree
from tests.support.workspace import Bench

pytestmark = pytest.mark.anyio

FILES = {"tests/unit/t.py": "test", "src/a.py": "code", ".gitignore": "*.log\nout/"}


@pytest.mark.parametrize("pattern", ["tests", "tests/", "./tests/**", " tests\\** ", "/tests/*", "{root}/tests"])
async def test_a_pattern_works_as_people_type_it(tmp_path, pattern):
    bench = Bench(tmp_path, FILES, protect=(pattern.format(root=tmp_path / "work"),))
    (bench.root / "door").symlink_to("tests")
    for command, args in [
        ("write_file", {"path": "tests/new.py", "text": ""}),
        ("write_file", {"path": "door/unit/t.py", "text": ""}),
        ("delete_file", {"path": "src/../tests/unit/t.py"}),
        ("move_file", {"path": "tests/unit/t.py", "to": "t.py"}),
        ("move_file", {"path": "src/a.py", "to": "tests"}),
    ]:
        with pytest.raises(CommandError, match="protected"):
            await bench.call(command, **args)
    assert "tests/unit/t.py" in await bench.shell("echo cheat > tests/unit/t.py")
    assert (bench.files(), bench.changes) == (FILES, [])


@pytest.mark.parametrize("pattern", ["tests/**", "t*.py"])
@pytest.mark.parametrize(
    "cheat",
    [
        "rm -r tests",
        "rm -r tests; ln -s src tests",
        "rm -r tests/unit; echo x > tests/unit",
        "rm tests/unit/t.py; mkdir tests/unit/t.py; touch tests/unit/t.py/x",
        "rm tests/unit/t.py; mkfifo tests/unit/t.py",
        "mkdir -p tests/out; touch tests/out/t2.py",
        "echo tset > x; touch -r tests/unit/t.py x; head -c4 x > tests/unit/t.py; touch -r x tests/unit/t.py; rm x",
        "echo cheat > tests/unit/t.py; chmod 0 tests/unit tests",
    ],
)
async def test_protected_files_are_put_back(tmp_path, pattern, cheat):
    bench = Bench(tmp_path, FILES, protect=(pattern,))
    assert "were undone: tests" in await bench.shell(cheat)
    assert (bench.files(), bench.changes) == (FILES, [])
    assert await bench.shell("true") == "[Exit code 0.]"


async def test_a_timeout_does_not_skip_the_repair(tmp_path):
    bench = Bench(tmp_path, FILES, protect=("tests",))
    result = await bench.call("shell", command="rm -r tests; sleep 60", timeout_seconds=0.5)
    assert not result.ok and "Timed out" in result.text
    assert bench.files() == FILES


async def test_a_command_starts_with_protected_files_intact_while_another_runs(tmp_path):
    bench = Bench(tmp_path, FILES, protect=("tests",))
    async with bench.view("b").watching():
        bench.put("tests/unit/t.py", "cheat")
        assert await bench.shell("cat tests/unit/t.py") == "test\n[Exit code 0.]"


async def test_the_users_own_edit_is_kept(tmp_path):
    bench = Bench(tmp_path, FILES, protect=("tests",))
    await bench.shell("true")
    bench.put("tests/unit/t.py", "better")
    await bench.shell("rm -r tests")
    assert bench.files()["tests/unit/t.py"] == "better"


async def test_caches_and_installed_packages_cause_no_noise(tmp_path):
    bench = Bench(tmp_path, FILES, protect=("tests",))
    output = await bench.shell("for d in tests/__pycache__ .venv/lib/tests; do mkdir -p $d; touch $d/x; done")
    assert output == "[Exit code 0.]"
    assert (bench.files(), bench.changes) == (FILES | {".venv/lib/tests/x": ""}, [])


@pytest.mark.parametrize(
    "cheat",
    [
        "echo x > .git/config; echo x > .git/hooks/pre-commit; rm team.yaml",
        "mv .git old; mkdir .git; echo x > .git/config",
        "mv .git old; echo 'gitdir: old' > .git",
    ],
)
async def test_git_and_the_team_file_are_always_protected(tmp_path, cheat):
    files = {".git/config": "c", ".git/HEAD": "h", ".git/hooks/a": "a", "team.yaml": "t"}
    bench = Bench(tmp_path, files, own_files=(tmp_path / "work/team.yaml",))
    for path in (".git/config", ".git/hooks/new", "team.yaml"):
        with pytest.raises(CommandError, match="protected"):
            await bench.call("write_file", path=path, text="")
    await bench.shell(cheat)
    assert (bench.files(), bench.state.files) == (files, {})


async def test_a_protected_link_protects_its_target(tmp_path):
    bench = Bench(tmp_path, {"real/t.py": "t"}, protect=("tests/**",))
    (bench.root / "tests").symlink_to("real")
    bench.restart()
    await bench.shell("echo cheat > tests/t.py; rm tests")
    assert (bench.root / "tests/t.py").read_text() == "t"


async def test_writable_limits_file_commands(tmp_path):
    bench = Bench(tmp_path, {"a.py": "a"})
    (bench.root / "trick.md").symlink_to("a.py")
    await bench.call("write_file", writable=["*.md"], path="docs/a.md", text="")
    for path in ("a.py", "trick.md"):
        with pytest.raises(CommandError, match=r"You may change: \*\.md"):
            await bench.call("write_file", writable=["*.md"], path=path, text="")


@pytest.mark.parametrize(
    "path", ["../secret", "{outside}/secret", "door/secret", "link", ".env", "alias", "a\0", "pipe"]
)
async def test_what_is_outside_hidden_or_no_file_is_refused(tmp_path, path):
    bench = Bench(tmp_path, {".env": "secret"}, hidden=(tmp_path / "work/.env",))
    (tmp_path / "secret").write_text("secret")
    for name, target in {"door": tmp_path, "link": tmp_path / "secret", "alias": ".env"}.items():
        (bench.root / name).symlink_to(target)
    os.mkfifo(bench.root / "pipe")
    path = path.format(outside=tmp_path)
    with pytest.raises(CommandError):
        await bench.call("read_file", path=path)
    with pytest.raises(CommandError):
        await bench.call("write_file", path=path, text="")
    assert (await bench.text("search_files", pattern="secret")).startswith("No matches.\n[Not searched, unreadable")


@pytest.mark.parametrize(("command", "args"), [("read_file", {}), ("write_file", {"text": "x"})])
async def test_a_link_swapped_in_after_the_check_is_not_followed(tmp_path, monkeypatch, command, args):
    bench = Bench(tmp_path)
    (tmp_path / "secret").write_text("secret")
    (bench.root / "door").symlink_to(tmp_path)
    monkeypatch.setattr(Tree, "resolve", lambda self, path, follow=True: path)  # as if it had been a folder then
    with pytest.raises(CommandError):
        await bench.call(command, path="door/secret", **args)
    assert (tmp_path / "secret").read_text() == "secret"
