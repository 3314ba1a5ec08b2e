"""Finds a task's outputs that were there before it, and that it has not touched."""

from contextlib import suppress
from itertools import islice

from crew.protocols.errors import CommandError
from crew.protocols.ports import Workspace
from crew.protocols.threads import TaskState

_FILES_LOOKED_AT = 1000  # in an output that is a folder
_CLOCK_SLACK = 0.02  # seconds by which a file's time may lag the clock


def untouched_outputs(task: TaskState, workspace: Workspace) -> list[str]:
    """A file's time counts too, since the journal has no record of what a build writes to an ignored folder."""
    since = task.began_at - (0 if task.failures else _CLOCK_SLACK)  # an attempt's files were put back just before

    def touched(output: str) -> bool:
        if output in task.originals or any(path.startswith(f"{output}/") for path in task.originals):
            return True
        with suppress(CommandError, OSError):
            paths = (output, *islice(workspace.walk(output), _FILES_LOOKED_AT))
            return any((workspace.root / path).stat().st_mtime >= since for path in paths)
        return True

    return [output for output in task.task.outputs if output != "." and not touched(output)]
