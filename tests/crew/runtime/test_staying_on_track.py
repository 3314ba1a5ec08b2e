import itertools
import json

import pytest

from tests.support.model_server import Gate, call, error, together
from tests.support.teams import DONE, FINISH, eventually, plan, statuses, task, write


def write_chapters(project, count):
    for n in range(count):
        (project.work / f"{n}.txt").write_text(f"Chapter {n} hides the word zebra{n}. " + f"More of part {n}. " * 150)


def test_a_loop_gets_advice_and_then_fails_to_the_manager(project, server):
    project.team("manager coder")
    server.scripts = {"manager": [plan(task("a")), call("cancel_task", id="a"), FINISH], "coder": call("list_files")}
    project.run()
    assert len(server.seen("coder")) <= 8 and "[Crew]" in server.seen("coder")[-1].text
    assert "loop guard" in server.seen("manager")[1].news


def test_agents_that_only_thank_each_other_are_stopped(project, server):
    project.team("coder tester", plan=[task("a"), task("b", "tester")])
    server.scripts = {
        name: together(call("send_message", to=other, text="Thanks!"), call("wait"))
        for name, other in (("coder", "tester"), ("tester", "coder"))
    }
    assert set(statuses(project.run()).values()) == {"failed"} and len(server.requests) <= 24


def test_drift_that_goes_on_after_advice_reaches_the_manager(project, server):
    project.team({"manager": None, "coder": None, "reflector": {"every_steps": 2}}, budget={"steps_per_task": 500})
    server.scripts = {
        "manager": [plan(task("a")), call("cancel_task", id="a"), FINISH],
        "coder": lambda seen: together(write(f"poem{seen.turn}", f"Ode {seen.turn}"), delay=0.05),
        "reflector": call("verdict", status="drifting", task="a", advice="Leave the poems."),
    }
    assert project.run(goal="Write a parser.").status == "done"
    assert "still drifting" in server.seen("manager")[1].news
    digest = server.seen("reflector")[1].text
    assert "Write a parser." in digest and "poem" in digest and "Leave the poems." in digest


def test_the_reflectors_own_failure_fails_nothing(project, server):
    gate = Gate()
    project.team({"coder": None, "reflector": {"every_steps": 1}}, plan=[task("a")])
    server.scripts = {"coder": [write("f"), together(DONE, gate=gate)], "reflector": error(401)}
    run = project.start()
    gate.wait_until_reached()
    assert "without its reflector" in eventually(lambda: project.state().alerts)[0].text
    gate.open()
    assert run.result().status == "done"


def test_compaction_keeps_the_brief_and_the_users_words_and_old_steps_can_be_recalled(project, server):
    write_chapters(project, 20)
    reads = [call("read_file", path=f"{n}.txt") for n in range(20)]
    reads[1] = lambda seen: (project.say("a", "Count in metres."), call("read_file", path="1.txt"))[1]
    project.solo([*reads, call("recall", query="zebra0"), DONE], model={"context_tokens": 6000})
    server.housekeeping = "Chapters were read."
    assert project.run().status == "done"
    last = server.requests[-1]
    assert all(words in last.text for words in ("Job a.", "Count in metres.", "Chapters were read."))
    assert "Chapter 0 hides" in last.news and "Chapter 0 hides" not in server.requests[-2].text
    assert max(seen.input_tokens + seen.limit for seen in server.requests + server.chores) <= 6000
    pairs = itertools.pairwise(seen.messages for seen in server.requests)
    assert sum(later[: len(earlier)] != earlier for earlier, later in pairs) == len(server.chores)


def test_a_smaller_window_than_stated_is_learnt_from_the_overflow(project, server):
    write_chapters(project, 10)
    project.solo([*(call("read_file", path=f"{n}.txt") for n in range(10)), DONE])
    server.window, server.housekeeping = 5000, "Chapters were read."
    assert project.run().status == "done" and len(server.requests) == 11


def test_a_summary_reaches_a_later_run_unasked(project, server):
    project.solo("The invoice service listens on port 8443.", memory="m")
    project.run(goal="Find the port of the invoice service.")
    project.run(goal="Call the invoice service on its port.", id="later")
    assert "8443" in server.requests[1].text


def test_a_manager_who_hears_of_progress_and_sleeps_again_is_left_alone(project, server):
    def page(seen):
        eventually(lambda: len(server.seen("manager")) > seen.turn)
        return together(write(f"page{seen.turn}"), call("send_message", to="manager", text="Another page is ready."))

    project.team("manager coder", budget={"steps_per_task": 12})
    server.scripts = {
        "manager": [plan(task("a")), lambda seen: FINISH if "1 done" in seen.text else call("wait")],
        "coder": [page] * 10 + [DONE],
    }
    assert project.run().status == "done" and not project.state().alerts


@pytest.mark.parametrize("ending", [call("task_failed", reason="The door is locked."), DONE])
def test_replanning_one_failure_ends_the_run_within_eight_requests(project, server, ending):
    def manage(seen):
        if seen.turn % 2:
            return FINISH if ending is DONE else call("cancel_task", id=f"try {seen.turn - 1}")
        return call("plan", tasks=json.dumps([task(f"try {seen.turn}")]))

    project.team("manager coder", check="echo the door is locked; false")
    server.scripts = {"manager": manage, "coder": ending}
    assert "loop guard" in project.run().reason and len(server.seen("manager")) <= 8
