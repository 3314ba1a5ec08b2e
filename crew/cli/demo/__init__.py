"""A recorded run of the `dev` team, replayed through the real bus, sandbox and checks."""

import os
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from crew.cli.demo.script import LABEL, Script
from crew.launch import launcher
from crew.launch.readiness import Say
from crew.memory.journal.runs import RunFolder, new_run
from crew.protocols.errors import CrewError
from crew.protocols.events import Alert, RunStarted
from crew.protocols.result import Result
from crew.runtime.live_journal import Observer
from crew.sandbox import choose_sandbox
from crew.teamfile.load import load_setup

_TEAM_FILE = Path(__file__).with_name("teams.yaml")
_URL_VARIABLE = "CREW_DEMO_URL"
_NO_SANDBOX = (
    "The demo runs real commands, and no sandbox works here. On Linux, install bubblewrap (as in "
    "`sudo apt install bubblewrap`) and allow user namespaces. On Windows, use WSL 2. `crew doctor` says more."
)


@dataclass
class Replay(launcher.Launch):
    """A run that also serves the recorded replies, as its own model server."""

    listener: socket.socket = field(kw_only=True)
    speed: float = field(default=1, kw_only=True)

    async def go(self, observers: Sequence[Observer] = ()) -> Result:
        from crew.cli.demo.server import serving

        async with serving(self.listener, Script(), lambda: self.state, self.speed):
            return await super().go(observers)


def start(say: Say, speed: float = 1) -> Replay:
    setup = load_setup(_TEAM_FILE, None)
    setup.team.agents["reflector"].every_seconds /= speed
    listener = _prepare()
    started = launcher.start(setup, None, None, f"demo-{new_run(None).id}", say)
    started.opening.append(Alert("notice", "", LABEL))
    return Replay(**vars(started), listener=listener, speed=speed)


def resume(folder: RunFolder, resume_run: Callable[[], launcher.Launch | None]) -> launcher.Launch | None:
    """Resume a run with `resume_run`. If it is a demo, also serve its recorded replies again."""
    models = folder.state(only=[RunStarted]).started.setup.get("models", {})
    if models.get("default", {}).get("base_url") != f"${{{_URL_VARIABLE}}}":
        return resume_run()
    listener = _prepare()
    if resumed := resume_run():
        return Replay(**vars(resumed), listener=listener)
    listener.close()
    return None


def _prepare() -> socket.socket:
    """Check the sandbox, and open the socket that the demo's team file uses as its model's address."""
    try:
        choose_sandbox("auto")
    except CrewError:
        raise CrewError(_NO_SANDBOX) from None
    listener = socket.create_server(("127.0.0.1", 0))
    os.environ[_URL_VARIABLE] = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
    return listener
