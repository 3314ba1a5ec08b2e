"""A plan that ends the run when its tasks are done."""

from tests.support.model_server import Gate, Say, call, together
from tests.support.teams import DONE, FINISH, GIVE_UP, task, write


def last_plan(*tasks):
    return call("plan", tasks=list(tasks), then_finish=True)


def test_a_small_job_takes_one_manager_call_and_its_agent_sees_the_check_fail(project, server):
    project.team("manager coder", check="test -f made")
    server.scripts |= {"manager": last_plan(task("a")), "coder": [DONE, write("made"), DONE]}
    result = project.run()
    assert (result.status, result.summary, len(server.seen("manager"))) == ("done", "Finished.", 1)
    assert "test -f made" in server.seen("coder")[1].news and project.state().team_check.passed


def test_the_manager_hears_of_a_failed_task(project, server):
    project.team("manager coder")
    server.scripts |= {"manager": [last_plan(task("a")), GIVE_UP], "coder": call("task_failed", reason="No ink.")}
    assert project.run().status == "failed" and "No ink." in server.seen("manager")[1].news


def test_the_manager_hears_of_a_failed_final_check(project, server):
    project.team("manager coder", check="echo off-$((6*7)); false", baseline=False)
    server.scripts |= {"manager": [last_plan(task("a"), task("b")), GIVE_UP], "coder": DONE}
    assert project.run().status == "failed" and "off-42" in server.seen("manager")[1].news


def test_a_message_wakes_the_manager_who_then_finishes_as_usual(project, server):
    gate = Gate()
    project.team("manager coder")
    manager = [last_plan(task("a")), lambda seen: gate.open() or "Noted.", FINISH]
    server.scripts |= {"manager": manager, "coder": Say("Done.", gate=gate)}
    run = project.start()
    gate.wait_until_reached()
    project.say("manager", "Mind the gap.")
    assert run.result().summary == "All done." and "Mind the gap." in server.seen("manager")[1].news


def test_a_resumed_run_finishes_with_no_further_manager_call(project, server):
    project.team("manager coder")
    server.scripts |= {"manager": last_plan(task("a")), "coder": [Say("Done.", delay=20), DONE]}
    assert project.run(minutes=0.03).status == "stopped"
    assert project.resume(minutes=1).status == "done" and len(server.seen("manager")) == 1


def test_later_calls_in_the_same_reply_do_not_wait(project, server):
    project.team("manager coder")
    both = together(last_plan(task("a")), call("send_message", to="coder", text="Use tabs."))
    server.scripts |= {"manager": [both, FINISH], "coder": DONE}
    assert project.run().summary == "All done."


def test_a_small_manager_is_offered_only_plans_that_finish(project, server):
    project.team("manager coder", model={"profile": "short"})
    server.scripts["manager"] = call("finish", summary="Nothing to do.")
    project.run()
    [plan] = [tool["function"] for tool in server.requests[0].body["tools"] if tool["function"]["name"] == "plan"]
    assert plan["parameters"]["properties"]["then_finish"]["enum"] == [True]
    assert "then_finish" in plan["parameters"]["required"]
