"""A task that fails starts afresh, with its own changes taken back and no others."""

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crew.memory.versions import Content, Versions
from crew.protocols.errors import CrewError
from crew.protocols.events import CancelAsked, Retried, ThreadClosed
from crew.protocols.threads import Edit
from crew.runtime.attempts import Attempts
from crew.teamfile.load import load_setup
from crew.workspace.reverting import without_edits
from tests.support.model_server import call
from tests.support.teams import DONE, FINISH, eventually, plan, statuses, task, write

FAILED = call("task_failed", reason="The valve is stuck.")
LINES = "".join(f"line {n}\n" for n in range(12))


def shell(command, **more):
    return call("shell", command=command, **more)


def files(project):
    return {str(path.relative_to(project.work)): path.read_text() for path in project.work.rglob("*") if path.is_file()}


def edit(old, new):
    return call("edit_file", path="both.txt", old=old, new=new)


def once(condition, reply):
    return lambda request: eventually(condition) and reply


def test_the_next_attempt_finds_the_files_as_they_were_and_reads_what_failed(project, server):
    (project.work / "a.txt").write_text("old\n")
    (project.work / "b.txt").write_text("kept\n")
    botch = shell("echo botched > a.txt; rm b.txt; mkdir -p b.txt/deep; touch b.txt/deep/litter")
    project.solo([botch, FAILED, DONE], attempts=2)
    result = project.run()
    assert (result.status, result.files, result.warnings) == ("done", [], [])
    assert files(project) == {"a.txt": "old\n", "b.txt": "kept\n"}
    second = server.requests[2]
    assert not second.results
    assert all(words in second.text for words in ("The valve is stuck.", "+botched", "rm b.txt"))


def test_later_attempts_go_to_the_stronger_model_and_the_manager_hears_only_of_the_last(project, server):
    strong = {"strong": server.model | {"name": "stronger"}}
    project.team("manager coder", models=strong, attempts=3, escalate="Strong")
    server.scripts = {"manager": [plan(task("a")), FINISH], "coder": [FAILED, FAILED, DONE]}
    assert project.run().status == "done"
    assert [seen.body["model"] == "stronger" for seen in server.seen("coder")] == [False, True, True]
    assert "done at attempt 3" in server.seen("manager")[1].news


def test_the_flag_wins_over_a_task_and_a_task_over_the_team(project, server):
    project.solo([FAILED] * 5, job={"attempts": 2}, attempts=4)
    assert (statuses(project.run()), len(server.requests)) == ({"a": "failed"}, 2)
    assert project.crew("run", "Go.", "--attempts", 3).returncode == 1
    assert len(server.requests) == 5
    with pytest.raises(CrewError, match="from 1 to 100"):
        load_setup(project.file, None).override(attempts=0)


@pytest.mark.parametrize(("theirs", "left"), [("line 10", False), ("mine", True)])
def test_a_teammates_edit_to_the_same_file_stays(project, server, theirs, left):
    (both := project.work / "both.txt").write_text(LINES)
    project.team("coder", plan=[task("a", attempts=2), task("b")])
    server.scripts = {
        "coder/a": [edit("line 2", "mine"), once(lambda: "theirs" in both.read_text(), FAILED), DONE],
        "coder/b": [once(lambda: "mine" in both.read_text(), edit(theirs, "theirs")), DONE],
    }
    result = project.run()
    assert both.read_text() == LINES.replace("line 2" if left else "line 10", "theirs")
    assert any("both.txt could not be taken back" in warning for warning in result.warnings) == left
    assert ("but for those to both.txt" in server.seen("coder/a")[2].text) == left


def test_a_job_of_the_failed_attempt_cannot_write_after_it(project):
    job = shell("while true; do date +%N > tick.txt; sleep 0.01; done", background=True)
    project.solo([job, FAILED, shell("sleep 0.1"), DONE], attempts=2)
    assert (project.run().status, files(project)) == ("done", {})


def test_the_parts_of_a_failed_attempt_are_taken_back_and_can_be_planned_again(project, server):
    split = plan(task("part"))
    project.solo([], agent={"commands": ["plan", "write_file"]}, job={"attempts": 2})
    server.scripts = {
        "coder/a": [split, FAILED, split, DONE],
        "coder/part": [write("first.txt"), DONE, write("second.txt"), DONE],
    }
    assert statuses(project.run()) == {"a": "done", "part": "done"}
    assert list(files(project)) == ["second.txt"]


def test_a_cancellation_between_attempts_still_names_what_was_taken_back(project, monkeypatch):
    take_back = Attempts._take_back

    async def cancelled_meanwhile(self, task, edits):
        project.post(CancelAsked("a"))
        while task.open:
            await anyio.sleep(0.01)
        return await take_back(self, task, edits)

    monkeypatch.setattr(Attempts, "_take_back", cancelled_meanwhile)
    project.solo([write("litter.txt"), FAILED], attempts=2)
    assert (statuses(project.run()), files(project)) == ({"a": "cancelled"}, {})
    assert "litter.txt" in project.state().alerts[-1].text


def test_an_old_output_that_was_put_back_is_not_the_next_attempts_work(project):
    (project.work / "out.txt").write_text("old\n")
    project.solo([write("out.txt"), FAILED, DONE, DONE], job={"outputs": ["out.txt"]}, attempts=2)
    assert "did not touch its output out.txt" in project.run().warnings[0]


@pytest.mark.parametrize("step", ["_take_back", "_drop_parts"])
def test_a_run_that_stops_between_two_attempts_resumes_with_the_second(project, server, monkeypatch, step):
    project.solo([write("litter.txt"), FAILED, DONE], attempts=2)
    with monkeypatch.context() as patch:
        patch.setattr(Attempts, step, lambda *_: 1 / 0)
        assert project.run().status == "stopped"
    assert (project.resume().status, files(project), len(server.requests)) == ("done", {}, 3)
    assert [type(e) for e in project.events() if isinstance(e, ThreadClosed | Retried)] == [ThreadClosed, Retried]


@given(st.lists(st.tuples(st.integers(0, 9), st.booleans()), min_size=1, max_size=8, unique_by=lambda each: each[0]))
def test_taking_back_ones_own_edits_leaves_exactly_the_others(tmp_path_factory, edits):
    versions = Versions(tmp_path_factory.mktemp("versions"))

    def version(changed):
        lines = (f"{'new' if n in changed else 'old'} {n}\nbetween {n}\n" for n in range(10))
        return versions.keep(Content("".join(lines).encode(), 0o100644))

    numbers = [number for number, _ in edits]
    own = [Edit(i, version(numbers[:i]), version(numbers[: i + 1]), []) for i, (_, mine) in enumerate(edits) if mine]
    if own:
        assert without_edits(versions, version(numbers), own) == version([n for n, mine in edits if not mine])
    versions.close()
