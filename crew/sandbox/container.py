"""Docker or Podman: a new container for each command, with the image's tools in place of this machine's."""

import csv
import io
import os
import secrets
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import anyio
from anyio.abc import Process

from crew.protocols.errors import CrewError
from crew.protocols.ports import Execution
from crew.sandbox.base import Confinement, Sandbox
from crew.sandbox.container_supervisor import SECONDS_TO_REMOVE
from crew.sandbox.environment import container_variables, settings_script
from crew.sandbox.git_settings import git_settings
from crew.sandbox.output import Output
from crew.sandbox.paths import head, real
from crew.sandbox.process import script
from crew.sandbox.view import View, view_of

# Process 1 ignores signals, so it stays a shell that waits for the command. When it exits, all others are killed.
_START = """exec 2>&1
for venv in "$PWD/.venv" "$PWD/venv"; do
    if [ -x "$venv/bin/python" ]; then export VIRTUAL_ENV="$venv" PATH="$venv/bin:$PATH"; break; fi
done
"$(command -v bash || echo /bin/sh)" -c -- "$1"
exit $?"""


class Container(Sandbox):
    def __init__(self, engine: str, image: str, user: str) -> None:
        self.name = f"{Path(engine).stem} ({image})"
        self._engine, self._image, self._user = engine, image, user

    async def _run(
        self, scratch: Path, command: str, confinement: Confinement, seconds: float, output: Output
    ) -> Execution:
        name = f"crew-{secrets.token_hex(8)}"
        options = await anyio.to_thread.run_sync(self._options, confinement, scratch)
        start = settings_script(confinement.env, confinement.memory_mb) + _START
        line = [self._engine, "run", f"--name={name}", *options, "--", self._image, "-c", start, "sh", command]
        return await _run_supervised(
            [*script("container_supervisor.py"), str(scratch), name, *line], scratch, seconds, output
        )

    def _options(self, confinement: Confinement, scratch: Path) -> list[str]:
        view = view_of(confinement, scratch, with_tools=False)
        options = ["--rm", "--pull=never", "--stop-timeout=0", "--log-driver=none", "--no-healthcheck"]
        options += [f"--user={self._user}", "--cap-drop=ALL", "--security-opt=no-new-privileges"]
        options.append("--security-opt=label=disable")  # or SELinux would need the user's files relabelled
        if self._user == "0:0" and view.root.stat().st_uid != os.getuid():
            options.append("--cap-add=DAC_OVERRIDE")  # root, in another user's workspace
        options.append("--network=host" if view.network else "--network=none")
        git = git_settings(real(confinement.original or confinement.root))
        git.write_files(rules := view.scratch / "git")
        view = replace(view, readable=[*view.readable, rules]) if git.files else view
        variables = container_variables(view.network, git.all_with_files_in(rules))
        options += [f"--env={name}={value}" for name, value in variables.items()]
        return [*options, *_mounts(view), f"--workdir={view.root}", "--entrypoint=/bin/sh"]


def _mounts(view: View) -> Iterator[str]:
    """Each path keeps its name, so that a path in a command's output means the same to a file command."""
    # An engine garbles a name that is not plain text. Such a file is restored after the command instead.
    read_only = [path for path in view.readable + view.read_only if str(path).isprintable()]
    pinned = [path for path in view.pinned if str(path).isprintable()]
    mounts = {
        **{path: (path, False) for path in (view.root, *pinned)},  # a mount cannot be renamed
        **{path: (path, True) for path in read_only},
        **{path: (source, True) for path, source in view.stand_ins().items()},
        **{path: (view.placeholder(path), True) for path in view.hidden_inside + view.hidden_outside},
    }
    for target, (source, is_read_only) in sorted(mounts.items()):
        if not str(target).isprintable():
            raise CrewError(f"A container cannot mount {str(target)!r}. Give it a plainer name.")
        row = io.StringIO()  # engines read this as CSV, so a comma in a name stays a part of it
        fields = ["type=bind", f"source={source}", f"target={target}", *["readonly"] * is_read_only]
        csv.writer(row, lineterminator="").writerow(fields)
        yield f"--mount={row.getvalue()}"


async def _run_supervised(line: list[str], scratch: Path, timeout_seconds: float, output: Output) -> Execution:
    """Run the container under its supervisor script. The container is gone before this returns or raises."""
    engine_log = scratch / "engine.log"
    with anyio.CancelScope(shield=True), engine_log.open("wb") as log:
        supervisor = await anyio.open_process(line, cwd=scratch, stderr=log, start_new_session=True)
    try:
        with anyio.move_on_after(timeout_seconds) as limit:
            await _collect(supervisor, output)
    finally:
        with anyio.move_on_after(SECONDS_TO_REMOVE + 5, shield=True):
            assert supervisor.stdin
            await supervisor.stdin.aclose()
            await _collect(supervisor, output)
            await supervisor.aclose()
    if limit.cancelled_caught:
        return Execution(None, output.text())
    return Execution(supervisor.returncode, output.text() + (head(engine_log) if supervisor.returncode else ""))


async def _collect(supervisor: Process, output: Output) -> None:
    assert supervisor.stdout
    async for chunk in supervisor.stdout:
        output.add(chunk)
    await supervisor.wait()
