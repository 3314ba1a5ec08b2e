"""The CPU of a one-call run in a warm process: Crew's `team.run` beside Pydantic AI's `agent.run`.

    python benchmarks/one_call.py PYTHON [--rounds 7] [--runs 50]

PYTHON is an interpreter that has `pydantic-ai-slim[openai]`. This process is the model server, on loopback. Each
framework has a process of its own, and they take turns, so that both meet the same load on the machine.
"""

import argparse
import asyncio
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

PROMPT, GOAL, ANSWER = "You score firms.", "Score firm 1.", "It is sound."
_USAGE = {"prompt_tokens": 500, "completion_tokens": 20, "total_tokens": 520}
_CALL = {"index": 0, "id": "c", "function": {"name": "task_complete", "arguments": json.dumps({"summary": ANSWER})}}
_CHUNKS = [
    {"choices": [{"index": 0, "delta": {"role": "assistant", "tool_calls": [_CALL]}, "finish_reason": "tool_calls"}]},
    {"choices": [], "usage": _USAGE},
]
_STREAM = "".join(f"data: {line}\n\n" for line in [*map(json.dumps, _CHUNKS), "[DONE]"])
_CHOICE = {"index": 0, "message": {"role": "assistant", "content": ANSWER}, "finish_reason": "stop"}
_WHOLE = {"id": "r", "object": "chat.completion", "created": 1, "model": "m", "choices": [_CHOICE], "usage": _USAGE}

Ask = Callable[[], Awaitable[str]]


def with_crew(url: str) -> Ask:
    from crew import Team

    model = {"name": "scripted", "base_url": url, "price": {"input": 1, "output": 2}}
    team = Team(agents={"scorer": {"prompt": PROMPT, "commands": []}}, models={"default": model})

    async def ask() -> str:
        return (await team.run(GOAL)).summary

    return ask


def with_pydantic_ai(url: str) -> Ask:
    provider = import_module("pydantic_ai.providers.openai").OpenAIProvider(base_url=url, api_key="none")
    model = import_module("pydantic_ai.models.openai").OpenAIChatModel("scripted", provider=provider)
    agent = import_module("pydantic_ai").Agent(model, instructions=PROMPT)  # it sends no telemetry unless asked

    async def ask() -> str:
        return str((await agent.run(GOAL)).output)

    return ask


FRAMEWORKS = {"crew-teams": with_crew, "pydantic-ai-slim": with_pydantic_ai}


async def client(name: str, url: str) -> None:
    """For each number on stdin, make that many runs, and print the milliseconds of CPU that one took."""
    ask = FRAMEWORKS[name](url)
    print(version(name), flush=True)
    for line in sys.stdin:
        began = time.process_time()
        for _ in range(runs := int(line)):
            assert await ask() == ANSWER
        print((time.process_time() - began) / runs * 1000, flush=True)


async def compare(python: str, rounds: int, runs: int, folder: str) -> None:
    from aiohttp import web

    calls = 0

    async def answer(request: web.Request) -> web.Response:
        nonlocal calls
        calls += 1
        if (await request.json()).get("stream"):
            return web.Response(text=_STREAM, content_type="text/event-stream")
        return web.json_response(_WHOLE)

    (app := web.Application()).router.add_post("/v1/chat/completions", answer)
    await (runner := web.AppRunner(app, access_log=None)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    url, pipe = f"http://127.0.0.1:{runner.addresses[0][1]}/v1", asyncio.subprocess.PIPE
    env, clients = os.environ | {"CREW_HOME": f"{folder}/home"}, {}
    for name, interpreter in zip(FRAMEWORKS, (sys.executable, python), strict=True):
        command = Path(interpreter).absolute(), Path(__file__).absolute(), "--client", name, url
        process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, cwd=folder, env=env)
        assert process.stdin and process.stdout
        clients[f"{name} {(await process.stdout.readline()).decode().strip()}"] = process, process.stdin, process.stdout
    figures: dict[str, list[float]] = {name: [] for name in clients}
    for _ in range(1 + rounds):  # the first warms up
        for name, (_, orders, replies) in clients.items():
            orders.write(b"%d\n" % runs)
            figures[name].append(float(await replies.readline()))
    for process, orders, _ in clients.values():
        orders.close()
        await process.wait()
    await runner.cleanup()
    assert calls == len(clients) * (1 + rounds) * runs
    for name, (_, *warm) in figures.items():
        print(f"{name}: {statistics.median(warm):.1f} ms of CPU a run ({min(warm):.1f} to {max(warm):.1f})")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--client"]:
        asyncio.run(client(*sys.argv[2:]))
    else:
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("python")
        parser.add_argument("--rounds", type=int, default=7)
        parser.add_argument("--runs", type=int, default=50)
        options = parser.parse_args()
        with tempfile.TemporaryDirectory() as scratch:
            asyncio.run(compare(options.python, options.rounds, options.runs, scratch))
