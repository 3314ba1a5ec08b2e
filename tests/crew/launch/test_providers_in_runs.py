from dataclasses import replace

from tests.support.model_server import Raw, call, error
from tests.support.teams import DONE, task, write


def test_a_model_of_unknown_name_gets_room_once_it_has_reasoned(project, server):
    project.team({"coder": None}, {"max_output_tokens": None, "context_tokens": 100_000}, plan=[task("a")])
    server.scripts["coder"] = [replace(write("a.txt"), fields={"reasoning_content": "Hm."}), DONE]
    assert project.run().status == "done"
    assert [seen.limit for seen in server.requests] == [4096, 16_000]


def test_a_run_that_took_a_key_by_itself_resumes_on_that_provider(project, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key-of-anthropic")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.model["base_url"])
    project.team({"coder": None}, models={"default": {"api": "chat"}}, plan=[task("a")])
    server.scripts["coder"] = [error(401, "invalid x-api-key"), DONE]
    assert project.run().status == "stopped"
    monkeypatch.setenv("OPENAI_BASE_URL", server.model["base_url"])
    monkeypatch.setenv("OPENAI_API_KEY", "key-of-openai")
    assert project.resume().status == "done"
    assert "key-of-anthropic" in str(server.requests[-1].headers)


REASONER = {"name": "o3", "max_output_tokens": None, "context_tokens": 100_000, "price": {"input": 1, "output": 10}}


def test_a_budget_too_small_for_the_room_to_reason_is_still_used(project, server):
    project.team({"coder": None}, REASONER, plan=[task("a")], budget={"usd": 0.1})
    server.scripts["coder"] = [replace(write("a.txt"), fields={"reasoning_content": "Hm."}), DONE]
    assert project.run().status == "done"
    assert [seen.limit for seen in server.requests] == [4096, 4096]


def test_a_server_that_refuses_the_room_to_reason_gets_the_usual_limit(project, server):
    project.team({"coder": None}, REASONER, plan=[task("a")])
    server.scripts["coder"] = [error(400, "max_tokens is out of range."), write("a.txt"), DONE]
    assert project.run().status == "done"
    assert [seen.limit for seen in server.requests] == [16_000, 4096, 4096]


def test_the_cost_that_an_embeddings_server_reports_is_charged(project, server):
    def embed(seen):
        data = [{"index": n, "embedding": [1.0, 0.0]} for n in range(len(seen.body["input"]))]
        return Raw({"data": data, "usage": {"prompt_tokens": 7, "total_tokens": 7, "cost": 0.25}})

    script = [call("remember", text="The doctor comes on Friday."), call("recall", query="doctor"), DONE]
    project.solo(script, memory="m", embedder="vectors", models={"vectors": server.model})
    server.scripts["*"] = embed
    assert project.run().spend.usd > 0.25
