"""The files of a public Git repository. Git runs in a scratch folder, with none of the user's settings."""

import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from anyio.from_thread import check_cancelled
from anyio.to_thread import run_sync

from crew.memory.versions import KEEP_LIMIT
from crew.protocols.errors import CommandError
from crew.protocols.text import one_line
from crew.roles.commands.web_client.addresses import resolve

if TYPE_CHECKING:
    from yarl import URL

SECONDS = 120
MAX_BYTES = 200_000_000  # the download and the files together
MAX_FILES = 10_000
_MIN_GIT = (2, 37)  # an older one silently ignores http.curloptResolve
_SETTINGS = (
    "protocol.allow=never",
    "protocol.http.allow=always",
    "protocol.https.allow=always",
    "http.followRedirects=false",
    "core.symlinks=false",
)
_PASSED_ON = ("PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO")


@dataclass(frozen=True)
class Snapshot:
    commit: str
    files: dict[str, bytes]
    executable: list[str]


async def snapshot(url: "URL", allow_hosts: Sequence[str]) -> Snapshot:
    with tempfile.TemporaryDirectory(prefix="crew-clone-") as scratch, anyio.move_on_after(SECONDS):
        folder = Path(scratch)
        addresses = ",".join(f"[{a}]" if ":" in a else a for a in await resolve(url, allow_hosts))
        if tuple(map(int, re.findall(r"\d+", await _git(folder, "version"))[:2])) < _MIN_GIT:
            raise CommandError("Cloning needs git 2.37 or later.")
        pin = [] if ":" in str(url.raw_host) else [f"http.curloptResolve={url.raw_host}:{url.port}:{addresses}"]
        clone = [*(f for setting in (*_SETTINGS, *pin) for f in ("-c", setting)), "clone", "--quiet", "--template="]
        try:
            await _git(folder, *clone, "--depth=1", "--", str(url), "clone")
        except CommandError as error:
            if "dumb http" not in str(error):
                raise
            await _git(folder, *clone, "--", str(url), "clone")  # a server of static files has no shallow clones
        commit = await _git(folder, "-C", "clone", "log", "--max-count=1", "--format=%h")
        return await run_sync(_collect, folder / "clone", commit.strip())
    raise CommandError(f"The repository could not be cloned in {SECONDS} seconds. Browse the files that you need.")


async def _git(folder: Path, *args: str) -> str:
    environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    environment |= {"HOME": str(folder), "GIT_CONFIG_NOSYSTEM": "1", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
    with (folder / "log").open("w+", errors="replace") as log:
        try:
            git = await anyio.open_process(
                ["git", *args],
                cwd=folder,
                env=environment,
                start_new_session=True,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        except FileNotFoundError:
            raise CommandError("Cloning needs git, which is not installed.") from None
        async with git:
            try:
                while git.returncode is None:
                    with anyio.move_on_after(0.2):
                        await git.wait()
                    await run_sync(_check_size, folder)
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(git.pid, signal.SIGKILL)
        log.seek(0)
        output = log.read(10_000)
    if git.returncode:
        advice = "Only public repositories can be cloned, and redirects are not followed: try the address with .git."
        raise CommandError(f"git failed: {one_line(output, 300)} {advice}")
    return output


def _check_size(folder: Path) -> None:
    count = size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # git is still at work
                count, size = count + 1, size + Path(parent, name).lstat().st_size
        if count > MAX_FILES or size > MAX_BYTES:
            raise CommandError(
                f"The repository has more than {MAX_FILES:,} files or {MAX_BYTES:,} bytes. Browse those that you need."
            )


def _collect(root: Path, commit: str) -> Snapshot:
    """The files, except `.git`, whose hooks and settings the user's own git would obey if an agent changed them."""
    found = Snapshot(commit, {}, [])
    for path in sorted(root.rglob("*")):
        check_cancelled()
        if (name := path.relative_to(root).as_posix()).startswith(".git/") or not path.is_file():
            continue
        if (status := path.stat()).st_size > KEEP_LIMIT:
            raise CommandError(
                f"The repository's {one_line(name)} has more than {KEEP_LIMIT:,} bytes, so nothing was copied. "
                "Browse the files that you need."
            )
        found.files[name] = path.read_bytes()
        if status.st_mode & 0o100:
            found.executable.append(name)
    return found
