"""Recognises an image, and makes a copy of it that every provider takes."""

import io
import math
import re
from typing import TYPE_CHECKING, NamedTuple

from crew.protocols.errors import CommandError
from crew.roles.isolation import isolated

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_BYTES = 25_000_000
MAX_PIXELS = 80_000_000
SECONDS = 30
# Claude's smaller limit on an image's size. With the limit on bytes, a request stays under 20 MB.
SENT_EDGE, SENT_PIXELS, SENT_BYTES = 1568, 1_150_000, 750_000

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")
_SIGNATURE = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0|II\*\0|MM\0\*", re.DOTALL)


class Scaled(NamedTuple):
    data: bytes
    media_type: str
    width: int
    height: int
    about: str  # its size and what was left out, for a model to read


def is_image(data: bytes) -> bool:
    """By its first bytes, whatever it is named. Text that only starts like one has no NUL."""
    return bool(_SIGNATURE.match(data)) and b"\0" in data[:4096]


def require_small(data: bytes) -> bytes:
    if len(data) > MAX_BYTES:
        raise CommandError(f"The image has more than {MAX_BYTES:,} bytes. Make a smaller copy.")
    return data


async def scaled(data: bytes) -> Scaled:
    """The image upright, within the limits and without its metadata. Raises `CommandError` if it cannot be read."""
    try:
        return await isolated(convert, require_small(data), returns=Scaled, seconds=SECONDS)
    except TimeoutError:
        raise CommandError(f"The image could not be read in {SECONDS} seconds. Make a smaller copy.") from None


def convert(data: bytes) -> Scaled:
    """Call this only in an isolated process."""
    from PIL import Image, ImageOps

    Image.MAX_IMAGE_PIXELS = None  # checked below, before any pixel is decoded
    try:
        source = Image.open(io.BytesIO(data), formats=_FORMATS)
        if source.width * source.height > MAX_PIXELS:
            raise CommandError(f"The image has more than {MAX_PIXELS:,} pixels. Make a smaller copy.")
        image = ImageOps.exif_transpose(source)
    except (OSError, SyntaxError):
        raise CommandError(f"The image is damaged, or is none of {', '.join(_FORMATS)}. Save it again.") from None
    if image.mode.startswith("I;16"):  # `convert` would clip it to white
        image = image.convert("I").point(lambda value: value / 256)
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    width, height = image.size
    about = f"{width}x{height} pixels"
    if (scale := min(SENT_EDGE / max(width, height), math.sqrt(SENT_PIXELS / (width * height)))) < 1:
        image = image.resize((max(int(width * scale), 1), max(int(height * scale), 1)), Image.Resampling.LANCZOS)
        about += f", scaled down to {image.width}x{image.height}"
    if source.format != "MPO" and getattr(source, "is_animated", False):  # an MPO is a photo with its previews
        about += ", its first frame only"
    image.info.clear()
    return Scaled(*_encoded(image, photo=source.format in ("JPEG", "MPO")), *image.size, about)


def _encoded(image: "Image", photo: bool) -> tuple[bytes, str]:
    """PNG keeps small print sharp, so only a photo, or what would be too large, becomes a JPEG."""
    from PIL import Image

    if not photo:
        image.save(file := io.BytesIO(), "PNG")
        if file.tell() <= SENT_BYTES:
            return file.getvalue(), "image/png"
    flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    for quality in (85, 60, 30):
        flat.save(file := io.BytesIO(), "JPEG", quality=quality)
        if file.tell() <= SENT_BYTES:
            break
    return file.getvalue(), "image/jpeg"
