"""Finding an ONNX model's files: in a folder, in the hub's cache, or by a download that nobody has to wait for."""

import os
import threading
import time
from pathlib import Path
from typing import Any

TOKENIZER = "tokenizer.json"
MODELS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
SILENCE_SECONDS = 6.0


class ModelFiles:
    """`paths` holds the tokenizer and the model once they are on disk; until then `problem` says why not."""

    def __init__(self, name: str) -> None:
        self.paths: tuple[str, str] | None = None
        self.problem = "the hub does not answer"
        self._name = name
        self._download = threading.Thread(target=self._fetch, name="embedder download", daemon=True)
        os.environ.setdefault("HF_HUB_VERBOSITY", "error")
        found = {file: path for file in (TOKENIZER, *MODELS) if (path := self._on_disk(file))}
        if TOKENIZER in found and len(found) > 1:
            self.paths = found.pop(TOKENIZER), next(iter(found.values()))
        elif Path(name).is_absolute():
            self.problem = f"it must be a folder with {TOKENIZER} and one of {', '.join(MODELS)}"
        else:
            self._last_progress = time.monotonic()
            self._download.start()

    @property
    def arriving(self) -> bool:
        """Whether a download is making progress. A stalled one goes on, but nobody should wait for it."""
        return self._download.is_alive() and time.monotonic() - self._last_progress < SILENCE_SECONDS

    def _on_disk(self, file: str) -> str | None:
        if Path(self._name).is_absolute():
            return str(path) if (path := Path(self._name, file)).is_file() else None
        from huggingface_hub import try_to_load_from_cache

        try:
            cached = try_to_load_from_cache(self._name, file)
        except ValueError:  # not a repository's name, which the download will report
            return None
        return cached if isinstance(cached, str) else None

    def _fetch(self) -> None:
        from huggingface_hub import constants
        from huggingface_hub.errors import RemoteEntryNotFoundError

        constants.DOWNLOAD_CHUNK_SIZE = 128 * 1024  # the default reports every 10 MB, so a slow link looks dead
        try:
            tokenizer = self._fetch_file(TOKENIZER)
            for model in MODELS:
                try:
                    self.paths = tokenizer, self._fetch_file(model)
                    return
                except RemoteEntryNotFoundError:
                    continue
            self.problem = "the repository has no ONNX model"
        except Exception as error:  # noqa: BLE001 - the hub, its HTTP client and its storage client share no base class
            self.problem = "it could not be downloaded: " + (str(error).strip() or repr(error)).splitlines()[0]

    def _fetch_file(self, file: str) -> str:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.utils.tqdm import tqdm

        files = self

        class Heartbeat(tqdm):
            """Notes the time of each bit of progress. Draws nothing, as the TUI may be open."""

            def __init__(self, *args: Any, **options: Any) -> None:
                super().__init__(*args, **options | {"disable": True})  # type: ignore[no-untyped-call]

            def update(self, n: float | None = 1) -> None:
                files._last_progress = time.monotonic()

        return hf_hub_download(self._name, file, tqdm_class=Heartbeat)
