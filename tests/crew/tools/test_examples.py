import os
import shutil
import sys
from pathlib import Path

import pytest

import crew
from crew.teamfile.load import load_file
from tests.support.model_server import call
from tests.support.teams import APPROVE, DONE, FINISH, plan, task, write

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def example(tmp_path, server, monkeypatch):
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)

    def load(name):
        file = shutil.copytree(EXAMPLES / name, tmp_path / name) / "teams.yaml"
        assert not load_file(file).warnings
        if "memory:" not in file.read_text():  # memory would download an embedder
            file.write_text(file.read_text() + "    memory: false\n")
        monkeypatch.chdir(file.parent)
        return crew.load()

    return load


def test_custom_tools(example, server):
    server.scripts["clerk"] = [
        call("stock__look_up", item="Teapots"),
        call("shipping_cost", kilograms=2.2, express=True),
        lambda seen: write("quote.md", "\n".join(seen.results)),
        DONE,
    ]
    ended = example("custom-tools").run_sync(workspace="out")
    assert ended.status == "done", ended.reason
    assert '"euros":32' in (quote := Path("out/quote.md").read_text()) and "14.5" in quote


def test_fix_a_bug(example, server):
    fix = "-(-len(items) // per_page)"
    server.scripts = {
        "manager": [plan(task("fix", check="python3 -B -m unittest check_pages")), FINISH],
        "coder": [
            DONE,
            write("check_pages.py"),
            call("edit_file", path="pages.py", old="len(items) // per_page", new=fix),
            DONE,
        ],
        "critic": APPROVE,
    }
    assert example("fix-a-bug").run_sync(workspace="project").status == "done"
    failed, refused, _ = server.seen("coder")[-1].results
    assert (
        "test_a_last_page_that_is_not_full" in failed
        and "protected" in refused
        and fix in server.seen("critic")[0].text
    )
