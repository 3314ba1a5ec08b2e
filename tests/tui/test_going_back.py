"""The Calls view, forking, undoing, and the screen that asks for a goal."""

import threading
from types import SimpleNamespace

import pytest

from crew.cli.goals import lacks_goal
from crew.memory.journal.runs import all_runs, find_run
from crew.protocols import events as ev
from crew.protocols.records import Cost, Image
from crew.teamfile.load import load_setup
from crew.tui import feed
from crew.tui.goal import GoalApp
from tests.support.teams import DONE, write

pytestmark = pytest.mark.anyio


@pytest.fixture
def ended(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.solo([write("a.txt", "[/x] one\n"), write("b.txt"), DONE])
    project.run()
    return SimpleNamespace(folder=find_run("r"))


async def test_a_request_is_shown_and_a_fork_goes_on_with_a_note_and_another_model(ended, project, watch):
    project.server.scripts["coder"] = DONE
    async with watch(ended) as user:
        await user.press("f6")
        await user.sees("3 call(s)")
        await user.press("down", "enter")
        await user.sees("Call 2: coder, task a")
        assert "[/x] one" in await user.press("end")
        await user.press("f", *"Hi", "tab", *"m2", "tab", *"work", "enter")
        assert "Hi" in await user.sees("first run's workspace")  # refused, and given back
        assert len(all_runs()) == 1
        await user.press("tab", "tab", "ctrl+u", "enter")
        await user.sees("fork of r")
        await user.sees("run done")
        [fork] = user.app.forks
        assert user.app.run_screen.feed.folder == fork
    last = project.server.requests[-1]
    assert last.body["model"] == "m2" and "Hi" in last.text
    assert [path.name for path in (project.folder / "crew-work" / fork.id).glob("*.txt")] == ["a.txt"]


async def test_a_file_and_a_task_are_undone_only_once_confirmed(ended, project, watch):
    async with watch(ended) as user:
        assert "Undo a.txt?" in await user.press("f4", "u")
        await user.press("enter")
        assert (project.work / "a.txt").exists()
        await user.press("u", "y")
        await user.sees("Undid a.txt.")
        assert [path.name for path in project.work.glob("*.txt")] == ["b.txt"]
        await user.press("f2")
        await user.sees("some of the run's changes were undone")
        await user.press("f3", "u", "y")
        await user.sees("Undid b.txt.")
    assert not list(project.work.glob("*.txt"))


async def test_the_calls_of_a_live_run_come_in_and_sort_by_cost(run, watch):
    run.step("a", "", "read_file", {"path": "a.png"})
    async with watch(run) as user:
        await user.press("f6")
        await user.sees("1 call(s)")
        run.add(ev.CallEnded(run.think("a"), Cost(0.5, 100, 10), "Overloaded.", thread="a"))
        await user.sees("2 call(s), $0.5310")
        screen = await user.press("s")
        assert screen.index("failed") < screen.index("read_file")
        assert "Undo the" not in await user.press("f3", "u")


async def test_images_are_named(run, watch):
    run.reply("a", "", "read_file", {"path": "a.png"})
    shown = ev.CommandFinished("k", "", images=(Image("v", "image/png", 64, 48),), thread="a")
    run.add(shown, ev.ImagesDropped(1, thread="a"))
    async with watch(run) as user:
        screen = await user.look()
    assert "image/png, 64×48" in screen and "dropped its older images" in screen


async def test_a_large_file_is_compared_off_the_screens_thread(run, watch, monkeypatch):
    threads, compare = [], feed.diff_file
    monkeypatch.setattr(feed, "diff_file", lambda *it: threads.append(threading.current_thread()) or compare(*it))
    text = "".join(f"{n} {'x' * 400}\n" for n in range(800)) + "The end.\n"
    run.step("a", "", "write_file", {}, "Wrote it.", run.change("big.txt", None, text))
    async with watch(run) as user:
        assert "A large file" in await user.look()
        await user.press("f4", "enter")
        await user.sees("+801")
        assert any(["The end." in await user.press("end") for _ in range(3)])
    assert threads and threading.current_thread() not in threads


@pytest.mark.parametrize(
    ("keys", "goal"), [(["enter", "a", "ctrl+j", "b", "enter"], "a\nb"), (["a", "escape"], None), (["ctrl+c"], None)]
)
async def test_the_goal_screen(keys, goal):
    app = GoalApp({"Team": "[/x]"})
    async with app.run_test() as pilot:
        await pilot.press(*keys)
    assert app.return_value == goal and app.return_code == 0


def test_a_goal_is_asked_for_only_if_nothing_stands_in(project):
    project.solo(DONE)
    dev = load_setup(None, "dev")
    assert lacks_goal(dev, None) and not lacks_goal(dev, "Go.")
    assert not lacks_goal(load_setup(project.file, None), None)
