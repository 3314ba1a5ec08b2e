"""Embedders for tests that need no model, and a hub that never answers."""

import os
import socket
import zlib
from contextlib import contextmanager

import numpy as np

from crew.memory.notes.embedder import EmbedderUnavailable


class Words:
    """Texts are alike when they share words. It records what it embeds, and raises `failure` past `limit` texts."""

    def __init__(self, name="words", size=512, limit=float("inf"), failure=KeyboardInterrupt):
        self.name, self.size, self.limit, self.failure, self.seen = name, size, limit, failure, []

    def embed(self, texts):
        if len(self.seen) + len(texts) > self.limit:
            raise self.failure
        self.seen += texts
        vectors = np.zeros((len(texts), self.size), np.float32)
        for row, text in enumerate(texts):
            for word in text.lower().split():
                vectors[row, zlib.crc32(f"{self.name}{word}".encode()) % self.size] += 1
        return vectors


def missing():
    return Words(limit=0, failure=EmbedderUnavailable("it is switched off"))


@contextmanager
def silent_hub(cache):
    """The environment for a process whose hub takes connections and says nothing, and the hub's socket."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield hub_environment(server, cache), server


def hub_environment(server, cache):
    address = f"http://127.0.0.1:{server.getsockname()[1]}"
    clean = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    return clean | {"HF_ENDPOINT": address, "HF_HUB_CACHE": str(cache), "no_proxy": "127.0.0.1"}
