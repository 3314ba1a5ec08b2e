"""These run the real SmolLM2-135M-Instruct, which is downloaded the first time."""

import json
import stat
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import anyio
import psutil
import pytest
from huggingface_hub import try_to_load_from_cache

from crew.memory.home import crew_home
from crew.models.embedded import connect, obtain, text_calls
from crew.models.embedded.engine import SERVERS, threads
from crew.models.embedded.provider import Embedded
from crew.models.embedded.weights import find
from crew.models.provider import Fatal, Overflow
from crew.models.resolve import resolve
from crew.protocols.conversation import Request, Tool
from crew.protocols.errors import CrewError
from crew.protocols.events import Replied
from crew.roles.catalog import BUILTINS
from crew.teamfile.schema import ModelSpec
from tests.support.teams import eventually

pytestmark = pytest.mark.anyio

REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"
TINY = f"local:{REPO}"
SYSTEM = "You answer questions about rivers, briefly and politely. " * 10


def endpoint(name, **spec):
    return resolve("default", ModelSpec(name=name, **spec), {})


def engines(parent=None):
    children = psutil.Process(parent).children()
    return [child for child in children if child.status() != "zombie" and str(SERVERS) in " ".join(child.cmdline())]


def ignore(*_):
    pass


def ask(model, *turns, system=SYSTEM, tools=(), limit=4, listener=ignore):
    return model.prepare(Request(system, list(turns), tools, limit)).send(listener)


@pytest.fixture
async def load(monkeypatch):
    """The tiny model, treated as one that chooses its own commands."""
    monkeypatch.setenv("CREW_THREADS", "1")
    obtain(TINY, ignore)
    loaded = []

    def load(**changes):
        spec = endpoint(TINY, context_tokens=1024, params={"temperature": 0, "repetition_penalty": 1.1})
        loaded.append(Embedded(spec, replace(find(REPO), tiny=False, **changes)))
        return loaded[-1]

    yield load
    for model in loaded:
        await model.aclose()


def test_rules_take_a_markdown_goal_to_a_passing_check_and_claim_no_review(tmp_path):
    agents = "{manager: , author: {role: coder}, critic: , reflector: {every_steps: 1}}"
    (tmp_path / "teams.yaml").write_text(f"teams: {{t: {{agents: {agents}, memory: false}}}}")
    (work := tmp_path / "work").mkdir()
    (work / "hello.py").write_text('print("Goodbye")\n')
    flags = ["--model", TINY, "-w", work, "--check", "grep -i hello hello.py", "--json"]
    goal = "# Outputs\nWrite hello.py that prints Hello, world"
    ran = subprocess.run([sys.executable, "-m", "crew", "run", goal, *flags], cwd=tmp_path, capture_output=True)
    [task] = json.loads(ran.stdout)["tasks"]
    assert (ran.returncode, task["agent"], task["status"]) == (0, "author", "done")
    assert b"read_file hello.py" in ran.stderr and b"fixed rules" in ran.stderr
    assert b"approved" not in ran.stderr and b"reflector" not in ran.stderr


async def test_conversations_that_take_turns_read_only_what_was_added(load):
    model = load()
    questions = ["Name a river in Africa. " * 8, "Which river runs through Paris? " * 8]
    firsts = await anyio.gather(*(ask(model, question) for question in questions))
    for question, first in zip(questions, firsts, strict=True):
        second = await ask(model, question, Replied(first.text), "Go on.")
        assert second.usage.cached_tokens >= first.usage.input_tokens


async def test_a_later_run_does_not_read_the_system_prompt_again_unless_its_state_is_damaged(load):
    await ask(load(), "One?")
    [kept] = (crew_home() / "prompt-cache").iterdir()
    assert stat.S_IMODE(kept.parent.stat().st_mode) == 0o700
    statuses = []
    usage = (await ask(load(), "Two?", listener=lambda *said: statuses.append(said))).usage
    assert usage.input_tokens - usage.cached_tokens < 15
    assert statuses[0] == ("status", "Loading the model")
    assert statuses[1] == ("status", f"Reading the prompt: {usage.cached_tokens} of {usage.input_tokens} tokens")

    kept.write_bytes(kept.read_bytes()[:5000])
    assert (await ask(load(), "Three?")).text
    assert [file.stat().st_size > 5000 for file in kept.parent.iterdir()] == [True]


@pytest.mark.parametrize("engine", ["llama.cpp", "mistral.rs"])
async def test_each_engine_keeps_to_the_grammar_and_reports_its_limits(load, engine, capfd):
    model = load()
    if engine == "mistral.rs":
        pytest.importorskip("mistralrs")
        model = load(path=Path(try_to_load_from_cache(REPO, "config.json")).parent)
    capfd.readouterr()
    tags = {"type": "array", "items": {"enum": ["red", "blue"]}, "uniqueItems": True, "maxItems": 2}
    paint = Tool("paint", "Paint it.", {"type": "object", "properties": {"tags": tags}, "required": ["tags"]})
    job = model.prepare(Request("", ["Paint it red."], (paint,), 300))
    whole = await job.send(ignore)
    [call] = whole.calls
    assert (call.name, call.problem) == ("paint", "") and set(call.args["tags"]) <= {"red", "blue"}
    assert 0 < whole.usage.input_tokens <= job.size

    every_command = text_calls.generation(Request("", [], tuple(each.tool for each in BUILTINS.values()), 1))
    cut = await model.generate(replace(every_command, request=Request("", ["Go."], (), 3)), ignore)
    assert (cut.cut_off, cut.calls, cut.usage.output_tokens) == (True, (), 3) and "Thought:".startswith(cut.text[:8])

    with pytest.raises(Overflow) as overflow:
        await ask(model, "word " * 1500, system="")
    assert overflow.value.window == 1024
    assert capfd.readouterr() == ("", "")


async def test_only_this_user_can_call_the_engine_and_it_leaves_nothing_behind(load):
    await ask(model := load(), "Hello.")
    [engine] = engines()
    assert not engine.net_connections("inet")
    folder = Path(engine.cmdline()[-3]).parent
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    await model.aclose()
    assert not engines() and not folder.exists()


async def test_a_cancelled_call_leaves_the_engine_ready_and_a_killed_engine_is_named(load):
    model = load()
    with anyio.CancelScope() as scope:
        await ask(model, "Tell a long story.", limit=500, listener=lambda kind, _: kind == "text" and scope.cancel())
    assert scope.cancelled_caught
    [engine] = engines()
    assert (await ask(model, "Say hello.")).text and engines() == [engine]
    engine.kill()
    with pytest.raises(Fatal, match="engine stopped"):
        await ask(model, "Still there?")


def test_the_engine_ends_when_crew_is_killed(project):
    run = project.spawn("run", "Tell a very long story", "-t", "solo", "--model", obtain(TINY, ignore))
    [engine] = eventually(lambda: engines(run.pid))
    folder = Path(engine.cmdline()[-3]).parent
    run.kill()
    run.communicate()
    eventually(lambda: not folder.exists())
    eventually(lambda: not engine.is_running() or engine.status() == "zombie")


async def test_damaged_weights_stop_the_run_with_the_cause(tmp_path):
    (tmp_path / "bad.gguf").write_bytes(b"<html>not a model</html>")
    with pytest.raises(Fatal, match=r"bad\.gguf: .*magic"):
        await ask(connect(endpoint(f"local:{tmp_path}/bad.gguf")), "Hello.")


def test_an_unknown_parameter_is_refused():
    with pytest.raises(CrewError, match="Did you mean 'temperature'"):
        connect(endpoint("local:a/b", params={"temprature": 1}))


@pytest.mark.parametrize(("given", "expected"), [("3", 3), ("0", None), ("many", None)])
def test_threads_are_the_physical_cores_unless_set(monkeypatch, given, expected):
    monkeypatch.setenv("CREW_THREADS", given)
    assert threads() == expected or (not expected and 1 <= threads() <= psutil.cpu_count(logical=False))
