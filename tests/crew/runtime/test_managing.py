import threading

from tests.support.model_server import Gate, Say, call, together
from tests.support.teams import APPROVE, DONE, FINISH, GIVE_UP, plan, statuses, task, write

FAIL = call("task_failed", reason="The pump is dry.")
SPLITTER = {"commands": ["plan", "write_file", "wait"], "count": 1}


def test_a_healthy_run_costs_two_manager_calls_and_passes_summaries_on(project, server):
    project.team("manager coder tester")
    server.scripts = {
        "manager": [plan(task("t", "tester", inputs=["a.py"]), task("c", outputs=["a.py"])), FINISH],
        "coder": [write("a.py"), call("task_complete", summary="It is called area().")],
        "tester": DONE,
    }
    result = project.run()
    assert (result.status, result.summary) == ("done", "All done.")
    assert [seen.agent for seen in server.requests] == ["manager", "coder", "coder", "tester", "manager"]
    assert "It is called area()." in server.seen("tester")[0].text
    assert (result.spend.calls, result.spend.usd) == (5, round(server.usd, 9))


def test_a_failure_wakes_the_manager_while_other_work_goes_on(project, server):
    gate = Gate()
    project.team("manager coder")
    retry = plan(task("a", description="Prime it first."))
    server.scripts = {
        "manager": [plan(task("a"), task("slow"), task("b", after="a")), retry, FINISH],
        "coder/a": [FAIL, DONE],
        "coder/slow": together(DONE, gate=gate),
        "coder/b": lambda seen: (gate.open(), DONE)[1],
    }
    assert set(statuses(project.run()).values()) == {"done"}
    assert "The pump is dry." in server.seen("manager")[1].news
    assert "blocked until a is replaced" in server.seen("manager")[1].news


def test_finishing_is_refused_over_a_failure_until_it_is_cancelled(project, server):
    project.team("manager coder")
    server.scripts = {"manager": [plan(task("a")), FINISH, call("cancel_task", id=" A"), FINISH], "coder": FAIL}
    result = project.run()
    assert (result.status, statuses(result)) == ("done", {"a": "cancelled"})
    assert "Not finished" in server.seen("manager")[2].news


def test_giving_up_aborts_the_calls_in_flight(project, server):
    gate = Gate()
    project.team("manager coder")
    server.scripts = {
        "manager": [plan(task("a"), task("b")), GIVE_UP],
        "coder/a": lambda seen: (gate.wait_until_reached(), FAIL)[1],
        "coder/b": together(DONE, gate=gate),
    }
    result = project.run()
    assert (result.status, statuses(result)) == ("failed", {"a": "failed", "b": "cancelled"})
    assert result.spend.unconfirmed_usd > 0


def test_a_manager_that_only_talks_is_reminded_and_then_stopped(project, server):
    project.team("manager coder")
    server.scripts["manager"] = lambda seen: f"Let me think, round {seen.turn}."
    result = project.run()
    assert result.status == "failed" and "loop guard" in result.reason
    assert "Nothing is running" in server.requests[1].news and len(server.requests) <= 8


def test_parts_use_their_parents_slot_and_outputs(project, server):
    project.team({"coder": SPLITTER}, plan=[task("big", outputs="o"), task("later", outputs="o")])
    server.scripts = {
        "coder/big": [plan(task("p1", outputs="o"), task("p2", outputs="o")), DONE],
        "coder": [lambda seen: write("o", seen.task), lambda seen: f"{seen.task} wrote it."],
    }
    assert project.run().status == "done"
    assert list(dict.fromkeys(seen.task for seen in server.requests)) == ["big", "p1", "p2", "later"]
    assert "p2 wrote it." in server.seen("coder/big")[1].news and server.most_in_flight == 1


def test_parts_behind_a_failed_part_are_cancelled_and_the_parent_hears(project, server):
    project.team({"coder": SPLITTER}, plan=[task("big")])
    parts = plan(task("p1"), task("p2", after="p1"), task("p3", after="p2"))
    server.scripts = {"coder/big": [parts, DONE], "coder/p1": FAIL}
    assert statuses(project.run()) == {"big": "done", "p1": "failed", "p2": "cancelled", "p3": "cancelled"}


def test_splitting_stops_three_deep(project, server):
    project.team({"coder": SPLITTER}, plan=[task("x")])
    server.scripts["coder"] = [lambda seen: plan(task(seen.task + "x")), DONE]
    assert list(statuses(project.run())) == ["x", "xx", "xxx", "xxxx"]
    assert "3 deep" in server.seen("coder/xxxx")[1].news


def test_cancelling_a_task_cancels_its_parts(project, server):
    project.team({"manager": None, "coder": {"commands": ["plan", "send_message"]}})
    server.scripts = {
        "manager": [plan(task("big")), call("cancel_task", id="big"), FINISH],
        "coder/big": plan(task("part")),
        "coder/part": [call("send_message", to="manager", text="This is futile."), Say("Never.", gate=Gate())],
    }
    assert statuses(project.run()) == {"big": "cancelled", "part": "cancelled"}


def test_agents_that_all_wait_are_told_that_nothing_can_come(project, server):
    project.team("coder", plan=[task("a"), task("b")])
    server.scripts["coder"] = [call("wait"), DONE]
    assert project.run().status == "done"
    assert all("No message can come" in seen.news for seen in server.requests[2:])


def test_a_waiting_task_lends_its_slot_to_the_one_that_will_write_to_it(project, server):
    project.team({"coder": {"count": 1}}, plan=[task("a"), task("b")])
    server.scripts = {"coder/a": [call("wait"), DONE], "coder/b": [call("send_message", to="a", text="Port 81."), DONE]}
    assert project.run().status == "done"
    assert "Port 81." in server.seen("coder/a")[1].news and server.most_in_flight == 1


def test_a_question_is_answered_in_a_side_conversation_that_cannot_write(project, server):
    project.team("coder tester", plan=[task("a")])
    server.scripts = {"coder": [call("ask", to="Tester", question="Which runner?"), DONE], "tester": "Use pytest."}
    assert project.run().status == "done"
    assert server.seen("coder")[1].news == "Use pytest."
    assert "write_file" not in server.seen("tester")[0].tools


def test_count_tasks_run_at_once(project, server):
    three = threading.Barrier(3)
    project.team({"coder": {"count": 3}}, plan=[task(f"t{n}") for n in range(9)])
    server.scripts["coder"] = lambda seen: (three.wait(30), DONE)[1]
    assert project.run().status == "done" and server.most_in_flight == 3


def test_a_critic_that_asks_does_not_deadlock_with_the_next_task(project, server):
    agents = {"coder": {"count": 1}, "tester": None, "critic": {"count": 1, "commands": ["ask"]}}
    project.team(agents, plan=[task("a"), task("b")])
    server.scripts = {"coder": DONE, "tester": "Yes.", "critic": [call("ask", to="tester", question="Well?"), APPROVE]}
    assert project.run().status == "done"


def test_writers_keep_their_order_when_one_between_them_is_cancelled(project, server):
    writers = [task("a", outputs="o", after="first"), task("b", outputs="o"), task("c", outputs="o")]
    project.team("manager coder")
    server.scripts = {
        "manager": [together(plan(task("first"), *writers), call("cancel_task", id="b")), FINISH],
        "coder": [lambda seen: write("o", seen.task), DONE],
    }
    project.run()
    assert (project.work / "o").read_text() == "c"


def test_extreme_numbers_and_schemas_in_a_plan_end_no_run(project, server):
    odd = [task("a", value=1e308, effort=1e-9), task("b", outputs="b.json", schema={"$ref": "#"})]
    project.team("manager coder")
    server.scripts = {"manager": [plan(*odd), GIVE_UP], "coder": [write("b.json", "{}"), DONE]}
    assert project.run().status == project.state().status == "failed"
