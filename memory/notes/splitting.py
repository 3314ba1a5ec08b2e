"""Cutting a long text into notes."""

import re

NOTE_BYTES = 900  # about 200 tokens in any script, which an embedder reads to the end
# Where to cut, best first: before a heading, then after a paragraph, a line, a sentence, a word, a character.
CUTS = (r"(?m)^(?=#{1,6} )", r"(?<=\n\n)", r"(?<=\n)", r"(?<=[.!?] )|(?<=[。！？])", r"(?<=\s)", r"(?s)(?<=.)")


def split_notes(text: str) -> list[str]:
    """Pieces of a good size to search, in order, which hold all of the text but the space between them."""
    lines = "\n".join(line.rstrip() for line in text.lstrip("\ufeff").splitlines())
    return [note for piece in _split(lines, 0) if (note := piece.strip())]


def _split(text: str, level: int) -> list[str]:
    if _size(text) <= NOTE_BYTES:
        return [text]
    pieces = [""]
    for part in re.split(CUTS[level], text):
        for piece in _split(part, level + 1):
            if _size(pieces[-1] + piece) <= NOTE_BYTES:
                pieces[-1] += piece
            else:
                pieces.append(piece)
    return pieces


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
