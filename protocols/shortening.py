"""Shortens texts for a request. The journal keeps each whole, and a note tells the agent how to read it."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from crew.protocols.text import clip

BULKY = 600  # characters; a shorter text is not worth replacing with a note
_LEAST_SHARE = 250


def how_to_reread(name: str) -> str:
    return f'To read it whole: reread(what="{name}").'


def cut_note(name: str) -> str:
    return f"\n[Crew cut this to fit the context window. {how_to_reread(name)}]"


def shorten(text: str, room: int, name: str) -> str:
    """The head and the tail of a text of more than `room` characters."""
    return text if len(text) <= room else clip(text, room) + cut_note(name)


def shorten_together(texts: Sequence[str], room: int, name: str) -> list[str]:
    """Texts in about `room` characters. Long ones share what short ones leave; of very many, the middle ones merge."""
    if sum(map(len, texts)) <= room:
        return list(texts)
    shown = list(texts)
    if len(shown) > 2 * (ends := max(room // _LEAST_SHARE // 2, 1)) + 1:
        shown[ends:-ends] = ["\n".join(shown[ends:-ends])]
    for done, index in enumerate(sorted(range(len(shown)), key=lambda index: len(shown[index]))):
        shown[index] = clip(shown[index], room // (len(shown) - done))
        room -= len(shown[index])
    shown[-1] += cut_note(name)
    return shown


def shorten_markdown(text: str, room: int, name: str) -> str:
    """Each section gets a share of the room, so that a long one cannot push out those after it."""
    return "\n\n".join(shorten_together(re.split(r"\n\n(?=# )", text), room, name))


def as_text(argument: Any) -> str:
    return argument if isinstance(argument, str) else msgspec.json.encode(argument).decode()


def stub(text: str, what: str, name: str) -> str:
    """Stands in for a bulky text that has been dropped."""
    return f"[Crew dropped {what} to save room: {len(text):,} characters. {how_to_reread(name)}]"
