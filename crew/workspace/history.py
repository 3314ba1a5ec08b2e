"""Keeps the workspace's git history."""

from dataclasses import dataclass, field

from crew.memory.versions import Versions
from crew.protocols.events import Warned
from crew.protocols.state import State
from crew.workspace.tree import Tree


@dataclass
class HistoryChanges:
    notes: list[str] = field(default_factory=list)  # for the agents whose commands were running
    warnings: list[Warned] = field(default_factory=list)


class History:
    def __init__(self, tree: Tree, versions: Versions) -> None:
        self._tree, self._versions = tree, versions

    def catch_up(self, busy: bool) -> HistoryChanges:
        """Called before and after each command. Unless one was running (`busy`), changes are the user's. It blocks."""
        return HistoryChanges()


def undo_history(state: State, versions: Versions) -> tuple[list[str], list[str]]:
    """What was restored, and what was left as it is."""
    return [], []
