"""Times `Memory.search` on a large store: python benchmarks/memory_search.py [NOTES]

Notes are 40 words drawn by Zipf's law, with random vectors. Queries go through the real default embedder.
"""

import itertools
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from crew.memory.notes.embedder import DEFAULT_EMBEDDER, LocalEmbedder
from crew.memory.notes.memory import Memory

COMMON = ["the", "of", "and", "task", "test", "file", "code", "error", "build", "user", "data", "server", "report"]
WORDS = COMMON + [f"w{number}" for number in range(30_000)]
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
QUERIES: dict[str, Callable[[], str]] = {
    "typical words": lambda: " ".join(random.choices(WORDS, cum_weights=ZIPF, k=10)),
    "only common words": lambda: " ".join(random.sample(COMMON, 10)),
    "only rare words": lambda: " ".join(random.sample(WORDS[1000:], 5)),
    "40 words": lambda: " ".join(random.choices(WORDS, cum_weights=ZIPF, k=40)),
}


class RandomVectors:
    """Stands in for the default embedder while the store is filled."""

    name = DEFAULT_EMBEDDER
    _random = np.random.default_rng(0)

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return self._random.standard_normal((len(texts), 384), np.float32)


def timed(memory: Memory, query: str) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    memory.search(query)
    return 1000 * (time.perf_counter() - wall), 1000 * (time.process_time() - cpu)


def main(notes: int) -> None:
    random.seed(0)
    embedder = LocalEmbedder(DEFAULT_EMBEDDER)
    while embedder.files().arriving:
        time.sleep(0.1)
    embedder.embed(["This fails if there is no model, so that a search by keyword alone is never timed."])
    with tempfile.TemporaryDirectory() as folder:
        with Memory(folder, RandomVectors()) as memory:
            memory.add([" ".join(random.choices(WORDS, cum_weights=ZIPF, k=40)) for _ in range(notes)])
        with Memory(folder) as memory:
            print("{:,} notes; first search: {:.0f} ms, CPU {:.0f} ms".format(notes, *timed(memory, "first")))
            for kind, query in QUERIES.items():
                wall, cpu = zip(*(timed(memory, query()) for _ in range(100)), strict=True)
                print(f"{kind:18} wall {summary(wall)}   CPU {summary(cpu)}")


def summary(times: Sequence[float]) -> str:
    return f"median {statistics.median(times):4.1f} ms, p95 {statistics.quantiles(times, n=20)[-1]:4.1f} ms"


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
