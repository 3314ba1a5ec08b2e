"""Makes images, and finds those in a request to any API."""

import base64
import io
import re

from PIL import Image


def picture(width, height, format="PNG", mode="RGB", colour="red", **options):
    Image.new(mode, (width, height), colour).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def sizes_in(seen):
    found = re.findall(r"(?:;base64,|'data': ')([\w+/=]+)", str(seen.body))
    return [Image.open(io.BytesIO(base64.b64decode(data))).size for data in found]
