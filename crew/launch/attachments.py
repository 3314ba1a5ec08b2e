"""Reads the files that go with a goal, and keeps them with the run."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from os import PathLike
from pathlib import Path

import anyio
from msgspec.structs import replace

from crew.launch.launcher import Launch
from crew.memory.versions import KEEP_LIMIT, Versions
from crew.models.vision import can_see
from crew.protocols.errors import CommandError, CrewError
from crew.protocols.events import Alert
from crew.protocols.records import Attachment
from crew.protocols.text import one_line
from crew.roles.files.documents import document_text, kind_of
from crew.roles.files.images import Scaled, is_image, scaled
from crew.roles.files.notebooks import open_text
from crew.runtime.images import keep, keep_image

MOST_FILES, MOST_IMAGES = 20, 8
_IMAGE_ENDINGS = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".heic", ".avif")

Loaded = list[tuple[str, Scaled | str]]  # each file's name, with its image or its text


def read_attachments(paths: Sequence[str | PathLike[str]]) -> Loaded:
    """Raises `CrewError` for a file that no agent could be shown. Call it before anything is spent or made."""
    files = list(dict.fromkeys(Path(path).expanduser() for path in paths))
    if len(files) > MOST_FILES:
        raise CrewError(f"A goal takes up to {MOST_FILES} attachments. Put the rest in the workspace.")
    loaded: Loaded = []
    for file in files:
        try:
            loaded.append((one_line(file.name, 200), anyio.run(_read, file)))
        except OSError as error:
            raise CrewError(f"Cannot attach {file}: {error.strerror}. Check the path.") from None
        except CommandError as error:
            raise CrewError(f"Cannot attach {file}. {error}") from None
    if sum(isinstance(content, Scaled) for _, content in loaded) > MOST_IMAGES:
        raise CrewError(f"A goal takes up to {MOST_IMAGES} images. Put the rest in the workspace, for `read_file`.")
    return loaded


async def _read(file: Path) -> Scaled | str:
    with file.open("rb") as opened:
        data = opened.read(KEEP_LIMIT + 1)
    if len(data) > KEEP_LIMIT:
        raise CommandError(f"It has more than {KEEP_LIMIT:,} bytes. Attach a part, or put it in the workspace.")
    if is_image(data) or file.suffix.lower() in _IMAGE_ENDINGS:
        return await scaled(data)
    if kind := kind_of(file.name, data):
        text = await document_text(kind, data)
    elif file.suffix.lower() == ".pdf":
        raise CommandError("It is damaged, or is no PDF. Save it again.")
    else:
        text = open_text(file.name, data, str).text
    if not text.strip():
        raise CommandError("It holds no text. Check that it is the right file.")
    return text


def attach(launch: Launch, loaded: Loaded) -> None:
    """Have these go with the goal of a new run. If that fails, the run's locks are released."""
    with ExitStack() as on_failure, closing(Versions(launch.folder.path)) as versions:
        on_failure.callback(launch.locks.close)
        attachments = tuple(
            Attachment(name, image=keep_image(versions, content))
            if isinstance(content, Scaled)
            else Attachment(name, keep(versions, launch.environment.secrets.scrub(content).encode(errors="replace")))
            for name, content in loaded
        )
        started, *rest = launch.opening
        launch.opening = [replace(started, attachments=attachments), *rest, *_check_models(launch, attachments)]
        on_failure.pop_all()


def _check_models(launch: Launch, attachments: Sequence[Attachment]) -> list[Alert]:
    """Refuses images that would crowd a model's window, and gives a notice for each model that cannot see."""
    tokens = sum(each.image.tokens for each in attachments if each.image)
    entries = {agent.model for agent in launch.setup.agents() if agent.role != "reflector"}
    notices = []
    for endpoint in (launch.endpoints[entry] for entry in sorted(entries) if tokens):
        name = endpoint.spec.name
        if not can_see(endpoint):
            notices.append(Alert("notice", "", f"{name} cannot see images. It is told only that some are attached."))
        elif tokens > (endpoint.context_tokens - endpoint.max_output_tokens) // 2:
            raise CrewError(
                f"The attached images take about {tokens:,} tokens, over half of what {name} has room for. "
                "Attach fewer or smaller ones, or use a model with a larger window."
            )
    return notices
