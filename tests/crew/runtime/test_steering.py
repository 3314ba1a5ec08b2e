import time

import pytest

from crew.protocols.events import BudgetSet, CancelAsked, PauseSet, StopAsked
from crew.protocols.records import Budget
from tests.support.model_server import Gate, Say, call, error, together
from tests.support.teams import APPROVE, DONE, FINISH, eventually, plan, statuses, task, write


def test_a_message_reaches_each_running_task_once_and_later_tasks_too(project, server):
    gate = Gate()
    project.team("coder", plan=[task("a"), task("b"), task("c", after=["a", "b"])])
    server.scripts = {"coder": [together(DONE, gate=gate), DONE], "coder/c": DONE}
    run = project.start()
    eventually(lambda: len(server.requests) == 2)
    project.say(" Coder", "Use tabs.")
    gate.open()
    assert run.result().status == "done"
    assert [server.seen(f"coder/{id}")[-1].text.count("Use tabs.") for id in "abc"] == [1, 1, 1]


def test_a_message_sent_during_an_outage_is_in_the_retry(project, server):
    gate = Gate()
    failure = error(503)
    failure.gate = gate
    project.solo([failure, DONE])
    run = project.start()
    gate.wait_until_reached()
    project.say("a", "Be brief.")
    gate.open()
    assert run.result().status == "done" and "Be brief." in server.requests[1].text


def test_a_task_cannot_fail_with_a_message_unread(project, server):
    gate = Gate()
    project.solo([together(call("task_failed", reason="No key."), gate=gate), DONE])
    run = project.start()
    gate.wait_until_reached()
    project.say("coder", "The key is under the mat.")
    gate.open()
    assert run.result().status == "done"


def test_the_critic_reads_a_message_before_it_decides(project, server):
    gate = Gate()
    project.team("coder critic", plan=[task("a")])
    server.scripts = {"coder": DONE, "critic": [together(APPROVE, gate=gate), APPROVE]}
    run = project.start()
    gate.wait_until_reached()
    project.say("critic", "Mind the spelling.")
    gate.open()
    assert run.result().status == "done" and "Mind the spelling." in server.seen("critic")[1].news


@pytest.mark.parametrize("slow", [Say("Late.", gate=Gate()), call("shell", command="touch begun; sleep 100")])
def test_a_message_can_interrupt_a_call_or_a_command(project, server, slow):
    project.solo([slow, DONE])
    run = project.start()
    eventually(lambda: (project.work / "begun").exists() if slow.calls else server.requests)
    project.say("coder", "Drop that.", interrupt=True)
    assert run.result().status == "done" and "Drop that." in server.requests[1].news


def test_a_message_after_a_failure_tries_the_task_again(project, server):
    project.solo([call("task_failed", reason="Which port?"), DONE])
    assert project.run().status == "failed"
    project.say("all", "Port 81.")
    assert statuses(project.resume()) == {"a": "done"} and server.requests[1].text.count("Port 81.") == 1


def test_a_message_for_an_ended_task_goes_to_the_manager_after_the_end(project, server):
    project.team("manager coder")
    server.scripts = {"manager": [plan(task("a")), together(FINISH, call("list_files")), FINISH], "coder": DONE}
    project.run()
    project.say("a", "Thank you.")
    assert project.resume().status == "done" and "Thank you." in server.seen("manager")[2].news


def test_a_question_survives_a_stop_and_its_wait_is_not_charged(project, server):
    project.solo([call("ask", to="human", question="Which port?"), DONE])
    run = project.start()
    project.question()
    charged = project.state().seconds()
    assert project.state().seconds(time.time() + 3600) == charged
    project.post(StopAsked())
    assert [waiting.text for waiting in run.result().waiting] == ["Which port?"]
    project.answer("81")
    assert project.resume().status == "done" and [seen.news for seen in server.requests[1:]] == ["81"]


def test_a_pause_holds_commands_back_until_it_is_lifted(project, server):
    gate = Gate()
    project.solo([together(write("f"), gate=gate), DONE])
    run = project.start()
    gate.wait_until_reached()
    project.post(PauseSet(True))
    gate.open()
    eventually(lambda: not project.state().clock_runs)
    assert not (project.work / "f").exists() and len(server.requests) == 1
    project.post(PauseSet(False))
    assert run.result().status == "done"


def test_a_person_can_cancel_a_task_under_review(project, server):
    gate = Gate()
    project.team("coder critic", plan=[task("a")])
    server.scripts = {"coder": DONE, "critic": together(APPROVE, gate=gate)}
    run = project.start()
    gate.wait_until_reached()
    project.post(CancelAsked("a"))
    assert statuses(run.result()) == {"a": "cancelled"}
    assert all(thread.outcome for thread in project.state().threads.values())


def test_a_budget_raised_mid_run_counts_at_once(project, server):
    gate = Gate()
    steps = [together(write(f"f{n}", str(n)), tokens=500, gate=gate) for n in range(8)]
    project.solo([*steps, DONE])
    run = project.start(usd=0.025)
    gate.wait_until_reached()
    project.post(BudgetSet(Budget(1, 10**6, 1, 60)))
    gate.open()
    assert run.result().status == "done" and server.usd > 0.025


def test_a_message_retries_the_failed_task_that_it_names(project, server):
    project.team("coder", plan=[task("a"), task("b")])
    server.scripts["coder"] = [call("task_failed", reason="Stuck."), DONE]
    project.run()
    project.say("b", "Pull, do not push.")
    assert statuses(project.resume()) == {"a": "failed", "b": "done"}


def test_a_message_is_not_lost_with_a_task_that_is_cancelled_before_answering(project, server):
    first, second = Gate(), Gate()
    project.solo([together(write("f"), gate=first), Say("Never.", gate=second)])
    server.scripts["coder/follow-up-1"] = DONE
    run = project.start()
    first.wait_until_reached()
    project.say("a", "Use metres.")
    first.open()
    second.wait_until_reached()
    project.post(CancelAsked("a"))
    run.result()
    assert "Use metres." in server.seen("coder/follow-up-1")[0].text


def test_a_message_sent_during_the_final_check_is_acted_on(project, server):
    project.solo(DONE, baseline=False)
    run = project.start(check="touch begun; until test -e sent; do sleep 0.05; done")
    eventually((project.work / "begun").exists)
    project.say("coder", "Add a licence.")
    (project.work / "sent").touch()
    assert run.result().status == "done" and "Add a licence." in server.requests[1].text


def test_a_task_named_after_its_agent_gets_a_message_once(project, server):
    project.team("coder", plan=[task("coder")])
    server.scripts["coder"] = [lambda seen: (project.say("coder", "Once."), DONE)[1], DONE]
    assert project.run().status == "done" and server.requests[1].text.count("Once.") == 1
