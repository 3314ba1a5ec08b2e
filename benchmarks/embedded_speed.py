"""How fast the embedded model reads and writes through Crew, beside llama.cpp's server on its defaults.

python benchmarks/embedded_speed.py [local:NAME]
"""

import sys
import time
from pathlib import Path

import anyio
import xllamacpp

from crew.models.embedded.engine import threads
from crew.models.embedded.weights import find, obtain
from crew.models.resolve import connect, resolve
from crew.protocols.conversation import Request
from crew.roles.catalog import BUILTINS
from crew.teamfile.schema import LOCAL, ModelSpec

TEXT = (Path(__file__).parents[1] / "docs/architecture.md").read_text()[:1500]
BRIEF = f"{TEXT}\n\nWrite a long story about a lighthouse to story.txt."
TOKENS = 80


def engine_alone(weights: Path) -> tuple[float, float]:
    """Its own timings, with no grammar."""
    params = xllamacpp.CommonParams()
    params.model.path, params.n_ctx, params.n_parallel, params.verbosity = str(weights), 8192, 1, 1
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads()
    reply = xllamacpp.Server(params).handle_completions({"prompt": BRIEF, "max_tokens": TOKENS, "ignore_eos": True})
    return reply["timings"]["prompt_per_second"], reply["timings"]["predicted_per_second"]


async def through_crew(name: str) -> tuple[float, float]:
    """By the clock, with the grammar. A first call loads the model."""
    provider, tools = connect(resolve("default", ModelSpec(name=name), {})), (BUILTINS["write_file"].short_tool,)
    await provider.prepare(Request("", ["Hello."], tools, 1)).send(lambda kind, text: None)
    pieces, start = [], time.monotonic()

    def listen(kind: str, text: str) -> None:
        if kind == "text" and text.strip():
            pieces.append(time.monotonic())

    usage = (await provider.prepare(Request("", [BRIEF], tools, TOKENS)).send(listen)).usage
    await provider.aclose()
    read = (usage.input_tokens - usage.cached_tokens) / (pieces[0] - start)
    return read, (usage.output_tokens - 1) / (pieces[-1] - pieces[0])


if __name__ == "__main__":
    name = obtain(sys.argv[1] if sys.argv[1:] else LOCAL, print)
    rates = {"through Crew": anyio.run(through_crew, name), "engine alone": engine_alone(find(name[len(LOCAL) :]).path)}
    for who, (read, written) in rates.items():
        print(f"{who}: reads {read:.1f} and writes {written:.1f} tokens a second")
