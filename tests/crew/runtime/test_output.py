"""A run's `output`, and tasks with a `when`."""

import json

import anyio
import pytest

from crew.launch import launcher
from crew.protocols.errors import CrewError
from crew.teamfile.load import load_file, load_setup
from crew.teamfile.program import Program
from tests.support.model_server import call
from tests.support.teams import APPROVE, DONE, FINISH, GIVE_UP, plan, statuses, task, write

DAY = {"type": "string", "format": "date"}
DATED = {
    "type": "object",
    "properties": {"dueOn": {"$ref": "#/$defs/Day"}},
    "required": ["dueOn"],
    "$defs": {"Day": DAY},
}
FITS = {"dueOn": "2031-05-06"}
NUMBER = {"type": "number"}


def done(output):
    return call("task_complete", summary="Finished.", output=output)


def offered(request):
    """The schema of `output` in a request, and whether it is required."""
    for tool in request.body["tools"]:
        if "output" in (parameters := tool["function"]["parameters"])["properties"]:
            return parameters["properties"]["output"], "output" in parameters.get("required", ())
    return None


@pytest.mark.parametrize("profile", ["full", "short"])
def test_only_the_last_task_is_asked_and_a_misfit_goes_back(project, server, profile):
    project.team("coder critic", {"profile": profile}, plan=[task("b", after="a"), task("a")], output=DATED)
    script = ["It is due soon.", DONE, done({"dueOn": "soon"}), done(None), done(FITS)]
    server.scripts = {"coder/a": DONE, "coder/b": script, "critic": APPROVE}
    assert project.run().output == project.state().output == FITS
    assert not offered(server.seen("coder/a")[0]) and not offered(server.seen("critic/b")[0])
    schema, required = offered(server.seen("coder/b")[0])
    assert required and schema["properties"] == {"dueOn": DAY}
    assert "$.dueOn" in server.seen("coder/b")[3].news
    [review] = server.seen("critic/b")
    assert "2031-05-06" in review.text


@pytest.mark.parametrize(
    ("schema", "step", "output"),
    [
        ({"type": ["integer", "null"]}, done(None), None),
        (NUMBER, done(0), 0),
        ({"type": "array", "items": {"$ref": "#"}}, done([[], [[]]]), [[], [[]]]),
        ({"type": "string"}, done("12"), "12"),
        ({}, done(False), False),
        (DATED, done(json.dumps(FITS)), FITS),
        (DATED, f"```json\n{json.dumps(FITS)}\n```", FITS),
    ],
)
def test_a_lone_worker_gives_any_json_value_in_one_call(project, server, schema, step, output):
    project.team("coder", output=schema)
    server.scripts["coder"] = step
    result = project.run()
    assert (result.status, result.output, len(server.requests)) == ("done", output, 1)


def test_an_agent_that_never_gives_the_output_fails_the_run(project):
    project.solo(DONE, output=NUMBER)
    result = project.run()
    assert (result.status, result.output) == ("failed", None)


def test_then_finish_leaves_the_output_to_the_manager(project, server):
    project.team("manager coder", output=NUMBER)
    script = [call("plan", tasks=[task("a")], then_finish=True), FINISH, call("finish", summary="So.", output=7)]
    server.scripts = {"manager": script, "coder": done(3)}
    result = project.run()
    assert (result.output, result.tasks[0].summary) == (7, "Finished.\n3")
    assert offered(server.seen("manager")[0]) and not offered(server.seen("coder")[0])


def test_a_manager_can_give_up_without_an_output(project, server):
    project.team("manager coder", output=NUMBER)
    server.scripts["manager"] = GIVE_UP
    assert (project.run().status, len(server.requests)) == ("failed", 1)


def test_the_programs_own_check_sends_an_output_back(project, server):
    def even(number):
        if number % 2:
            raise ValueError("It must be even.")

    project.solo([done(3), done(4)], output=NUMBER)
    setup = load_setup(project.file, None).model_copy(update={"program": Program(check_output=even)})
    assert anyio.run(launcher.start(setup, "Count.", project.work, "r", print).go).output == 4
    assert "must be even" in server.requests[1].news


def test_a_follow_up_gives_a_new_output(project, server):
    project.solo(done(1), output=NUMBER)
    assert project.run().output == 1
    project.say("all", "Count again.")
    server.scripts["coder"] = done(2)
    assert project.resume().output == 2


def test_a_secret_in_an_output_is_masked_under_any_key(project, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", secret := "sk-4f9a81c07be24d55")
    project.solo(done({"name": secret, "id": [secret]}), output={"type": "object"})
    assert project.run().output == {"name": "[secret]", "id": ["[secret]"]}
    assert secret not in str(project.events())


def test_a_skipped_task_owes_nothing_and_holds_up_nothing(project, server):
    tasks = [
        task("a", when="test {kind} = 'x y'"),
        task("b", when="test -e nothing", outputs="b.txt"),
        task("c", when="no-such-program", after="a"),
        task("d", inputs="b.txt", after="c"),
    ]
    project.team("coder", plan=tasks, inputs={"kind": "x y"})
    server.scripts["coder"] = DONE
    result = project.run()
    assert (result.status, statuses(result)) == ("done", {"a": "done", "b": "cancelled", "c": "cancelled", "d": "done"})
    [warning] = result.warnings
    assert "Task c" in warning and "no-such-program" in warning


def test_the_output_comes_from_the_branch_that_runs(project, server):
    branches = [task("yes", after="a", when="true"), task("no", after="a", when="sleep 0.1; false")]
    project.team("coder", plan=[task("a"), *branches], output=NUMBER)
    server.scripts = {"coder/a": DONE, "coder/yes": [DONE, done(5)]}
    assert project.run().output == 5
    assert [offered(request)[1] for request in server.requests] == [False, True, True]


@pytest.mark.parametrize(("first", "tasks"), [(done(5), 2), (DONE, 3)])
def test_there_is_an_output_even_if_the_last_task_is_skipped(project, server, first, tasks):
    project.team("coder", plan=[task("a"), task("b", after="a", when="false")], output=NUMBER)
    server.scripts = {"coder/a": first, "coder/output-1": done(5)}
    result = project.run()
    assert (result.status, result.output, len(result.tasks)) == ("done", 5, tasks)


def test_a_plans_long_summaries_are_kept_whole(project, server):
    summary = " ".join(f"Finding {n}." for n in range(1500))
    project.team("coder", plan=[task("a"), task("b")])
    server.scripts["coder"] = call("task_complete", summary=summary)
    assert project.run().summary.count(summary) == 2


def test_a_fixed_tasks_schema_with_no_json_output_is_warned_of_before_the_work(project):
    project.solo([write("r.txt"), DONE], job={"outputs": "r.txt", "schema": DATED})
    [warning] = project.run().warnings
    assert "no .json file" in warning and "no .json file" in load_file(project.file).warnings[0]
    kinds = [type(event).__name__ for event in project.events()]
    assert kinds.index("Warned") < kinds.index("CallStarted")


def test_a_schema_that_could_not_be_applied_is_refused_before_the_work(project, server):
    project.solo(DONE, output={"$ref": "#/$defs/Day"})
    with pytest.raises(CrewError, match="leads nowhere"):
        project.run()
    project.team("manager coder")
    plans = [plan(task("a", schema=DATED)), plan(task("a", outputs="r.json", schema={"type": "day"}))]
    server.scripts["manager"] = [*plans, GIVE_UP]
    assert not project.run().tasks
    assert "no .json file" in server.requests[1].news and "not a valid JSON Schema" in server.requests[2].news


def test_an_input_may_name_the_json_output(project):
    project.solo([write("r.json", "1"), DONE], job={"outputs": "{to}", "schema": NUMBER}, inputs={"to": None})
    assert project.run(inputs={"to": "r.json"}).status == "done"


def test_print_leaves_stdout_to_the_answer(project):
    (project.folder / "shape.json").write_text(json.dumps(DATED), encoding="utf-8-sig")
    project.solo(done(FITS))
    ran = project.crew("run", "When?", "--id", "r", "--output-schema", "shape.json", "--print")
    assert json.loads(ran.stdout) == FITS
    assert project.crew("resume", "r", "--print").stdout == ran.stdout
