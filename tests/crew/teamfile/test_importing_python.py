import pytest

from crew.protocols.errors import CrewError
from crew.teamfile.importing.convert import convert
from tests.crew.teamfile.test_importing import imported

AGENTS = "scout: {role: Scout}\nwriter: {role: Writer, tools: [finder]}\nboss: {role: Chief of bees}\n"
TASKS = """\
write: {description: Write it, agent: scout}
spare: {description: Never used}
find: {description: Find it, agent: looker}
check: {description: Check it, agent: writer, context: [search]}
"""
CREW = """\
import os
from crewai_tools import SerperDevTool as Search, ScrapeWebsiteTool, PDFSearchTool
from .tools import PriceScraper
raise SystemExit("this file must not be run")
search = Search()

@CrewBase
class Bees:
    agents: list
    def __init__(self):
        self.model = LLM(model="openai/gpt-4o", api_key="sk-hidden")
    @tool
    def finder(self):
        return ScrapeWebsiteTool()
    @agent
    def looker(self):
        return Agent(config=self.agents_config["scout"], tools=[search, PriceScraper()] + [PDFSearchTool()])
    @agent
    def writer(self):
        return Agent(config=self.agents_config["writer"], llm=self.model)
    @task
    def search(self):
        return Task(config=self.tasks_config["find"], output_file="found.md")
    @task
    def write(self):
        return Task(config=self.tasks_config["write"], agent=self.writer(), context=[])
    @task
    def check(self):
        return Task(config=self.tasks_config["check"])
    @crew
    def crew(self):
        boss = Agent(config=self.agents_config["boss"], llm="gpt-4.1")
        # process=Process.hierarchical
        return Crew(agents=self.agents, tasks=self.tasks, process=Process.sequential)
"""
MANAGED = CREW.replace("Process.sequential", "Process.hierarchical, manager_agent=boss")


def project(folder, crew, tasks=TASKS):
    files = {"config/agents.yaml": AGENTS, "config/tasks.yaml": tasks, "crew.py": crew, "main.py": "Bees().crew()"}
    return imported(folder, {f"src/bees/{name}": text for name, text in files.items()})


def test_order_agents_context_and_tools_come_from_the_code(tmp_path):
    setup, notes = project(tmp_path, CREW)
    plan = [(task.id, task.agent, task.after) for task in setup.plan()]
    assert plan == [("find", "scout", []), ("write", "writer", []), ("check", "writer", ["find"])]
    assert setup.plan()[2].inputs == ["found.md"]
    scout, writer = setup.agents()
    assert "web_search" in scout.commands and "browse" not in scout.commands and "browse" in writer.commands
    assert setup.models[writer.model].name == "gpt-4o"
    assert all(word in notes for word in ("PriceScraper", "@crew.command", "PDFSearchTool", "`knowledge`", "spare"))
    assert "guess" not in notes and "sk-hidden" not in notes + (tmp_path / "teams.yaml").read_text()


def test_every_path_into_a_project_gives_the_same_team(tmp_path, monkeypatch):
    project(tmp_path, CREW)
    monkeypatch.chdir(tmp_path / "src/bees/config")
    for path in (".", "tasks.yaml", "..", "../crew.py", "../main.py", "../.."):
        assert convert(type(tmp_path)(path)) == convert(tmp_path), path


def test_a_hierarchical_crew_has_a_manager(tmp_path):
    setup, _ = project(tmp_path, MANAGED)
    manager = setup.agents()[-1]
    assert (manager.role, setup.models[manager.model].name, len(setup.plan())) == ("manager", "gpt-4.1", 3)
    assert "Chief of bees" in manager.prompt


def test_the_manager_assigns_a_task_that_has_no_agent(tmp_path):
    setup, notes = project(tmp_path, MANAGED, TASKS.replace(", agent: looker", ""))
    prompt = setup.agents()[-1].prompt
    assert not setup.plan() and prompt.index("Find it") < prompt.index("Write it") and "guess" not in notes


def test_an_explicit_list_of_tasks(tmp_path):
    code = CREW.replace("# process=Process.hierarchical", "tasks = [self.write(), *self.tasks[:1]]")
    setup, _ = project(tmp_path, code.replace("tasks=self.tasks,", "tasks=tasks,"))
    assert [(task.id, task.after) for task in setup.plan()] == [("write", []), ("find", ["write"])]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("Process.sequential", "Process.hierarchical if os.getenv('X') else None", "crew.py:34: The process cannot"),
        ("tasks=self.tasks,", "tasks=[t for t in self.tasks if t],", "The list of tasks cannot"),
        ("[PDFSearchTool()]", "[t() for t in extra]", "tools of 'scout' cannot"),
        ("llm=self.model", "llm=os.getenv('MODEL')", "The llm of 'writer' cannot"),
        ("search = Search()", "search = search", "The tool search of 'scout'"),
        ("# process=Process.hierarchical", "self.write().context = []", "setting `context`"),
        ("class Bees:", "class Bees", "crew.py:8: This is not valid Python"),
    ],
)
def test_what_cannot_be_known_is_said(tmp_path, old, new, said):
    assert said in project(tmp_path, CREW.replace(old, new))[1]


def test_a_crew_with_no_yaml_files(tmp_path):
    code = """\
def run(topic):
    poet = Agent(role="Poet", goal=dedent("Rhyme"), tools=[CodeInterpreterTool()])
    draft = Task(description=f"Write on {topic}", agent=poet)
    polish = Task(description="Polish " + "it", agent=poet, context=[draft])
    return crewai.Crew(agents=[poet], tasks=[draft, polish]).kickoff()
"""
    setup, _ = imported(tmp_path, {"main.py": code})
    draft, polish = setup.override(inputs={"topic": "bees"}).plan()
    assert (draft.description, polish.after, polish.agent) == ("Write on bees", ["draft"], "poet")
    assert "shell" in setup.agents()[0].commands
    with pytest.raises(CrewError, match="without running it"):
        imported(tmp_path, {"main.py": "Crew(agents=load(), tasks=load())"})
