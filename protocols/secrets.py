"""Keeping known secrets out of whatever is recorded, and so out of every prompt."""

from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec

from crew.protocols.events import Event

E = TypeVar("E", bound=Event)
MASK = "[secret]"


def _is_distinctive(value: str) -> bool:
    """Masking a password such as `postgres`, or a key file's path, would corrupt ordinary text."""
    mixed = any(c.isdigit() for c in value) and any(c.isalpha() for c in value)
    return len(value) >= (8 if mixed else 12) and value.isprintable() and not value.startswith("/")


class Secrets:
    def __init__(self, values: Iterable[str]) -> None:
        stripped = {value.strip(" \r\n\"'") for value in values}
        self._values = sorted(filter(_is_distinctive, stripped), key=len, reverse=True)
        self._encoded = [msgspec.json.encode(value)[1:-1] for value in self._values]

    def occur_in(self, json: bytes) -> bool:
        return any(secret in json for secret in self._encoded)

    def scrub(self, text: str) -> str:
        for secret in self._values:
            text = text.replace(secret, MASK)
        return text

    def scrub_event(self, event: E) -> E:
        """Also replaces what UTF-8 cannot hold, such as the stray bytes of a file's name."""
        return msgspec.convert(self._scrub_value(msgspec.to_builtins(event)), type(event))

    def _scrub_value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._scrub_value(key): self._scrub_value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._scrub_value(item) for item in value]
        return self.scrub(value.encode(errors="replace").decode()) if isinstance(value, str) else value
