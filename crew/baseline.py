"""Records how things stand before any work: the git branch and its uncommitted files, and the team's check."""

from crew.run import Run
from crew.workspace.git import git_status
from protocols import events as ev
from protocols.errors import CommandError
from protocols.text import one_line
from roles.verification import CHECK_SECONDS, check_output

_MOST_UNCOMMITTED = 30
_NOT_STARTED = (126, 127)  # a shell's exit codes for a command that it cannot run, or cannot find


async def record_starting_point(run: Run) -> None:
    """Does nothing once work has begun, and nothing twice."""
    if run.state.threads:
        return
    if not run.state.git and (git := await git_status(run.workspace.tree.root)):
        paths = [path for path in git.uncommitted if not run.workspace.protection.hides(path)]
        run.note(ev.GitSeen(git.branch, tuple(paths[:_MOST_UNCOMMITTED]), len(paths), git.detached))
    if run.check and run.team.baseline and not run.state.baseline:
        await _run_baseline(run)


async def _run_baseline(run: Run) -> None:
    await run.record([ev.BaselineStarted(run.check)])
    try:
        ran = await run.workspace.execute_on_copy(run.check, CHECK_SECONDS)
    except CommandError as error:
        run.note(ev.BaselineEnded(run.check, False, str(error), ran=False))
        run.notify(f"The run goes on with no baseline, since the check could not be tried on a copy. {error}")
        return
    run.note(ev.BaselineEnded(run.check, ran.exit_code == 0, check_output(ran, run.workspace.tree.root)))
    # In an empty workspace, the command is likely one that the run is to create.
    if ran.exit_code in _NOT_STARTED and any(run.workspace.view("", None).walk(".")):
        cause = one_line(ran.output.strip().rpartition("\n")[2], 300) or f"exit code {ran.exit_code}"
        run.notify(
            f"The check `{one_line(run.check, 200)}` has a command that cannot be found or started ({cause}). "
            "The run goes on. Unless the work is to provide that command, stop it and correct the check."
        )
