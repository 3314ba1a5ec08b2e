import io
import random
import struct
import zlib

import pytest
from PIL import Image

from crew.protocols.errors import CommandError
from crew.roles.files.images import SENT_BYTES, convert, is_image
from tests.support.images import picture


def opened(scaled):
    return Image.open(io.BytesIO(scaled.data))


@pytest.mark.parametrize(
    ("format", "mode"), [("PNG", "LA"), ("JPEG", "CMYK"), ("GIF", "P"), ("WEBP", "RGBA"), ("BMP", "1"), ("TIFF", "L")]
)
def test_each_format_becomes_one_that_providers_take(format, mode):
    data = picture(30, 20, format, mode, colour=0)
    scaled = convert(data)
    assert is_image(data) and opened(scaled).size == (scaled.width, scaled.height) == (30, 20)
    assert opened(scaled).get_format_mimetype() == scaled.media_type == f"image/{'jpeg' if format == 'JPEG' else 'png'}"


def test_text_that_starts_like_an_image_is_text():
    assert not is_image(b"GIF89a is a format.") and not is_image(b"BMW sales\n")


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_photo_is_turned_upright_and_loses_its_metadata(format):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "Kim's camera"
    scaled = convert(picture(40, 20, format, exif=exif, comment="Kim's house"))
    assert opened(scaled).size == (20, 40) and b"Kim" not in scaled.data and not opened(scaled).getexif()


def test_a_large_one_is_scaled_down_in_pixels_and_bytes():
    assert convert(picture(9000, 2)).about == "9000x2 pixels, scaled down to 1568x1"
    Image.frombytes("RGB", (1100, 1100), random.Random(1).randbytes(3 * 1100**2)).save(file := io.BytesIO(), "BMP")
    noise = convert(file.getvalue())
    assert noise.width == 1072 and len(noise.data) <= SENT_BYTES


def test_sixteen_bit_grey_keeps_its_shade():
    assert opened(convert(picture(4, 4, mode="I;16", colour=0x8000))).getpixel((0, 0)) == (128, 128, 128)


def test_a_bomb_is_refused_by_its_header_and_a_cut_file_as_damaged():
    data = picture(300, 300)
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + data[24:29]
    with pytest.raises(CommandError, match="more than 80,000,000 pixels"):
        convert(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(CommandError, match="damaged"):
        convert(data[: len(data) // 2])
