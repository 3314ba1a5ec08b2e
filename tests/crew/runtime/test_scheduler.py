from hypothesis import given, settings
from hypothesis import strategies as st

from crew.protocols.events import AgentJoined, Planned, TaskEnded, ThreadOpened
from crew.protocols.planning import PlanRefused, resolve_plan
from crew.protocols.state import State
from crew.protocols.tasks import TaskSpec
from crew.roles.catalog import make_agent
from crew.runtime.scheduler import Scheduler

FILES = st.lists(st.sampled_from(["x", "y", "z", "dir", "dir/f"]), max_size=2)


@st.composite
def plans(draw):
    ids = [f"t{n}" for n in range(draw(st.integers(1, 8)))]
    earlier = draw(st.permutations(ids))
    return [
        TaskSpec(
            id=id,
            agent=draw(st.sampled_from(["coder", "tester"])),
            description=id,
            after=[other for other in earlier[: earlier.index(id)] if draw(st.integers(0, 5)) == 0],
            inputs=draw(FILES),
            outputs=draw(FILES),
            value=draw(st.integers(1, 3)),
        )
        for id in ids
    ]


class Simulation:
    def __init__(self, count):
        self.state = State(AgentJoined(make_agent(name, count=count)) for name in ("coder", "tester"))
        self.scheduler, self.running, self.order = Scheduler(self.state), [], []

    def note(self, event):
        self.state.apply(event)
        self.scheduler.observe(event)

    def plan(self, specs, files):
        self.note(Planned(resolve_plan(specs, self.state.agents, self.state.tasks, files.__contains__)))

    def start(self):
        for task in self.scheduler.startable():
            self.order.append(task.task.id)
            self.note(ThreadOpened(task.task.agent, "task", "", task.task.id, thread=f"c{len(self.order)}"))
            assert self.scheduler.slots(task.task.agent).claim(task.thread)
            assert all(self.state.tasks[id].status == "done" for id in task.task.needs)
            assert not any(set(task.task.outputs) & set(other.task.outputs) for other in self.running)
            self.running.append(task)

    def end(self, task, status):
        self.running.remove(task)
        self.note(TaskEnded(task.task.id, status, ""))
        self.scheduler.slots(task.task.agent).release(task.thread)
        self.scheduler.retire(task)


@settings(max_examples=200)
@given(plans(), st.sets(st.sampled_from(["x", "y", "z", "dir"]), min_size=2), st.integers(1, 3), st.randoms())
def test_no_accepted_plan_deadlocks_in_any_order_of_ends_and_retries(specs, files, count, random):
    team = Simulation(count)
    try:
        team.plan(specs, files)
    except PlanRefused:
        return
    team.start()
    failures = 3
    while team.running:
        task = random.choice(team.running)
        if fails := failures > 0 and random.random() < 0.3:
            failures -= 1
        team.end(task, "failed" if fails else "done")
        team.start()
        if fails:
            team.plan(
                [TaskSpec(id=task.task.id, agent="coder", description=task.task.id, outputs=task.task.outputs)], files
            )
            team.start()
    assert {task.status for task in team.state.tasks.values()} == {"done"}


def test_a_task_that_becomes_ready_goes_before_poorer_ones():
    team = Simulation(count=1)
    values = {"first": 5, "poor": 1, "rich": 9}
    after = {"rich": ["first"]}
    team.plan(
        [TaskSpec(id=id, agent="coder", description=id, value=v, after=after.get(id)) for id, v in values.items()], ()
    )
    team.start()
    while team.running:
        team.end(team.running[0], "done")
        team.start()
    assert team.order == ["first", "rich", "poor"]
