"""Titles on a pane's border."""

from textual.content import Content
from textual.widget import Widget


def label(pane: Widget, title: str, subtitle: str = "") -> None:
    """Set the titles as plain text, and only if they changed, since setting one redraws the whole pane."""
    for name, words in (("border_title", Content(title)), ("border_subtitle", Content(subtitle))):
        if (getattr(pane, name) or "") != words.markup:
            setattr(pane, name, words if words.plain else None)
