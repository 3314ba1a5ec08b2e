"""The Landlock sandbox. It works out a command's rules, and `landlock_exec.py` applies them."""

import logging
import platform
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from crew.protocols.errors import CrewError
from crew.sandbox import landlock_exec
from crew.sandbox.base import Confinement
from crew.sandbox.local import LocalSandbox
from crew.sandbox.paths import entries, outermost, within
from crew.sandbox.process import script
from crew.sandbox.trial import ALLOW_NAMESPACES
from crew.sandbox.view import View, view_of

_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
_SHARED_MEMORY = Path("/dev/shm")
_OLDEST_ABI = 3  # before it, any file of the user's could be truncated

Step = tuple[str, object]


class Landlock(LocalSandbox):
    name = "landlock"
    joins_networks = True

    def __init__(self) -> None:
        super().__init__()
        if sys.platform != "linux" or platform.machine() not in landlock_exec.MACHINES:
            raise CrewError("it needs Linux on x86-64 or ARM64")
        self.abi = landlock_exec.kernel_abi()
        if self.abi < _OLDEST_ABI:
            raise CrewError("it needs Linux 6.2 or later, with Landlock switched on")
        if self.abi < landlock_exec.SCOPES_ABI:
            logging.getLogger(__name__).warning(
                "Before Linux 6.12, Landlock cannot stop a command from signalling your other processes. "
                "Install bubblewrap to prevent that."
            )
        trial = [*script("landlock_exec.py"), str(self.abi), "unshare", "", "copy", "/", "freeze", "/", "--"]
        self.can_mount = subprocess.run(trial, env={}, capture_output=True, check=False).returncode == 0

    def wrap(self, line: list[str], confinement: Confinement, scratch: Path) -> list[str]:
        view = view_of(confinement, scratch)
        if view.hidden_inside and not self.can_mount:
            raise CrewError(
                f"Commands must not read {view.hidden_inside[0]}, and on this machine Landlock cannot hide it inside "
                "the workspace. Move it out (keys can go in environment variables), or allow user namespaces. "
                f"{ALLOW_NAMESPACES}"
            )
        steps = [*(_mounts(view) if self.can_mount else ()), *_grants(view)]
        steps.append(("restrict", "online" if view.network else "offline"))
        return [
            *script("landlock_exec.py"),
            str(self.abi),
            *(str(word) for step in steps for word in step),
            "--",
            *line,
        ]


def _mounts(view: View) -> Iterator[Step]:
    """Mounts for what Landlock cannot do: stop `chmod` outside, and hide or protect a part of the workspace."""
    yield "unshare", ""
    yield from (("copy", path) for path in view.writable)
    yield "freeze", "/"
    yield from (("attach", path) for path in view.writable)
    if _SHARED_MEMORY.is_dir() and not any(within(path, [_SHARED_MEMORY]) for path in view.writable):
        yield from (("tmpfs", _SHARED_MEMORY), ("write", _SHARED_MEMORY))
    for path in view.pinned:
        yield from (("copy", path), ("attach", path))
    for path in view.read_only:
        yield from (("copy", path), ("attach", path), ("freeze", path))
    for path in view.hidden_inside:
        yield from (("copy", view.placeholder(path)), ("attach", path), ("freeze", path))
    for path, source in view.stand_ins().items():
        yield from (("copy", source), ("attach", path), ("freeze", path))
    if view.above:
        yield from _cover(view.above.top, view)
    yield "enter", view.root


def _cover(top: Path, view: View) -> Iterator[Step]:
    """Git lists a checkout from its top. So put a folder there that holds only what a command may read anyway."""
    if any(within(path, [top]) for path in (*view.links, *view.hidden_outside, view.scratch)):
        return  # these would be lost, or listed
    kept = outermost([path for path in (*view.readable, view.root) if within(path, [top])])
    yield from (("copy", path) for path in kept)
    yield "tmpfs", top
    for path in kept:
        yield from (("folder", path),) if path.is_dir() else (("folder", path.parent), ("file", path))
        yield "attach", path
    yield "list", top


def _grants(view: View) -> Iterator[Step]:
    for path in view.readable:
        yield from _read_around(path, view.hidden_outside)
    yield "read", "/proc"  # Landlock itself blocks the memory and the environment of outside processes
    yield from (("write", path) for path in (*view.writable, *_DEVICES))


def _read_around(path: Path, hidden: list[Path]) -> Iterator[Step]:
    """Grant all of a folder but what is hidden in it."""
    beneath = [secret for secret in hidden if within(secret, [path])]
    if not beneath:
        yield "read", path
    elif path not in beneath:
        if not any(secret.is_dir() for secret in beneath):
            yield "list", path
        for entry in entries(path):
            if not entry.is_symlink():
                yield from _read_around(entry, beneath)
