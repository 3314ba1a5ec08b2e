"""An editor's prompt as the text of a goal or a message."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from acp import schema

from crew.protocols.errors import CrewError
from crew.protocols.text import fenced


def text_of(prompt: Sequence[object], workspace: Path) -> str:
    """A link stands in the sentence as a path. A text that the editor attaches follows at the end."""
    words, attached = [], []
    for block in prompt:
        match block:
            case schema.TextContentBlock():
                words.append(block.text)
            case schema.ResourceContentBlock():
                words.append(_place(block.uri, workspace))
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as resource):
                words.append(place := _place(resource.uri, workspace))
                attached.append(f"From {place}:\n{fenced(resource.text)}")
            case schema.EmbeddedResourceContentBlock():
                words.append(_place(block.resource.uri, workspace))
            case _:
                raise CrewError("A prompt takes text and files. Save this in the workspace, and mention the file.")
    sentence = ""
    for word in words:
        sentence += word if sentence[-1:].isspace() or word[:1].isspace() else f" {word}"
    return "\n\n".join([sentence.strip(), *attached])


def _place(uri: str, workspace: Path) -> str:
    if (parts := urlsplit(uri)).scheme != "file":
        return uri
    path, lines = Path(unquote(parts.path)).resolve(), f" ({parts.fragment})" if parts.fragment else ""
    if path.is_relative_to(workspace):
        return f"`{path.relative_to(workspace)}`{lines}"
    return f"`{path}`{lines} (outside the workspace)"
