import json
from pathlib import Path

from crew.cli.trying import EXAMPLE
from tests.support.model_server import call
from tests.support.teams import APPROVE, DONE, task


def test_a_team_fixes_a_copy_of_the_example(project, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.model["base_url"])
    fix = "def page_count(items, per_page):\n    return -(-len(items) // per_page)"
    server.scripts |= {
        "manager": call("plan", tasks=[task("fix")], then_finish=True),
        "coder": [call("replace_function", path="pages.py", code=fix), DONE],
        "critic": APPROVE,
    }
    ran = project.crew("try", "--model", "some-model", "--json")
    result = json.loads(ran.stdout)
    assert result["status"] == "done" and "before any work, the check fails" in ran.stderr
    assert "-(-len" in Path(result["workspace"], "pages.py").read_text()
    assert "-(-len" not in (EXAMPLE / "project/pages.py").read_text()
