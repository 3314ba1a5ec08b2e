from tests.support.model_server import call
from tests.support.teams import DONE, write

MINE = {"commands": ["start_agent", "list_agents", "stop_agent", "ask", "write_file"]}


def test_a_helper_works_within_its_starters_rights_and_budget(project, server):
    script = [
        call("start_agent", name="Scribe", prompt="You take notes.", commands=["write_file"]),
        call("ask", to="scribe", question="Note this down."),
        call("list_agents"),
        call("stop_agent", name="scribe"),
        call("ask", to="scribe", question="Still there?"),
        call("list_agents"),
        DONE,
    ]
    project.solo(script, agent=MINE | {"writable": ["*.md"]})
    server.scripts["scribe"] = [write("notes.md"), write("code.py"), "Noted."]
    ended = project.run()
    _, answer, before, _, late, after = server.seen("coder")[-1].results
    assert ended.status == "done" and ended.spend.calls == len(server.requests) == 10
    assert answer == "Noted." and "a helper of coder" in before and "scribe" not in after and "scribe" in late
    assert [path.name for path in project.work.iterdir()] == list(project.state().tasks["a"].originals) == ["notes.md"]


def test_what_is_beyond_an_agent_is_refused(project, server):
    script = [
        call("start_agent", name="runner", prompt="p", commands=["shell"]),
        call("start_agent", name="human", prompt="p"),
        call("stop_agent", name="coder"),
        DONE,
    ]
    project.solo(script, agent=MINE)
    assert project.run().status == "done" and list(project.state().agents) == ["coder"]
    for result, words in zip(server.requests[-1].results, ["lack: shell", "is taken", "no helper"], strict=True):
        assert words in result


def test_a_helper_is_still_there_after_a_resume(project, server):
    project.solo(
        [call("start_agent", name="poet", prompt="p"), call("ask", to="poet", question="Q" * 60_000), DONE], agent=MINE
    )
    server.scripts["poet"] = "A hat."
    assert project.run(tokens=10_000).status == "stopped" and not server.seen("poet")
    assert project.resume(tokens=1_000_000).status == "done" and server.requests[-1].results[1] == "A hat."
