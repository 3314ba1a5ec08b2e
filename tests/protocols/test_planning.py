import pytest

from crew.protocols.events import Planned, TaskEnded, ThreadOpened
from crew.protocols.planning import MAX_TASKS, PlanRefused, resolve_plan
from crew.protocols.state import State
from crew.protocols.tasks import TaskSpec
from crew.roles.catalog import make_agent
from tests.support.teams import task

AGENTS = {name: make_agent(name) for name in ("manager", "coder")}


def resolve(*tasks, files=(), state=None, parent=""):
    specs = [TaskSpec.model_validate(given) for given in tasks]
    return resolve_plan(specs, AGENTS, state.tasks if state else {}, lambda path: path in files, parent)


def waits(tasks):
    return {task.id: (set(task.needs), set(task.behind)) for task in tasks if task.needs or task.behind}


def test_a_refusal_gives_every_reason():
    with pytest.raises(PlanRefused) as refusal:
        resolve(
            task("a", "codr", after="b"),
            task("b", after=["a", "ghost"], inputs="none.csv", outputs="../up"),
            task("twin", description="job  A"),
            task("all", "manager"),
        )
    for reason in ("Did you mean 'coder'", "ghost", "none.csv", "../up", "repeats task 'a'", "cycle", "another id"):
        assert reason in str(refusal.value)


@pytest.mark.parametrize("pair", [("Page 1", "Page 2"), ("Port it to C#", "Port it to C++"), ("a to b", "b to a")])
def test_tasks_that_differ_in_a_name_or_number_are_no_repeats(pair):
    assert len(resolve(task("x", description=pair[0]), task("y", description=pair[1]))) == 2


@pytest.mark.parametrize(("files", "expected"), [((), {"test": ({"code"}, set())}), (("src/a.py",), {})])
def test_a_reader_waits_for_a_later_writer_only_if_the_file_is_absent(files, expected):
    assert waits(resolve(task("test", inputs="./src\\a.py"), task("code", outputs="src/"), files=files)) == expected


def test_a_reader_between_two_writers_waits_for_the_first_only():
    tasks = resolve(task("w1", outputs="f"), task("r", inputs="f"), task("w2", outputs="f"))
    assert waits(tasks) == {"r": ({"w1"}, set()), "w2": (set(), {"w1"})}


def test_studying_a_file_before_changing_it_is_no_cycle():
    tasks = resolve(task("study", inputs="f", outputs="notes"), task("fix", inputs="notes", outputs="f"), files=["f"])
    assert waits(tasks) == {"fix": ({"study"}, set())}


def test_an_explicit_order_beats_the_order_of_writers():
    tasks = resolve(task("a", outputs="f", after="b"), task("b", outputs="f"))
    assert waits(tasks) == {"a": ({"b"}, {"b"})}


def test_only_a_failed_task_can_be_replaced_and_not_into_a_cycle():
    state = State([Planned(resolve(task("a"), task("b", after="a"))), TaskEnded("a", "failed", "")])
    assert resolve(task("a"), state=state)
    with pytest.raises(PlanRefused, match="exists already"):
        resolve(task("b"), state=state)
    with pytest.raises(PlanRefused, match="cycle"):
        resolve(task("a", after="b"), state=state)


def test_a_part_cannot_wait_for_what_waits_for_its_parent():
    planned = Planned(resolve(task("big"), task("next", after="big")))
    state = State([planned, ThreadOpened("coder", "task", "", "big", thread="c1")])
    with pytest.raises(PlanRefused, match="cycle"):
        resolve(task("part", after="next"), state=state, parent="big")


def test_a_plan_past_the_limit_is_refused():
    with pytest.raises(PlanRefused, match="20,000"):
        resolve_plan([TaskSpec.model_validate(task("a"))] * (MAX_TASKS + 1), AGENTS, {}, bool)
