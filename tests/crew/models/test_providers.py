import json
import sys
from pathlib import Path

import anyio
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from crew.teamfile.apis import APIS

# In a new process, since the team file's schema reads the table when it is imported.
PROGRAM = """
from crew.teamfile.apis import APIS, ApiEntry
from crew.teamfile.providers import PROVIDERS, ProviderEntry

APIS["toy"] = ApiEntry("tests.crew.models.toy_api:API", path="toy/ask")
PROVIDERS["toyco"] = ProviderEntry("https://toy.example/v1", key_variable="TOY_KEY", api="toy")

import json, pathlib, sys, anyio
from crew.models.resolve import connect, resolve
from crew.protocols.conversation import Request
from crew.teamfile.editor import editor_schema
from crew.teamfile.load import load_setup

async def main():
    spec = load_setup(pathlib.Path(sys.argv[1]), None).model("default", {})
    provider = connect(resolve("default", spec, {"TOY_KEY": "open"}))
    reply = await provider.prepare(Request("", ["Hello?"], (), 10, {})).send(lambda kind, text: None)
    await provider.aclose()
    choices = editor_schema()["$defs"]["ModelSpec"]["properties"]["api"]["anyOf"][0]["enum"]
    print(json.dumps([reply.text, reply.usage.tokens, choices[-1]]))

anyio.run(main)
"""


@pytest.mark.anyio
async def test_one_file_and_two_rows_add_a_provider_with_an_api_of_its_own(tmp_path):
    seen = []

    async def answer(request):
        seen.append((await request.json(), request.headers["X-Toy-Key"], "Authorization" in request.headers))
        return web.json_response({"say": "Hello.", "used": {"input_tokens": 3, "output_tokens": 2}})

    app = web.Application()
    app.router.add_post("/v1/toy/ask", answer)
    async with TestServer(app) as server:
        model = {"name": "m", "provider": "toyco", "base_url": str(server.make_url("/v1/toy/ask"))}
        file = tmp_path / "teams.yaml"
        file.write_text(json.dumps({"models": {"default": model}, "teams": {"t": {"agents": ["manager", "coder"]}}}))
        ran = await anyio.run_process([sys.executable, "-c", PROGRAM, file], cwd=Path(__file__).parents[3], stderr=None)
    assert json.loads(ran.stdout) == ["Hello.", 5, "toy"]
    assert seen == [({"model": "m", "ask": "Hello?", "stream": True}, "open", False)]


@pytest.mark.parametrize("name", APIS)
def test_every_row_names_something_that_connects(name):
    assert callable(APIS[name].load().connect)
