import json
import subprocess
import sys
import textwrap

import pytest

import crew
from tests.support.model_server import call, together
from tests.support.teams import DONE

HEAD = "import asyncio, dataclasses, enum, pathlib, sys, time\nimport crew, pydantic\n"


def give(project, source, *calls, file="tools.py"):
    (project.folder / file).write_text(HEAD + textwrap.dedent(source))
    names = [step.calls[0][0] for step in calls]
    project.solo([together(*calls), DONE], agent={"commands": names}, tools=[file])


def results(project):
    assert project.run().status == "done"
    return project.server.requests[-1].results


def test_rich_parameters_arrive_as_their_types(project, server):
    source = '''
        class Size(enum.Enum):
            BIG = "big"
        @dataclasses.dataclass
        class Point:
            x: int
        class Tree(pydantic.BaseModel):
            title: str
            below: list["Tree"] = []
        @crew.command
        def draw(size: Size, /, points: dict[str, Point], tree: Tree, *rest, n: int = pydantic.Field(3, gt=0), **more):
            """Draw it.

            :param size: How large.
            """
            return {"size": size.name, "point": points["a"], "leaf": tree.below[0].title, "n": n}
    '''
    tree = {"title": "r", "below": [{"title": "é"}]}
    give(project, source, call("draw", size="big", points={"a": {"x": 1}}, tree=tree), call("draw", size="wee"))
    good, bad = results(project)
    assert json.loads(good) == {"size": "BIG", "point": {"x": 1}, "leaf": "é", "n": 3}
    assert "size: Input should be 'big'" in bad
    schema = server.requests[0].body["tools"][0]["function"]["parameters"]
    assert "$ref" not in str(schema) and schema["required"] == ["size", "points", "tree"]
    assert schema["properties"]["size"] == {"enum": ["big"], "type": "string", "description": "How large."}
    assert schema["properties"]["points"]["additionalProperties"]["properties"] == {"x": {"type": "integer"}}


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_every_ending_is_a_short_result(project, kind):
    endings = {
        "sys.exit(4)": "SystemExit: 4",
        "raise asyncio.CancelledError": "CancelledError",
        "raise KeyboardInterrupt": "KeyboardInterrupt",
        "raise ValueError('no ' * 9999)": "ValueError: no no",
        "return None": "Done",
        "return b'\\xff'": "b'\\xff'",
        "return (n for n in (1, 2))": "[1,2]",
    }
    source = "".join(f"@crew.command\n{kind} f{n}(): {body}\n" for n, body in enumerate(endings))
    give(project, source, *(call(f"f{n}") for n in range(len(endings))))
    for result, expected in zip(results(project), endings.values(), strict=True):
        assert expected in result and len(result) < 600


def test_stuck_and_noisy_functions_spoil_neither_the_exit_nor_stdout(project, server):
    source = """
        print("loading")
        @crew.command(timeout_seconds=0.2)
        def stuck():
            while True:
                print("still here")
                time.sleep(0.02)
        @crew.command(timeout_seconds=0.2)
        async def asleep():
            print("yawn")
            await asyncio.sleep(999)
    """
    give(project, source, call("stuck"), call("asleep"))
    ended = project.crew("run", "--json")
    assert (ended.returncode, json.loads(ended.stdout)["status"]) == (0, "done")
    assert ended.stderr.count("loading") == 1 and "yawn" in ended.stderr
    assert ["timed out after 0.2" in result for result in server.requests[1].results] == [True, True]


def test_the_clock_stops_a_stuck_function(project):
    give(project, "@crew.command\ndef stuck(): time.sleep(999)", call("stuck"))
    assert "time ran out" in project.run(minutes=0.02).reason


def test_a_file_may_have_a_taken_name_and_siblings(project):
    for name, value in {"early_sibling": 1, "late_sibling": 20, "roles": 300}.items():
        (project.folder / f"{name}.py").write_text(f"N = {value}")
    source = """
        import early_sibling
        from . import roles
        @crew.command
        def total():
            import late_sibling
            return early_sibling.N + late_sibling.N + roles.N
    """
    give(project, source, call("total"), file="memory.py")
    assert results(project) == ["321"] and str(project.folder) not in sys.path


def test_a_path_is_in_the_workspace_and_its_change_is_recorded(project):
    source = "@crew.command\ndef save(to: pathlib.Path): to.write_text('x')"
    give(project, source, call("save", to="made.txt"), call("save", to="../out.txt"))
    assert "outside the workspace" in results(project)[1]
    assert list(project.state().tasks["a"].originals) == ["made.txt"]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import no_such_module\n@crew.command\ndef f(): ...", r"tools.py:3: .*no_such_module"),
        ("@crew.command\ndef f(): ...\nsys.exit(1)", r"tools.py:5: .*SystemExit"),
        ("@crew.command\ndef f(a: asyncio.Lock): ...", "parameters of 'f'"),
        ("@crew.command\ndef f(a: 'Unknown'): ...", "Unknown"),
        ("@crew.command(5)\ndef f(): ...", "timeout_seconds="),
        ("@crew.command\ndef f(): ...\n@crew.command\ndef post_tweet(): ...", "already a command"),
    ],
)
def test_a_bad_file_is_refused_before_any_spend(project, server, source, words):
    give(project, source, call("f"))
    with pytest.raises(crew.CrewError, match=words):
        project.run()
    assert not server.requests


def test_a_function_cannot_take_a_built_in_name():
    def shell(): ...

    with pytest.raises(crew.CrewError, match="built-in"):
        crew.command(shell)


def test_a_script_brings_its_own_function(project, server):
    script = """
        @crew.command
        def price(symbol: str) -> float:
            return 41.5
        team = crew.load("teams.yaml", team="t")
        print(price("A"), team.run_sync(workspace="work").status, team.run_sync(id="poor", tokens=1).status)
    """
    (project.folder / "main.py").write_text(HEAD + textwrap.dedent(script))
    project.solo([call("price", symbol="A"), DONE], agent={"commands": ["price"]})
    ran = subprocess.run([sys.executable, "main.py"], cwd=project.folder, capture_output=True, text=True)
    assert (ran.stdout, server.requests[1].results) == ("41.5 done stopped\n", ["41.5"])
    resumed = project.crew("resume", "poor", "--tokens", 100_000)
    assert resumed.returncode == 2 and "No function 'price'" in resumed.stderr


def test_a_plain_team_loads_no_equipment(project):
    project.solo([DONE])
    program = "import crew, sys; print(crew.load().run_sync().status, *sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=project.folder, text=True).split()
    assert loaded[0] == "done"
    assert not {"mcp", "openai", "oauthlib", "crew.tools.tool_files", "crew.tools.media_models"} & {*loaded}
