"""What became of the workspace during a command, as its agent is told."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from crew.protocols.text import one_line


@dataclass(eq=False)
class Watch:
    """A running command, and what became of protected files meanwhile."""

    thread: str
    restored: set[str] = field(default_factory=set)
    lost: set[str] = field(default_factory=set)
    read_only: tuple[Path, ...] = ()  # the protected paths that existed at its start
    contested: set[str] = field(default_factory=set)  # older files that changed while a teammate's command ran too
    notes: list[str] = field(default_factory=list)  # anything else that the agent must know

    def report(self) -> str:
        notes = {
            "Changes to protected files were undone": self.restored,
            "Could not be put back": self.lost,
            "A teammate's command ran meanwhile. If you changed these, see that your change stands": self.contested,
        }
        lines = [f"{note}: {listed(paths)}" for note, paths in notes.items() if paths]
        return "".join(f"\n[{line}]" for line in (*lines, *self.notes))


def listed(paths: Collection[str]) -> str:
    names = ", ".join(one_line(path.encode(errors="replace").decode()) for path in sorted(paths)[:10])
    return names + (f" and {len(paths) - 10} more" if len(paths) > 10 else "")
