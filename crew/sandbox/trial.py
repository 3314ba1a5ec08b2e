"""Trial commands that check a sandbox before anything relies on it."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio

from crew.protocols.errors import CommandError, CrewError, Halt
from crew.protocols.text import one_line
from crew.sandbox.base import Confinement, Sandbox

TRIAL_SECONDS = 60
ALLOW_NAMESPACES = (
    "On Ubuntu 24.04 and later, `sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0` allows user "
    "namespaces, for all programs, until the next boot."
)


def try_command(sandbox: Sandbox, command: str, confinement: Confinement) -> None:
    """Raises `CrewError` with the cause, unless the command succeeds."""
    try:
        with ThreadPoolExecutor(1) as thread:  # this thread may have an event loop already
            ran = thread.submit(lambda: anyio.run(sandbox.run, command, confinement, TRIAL_SECONDS)).result()
    except (CommandError, Halt) as error:
        raise CrewError(str(error)) from error
    if ran.exit_code != 0:
        raise CrewError(one_line(ran.output, 300) or "a trial command failed")


def verify_sandbox(sandbox: Sandbox) -> None:
    """Raises `CrewError` unless a command writes as the user, and only in its workspace."""
    with TemporaryDirectory() as folder:
        root = Path(folder, "workspace")
        root.mkdir()
        try_command(sandbox, "echo > inside && { echo > ../outside; true; }", Confinement(root))
        if Path(folder, "outside").exists():
            raise CrewError("a trial command wrote outside its workspace")
        if not (root / "inside").exists():
            raise CrewError("what a trial command wrote did not reach this machine")
        if (root / "inside").stat().st_uid != root.stat().st_uid:
            raise CrewError("what a trial command wrote does not belong to you")
