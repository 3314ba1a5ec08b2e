import time
from contextlib import closing

import pytest

from crew.memory.locks import try_lock
from crew.protocols import events as ev
from crew.protocols.records import Agent, Cost, Outcome, Task
from tests.support.journals import FakeRun, dev_run

pytestmark = pytest.mark.anyio
HOSTILE = "[/x] [@click=app.quit]list[int] <b>\x1b]0;t\x07\x1b[2J &#x202e; `c` [l](http://a.test) :smile:"


async def test_hostile_text_stays_text_in_every_view(watch):
    with closing(FakeRun(goal=HOSTILE, agents=[HOSTILE])) as run:
        run.add(ev.Planned((Task(HOSTILE, HOSTILE, HOSTILE),)))
        run.add(ev.ThreadOpened(HOSTILE, "task", HOSTILE, HOSTILE, thread="a"))
        run.step("a", HOSTILE, HOSTILE, {HOSTILE: HOSTILE}, HOSTILE, run.change(HOSTILE, None, HOSTILE), ok=False)
        run.add(ev.Asked("w1", "question", HOSTILE, HOSTILE, thread="a"))
        async with watch(run, (200, 60), search_memory=lambda *_: [(HOSTILE, HOSTILE)]) as user:
            assert "list[int] <b>]0;t  c l (http://a.test) :smile:" in await user.look()
            for keys in ("tab down", "f3", "f4", "f5", "ctrl+g", "escape ctrl+o", "escape f2 @"):
                await user.press(*keys.split())
                assert not {"\x1b", "\x07", "\u202e"} & set(await user.sees("[/x] [@click=app.quit]"))
                styles = [part.style for strip in user.app.screen._compositor.render_strips() for part in strip]
                assert not any(style.link or "app.quit" in str(style.meta) for style in styles if style)


async def test_scrolling_back_holds_still_and_a_search_reaches_folded_text(run, watch):
    run.step("a", "", "read_file", {"path": "old.txt"}, "hay\n" * 80 + "바늘 Needle\n" + "hay\n" * 80)
    run.add(*(ev.Message("coder", "human", f"Line {n}.", thread="a") for n in range(1000)))
    async with watch(run) as user:
        assert "Line 999." in await user.look()
        before = await user.press("pageup")
        run.reply("a", "The latest.")
        assert (await user.look()).splitlines()[3:17][-1][24:] == before.splitlines()[3:17][-1][24:]
        assert "The latest." in await user.press("escape")
        await user.press("ctrl+f", *"needle", "enter")
        await user.sees("바늘 Needle")
        await user.press("z", "enter")
        await user.sees("Not found")
        assert "Reach the goal.  " in await user.press("escape", "shift+tab", "home")


async def test_the_choice_of_an_engine_is_not_shown_as_a_resumption(run, watch):
    run.add(ev.EngineChosen("dask"))
    async with watch(run) as user:
        assert "resumed" not in await user.look()
        run.add(ev.RunResumed())
        assert "resumed" in await user.look()


async def test_a_result_unfolds_by_mouse_and_folds_by_key(run, watch):
    run.step("a", "", "read_file", {"path": "notes.txt"}, "The contents.")
    async with watch(run) as user:
        assert "The contents." not in await user.look()
        assert "The contents." in await user.click("read_file")
        assert "The contents." not in await user.press("shift+tab", "enter")


async def test_one_agents_conversation_with_its_streaming_reply(run, watch):
    run.add(ev.AgentJoined(Agent("aide", "", "", (), starter="coder")))
    run.start("b", "aide")
    run.reply("b", "From the aide.")
    run.think("a")
    run.add(ev.TaskEnded("b", "done", "", thread="b"), ev.AgentLeft("aide"), drafts={"a": ("", "Half a thou")})
    async with watch(run, (100, 40)) as user:
        assert "Half a thou▌" in await user.look()
        screen = await user.click("○ aide")
        assert "From the aide." in screen and "Half a thou" not in screen


async def test_the_team_sees_only_the_alert_of_a_reflection(run, watch):
    run.add(ev.AgentJoined(Agent("reflector", "reflector", "", ())))
    advice = ev.Alert("drift", "a", "Get back to it."), ev.Message("reflector", "a", "Get back to it.")
    for status, effects in (("on_track", ()), ("drifting", advice)):
        run.add(ev.ThreadOpened("reflector", "reflection", "", thread=status))
        run.step(status, "Let me see.", "verdict", {}, "Noted.", *effects)
        run.add(ev.ThreadClosed(Outcome(True, status), thread=status))
    async with watch(run, (100, 40)) as user:
        team, task, own = await user.look(), await user.send("@a"), await user.send("@reflector")
    assert [screen.count("Get back to it.") for screen in (team, task, own)] == [1, 1, 1]
    assert "Let me see." not in team and "track" not in team
    assert "Let me see." in own and "finds the work on track" in own


async def test_a_failed_check_shows_once_and_other_setbacks_say_why(run, watch):
    output = "noise\n" * 20 + "Expected:\n 1\nGot:\n 2\n" + f"{'*' * 70}\n\n" * 5 + "1 failure."
    run.step("a", "", "task_complete", {}, output, ev.Checked("a", "doctest", False, output), ok=False, setback=True)
    async with watch(run) as user:
        screen = await user.look()
        assert "Expected:" in screen and "sent back" not in screen
        run.step("a", "", "task_complete", {}, "Not done yet. a.py is missing.", ok=False, setback=True)
        screen = await user.look()
        assert "sent back" in screen and "Not done yet. a.py is missing." in screen


async def test_a_small_screen_has_a_line_for_each_streaming_reply(run, watch):
    for id in "bc":
        run.start(id)
    for id in "abc":
        run.think(id)
    run.add(drafts={id: ("", f"{'먼저 ' * 40}\nlast of {id}") for id in "abc"})
    async with watch(run) as user:
        screen = await user.look()
    assert all(f"last of {id}▌" in screen for id in "abc")


async def test_a_stopped_free_run(run, watch):
    run.add(ev.CallStarted(1, "default", Cost(0, 900, 90), thread="a"), ev.RunEnded("stopped", "Asked to."))
    async with watch(run) as user:
        screen = await user.sees("Ctrl+R resumes")
        assert "■ a " in screen and "≤" not in screen
        assert user.app.run_screen.transcript.region.right == 80
        assert "running" not in await user.press("f3")


async def test_a_run_that_dies_and_is_resumed_elsewhere(run, watch):
    run.think("a")
    async with watch(run) as user:
        run.lock.close()
        assert "ended without warning" in await user.look()
        run.lock = try_lock(run.folder.lock_path)
        run.add(ev.RunResumed())
        assert "● running" in await user.look()


async def test_another_run_opens_from_the_picker(run, watch):
    with closing(FakeRun("other", "Another goal.")):
        async with watch(run) as user:
            await user.press("ctrl+o")
            await user.click("other")
            await user.press("enter")
            await user.sees("crew other")


async def test_a_tiny_terminal_breaks_nothing(watch):
    with closing(dev_run()) as run:
        async with watch(run, (12, 6)) as user:
            await user.press("pageup", "shift+tab", "up", "enter", "f3", "f4", "f1", "escape", "f2", "escape")
            await user.pilot.resize_terminal(80, 24)
            await user.sees("coder")


@pytest.mark.parametrize("view", ["f2", "f3", "f4"])
@pytest.mark.parametrize("size", [(80, 24), (140, 40)], ids=["small", "large"])
async def test_snapshot(watch, snapshot, monkeypatch, size, view):
    monkeypatch.setattr("crew.tui.feed.Feed.seconds", 60)
    monkeypatch.setattr("time.localtime", time.gmtime)
    with closing(dev_run()) as run:
        async with watch(run, size) as user:
            await user.press(view)
            assert await user.sees("Leave") == snapshot
