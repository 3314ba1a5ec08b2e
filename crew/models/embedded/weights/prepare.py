"""Make one model ready to load: download it and convert it, as far as each is needed."""

import contextlib
import importlib.util
from pathlib import Path

from huggingface_hub import constants

from crew.models.embedded.weights import converted
from crew.models.embedded.weights.architecture import Unconvertible
from crew.models.embedded.weights.capacity import check_disk, check_memory
from crew.models.embedded.weights.convert import Conversion
from crew.models.embedded.weights.download import Download, look_up
from crew.models.embedded.weights.finding import Unavailable, find
from crew.models.embedded.weights.progress import Say, amount, progress
from crew.protocols.errors import CrewError


def download(name: str, title: str, say: Say) -> None:
    """Download a model from the hub, if this machine has the disk and memory for it."""
    offered = look_up(name)
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # the hub locks each file too, but waits silently
            stack.enter_context(converted.lock(name, title, say))
        if find(name):  # another run has just downloaded it
            return
        _check_room(name, title, offered)
        say(f"Downloading {title} ({amount(offered.size)}), once.")
        offered.fetch_weights(say)


def convert(name: str, title: str, folder: Path, say: Say) -> None:
    """Convert a folder of safetensors for llama.cpp, or leave it to mistralrs if that cannot be done correctly."""
    try:
        conversion = Conversion(folder)
        conversion.tensors()
    except Unconvertible as error:
        _require_mistralrs(title, error)
        say(f"{title} runs on mistralrs. It cannot be converted for llama.cpp: {error}.")
        return
    check_memory(conversion.size)
    target = converted.path_for(name, folder)
    try:
        with converted.lock(name, title, say):
            if target.exists():  # another run has just made it
                return
            check_disk({target.parent: conversion.size})
            say(f"Converting {title} for llama.cpp ({amount(conversion.size)}), once.")
            with converted.writing(target) as partial, progress("Converting", conversion.size, say) as advance:
                conversion.write(partial, Path(title).name, advance)
    except OSError as error:
        raise Unavailable(
            f"could not be converted in {target.parent.parent} ({error.strerror or error}; "
            "HF_ASSETS_CACHE names another folder)"
        ) from error


def _check_room(name: str, title: str, offered: Download) -> None:
    """Refuse a model before its weights are downloaded. Its settings tell how large it will be once converted."""
    disk = {Path(constants.HF_HUB_CACHE): offered.remaining}
    check_disk(disk)
    if not offered.settings:
        check_memory(offered.size)
        return
    try:
        size = Conversion(offered.fetch_settings()).size
    except Unconvertible as error:
        _require_mistralrs(title, error)
        check_memory(offered.size, on_mistralrs=True)
        return
    check_memory(size)
    check_disk(disk | {converted.folder_for(name): size})


def _require_mistralrs(title: str, reason: Unconvertible) -> None:
    if importlib.util.find_spec("mistralrs") is None:
        raise CrewError(
            f"{title} cannot be converted for llama.cpp: {reason}. Such weights need the mistralrs package, which is "
            "not installed (Intel Macs have no build of it). Install it, or name a GGUF file of the model."
        )
