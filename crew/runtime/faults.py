"""Reports a bug in Crew itself. The run stops, and can be resumed."""

import traceback
from contextlib import suppress
from pathlib import Path

from crew.protocols.errors import first_cause
from crew.protocols.full_disk import disk_full, is_full
from crew.protocols.secrets import Secrets
from crew.protocols.text import one_line


def report_fault(error: BaseException, run_folder: Path, secrets: Secrets) -> str:
    """Write the traceback to the run's folder, and return the reason to stop the run with."""
    cause, file = first_cause(error), run_folder / "fault.txt"
    if is_full(cause):
        return str(disk_full("the run's files"))
    reason = f"Crew met a fault of its own: {type(cause).__name__}: {one_line(secrets.scrub(str(cause)), 300)}."
    with suppress(OSError):
        file.write_text(secrets.scrub("".join(traceback.format_exception(error))), "utf-8", "replace")
        return f"{reason} Resume the run to try again. To report the fault, attach {file}."
    return f"{reason} Resume the run to try again."
