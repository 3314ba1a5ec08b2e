"""Which folders outside the workspace the system and the user's tools need."""

# os.path answers False where pathlib raises, as for a folder that the user may not enter.
# ruff: noqa: PTH110, PTH113, PTH114

import os
import re
import stat
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from crew.sandbox.paths import Readable, agent_made, entries, head, links_to, outermost, real, within
from crew.sandbox.process import PYTHON

_SETTINGS = real("/etc")
_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/etc/resolv.conf", "/nix/store"),
    *("/var/lib/ca-certificates", "/sys/devices/system/cpu", "/sys/fs/cgroup"),
    *("/System/Library", "/Library/Developer", "/Library/Frameworks", "/Applications/Xcode.app", "/var/select"),
)
# Only known parts of an installation are made readable, because credentials often lie beside them.
_INSTALLATION = ("bin", "lib", "lib64", "libexec", "include", "share", "pyvenv.cfg")
_PARTS_BY_MARKER = {
    "shims": ("shims", "versions", "version", "plugins", "pyenv.d", "rbenv.d", "installs"),
    "conda-meta": ("conda-meta", "ssl/cacert.pem", "ssl/cert.pem"),
    "Cellar": ("Cellar", "opt", "etc/ca-certificates", "etc/openssl@3/cert.pem"),
    "pkg/tool": ("pkg", "src", "go.env", "VERSION"),
    "jmods": ("jmods", "conf", "release"),
}
_CREDENTIALS = (".env", ".netrc", ".npmrc", ".pypirc", ".git-credentials", "credentials", "credentials.toml")
_VERSION_FILES = (".python-version", ".ruby-version", ".tool-versions", "rust-toolchain.toml")


@dataclass(frozen=True)
class Toolchains:
    """The paths that tools need, the links that lead to them, and the credentials to hide in them."""

    paths: frozenset[Path]
    links: dict[Path, Path]
    secrets: frozenset[Path]


def rustup_home() -> Path:
    return Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup")


@lru_cache(maxsize=16)
def find_toolchains(search_path: str, root: Path) -> Toolchains:
    readable = Readable(root)
    readable.paths.update(filter(None, (readable.follow(Path(folder)) for folder in _SYSTEM)))
    system = outermost(readable.paths)
    readable.add(*(folder / name for folder in root.parents for name in _VERSION_FILES))
    _add_python(readable, PYTHON)
    homes = set()
    for folder in {readable.follow(Path(entry)) for entry in search_path.split(os.pathsep)}:
        if folder:
            homes |= _add_programs(readable, folder, system)
    for home in homes:
        _add_installation(readable, home)
    tools = [path for path in readable.paths if not within(path, system)]
    secrets = frozenset([*credentials_in(tools), *_system_secrets(_SETTINGS)])
    return Toolchains(frozenset(readable.paths), readable.links, secrets)


def credentials_in(folders: list[Path]) -> list[Path]:
    return [folder / name for folder in folders for name in _CREDENTIALS if os.path.isfile(folder / name)]


def _add_programs(readable: Readable, folder: Path, system: list[Path]) -> set[Path]:
    """Make a folder on PATH readable, and return the installations that its programs belong to."""
    whole = within(folder, system) or (folder.name in ("bin", "sbin", "shims") and not within(readable.root, [folder]))
    if whole:
        readable.add(folder)
    programs = [readable.follow(entry) for entry in _to_open(folder, whole, tuple(system), folder.stat().st_ctime_ns)]
    readable.add(*filter(None, programs))
    if os.path.exists(folder / "rustup"):
        readable.add(rustup_home())
    folders = {folder, *(program.parent for program in programs if program)}
    return {each.parent for each in folders if each.name in ("bin", "sbin", "shims") and not within(each, system)}


@lru_cache(maxsize=128)
def _to_open(folder: Path, is_open: bool, system: tuple[Path, ...], changed_at: int) -> list[Path]:
    """A folder's programs that are not readable yet. Workspaces share the list, which is slow to make for /usr/bin."""
    return [entry for entry in entries(folder) if _needs_opening(entry, is_open, system)]


def _needs_opening(entry: Path, folder_is_open: bool, system: tuple[Path, ...]) -> bool:
    if folder_is_open and (not os.path.islink(entry) or within(real(entry), system)):
        return False
    return os.path.isfile(entry) and os.access(entry, os.X_OK)


def _add_installation(readable: Readable, prefix: Path) -> None:
    if readable.too_wide(prefix):  # as for ~/bin and ~/.local/bin: only what pip and npm put beside them
        readable.add(*prefix.glob("lib/python3*"), prefix / "lib/node_modules")
        return
    readable.add(*(prefix / part for part in _INSTALLATION))
    for marker, parts in _PARTS_BY_MARKER.items():
        if os.path.exists(prefix / marker):
            readable.add(*(prefix / part for part in parts))
    add_base_of_venv(readable, prefix)


def add_base_of_venv(readable: Readable, venv: Path) -> None:
    _add_python(readable, venv / "bin/python")
    if home := re.search(r"^home *= *(/.*?)\s*$", head(venv / "pyvenv.cfg"), re.MULTILINE):
        _add_python(readable, Path(home[1], "python3"))  # for one that was made with copies


def _add_python(readable: Readable, interpreter: Path) -> None:
    """Make a Python readable. An agent may have made the link to it, so it must be a real installation."""
    program = real(interpreter)
    prefix = program.parent.parent
    if program.parent.name != "bin" or not program.name.startswith(("python", "pypy")) or not os.path.isfile(program):
        return
    libraries = [marker.parent for marker in prefix.glob("lib/py*/os.py")]
    if not libraries or agent_made(program, readable.root):
        return
    readable.links |= {link: to for link, to in links_to(interpreter).items() if not agent_made(link, readable.root)}
    readable.add(program, *libraries, *prefix.glob("lib/libpython*"))
    if not readable.too_wide(prefix):
        readable.add(prefix / "bin", prefix / "lib", prefix / "lib64", prefix / "include")


@cache
def _system_secrets(settings: Path) -> list[Path]:
    """The files in /etc that are not world-readable, which a command could read if Crew runs as root."""
    secrets, pending = [settings / "environment"], entries(settings)
    while pending:
        path = pending.pop()
        try:
            mode = path.lstat().st_mode
        except OSError:
            continue
        if not mode & stat.S_IROTH:
            secrets.append(path)
        elif stat.S_ISDIR(mode):
            pending += entries(path)
    return secrets
