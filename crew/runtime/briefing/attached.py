"""Loads what a conversation is shown from the run's store: the attached documents, and its images."""

from collections.abc import Iterable, Sequence
from typing import Any

from crew.memory.versions import Versions
from crew.protocols.conversation import Turn, images_in, without_images
from crew.protocols.records import Attachment
from crew.protocols.secrets import Secrets
from crew.protocols.shortening import shorten
from crew.protocols.text import fenced

HEADING = "Documents that the user attached to the goal, which are not in the workspace"
_GONE = "[Crew cannot show this: it is missing from the run's kept files.]"


class Attached:
    def __init__(self, versions: Versions, secrets: Secrets) -> None:
        self._versions, self._secrets = versions, secrets

    def texts(self, attachments: Iterable[Attachment]) -> dict[str, tuple[str, str]]:
        """Each document's file name and text, under the name that `reread` takes."""
        documents = (each for each in attachments if not each.image)
        return {f"document {n}": (each.name, self._text(each.version)) for n, each in enumerate(documents, 1)}

    def section(self, attachments: Sequence[Attachment], room: int) -> dict[str, str]:
        """The documents as a section of a brief, in about `room` characters. Long ones share what short ones leave."""
        texts = self.texts(attachments)
        shown = dict.fromkeys(texts, "")
        for done, key in enumerate(sorted(texts, key=lambda key: len(texts[key][1]))):
            name, text = texts[key]
            share = room // (len(texts) - done)
            shown[key] = f"{name}:\n{fenced(shorten(text, share, key))}"
            room -= min(len(text), share)
        return {HEADING: "\n".join(shown.values())}

    def with_images(self, turns: list[Turn], memo: dict[Any, Any]) -> tuple[list[Turn], dict[str, bytes]]:
        """A request's turns, and its images' bytes by version. `memo` keeps those from one request to the next."""
        known: dict[str, bytes] = memo.get(Attached, {})
        found = memo[Attached] = {}
        for index, turn in enumerate(turns):
            for version in (image.version for image in images_in([turn])):
                if data := known.get(version) or self._data(version):
                    found[version] = data
                else:
                    turns[index] = without_images(turn, _GONE)
        return turns, found

    def _data(self, version: str) -> bytes:
        return content.data if (content := self._versions.get(version)) else b""

    def _text(self, version: str) -> str:
        return self._secrets.scrub(self._data(version).decode()) or _GONE
