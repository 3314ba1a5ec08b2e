import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from crew.launch.branches import commit, copies
from crew.memory.journal.runs import find_run
from crew.protocols.errors import CrewError
from tests.support.model_server import call
from tests.support.teams import DONE, write

KEY = "tok-0a1b2c3d4e5f6a7b"


def shell(command):
    return call("shell", command=command)


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def git(project, monkeypatch):
    """Runs git in the workspace, a repository with one commit."""
    put(project.folder, {"gitconfig": "[user]\nname = Sam\nemail = sam@example.com\n"})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(project.folder / "gitconfig"))

    def git(line, folder=project.work):
        return subprocess.check_output(f"git {line}", shell=True, cwd=folder, text=True).strip()

    put(project.work, {"app.py": "one\n", "old/gone.txt": "x\n", ".gitignore": ".env\nlocal.cfg\nnode_modules/\n"})
    git("init -qb main && git add -A && git commit -qm First")
    return git


def test_the_work_lands_on_the_branch_and_a_follow_up_adds_to_it(project, git):
    put(project.work, {"app.py": "mine\n", "local.cfg": "port\n"})
    own = shell("cat local.cfg > a.txt && git add a.txt && git commit -qm Own && rm -r old && echo x > old")
    project.solo([write("later.txt"), DONE])
    project.server.scripts["coder/a"] = [own, DONE]
    result = project.run(branch="fix/a")
    assert (result.status, result.branch) == ("done", "fix/a")
    assert git("log --format=%an:%s fix/a").split("\n") == ["Sam:Reach the goal.", "Sam:Own", "Sam:First"]
    assert git("ls-tree -r --name-only fix/a").split() == [".gitignore", "a.txt", "app.py", "old"]
    first = git("rev-parse fix/a")
    project.say("all", "One more file.")
    assert project.resume().branch == "fix/a"
    assert git("rev-parse fix/a^") == first and git("diff --name-only fix/a^ fix/a") == "later.txt"
    assert git("status --porcelain") == "M app.py" and git("fsck") == ""


@pytest.mark.parametrize("name", ["main", "main/x", "a..b", "-x", "HEAD", "@{-1}", ""])
def test_a_name_that_cannot_be_used_costs_nothing(project, git, name):
    project.solo([DONE])
    with pytest.raises(CrewError, match="branch"):
        project.run(branch=name)
    assert not project.server.requests


def test_a_name_taken_meanwhile_loses_nothing(project, git):
    project.solo([write("new.txt"), lambda _: (git("branch fix"), DONE)[1]])
    result = project.run(branch="fix")
    assert result.branch == "fix-2" and "fix-2" in result.warnings[-1]
    assert git("rev-parse fix") == git("rev-parse main") and git("show fix-2:new.txt") == "text"


def test_a_crash_before_the_commit_is_made_up_for_by_a_resume(project, git, monkeypatch):
    project.solo([write("new.txt"), DONE])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(commit, "_move_branch", lambda *_: 1 / 0)
        project.run(branch="fix")
    assert project.resume().branch == "fix" and git("show fix:new.txt") == "text"


def test_secrets_and_ignored_files_are_not_committed(project, git):
    put(project.work, {".env": f"SHOP_TOKEN={KEY}\n", "local.cfg": "port\n"})
    project.solo([shell("cp .env leak.txt; rm .gitignore; echo 2 > app.py; git add -A; git commit -qm All"), DONE])
    result = project.run(branch="fix")
    assert git("log --format= --name-only main..fix").split() == [".gitignore", "app.py"]
    assert "leak.txt" in " ".join(result.warnings) and "one commit" in " ".join(result.warnings)


def test_a_new_environment_and_a_file_that_agents_stop_tracking_stay_off_the_branch(project, git):
    untrack = "echo app.py >> .gitignore; git rm -q --cached app.py; git commit -qam Untrack"
    project.solo([shell(f"{untrack}; mkdir env; touch env/pyvenv.cfg env/lib.py"), DONE])
    project.run(branch="fix")
    assert git("ls-tree --name-only fix").split() == [".gitignore", "old"]


def test_no_hook_or_filter_runs_outside_the_sandbox(project, git):
    ran = project.folder / "ran"
    put(project.work, {".git/hooks/reference-transaction": f"#!/bin/sh\ntouch {ran}\n"})
    (project.work / ".git/hooks/reference-transaction").chmod(0o755)
    git(f"config filter.mine.clean 'touch {ran}'")
    project.solo([write(".gitattributes", "* filter=mine\n"), DONE])
    assert project.run(branch="fix").branch == "fix" and not ran.exists()


def test_a_subfolder_of_a_worktree_has_its_submodule(project, git):
    put(library := project.folder / "library", {"lib.txt": "from the library\n"})
    git("init -q && git add -A && git commit -qm Library", library)
    git(f"worktree add -q {project.folder / 'tree'}")
    git(
        f"-c protocol.file.allow=always submodule -q add {library} old/lib && git commit -qm Add",
        project.folder / "tree",
    )
    project.work = project.folder / "tree/old"
    project.solo([shell("cp lib/lib.txt seen.txt; echo more >> lib/lib.txt; git log --oneline"), DONE])
    result = project.run(branch="fix")
    assert git("diff --name-only tree fix") == "old/seen.txt" and "old/lib/lib.txt" in " ".join(result.warnings)
    assert "First" in project.server.requests[1].news


def test_an_editable_install_and_a_workspace_link_lead_to_the_copy(project, git):
    work = project.work
    put(work, {"src/shop.py": "WHERE = 'old'\n", "packages/ui/index.js": "old\n"})
    git("add -A && git commit -qm Shop")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", work / ".venv"], check=True)
    put(next(work.glob(".venv/lib/*/site-packages")), {"__editable__.shop.pth": f"{work}/src\n"})
    put(work, {".venv/bin/shop": f"#!{work}/.venv/bin/python\nimport shop; print(shop.WHERE)\n", "node_modules/a": ""})
    (work / ".venv/bin/shop").chmod(0o755)
    (work / "node_modules/ui").symlink_to(work / "packages/ui")
    change = shell("sed -i.bak s/old/new/ src/shop.py packages/ui/index.js; rm node_modules/a */*.bak */*/*.bak")
    project.solo([change, DONE], check="shop | grep new && grep new node_modules/ui/index.js")
    assert project.run(branch="fix").status == "done" and (work / "node_modules/a").exists()
    assert git("diff --name-only main fix").split() == ["packages/ui/index.js", "src/shop.py"]


def test_a_copy_is_removed_once_it_is_old_and_committed_or_its_run_is_gone(project, git):
    project.solo([DONE, call("task_failed", reason="No."), DONE])
    done, failed, deleted = (Path(project.run(id=id, branch=id).workspace) for id in ("done", "failed", "deleted"))
    shutil.rmtree(find_run("deleted").path)
    for id in ("done", "failed"):
        for file in find_run(id).path.glob("journal.db*"):
            os.utime(file, (0, 0))
    copies.remove_old(copies.place_of(find_run("done")).parent)
    assert [path.exists() for path in (done, failed, deleted)] == [False, True, False]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_goal_file_is_read_as_it_was_saved(project, encoding):
    (project.folder / "goal.txt").write_bytes("Mend Zürich.\r\nThen rest.\r\n".encode(encoding))
    project.solo([DONE])
    assert project.crew("run", "--goal-file", "goal.txt", "--id", "r").returncode == 0
    assert project.state().started.goal == "Mend Zürich.\nThen rest."


def test_an_unattended_resume_answers_what_waits_and_refuses_what_comes(project):
    script = [call("ask", to="human", question="Which port?"), write("a.txt"), DONE]
    project.solo(script, approve=["write_file"])
    running = project.start()
    project.question()
    project.crew("stop", "r")
    running.result()
    result = json.loads(project.crew("resume", "r", "--unattended", "--json").stdout)
    assert result["status"] == "done" and not (project.work / "a.txt").exists()
    assert ["Which port?" in result["warnings"][0], "a.txt" in result["warnings"][1]] == [True, True]
