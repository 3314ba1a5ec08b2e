"""Stores the images of a command's result, and bounds how many a conversation shows."""

import stat
from collections.abc import Sequence

from anyio.to_thread import run_sync
from msgspec.structs import replace

from crew.memory.versions import Content, Versions
from crew.protocols.errors import CommandError
from crew.protocols.records import Image, Result
from crew.protocols.transcript import Transcript
from crew.roles.files.images import Scaled, scaled

MOST_SHOWN = 8  # from results in one request, beside those that are attached to the goal
_NO_ROOM = "There is no room for more images in one step. Ask for it again in a later one."


def keep(versions: Versions, data: bytes) -> str:
    """Store contents durably, so that an event can name them."""
    version = versions.keep(Content(data, stat.S_IFREG | 0o644))
    versions.commit()
    return version


def keep_image(versions: Versions, image: Scaled) -> Image:
    return Image(keep(versions, image.data), image.media_type, image.width, image.height)


async def take_images(
    result: Result, versions: Versions, transcript: Transcript, room: int
) -> tuple[Result, tuple[Image, ...]]:
    """The result with a line on each of its images, and those that are to be shown. `room` is the model's."""
    if not result.ok:  # a hook may have withheld it, and Claude takes only text in an error
        return replace(result, images=()), ()
    earlier = transcript.exchanges[-1].images()
    kept: list[Image] = []
    lines = [result.text]
    for number, data in enumerate(result.images, 1):
        label = f"Image {number}" if len(result.images) > 1 else "The image"
        try:
            if _load([*earlier, *kept], transcript, room) >= 1:
                raise CommandError(_NO_ROOM)
            image = await scaled(data)
        except CommandError as error:
            lines.append(f"[{label} cannot be shown. {error}]")
        else:
            kept.append(await run_sync(keep_image, versions, image))
            lines.append(f"[{label} has {image.about}.]")
    if result.seen and not kept:  # the image was the whole of a file that it set out to read
        return Result("\n".join(lines), ok=False), ()
    return replace(result, text="\n".join(lines), images=()), tuple(kept)


def drop_point(transcript: Transcript, room: int) -> int:
    """The exchange before which images must go, or 0. Half go at once, since each drop costs a cache miss."""
    first, point = max(transcript.start, transcript.dropped, transcript.images_dropped), len(transcript.exchanges) - 1

    def load_from(index: int) -> float:
        return _load([image for each in transcript.exchanges[index:] for image in each.images()], transcript, room)

    if first >= point or load_from(first) <= 1:
        return 0
    while load_from(point - 1) <= 0.5:
        point -= 1
    return point


def _load(images: Sequence[Image], transcript: Transcript, room: int) -> float:
    """The share that these take of what a request allows. With the attached ones, images get half of the window."""
    left = room // 2 - sum(each.image.tokens for each in transcript.attachments if each.image)
    return max(len(images) / MOST_SHOWN, sum(image.tokens for image in images) / max(left, 1))
