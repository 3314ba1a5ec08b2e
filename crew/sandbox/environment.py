"""The variables and the private folder that a command starts with."""

import os
import shlex
import site
from collections.abc import Mapping
from pathlib import Path

from crew.sandbox.git_settings import GitSettings, as_variables
from crew.sandbox.process import PYTHON
from crew.sandbox.toolchains import rustup_home

CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *("GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "PIP_CERT"),
)
_KEPT = (
    *("LANG", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME", "JAVA_HOME", "GOROOT", "RUSTUP_TOOLCHAIN"),
    *("PYENV_ROOT", "PYENV_VERSION", "RBENV_VERSION", "ASDF_DATA_DIR"),
    *(
        "GIT_AUTHOR_NAME",
        "GIT_AUTHOR_EMAIL",
        "GIT_COMMITTER_NAME",
        "GIT_COMMITTER_EMAIL",
        "EMAIL",
        "GIT_LFS_SKIP_SMUDGE",
    ),
)
_PROXIES = (
    *("HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy"),
)
_ADDRESSES = (*_PROXIES, "PIP_INDEX_URL", "UV_DEFAULT_INDEX")
_FIXED = {
    "TERM": "dumb",
    "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1",  # the workspace is a mount, and its repository may lie above
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONUNBUFFERED": "1",  # so that a timeout does not lose what was printed
}


def search_path() -> str:
    return os.environ.get("PATH") or os.defpath


def project_environment(root: Path) -> Path | None:
    """The project's own virtual environment."""
    return next((root / name for name in (".venv", "venv") if os.access(root / name / "pyvenv.cfg", os.F_OK)), None)


def prepare_scratch(scratch: Path, git: GitSettings) -> None:
    """Create the command's private `tmp`, and a `bin` with a fallback `python` for when PATH has none."""
    (scratch / "tmp").mkdir()
    git.install(scratch / "tmp")
    (scratch / "bin").mkdir()
    for name, program in (("python", "python3"), ("python3", shlex.quote(str(PYTHON)))):
        (scratch / "bin" / name).write_text(f'#!/bin/sh\nexec {program} "$@"\n', "utf-8")
        (scratch / "bin" / name).chmod(0o755)


def variables(root: Path, scratch: Path, network: bool) -> dict[str, str]:
    kept = {name: os.environ[name] for name in (*_KEPT, *(CERTIFICATES if network else ())) if name in os.environ}
    kept |= _addresses(network)
    folders = [search_path(), str(scratch / "bin")]
    if venv := project_environment(root):
        kept["VIRTUAL_ENV"] = str(venv)
        folders.insert(0, str(venv / "bin"))
    return {
        "LANG": "C.UTF-8",
        **kept,
        "PATH": os.pathsep.join(folders),
        "HOME": str(scratch / "tmp"),
        "TMPDIR": str(scratch / "tmp"),
        "RUSTUP_HOME": str(rustup_home()),
        "PYTHONUSERBASE": site.getuserbase(),
        **_FIXED,
    }


def container_variables(network: bool, git_settings: Mapping[str, str]) -> dict[str, str]:
    """The variables that override the image's own."""
    blank = dict.fromkeys(_PROXIES, "")  # or the engine would pass on the user's, with any login
    git = as_variables(git_settings)
    return {**blank, **_addresses(network), **git, **_FIXED, "LANG": "C.UTF-8", "HOME": "/tmp", "TMPDIR": "/tmp"}


def _addresses(network: bool) -> dict[str, str]:
    """Proxy and package index addresses, except those with "@", which hold a login."""
    return {name: os.environ[name] for name in _ADDRESSES if network and "@" not in os.environ.get(name, "@")}


def settings_script(env: Mapping[str, str], memory_mb: int | None) -> str:
    """Shell lines that apply a team's settings. They run confined, since LD_PRELOAD and its like load code."""
    lines = [f"export {name}={shlex.quote(value)}\n" for name, value in env.items()]
    # Not -v: Node, Go and Java reserve far more address space than they use.
    return "".join(lines) + (f"ulimit -d {memory_mb * 1024} 2> /dev/null\n" if memory_mb else "")
