"""Following, steering and interrupting a run, and leaving the host program as it was."""

import asyncio
import gc
import logging
import os
import signal
import sys
import threading
from contextlib import closing
from contextvars import ContextVar

import anyio
import msgspec
import psutil
import pytest

import crew
from crew.memory.journal.runs import find_run
from crew.testing import Script, call
from tests.support.teams import eventually


def refund() -> str:
    return "Paid."


def desk(tool=refund, **keys):
    return crew.Team(agents={"support": {"prompt": "Help.", "commands": [tool.__name__]}}, tools=[tool], **keys)


def script(command="refund"):
    return Script({"support": [call(command), "Done."]})


async def until_asked(run):
    return await anext(event async for event in run.events() if event.type == "asked")


def assert_stopped(id="r"):
    folder = find_run(id)
    assert not folder.live and folder.state().reason in ("It was interrupted.", "It was asked to stop.")


@pytest.mark.anyio
async def test_events_are_the_journals_with_every_field():
    model, events = script(), []
    async with desk(approve=["refund"]).start("Go.", model=model) as run:
        async for event in run.events():
            events.append(event)
            for waiting in run.waiting:
                await run.say("support", "Be kind.")
                assert await run.answer(waiting.id, "yes") is True and not run.waiting
        assert (await run.result()).status == "done" and "Be kind." in model.requests[1].text
        assert [event.seq async for event in run.events(after=len(events) - 1)] == [len(events)]
    with closing(find_run(run.id).journal()) as journal:
        assert [it.as_dict() for it in events] == [{"seq": n, **msgspec.to_builtins(it)} for n, it in journal.read()]
    message = next(event for event in events if event.type == "message")
    assert (message.sender, message.interrupt, message.thread) == ("human", False, "")
    with pytest.raises(AttributeError, match="'message' has no 'txet'"):
        _ = message.txet


@pytest.mark.anyio
async def test_a_stopped_run_takes_an_answer_for_its_resume():
    team, model = desk(approve=["refund"]), script()
    async with team.start("Go.", id="r", model=model) as run:
        asked = await until_asked(run)
        with pytest.raises(crew.CrewError, match="Nothing called"):
            await run.answer("other", "yes")
        await run.stop()
        assert_stopped()
        await run.answer(asked.id, "yes")
        assert not run.waiting and (await run.result()).status == "stopped"
    assert (await team.resume("r", model=model)).status == "done" and "Paid." in model.requests[1].text


@pytest.mark.anyio
async def test_an_error_in_the_block_comes_out_as_itself():
    with pytest.raises(KeyError):
        async with desk(approve=["refund"]).start("Go.", id="r", model=script()):
            raise KeyError
    assert_stopped()
    with pytest.raises(crew.CrewError, match="already"):
        async with desk().start("Go.", id="r", model=script()):
            pytest.fail("it started")


@pytest.mark.anyio
@pytest.mark.parametrize("turns", [0, 1, 2, 3, 5, 8, 1000])
async def test_a_run_that_is_cancelled_at_any_moment_keeps_no_lock(turns):
    team = desk(approve=["refund"])
    task = asyncio.create_task(team.run("Go.", id="r", workspace="work", model=script()))
    for _ in range(turns):
        await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (await desk().run("Go.", workspace="work", model=script())).status == "done"


@pytest.mark.parametrize("under_a_loop", [False, True])
def test_ctrl_c_stops_run_sync_resumably(under_a_loop):
    async def press() -> None:
        os.kill(os.getpid(), signal.SIGINT)
        await anyio.sleep_forever()

    def run():
        desk(press).run_sync("Go.", id="r", model=script("press"))

    async def cell():
        run()

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            asyncio.run(cell()) if under_a_loop else run()
    finally:
        signal.signal(signal.SIGINT, before)
    assert_stopped()


def test_the_host_is_left_as_it_was():
    def host():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD)]
        return sys.stdout, sys.stderr, handlers, gc.get_threshold(), list(logging.root.handlers), user.get()

    def look() -> None:
        seen.append(host())

    seen, user = [], ContextVar("user")
    user.set("kim")
    with closing(asyncio.new_event_loop()) as loop:
        asyncio.set_event_loop(loop)
        before = host()
        desk(look).run_sync("Go.", model=script("look"))
        assert seen == [before] and host() == before and asyncio.get_event_loop() is loop
        asyncio.set_event_loop(None)


def test_many_runs_leave_no_thread_or_descriptor(server):
    team, process = desk(models={"default": server.model}), psutil.Process()
    server.scripts["support"] = lambda request: "Done."
    team.run_sync("Go.")
    gc.disable()  # what only a collection would close counts as a leak
    try:
        threads, files = threading.active_count(), process.num_fds()
        assert {team.run_sync("Go.").status for _ in range(8)} == {"done"}
        eventually(lambda: threading.active_count() <= threads and process.num_fds() <= files)
    finally:
        gc.enable()
