import re
import subprocess
import sys
import threading

import anyio
import pytest

from crew.memory.notes.memory import Memory
from crew.protocols.errors import CommandError, Halt
from crew.runtime.run_memory import RunMemory
from tests.support.embedders import Words, missing, silent_hub

pytestmark = pytest.mark.anyio


@pytest.fixture
async def open_memory(tmp_path):
    opened = []

    def open_memory(embedder, notify=pytest.fail):
        opened.append(RunMemory(tmp_path, embedder, notify))
        return opened[-1]

    yield open_memory
    for memory in opened:
        await memory.aclose()


async def test_each_note_is_on_disk_at_return_without_the_embedder(tmp_path, open_memory):
    memory = open_memory(embedder := Words())

    async def remember(text):
        await memory.remember(text, "task")
        with Memory(tmp_path, embedder) as other:
            assert text in [note.text for note in other.list()]

    async with anyio.create_task_group() as group:
        for n in range(30):
            group.start_soon(remember, f"fact {n}")
    assert embedder.seen == []
    assert re.fullmatch(r"\[task, \d{4}-\d\d-\d\d\] fact 7", (await memory.recall("fact 7"))[0])


async def test_an_empty_note_is_the_models_mistake(open_memory):
    with pytest.raises(CommandError, match="empty"):
        await open_memory(Words()).remember(" ", "task")


@pytest.mark.parametrize("embedder", [Words(), missing()], ids=["vectors", "keywords"])
async def test_a_brief_gets_few_short_and_close_notes(open_memory, embedder):
    memory = open_memory(embedder, lambda _: None)
    for n in range(6):
        await memory.remember(f"staging port {n} " * 500, "task")
    await memory.remember("We plan lunch for noon on Fridays", "task")
    lines = await memory.relevant("Find the staging port")
    assert ["staging" in line and len(line) < 650 for line in lines] == [True] * 3
    assert await memory.relevant("Plan a new parser") == []


async def test_a_missing_embedder_is_told_once_on_the_loop(open_memory):
    threads = []
    memory = open_memory(missing(), lambda _: threads.append(threading.current_thread()))
    await memory.remember("a fact", "task")
    assert await memory.recall("fact") == await memory.recall("facts") != []
    assert threads == [threading.current_thread()]


async def test_a_halt_reaches_the_caller(open_memory):
    memory = open_memory(Words(limit=0, failure=Halt("spent")))
    await memory.remember("a fact", "task")
    with pytest.raises(Halt):
        await memory.recall("fact")


async def test_a_stuck_endpoint_holds_up_no_write_and_can_be_cancelled(open_memory):
    called = anyio.Event()

    class Stuck(Words):
        def embed(self, texts):
            anyio.from_thread.run_sync(called.set)
            anyio.from_thread.run(anyio.sleep_forever)

    memory = open_memory(Stuck())
    await memory.remember("first fact", "task")
    async with anyio.create_task_group() as group:
        group.start_soon(memory.recall, "fact")
        await called.wait()
        await memory.remember("second fact", "task")
        group.cancel_scope.cancel()
    assert len(await open_memory(Words()).recall("fact")) == 2


def test_nothing_heavy_loads_before_a_search_and_closing_does_not_wait_for_a_download(tmp_path):
    script = """
import sys, anyio, pathlib
from crew.memory.notes import model_files
from crew.runtime.run_memory import RunMemory
model_files.SILENCE_SECONDS = 600

async def main():
    memory = RunMemory(pathlib.Path(sys.argv[1]), None, print)
    assert await memory.relevant("anything") == []
    await memory.remember("a fact", "task")
    assert not {"numpy", "faiss", "onnxruntime", "tokenizers", "huggingface_hub"} & set(sys.modules)
    async with anyio.create_task_group() as group:
        group.start_soon(memory.recall, "fact")
        while "huggingface_hub" not in sys.modules:
            await anyio.sleep(0.01)
        await memory.aclose()
    print("closed")

anyio.run(main)
"""
    with silent_hub(cache=tmp_path / "cache") as (env, _):
        output = subprocess.check_output([sys.executable, "-c", script, tmp_path], env=env, text=True, timeout=120)
    assert output == "closed\n"
