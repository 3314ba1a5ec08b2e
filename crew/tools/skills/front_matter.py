"""Splits a SKILL.md into its YAML front matter and its instructions."""

import re
from contextlib import suppress

import yaml

from crew.protocols.errors import CommandError

_PARTS = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_KEYS = ("name", "description", "disable-model-invocation")  # no other key has any effect
_CLOSERS = {"[": "]", "{": "}", '"': '"', "'": "'"}
_MOST_CHARACTERS = 20_000


def split(text: str) -> tuple[dict[str, str], str]:
    """The keys that Crew uses, each on one line, and the rest of the file. Raises `CommandError`."""
    if not (parts := _PARTS.match(text.replace("\r\n", "\n").replace("\r", "\n"))):
        raise CommandError("It must start with a name and a description between two lines of ---.")
    if len(head := parts[1]) > _MOST_CHARACTERS:
        raise CommandError(f"Its front matter has more than {_MOST_CHARACTERS:,} characters. Shorten it.")
    parsed = _as_yaml(head)
    values = {key: value if isinstance(value := parsed.get(key), str) else _alone(key, head) for key in _KEYS}
    return {key: " ".join(value.split()) for key, value in values.items()}, parts[2].strip()


def _as_yaml(text: str) -> dict[str, object]:
    with suppress(yaml.YAMLError, RecursionError, ValueError):
        if isinstance(
            parsed := yaml.load(text, yaml.BaseLoader), dict
        ):  # this loader builds only texts, lists and dicts
            return parsed
    return {}


def _alone(key: str, head: str) -> str:
    """One key's value, where the whole is not valid YAML. Other programs accept `description: Use when: …`."""
    if not (entry := re.search(rf"^{key}[ \t]*:(.*(?:\n+[ \t].*)*)", head, re.MULTILINE | re.IGNORECASE)):
        return ""
    if isinstance(value := _as_yaml(f"{key}: {entry[1]}").get(key), str):
        return value
    written = re.sub(r"^[>|][-+]?\s", "", entry[1].strip())
    if _CLOSERS.get(written[:1], "") not in written[1:]:
        raise CommandError(f"Its '{key}' opens with {written[0]}, which is never closed.")
    return written
