from __future__ import annotations

import gc
import weakref
from functools import partial

import pydantic

import crew
from tests.support.model_server import call, together
from tests.support.teams import DONE, write


def run(project, deps=None, **code):
    result = crew.load(project.file, **code).run_sync("Go.", workspace=project.work, id="r", deps=deps)
    assert result.status == "done", result.reason
    return project.server.requests[-1].results


def test_local_types_a_context_and_a_partial_hide_what_is_not_the_models(project):
    class Order(pydantic.BaseModel):
        count: int

    def place(self: str, order: Order, context: crew.Context[Order], tenant: str):
        return f"{self} {order.count} {context.deps} {context.run} {context.task} {tenant}"

    asked = {"self": "x", "order": {"count": 2}}
    project.solo([together(call("place", **asked), call("place", **asked, tenant="other")), DONE])
    good, bad = run(project, deps="db", tools=[partial(place, tenant="acme")])
    assert good == "x 2 db r a acme" and "Wrong arguments" in bad


def test_a_teams_closure_goes_with_it(project):
    def serve():
        @crew.command
        def balance():
            return 7

        assert run(project, tools=[balance]) == ["7"]
        return weakref.ref(balance)

    project.solo([call("balance"), DONE], agent={"commands": ["balance"]})
    closure = serve()
    gc.collect()
    assert closure() is None


def test_hooks_come_before_an_approval_and_keep_old_text_out_of_the_journal(project):
    @crew.hook("before_command")
    async def guard(call):
        if call.name == "write_file":
            raise crew.Refuse("Frozen.")

    @crew.hook("after_command")
    def broken(call):
        if call.name == "read_file":
            raise ValueError(call.result)

    (project.work / "card").write_text("4111-2222")
    project.solo([together(write("a"), call("read_file", path="card")), DONE], approve=["write_file"])
    refused, withheld = run(project, hooks=[guard, broken])
    assert "Frozen." in refused and "withheld" in withheld and "4111-2222" not in str(project.events())


def test_each_folder_has_its_own_neighbours_inside_a_function_too(project):
    for name in ("north", "south"):
        (folder := project.folder / name).mkdir()
        (folder / "place.py").write_text(f"NAME = {name!r}")
        (folder / "helper.py").write_text("def name():\n import place\n return place.NAME")
        (folder / "t.py").write_text(
            f"import crew\n@crew.command\ndef {name}():\n import helper\n return helper.name()"
        )
    script = [together(call("north"), call("south")), DONE]
    project.solo(script, agent={"commands": ["north", "south"]}, tools=["north/t.py", "south/t.py"])
    assert run(project) == ["north", "south"]


def test_a_file_that_is_imported_afterwards_is_not_run_again(project, monkeypatch):
    monkeypatch.syspath_prepend(project.folder)
    (project.folder / "late_shop.py").write_text("import crew\nN = []\n@crew.command\ndef buy(): N.append(1)")
    project.solo([call("buy"), DONE], agent={"commands": ["buy"]}, tools=["late_shop.py"])
    run(project)
    assert __import__("late_shop").N == [1]


def test_hooks_apply_on_a_cluster(project, server):
    @crew.hook("before_command")
    @crew.hook("after_command")
    def rule(call):
        if call.name == "write_file":
            raise crew.Refuse("Frozen.")
        return f"seen {call.name}"

    def own():
        return "old"

    project.solo([together(write("a"), call("list_files"), call("own")), DONE])
    team = crew.load(project.file, tools=[own], hooks=[rule])
    assert team.run_sync("Go.", workspace=project.work, engine="dask").status == "done"
    refused, *seen = server.requests[-1].results
    assert "Frozen." in refused and seen == ["seen list_files", "seen own"]


def test_a_function_in_code_wins_over_a_later_built_in_and_leaves_a_role_thinned(project, server):
    def reread():
        return "mine"

    project.solo([call("reread"), DONE])
    assert run(project, tools=[reread]) == ["mine"]
    assert "remember" not in [tool["function"]["name"] for tool in server.requests[0].body["tools"]]
