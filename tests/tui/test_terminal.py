"""The real commands, on a pseudo-terminal."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil
import pytest

from crew.cli.console import CREW
from crew.cli.tui_host import resume_detached, search_memory
from crew.memory.notes.store import NoteStore
from crew.protocols import events as ev
from crew.protocols.errors import CrewError
from crew.protocols.records import Budget
from crew.protocols.state import State
from crew.runtime.stores import store_folder
from crew.teamfile.load import load_setup
from tests.support.model_server import Gate, Say

termios = pytest.importorskip("termios")
DEV = load_setup(None, "dev")
LEAVE = "\x11"


class Terminal:
    def __init__(self, folder, *arguments):
        self.near, self.far = os.openpty()
        env = os.environ | {"TERM": "xterm-256color", "COLUMNS": "100", "LINES": "30"}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.far)
        self.process, self.shown = psutil.Popen([*CREW, *arguments], cwd=folder, env=env, **streams), b""
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with suppress(OSError):
            while data := os.read(self.near, 1 << 16):
                self.shown += data

    def sees(self, words):
        deadline = time.monotonic() + 90
        while words.encode() not in self.shown:
            assert time.monotonic() < deadline, self.shown[-3000:]
            time.sleep(0.05)

    def type(self, keys):
        os.write(self.near, keys.encode())


@pytest.fixture
def start(server, tmp_path):
    team = {"agents": {"coder": None}, "plan": [{"id": "a", "agent": "coder", "description": "Do."}], "memory": False}
    (tmp_path / "teams.yaml").write_text(json.dumps({"models": {"default": server.model}, "teams": {"t": team}}))
    (tmp_path / "memory.py").write_text("raise SystemExit('imported from the current folder')")
    started = []
    yield lambda: started.append(Terminal(tmp_path, "run", "Go.", "--id", "r1")) or started[-1]
    for terminal in started:
        with suppress(psutil.NoSuchProcess):
            for process in (*terminal.process.children(recursive=True), terminal.process):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        os.close(terminal.far)


def test_a_killed_tui_gives_back_the_terminal_and_the_run_goes_on(server, start):
    server.scripts["coder"] = Say("All done.", gate=(gate := Gate()))
    terminal = start()
    terminal.sees("thinking")
    [tui] = [child for child in terminal.process.children() if "watch" in child.cmdline()]
    tui.kill()
    terminal.sees("The TUI failed")
    assert termios.tcgetattr(terminal.far)[3] & termios.ECHO
    gate.open()
    terminal.sees("✓ done: All done.")
    assert terminal.process.wait(60) == 0


def test_the_tui_stays_for_a_follow_up_and_the_summary_includes_it(server, start):
    server.scripts = {"coder/a": "First.", "coder": Say("Second.", gate=(gate := Gate()))}
    terminal = start()
    terminal.sees("run done")
    terminal.type("One more thing.\r")
    gate.wait_until_reached()
    terminal.type(LEAVE)
    terminal.sees("Let it go on")
    terminal.type("\r")
    terminal.sees("\x1b[?1049l")
    gate.open()
    terminal.sees("✓ follow-up-1 (coder) done")
    assert terminal.process.wait(60) == 0


def test_a_resume_that_cannot_start_says_why(run):
    run.add(
        ev.RunStarted(
            "r1", "Go.", "gone", "dev", Budget(1, 1, 1, 1), DEV.model_dump(mode="json", exclude_defaults=True)
        )
    )
    run.lock.close()
    with pytest.raises(CrewError, match="workspace of run 'r1' is gone"):
        resume_detached(run.folder)


def test_watch_without_a_terminal_names_the_way_out(run):
    result = subprocess.run([*CREW, "watch"], capture_output=True, text=True)
    assert result.returncode == 2 and "crew log r1 --follow" in result.stderr


def test_memory_search_lists_the_teams_notes():
    store = NoteStore(store_folder(DEV))
    store.add([("Use tabs.", "the user")])
    store.close()
    state = State(
        [ev.RunStarted("r", "", "", "dev", Budget(1, 1, 1, 1), DEV.model_dump(mode="json", exclude_defaults=True))]
    )
    [(text, origin)] = search_memory(state, "")
    assert text == "Use tabs." and origin.endswith("the user")


def test_the_command_line_does_not_load_the_tui():
    code = "import sys, crew.cli.foreground; sys.exit('textual' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_run_with_no_goal_asks_for_one(server, tmp_path):
    team = {"agents": {"coder": None}, "memory": False}
    (tmp_path / "teams.yaml").write_text(json.dumps({"models": {"default": server.model}, "teams": {"t": team}}))
    server.scripts["coder"] = "All done."
    terminal = Terminal(tmp_path, "run", "--usd", "7")
    try:
        terminal.sees("$7, ")
        terminal.type("Count the sheep.\r")
        terminal.sees("run done")
        terminal.type(LEAVE)
        assert terminal.process.wait(60) == 0
    finally:
        with suppress(psutil.NoSuchProcess):
            terminal.process.kill()
        os.close(terminal.far)
    assert "Count the sheep." in server.requests[0].text
