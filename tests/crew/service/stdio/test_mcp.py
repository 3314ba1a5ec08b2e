"""`crew mcp`, driven by the official client."""

import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager

import anyio
import pytest
from anyio.to_thread import run_sync
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

from crew.cli.progress import Progress
from crew.launch.launcher import resume
from crew.memory.journal import controls
from crew.memory.journal.runs import all_runs
from crew.service.stdio.mcp.server import make_server
from crew.service.stdio.mcp.tools import Tools
from crew.teamfile.load import load_file
from tests.support.model_server import PATIENCE, Gate, Say, call
from tests.support.teams import DONE, eventually, write

pytestmark = pytest.mark.anyio
APPROVE = ElicitResult(action="accept", content={"approve": True})


class Person:
    def __init__(self, *answers):
        self.answers, self.forms = list(answers), []

    async def fill_in(self, context, form):
        self.forms.append(form.message)
        return self.answers.pop(0)


@asynccontextmanager
async def in_process(project, **options):
    tools = Tools(project.file, Progress, print)
    try:
        async with Client(make_server(tools, load_file(project.file).setups), **options) as client:
            yield client
    finally:
        await tools.close()


async def run_team(client, project, **options):
    result = await client.call_tool("run_team", {"goal": "Go.", "workspace": str(project.work)}, **options)
    assert not result.is_error, result
    return result.structured_content


async def until(condition):
    return await run_sync(eventually, condition)


async def test_the_official_client_drives_a_checked_job_with_an_approval_and_a_cancellation(checked_job):
    project, person, heard, garbage = checked_job, Person(APPROVE), [], []
    command = StdioServerParameters(
        command=sys.executable, args=["-m", "crew", "mcp"], env=dict(os.environ), cwd=project.folder
    )

    async def progress(count, total, message):
        heard.append((count, message))

    async def on_message(message):
        garbage.extend([message] if isinstance(message, Exception) else [])

    async with Client(command, elicitation_callback=person.fill_in, message_handler=on_message) as client:
        ran = await run_team(client, project, progress_callback=progress)
        assert (ran["status"], ran["proof"]) == ("done", "fixed")
        assert ran == (await client.call_tool("show_run", {"run": ran["run"]})).structured_content
        assert len(person.forms) == 1 and "a.txt" in person.forms[0]
        assert [count for count, _ in heard] == list(range(1, len(heard) + 1)) and ran["run"] in heard[0][1]
        assert "Quiet now." in project.server.requests[1].news and not garbage

        project.solo(Say(gate=(gate := Gate())))
        async with anyio.create_task_group() as group:
            group.start_soon(run_team, client, project)
            await run_sync(gate.wait_until_reached)
            group.cancel_scope.cancel()
        [cancelled] = [run for run in all_runs() if run.id != ran["run"]]
        await until(lambda: not cancelled.live)
        assert cancelled.state().reason == "It was interrupted."

    project.server.scripts["coder"] = DONE
    assert (await resume(cancelled, print).go()).status == "done"


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_forms_carry_a_refusal_and_an_answer_in_both_eras_of_the_protocol(project, mode):
    project.solo([write("a.txt"), call("ask", to="human", question="Which colour?"), DONE], approve=["write_file"])
    person = Person(
        ElicitResult(action="accept", content={"approve": False, "reason": "yes"}),
        ElicitResult(action="accept", content={"answer": "Plum."}),
    )
    async with in_process(project, mode=mode, elicitation_callback=person.fill_in) as client:
        assert (await run_team(client, project))["status"] == "done"
    assert not (project.work / "a.txt").exists()
    assert "Which colour?" in person.forms[1] and "Plum." in project.server.requests[2].news


@pytest.mark.parametrize("closes_forms", [False, True])
async def test_with_no_decision_from_a_form_only_crew_answer_approves(project, closes_forms):
    project.solo([write("a.txt"), DONE], approve=["write_file"])
    heard, forms = [], Person(ElicitResult(action="cancel")).fill_in if closes_forms else None

    async def progress(count, total, message):
        heard.append(message)

    async with in_process(project, elicitation_callback=forms) as client, anyio.create_task_group() as group:
        group.start_soon(lambda: run_team(client, project, progress_callback=progress))
        await until(lambda: sum("crew answer" in line for line in heard) == 1 + closes_forms)
        [run] = all_runs()
        assert not (await client.call_tool("say", {"run": run.id, "text": "yes"})).is_error
        [waiting] = (await client.call_tool("show_run", {"run": run.id})).structured_content["waiting"]
        assert not (project.work / "a.txt").exists()
        controls.answer(run, waiting["id"], "yes")
    assert run.state().status == "done" and (project.work / "a.txt").exists()


async def test_a_mistake_is_an_error_that_names_the_way_out(project):
    project.solo([DONE])
    mistakes = [
        ("run_team", {"goal": "Go.", "team": "tt"}, "'t'"),
        ("run_team", {"goal": "Go.", "usd": 100}, "run_team(goal, team, workspace)"),
        ("run_team", {"goal": "Go.", "workspace": str(project.file)}, "as a workspace"),
        ("stop_run", {"run": "ghost"}, "no runs"),
    ]
    async with in_process(project) as client:
        for tool, arguments, advice in mistakes:
            result = await client.call_tool(tool, arguments)
            assert result.is_error and advice in result.content[0].text


@pytest.mark.parametrize("leave", [lambda process: process.stdin.close(), subprocess.Popen.terminate])
def test_a_run_stops_when_the_client_leaves(project, leave):
    project.solo([Say(gate=(gate := Gate()))])
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    with project.spawn("mcp", stdin=subprocess.PIPE) as process:
        for message in (
            {"id": 1, "method": "initialize", "params": hello},
            {"method": "notifications/initialized"},
            {"id": 2, "method": "tools/call", "params": {"name": "run_team", "arguments": {"goal": "Go."}}},
        ):
            print(json.dumps({"jsonrpc": "2.0"} | message), file=process.stdin, flush=True)
        gate.wait_until_reached()
        leave(process)
        assert process.wait(PATIENCE) == 0 and "Traceback" not in process.stderr.read()
    assert all_runs()[0].state().reason == "It was interrupted."
