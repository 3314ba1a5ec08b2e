"""The example programs that are built on the library."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import anyio
import pytest

from crew.testing import Script
from crew.testing import call as scripted
from tests.support.model_server import call

EXAMPLES = Path(__file__).parents[2] / "examples"


def program(path):
    spec = importlib.util.spec_from_file_location(Path(path).stem, EXAMPLES / path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.mark.anyio
async def test_the_support_endpoint_keeps_tenants_apart_and_waits_for_approval(tmp_path, monkeypatch):
    import aiohttp
    import uvicorn

    monkeypatch.chdir(tmp_path)
    example = program("support-api/app.py")
    model = Script({"support": [scripted("orders"), scripted("refund", order="Z-7"), "It is refunded."]})
    example.app.dependency_overrides[example.model] = lambda: model
    config = uvicorn.Config(example.app, port=0, log_config=None)
    server, listener = uvicorn.Server(config), config.bind_socket()
    listener.listen()
    address = f"http://127.0.0.1:{listener.getsockname()[1]}"

    async with anyio.create_task_group() as group, aiohttp.ClientSession(address) as client:
        group.start_soon(server.serve, [listener])
        response = await client.post("/zeta/questions", json={"question": "Refund my order."})
        asked = json.loads(await response.content.readline())
        assert "Z-7" in asked["approve"] and not example.SHOPS["zeta"].refunded
        assert (await client.post(asked["at"].replace("zeta", "acme"), json={"answer": "yes"})).status == 404
        assert await (await client.post(asked["at"], json={"answer": "yes"})).json() is True
        assert json.loads(await response.read()) == {"status": "done", "answer": "It is refunded."}
        server.should_exit = True

    assert [shop.refunded for shop in example.SHOPS.values()] == [[], ["Z-7"]]
    assert "4500" in model.requests[1].text and "A-1" not in model.requests[-1].text


@pytest.mark.anyio
async def test_the_nightly_scoring_pays_once_for_each_row(server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", server.model["base_url"])
    monkeypatch.setenv("CREW_MODEL", "gpt-4o-mini")
    server.scripts["analyst"] = lambda request: call(
        "task_complete", summary="Scored.", output={"fit": 5 if "depot" in request.text else 2, "why": "So."}
    )
    example = program("nightly-scoring/score.py")
    for _ in range(2):
        assert await example.main(EXAMPLES / "nightly-scoring/leads.csv") == 0
        assert capsys.readouterr().out.splitlines()[:2] == ["5  Alder Freight: So.", "2  Birch Bakery: So."]
        assert len(server.requests) == 3


def test_the_extraction_passes_its_own_tests(tmp_path):
    test = EXAMPLES / "typed-extraction/test_invoices.py"
    command = [sys.executable, "-B", "-m", "pytest", "-c", os.devnull, "-p", "no:cacheprovider", test]
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    ran = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert "2 passed" in ran.stdout, ran.stdout
