import pytest

from crew.protocols.errors import CrewError
from crew.teamfile.importing.convert import convert
from crew.teamfile.load import load_setup

AGENTS = """\
manager:
  role: >
    {topic} lead
  goal: Steer
  backstory: Seen it all
  llm: openai/gpt-4o
  verbose: true
writer:
  role: Writer
  goal: Write on {Topic}
  llm: groq/llama
  allow_code_execution: true
  tools: [MagicTool]
"""
TASKS = """\
outline: {description: "Outline {topic}", expected_output: A list, agent: manager, output_file: "/out/{name}.md"}
write: {description: Write it, agent: Writer}
again: {description: Write it, context: [outline, nowhere]}
"""


def imported(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    text, notes = convert(folder)
    (folder / "teams.yaml").write_text(text)
    return load_setup(folder / "teams.yaml", None), "\n".join(notes)


def test_a_crewai_project(tmp_path, monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", "x")
    setup, notes = imported(tmp_path, {"src/p/config/agents.yaml": AGENTS, "src/p/config/tasks.yaml": TASKS})
    setup = setup.override(inputs={"topic": "bees"})
    lead, writer = setup.agents()
    assert (lead.name, lead.role, setup.models[lead.model].name) == ("manager_agent", "", "gpt-4o")
    assert all(text in lead.prompt for text in ("bees lead", "Steer", "Seen it all"))
    assert "Write on bees" in writer.prompt and "shell" in writer.commands
    assert setup.models[writer.model].api_key_env == "GROQ_API_KEY"
    outline, write, again = setup.plan()
    assert (outline.description, outline.outputs) == ("Outline bees\n\nExpected output: A list", ["out/name.md"])
    assert (write.after, write.inputs) == (["outline"], ["out/name.md"])
    assert (again.after, again.agent) == (["outline"], "writer")
    assert all(word in notes for word in ("verbose", "MagicTool", "nowhere", "guess", "stand-in"))


def test_async_tasks_run_side_by_side_on_one_shared_model(tmp_path):
    tasks = "".join(f"- {{name: {n}, description: Do {n}, async_execution: {n in 'bc'}}}\n" for n in "abcd")
    setup, _ = imported(tmp_path, {"agents.yml": "agents: {x: {role: X, llm: gpt-4o}}", "tasks.yml": tasks})
    assert [task.after for task in setup.plan()] == [[], ["a"], ["a"], ["a", "b", "c"]]
    assert setup.models["default"].name == "gpt-4o"


def test_agents_with_no_tasks_get_a_manager(tmp_path):
    setup, _ = imported(tmp_path, {"agents.yaml": "x: {role: X}"})
    assert [agent.role for agent in setup.agents()] == ["", "manager"]


@pytest.mark.parametrize(("budget", "usd"), [("0.5", 0.5), ("0.0", None)])
def test_autogpt_settings(tmp_path, budget, usd):
    text = f"ai_goals:\n- First: count {{bees}}\n- Rest\nai_name: Bee GPT\nai_role: a keeper\napi_budget: {budget}\n"
    setup, notes = imported(tmp_path, {"ai_settings.yaml": text})
    assert "- First: count {bees}\n- Rest" in setup.plan()[0].description
    assert "a keeper" in setup.agents()[0].prompt
    assert (setup.team.budget.usd, "api_budget" in notes) == (usd, usd is None)


def test_what_cannot_be_imported_says_why(tmp_path):
    with pytest.raises(CrewError, match=r"holds no agents\.yaml"):
        convert(tmp_path)
    with pytest.raises(CrewError, match=r"agents\.yaml:2: .*quotes"):
        imported(tmp_path, {"agents.yaml": "x:\n  role: {topic} expert\n"})
