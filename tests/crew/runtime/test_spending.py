import pytest

import crew
from tests.support.model_server import HANG_UP, Gate, Raw, Say, call, error, together
from tests.support.teams import DONE, eventually, statuses, task, write


def endless(**options):
    return lambda seen: together(write(f"{seen.task}-{seen.turn}", str(seen.turn)), tokens=500, **options)


@pytest.mark.parametrize("usage", [True, False])
def test_thirty_agents_stay_under_the_ceiling(project, server, usage):
    project.team({"coder": {"count": 30}}, plan=[task(f"t{n}") for n in range(30)])
    server.scripts["coder"] = endless(usage=usage)
    result = project.run(usd=0.2)
    assert result.status == "stopped" and "--usd" in result.reason
    assert server.usd <= result.spend.usd + 1e-9 and 0.15 < result.spend.usd <= 0.2


def test_a_spent_budget_lets_a_paid_for_command_finish(project, server):
    project.team("coder", plan=[task("a", check="sleep 1"), task("b")])
    server.scripts = {"coder/a": DONE, "coder/b": endless()}
    assert statuses(project.run(usd=0.05)) == {"a": "done", "b": "running"}


def test_an_http_error_is_free_and_a_hang_up_is_unconfirmed(project, server):
    project.solo([error(500), HANG_UP, DONE])
    spend = project.run().spend
    assert spend.calls == 2 and spend.usd - spend.unconfirmed_usd == pytest.approx(server.usd)


def test_the_clock_aborts_a_call_and_a_new_total_resumes_it(project, server):
    project.solo([Say("Late.", gate=Gate()), DONE])
    assert "--minutes" in project.run(minutes=0.02).reason
    assert project.resume(minutes=1).status == "done"


def test_a_task_ends_at_its_step_limit(project, server):
    project.solo(endless(), budget={"steps_per_task": 5})
    assert "steps_per_task" in project.run().tasks[0].summary and len(server.requests) == 5


def test_dollars_cannot_be_limited_without_a_price(project, caplog):
    project.solo(DONE, model={"price": None})
    with pytest.raises(crew.CrewError, match="price"):
        project.run(usd=1)
    assert project.run().status == "done" and "No price is known" in caplog.text


def test_a_long_outage_stops_the_run_resumably(project, server):
    project.solo(error(503, "Overloaded."), model={"retry_seconds": 0.3})
    result = project.run()
    assert (result.status, result.spend.usd) == ("stopped", 0) and "Overloaded." in result.reason
    server.scripts["coder"] = DONE
    assert project.resume().status == "done"


def test_a_fallback_is_not_sent_the_first_models_own_fields(project, server):
    first = together(write("f"), fields={"reasoning_content": "Hmm."})
    script = [first, lambda seen: DONE if seen.body["model"] == "spare" else error(503)]
    spare = {"spare": server.model | {"name": "spare"}}
    project.solo(script, model={"retry_seconds": 0, "fallback": "spare"}, models=spare)
    assert project.run().status == "done"
    assert ["Hmm." in str(seen.messages) for seen in server.requests] == [False, True, False]


def test_one_rate_limit_pauses_the_whole_team(project, server):
    project.team("coder", plan=[task("a"), task("b")])

    def limited():
        return any(getattr(event, "error", "") for event in project.events())

    server.scripts = {
        "coder/a": [error(429, retry_after=1), DONE],
        "coder/b": [lambda seen: (eventually(limited), call("list_files"))[1], DONE],
    }
    assert project.run().status == "done"
    assert server.seen("coder/b")[1].time >= server.seen("coder/a")[0].time + 1


def test_cut_off_replies_get_more_room_and_never_run(project, server):
    project.solo(together(write("half"), finish="length"), model={"max_output_tokens": None})
    assert "max_output_tokens" in project.run().tasks[0].summary
    assert [seen.limit for seen in server.requests] == [4096, 8192, 16384, 16384]
    assert not (project.work / "half").exists()


def test_an_embeddings_endpoint_is_charged_to_the_budget(project, server):
    def embed(seen):
        data = [{"index": n, "embedding": [1.0, "doctor" in text]} for n, text in enumerate(seen.body["input"])]
        return Raw({"data": data, "usage": {"prompt_tokens": 7, "total_tokens": 7}})

    script = [call("remember", text="The doctor comes on Friday."), call("recall", query="doctor"), DONE]
    project.solo(script, memory="m", embedder="vectors", models={"vectors": server.model})
    server.scripts["*"] = embed
    result = project.run()
    embeddings = [seen for seen in server.requests if seen.path.endswith("/embeddings")]
    assert "Friday" in server.seen("coder")[2].news and embeddings
    assert result.spend.input_tokens == server.billed["input"] + 7 * len(embeddings)
