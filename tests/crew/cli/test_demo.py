import json
import subprocess
import sys
from contextlib import closing

import anyio
import pytest

from crew.cli import demo
from crew.cli.demo.script import LABEL
from crew.launch import launcher
from crew.memory.journal import controls
from crew.memory.journal.runs import find_run
from crew.protocols import events as ev
from crew.protocols.errors import CrewError

pytestmark = pytest.mark.anyio
SPEED = 60
COMMAND = "import typer; from crew.cli.trying import demo; typer.run(demo)"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def events_of(folder, kind=ev.Event):
    with closing(folder.journal()) as journal:
        return [event for _, event in journal.read() if isinstance(event, kind)]


async def play(replay, *viewers):
    """Each viewer is a condition on the state, and what to do once it holds."""

    async def act():
        for ready, action in viewers:
            while not (replay.state and replay.state.agents and ready(replay.state)):
                await anyio.sleep(0.005)
            action()

    with anyio.fail_after(120):
        async with anyio.create_task_group() as group:
            group.start_soon(act)
            await replay.go()
            group.cancel_scope.cancel()
    return replay.state


def drifting(state):
    return "werewolf.py" in state.files


def assert_whole_story(folder):
    state, events = folder.state(), events_of(folder)
    assert state.status == "done"
    assert state.team_check.passed
    assert all(task.approved for task in state.tasks.values())
    assert [e.passed for e in events if isinstance(e, ev.Checked) and e.task == "code"][:2] == [False, True]
    assert [(alert.kind, alert.task) for alert in state.alerts] == [("notice", ""), ("drift", "tests")]
    ready = next(n for n, e in enumerate(events) if isinstance(e, ev.Message) and "is ready" in e.text)
    assert not any(isinstance(e, ev.Replied) and "run the tests" in e.text for e in events[:ready])
    advice = next(e for e in events if isinstance(e, ev.Message) and e.sender == "reflector")
    read = next(n for n, e in enumerate(events) if isinstance(e, ev.MessagesRead) and advice.id in e.ids)
    assert [e.after for e in events[read:] if isinstance(e, ev.FileChanged) and e.path == "werewolf.py"] == [None]


def test_the_command_plays_the_whole_story_whatever_the_user_has_set_up(tmp_path, monkeypatch):
    (tmp_path / "teams.yaml").write_text("teams: [")
    (tmp_path / ".env").write_bytes(b"\0\xff\0")
    for name in ("OPENAI_BASE_URL", "OPENAI_API_KEY", "CREW_MODEL", "CREW_DEMO_URL", "http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, "not usable")

    ran = subprocess.run([sys.executable, "-c", COMMAND, "--json"], capture_output=True, text=True, timeout=120)

    assert ran.returncode == 0, ran.stderr
    assert LABEL in json.loads(ran.stdout)["summary"]
    assert_whole_story(folder := find_run(None))
    assert folder.state().accounts.total.usd == 0
    made = {path.name for path in (tmp_path / "crew-work" / folder.id).iterdir()}
    assert made == {"NOTES.md", "moon.py", "test_moon.py"}
    work = [e for e in events_of(folder, ev.ThreadOpened | ev.TaskEnded) if e.task]
    assert {e.agent for e in work[:3]} == {"researcher", "coder", "tester"}


@pytest.mark.parametrize("interrupt", [False, True])
async def test_messages_are_answered_and_the_story_goes_on(interrupt):
    replay = demo.start(print, SPEED)
    addresses = ["manager", "all", "reflector", "critic", "facts", "coder", "tester", "all", "tests", "all"]

    def viewer(replies, to):
        return (
            lambda state: sum(thread.steps for thread in state.threads.values()) >= replies,
            lambda: controls.say(replay.folder, to, "Use Rust instead.", interrupt, replay.state),
        )

    state = await play(replay, *(viewer(3 * n, to) for n, to in enumerate(addresses)))

    assert_whole_story(replay.folder)
    answers = [message for message in state.mail.messages.values() if message.to == "human"]
    assert {"manager", "coder", "tester"} <= {answer.sender for answer in answers}
    assert all("replay" in answer.text for answer in answers)


async def test_a_pause_stops_the_clock_even_while_a_reply_is_held():
    replay = demo.start(print, SPEED)
    replay.setup.team.agents["reflector"].every_seconds = 3600

    def held(state):
        return drifting(state) and state.threads[state.tasks["tests"].thread].steps == 3

    def go_on():
        replay.setup.team.agents["reflector"].every_seconds = 0.2
        controls.post(replay.folder, ev.PauseSet(False))

    await play(
        replay,
        (held, lambda: controls.post(replay.folder, ev.PauseSet(True))),
        (lambda state: not state.clock_runs, go_on),
    )

    assert_whole_story(replay.folder)


@pytest.mark.parametrize("task", ["facts", "code", "tests"])
async def test_cancelling_a_task_ends_the_replay(task):
    replay = demo.start(print, SPEED)

    def cancel(event, state):
        if isinstance(event, ev.Planned):
            state.to_cancel.add(task)

    with anyio.fail_after(120):
        result = await replay.go([cancel])

    assert result.status == "failed"
    assert "Run `crew demo`" in result.summary
    assert replay.state.accounts.total.calls < 10


async def test_a_stopped_replay_goes_on_and_a_finished_one_answers():
    replay = demo.start(print, SPEED)
    folder = replay.folder

    async def resume():
        resumed = demo.resume(folder, lambda: launcher.resume(folder, print))
        resumed.speed = SPEED
        return await play(resumed)

    stopped = await play(replay, (lambda state: state.tasks, lambda: controls.post(folder, ev.StopAsked())))
    assert stopped.status == "stopped"
    await resume()
    assert demo.resume(folder, lambda: launcher.resume(folder, print)) is None
    controls.say(folder, "all", "Now add the tides.")
    await resume()

    assert_whole_story(folder)
    assert "replay" in events_of(folder, ev.Message)[-1].text


def test_with_no_sandbox_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setattr("crew.sandbox.choice._try", lambda kind: "not here")

    with pytest.raises(CrewError, match="install bubblewrap"):
        demo.start(print)

    assert not (tmp_path / "crew-work").exists()
