"""What trying passed checks again has shown: the part of a run's state that its proof rests on."""

from dataclasses import dataclass, field

from crew.protocols.events import Probed


def warning_key(command: str) -> str:
    return f"weakened:{command}"


def spoiled_key(task: str) -> str:
    """The key of the warning that a done task's outputs or check no longer hold."""
    return f"spoiled:{task}"


@dataclass(slots=True)
class Findings:
    probing: set[str] = field(default_factory=set)  # the conversations that wait for a run on a copy
    team: Probed | None = None  # the latest on the team's check
    weakened: dict[str, Probed] = field(default_factory=dict)  # those that still stand, by command
    known: dict[str, Probed] = field(default_factory=dict)  # by fingerprint

    def add(self, found: Probed) -> None:
        self.probing.discard(found.thread)
        self.known[found.fingerprint] = found
        if not found.task:
            self.team = found
        if found.weakened:
            self.weakened[found.command] = found
        elif self.is_mended_by(found):
            del self.weakened[found.command]

    def is_mended_by(self, found: Probed) -> bool:
        """A task's finding is about its own changes, so it cannot clear another's. The team's is about them all."""
        earlier = self.weakened.get(found.command)
        return earlier is not None and not found.weakened and found.task in ("", earlier.task)

    def forget(self, task: str) -> list[str]:
        """Drop the findings on a task whose changes were taken back. Returns the keys of their warnings."""
        commands = [command for command, found in self.weakened.items() if found.task == task]
        return [warning_key(self.weakened.pop(command).command) for command in commands]
