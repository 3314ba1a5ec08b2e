from crew.protocols import events as ev
from crew.protocols.records import Budget, Task
from crew.protocols.state import State
from crew.roles.supervision.progress import changes
from crew.roles.supervision.reflector import Schedule
from tests.support.model_server import call
from tests.support.teams import DONE, eventually, task, write

ON_TRACK = call("verdict", status="on_track")


def working():
    return State(
        [
            ev.RunStarted("r", "Goal.", "/w", "t", Budget(1, 1000, 60, 50), time=0),
            ev.Planned((Task("a", "coder", "Job a."),), time=0),
            ev.ThreadOpened("manager", "lead", "", thread="c1", time=0),
            ev.ThreadOpened("coder", "task", "", task="a", thread="c2", time=0),
            ev.ThreadOpened("critic", "review", "", task="a", thread="c3", time=0),
        ]
    )


def test_time_and_the_replies_of_manager_and_critic_are_no_reason_to_look():
    schedule = Schedule(working())
    for thread in ["c1", "c3"] * 20 + ["c2"] * 11:
        schedule.observe(ev.Replied(thread=thread))
    assert not schedule.due(25, 120, 12, now=999)
    schedule.observe(ev.Replied(thread="c2"))
    assert schedule.due(25, 120, 12, now=999) and not schedule.due(25, 120, 12, now=60)


def test_the_list_of_changed_files_is_bounded():
    state = working()
    for n in range(100):
        state.apply(ev.FileChanged(f"f{n}", None, "v", thread="c2"))
    lines = changes(state, 0, lambda *_: "Binary file created\n")().splitlines()
    assert (len(lines), lines[1], lines[-1]) == (17, "- f99: created (1 edit by a)", "- and 85 more")


def test_the_digest_shows_what_changed_and_how_the_check_moved(project, server):
    def after_look(count, step):
        return lambda seen: (eventually(lambda: len(server.seen("reflector")) >= count), step)[1]

    check = "echo $(grep -c bug a.txt) left; ! grep -q bug a.txt"
    (project.work / "a.txt").write_text("bug 1\nbug 2\nbug 3\n")
    project.team({"coder": None, "reflector": {"every_steps": 4}}, plan=[task("a")], check=check)
    server.scripts = {
        "coder": [
            call("shell", command="sed -i 1d a.txt"),
            call("shell", command=check),
            write("notes.md", "one\n++two\n"),
            call("list_files"),
            after_look(1, call("shell", command="echo fine > a.txt")),
            call("shell", command=check),
            call("read_file", path="a.txt"),
            call("list_files"),
            after_look(2, DONE),
        ],
        "reflector": ON_TRACK,
    }
    assert project.run().status == "done"
    first, second = (seen.text for seen in server.seen("reflector")[:2])
    assert first.index("failed: 3 left") < first.index("failed: 2 left")
    assert "a.txt: changed, +0 -1 lines" in first and "notes.md: created, +2 -0 lines" in first
    assert second.index("failed: 2 left") < second.index("passed: 0 left")
    assert "a.txt: changed, +1 -2 lines" in second and "notes.md: created" not in second
