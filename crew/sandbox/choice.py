"""Find a sandbox that really works on this machine."""

import sys
from functools import cache

from crew.protocols.errors import CommandError, CrewError
from crew.protocols.text import suggest
from crew.sandbox.base import Sandbox
from crew.sandbox.bubblewrap import Bubblewrap
from crew.sandbox.landlock import Landlock
from crew.sandbox.local import Unconfined
from crew.sandbox.seatbelt import Seatbelt
from crew.sandbox.trial import ALLOW_NAMESPACES, verify_sandbox

_KINDS: dict[str, type[Sandbox]] = {
    "bubblewrap": Bubblewrap,
    "landlock": Landlock,
    "sandbox-exec": Seatbelt,
    "none": Unconfined,
}
_AUTO = ("sandbox-exec",) if sys.platform == "darwin" else ("bubblewrap", "landlock")


def choose(kind: str) -> Sandbox:
    if kind != "auto" and kind not in _KINDS:
        raise CrewError(f"There is no sandbox of the kind '{kind}'. {suggest(kind, ['auto', *_KINDS])}")
    faults = []
    for name in _AUTO if kind == "auto" else (kind,):
        if isinstance(found := _try(name), Sandbox):
            return found
        faults.append(f"{name}: {found}")
    remedy = "On Linux, install bubblewrap and allow user namespaces." if kind == "auto" else "Try `kind: auto`."
    if sys.platform == "linux" and kind in ("auto", "bubblewrap"):
        remedy += f" {ALLOW_NAMESPACES}"
    raise CrewError(
        f"Commands cannot run, because no sandbox works here ({'; '.join(faults)}). {remedy} "
        "To run commands unconfined, put `sandbox: {kind: none}` in the team."
    )


@cache
def _try(kind: str) -> Sandbox | str:
    """The sandbox, or why it does not work."""
    try:
        sandbox = _KINDS[kind]()
        if kind != "none":
            verify_sandbox(sandbox)
    except (CrewError, CommandError, OSError) as fault:
        return str(fault)
    return sandbox
