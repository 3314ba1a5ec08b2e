"""Compares file names by how they look, since a model cannot see or type the difference."""

import unicodedata

_PLAIN = str.maketrans(
    dict.fromkeys("\u00a0\u2002\u2003\u2007\u2009\u200a\u202f\u3000", " ")
    | dict.fromkeys("\u2018\u2019\u02bc", "'")
    | dict.fromkeys("\u201c\u201d", '"')
)


def appearance(name: str) -> str:
    """The same for names that differ only in how accents are stored, or in the kind of space or quote."""
    return name if name.isascii() else unicodedata.normalize("NFC", name).translate(_PLAIN)


def has_other_spellings(name: str) -> bool:
    return not name.isascii() or " " in name or "'" in name or '"' in name
