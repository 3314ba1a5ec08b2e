import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from crew.sandbox import toolchains

pytestmark = pytest.mark.anyio


@pytest.fixture
def on_path(tmp_path, monkeypatch):
    def on_path(*folders):
        monkeypatch.setenv("HOME", str(tmp_path / "home"))
        monkeypatch.setenv("PATH", os.pathsep.join([*(str(tmp_path / folder) for folder in folders), os.defpath]))

    return on_path


async def test_tools_on_path_work_and_open_nothing_beside_them(confined, tmp_path, put, on_path):
    for tool in ("one", "bin/two", ".local/bin/three", ".cargo/bin/four", "dotfiles/five"):
        put(f"home/{tool}", "#!/bin/sh\necho ${0##*/}", 0o755)
    put("home/.local/share/tools/six/lib/data", "six\n")
    six = put(
        "home/.local/share/tools/six/bin/six", '#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/../lib/data"', 0o755
    )
    (tmp_path / "home/.local/bin/six").symlink_to(six)
    (tmp_path / "home/bin/five").symlink_to("../dotfiles/five")
    names = ("notes", ".ssh/id", ".local/share/keyrings/a", ".cargo/credentials.toml", "dotfiles/keys", "bin/.env")
    secrets = [put(f"home/{name}") for name in names]
    hidden = put("home/.cargo/lib/state/journal")
    on_path("home", "home/bin", "home/.local/bin", "home/.cargo/bin")
    look = f"cat {hidden} {' '.join(map(str, secrets))} 2> /dev/null"
    ran = await confined(f"one; two; three; four; five; six; {look}", hidden=(hidden.parent,))
    assert ran.output.split() == ["one", "two", "three", "four", "five", "six"]


def test_a_later_workspace_gets_a_tool_that_was_installed_meanwhile(tmp_path, put):
    folder, tool = put("bin/old", mode=0o755).parent, put("tools/new", mode=0o755)
    assert tool not in toolchains.find_toolchains(str(folder), tmp_path / "first").paths
    (folder / "new").symlink_to(tool)
    assert tool in toolchains.find_toolchains(str(folder), tmp_path / "second").paths


async def test_a_version_managers_shim_works(confined, tmp_path, put, on_path):
    manager = tmp_path / "home/.pyenv"
    put("home/.pyenv/version", "3")
    put("home/.pyenv/versions/3/bin/tool", "#!/bin/sh\necho three", 0o755)
    put("home/.pyenv/shims/tool", f"#!/bin/sh\nexec {manager}/versions/$(cat {manager}/version)/bin/tool", 0o755)
    on_path("home/.pyenv/shims")
    assert (await confined("tool")).output == "three\n"


async def test_system_files_that_are_not_for_everyone_are_hidden(confined, put, monkeypatch):
    secrets = [put("etc/shadow", mode=0o640), put("etc/ssl/private/key")]
    secrets[1].parent.chmod(0o700)
    public = put("etc/ssl/certificate", "public")
    etc = public.parents[1]
    monkeypatch.setattr(toolchains, "_SYSTEM", (*toolchains._SYSTEM, str(etc)))
    monkeypatch.setattr(toolchains, "_SETTINGS", etc)
    assert (await confined(f"cat {public} {secrets[0]} {secrets[1]} 2> /dev/null")).output == "public"


@pytest.mark.parametrize("symlinks", [True, False])
async def test_pytest_runs_from_the_projects_own_environment(mounting, root, put, on_path, symlinks):
    venv.create(root / ".venv", symlinks=symlinks)
    packages = next(root.glob(".venv/lib/*/site-packages"))
    for name in ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        shutil.copytree(Path(pytest.__file__).parents[1] / name, packages / name)
    shutil.copy(Path(pytest.__file__).parents[1] / "py.py", packages)
    put("work/test_it.py", f"import sys\ndef test_it(tmp_path): assert sys.prefix == '{root}/.venv'")
    on_path()
    ran = await mounting("python -m pytest -q")
    assert "1 passed" in ran.output and not (root / "__pycache__").exists()


async def test_what_an_agent_writes_opens_nothing(confined, root, tmp_path, put, on_path):
    secrets = [put("private/lib/secret"), put("private/bin/python3"), put("private/worktrees/x/gitdir")]
    put("work/.venv/pyvenv.cfg", f"home = {tmp_path}/private/bin")
    put("work/.git", f"gitdir: {tmp_path}/private/worktrees/x")
    (root / ".venv/bin").symlink_to(tmp_path / "private/bin")
    (root / ".venv/lib").symlink_to(tmp_path / "private/lib")
    on_path("work/.venv/bin")
    ran = await confined(f"cat {' '.join(map(str, secrets))} 2> /dev/null; echo ran")
    assert ran.output == "ran\n"


@pytest.mark.parametrize("run", ["bubblewrap", "landlock", "none"], indirect=True)
async def test_there_is_always_a_python(run, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
    ran = await run("python -V; python3 -V")
    assert ran.output == f"Python {sys.version.split()[0]}\n" * 2


@pytest.mark.parametrize("folder", ["work", "worktree"])
async def test_git_shows_changes(confined, root, tmp_path, put, folder):
    put("work/a", "old\n")
    commit = "git -c user.name=n -c user.email=e commit -qm first"
    subprocess.run(
        f"git init -q; git add a; {commit}; git worktree add -q ../worktree", shell=True, cwd=root, check=True
    )
    ran = await confined("echo new > a; git status -s; git diff", root=tmp_path / folder)
    assert ran.output.startswith(" M a\n") and ran.output.endswith("-old\n+new\n")
