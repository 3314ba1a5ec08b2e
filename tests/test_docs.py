"""The manual's snippets work, and its links lead somewhere."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import crew
from crew.learning.cases import load_cases
from tests.support.model_server import call
from tests.support.teams import DONE, task, write

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.S | re.M)


def snippets(language, starting=""):
    return [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, code in enumerate(blocks(page, language))
        if code.startswith(starting)
    ]


@pytest.mark.parametrize("code", snippets("yaml", ("teams:", "models:")))
def test_a_team_file_loads(code, tmp_path):
    (tmp_path / "my_tools.py").write_text("import crew\n\n@crew.command\ndef price(symbol: str): ...\n")
    (file := tmp_path / "teams.yaml").write_text(
        code if "teams:" in code else f"{code}teams: {{t: {{agents: [manager, coder]}}}}"
    )
    assert isinstance(crew.load(file), crew.Team)


@pytest.mark.parametrize("code", snippets("yaml", "- name:"))
def test_a_file_of_cases_loads(code, tmp_path):
    (file := tmp_path / "cases.yaml").write_text(code)
    assert load_cases(file)


# Runs a page's examples in order, in one namespace, with `await` allowed as in a notebook.
NOTEBOOK = """
import ast, asyncio, inspect, sys

for _code in sys.argv[1:]:
    _ran = eval(compile(_code, "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT))
    if inspect.iscoroutine(_ran):
        asyncio.run(_ran)
    for _result in [*globals().get("results", ()), *filter(None, [globals().get("result")])]:
        assert _result.status == "done", (_code, _result)
"""


def support(request):
    """Looks the order up, and then answers, with an output if one is wanted."""
    if not any(message["role"] == "assistant" for message in request.messages):
        return call("orders", customer="Kim")
    typed = "parcels" in json.dumps(request.body["tools"])
    return call("task_complete", summary="Sent.", **{"output": {"order": "A-7731", "parcels": 2}} if typed else {})


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.stem)
def test_the_python_examples_run(page, project, monkeypatch):
    project.team("coder", plan=[task("a")])
    project.file.write_text(project.file.read_text().replace('{"t":', '{"dev":'))
    project.server.scripts |= {"coder": [write("fizzbuzz.py", "print(1)"), DONE], "support": support}
    monkeypatch.setenv("OPENAI_BASE_URL", project.server.model["base_url"])
    monkeypatch.setenv("CREW_MODEL", "gpt-4o-mini")
    command = [sys.executable, "-c", NOTEBOOK, *blocks(page, "python")]
    ran = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
