"""`crew acp`, driven by the official client, and its sessions in this process."""

import asyncio
import json
import os
import sys
from functools import partial

import anyio
import pytest
from acp import RequestError, schema, spawn_agent_process
from aiohttp import web
from aiohttp.test_utils import TestServer as Site
from anyio.to_thread import run_sync

from crew.memory.journal.runs import find_run
from crew.protocols.threads import Thread
from crew.service.stdio.acp.prompts import text_of
from crew.service.stdio.acp.server import TeamAgent
from crew.service.stdio.acp.speech import Speech
from crew.teamfile.load import load_setup
from tests.support.model_server import PATIENCE, Gate, Say, call, chunk
from tests.support.teams import DONE, eventually, write

pytestmark = pytest.mark.anyio


class Editor:
    """Its person chooses the options of these kinds, in turn. None cancels."""

    def __init__(self, *choices):
        self.choices, self.asked, self.updates = list(choices), [], []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append(tool_call)
        if (kind := self.choices.pop(0)) is None:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome())
        [id] = [option.option_id for option in options if option.kind == kind]
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(option_id=id))

    def seen(self, *kinds):
        return [update for update in self.updates if isinstance(update, kinds)]

    @property
    def text(self):
        return "".join(update.content.text for update in self.seen(schema.AgentMessageChunk))

    @property
    def statuses(self):
        return {call.tool_call_id: call.status for call in self.seen(schema.ToolCallStart, schema.ToolCallProgress)}

    @property
    def diffs(self):
        parts = [part for call in self.seen(schema.ToolCallProgress) for part in call.content or ()]
        return [(part.path, part.old_text, part.new_text) for part in parts if part.type == "diff"]


async def prompt(agent, session, text):
    return (await agent.prompt(session_id=session, prompt=[schema.TextContentBlock(text=text)])).stop_reason


async def in_process(project, editor):
    agent = TeamAgent(partial(load_setup, project.file, None), print)
    agent.on_connect(editor)
    return partial(prompt, agent, (await agent.new_session(str(project.work))).session_id)


async def test_the_official_client_drives_a_checked_job_with_a_cancellation_and_an_approval(checked_job, caplog, capfd):
    project, editor = checked_job, Editor("allow_once")
    project.server.scripts["coder"].insert(0, Say(gate=(gate := Gate())))
    command = sys.executable, "-m", "crew", "acp"
    async with spawn_agent_process(editor, *command, env=os.environ, cwd=project.folder) as (agent, process):
        await agent.initialize(protocol_version=1)
        session = (await agent.new_session(cwd=str(project.work), mcp_servers=[])).session_id
        turn = asyncio.create_task(prompt(agent, session, "Write it."))
        await run_sync(gate.wait_until_reached)
        with pytest.raises(RequestError, match="still working"):
            await prompt(agent, session, "And more.")
        await agent.cancel(session_id=session)
        assert await turn == "cancelled" and find_run(session).state().status == "stopped"

        assert await prompt(agent, session, "Carry on.") == "end_turn"
        await run_sync(eventually, lambda: "Proof: fixed" in editor.text)
        assert "Carry on." in project.server.requests[1].text and "Spent: $" in editor.text
        assert "a.txt" in editor.asked[0].title and editor.statuses[editor.asked[0].tool_call_id] == "completed"
        assert editor.diffs == [(str(project.work / "a.txt"), None, "text\n")]
        assert [entry.status for entry in editor.seen(schema.AgentPlanUpdate)[-1].entries] == ["completed"]
        assert "Quiet now." in project.server.requests[2].news and not caplog.records  # it logs a line that is not JSON

        project.server.scripts["coder"] = Say(gate=(gate := Gate()))
        turn = asyncio.create_task(prompt(agent, session, "One more thing."))
        await run_sync(gate.wait_until_reached)
        process.stdin.close()
        assert await asyncio.wait_for(process.wait(), PATIENCE) == 0
        await asyncio.gather(turn, return_exceptions=True)
        assert find_run(session).state().reason == "It was interrupted."
        errors = capfd.readouterr().err
        assert "noise from a child" in errors and "Traceback" not in errors


async def test_an_approval_that_was_cancelled_is_asked_again(project):
    project.solo([write("a.txt"), DONE], approve=["write_file"])
    say = await in_process(project, editor := Editor(None, "reject_once"))
    assert [await say("Write it."), await say("Go on.")] == ["cancelled", "end_turn"]
    assert [editor.statuses[asked.tool_call_id] for asked in editor.asked] == ["failed", "failed"]
    assert ": done." in editor.text and not (project.work / "a.txt").exists()


async def test_a_question_ends_the_turn_and_the_next_prompt_answers_it(project):
    project.solo([call("ask", to="human", question="Which colour?"), DONE])
    say = await in_process(project, editor := Editor())
    assert await say("Paint it.") == "end_turn" and "Which colour?" in editor.text
    await say("Plum.")
    assert project.server.requests[1].messages[-1]["content"] == "Plum."
    assert ": done." in editor.text and set(editor.statuses.values()) == {"completed"}


async def test_a_turn_says_why_the_run_failed_or_stopped(project):
    project.solo([call("task_failed", reason="No paint.")])
    await (await in_process(project, editor := Editor()))("Paint it.")
    assert ": failed." in editor.text and "No paint." in editor.seen(schema.AgentPlanUpdate)[-1].entries[0].content
    project.solo([DONE], budget={"tokens": 10})
    await (await in_process(project, editor := Editor()))("Paint it.")
    assert ": stopped." in editor.text and "--tokens N" in editor.text


async def test_a_diff_hides_secrets(project):
    (project.work / ".env").write_text("API_KEY=sk-9f8e7d6c5b4a39281706\n")
    (project.work / "a.py").write_text("key = 'sk-9f8e7d6c5b4a39281706'\nsize = 1\n")
    project.solo([call("edit_file", path="a.py", old="size = 1", new="size = 2"), DONE])
    await (await in_process(project, editor := Editor()))("Grow it.")
    assert editor.diffs[0][1:] == ("key = '[secret]'\nsize = 1\n", "key = '[secret]'\nsize = 2\n")


async def test_text_arrives_while_the_model_is_still_writing_and_only_once(project):
    async def stream(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(f"data: {json.dumps(chunk(content='First half, '))}\n\n".encode())
        await run_sync(eventually, lambda: "First half" in editor.text)
        await response.write(f"data: {json.dumps(chunk('stop', content='second.'))}\n\ndata: [DONE]\n\n".encode())
        return response

    app = web.Application()
    app.router.add_post("/v1/chat/completions", stream)
    async with Site(app) as site:
        project.solo([], model={"base_url": str(site.make_url("/v1"))})
        with anyio.fail_after(PATIENCE):
            await (await in_process(project, editor := Editor()))("Talk.")
    assert editor.text.count("First half") == 1 and "First half, second." in editor.text


def test_a_long_reply_is_joined_from_its_tails_and_a_lingering_draft_is_not_repeated():
    speech, thread = Speech(), Thread("c1", "coder", "task", None, "", "")
    whole, chunks = " ".join(map(str, range(3000))), []
    for end in range(1000, len(whole), 1000):
        chunks += speech.drafts({"c1": ("", whole[:end][-4000:])}, {"c1": thread})
    assert len(chunks) == len(whole) // 1000
    chunks += speech.reply(thread, ("", whole))
    chunks += speech.drafts({"c1": ("", whole[-4000:])}, {"c1": thread})
    assert "".join(each.content.text for each in chunks) == f"**coder**\n\n{whole}"


def test_links_become_paths_and_attached_texts_follow(tmp_path):
    selection = schema.TextResourceContents(uri=f"{(tmp_path / 'b.py').as_uri()}#L2:3", text="x = 1")
    blocks = [
        schema.TextContentBlock(text="Compare "),
        schema.ResourceContentBlock(name="a", uri=(tmp_path / "my dir" / "a.py").as_uri()),
        schema.TextContentBlock(text="with"),
        schema.EmbeddedResourceContentBlock(resource=selection),
    ]
    assert (
        text_of(blocks, tmp_path) == "Compare `my dir/a.py` with `b.py` (L2:3)\n\nFrom `b.py` (L2:3):\n```\nx = 1\n```"
    )
