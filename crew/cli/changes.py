"""`crew diff` and `crew undo`."""

import sys
from contextlib import closing
from typing import Annotated

from typer import Argument, Option, echo

from crew.cli.options import LatestRun, RunId
from crew.protocols.text import one_line, printable


def diff(run: LatestRun = None) -> None:
    """Show what a run changed in its workspace. Sent to a file or a pipe, it is a patch for `git apply`."""
    from crew.launch.recovery import recovered_state
    from crew.memory.journal.runs import find_run
    from crew.memory.versions import Versions
    from crew.workspace.diffs import diff_file
    from crew.workspace.patches import patch_file

    folder, write = find_run(run), diff_file if sys.stdout.isatty() else patch_file
    with recovered_state(folder) as state, closing(Versions(folder.path)) as versions:
        diffs = [write(versions, path, file.original, file.latest) for path, file in sorted(state.files.items())]
    if text := "".join(diffs):
        sys.stdout.write(printable(text) if sys.stdout.isatty() else text)
    else:
        echo("This run changed no file.", err=True)


def undo(
    run: RunId,
    paths: Annotated[list[str] | None, Argument(metavar="[PATH]...", help="Only these files or folders.")] = None,
    task: Annotated[str | None, Option(metavar="ID", help="Only this task's changes, with its subtasks'.")] = None,
) -> None:
    """Revert what a run changed, or a part of it. Files that were changed since are skipped, and listed."""
    from crew.launch.undoing import undo_run
    from crew.memory.journal.runs import find_run

    folder = find_run(run)
    undone, state = undo_run(folder, paths or (), task)
    removed = {path for path, _, version in undone.changes if version is None}
    echo(f"Put back {len(undone.restored)} file(s) in {state.started.workspace}.")
    for path in undone.restored:
        echo(f"  {one_line(path, 300)}{' (removed)' * (path in removed)}")
    if undone.kept_in:
        echo(f"What was taken out is in {undone.kept_in}")
    elif undone.restored and not paths and task is None:
        echo(f"What was taken out is still in: crew diff {folder.id}")
    if not state.undone:
        echo(f"The run's other changes remain. To take them back too: crew undo {folder.id}")
    if undone.history:
        echo("Restored in git:")
        for line in undone.history:
            echo(f"  {one_line(line, 300)}")
    if state.branch:
        echo(f"The branch {state.branch} still holds the run's work. To drop it: git branch -D {state.branch}")
    if undone.left:
        echo("Left as they are, since someone else changed them too, or they were too large to keep:")
        for path in undone.left:
            echo(f"  {one_line(path, 300)}")
