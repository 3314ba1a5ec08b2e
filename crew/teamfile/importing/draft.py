"""The team file being built by an import, with notes on what was left out."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crew.protocols.records import ALL, HUMAN
from crew.teamfile.document import read_document

# An agent of such a name would be refused, or would take no tasks.
RESERVED = (HUMAN, ALL, "manager", "critic", "reflector")


@dataclass
class Draft:
    name: str
    team: dict[str, Any] = field(default_factory=dict)
    models: dict[str, dict[str, Any]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def read(self, path: Path) -> Any:
        document = read_document(path)
        self.notes += [f"{path}:{line}: {text} The last one was used." for line, text in document.faults]
        return document.root

    def drop(self, source: str, keys: Collection[str]) -> None:
        if keys:
            self.notes.append(f"Not carried over from {source}: {', '.join(keys)}.")


def words(value: Any) -> str:
    """A value as plain text, even if YAML parsed its colon or braces as a mapping."""
    if isinstance(value, dict):
        return "\n".join(f"{{{key}}}" if item is None else f"{key}: {words(item)}" for key, item in value.items())
    if isinstance(value, list):
        return "\n".join(f"- {text}" for text in listed(value))
    return str(value or "").strip()


def listed(value: Any) -> list[str]:
    return [text for item in (value if isinstance(value, list) else [value]) if (text := words(item))]


def paragraphs(*parts: tuple[str, Any]) -> str:
    """Join the non-empty values as paragraphs, each after its label."""
    return "\n\n".join(label + words(value) for label, value in parts if words(value))


def unique_name(text: str, taken: Collection[str], kind: str) -> str:
    base = re.sub(r"[^\w.-]+", "_", text.casefold()).strip("_")[:60] or kind
    names = (base, f"{base}_{kind}", *(f"{base}_{number}" for number in range(2, len(taken) + 3)))
    return next(name for name in names if name not in taken)
