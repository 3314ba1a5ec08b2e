"""Keeps the workspace's git history: repairs damage, names changes and takes them back."""

from crew.workspace.history.keeper import History
from crew.workspace.history.undo import undo_history

__all__ = ["History", "undo_history"]
