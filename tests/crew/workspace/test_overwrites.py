import pytest

from crew.protocols import events as ev
from crew.protocols.records import Task
from crew.workspace.shared import SharedWorkspace
from tests.support.workspace import Bench

pytestmark = pytest.mark.anyio

STALE = "printf 'bread\\napples\\n' > list"


class Team(Bench):
    def restart(self):
        super().restart()
        self.shared = SharedWorkspace(self.root, self.versions, self.rules, self.record, self.state)

    def begin(self, *ids):
        for id in ids:
            self.state.apply(ev.Planned((Task(id=id, agent="coder", description=""),)))
            self.state.apply(ev.ThreadOpened("coder", "task", "", id, thread=id))

    def told(self):
        return [event.to for event in self.changes if isinstance(event, ev.Message)]


@pytest.fixture
def team(tmp_path):
    team = Team(tmp_path, {"list": "bread\n"})
    team.begin("a", "b")
    return team


async def test_a_lost_line_is_named_to_both_tasks_and_the_user_even_after_a_crash(team):
    await team.shell("echo pears >> list", "b")
    team.restart()
    said = "Task a overwrote a change that task b made to list."
    assert said in await team.shell(STALE, "a")
    assert (list(team.state.warnings.values()), team.told()) == ([said], ["b"])


@pytest.mark.parametrize("theirs", ["echo pears >> list", ": > list"])
async def test_a_file_command_is_held_to_the_same(team, theirs):
    await team.shell(theirs, "b")
    await team.call("write_file", path="list", text="bread\napples\n")
    assert team.state.warnings and sorted(team.told()) == ["a", "b"]


async def test_a_command_that_was_running_all_along_is_caught(team):
    async with team.view("a").watching():
        await team.shell("echo pears >> list", "b")
        team.put("list", "bread\napples\n")
    assert "may have overwritten" in "".join(team.state.warnings.values())


async def test_adding_reading_first_and_coming_later_overwrite_nothing(team):
    await team.shell("echo pears >> list", "b")
    await team.shell("echo plums >> list", "a")
    await team.call("read_file", path="list")
    await team.shell(STALE, "a")
    for id in "ab":
        team.state.apply(ev.TaskEnded(id, "done", ""))
    team.begin("c")
    await team.shell("echo figs > list", "c")
    assert not team.state.warnings
