"""What comes before any work: noting the git branch and its uncommitted files, the set-up, and the team's check."""

from pathlib import Path

from crew.protocols import events as ev
from crew.protocols.errors import CommandError, Halt
from crew.protocols.text import one_line
from crew.roles.commands.shell import describe, warnings_of
from crew.roles.verification.checks import CHECK_SECONDS, check_output
from crew.runtime.live_journal import LiveJournal
from crew.teamfile.setup import Setup
from crew.workspace.git import git_status
from crew.workspace.shared import SharedWorkspace

_MOST_UNCOMMITTED = 30
_SETUP_SECONDS = 3600
_NOT_STARTED = (126, 127)  # a shell's exit codes for a command that it cannot run, or cannot find


async def record_starting_point(setup: Setup, journal: LiveJournal, workspace: SharedWorkspace, folder: Path) -> None:
    """Does nothing once work has begun, and nothing twice."""
    if journal.state.threads:
        return
    if not journal.state.git and (git := await git_status(workspace.tree.root)):
        paths = [path for path in git.uncommitted if not workspace.protection.hides(path)]
        journal.note(ev.GitSeen(git.branch, tuple(paths[:_MOST_UNCOMMITTED]), len(paths), git.detached))
    check = setup.check() if setup.team.baseline and not journal.state.baseline else ""
    if check:
        await journal.record([ev.BaselineStarted(check)])  # stops the budget's clock, for the set-up too
    if (command := setup.setup_command()) and not (passed := folder / "setup-passed").exists():
        await _run_setup(command, journal, workspace)
        passed.touch()
    if check:
        await _run_baseline(check, journal, workspace)


async def _run_setup(command: str, journal: LiveJournal, workspace: SharedWorkspace) -> None:
    journal.notify(f"Setting up: {one_line(command, 200)}")
    try:
        ran = await workspace.executor.execute("", command, _SETUP_SECONDS)
    except CommandError as error:
        raise Halt(f"`sandbox.setup` could not run. {error}") from error
    if ran.exit_code != 0:
        raise Halt(f"`sandbox.setup` failed, so no work was begun.\n{describe(ran, _SETUP_SECONDS)}")
    for warning in warnings_of(ran):
        journal.note(warning)


async def _run_baseline(check: str, journal: LiveJournal, workspace: SharedWorkspace) -> None:
    try:
        ran = await workspace.executor.execute_on_copy(check, CHECK_SECONDS)
    except CommandError as error:
        journal.note(ev.BaselineEnded(check, False, str(error), ran=False))
        journal.notify(f"The run goes on with no baseline, since the check could not be tried on a copy. {error}")
        return
    journal.note(ev.BaselineEnded(check, ran.exit_code == 0, check_output(ran, workspace.tree.root)))
    for warning in warnings_of(ran):
        journal.note(warning)
    # In an empty workspace, the command is likely one that the run is to create.
    if ran.exit_code in _NOT_STARTED and any(workspace.view("", None).walk(".")):
        cause = one_line(ran.output.strip().rpartition("\n")[2], 300) or f"exit code {ran.exit_code}"
        journal.notify(
            f"The check `{one_line(check, 200)}` has a command that cannot be found or started ({cause}). "
            "The run goes on. Unless the work is to provide that command, stop it and correct the check."
        )
