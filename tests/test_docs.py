"""The manual's snippets work, its command lines parse, and its links lead somewhere."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import crew
from crew.cli import app
from crew.learning.cases import load_cases
from tests.support.model_server import call
from tests.support.teams import DONE, task, write

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]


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


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {index.parent / target for target in re.findall(r"\]\(([^)#]+\.md)", index.read_text())}
    assert not set(ROOT.glob("docs/**/*.md")) - listed - {index}


CREW = typer.main.get_command(app)


def after_crew(line):
    """The words of each `crew` command in a line of shell."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    commands = [[]]
    for word in lexer:
        if set(word) <= set(lexer.punctuation_chars):
            commands.append([])
        else:
            commands[-1].append(word)
    for words in commands:
        start = next((n for n, word in enumerate(words) if word == "crew" or word.endswith("/bin/crew")), None)
        if start is not None and words[0] != "kubectl":  # there, `crew` is a namespace
            yield words[start + 1 :]


def subcommand(words):
    command = CREW
    while hasattr(command, "commands") and words and not words[0].startswith("-"):
        assert words[0] in command.commands, f"there is no command {words[0]}"
        command, words = command.commands[words[0]], words[1:]
    return command, words


def test_command_lines_parse():
    lines = [line for page in PAGES for code in blocks(page, "sh") for line in code.replace("\\\n", "").splitlines()]
    lines += [
        line for page in PAGES for code in blocks(page, "console") for line in re.findall(r"^\$ (.*)", code, re.M)
    ]
    commands = [words for line in lines for words in after_crew(line)]
    assert len(commands) > 50
    for words in commands:
        command, arguments = subcommand(words)
        command.make_context(shlex.join(words), arguments)  # parses and converts, but runs nothing


def test_commands_in_sentences_have_the_flags_that_they_show():
    """These are often partial, or hold placeholders such as N, so only their names are checked."""
    mentions = [text for page in PAGES for text in re.findall(r"`crew ([^`]+)`", page.read_text())]
    assert len(mentions) > 100
    for text in mentions:
        if not text.startswith("COMMAND"):
            command, arguments = subcommand(shlex.split(re.sub(r"[][]", "", text)))
            flags = {word for word in arguments if re.match(r"--?\w", word)}
            assert flags <= {flag for parameter in command.params for flag in parameter.opts}, text
