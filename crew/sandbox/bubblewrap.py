"""bubblewrap: new namespaces, in which only what is allowed is mounted."""

import os
from pathlib import Path

from crew.protocols.errors import CrewError
from crew.sandbox.base import Confinement
from crew.sandbox.local import LocalSandbox
from crew.sandbox.paths import system_program, within
from crew.sandbox.view import View, view_of


class Bubblewrap(LocalSandbox):
    name = "bubblewrap"
    joins_networks = True

    def __init__(self) -> None:
        super().__init__()
        if not (program := system_program("bwrap")):
            raise CrewError("bwrap is not installed")
        self._program = program

    def wrap(self, line: list[str], confinement: Confinement, scratch: Path) -> list[str]:
        view = view_of(confinement, scratch)
        return [self._program, *_isolation(view), *_mounts(view), "--chdir", str(view.root), "--", *line]


def _isolation(view: View) -> list[str]:
    options = ["--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"]
    options += ["--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    if not view.network:
        options.append("--unshare-net")
    if os.geteuid() == 0 and view.root.stat().st_uid != 0:
        return [*options, "--cap-add", "CAP_DAC_OVERRIDE"]  # in a user namespace, root could not write there
    return [*options, "--unshare-user-try"]


def _mounts(view: View) -> list[str]:
    hidden = view.hidden_inside + view.hidden_outside
    mounts: dict[Path, list[str]] = {
        **{link: ["--symlink", str(text)] for link, text in view.links.items()},
        Path("/proc"): ["--proc"],
        Path("/dev"): ["--dev"],
        Path("/tmp"): ["--tmpfs"],
        **{path: ["--ro-bind", str(path)] for path in view.readable},
        **{path: ["--bind", str(path)] for path in view.writable + view.pinned},  # a mount cannot be renamed
        **{path: ["--ro-bind-try", str(path)] for path in view.read_only},
        **{path: ["--ro-bind", str(source)] for path, source in view.stand_ins().items()},
        **{path: ["--ro-bind", str(view.placeholder(path))] for path in hidden},
        **{path: ["--tmpfs"] for path in hidden if within(view.root, [path])},
    }
    options = [word for path in sorted(mounts) for word in (*mounts[path], str(path))]  # parents come first
    return options if view.root == Path("/") else [*options, "--remount-ro", "/"]
