import json
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from crew.cli import teams
from crew.protocols.errors import CrewError
from crew.teamfile.editor import editor_schema
from crew.teamfile.load import load_file, load_setup
from crew.teamfile.placeholders import fill_command
from crew.teamfile.providers import PROVIDERS
from crew.teamfile.setup import Setup

TEAM = "teams:\n  t:\n    agents:\n      manager:\n      coder:\n"
RICH = """\
models:
  default: &base
    name: 3.10
    base_url: ${URL}
    api_key_env: MINE
    price: {input: 1, output: 4}
    params: {temperature: 0.2, stop: [NO, "1"], logprobs: true, prompt_cache_key: my-project-1}
  Big: {<<: *base, name: big, fallback: Default}
teams:
  t:
    goal: Report on {topic} in {country}, {other}
    inputs: {topic: 1.10, country: NO, code: 007, day: 2026-01-02}
    agents:
      Coder:
      backend: {role: Coder, model: BIG, commands: read_file, instructions: "Réponds 请 {code}"}
    plan:
      - {id: 1, agent: coder, description: "On {day}", outputs: "{code}.json", schema: {maxItems: 3}}
      - {id: 2, agent: backend, description: Second, after: 1}
    budget: {tokens: 1e6, steps_per_task: 2_000}
    sandbox: {network: yes}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(text, encoding="utf-8"):
    Path("teams.yaml").write_bytes(text.encode(encoding))
    return load_setup(None, None)


def refusal(text):
    with pytest.raises(CrewError) as caught:
        load(text)
    return str(caught.value)


def test_text_stays_as_typed_and_free_values_keep_their_types():
    setup = load(RICH)
    assert setup.team.inputs == {"topic": "1.10", "country": "NO", "code": "007", "day": "2026-01-02"}
    assert setup.goal(None) == "Report on 1.10 in NO, {other}"
    assert (setup.models["default"].name, setup.models["big"].fallback) == ("3.10", "default")
    assert list(setup.models["big"].params.values()) == [0.2, ["NO", "1"], True, "my-project-1"]
    assert (setup.budget().usd, setup.budget().tokens, setup.budget().steps_per_task) == (2, 1_000_000, 2000)
    first, second = setup.plan()
    assert (first.outputs, first.json_schema, second.after) == (["007.json"], {"maxItems": 3}, ["1"])
    backend = setup.agents()[1]
    assert (backend.role, backend.model, backend.commands) == ("coder", "big", ("read_file",))
    assert backend.prompt.endswith("Réponds 请 007") and setup.team.sandbox.network is True


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_the_same(encoding):
    assert load(RICH.replace("\n", "\r\n"), encoding) == load(RICH)


def test_a_stored_setup_comes_back_and_expands_variables_late():
    setup = load(RICH)
    assert Setup.model_validate(json.loads(json.dumps(setup.model_dump(mode="json")))) == setup
    assert setup.model("big", {"URL": "http://x"}).base_url == "http://x"
    assert setup.models["big"].base_url == "${URL}"
    with pytest.raises(CrewError, match="URL"):
        setup.model("big", {})


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("      tester: {comands: [shell]}", "Did you mean 'commands'"),
        ("      tester: {commands: [shel]}", "Did you mean 'shell'"),
        ("      tester: {count: 0}", "greater than 0"),
        ("      tester: {count: many}", "plain number"),
        ("      tester: {model: defualt}", "Did you mean 'default'"),
        ("      testr:", "Did you mean 'tester'"),
        ("      x: {role: codr}", "Did you mean 'coder'"),
        ("      boss: {role: manager}", "one manager"),
        ("      Human: {prompt: Hi}", "reserved"),
        ("      coder:", "repeated"),
        ("      CODER:", "repeated"),
        ("    sandbox: {kind: bublewrap}", "Did you mean 'bubblewrap'"),
        ("    usd: 3", "key of a budget"),
        ("\tgoal: x", "tabs"),
        ("    goal: Note: this", "colon"),
        ("    goal:\u00a0x\n    check: y", "no-break"),
        ("    goal: {topic}", "quotes"),
        ("    goal: {topic} today", "quotes"),
        ("    protect: *.md", "quotes"),
        ("    protect: [*.md]", "quotes"),
        ('    protect: [tests, "[z-a]"]', "as in .gitignore"),
        ('      tester: {writable: "!"}', "as in .gitignore"),
        ("    check: ! grep x y", "quotes"),
        ('    goal: "open', "quotes"),
        ("    tools: nowhere.py", "nowhere.py"),
        ("    mcp: {docs: {}}", "either 'command' or 'url'"),
        ("    plan: [{id: a, agent: codr, description: x}]", "Did you mean 'coder'"),
        ("    plan: [{id: a, agent: coder}]", "needs 'description'"),
        ("    plan: [{id: a, agent: coder, description: x, outputs: a.json, schema: {type: objct}}]", "JSON Schema"),
        ("    goal: &a [*a]", "alias"),
        pytest.param("    goal: " + "[" * 100_000, "50 levels", id="deep"),
    ],
)
def test_a_slip_gets_its_line_and_the_way_out(line, words):
    message = refusal(f"{TEAM}{line}\n")
    assert message.startswith("teams.yaml:6: ") and words in message and "\n" not in message


def test_all_faults_come_at_once():
    message = refusal(
        "models: {a: {fallback: b}, b: {fallback: a}}\n"
        f"{TEAM}      tester: {{count: -1, commands: shel}}\n    chek: x\n"
    )
    assert [line.split(":")[1] for line in message.splitlines()] == ["1", "7", "7", "8"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "needs 'teams'"),
        ("teams: {}", "at least one"),
        ("teams: {t: }", "needs 'agents'"),
        ("teams: {t: {agents: [coder, tester]}}", "needs a manager"),
        ("teams: {t: {agents: [manager, critic]}}", "nobody"),
        ("a: &a0 [x]\n" + "".join(f"a{n}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)), "400,000 values"),
        ("a: &a0 [x]\n" + "".join(f"a{n}: &a{n + 1} [*a{n}]\n" for n in range(60)), "50 levels"),
        ("#" * 10_000_001, "10 MB"),
    ],
    ids=range(8),
)
def test_a_file_that_cannot_work_is_refused(text, words):
    assert words in refusal(text)


@pytest.mark.parametrize(
    "text",
    [
        "models: {default: {api_key_env: sk-hush1234}}",
        "models: {default: {api_key_env: gsk_hush1234abcd1234abcd1234}}",
        "models: {default: {api_key: hush1234}}",
        "models: {default: {base_url: 'https://me:hush1234@host/v1'}}",
        "models: {default: {params: {extra_headers: {Authorization: Bearer hush1234}}}}",
        "    mcp: {a: {command: x, env: {API_TOKEN: hush1234}}}",
        "    mcp: {a: {command: x, args: [--api-key, hush1234]}}",
        "    mcp: {a: {url: 'https://host/mcp?key=hush1234'}}",
    ],
)
def test_a_written_secret_is_refused_and_never_shown(text):
    message = refusal(TEAM + text)
    assert message.startswith("teams.yaml:6: ") and "hush" not in message


def test_secret_names():
    setup = load(
        TEAM + "    mcp: {a: {command: x, args: ['${DIR}', '${DB}'], env: {API_KEY: '${A}', SORT_KEY: name}}}\n"
        "models: {default: {api_key_env: MINE, base_url: 'https://${WHO}:${B}@host'}}"
    )
    names = setup.secret_names({"DIR": "/data", "DB": "postgres://me:pw@host", "X_PASSWORD": "1", "HOME": "/"})
    keys = {entry.key_variable for entry in PROVIDERS.values()} - {""}
    assert set(names) == keys | {"CREW_TOKEN", "MINE", "A", "B", "DB", "X_PASSWORD"}


def test_tools_are_found_without_being_run(tmp_path):
    Path("mine.py").write_text("import crew\nraise SystemExit\n@crew.command\nasync def Price(): ...\ndef other(): ...")
    text = TEAM + "      x: {prompt: p, commands: [price, docs, DOCS__Find]}\n    tools: mine.py\n"
    setup = load(text + "    mcp: {docs: {command: serve}}")
    assert setup.team.tools == [str(tmp_path / "mine.py")]
    assert setup.agents()[2].commands == ("Price", "docs", "docs__Find")
    assert "Unknown command 'other'" in refusal(text.replace("price", "other"))


def test_flags_win():
    setup = load(RICH).override(model="Big", inputs={"topic": "{code}"}, check="true", protect=["a"], usd=0.5)
    assert setup.goal("{topic}") == "{code}"
    assert (setup.team.check, setup.team.protect, setup.budget().usd) == ("true", ["a"], 0.5)
    assert (setup.models["default"].name, setup.models["default"].fallback) == ("big", "")
    other = setup.override(model="other").models["default"]
    assert (other.name, other.base_url, other.price) == ("other", "${URL}", None)
    for flags in ({"inputs": {"topik": "x"}}, {"usd": -1}, {"minutes": float("nan")}, {"tokens": 0}):
        with pytest.raises(CrewError):
            setup.override(**flags)


def test_an_empty_input_must_be_given():
    setup = load(TEAM + "    inputs: {topic: }")
    with pytest.raises(CrewError, match="--input topic="):
        setup.goal("On {topic}")
    assert setup.override(inputs={"topic": "x"}).goal("On {topic}") == "On x"


@settings(max_examples=40)
@given(st.text("a '\"$`\\;()*\n{}", max_size=12))
def test_an_input_stays_text_in_a_check(value):
    command = fill_command("printf '%s|' {x} '<{x}>' \"<{x}>\"", {"x": value})
    printed = subprocess.run(["sh", "-c", command], capture_output=True, text=True, check=True).stdout
    assert printed == f"{value}|<{value}>|<{value}>|"


def test_built_in_teams_keep_their_memories_apart(tmp_path, monkeypatch):
    dev, solo = load_setup(None, None), load_setup(None, "Solo")
    assert (dev.name, dev.file, len(dev.agents()), len(solo.plan())) == ("dev", None, 6, 1)
    with pytest.raises(CrewError, match="needs a goal"):
        solo.goal(None)
    with pytest.raises(CrewError, match="Did you mean 'research'"):
        load_setup(None, "reserch")
    (tmp_path / "other").mkdir()
    monkeypatch.chdir(tmp_path / "other")
    assert len({dev.team.memory, solo.team.memory, load_setup(None, None).team.memory}) == 3


def test_the_built_in_teams_are_valid():
    loaded = load_file(None)
    assert ([setup.name for setup in loaded.setups], loaded.warnings) == (["dev", "research", "solo"], [])


@pytest.mark.parametrize("line", ["check: {}", "plan: [{{id: a, agent: coder, description: A, check: {}}}]"])
def test_a_check_pasted_with_a_no_break_space_gets_a_warning(line):
    load(f"{TEAM}    {line.format('pytest -q')}")
    assert load_file(None).warnings == []
    load(TEAM + "    " + line.format("pytest\u00a0-q"))
    [warning] = load_file(None).warnings
    assert "teams.yaml:6" in warning and "no-break" in warning


def test_a_memory_name_is_safe_for_a_folder():
    assert load(TEAM + "    memory: false").team.memory is False
    assert load(TEAM + "    memory: 1").team.memory == "1"
    assert load(TEAM + "    memory: ../x").team.memory.startswith("x-")


def test_a_large_plan_loads():
    tasks = "".join(f"    - {{id: {n}, agent: coder, description: Do {n}, outputs: {n}.md}}\n" for n in range(10_000))
    assert len(load(f"{TEAM}    plan:\n{tasks}").plan()) == 10_000


def test_init_never_overwrites_and_validate_warns(capsys):
    teams.init()
    teams.validate()
    assert "teams.yaml is valid" in capsys.readouterr().out
    Path("teams.yaml").write_text(TEAM + "    approve: delete_file")
    with pytest.raises(CrewError, match="exists"):
        teams.init()
    teams.validate(as_json=True)
    printed = capsys.readouterr()
    assert json.loads(printed.out)["teams"]["t"]["approve"] == ["delete_file"]
    assert "teams.yaml:6: warning" in printed.err and "shell" in printed.err


def test_the_editor_schema_agrees_with_the_loader():
    jsonschema.Draft202012Validator.check_schema(editor_schema())
    validator = jsonschema.Draft202012Validator(editor_schema())
    for text in (TEAM, RICH.replace("2026-01-02", "x"), "teams: {t: {agents: [manager, {coder: {count: 1}}]}}"):
        validator.validate(yaml.safe_load(text))
    assert not validator.is_valid(yaml.safe_load(TEAM + "    chek: x"))
