"""Small operations on text that every layer needs."""

import difflib
import re
from collections.abc import Iterable, Sequence

_CONTROLS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_FILE = re.compile(r"(?<![\w./:@-])(?:\./)?((?:[\w-]+/)*[\w-]+(?:\.[\w-]+)*\.[a-z][a-z0-9]{0,4})(?![\w(/@]|\.\w)")
_NOT_FILES = re.compile(r"e\.g|i\.e|[ap]\.m|.*\.(com|org|net)|(node|next|vue)\.js", re.I)
_SEARCHED_FOR_FILES = 20_000  # characters


def clip(text: str, limit: int) -> str:
    """Keep the head and the tail of a text that is longer than `limit` characters."""
    if len(text) <= limit:
        return text
    half = max(limit // 2 - 20, 1)
    return f"{text[:half]}\n[… {len(text) - 2 * half} characters cut …]\n{text[-half:]}"


def some_of(names: Sequence[str], most: int = 50) -> str:
    """A list for a prompt: the first names, and how many more there are."""
    return ", ".join(names[:most]) + f", and {len(names) - most:,} more" * (len(names) > most)


def fenced(text: str) -> str:
    """A text as a Markdown code block that nothing in it can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}\n{text.rstrip()}\n{fence}"


def one_line(text: str, limit: int = 100) -> str:
    """The start of a text on one line, safe to print."""
    line = printable(" ".join(text[: limit * 4].split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"


def printable(text: str) -> str:
    """Drop what a terminal would obey instead of show."""
    return text if text.isprintable() else _CONTROLS.sub("", text)


def file_names(text: str) -> list[str]:
    """The words in a person's or a model's text that look like relative paths."""
    return [name for name in dict.fromkeys(_FILE.findall(text[:_SEARCHED_FOR_FILES])) if not _NOT_FILES.fullmatch(name)]


def plain_name(name: str) -> str:
    """A name as it is compared: letter case and stray spaces or quotes do not matter."""
    return name.strip(" \t\r\n\u00a0\"'`@").casefold()


def approves(answer: str) -> bool:
    """Whether a person's whole answer is a word of approval. "ok, but not that file" is not."""
    return plain_name(answer).rstrip(".!") in ("yes", "y", "ok", "okay", "approve", "approved")


def suggest(word: str, valid: Iterable[str]) -> str:
    """A sentence that names the nearest valid word, or lists the valid ones when none is near."""
    choices = list(valid)
    if nearest := difflib.get_close_matches(word, choices, n=1):
        return f"Did you mean '{nearest[0]}'?"
    if not choices:
        return "There are none."
    return f"Choose from: {', '.join(choices[:30])}{', …' if len(choices) > 30 else ''}."
