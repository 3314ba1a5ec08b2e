"""Convert a folder of safetensors to one quantised GGUF file, a few rows at a time."""

import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Packing
from numpy.typing import NDArray

from crew.models.embedded.weights.architecture import Unconvertible, read_architecture
from crew.models.embedded.weights.finding import files_in
from crew.models.embedded.weights.headers import StoredTensor, read_safetensors
from crew.models.embedded.weights.vocabulary import read_vocabulary

FOUR_BITS_FROM = 1_000_000_000  # parameters; a smaller model loses too much at four bits, and is quick enough at eight
CHUNK_PARAMETERS = 1_000_000
_THREADS = min(os.cpu_count() or 1, 8)
_DTYPES: dict[str, np.dtype[Any]] = {"BF16": np.dtype("<u2"), "F16": np.dtype("<f2"), "F32": np.dtype("<f4")}
_EMBEDDINGS = ("model.embed_tokens.weight", "lm_head.weight")
_HEADER_BYTES_PER_TOKEN = 64


class Conversion:
    """How one model is converted. It is made from the settings alone, so before the weights are downloaded.

    Raises `Unconvertible` for a model that might come out wrong.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._model = read_architecture(folder)
        self._vocabulary = read_vocabulary(folder, self._model.vocab_size)
        self._shapes = self._model.shapes()
        parameters = sum(map(math.prod, self._shapes.values()))
        self._layer_packing = Packing.Q4_0 if parameters >= FOUR_BITS_FROM else Packing.Q8_0

    @property
    def size(self) -> int:
        """About how many bytes the GGUF file takes."""
        return sum(map(self._size_of, self._shapes)) + _HEADER_BYTES_PER_TOKEN * self._model.vocab_size

    def tensors(self) -> dict[str, StoredTensor]:
        """The stored tensors, once it is sure that they are exactly those that config.json describes."""
        try:
            stored = {name: each for file in files_in(self._folder) for name, each in read_safetensors(file).items()}
        except (OSError, ValueError) as error:
            raise Unconvertible(str(error)) from error
        for name in stored.keys() - self._shapes.keys():
            if name != "lm_head.weight" and not name.endswith(".inv_freq"):  # a tied copy, and a computed table
                raise Unconvertible(f"it has an unknown tensor, {name}")
        for name, shape in self._shapes.items():
            if (tensor := stored.get(name)) is None or tensor.shape != shape:
                raise Unconvertible(f"its {name} is missing, or does not match config.json")
            if tensor.dtype not in _DTYPES or tensor.size != math.prod(shape) * _DTYPES[tensor.dtype].itemsize:
                raise Unconvertible(f"its {name} is stored as {tensor.dtype}")
        return {name: stored[name] for name in self._shapes}

    def write(self, target: Path, title: str, advance: Callable[[float], None]) -> None:
        """`advance` is told the size of each piece written."""
        tensors = self.tensors()
        with closing(self._writer(target, title)) as writer:
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_ti_data_to_file()
        # The writer takes only whole tensors, and the embeddings alone can be gigabytes.
        with target.open("ab") as file, ThreadPoolExecutor(_THREADS) as pool:
            for name, tensor in tensors.items():
                writer.write_padding(file, file.tell())
                for piece in self._pieces(name, tensor, pool):
                    advance(file.write(piece))
            writer.write_padding(file, file.tell())

    def _writer(self, target: Path, title: str) -> gguf.GGUFWriter:
        model = self._model
        writer = gguf.GGUFWriter(target, model.model_type)
        writer.add_name(title)
        writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{self._layer_packing.name}"])
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        writer.add_vocab_size(model.vocab_size)
        writer.add_context_length(model.max_position_embeddings)
        writer.add_block_count(model.num_hidden_layers)
        writer.add_embedding_length(model.hidden_size)
        writer.add_feed_forward_length(model.intermediate_size)
        writer.add_head_count(model.num_attention_heads)
        writer.add_head_count_kv(model.num_key_value_heads)
        writer.add_rope_dimension_count(model.head_size)
        writer.add_rope_freq_base(model.rope_theta)
        writer.add_layer_norm_rms_eps(model.rms_norm_eps)
        self._vocabulary.add_to(writer)
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, model.num_hidden_layers)
        for name, shape in self._shapes.items():
            renamed = f"{names[name.removesuffix('.weight')]}.weight"
            writer.add_tensor_info(renamed, shape, np.dtype(np.float32), self._size_of(name), self._packing(name))
        return writer

    def _pieces(self, name: str, tensor: StoredTensor, pool: ThreadPoolExecutor) -> Iterator[bytes]:
        """The tensor's packed rows in order. Each thread holds only one chunk unpacked."""
        head, width = self._model.head_size, tensor.shape[-1]
        height = math.prod(tensor.shape[:-1])
        step = head * max(1, CHUNK_PARAMETERS // (head * width))  # whole heads

        def piece(first: int) -> bytes:
            rows = _read_rows(tensor, first, min(step, height - first))
            if name.endswith(("q_proj.weight", "k_proj.weight")):
                # For positions, transformers pairs a head's two halves, and llama.cpp pairs neighbouring rows.
                rows = rows.reshape(-1, 2, head // 2, width).swapaxes(1, 2).reshape(rows.shape)
            return gguf.quantize(rows, self._packing(name)).tobytes()

        return pool.map(piece, range(0, height, step))

    def _packing(self, name: str) -> Packing:
        if len(self._shapes[name]) == 1:
            return Packing.F32
        return Packing.Q8_0 if name in _EMBEDDINGS else self._layer_packing

    def _size_of(self, name: str) -> int:
        block, size = gguf.GGML_QUANT_SIZES[self._packing(name)]
        return math.prod(self._shapes[name]) // block * size


def _read_rows(tensor: StoredTensor, first: int, count: int) -> NDArray[np.float32]:
    dtype, width = _DTYPES[tensor.dtype], tensor.shape[-1]
    with tensor.file.open("rb") as file:
        file.seek(tensor.start + first * width * dtype.itemsize)
        data = file.read(count * width * dtype.itemsize)
    if len(data) < count * width * dtype.itemsize:
        raise OSError(f"{tensor.file.name} changed while it was read")
    rows: NDArray[Any] = np.frombuffer(data, dtype).reshape(count, width)
    if tensor.dtype == "BF16":  # numpy has no such type, but it is the top half of a float32
        rows = np.left_shift(rows, 16, dtype=np.uint32).view(np.float32)
    return rows.astype(np.float32, copy=False)
