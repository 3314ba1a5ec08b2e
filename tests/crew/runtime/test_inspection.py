"""`crew inspect` and the exports, against what the scripted server received."""

import json
import shutil
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import pytest
from PIL import Image
from rich.cells import cell_len
from typer.testing import CliRunner

from crew.cli import app
from crew.memory.home import crew_home
from crew.memory.journal.runs import find_run, new_run
from crew.memory.journal.store import Journal, row
from crew.protocols import events as ev
from crew.protocols.conversation import Request, Tool
from crew.protocols.errors import CrewError
from crew.protocols.prompts import Prompts
from crew.protocols.records import Budget, Cost
from crew.protocols.secrets import Secrets
from crew.runtime.inspection.request import seen_call
from tests.support.model_server import Say, call, error
from tests.support.teams import APPROVE, DONE, FINISH, plan, task, write


def crew(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


def crew_json(*words):
    return json.loads(crew(*words))


def run_team(project):
    """Two parallel tasks and a critic, with a retry, a reply that is cut off, a huge result and compactions."""
    server = project.server
    project.team("manager coder critic", model={"context_tokens": 8000})
    (project.work / "big.txt").write_text("".join(f"line {n} of a long file\n" for n in range(1500)))
    talk = [Say(f"Thought {n}. " + "pondering on " * 350, calls=write(f"a{n}.txt").calls) for n in range(7)]
    server.scripts = {
        "manager": [plan(task("a"), task("b")), FINISH],
        "coder/a": [*talk, DONE],
        "coder/b": [
            error(500),
            Say("Half a", finish="length"),
            call("read_file", path="big.txt"),
            write("b.txt", "many words " * 3000),
            DONE,
        ],
        "critic": APPROVE,
    }
    server.housekeeping = lambda seen: error(500) if len(server.chores) == 1 else "I wrote some files."
    assert project.run().status == "done"


def on_the_wire(message):
    calls = [each["function"] | {"id": each["id"]} for each in message.get("tool_calls", [])]
    calls = [each | {"arguments": json.loads(each["arguments"])} for each in calls]
    return message["role"], message["content"] or "", message.get("tool_call_id"), calls


def nested(trajectory):
    yield trajectory
    for child in trajectory.get("subagent_trajectories", []):
        yield from nested(child)


def store(*events):
    (folder := new_run("r")).path.mkdir(parents=True)
    started = ev.RunStarted("r", "Goal.", "/w", "t", Budget(1, 1, 1, 1))
    with closing(Journal(folder.journal_path)) as journal:
        journal.append([row(event) for event in (started, *events)])


def paid(n, thread, usd=0.5):
    cost = Cost(usd, 123_456, 7_890, 100_000)
    return ev.CallStarted(n, "default", Cost(2, 9, 9), thread=thread), ev.CallEnded(n, cost, thread=thread)


def test_every_request_is_shown_as_the_server_received_it(project, server):
    run_team(project)
    received = defaultdict(list)
    for seen in sorted(server.requests + server.chores, key=lambda seen: seen.time):
        received[seen.agent, seen.task].append(seen)
    report = crew_json("inspect", "r", "--json")
    for made in report["calls"]:
        seen, shown = received[made["agent"], made["task"]].pop(0), seen_call(find_run("r"), made["n"]).as_json()
        request = shown["request"]
        assert (made["purpose"] == "summary") == (not seen.tools)
        assert request["system"] == seen.messages[0]["content"]
        assert list(request["tools"]) == [tool["function"] for tool in seen.body.get("tools", [])]
        messages = [
            (m["role"], m["content"], m.get("tool_call_id"), m.get("tool_calls", [])) for m in request["messages"]
        ]
        assert messages == list(map(on_the_wire, seen.messages[1:])) and not shown["rebuilt"]
        assert bool(shown["reply"]) == (made["status"] == "ok")
    assert not any(received.values())
    ends = {(made["purpose"], made["status"]) for made in report["calls"]}
    assert ends == {("step", "ok"), ("step", "failed"), ("step", "unusable"), ("summary", "ok"), ("summary", "failed")}
    assert any(isinstance(event, ev.Shortened) for event in project.events())
    assert report["total"]["usd"] == pytest.approx(project.state().accounts.total.usd)
    assert {name: each["usd"] for name, each in report["by_agent"].items()} == pytest.approx(
        {name: spend.usd for name, spend in project.state().accounts.by_agent.items()}
    )
    prompted = [event for event in project.events() if isinstance(event, ev.Prompted)]
    systems = [event.system for event in prompted if event.system]
    assert len(systems) == len(set(systems)) < len(prompted)


def test_a_team_is_one_trajectory_with_the_others_inside(project, server):
    run_team(project)
    root = crew_json("export", "r", "--format", "atif")
    assert [each["agent"]["extra"]["agent"] for each in nested(root)] == ["manager", *["coder", "critic"] * 2]
    assert root["final_metrics"]["total_cost_usd"] == pytest.approx(project.state().accounts.total.usd)
    for each in nested(root):
        assert [step["source"] for step in each["steps"][:2]] == ["system", "user"]
        results = [result for step in each["steps"] for result in step.get("observation", {}).get("results", [])]
        named = [ref["trajectory_id"] for result in results for ref in result.get("subagent_trajectory_ref", [])]
        assert named == [child["trajectory_id"] for child in each.get("subagent_trajectories", [])]
    extras = [step.get("extra", {}) for each in nested(root) for step in each["steps"]]
    assert any("context_management" in extra for extra in extras)
    numbers = sorted(n for extra in extras for n in extra.get("calls", []))
    assert numbers == [made["n"] for made in crew_json("inspect", "r", "--json")["calls"]]


def test_a_plan_with_no_manager_is_rooted_in_its_goal(project, server):
    project.team("coder", plan=[task("a"), task("b")])
    server.scripts["coder"] = DONE
    project.run()
    root = crew_json("export", "--format", "atif")
    assert (root["steps"][0]["message"], len(root["subagent_trajectories"])) == ("Reach the goal.", 2)


def test_model_text_stays_text_and_training_rows_have_the_recorded_prompt(project, server):
    project.solo([Say("\x1b[2J[/odd]\n── system ──", calls=write("a.txt").calls), DONE], model={"profile": "short"})
    project.run()
    text = crew("inspect", "r", "--call", 2)
    assert "\x1b" not in text and "[/odd]" in text and text.splitlines().count("── system ──") == 1
    assert sum(isinstance(event, ev.Prompted) for event in project.events()) == 1
    with pytest.raises(CrewError, match="calls are 1 to 2"):
        crew("inspect", "r", "--call", 0)
    crew("rate", "r", "good")
    example, sent = crew_json("export", "--format", "sft"), server.requests[-1]
    assert (example["messages"][0], example["tools"]) == (sent.messages[0], sent.body["tools"])
    with pytest.raises(CrewError, match="all rated runs"):
        crew("export", "r", "--format", "sft")


def test_dropped_texts_are_shown_as_their_stubs(project, server):
    project.solo([write("big.txt", "word " * 20_000), *(write(f"{n}.txt") for n in range(11)), DONE])
    project.run()
    assert any(isinstance(event, ev.Dropped) for event in project.events())
    shown = crew_json("inspect", "r", "--call", len(server.requests), "--json")["request"]["messages"]
    assert shown[1]["tool_calls"] == on_the_wire(server.requests[-1].messages[2])[3]
    assert "Crew dropped" in shown[1]["tool_calls"][0]["arguments"]["text"]


def test_an_image_is_shown_by_a_line(project):
    Image.new("RGB", (48, 32)).save(shot := project.work / "shot.png")
    project.solo([call("read_file", path="shot.png"), DONE])
    assert project.crew("run", "Look.", "--id", "r", "-w", project.work, "--attach", shot).returncode == 0
    assert crew("inspect", "r", "--call", 2).count("[image: image/png, 48 by 32 pixels]") == 2
    assert "[image: shot.png]" in crew_json("export", "--format", "atif")["steps"][1]["message"]


def test_a_secret_in_a_tools_description_is_masked():
    secret = "sk-9fQ2xLm47ZpR81"
    request = Request("Hello.", [], (Tool("t", f"Uses {secret}.", {"default": secret}),), 10)
    assert secret not in repr(Prompts().event_for("c1", request, Secrets([secret])))


def test_a_released_run_says_what_was_rebuilt():
    shutil.copytree(Path(__file__).parents[2] / "formats/1", crew_home(), dirs_exist_ok=True)
    steps = [made for made in crew_json("inspect", "r", "--json")["calls"] if made["purpose"] == "step"]
    texts = [crew("inspect", "r", "--call", made["n"]) for made in steps]
    assert len(texts) == 6 and all("not recorded" in text for text in texts)
    assert any("print(6 * 7)" in text for text in texts)
    assert "not recorded" in crew_json("export", "r", "--format", "atif")["notes"]


def test_a_fork_counts_only_its_own_calls_and_a_lost_call_counts_as_reserved():
    withdrawn = paid(3, "c1")[0], ev.CallEnded(3, Cost(), thread="c1")
    opened = ev.ThreadOpened("coder", "task", "Brief.", thread="c1")
    store(opened, *paid(1, "c1"), ev.Forked("first", 2), *paid(2, "c1", 0.25), *withdrawn, paid(4, "c1")[0])
    report = crew_json("inspect", "r", "--json")
    assert [(made["n"], made["estimated"]) for made in report["calls"]] == [(2, False), (4, True)]
    assert (report["total"]["usd"], [made["n"] for made in report["forked_from"]["calls"]]) == (2.25, [1])
    assert "fork of first" in crew("inspect", "r")


def test_thousands_of_calls_fit_a_narrow_screen():
    opened = [ev.ThreadOpened(f"{n}-{'研究者' * 12}", "task", "", thread=f"c{n}") for n in range(50)]
    store(*opened, *(event for n in range(1, 2001) for event in paid(n, f"c{n % 50}", 9 if n == 777 else 0.5)))
    short, whole = crew("inspect", "r").splitlines(), crew("inspect", "r", "--all").splitlines()
    assert len(short) < 60 and len(whole) > 2000 and max(map(cell_len, short + whole)) <= 80
    assert short[short.index("The costliest calls:") + 2].split()[0] == "777"
