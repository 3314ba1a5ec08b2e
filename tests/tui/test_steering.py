from contextlib import closing

import pytest
from textual.events import Key, Paste

from crew.memory.ratings import ratings_of
from crew.protocols import events as ev
from crew.protocols.errors import CrewError
from crew.protocols.records import Agent
from crew.runtime.stores import lessons_of
from crew.teamfile.load import load_setup
from tests.support.journals import FakeRun

pytestmark = pytest.mark.anyio


def said(run):
    return [(event.to, event.text) for event in run.posted()]


async def test_a_message_is_queued_and_then_read(run, watch):
    async with watch(run) as user:
        for letter in "@coder hi":  # all at once, as from a quick terminal
            user.app.post_message(Key("space" if letter == " " else letter, letter))
        user.app.post_message(Key("enter", "\r"))
        await user.sees("to coder ◌ queued")
        assert said(run) == [("coder", "hi")]
        run.add(ev.MessagesRead((run.posted()[0].id,), thread="a"))
        assert "to coder ✓ read" in await user.look()


async def test_who_gets_a_message(run, watch):
    run.add(ev.AgentJoined(Agent("fact checker", "", "", ())))
    async with watch(run) as user:
        for text in ("one", "@ALL, two", "@fact checker three", "＠a：四", "@coder", "five"):
            await user.send(text)
        await user.send("six", "ctrl+t")
    assert said(run) == [
        ("manager", "one"), ("all", "two"), ("fact checker", "three"), ("a", "四"), ("coder", "five"), ("coder", "six"),
    ]  # fmt: skip
    assert [message.interrupt for message in run.posted()] == [False] * 5 + [True]


async def test_a_wrong_name_loses_no_words(run, watch):
    async with watch(run) as user:
        await user.send("@codr[/x] use tabs")
        assert "@codr[/x] use tabs" in await user.sees("There is no agent")
    assert not run.posted()


async def test_completion_and_a_paste_of_several_lines(run, watch):
    async with watch(run) as user:
        await user.press("@", "c", "tab")
        user.app.post_message(Paste("one\rtwo\x1b[2J"))
        await user.look()
        await user.press("enter")
    assert said(run) == [("coder", "one\ntwo")]


async def test_only_a_deliberate_key_approves(run, watch):
    run.add(*(ev.Asked(id, "approval", "coder", "shell rm\u200b\u3164 -r\x1b[8m x", thread="a") for id in ("w1", "w2")))
    async with watch(run) as user:
        await user.press("enter", "ctrl+y")
        screen = await user.press("ctrl+g", "enter", "enter")
        assert "rm<U+200B><U+3164> -r<U+001B>[8m x" in screen
        assert not run.posted()
        await user.press(*"yes", "enter")
        await user.press("ctrl+g", "ctrl+y")
    assert [(answer.id, answer.text) for answer in run.posted()] == [("w1", "No. yes"), ("w2", "yes")]


async def test_a_long_approval_says_that_there_is_more_and_shows_it_all(run, watch):
    run.add(ev.Asked("w1", "approval", "coder", f"shell echo{' ' * 1500}; rm thesis", thread="a"))
    async with watch(run) as user:
        await user.press("ctrl+g")
        await user.sees("more lines")
        screen = await user.press("pagedown", "pagedown")
        assert "thesis" in screen and "more lines" not in screen


async def test_a_question_can_be_put_off_and_one_answered_elsewhere_closes(run, watch):
    run.add(*(ev.Asked(f"w{n}", "question", "coder", f"Port {n}?", thread="a") for n in (1, 2)))
    async with watch(run) as user:
        await user.press("ctrl+g", "escape")
        await user.press("ctrl+g", "7", "enter")
        await user.press("ctrl+g")
        run.journal.post(ev.Answered("w1", "8"))
        assert "Your answer" not in await user.look()
    assert [(answer.id, answer.text) for answer in run.posted()] == [("w2", "7"), ("w1", "8")]


async def test_pause_budget_cancel_and_stop(run, watch):
    async with watch(run) as user:
        assert "Paused" in await user.press("ctrl+r")
        await user.press("ctrl+r")
        assert "plain numbers" in await user.press("ctrl+l", *"1,5", "enter")
        await user.press("ctrl+u", "5", "enter")
        await user.press("f3", "x", "enter")  # the default is to go back
        await user.press("x", "right", "enter")
        await user.press("ctrl+s", "n")
        await user.press("ctrl+s", "y")
    paused, resumed, budget, cancel, stop = run.posted()
    assert (paused.paused, resumed.paused, budget.budget.usd, cancel.task) == (True, False, 5, "a")
    assert isinstance(stop, ev.StopAsked)


async def test_rating_the_run_and_a_task_with_a_lesson(watch):
    dev = load_setup(None, "dev")
    with closing(FakeRun(setup=dev.model_dump(mode="json", exclude_defaults=True))) as run:
        run.start("a")
        async with watch(run) as user:
            assert "Rate the run" in await user.press("ctrl+n")
            await user.press("enter", "enter")
            await user.sees("Rated good.")
            await user.send("@a")
            assert "a lesson for coder" in await user.press("ctrl+n")
            user.app.post_message(Paste("Far too long. " * 200))
            await user.click("Bad")
            await user.sees("2,000")
            await user.sees("too long. Far too long.")  # refused, and given back
            await user.press("ctrl+u", *"Tabs", "enter", "right", "enter")
            await user.sees("kept as a lesson")
    assert [(rating.task, rating.good) for rating in ratings_of(run.folder)] == [("", True), ("a", False)]
    assert [(lesson.agent, lesson.text) for lesson in lessons_of(dev).newest_first()] == [("coder", "Tabs")]


async def test_a_follow_up_resumes_the_run_and_a_failure_to_is_shown(run, watch):
    def resume(folder):
        raise CrewError("The workspace [/gone] is gone.")

    run.add(ev.RunEnded("done"))
    run.lock.close()
    async with watch(run, resume=resume) as user:
        await user.send("One more thing.")
        await user.sees("The workspace [/gone] is gone.")
    assert said(run) == [("manager", "One more thing.")]


@pytest.mark.parametrize(
    ("keys", "posts", "leaves"), [(["enter"], 0, True), (["right", "enter"], 1, True), (["escape"], 0, False)]
)
async def test_leaving_ones_own_run_asks(run, watch, keys, posts, leaves):
    async with watch(run, owned=True) as user:
        await user.press("ctrl+q")
        await user.pilot.press(*keys)
        await user.pilot.pause()
        assert (len(run.posted()), user.app.return_code == 0) == (posts, leaves)
