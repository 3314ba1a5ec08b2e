"""Making images and transcribing audio, inside the run's budget."""

import base64
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import PurePosixPath
from typing import Annotated, Any, NoReturn

import anyio
import httpx2
import openai
from pydantic import Field

from crew.models.diagnosis import redact
from crew.models.endpoint import Endpoint
from crew.models.sdk import sdk_client
from crew.protocols.errors import CommandError
from crew.protocols.ports import TeamContext
from crew.protocols.records import Cost
from crew.protocols.spending import Reservation
from crew.roles.command import Command, builtin
from crew.roles.files.text import TooLarge
from crew.teamfile.setup import Setup
from crew.tools.media_models import ImageModel, TranscriptionModel

MAX_AUDIO_BYTES = 25 * 2**20
_IMAGE_FORMATS = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".webp": "webp"}
_AUDIO_SUFFIXES = (".flac", ".m4a", ".mp3", ".mp4", ".mpeg", ".mpga", ".ogg", ".wav", ".webm")


class _Writable(Exception):
    """Aborts a trial write, which checks before paying that the path may be written."""


def _write_nothing(*_: object) -> NoReturn:
    raise _Writable


def media_commands(setup: Setup, variables: Mapping[str, str]) -> list[Command]:
    @builtin("never")
    async def generate_image(
        ctx: TeamContext, prompt: Annotated[str, Field(min_length=1, max_length=32_000)], path: str
    ) -> str:
        """Make an image from a description, and save it as a .png, .jpg or .webp file. Each one costs money."""
        if not (kind := _IMAGE_FORMATS.get(PurePosixPath(path).suffix.lower())):
            raise CommandError(f"The path must end in one of: {', '.join(_IMAGE_FORMATS)}.")
        with suppress(_Writable):
            await ctx.workspace.update(path, _write_nothing)
        model = ImageModel(setup, variables)
        params = model.params | ({} if kind == "png" else {"output_format": kind})
        async with _paid(ctx, model.endpoint, model.worst(prompt)) as (client, reservation):
            answer = await client.images.generate(model=model.endpoint.spec.name, prompt=prompt, n=1, extra_body=params)
            reservation.cost = model.settle(answer.usage)
            if not (answer.data and (encoded := answer.data[0].b64_json)):
                raise CommandError("The server's answer held no image data.")
            image = base64.b64decode(encoded)
            with anyio.CancelScope(shield=True):  # it is paid for
                await ctx.workspace.change({path: image})
        return f"Saved {path} ({len(image):,} bytes)."

    @builtin("never")
    async def transcribe_audio(ctx: TeamContext, path: str) -> str:
        """The words spoken in an audio file. Each call costs money."""
        if (suffix := PurePosixPath(path).suffix.lower()) not in _AUDIO_SUFFIXES:
            raise CommandError(f"The file must be one of: {', '.join(_AUDIO_SUFFIXES)}.")
        try:
            audio, _ = await anyio.to_thread.run_sync(ctx.workspace.read, path, MAX_AUDIO_BYTES)
        except TooLarge:
            raise CommandError(f"{path} is over the limit of 25 MB. Split or compress it first.") from None
        if not audio:
            raise CommandError(f"{path} is empty.")
        model = TranscriptionModel(setup, variables)
        spec = model.endpoint.spec
        async with _paid(ctx, model.endpoint, model.worst(audio)) as (client, reservation):
            file = f"audio{suffix}", audio
            answer: Any = await client.audio.transcriptions.create(model=spec.name, file=file, extra_body=spec.params)
            reservation.cost = model.settle(getattr(answer, "usage", None))
            return (answer if isinstance(answer, str) else answer.text).strip() or "No speech was heard."

    return [generate_image, transcribe_audio]


@asynccontextmanager
async def _paid(
    ctx: TeamContext, endpoint: Endpoint, worst: Cost
) -> AsyncIterator[tuple[openai.AsyncOpenAI, Reservation]]:
    """A client for one request, given once the budget reservation is on disk."""
    async with sdk_client(endpoint) as client, ctx.paid_call(endpoint.entry, worst) as reservation:
        try:
            yield client.with_options(default_headers=ctx.headers), reservation
        except (openai.OpenAIError, ValueError, AttributeError, TypeError) as error:  # or an answer of another shape
            if isinstance(error, openai.APIStatusError) or isinstance(error.__cause__, httpx2.ConnectError):
                reservation.cost = Cost()
            reservation.error = redact(str(error), endpoint)
            raise CommandError(f"{endpoint.spec.name} failed: {reservation.error}") from error
