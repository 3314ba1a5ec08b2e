"""Turning texts into vectors."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from crew.memory.notes.model_files import ModelFiles
from crew.protocols.errors import CrewError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Vectors = NDArray[np.float32]

DEFAULT_EMBEDDER = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256
MAX_CORES = 8
ENGLISH_VOCABULARY = 30522  # the size of English BERT's, which MiniLM, E5, BGE and GTE share
NOT_LATIN = re.compile(r"[^\W\x00-\u024f\u1e00-\u1eff]")


class Embedder(Protocol):
    name: str
    """Vectors are stored under this name, so it must change when the model does."""

    def embed(self, texts: Sequence[str]) -> Vectors:
        """One row for each text, of any length. May raise `EmbedderUnavailable`."""


class EmbedderUnavailable(CrewError):
    """No vectors can be had now, so the memory searches by keyword."""


class LocalEmbedder:
    """An ONNX sentence model from a hub repository or a folder, loaded on first use."""

    def __init__(self, name: str) -> None:
        path = Path(name).expanduser()
        self.name = str(path.resolve()) if path.is_dir() or name.startswith((".", "/", "~")) else name
        self._lock = threading.Lock()
        self._files: ModelFiles | None = None
        self._model: _Model | None = None
        self._broken = ""

    def files(self) -> ModelFiles:
        """The first call starts the download, if one is needed."""
        with self._lock:
            self._files = self._files or ModelFiles(self.name)
            return self._files

    def embed(self, texts: Sequence[str]) -> Vectors:
        import numpy as np

        model = self._load()
        if len(texts) == 1:
            return np.stack([model.embed(texts[0])])
        # A text to a core: on a CPU a batch is no faster, and in a quantised model its texts affect each other.
        with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_CORES)) as pool:
            return np.stack(list(pool.map(model.embed, texts)))

    def _load(self) -> _Model:
        files = self.files()
        with self._lock:
            if files.paths and not self._model and not self._broken:
                try:
                    self._model = _load_model(*files.paths)
                except Exception as error:  # noqa: BLE001 - onnxruntime's errors have no base class of their own
                    self._broken = f"its files cannot be loaded: {error}"
        if not self._model:
            raise EmbedderUnavailable(self._broken or ("it is still downloading" if files.arriving else files.problem))
        return self._model


class _Model:
    def __init__(self, tokenizer: str, model: str) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # a pool would spin between texts
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._inputs = [wanted.name for wanted in self._session.get_inputs()]
        self._tokenizer = Tokenizer.from_file(tokenizer).compile()
        self._truncation = Truncation(max_length=MAX_TOKENS)
        self._english = self._tokenizer.get_vocab_size() == ENGLISH_VOCABULARY
        self._nothing = self._run("") * 0

    def embed(self, text: str) -> Any:
        # To an English model all texts in another script look alike, so they are better left to the keywords.
        if self._english and 2 * len(NOT_LATIN.findall(text)) > sum(map(str.isalpha, text)):
            return self._nothing
        return self._run(text)

    def _run(self, text: str) -> Any:
        import numpy as np

        tokens = self._tokenizer.encode(text, padding=None, truncation=self._truncation)
        given = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
        output = self._session.run(None, {name: np.array([given[name]], np.int64) for name in self._inputs})[0][0]
        return output.mean(axis=0) if output.ndim == 2 else output


_load_model = lru_cache(maxsize=2)(_Model)  # the runs of one process share it
