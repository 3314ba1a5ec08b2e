"""Most of these convert made-up models. The last ones use SmolLM2-135M-Instruct, which is downloaded the first time."""

import errno
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gguf
import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from crew.models.embedded.weights import convert, find, finding, obtain
from crew.models.embedded.weights.convert import Conversion
from crew.protocols.errors import CrewError
from tests.support.hub import CONFIG, TOKENIZER, model_files, safetensors, save, serving, tensors

pytest.importorskip("xllamacpp")

TINY = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXTS = [
    "Hello, world! It's 2048, and I'LL pay $1,234.50.",
    "def f(x):\n\tif x:\n        return [x**2]  # two\r\n\n\n",
    "naïve café, 안녕하세요, 你好 🙂",
    "<|im_start|>user\nHi<|im_end|>\n",
]
# As in SmolLM3-3B's tokenizer.json.
SMOLLM3_STEPS = [
    {
        "type": "Split",
        "pattern": {
            "Regex": r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
            r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
        },
        "behavior": "Isolated",
        "invert": False,
    },
    {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": False},
]
ASK_LLAMA_CPP = """
import http.client, json, os, sys, xllamacpp

params = xllamacpp.CommonParams()
params.model.path, params.hostnames, params.n_ctx, params.n_parallel = sys.argv[1], ["127.0.0.1"], 256, 1
params.ui, params.offline, params.warmup = False, True, False
params.cpuparams.n_threads = params.cpuparams_batch.n_threads = 1
server = xllamacpp.Server(params)
answers = []
for path, body in json.load(sys.stdin):
    connection = http.client.HTTPConnection(server.listening_address.removeprefix("http://"))
    connection.request("POST", path, json.dumps(body))
    answers.append(json.load(connection.getresponse()))
print(json.dumps(answers), flush=True)
os._exit(0)
"""
KILLED_WHILE_CONVERTING = """
import os, sys, gguf
from crew.models.embedded.weights import obtain

gguf.quantize = lambda *_: os._exit(9)
obtain(sys.argv[1], print)
"""


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with serving(tmp_path, monkeypatch) as server:
        yield server


@pytest.fixture
def folder(hub, tmp_path):
    return save(tmp_path / "model", model_files())


def made(tmp_path):
    return [file.suffix for file in tmp_path.glob("assets/crew/*/*.*")]


def failing_with(error):
    def fail(*_):
        raise error

    return fail


@pytest.mark.parametrize(
    ("dtype", "packing", "tolerance"), [("F32", "Q8_0", 0.02), ("F16", "Q8_0", 0.03), ("BF16", "Q4_0", 0.6)]
)
def test_every_weight_comes_through(folder, monkeypatch, dtype, packing, tolerance):
    monkeypatch.setattr(convert, "CHUNK_PARAMETERS", 1)
    monkeypatch.setattr(convert, "FOUR_BITS_FROM", 0 if packing == "Q4_0" else 1e9)
    arrays = tensors(tie_word_embeddings=False)
    save(folder, model_files(tie_word_embeddings=False) | {"model.safetensors": safetensors(arrays, dtype)})
    obtain(f"local:{folder}", print)
    stored = {each.name: each for each in gguf.GGUFReader(find(str(folder)).path).tensors}
    assert stored["blk.0.ffn_up.weight"].tensor_type.name == packing
    assert stored["token_embd.weight"].tensor_type.name == stored["output.weight"].tensor_type.name == "Q8_0"
    for (name, array), tensor in zip(arrays.items(), stored.values(), strict=True):
        if "q_proj" in name or "k_proj" in name:
            array = array[
                [head + row + half for head in range(0, len(array), 16) for row in range(8) for half in (0, 8)]
            ]
        np.testing.assert_allclose(gguf.dequantize(tensor.data, tensor.tensor_type), array, atol=tolerance)


def test_a_model_is_converted_again_only_when_it_changes(folder, tmp_path):
    said = []
    for _ in range(2):
        obtain(f"local:{folder}", said.append)
    first = find(str(folder)).path
    save(folder, model_files(intermediate_size=32))
    obtain(f"local:{folder}", said.append)
    assert sum(line.startswith("Converting ") for line in said) == 2
    assert made(tmp_path) == [".gguf"] and not first.exists()


def test_a_model_is_tiny_by_its_parameters_in_either_format(folder, monkeypatch):
    count = sum(array.size for array in tensors().values())
    save(folder, {"model.safetensors": safetensors(tensors(), "BF16")})
    for suffix in ("", ".gguf"):
        for limit in (count, count + 1):
            monkeypatch.setattr(finding, "TINY_PARAMETERS", limit)
            weights = find(str(folder))
            assert (weights.path.suffix, weights.tiny) == (suffix, count < limit)
        obtain(f"local:{folder}", print)


def test_an_interrupted_conversion_leaves_nothing(folder, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(gguf, "quantize", failing_with(KeyboardInterrupt()))
        obtain(f"local:{folder}", print)
    assert made(tmp_path) == []
    obtain(f"local:{folder}", print)
    assert made(tmp_path) == [".gguf"]


def test_what_a_killed_run_left_is_never_loaded_and_is_cleared(folder, tmp_path):
    environment = os.environ | {"HF_ASSETS_CACHE": str(tmp_path / "assets"), "HF_HUB_OFFLINE": "1"}
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_CONVERTING, f"local:{folder}"], env=environment)
    assert (killed.returncode, made(tmp_path), find(str(folder)).path) == (9, [".partial"], folder)
    obtain(f"local:{folder}", print)
    assert made(tmp_path) == [".gguf"]


def test_on_a_full_disk_nothing_is_left_and_only_a_named_model_runs_unconverted(hub, tmp_path, monkeypatch):
    pytest.importorskip("mistralrs")
    hub.repos[TINY] = model_files()
    monkeypatch.setattr(os, "fsync", failing_with(OSError(errno.ENOSPC, "No space left on device")))
    said = []
    with pytest.raises(CrewError, match="No embedded model"):
        obtain("local:", said.append)
    assert "No space left" in said[-1] and "HF_ASSETS_CACHE" in said[-1]
    assert obtain(f"local:{TINY}", said.append) == f"local:{TINY}"
    assert "runs unconverted" in said[-2]
    assert find(TINY).path.is_dir() and made(tmp_path) == []


def test_two_runs_at_once_convert_once(folder, tmp_path):
    waiting, said = threading.Event(), []

    def say(line):
        said.append(line)
        if line.startswith("Waiting"):
            waiting.set()
        elif line.startswith("Converting "):
            assert waiting.wait(30)

    with ThreadPoolExecutor() as pool:
        assert set(pool.map(obtain, [f"local:{folder}"] * 2, [say] * 2)) == {f"local:{folder}"}
    assert sum(line.startswith("Converting ") for line in said) == 1 and made(tmp_path) == [".gguf"]


@pytest.mark.parametrize(
    ("file", "content", "reason"),
    [
        ("config.json", CONFIG | {"model_type": "qwen3"}, "its architecture is qwen3"),
        ("config.json", CONFIG | {"rope_scaling": {"factor": 8}}, "sets rope_scaling"),
        ("config.json", CONFIG | {"model_type": "smollm3", "no_rope_layers": [1] * 4}, "sets no_rope_layers"),
        ("config.json", CONFIG | {"intermediate_size": 32}, "does not match config.json"),
        ("config.json", CONFIG | {"num_hidden_layers": 3}, "unknown tensor"),
        ("config.json", [], "not a JSON object"),
        ("tokenizer.json", TOKENIZER | {"normalizer": {"type": "NFC"}}, "its tokenizer is of a kind"),
        ("tokenizer_config.json", {"eos_token": "<|im_end|>"}, "no chat template"),
        ("generation_config.json", {"eos_token_id": [3, 0]}, "would not end a reply"),
        ("model.safetensors", "damaged", "not a safetensors file"),
    ],
)
def test_a_model_that_might_come_out_wrong_is_left_for_mistralrs(folder, tmp_path, file, content, reason):
    pytest.importorskip("mistralrs")
    (folder / file).write_text(json.dumps(content))
    said = []
    assert obtain(f"local:{folder}", said.append) == f"local:{folder}"
    assert "runs on mistralrs" in said[0] and reason in said[0]
    assert find(str(folder)).path == folder and made(tmp_path) == []


@pytest.fixture(scope="module")
def real():
    files = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
    return [Path(hf_hub_download(TINY, file)).parent for file in files][-1]


def converted_answers(folder, target, *requests):
    """What llama.cpp answers from the converted model, once it has split TEXTS as the original tokenizer does."""
    Conversion(folder).write(target, "test", lambda _: None)
    asked = json.dumps([*requests, *(("/tokenize", {"content": text, "add_special": True}) for text in TEXTS)])
    ran = subprocess.run([sys.executable, "-c", ASK_LLAMA_CPP, target], input=asked.encode(), capture_output=True)
    assert ran.returncode == 0, ran.stderr
    answers = json.loads(ran.stdout.splitlines()[-1])
    original = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    assert [each["tokens"] for each in answers[len(requests) :]] == [list(original.encode(text).ids) for text in TEXTS]
    return answers[: len(requests)]


def test_the_real_model_keeps_its_tokenizer_and_its_sense(real, tmp_path):
    question = {"messages": [{"role": "user", "content": "What is the capital of France?"}], "temperature": 0}
    [answer] = converted_answers(real, tmp_path / "real.gguf", ("/v1/chat/completions", question | {"max_tokens": 8}))
    assert answer["choices"][0]["message"]["content"].startswith("The capital of France is Paris")


def test_a_model_of_smollm3s_kind_keeps_its_tokenizer(real, tmp_path):
    tokenizer = json.loads((real / "tokenizer.json").read_bytes())
    tokenizer["pre_tokenizer"]["pretokenizers"], tokenizer["model"]["ignore_merges"] = SMOLLM3_STEPS, True
    files = model_files(tokenizer, model_type="smollm3", vocab_size=len(tokenizer["model"]["vocab"]))
    converted_answers(save(tmp_path / "model", files), tmp_path / "made-up.gguf")
