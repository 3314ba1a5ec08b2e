"""What a team may do in its workspace and its sandbox."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Rules:
    """What a team's agents may do in the workspace."""

    protect: tuple[str, ...] = ()
    own_files: tuple[Path, ...] = ()  # the team file and its tools files, always protected
    hidden: tuple[Path, ...] = ()  # unreadable and unwritable: Crew's home, a `.env` with Crew's keys
    sandbox: str = "auto"
    network: bool = False
