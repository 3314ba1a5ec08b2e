"""A stand-in for the Hugging Face hub on loopback, and made-up models small enough to convert in an instant."""

import contextlib
import hashlib
import json
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from huggingface_hub import constants, hf_api

from crew.models.embedded.weights import capacity
from crew.models.embedded.weights.architecture import Architecture

CONFIG = {
    "model_type": "llama",
    "vocab_size": 8,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-5,
    "rope_theta": 1e4,
    "tie_word_embeddings": True,
}
TOKENIZER = {
    "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]},
    "added_tokens": [{"id": 3, "content": "<|im_end|>", "special": True}],
    "pre_tokenizer": {
        "pretokenizers": [
            {"type": "Digits", "individual_digits": True},
            {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True},
        ]
    },
}


def tensors(**config):
    shapes = Architecture(**CONFIG | config).shapes()
    random = np.random.default_rng(0)
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def safetensors(arrays, dtype="F32"):
    header, data = {}, b""
    for name, array in arrays.items():
        stored = {"F32": array, "F16": array.astype("<f2"), "BF16": (array.view("<u4") >> 16).astype("<u2")}[dtype]
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": [len(data), len(data) + stored.nbytes]}
        data += stored.tobytes()
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def model_files(tokenizer=TOKENIZER, **config):
    """The files of a model that Crew can convert."""
    return {
        "config.json": json.dumps(CONFIG | config).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "tokenizer_config.json": json.dumps({"eos_token": "<|im_end|>", "chat_template": "{{ messages }}"}).encode(),
        "model.safetensors": safetensors(tensors(**config)),
    }


def save(folder, files):
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


class _Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        self.server.asked.append(f"{self.command} {self.path}")
        path = self.path.partition("?")[0]
        repo, _, file = path.removeprefix("/api/models").lstrip("/").partition("/resolve/main/")
        files = self.server.repos.get(repo, {})
        listing = json.dumps({"id": repo, "siblings": [{"rfilename": name} for name in files]}).encode()
        body = files.get(file) if file else listing
        refused = self.command == "GET" and file in self.server.refused
        self.send_response(200 if files and body and not refused else 403)
        body = body or b""
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.send_header("X-Repo-Commit", "a" * 40)
        self.end_headers()
        return body

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(folder, monkeypatch):
    """An empty hub, empty caches in `folder`, and plenty of memory. Files in `refused` are listed but not given."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Hub) as server:
        server.repos, server.asked, server.refused = {}, [], set()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(hf_api.api, "endpoint", url)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(folder / "cache"))
        monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(folder / "assets"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(capacity, "free_memory", lambda: 32e9)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
