import os
import subprocess

import pytest

from crew.workspace.git import GitStatus, git_status

pytestmark = pytest.mark.anyio


def git(folder, line):
    command = f"git -c user.name=A -c user.email=a@example.com -c protocol.file.allow=always {line}"
    return subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def repository(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    for line in ("init -qb harbour", "add -A", "commit -qm Start"):
        git(folder, line)
    return folder


@pytest.fixture
def repo(tmp_path):
    return repository(tmp_path / "repo", {"gone": "1", "same": "2", "api/a b.py": "3", ".gitignore": "out/\n"})


async def test_changed_deleted_and_untracked_files_relative_to_the_workspace(repo):
    (repo / "gone").unlink()
    (repo / "api/a b.py").write_text("changed")
    (repo / "api/né").touch()
    assert await git_status(repo) == GitStatus("harbour", False, ("api/a b.py", "gone", "api/né"))
    assert await git_status(repo / "api") == GitStatus("harbour", False, ("a b.py", "né"))


async def test_a_detached_worktree_and_a_repository_with_no_commit(repo, tmp_path):
    git(repo, "worktree add -q --detach ../tree")
    assert await git_status(tmp_path / "tree") == GitStatus(git(repo, "rev-parse HEAD")[:12], True, ())
    git(tmp_path, "init -qb fresh new")
    assert await git_status(tmp_path / "new") == GitStatus("fresh", False, ())


@pytest.mark.parametrize("folder", ["../elsewhere", "out", "out/deeper", "crew-work/r", ".git/inside"])
async def test_a_folder_that_is_no_part_of_a_repository(repo, folder):
    (repo / folder).mkdir(parents=True)
    assert await git_status((repo / folder).resolve()) is None


async def test_nothing_is_written_and_no_program_of_the_repository_runs(repo, tmp_path):
    git(repo, f"submodule add -q {repository(tmp_path / 'library', {'same': '1'})} part")
    git(repo, "commit -qm Part")
    ran = tmp_path / "ran"
    for folder, name in ((repo, "outer"), (repo / "part", "inner")):
        for key in ("core.fsmonitor", f"filter.{name}.clean", f"filter.{name}.process"):
            git(folder, f"config {key} 'touch {ran}; false'")
        git(folder, f"config filter.{name}.required true")
        (folder / ".gitattributes").write_text(f"* filter={name}\n")
        os.utime(folder / "same", (1, 1))  # so that git has to read it
    index = (repo / ".git/index").read_bytes()
    assert await git_status(repo) == GitStatus("harbour", False, (".gitattributes",))
    assert not ran.exists() and (repo / ".git/index").read_bytes() == index
