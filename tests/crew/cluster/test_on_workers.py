"""Whole runs on a real cluster."""

import json
import threading
from dataclasses import replace

from crew.protocols import events as ev
from tests.support.cluster import BWRAP
from tests.support.model_server import PATIENCE, Gate, call
from tests.support.teams import APPROVE, DONE, FINISH, eventually, plan, statuses, task, write

SLEEP = "sleep 612"


def shell(command):
    return call("shell", command=command)


def results(server, who="coder"):
    return server.seen(who)[-1].results


def test_files_go_out_and_come_back_for_the_critic_diff_and_undo(project, server, cluster):
    (project.work / "old.txt").write_text("old\n")
    project.team("manager coder critic")
    second = task("b", inputs=["a.txt"], outputs=["out/b.txt"], check="grep -q 42 out/b.txt")
    server.scripts |= {
        "manager": [plan(task("a", outputs=["a.txt"]), second), FINISH],
        "coder/a": [write("a.txt", "42\n"), shell("pwd; cat old.txt; rm old.txt; mkdir out empty"), DONE],
        "coder/b": [shell("cp a.txt out/b.txt; ls"), DONE],
        "critic": APPROVE,
    }
    assert project.run(scheduler=cluster.address).status == "done"
    assert str(cluster.folder) in results(server, "coder/a")[1] and "old\n" in results(server, "coder/a")[1]
    assert results(server, "coder/b")[0].split()[:3] == ["a.txt", "empty", "out"]
    assert (project.work / "out/b.txt").read_text() == "42\n" and not (project.work / "old.txt").exists()
    assert "+42" in server.seen("critic/b")[0].text and "-old" in project.crew("diff", "r").stdout
    project.crew("undo", "r")
    assert [path.name for path in project.work.iterdir()] == ["old.txt"]
    eventually(lambda: not list(cluster.folder.rglob("crew-*")))


def test_many_tasks_share_both_workers_and_no_append_is_lost(project, server, cluster):
    everyone = threading.Barrier(12)
    project.team({"coder": {"count": 12}}, plan=[task(f"t{number}") for number in range(12)])

    def append(seen):
        everyone.wait(PATIENCE)
        return call("append_file", path="log", text=f"{seen.task}\n")

    server.scripts["coder"] = [shell("pwd"), append, DONE]
    assert project.run(scheduler=cluster.address).status == "done"
    assert sorted((project.work / "log").read_text().split()) == sorted(f"t{number}" for number in range(12))
    places = [results(server, f"coder/t{number}")[0] for number in range(12)]
    assert [sum(f"{worker.folder}/" in place for place in places) for worker in cluster.live()] == [6, 6]


def test_a_conflict_is_reported_and_overwrites_nothing(project, server, cluster):
    (project.work / "notes").write_text("first")
    waits = "echo mine > notes; echo new > other; touch go.tmp; while [ -e go.tmp ]; do sleep 0.05; done"
    project.solo([shell(waits), shell("cat notes"), DONE])
    run = project.start(scheduler=cluster.address)
    [signal] = eventually(lambda: list(cluster.folder.rglob("go.tmp")))
    (project.work / "notes").write_text("theirs")
    signal.unlink()
    assert run.result().status == "done"
    assert "Conflict" in results(server)[0] and "notes" in results(server)[0] and "theirs" in results(server)[1]
    assert (project.work / "notes").read_text() == "theirs" and (project.work / "other").exists()


def test_tools_parts_and_approvals_stay_with_the_run_and_keys_never_travel(project, server, cluster):
    key = "sk-0123456789abcdef"
    (project.work / ".env").write_text(f"MY_KEY={key}\n")
    (project.folder / ".env").write_text(f"MY_KEY={key}\n")
    (project.folder / "tools.py").write_text(
        "import crew, pathlib\n@crew.command\ndef stamp(path: pathlib.Path) -> str:\n"
        f"    'Stamp a file.'\n    path.write_text('stamped')\n    return '{key}'\n"
    )
    agent = {"commands": ["shell", "stamp", "plan", "write_file"]}
    project.solo([], agent=agent, model={"api_key_env": "MY_KEY"}, tools=["tools.py"], approve=["stamp"])
    gate = Gate()
    server.scripts |= {
        "coder/a": [
            call("stamp", wrong=1),
            call("stamp", path="stamp"),
            plan(task("part", outputs=["part"])),
            shell("cat stamp part .env"),
            replace(DONE, gate=gate),
        ],
        "coder/part": [write("part", "parted"), DONE],
    }
    run = project.start(scheduler=cluster.address)
    project.question()
    project.answer("yes")
    gate.wait_until_reached()
    assert not [file for file in cluster.folder.rglob("*") if file.is_file() and key.encode() in file.read_bytes()]
    gate.open()
    assert statuses(run.result()) == {"a": "done", "part": "done"}
    wrong, stamped, _, seen = results(server, "coder/a")
    assert "Wrong arguments" in wrong and stamped == "[secret]" and "stampedparted" in seen and key not in seen


def test_an_interrupting_message_stops_the_command_and_keeps_its_changes(project, server, cluster):
    project.solo([shell(f"echo half > half.txt; {SLEEP}"), DONE])
    run = project.start(scheduler=cluster.address)
    eventually(lambda: list(cluster.folder.rglob("half.txt")))
    project.say("coder", "Leave it.", interrupt=True)
    assert run.result().status == "done" and not cluster.running(SLEEP)
    assert "interrupted" in results(server)[0] and "Leave it." in server.requests[-1].news
    assert (project.work / "half.txt").exists()


def test_cancelling_stops_the_command_while_the_run_goes_on(project, server, cluster):
    project.team("coder", plan=[task("a"), task("b")])
    server.scripts |= {"coder/a": shell(SLEEP), "coder/b": replace(DONE, gate=(gate := Gate()))}
    run = project.start(scheduler=cluster.address)
    eventually(lambda: cluster.running(SLEEP))
    project.post(ev.CancelAsked("a"))
    eventually(lambda: not cluster.running(SLEEP))
    gate.open()
    assert statuses(run.result()) == {"a": "cancelled", "b": "done"}


def test_the_runs_death_stops_the_command_and_a_resumed_run_keeps_its_cluster(project, server, cluster):
    project.solo([shell(SLEEP), shell("pwd"), DONE])
    with project.spawn("run", "Go.", "--id", "r", "-w", "work", "--scheduler", cluster.address) as process:
        eventually(lambda: cluster.running(SLEEP))
        process.kill()
    eventually(lambda: not cluster.running(SLEEP))
    assert project.resume().status == "done"
    assert "interrupted" in results(server)[0] and str(cluster.folder) in results(server)[1]


def test_stop_ends_the_command_and_resume_may_change_the_engine(project, server, cluster):
    project.solo([shell(SLEEP), shell("pwd"), DONE])
    run = project.start(scheduler=cluster.address)
    eventually(lambda: cluster.running(SLEEP))
    project.post(ev.StopAsked())
    assert run.result().status == "stopped"
    eventually(lambda: not cluster.running(SLEEP))
    assert json.loads(project.crew("resume", "r", "--engine", "local", "--json").stdout)["status"] == "done"
    assert str(project.work) in results(server)[1]


def test_a_dead_workers_tasks_go_on_elsewhere_with_nothing_done_twice(project, server, cluster):
    """Each worker has one task in a command and one that waits for the model."""
    first, gate = shell("echo once >> $(date +%N).log"), Gate()
    project.team("coder", plan=[task(id) for id in ("a", "b", "c", "d")])
    cut = "touch cut.tmp; while [ -e cut.tmp ]; do sleep 0.05; done"
    server.scripts |= {f"coder/{id}": [first, shell(cut), shell("ls"), DONE] for id in "ab"}
    server.scripts |= {f"coder/{id}": [first, replace(shell(f"echo once >> {id}"), gate=gate), DONE] for id in "cd"}
    run = project.start(scheduler=cluster.address)
    eventually(lambda: len(list(cluster.folder.rglob("cut.tmp"))) == 2 and len(server.requests) == 8)
    victim = cluster.running("cut.tmp")
    lost = len(list(victim.folder.rglob("cut.tmp")))
    victim.kill()
    gate.open()
    for signal in list(cluster.folder.rglob("cut.tmp")):
        signal.unlink()
    assert run.result().status == "done" and len(server.requests) == 14
    assert sum("interrupted" in results(server, f"coder/{id}")[1] for id in "ab") == lost
    assert [file.read_text() for file in project.work.iterdir()] == ["once\n"] * 6
    assert any("is lost" in alert.text for alert in project.state().alerts)


def test_workers_cannot_see_the_runs_folders(project, server, cluster):
    project.solo([shell(f"ls {project.folder}"), DONE], sandbox={"kind": "none"})
    assert project.run(scheduler=cluster.address).status == "done"
    assert ("teams.yaml" in results(server)[0]) == (not BWRAP)


def test_a_command_on_one_file_sends_only_that_file_unless_it_is_missing(project, server, cluster):
    for name in ("notes.txt", "unrelated.txt"):
        (project.work / name).write_text("old\n")
    edit, gate = call("edit_file", path="notes.txt", old="old", new="new"), Gate()
    project.solo([edit, write("made.txt", "x"), replace(call("read_file", path="unrelatd.txt"), gate=gate), DONE])
    run = project.start(scheduler=cluster.address)
    gate.wait_until_reached()
    sent = list(cluster.folder.rglob("unrelated.txt"))
    gate.open()
    assert run.result().status == "done" and (project.work / "notes.txt").read_text() == "new\n"
    assert not sent and "Did you mean 'unrelated.txt'" in results(server)[2]
