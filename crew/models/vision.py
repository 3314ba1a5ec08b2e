"""Images in a request: which models see them, the most that they can cost, and what stands in for one."""

import base64
import math
import re
from dataclasses import replace

from crew.models.endpoint import Endpoint
from crew.protocols.conversation import Request, ToolResult, images_in, without_images
from crew.protocols.records import Image
from crew.teamfile.schema import LOCAL

CANNOT_SEE = (
    "[Crew left the image out: you are a model that cannot see images. Do not guess what it shows. "
    "If the work depends on that, say so.]"
)
_ONLY_LATEST = "[Crew left an image out here: your server takes only one at a time, so you see the latest.]"
_TEXT_ONLY = re.compile(r"gpt-3\.5|gpt-oss|\bo[13]-mini|deepseek-(?:chat|reasoner|coder|r1|v3)|codestral")
_OPENAI = re.compile(r"\bgpt-|\bo\d\b")
_REFUSAL = re.compile(r"image|\bvision|multi.?modal|content.{0,60}\bstring|unmarshal array")
_MOST_TILES = 8  # of 512 pixels, once OpenAI has fitted an image into 768 by 2,048
_MOST_ELSEWHERE = 6404  # Together's four tiles; Gemini, Mistral and Qwen count fewer at the sizes that Crew sends
_FRAMING = 16  # tokens


def can_see(endpoint: Endpoint) -> bool:
    """False for a model that is known not to. Any other is sent images until its server refuses one."""
    name = endpoint.spec.name.lower()
    return not name.startswith(LOCAL) and not _TEXT_ONLY.search(name)


def most_tokens(image: Image, model: str) -> int:
    """An upper bound on the input tokens that a model is billed for an image."""

    def patches(side: int) -> int:
        return math.ceil(image.width / side) * math.ceil(image.height / side)

    model = model.lower()
    if "claude" in model:
        return max(patches(28), math.ceil(image.width * image.height / 750)) + _FRAMING
    if "gpt-4o-mini" in model:
        return 2833 + 5667 * _MOST_TILES + _FRAMING
    if _OPENAI.search(model):  # by tiles or by patches, each at the highest rate of any model
        return max(85 + 170 * _MOST_TILES, math.ceil(patches(32) * 2.46)) + _FRAMING
    return _MOST_ELSEWHERE + _FRAMING


def is_about_images(status: int, message: str, model: str) -> bool:
    """Whether an error blames a request's images. llama.cpp says so in a 500, and OpenRouter in a 404."""
    about = _REFUSAL.search(message.replace(model.lower(), "") if "vision" in model.lower() else message)
    return status == 413 or (status in (200, 400, 404, 415, 422, 500, 501) and bool(about))


def in_words(request: Request) -> Request:
    """The request for a model that cannot see."""
    if not request.images:
        return request
    return replace(request, turns=[without_images(turn, CANNOT_SEE) for turn in request.turns], images={})


def latest_only(request: Request) -> Request:
    """The request for a server that takes one image."""
    turns, found = list(request.turns), False
    for index, turn in reversed(list(enumerate(turns))):
        if isinstance(turn, ToolResult) and turn.images:
            if found or len(turn.images) > 1:
                turns[index] = without_images(turn, _ONLY_LATEST, keep=() if found else turn.images[-1:])
            found = True
    return replace(request, turns=turns)


def encoded(image: Image, request: Request) -> str:
    return base64.b64encode(request.images[image.version]).decode()


def data_url(image: Image, request: Request) -> str:
    return f"data:{image.media_type};base64,{encoded(image, request)}"


def encoded_size(request: Request) -> int:
    """The bytes of base64 in a request's body."""
    return sum(math.ceil(len(request.images[image.version]) / 3) * 4 for image in images_in(request.turns))
