"""Learns the secrets in a workspace's `.env*` files: at the start, on resume, and when a command changes one."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from crew.memory.env_file import (
    MAX_BYTES,
    MAX_FILES,
    MAX_FOLDERS,
    is_env_file,
    search_env_files,
    secrets_in,
    secrets_in_file,
)
from crew.memory.journal.store import Journal
from crew.memory.versions import Versions
from crew.protocols.events import Alert, FileChanged
from crew.protocols.secrets import Secrets

_CUT_SHORT = (
    f"Crew looks for .env files in at most {MAX_FOLDERS:,} folders and reads at most {MAX_FILES}, and this workspace "
    "has more. A secret in one further from the top is not masked if a shell command prints it. "
    "Move such files up or out, or choose a smaller workspace."
)


class WorkspaceSecrets:
    def __init__(self, root: Path, secrets: Secrets) -> None:
        self._root, self._secrets = root, secrets
        self._stamps: dict[Path, tuple[int, int] | None] = dict.fromkeys([root / ".env", root / ".env.local"])
        files, complete = search_env_files(root)
        self.notices = [] if complete else [Alert("notice", "", _CUT_SHORT)]
        self._stamps |= dict.fromkeys(files)
        self.refresh((), everything=True)

    def refresh(self, paths: Iterable[str], everything: bool = False) -> None:
        """Read those of these files that are new or have changed, and with `everything` all that were found before."""
        named = [self._root / path for path in paths if is_env_file(path)]
        for file in [*named, *(self._stamps if everything else ())]:
            with suppress(OSError):
                status = file.stat()
                if (stamp := (status.st_mtime_ns, status.st_size)) != self._stamps.get(file) and file.is_file():
                    self._stamps[file] = stamp
                    self._secrets.add(secrets_in_file(file))

    def recall(self, journal: Journal, versions: Versions) -> None:
        """What a run knew before it stopped stays secret, though the file may have been moved or changed."""
        for _, event in journal.read(only=[FileChanged]):
            if isinstance(event, FileChanged) and is_env_file(event.path):
                for version in filter(None, (event.before, event.after)):
                    if content := versions.get(version):
                        self._secrets.add(secrets_in(content.data[:MAX_BYTES]))
