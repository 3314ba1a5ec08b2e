import json
import resource
import signal
import sqlite3
import subprocess
import sys
from importlib.metadata import version

import pytest

from crew.memory.home import crew_home
from crew.memory.journal.runs import find_run
from tests.support.model_server import Gate, Say, call
from tests.support.teams import DONE, eventually, task, write

RUN = ("run", "Go.", "-w", "work", "--id", "r")
KEY = "sk-live-0a1b2c3d4e5f"


def test_the_version_is_that_of_the_distribution(project):
    assert project.crew("--version").stdout == f"crew {version('crew-teams')}\n"


def test_a_run_reports_what_was_and_was_not_verified(project):
    project.team("coder", plan=[task("a", outputs="f", check="true"), task("b")])
    project.server.scripts = {"coder/a": [write("f"), "Wrote \x1b[31m[/f]."], "coder/b": DONE}
    ran = project.crew(*RUN, "--json")
    assert ran.returncode == 0 and json.loads(ran.stdout) == json.loads(project.crew("show", "r", "--json").stdout)
    for words in ("outputs exist, check passed", "on its own word", "+ f", "crew undo r", "Wrote [/f]."):
        assert words in ran.stderr
    logged = [json.loads(line) for line in project.crew("log", "r", "--json").stdout.splitlines()]
    assert [event["seq"] for event in logged] == list(range(1, len(logged) + 1)) and logged[-1]["type"] == "run_ended"


def test_a_failing_program_is_logged_with_its_exit_code(project, server):
    project.team("coder", plan=[task("a")])
    server.scripts = {"coder/a": [call("shell", command="echo no; exit 3"), call("shell", command=" "), DONE]}
    assert "✗ no" in project.crew(*RUN).stderr
    logged = [json.loads(line) for line in project.crew("log", "r", "--json").stdout.splitlines()]
    ended = [event for event in logged if event["type"] == "command_finished"]
    assert [(event["ok"], event.get("exit_code")) for event in ended[:2]] == [(False, 3), (False, None)]


def test_a_killed_command_is_undone_and_never_run_again(project, server):
    (project.work / "log").write_text("mine\n")
    project.solo([call("shell", command="echo sent >> log; sleep 100"), DONE])
    process = project.spawn(*RUN)
    eventually(lambda: "sent" in (project.work / "log").read_text())
    assert project.crew("undo", "r").returncode == project.crew("resume", "r").returncode == 2
    process.kill()
    process.communicate()
    assert "stopped" in project.crew("runs").stdout and "+sent" in project.crew("diff", "r").stdout
    assert project.crew("resume", "r").returncode == 0 and "interrupted" in server.requests[1].news
    project.crew("undo", "r")
    assert (project.work / "log").read_text() == "mine\n"


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGHUP])
def test_a_signal_stops_the_run_resumably(project, sent):
    gate = Gate()
    project.solo([Say("Late.", gate=gate), DONE])
    process = project.spawn(*RUN, preexec_fn=lambda: signal.signal(sent, signal.SIG_DFL))
    gate.wait_until_reached()
    process.send_signal(sent)
    assert "crew resume r" in process.communicate()[1] and process.returncode == 130
    assert project.resume().status == "done"


def test_a_journal_that_cannot_grow_stops_the_run_and_loses_nothing(project):
    def script(seen):
        step = len(seen.results)
        return Say("Padding. " * 500, [("append_file", {"path": "n", "text": f"{step},"})]) if step < 25 else DONE

    project.solo(script)
    full = project.crew(*RUN, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000)))
    assert full.returncode == 3 and "free space" in full.stderr
    assert project.resume().status == "done"
    assert (project.work / "n").read_text() == "".join(f"{step}," for step in range(25))


def test_a_key_in_dotenv_is_used_and_reaches_no_agent_or_journal(project, server):
    (project.folder / ".env").write_text(f"MY_KEY={KEY}\n")
    (project.folder / "copy.txt").write_text(f"the key is {KEY}")
    script = [call("read_file", path=".env"), call("shell", command="cat .env copy.txt"), DONE]
    project.solo(script, model={"api_key_env": "MY_KEY"})
    assert project.crew("run", f"Use {KEY}.", "-w", ".", "--id", "r").returncode == 0
    project.crew("say", "r", "coder", f"It is {KEY}.")
    last = server.requests[-1]
    assert last.headers["authorization"] == f"Bearer {KEY}" and KEY not in last.text and "the key is" in last.text
    assert not any(KEY.encode() in path.read_bytes() for path in crew_home().rglob("journal.db*"))


def test_a_workspace_has_one_live_run(project):
    gate = Gate()
    project.solo(Say("Done.", gate=gate))
    run = project.start()
    gate.wait_until_reached()
    second = project.crew("run", "Go.", "-w", "work")
    gate.open()
    assert second.returncode == 2 and "Another run is live" in second.stderr and run.result().status == "done"
    assert "crew resume r" in project.crew(*RUN).stderr


@pytest.mark.parametrize("harm", ["PRAGMA user_version = 99", "UPDATE events SET body = '{' WHERE seq = 3", None])
def test_a_newer_or_damaged_journal_is_refused_and_left_untouched(project, harm):
    project.solo(DONE)
    project.run()
    path = find_run("r").journal_path
    if harm:
        with sqlite3.connect(path) as db:
            db.execute(harm)
        db.close()
    else:
        path.write_bytes(b"not a database" * 100)
    before = path.read_bytes()
    refused = project.crew("resume", "r")
    assert refused.returncode == 2 and str(path) in refused.stderr and path.read_bytes() == before
    assert project.crew("runs", "--delete", "r").returncode == 0 and not path.exists()


def test_memory_takes_texts_and_folders_and_forgets(project):
    project.solo(DONE, memory="m")
    (project.work / "ops.md").write_bytes("서버는 금요일에 재시작됩니다".encode("utf-16"))
    (project.work / "logo.png").write_bytes(b"\x89PNG\0\0\1")
    assert "2 note" in project.crew("memory", "add", "The physician comes on Tuesdays.", "work").stdout
    assert "ops.md" in project.crew("memory", "search", "금요일", "-k", "1").stdout
    assert project.crew("memory", "forget", "1").returncode == 0
    assert "physician" not in project.crew("memory", "list").stdout


def test_doctor_names_what_to_fix(project, server):
    project.solo(DONE)
    server.scripts["doctor"] = "I have no tools."
    examined = project.crew("doctor")
    assert examined.returncode == 1 and "✓ sandbox" in examined.stdout and "tool_calls: json" in examined.stdout


def test_a_users_own_modules_do_not_hide_crews(tmp_path):
    for name in ("memory", "roles", "protocols", "tui"):
        (tmp_path / f"{name}.py").write_text("MINE = True")
    program = "import crew, crew.tui.app, memory; print(crew.Memory.__name__, crew.load.__name__, memory.MINE)"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "Memory load True\n"
