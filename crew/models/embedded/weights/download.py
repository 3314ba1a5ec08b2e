"""Download a model from the Hugging Face hub into the hub's cache."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import (
    constants,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    model_info,
    try_to_load_from_cache,
)
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils.tqdm import tqdm

from crew.models.embedded.weights.finding import Offline, Unavailable, choose, split
from crew.models.embedded.weights.progress import Say, progress
from crew.protocols.text import one_line

_SETTINGS = re.compile(
    r"(config|generation_config|special_tokens_map|tokenizer\w*|model.*index)\.json|chat_template\.\w+"
)


@dataclass(frozen=True)
class Download:
    repo: str
    settings: list[str]  # the small files that go with safetensors
    weights: dict[str, int]  # each file's size

    @property
    def size(self) -> int:
        return sum(self.weights.values())

    @property
    def remaining(self) -> int:
        """The bytes that are not in the hub's cache yet."""
        cached = {file for file in self.weights if isinstance(try_to_load_from_cache(self.repo, file), str)}
        return sum(size for file, size in self.weights.items() if file not in cached)

    def fetch_settings(self) -> Path:
        """Download the small files, and return their folder."""
        paths = [self._fetch(file, lambda _: None) for file in self.settings]
        return paths[0].parent

    def fetch_weights(self, say: Say) -> None:
        with progress("Downloading", self.remaining, say) as advance:
            for file in self.weights:
                self._fetch(file, advance)

    def _fetch(self, file: str, advance: Callable[[float], None]) -> Path:
        try:
            return Path(hf_hub_download(self.repo, file, tqdm_class=_bar_that_calls(advance)))
        except Exception as error:  # the hub's HTTP and Xet clients share no base class
            raise Unavailable(f"could not be downloaded ({_cause(error)})") from error


def look_up(name: str) -> Download:
    """What the hub has under this name."""
    repo, file = split(name)
    timeout = constants.HF_HUB_ETAG_TIMEOUT
    try:
        listed = [file] if file else [entry.rfilename for entry in model_info(repo, timeout=timeout).siblings or []]
        sizes = {
            each: get_hf_file_metadata(hf_hub_url(repo, each), timeout=timeout).size or 0 for each in choose(listed)
        }
    except Unavailable:
        raise
    except HfHubHTTPError as error:
        raise Unavailable(f"cannot be downloaded (the hub answered {error.response.status_code})") from error
    except ValueError as error:
        raise Unavailable(f"is not a name on the hub ({_cause(error)})") from error
    except Exception as error:  # which HTTP client failed depends on the hub's version
        raise Offline(f"is not on this machine, and the hub cannot be reached ({_cause(error)})") from error
    if any(each.endswith(".gguf") for each in sizes):
        return Download(repo, [], sizes)
    for needed in ("config.json", "tokenizer.json"):
        if needed not in listed:
            raise Unavailable(f"has no {needed}")
    return Download(repo, [*filter(_SETTINGS.fullmatch, listed)], sizes)


def _bar_that_calls(advance: Callable[[float], None]) -> type[tqdm]:
    """A hidden stand-in for the hub's bars of one file, so that one bar covers every file."""
    counted: float = 0

    class Bar(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"disable": True})  # type: ignore[no-untyped-call]

        def update(self, n: float | None = 1) -> None:
            nonlocal counted
            self.n += n or 0
            if self.n > counted:  # a Xet download has two bars, for bytes received and for bytes written
                advance(self.n - counted)
                counted = self.n

    return Bar


def _cause(error: Exception) -> str:
    return one_line(str(error), 160) or type(error).__name__
