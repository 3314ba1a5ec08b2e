"""What a team may do in its workspace and its sandbox."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from crew.sandbox import Confinement


@dataclass(frozen=True)
class Rules:
    """What a team's agents may do in the workspace."""

    protect: tuple[str, ...] = ()
    own_files: tuple[Path, ...] = ()  # the team file and its tools files, always protected
    hidden: tuple[Path, ...] = ()  # unreadable and unwritable: Crew's home, a `.env` with Crew's keys
    sandbox: str = "auto"
    network: bool | Sequence[str] = False  # all of it, none, or these hosts
    read: tuple[Path, ...] = ()  # more that commands may read
    env: Mapping[str, str] = field(default_factory=dict)
    memory_mb: int | None = None

    def confinement(self, root: Path, read_only: tuple[Path, ...] = (), original: Path | None = None) -> Confinement:
        return Confinement(root, self.network, read_only, self.hidden, original, self.read, self.env, self.memory_mb)
