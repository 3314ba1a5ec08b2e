"""Teams in code: their mistakes, their keywords, their typed output and the scripted model."""

import asyncio
import datetime
import re
import resource
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import anyio
import pytest
from pydantic import BaseModel, ConfigDict

import crew
from crew.launch import launcher
from crew.launch.recovery import recovered_state
from crew.memory.journal import controls
from crew.memory.journal.runs import find_run
from crew.testing import Script, call
from tests.support.teams import DONE

SUPPORT = {"support": {"prompt": "You answer customers."}}


def saying(*replies):
    return Script({"support": replies})


def stored(result):
    return find_run(result.run).state().started.setup["team"]


def orders(customer: str) -> str:
    return customer


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"agents": {"support": {"promt": "Hi."}}}, """["support"]["promt"]): Unknown key 'promt'. Did you mean"""),
        ({"agents": {"coder": {"commands": ["ordrs"]}}, "tools": [orders]}, 'agents["coder"]["commands"][0]): '),
        ({"agents": {"coder": {"commands": [orders]}}}, "write 'orders' among `commands`"),
        ({"agents": {"support": "You answer."}}, "'support' must be a dict"),
        ({"agents": {"coder": {}, "Coder": {}}}, 'it is at agents["coder"] too'),
        ({"agents": None}, "needs `agents`"),
        ({"tools": [orders, "missing.py"]}, "crew.Team(tools[1]): Cannot read"),
        ({"hook": []}, "Did you mean 'hooks'?"),
        ({"hooks": ["guard"]}, "hooks[0] is of type str"),
        ({"budget": {"usd": float("nan")}}, 'crew.Team(budget["usd"]): '),
        ({"models": {"default": {"api_key_env": "sk-" + "a1" * 20}}}, "not a key"),
        ({"memory": True}, "Name the store"),
        ({"protect": [object()]}, "crew.Team(protect[0]): A value of type object"),
    ],
)
def test_a_mistake_is_named_with_its_place(keys, message):
    with pytest.raises(crew.CrewError, match=re.escape(message)):
        crew.Team(**{"agents": SUPPORT} | keys)


def test_values_keep_their_python_types():
    schema = {"enum": ["1", 1, True, "true", 1e-07, None]}
    team = crew.Team(agents=SUPPORT, output=schema, protect=(Path("a/b"),), inputs={"year": 2031, "on": None})
    result = team.run_sync("{year} {on}", inputs={"on": 1.5}, model=saying(), protect="*.py", attempts=2)
    assert find_run(result.run).state().started.goal == "2031 1.5"
    assert [stored(result)[key] for key in ("protect", "attempts", "memory")] == [["a/b", "*.py"], 2, False]
    assert repr(stored(result)["output"]) == repr(schema)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"uds": 1}, TypeError, "no keyword 'uds'. Did you mean 'usd'?"),
        ({"usd": -1}, crew.CrewError, "`usd` should be greater"),
        ({"id": 7}, crew.CrewError, "`id` should be a valid string"),
        ({"output": anyio.Lock}, crew.CrewError, "Give a type that pydantic can read"),
        ({"output": {"type": "strin"}}, crew.CrewError, "JSON Schema"),
        ({"goal": ["Go."]}, crew.CrewError, "A goal is a string"),
        ({"goal": ""}, crew.CrewError, 'team.run("'),
    ],
)
def test_a_bad_keyword_starts_nothing(options, error, message):
    with pytest.raises(error, match=re.escape(message)):
        crew.Team(agents=SUPPORT).run_sync(**{"goal": "Go.", "model": saying()} | options)
    assert not list(Path().iterdir())


class Strict(BaseModel):
    model_config = ConfigDict(strict=True)
    due: datetime.date
    parts: list["Strict"] = []


@dataclass
class Point:
    x: int


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (Strict, Strict(due=datetime.date(2031, 5, 6), parts=[Strict(due=datetime.date(2031, 5, 7))])),
        (list[Point], [Point(1)]),
        (Literal["spam", "ham"], "ham"),
        (bool, False),
        (datetime.datetime, datetime.datetime(2031, 5, 6, 9)),
        (tuple[int, str], (1, "a")),
        (Point | None, None),
    ],
)
def test_the_output_has_the_type_that_was_asked_for(kind, value):
    model = saying(call("task_complete", summary="Here.", output=value))
    result = crew.Team(agents=SUPPORT).run_sync("Go.", output=kind, model=model)
    assert (result.status, result.output) == ("done", value), result.reason


@pytest.mark.anyio
async def test_an_ended_run_gives_its_output_again_if_the_type_fits():
    team = crew.Team(agents=SUPPORT, output=Point)
    model = saying(call("task_complete", summary="Here.", output={"x": 1}))
    assert (await team.run("Go.", id="r", model=model)).output == (await team.resume("r")).output == Point(1)
    other = await team.resume("r", output=Strict)
    assert (other.status, other.output) == ("failed", None) and "output.due: Field required" in other.reason


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ({"support": [call("list_files")]}, "ran out of replies for 'support'"),
        ({"suport": ["Hello."]}, "no replies for 'support', only for 'suport'"),
        ({"support": lambda request: 1 / 0}, "raised ZeroDivisionError"),
        ({"support": [{"name": "x"}]}, "neither a text nor a call"),
    ],
)
def test_a_script_that_cannot_answer_says_why(script, reason):
    result = crew.Team(agents=SUPPORT).run_sync("Go.", model=Script(script))
    assert result.status == "stopped" and reason in result.reason


def test_a_script_serves_each_task_and_every_model_for_nothing():
    plan = [{"id": id, "agent": "coder", "description": f"Write {id}."} for id in "ab"]
    models = {"big": {"name": "anthropic:any", "fallback": "default"}}
    team = crew.Team(agents={"coder": {"model": "big"}}, plan=plan, models=models)
    model = Script({"coder/b": "Second.", "coder": lambda request: f"Task {request.task}."})
    result = team.run_sync(model=model, usd=0.01)
    assert [task.summary for task in result.tasks] == ["Task a.", "Second."]
    assert (result.spend.usd, result.spend.calls, result.warnings) == (0, 2, [])
    assert [message["role"] for message in model.requests[0].messages[:2]] == ["system", "user"]


@pytest.mark.anyio
async def test_an_empty_workspace_is_removed_and_comes_back_for_a_resume():
    team = crew.Team(agents=SUPPORT)
    assert (await team.run("Go.", id="r", model=saying())).status == "stopped"
    assert not list(Path().iterdir())
    assert (await team.resume("r", model=saying("Done."))).status == "done"
    assert not list(Path().iterdir())

    controls.say(find_run("r"), "support", "Write it down.")
    result = await team.resume("r", model=saying(call("write_file", path="a.txt", text="A"), "Done."))
    assert Path(result.workspace, "a.txt").exists()

    Path(result.workspace).rename("elsewhere")
    controls.say(find_run("r"), "support", "Once more.")
    with pytest.raises(crew.CrewError, match="is gone"):
        await team.resume("r", model=saying())


def test_a_run_that_left_no_workspace_can_be_undone():
    result = crew.Team(agents=SUPPORT).run_sync("Go.", model=saying("Done."))
    with recovered_state(find_run(result.run), alone=True) as state:
        assert state.status == "done"


def test_a_resume_cannot_drop_the_programs_hooks():
    guard = crew.hook("before_command")(lambda call: None)
    result = crew.Team(agents=SUPPORT, hooks=[guard]).run_sync("Go.", model=saying())
    with pytest.raises(crew.CrewError, match="guarded by the hooks"):
        launcher.resume(find_run(result.run), print)


@pytest.mark.anyio
async def test_a_batchs_row_cannot_go_on_without_the_programs_hooks():
    guard, rows = crew.hook("before_command")(lambda call: None), [{"name": "Kim"}]
    guarded, unguarded = crew.Team(agents=SUPPORT, hooks=[guard]), crew.Team(agents=SUPPORT)
    [stopped] = await guarded.map(rows, "Greet {name}.", id="b", model=saying())
    with pytest.raises(crew.CrewError, match="guarded by the hooks"):
        await unguarded.resume(stopped.run, model=saying("Hello."))
    [refused] = await unguarded.map(rows, "Greet {name}.", id="b", model=saying("Hello."))
    assert refused.status == "stopped"
    [done] = await guarded.map(rows, "Greet {name}.", id="b", model=saying("Hello."))
    assert (done.run, done.status) == (stopped.run, "done")


@pytest.mark.anyio
async def test_many_runs_at_once_get_the_open_files_that_they_need():
    team, model = crew.Team(agents=SUPPORT), Script({"support": lambda request: "Hello."})
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        results = await asyncio.gather(*(team.run("Go.", model=model) for _ in range(40)))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert {result.status for result in results} == {"done"}


def test_load_adds_tools_and_can_turn_memory_off(project):
    project.solo([DONE], agent={"commands": ["orders"]}, memory="desk")
    model = Script({"coder": [call("orders", customer="Kim"), "Done."]})
    result = crew.load(project.file, tools=[orders], memory=False).run_sync("Go.", model=model)
    assert stored(result)["memory"] is False and model.requests[1].messages[-1]["content"] == "Kim"


def test_only_load_falls_back_on_marked_functions(project):
    @crew.command
    def only_marked() -> None: ...

    project.solo([DONE], agent={"commands": ["only_marked"]})
    crew.load(project.file)
    with pytest.raises(crew.CrewError, match="only_marked"):
        crew.Team(agents={"coder": {"commands": ["only_marked"]}})


def test_a_tool_that_no_agent_names_is_offered_without_a_warning(caplog):
    model = saying("Done.")
    crew.Team(agents=SUPPORT, tools=[orders]).run_sync("Go.", model=model)
    assert "orders" in model.requests[0].tools and not caplog.records
