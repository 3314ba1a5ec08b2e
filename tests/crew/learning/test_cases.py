from pathlib import Path

import pytest
import yaml

from crew.learning.cases import Case, cases_path, load_cases
from crew.learning.trials import judge, lay_out
from crew.protocols.errors import CrewError
from crew.workspace.rules import Rules

SOLUTIONS = yaml.safe_load(Path(__file__).with_name("solutions.yaml").read_bytes())


@pytest.mark.anyio
@pytest.mark.parametrize("case", load_cases(cases_path("starter")), ids=lambda case: case.name)
async def test_a_shipped_case_fails_at_the_start_and_can_be_solved(case, tmp_path):
    lay_out(case.files, tmp_path)
    assert not (await judge(case, tmp_path, Rules())).passed
    lay_out(SOLUTIONS[case.name], tmp_path)
    verdict = await judge(case, tmp_path, Rules())
    assert verdict.passed, verdict.output


@pytest.mark.anyio
async def test_hidden_files_replace_what_is_in_their_way_and_follow_no_link(tmp_path):
    (work := tmp_path / "work").mkdir()
    (outside := tmp_path / "outside").mkdir()
    (work / "tests").symlink_to(outside)
    (work / "a").symlink_to(outside / "a")
    (work / "b" / "inner").mkdir(parents=True)
    (work / "c").write_text("forged")
    case = Case(goal="g", check="cat tests/t a b c", hidden={"tests/t": "1", "a": "2", "b": "3", "c": "4"})
    assert (await judge(case, work, Rules())).output == "1234"
    assert not list(outside.iterdir()) and (work / "c").read_text() == "forged"


@pytest.mark.parametrize(
    "text",
    [
        "- {goal: 7, check: true, files: {a/b: no, c: }}",
        "Cases:\r\n- Goal: 7\r\n  check : true\r\n  files:\r\n    .\\a\\b: no\r\n    c:\r\n-\r\n",
        "goal: 7\ncheck: true\nfiles: {a/b: no, c: }",
    ],
)
def test_cases_are_read_as_people_write_them(tmp_path, text):
    (file := tmp_path / "c.yaml").write_bytes(text.encode("utf-16"))
    assert load_cases(file) == [Case(name="1-7", goal="7", check="true", files={"a/b": "no", "c": None})]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", ":1: There are no cases"),
        ("- {goal: a, check: b}\n- goal: a\n  chek: b", ":3: Unknown key 'chek'. Did you mean 'check'"),
        ("- {goal: a, check: b}\n- goal: a", ":2: .* needs 'check'"),
        ("- goal: a\n  check: ' '", ":2: 'check' takes"),
        ("- goal: a\n  check: b\n  hidden:\n    ../x: y", ":4: '../x' is no path inside"),
        ("- {goal: a, check: b, files: {x: '', x/y: ''}}", ":1: 'x' is a folder"),
        ("- {name: x, goal: a, check: b}\n- {name: X, goal: a, check: b}", ":2: Another case"),
    ],
)
def test_a_fault_is_given_with_its_line(tmp_path, text, error):
    (file := tmp_path / "c.yaml").write_text(text)
    with pytest.raises(CrewError, match=f"c.yaml{error}"):
        load_cases(file)
