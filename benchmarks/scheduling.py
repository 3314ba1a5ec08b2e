"""CPU time to accept and schedule a plan in which each task reads the outputs of three others."""

import random
import time

from crew.protocols.events import AgentJoined, Event, Planned, TaskEnded, ThreadOpened
from crew.protocols.planning import resolve_plan
from crew.protocols.state import State
from crew.protocols.tasks import TaskSpec
from crew.roles.catalog import make_agent
from crew.runtime.scheduler import Scheduler


def seconds_for(size: int) -> float:
    choose = random.Random(0)
    inputs = [[f"{other}.txt" for other in choose.sample(range(n), min(n, 3))] for n in range(size)]
    specs = [
        TaskSpec(id=str(n), agent="coder", description=f"Job {n}", inputs=inputs[n], outputs=[f"{n}.txt"])
        for n in range(size)
    ]
    state = State([AgentJoined(make_agent("coder", count=100))])
    scheduler, start = Scheduler(state), time.process_time()

    def note(event: Event) -> None:
        state.apply(event)
        scheduler.observe(event)

    note(Planned(resolve_plan(specs, state.agents, state.tasks, lambda path: False)))
    for _ in range(size):
        task = next(scheduler.startable())
        note(ThreadOpened("coder", "task", "", task.task.id, thread=task.task.id))
        note(TaskEnded(task.task.id, "done", ""))
        scheduler.retire(task)
    return time.process_time() - start


for size in (1000, 2500, 5000, 10_000, 20_000):
    print(f"{size:6} tasks: {(seconds := seconds_for(size)):5.2f} s, {seconds / size * 1e6:4.0f} µs a task")
