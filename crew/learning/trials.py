"""One try at a case: the run, and then the check that the agents never see."""

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio
from anyio.from_thread import check_cancelled
from anyio.to_thread import run_sync

from crew.learning.cases import Case
from crew.learning.run_group import RunGroup, connected
from crew.memory.journal.runs import RunFolder
from crew.memory.journal.store import row
from crew.protocols import events as ev
from crew.protocols.errors import CommandError, CrewError, Halt
from crew.protocols.text import clip
from crew.roles.verification.checks import check_output
from crew.sandbox import choose_sandbox
from crew.teamfile.setup import Setup
from crew.workspace.rules import Rules

CHECK_SECONDS = 120
PARALLEL = 4


@dataclass
class Trial:
    group: RunGroup
    name: str  # of its run
    setup: Setup
    case: Case
    verdict: ev.Checked | None = None  # None until it is judged
    stopped: str = ""  # why it could not go on

    def __post_init__(self) -> None:
        """Load an earlier verdict, which is stored in the run's journal after its end."""
        if self.folder.journal_path.exists():
            with closing(self.folder.journal()) as journal:
                events = [event for _, event in journal.read(only=(ev.RunResumed, ev.RunEnded, ev.Checked))]
            match events:
                case [*_, ev.RunEnded(), ev.Checked() as verdict]:
                    self.verdict = verdict

    @property
    def folder(self) -> RunFolder:
        return self.group.folder(self.name)

    @property
    def passed(self) -> bool:
        return bool(self.verdict and self.verdict.passed)

    async def run(self) -> None:
        goal = self.setup.goal(self.case.goal)
        state = await self.group.finish(self.name, self.setup, goal, partial(lay_out, self.case.files))
        workspace = Path(state.started.workspace)
        verdict = await judge(self.case, workspace, self.group.environment.rules(workspace))
        self.verdict = self.group.environment.secrets.scrub_event(verdict)
        with closing(self.folder.journal()) as journal:
            journal.append([row(self.verdict)])


def run_trials(trials: Sequence[Trial], parallel: int | None, ended: Callable[[Trial], None]) -> None:
    """Run the trials that have no verdict. Once one halts, no other in its group starts."""
    waiting = (trial for trial in trials if not trial.verdict)
    halted: set[RunGroup] = set()
    errors: list[CrewError] = []

    async def work() -> None:
        for trial in waiting:
            if trial.group in halted or errors:
                continue
            try:
                await trial.run()
            except Halt as halt:
                trial.stopped = str(halt)
                halted.add(trial.group)
            except CrewError as error:  # the trials in flight are paid for, so they go on
                errors.append(error)
                continue
            ended(trial)

    async def work_together() -> None:
        # An embedded model takes one call at a time, and the wait would count against each case's minutes.
        workers = parallel or (1 if any(trial.group.embedded for trial in trials) else PARALLEL)
        async with connected({trial.group for trial in trials}), anyio.create_task_group() as tasks:
            for _ in range(min(workers, len(trials))):
                tasks.start_soon(work)

    anyio.run(work_together)
    if errors:
        raise errors[0]


async def judge(case: Case, workspace: Path, rules: Rules) -> ev.Checked:
    """Run the check on a copy of the workspace, so that the hidden files are never where an agent was.

    The check runs the agents' code, so it is confined by the same rules as they were.
    """
    with tempfile.TemporaryDirectory(prefix="crew-check-", ignore_cleanup_errors=True) as scratch:
        root = Path(scratch).resolve() / "work"
        try:
            await run_sync(_copy, workspace, root)
            lay_out(case.hidden, root)
        except OSError as error:
            raise Halt(f"Cannot copy {workspace} for its check: {clip(str(error), 400)}") from error
        read_only = tuple(root / path for path in case.hidden)
        confinement = rules.confinement(root, read_only)
        try:
            ran = await choose_sandbox(rules.sandbox).run(case.check, confinement, CHECK_SECONDS)
        except CommandError as error:
            return ev.Checked("", case.check, False, str(error))
    return ev.Checked("", case.check, ran.exit_code == 0, check_output(ran, root))


def lay_out(files: Mapping[str, str | None], root: Path) -> None:
    """Write files under `root`, removing whatever is in their way and following no link."""
    for name, text in files.items():
        path = root
        for part in Path(name).parts:
            path.chmod(0o700)
            path /= part
            if path.is_symlink() or path.is_file():
                path.unlink()
            if path != root / name:
                path.mkdir(exist_ok=True)
        if path.is_dir():
            shutil.rmtree(path)
        path.write_bytes((text or "").encode())
        path.chmod(0o755 if text and text.startswith("#!") else 0o644)


def _copy(workspace: Path, root: Path) -> None:
    def copy_file(source: str, target: str) -> None:
        check_cancelled()
        shutil.copy2(source, target)

    shutil.copytree(workspace, root, symlinks=True, ignore=_uncopyable, copy_function=copy_file)


def _uncopyable(folder: str, names: list[str]) -> list[str]:
    """Pipes, sockets and unreadable files that a command left behind are no part of the work."""

    def copyable(path: Path) -> bool:
        return path.is_symlink() or ((path.is_file() or path.is_dir()) and os.access(path, os.R_OK))

    return [name for name in names if not copyable(Path(folder, name))]
