from dataclasses import replace

from tests.support.model_server import error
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
