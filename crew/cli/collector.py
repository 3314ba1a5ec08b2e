"""Tunes the garbage collector for a command that runs a team. A program that imports Crew keeps its own settings."""

import gc

_WHILE_LOADING = 200_000  # new objects; more than a start makes


def begin_loading() -> None:
    """Nearly all that a start loads is kept, so collecting meanwhile would only slow it."""
    gc.set_threshold(_WHILE_LOADING)


def end_loading(threshold: int) -> None:
    """Never scan what is loaded by now, and from here on collect after `threshold` new objects."""
    gc.freeze()
    gc.set_threshold(threshold)
