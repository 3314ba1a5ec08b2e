"""Forks, made through the Python API against the scripted server."""

import os
import random
import shutil
import sqlite3
import subprocess
from contextlib import closing
from functools import partial
from pathlib import Path

import anyio
import pytest

import crew
from crew.launch.forks.fork import new_fork
from crew.launch.undoing import undo_run
from crew.memory.home import crew_home
from crew.memory.journal.runs import SPENDING_EVENTS, all_runs, find_run
from crew.protocols import events as ev
from crew.protocols.errors import CrewError
from crew.protocols.result import result_of
from tests.support.model_server import call
from tests.support.teams import DONE, FINISH, eventually, plan, task, write


def shell(command):
    return call("shell", command=command)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(path.relative_to(folder)): path.read_text() for path in files}


def turn_of(seen):
    return sum(message["role"] == "assistant" for message in seen.messages)


def replies(*steps):
    """The same reply at the same point of a conversation, in whichever run."""
    return lambda seen: steps[turn_of(seen)]


def fork(project, number, id="f", run="r", **options):
    options = {"workspace": project.folder / id} | options
    return anyio.run(partial(crew.load(project.file).fork, run, call=number, id=id, **options))


def git(folder, *words):
    command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", *words]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def test_a_fork_at_any_call_ends_with_the_same_files_and_repeats_no_call(project, server):
    chance = random.Random(os.environ.get("FORK_SEED", "1"))
    project.team({"manager": None, "coder": {"count": 3}})
    server.scripts["manager"] = replies(plan(*map(task, "abc")), FINISH)
    for id in "abc":
        (project.work / f"{id}.old").write_text("old\n")
        steps = [  # none can run twice, or not at all, without showing in the files
            shell(f"sleep 0.0{chance.randrange(6)}; echo ran >> {id}.log"),
            call("append_file", path=f"{id}/notes", text="more\n"),
            shell(f"cat {id}.old >> {id}.new; rm {id}.old"),
        ]
        server.scripts[f"coder/{id}"] = replies(*chance.sample(steps, 2), DONE)
    assert project.run().status == "done"
    wanted, state, made, turns = contents(project.work), project.state(), [], {}
    for event in project.events():
        if isinstance(event, ev.CallStarted):
            id = state.threads[event.thread].task_id
            made.append((id, turns.get(id, 0)))
            turns[id] = turns.get(id, 0) + 1

    for number in range(1, len(made) + 1):
        server.requests.clear()
        result = fork(project, number, f"f{number}")
        assert (result.status, result.warnings, contents(Path(result.workspace))) == ("done", [], wanted), number
        assert sorted((seen.task, turn_of(seen)) for seen in server.requests) == sorted(made[number - 1 :])
        assert result.spend.calls == len(server.requests)
    assert contents(project.work) == wanted


@pytest.mark.parametrize("named", [True, False])
def test_a_running_command_is_inherited_unless_its_changes_are_mixed_with_later_ones(project, server, named):
    def once_a_runs(seen):
        eventually(lambda: any(isinstance(event, ev.CommandStarted) for event in project.events()))
        return call("list_files", path=".")

    slow, quick = "until [ -e go ]; do sleep 0.02; done; echo a >> a.log", "echo b >> b.log; touch go; sleep 0.2"
    (project.work / "slow.sh").write_text(slow)
    (project.work / "quick.sh").write_text(quick)
    project.team({"coder": {"count": 2}}, plan=[task("a"), task("b", outputs=["go"] * named)])  # both name `go`
    server.scripts["coder/a"] = replies(shell(slow if named else "sh slow.sh"), DONE)
    second = shell(quick if named else "sh quick.sh")
    server.scripts["coder/b"] = replies(once_a_runs, second, DONE)
    assert project.run().status == "done"
    result = fork(project, 3)
    assert result.status == "done"
    assert contents(project.folder / "f").get("a.log") == ("a\n" if named else None)
    assert contents(project.folder / "f")["b.log"] == "b\n"
    assert any("interrupted" in warning for warning in result.warnings) != named


def test_the_files_are_as_they_were_whatever_was_done_to_them_since(project, server):
    given = {".gitignore": "*.db\nout/\n", "kept": "1", "edited": "1", "deleted": "1", "local.db": "1"}
    for name, text in given.items():
        (project.work / name).write_text(text)
    git(project.work, "init", "-q")
    git(project.work, "add", ".")
    git(project.work, "commit", "-qm", "first")
    early, late = "mkdir empty out; echo 1 > out/early", "echo 2 > empty/x; echo 2 > out/late; echo 2 > local.db"
    project.solo([shell(early), shell(f"{late}; git branch late"), DONE])
    project.run()
    (project.work / "edited").write_text("2")
    (project.work / "deleted").unlink()
    git(project.work, "commit", "-qam", "second")

    with new_fork(find_run("r"), 2, "f", root := project.folder / "f") as folder:
        [warning] = folder.state().warnings.values()
    assert contents(root) == given | {"out/early": "1\n"} and (root / "empty").is_dir()
    assert "left out" in warning and "out/late" in warning
    assert git(root, "log", "--all", "--format=%s") == "first" and not git(root, "status", "--porcelain")
    assert "late" not in git(root, "branch") and "late" in git(project.work, "branch")


def test_a_fork_outlives_the_first_run_and_can_be_forked_and_undone(project, server):
    (project.work / "a").write_text("old\n")
    project.solo(replies(shell("echo new > a"), write("made/b"), write("c"), DONE))
    project.run(check=f"test -f {project.work}/c")
    assert fork(project, 3, say="Mind the step.").spend.calls == 2
    assert "Mind the step." in server.requests[-2].news
    find_run("r").delete()
    shutil.rmtree(project.work)
    again = fork(project, 2, "g", run="f")
    assert (again.status, again.warnings, again.spend.calls) == ("done", [], 3)
    assert again.checks[0].command == f"test -f {project.folder}/g/c"
    assert "Mind the step." not in server.requests[-1].text
    undo_run(find_run("f"))
    assert [path.name for path in (project.folder / "f").iterdir()] == ["a"]
    assert contents(project.folder / "f") == {"a": "old\n"}


def test_a_live_run_is_forked_and_a_question_that_was_waiting_is_asked_again(project, server):
    def once_a_asks(seen):
        eventually(lambda: project.state().questions)
        return write("b")

    project.team({"coder": {"count": 2}}, plan=[task("a"), task("b")], approve=["delete_file"])
    (project.work / "old").write_text("old")
    server.scripts |= {"coder/a": replies(call("delete_file", path="old"), DONE), "coder/b": replies(once_a_asks, DONE)}
    first = project.start()
    eventually(lambda: len(server.requests) == 3)
    result = fork(project, 3, unattended=True)  # so the approval is refused
    project.answer("yes")
    assert (result.status, contents(project.folder / "f")) == ("done", {"old": "old", "b": "text\n"})
    assert (first.result().status, contents(project.work)) == ("done", {"b": "text\n"})


def test_the_fork_of_a_branch_run_has_the_repository_and_environment_but_makes_no_branch(project):
    (project.work / ".venv/bin").mkdir(parents=True)
    (project.work / ".venv/pyvenv.cfg").write_text("")
    (project.work / ".venv/bin/tool").write_text(f"{project.work}/.venv/bin/python")
    with (project.work / ".venv/large").open("wb") as large:
        large.truncate(21_000_000)
    git(project.work, "init", "-q")
    git(project.work, "commit", "-qm", "first", "--allow-empty")
    project.solo(replies(write("a"), shell("git log --format=%s > log; wc -c < .venv/large >> log"), DONE))
    assert project.run(branch="work").branch == "work"
    branches, result, root = git(project.work, "branch", "-v"), fork(project, 2), project.folder / "f"
    assert (result.status, result.branch, git(project.work, "branch", "-v")) == ("done", None, branches)
    assert (root / "log").read_text().split() == ["first", "21000000"]
    assert (root / ".venv/bin/tool").read_text() == f"{root}/.venv/bin/python"
    assert ".venv" in result.warnings[0] and "not committed" in result.warnings[1]


def test_a_refused_fork_leaves_nothing_behind(project):
    (project.work / "a").write_text("mine")
    project.solo([DONE])
    project.run()
    new = project.folder / "new/deep"
    for number, options, words in [
        (0, {}, "calls are 1 to 1"),
        (2, {}, "no call 2"),
        (1, {"workspace": project.folder}, "new or empty"),
        (1, {"workspace": project.work / "inner"}, "first run's workspace"),
        (1, {"id": "r"}, "already"),
        (1, {"say": " "}, "A message takes"),
        (1, {"usd": -1}, "usd"),
    ]:
        with pytest.raises(CrewError, match=words):
            fork(project, number, **{"workspace": new} | options)
        assert not new.parent.exists() and not (crew_home() / "runs/f").exists()
    assert [run.id for run in all_runs()] == ["r"] and contents(project.work) == {"a": "mine"}


def test_a_run_of_the_released_format_forks_at_every_call(tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "formats/1", crew_home(), dirs_exist_ok=True)
    with closing(sqlite3.connect(find_run("r").journal_path)) as db, db:  # its workspace is not on this machine
        old = find_run("r").state().started.workspace
        query = "UPDATE events SET body = CAST(replace(CAST(body AS TEXT), ?, ?) AS BLOB)"
        db.execute(query, (old, str(tmp_path / "gone")))
    found = []
    for number in range(1, 7):
        with new_fork(find_run("r"), number, workspace=tmp_path / str(number)) as folder:
            assert result_of(folder.state()).spend.calls == 0
        found.append("".join(contents(tmp_path / str(number)).values()))
    assert "old" in found[0] and "6 * 7" not in found[0]
    assert "6 * 7" in found[-1] and "old" not in found[-1]


def test_the_list_of_runs_shows_only_a_forks_own_spending(project):
    project.solo(replies(call("list_files"), call("list_files", path="."), DONE))
    project.run()
    spend = fork(project, 3).spend
    assert find_run("f").state(only=SPENDING_EVENTS).accounts.total.calls == spend.calls == 1
