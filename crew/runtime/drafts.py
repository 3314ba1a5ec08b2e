"""Replies that are still streaming, kept for live viewers. They are not events."""

from crew.memory.journal.store import Draft
from crew.models.provider import Listener
from crew.protocols.secrets import Secrets

_TAIL = 4000  # characters


class Drafts:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._texts: dict[str, dict[str, str]] = {}
        self._shown: dict[str, Draft] = {}

    def begin(self, thread: str) -> Listener:
        def listen(kind: str, piece: str) -> None:
            texts = self._texts.setdefault(thread, {"reasoning": "", "text": ""})
            earlier, texts["status"] = texts[kind] if kind != "status" else "", ""
            texts[kind] = (earlier + piece)[-_TAIL:]

        self.discard(thread)
        return listen

    def discard(self, thread: str) -> None:
        self._texts.pop(thread, None)

    def changed(self) -> dict[str, Draft] | None:
        """All drafts by thread, or None if nothing has changed since the last call."""
        current = {id: (texts["reasoning"] or texts["status"], texts["text"]) for id, texts in self._texts.items()}
        if current == self._shown:
            return None
        self._shown = current
        return {id: (self._masked(reasoning), self._masked(text)) for id, (reasoning, text) in current.items()}

    def _masked(self, text: str) -> str:
        """A draft may start or end in the middle of a secret."""
        return text and self._secrets.scrub(f"…{text}…").removeprefix("…").removesuffix("…")
